"""Dirichlet priors on a table's rows. A prior is its pseudo-counts, in the table's shape."""

import numpy as np
from scipy.special import gammaln

_STRENGTHS = np.geomspace(0.25, 256, 11)  # cases for each row
_STRENGTH_SPREAD = 2.0  # of the normal prior on a strength's log
_UNIFORM_SHARES = [0.15, 0.5, 1.0]  # of a centre. The rest is the variable's overall distribution.
_GIVEN_STRENGTH, _GIVEN_LOG_ODDS = 64.0, 2.0  # A given table is presumed good until the cases say otherwise.
_LEAST_GIVEN = 1e-4  # in a given table's place for a 0, were it the centre
_MAX_ROWS_JUDGED = 2000


def learnt_prior(counts: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """The prior under which these counts are likeliest (empirical Bayes).

    It is centred on the variable's overall distribution or on the `given` table, whichever fits better.
    So rows of few cases borrow from the others, and a placeholder is ignored.
    """
    size = counts.shape[-1]
    rows = counts.reshape(-1, size)
    overall = (rows.sum(axis=0) + 0.5) / (rows.sum() + 0.5 * size)
    shares = _UNIFORM_SHARES if len(rows) > 1 else [1.0]  # A root's own counts would vouch for any strength.
    centres = [np.broadcast_to((1 - share) * overall + share / size, rows.shape) for share in shares]
    if given is not None:
        centres.append((given.reshape(rows.shape) + _LEAST_GIVEN) / (1 + size * _LEAST_GIVEN))
    used = np.flatnonzero(rows.any(axis=1))
    used = used[:: len(used) // _MAX_ROWS_JUDGED + 1]
    seen, totals = rows[used], rows[used].sum(axis=1)
    priors = _STRENGTHS[:, None, None] * np.array([centre[used] for centre in centres])[:, None]
    logs = (gammaln(priors + seen) - gammaln(priors)).sum(axis=(2, 3))
    logs += (gammaln(_STRENGTHS[:, None]) - gammaln(_STRENGTHS[:, None] + totals)).sum(axis=1)
    usual = np.array([size] * len(shares) + [_GIVEN_STRENGTH] * (given is not None))
    logs -= (np.log(_STRENGTHS / usual[:, None]) / _STRENGTH_SPREAD) ** 2 / 2
    logs[len(shares) :] += _GIVEN_LOG_ODDS
    centre, strength = np.unravel_index(logs.argmax(), logs.shape)
    return (_STRENGTHS[strength] * centres[centre]).reshape(counts.shape)
