"""Testing what `learn` makes of some cases on the others."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.learn.api import log_probabilities
from hornbeam.learn.cases import Cases
from hornbeam.learn.expectation import BLANK
from hornbeam.learn.learner import Learner
from hornbeam.mre.validation import Validation, validate_table
from hornbeam.network.model import Network

_SHARE, _LEAST_CASES, _MOST_DIAGNOSED = 0.2, 20, 2000


class Scores(NamedTuple):
    n_cases: float
    log_likelihood: float  # for each case
    without_arcs: float
    validation: Validation | None

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"validation": self.validation and self.validation.to_dict()}


def held_out_scores(learner: Learner, rng: np.random.Generator, n_jobs: int | None) -> Scores | None:
    """A row of many cases gives some to each side. The cuts of numbers never see the held ones."""
    fractions, whole = np.modf(learner.weights)
    held = rng.binomial(whole.astype(np.int64), _SHARE) + fractions * (rng.random(len(whole)) < _SHARE)
    fitted, tested = learner.weights - held, np.flatnonzero(held)
    if learner.weights.sum() < _LEAST_CASES or not (held.any() and fitted.any()):
        return None
    cases = learner.cases(fitted)
    network, rows, held = learner.network(cases, fitted, rng), cases.rows[tested], held[tested]
    alone = np.zeros(len(rows))
    for variable, size in enumerate(cases.sizes):
        counts = np.bincount(cases.rows[:, variable] + 1, fitted, size + 1)[1:] + 0.5
        alone += np.append(np.log(counts / counts.sum()), 0)[rows[:, variable]]
    own, alone_mean = (
        float(np.average(logs, weights=held)) for logs in (log_probabilities(network, rows), alone)
    )
    if np.any(held != 1) or len(rows) > _MOST_DIAGNOSED:
        size = min(_MOST_DIAGNOSED, max(1, round(held.sum())))
        rows = rng.choice(rows, size, replace=bool(np.any(held != 1)), p=held / held.sum())
    return Scores(float(held.sum()), own, alone_mean, _validated(network, cases._replace(rows=rows), n_jobs))


def _validated(network: Network, cases: Cases, n_jobs: int | None) -> Validation | None:
    columns = {
        name: np.array([*states, None], object)[own]
        for name, states, own in zip(cases.names, cases.states, cases.rows.T, strict=True)
        if np.any(own != BLANK)
    }
    if not 0 < len(columns.keys() & network.targets) < len(columns):
        return None
    return validate_table(network, columns, {"targets": None}, None, n_jobs, None)
