"""Dirichlet priors on the rows of a table. A prior is its pseudo-counts, in the table's shape."""

import numpy as np
from scipy.special import gammaln

_STRENGTHS = np.geomspace(0.25, 256, 11)  # the candidates, in cases for each row
_STRENGTH_SPREAD = 2.0  # the standard deviation of the normal hyperprior on the log of the strength
# Each candidate centre is this share of uniform, and otherwise the variable's overall distribution.
_UNIFORM_SHARES = [0.15, 0.5, 1.0]
# A given table is presumed good until the cases say otherwise.
_GIVEN_STRENGTH = 64.0
_GIVEN_LOG_ODDS = 2.0
_GIVEN_SMOOTHING = 1e-4  # This is added to a given table that is a centre, so that it has no zeros.
_MAX_ROWS_JUDGED = 2000


def empirical_bayes_prior(counts: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """The prior under which these counts are likeliest.

    It is centred on the variable's overall distribution or on the `given` table, whichever fits better.
    So rows of few cases borrow from the others, and a placeholder is ignored.
    """
    size = counts.shape[-1]
    rows = counts.reshape(-1, size)
    overall = (rows.sum(axis=0) + 0.5) / (rows.sum() + 0.5 * size)
    # A root's prior is not centred on its own counts, which would fit any strength.
    shares = _UNIFORM_SHARES if len(rows) > 1 else [1.0]
    centres = [np.broadcast_to((1 - share) * overall + share / size, rows.shape) for share in shares]
    usual_strengths = [float(size)] * len(centres)
    if given is not None:
        centres.append((given.reshape(rows.shape) + _GIVEN_SMOOTHING) / (1 + size * _GIVEN_SMOOTHING))
        usual_strengths.append(_GIVEN_STRENGTH)

    judged = np.flatnonzero(rows.any(axis=1))
    judged = judged[:: len(judged) // _MAX_ROWS_JUDGED + 1]
    logs = _log_marginal_likelihoods(rows[judged], np.array([centre[judged] for centre in centres]))
    logs -= (np.log(_STRENGTHS / np.array(usual_strengths)[:, None]) / _STRENGTH_SPREAD) ** 2 / 2
    if given is not None:
        logs[-1] += _GIVEN_LOG_ODDS
    centre, strength = np.unravel_index(logs.argmax(), logs.shape)
    return (_STRENGTHS[strength] * centres[centre]).reshape(counts.shape)


def _log_marginal_likelihoods(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The Dirichlet-multinomial log likelihood of rows of counts, as (centres, strengths)."""
    priors = _STRENGTHS[:, None, None] * centres[:, None]
    logs = (gammaln(priors + rows) - gammaln(priors)).sum(axis=(2, 3))
    return logs + (gammaln(_STRENGTHS[:, None]) - gammaln(_STRENGTHS[:, None] + rows.sum(axis=1))).sum(axis=1)
