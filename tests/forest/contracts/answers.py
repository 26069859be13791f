"""What a fitted model says of new rows, and whether two problems get the same answers."""

import functools
import itertools
import warnings
from typing import Any

import numpy as np

from tests.forest.contracts.problems import Case, Problem, problem_of

Answers = dict[str, np.ndarray]

_N_SEEDS = 5
_FLOORS = {"held-out loss": 0.1}  # in the answer's own units; for the others, 3% of their range


def answers_of(model: Any, problem: Problem) -> Answers:
    """Predictions and intervals in the first units and order of classes, and the held-out loss."""
    X, unit, found = problem.new_X, problem.unit, {}
    asked = {"": problem.new_roles}
    if "groups" in problem.new_roles:
        asked[" of new groups"] = {name: each for name, each in problem.new_roles.items() if name != "groups"}
    for of, roles in asked.items():
        if problem.classes:
            places = [model.classes_.tolist().index(label) for label in problem.classes]
            mean, interval = (
                each(X, **roles)[:, places] for each in (model.predict_proba, model.predict_interval)
            )
        elif "event" in problem.roles:
            times = [2 * unit, 10 * unit]
            mean = model.predict_survival(X, times, **roles)
            interval = model.predict_survival_interval(X, times, **roles)
            found[f"restricted means{of}"] = model.predict_restricted_mean(X, times, **roles) / unit
            if model.causes_:  # Under any names, one cause is far the likelier where x is highest.
                each = [model.predict_incidence(X, times, cause=cause, **roles) for cause in model.causes_]
                found[f"incidence{of}"] = max(each, key=lambda chances: chances[X["x"].argmax(), 1])
        else:
            mean, interval = model.predict(X, **roles) / unit, model.predict_interval(X, **roles) / unit
        found |= {f"predictions{of}": mean, f"intervals{of}": interval}
    if (held_out := getattr(model, "held_out_", None)) is not None:
        name = next(iter(held_out.baseline))
        found["held-out loss"] = np.array([held_out.scores[name] / held_out.baseline[name]])
    return found


class Fits:
    """Gives a problem's answers under any seed, and fits each seed only once."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._models, self._answers = problem, dict[int, Any](), dict[int, Answers]()

    def model(self, seed: int = 0) -> Any:
        if seed not in self._models:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The chains had not settled")  # These fits are very short.
                self._models[seed] = self.problem.fitted(seed)
        return self._models[seed]

    def __call__(self, seed: int) -> Answers:
        if seed not in self._answers:
            self._answers[seed] = answers_of(self.model(seed), self.problem)
        return self._answers[seed]


@functools.cache
def fits_of(case: Case) -> Fits:
    return Fits(problem_of(case))


def differences(one: Fits, other: Fits) -> list[str]:
    """The answers that differ by more than Monte Carlo error, row by row or on average.

    Most comparisons end at the first fit, which is the same or about as near as another seed's. The others
    take several seeds of each, and an answer differs if its mean square between the problems is over 12 times
    that between seeds. For one number, that would be a false alarm in 0.9% of such comparisons. A floor is
    allowed too, so it is far rarer.
    """
    if one(0).keys() != other(0).keys():
        return sorted(one(0).keys() ^ other(0).keys())
    found = []
    for name, by_row in itertools.product(one(0), (True, False)):

        def answer(side: Fits, seed: int, name: str = name, by_row: bool = by_row) -> np.ndarray:
            return side(seed)[name] if by_row else side(seed)[name].mean(axis=0)

        floor = _FLOORS.get(name, 0.03 * np.ptp(one(0)[name])) ** 2
        gap = _square(answer(one, 0) - answer(other, 0))
        if gap <= floor or gap <= floor + 3 * _square(answer(one, 0) - answer(one, 1)):
            continue
        sides = np.array([[answer(side, seed) for seed in range(_N_SEEDS)] for side in (one, other)])
        gap, error = _square(np.diff(sides.mean(axis=1), axis=0)), 2 * sides.var(1, ddof=1).mean() / _N_SEEDS
        if not gap <= floor + 12 * error:
            found.append(f"{name}{'' if by_row else ', on average'}: {gap**0.5:.3g} +- {error**0.5:.3g}")
    return found


def _square(values: np.ndarray) -> float:
    return float(np.mean(np.square(values)))
