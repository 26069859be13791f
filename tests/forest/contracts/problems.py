"""A small problem for every estimator, family and pair of options.

Nothing here lists the estimators: each public one joins by the signatures of its constructor and its `fit`.
A family of numbers joins by the values that it supports.
"""

import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

import hornbeam as hb
from hornbeam.forest.families.base import NumericFamily
from hornbeam.forest.families.registry import families_of

N_ROWS, N_NEW = 240, 40
CLASSES = ("low", "medium", "high")  # from the lowest, which is not how they sort

_QUICK = {"n_trees": 8, "n_burn": 10, "n_draws": 16, "n_chains": 1, "thin": 1}
_ROLES = ("sample_weight", "groups", "order", "exposure", "entry")
_SETTINGS = ("monotone", "calibrate", "log_target", "class_weight", "positive")

ESTIMATORS = [
    kind
    for kind in (getattr(hb, name) for name in hb.__all__)
    if inspect.isclass(kind) and issubclass(kind, BaseEstimator)
]


class Case(NamedTuple):
    estimator: type
    family: str
    options: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "-".join([self.estimator.__name__, self.family, *self.options])


@dataclass(frozen=True)
class Problem:
    """The arguments of a fit, and new rows to ask about. The last fields say how to read the answers."""

    estimator: type
    settings: dict[str, Any]
    X: pd.DataFrame
    y: pd.Series
    roles: dict[str, pd.Series]  # the other arguments of `fit`
    new_X: pd.DataFrame
    new_roles: dict[str, pd.Series]
    unit: float = 1.0  # of the target
    classes: list[str] = field(default_factory=list)

    def model(self, seed: int = 0) -> Any:
        return self.estimator(**self.settings, random_state=seed)

    def fitted(self, seed: int = 0) -> Any:
        return self.model(seed).fit(self.X, self.y, **self.roles)

    def take(self, rows: np.ndarray) -> "Problem":
        def taken(values: Any) -> Any:
            return values.iloc[rows].reset_index(drop=True)

        roles = {name: taken(values) for name, values in self.roles.items()}
        return replace(self, X=taken(self.X), y=taken(self.y), roles=roles)


def takes(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def family_cases(estimator: type) -> list[Case]:
    """The estimator with each family that it can fit, and no other option."""
    if takes(estimator.fit, "treatment"):
        names = ["treatment", "treatment of classes", "treatment of arms", "treatment of doses"]
    elif takes(estimator.fit, "event"):
        names = ["survival", "survival of causes"]
    elif is_classifier(estimator()):
        names = ["bernoulli", "categorical", "ordinal"]
    else:
        names = ["auto", *(families_of(NumericFamily) if takes(estimator, "family") else ())]
    return [Case(estimator, name) for name in names]


def pair_cases(estimator: type, turn: int) -> Iterator[Case]:
    """Each pair of the estimator's options, with the families that allow the pair taking turns."""
    options = [name for name in _ROLES if takes(estimator.fit, name)]
    options += [name for name in _SETTINGS if takes(estimator, name)]
    for place, pair in enumerate(itertools.combinations([*options, "dates"], 2), turn):
        cases = [case._replace(options=pair) for case in family_cases(estimator)]
        if allowed := [case for case in cases if _is_allowed(case)]:
            yield allowed[place % len(allowed)]


def _is_allowed(case: Case) -> bool:
    family, options = families_of(NumericFamily).get(case.family), set(case.options)
    if "exposure" in options and ("log_target" in options or not (family is None or family.takes_exposure)):
        return False
    if "log_target" in options:
        return case.family == "normal"
    if "monotone" in options and case.family in ("categorical", "ordinal"):
        return case.family == "ordinal" and "class_weight" not in options
    return True


FAMILY_CASES = [case for estimator in ESTIMATORS for case in family_cases(estimator)]
PAIR_CASES = [case for turn, estimator in enumerate(ESTIMATORS) for case in pair_cases(estimator, turn)]


def problem_of(case: Case) -> Problem:
    rng, size, options = np.random.default_rng(0), N_ROWS + N_NEW, case.options
    x, other, kind, site = rng.normal(size=size), rng.random(size), *rng.integers([[3], [12]], size=(2, size))
    X = pd.DataFrame(
        {"x": x, "other": np.where(other < 0.1, np.nan, other), "kind": np.array([*"abc"])[kind]}
    )
    if "dates" in options:
        X["day"] = np.datetime64("2001-01-01") + rng.integers(700, size=size)
    roles = {
        "sample_weight": rng.uniform(0.5, 2, size),
        "groups": np.char.add("site ", site.astype(str)),
        "order": rng.integers(20, size=size),
        "exposure": rng.uniform(0.5, 2, size),
    }
    roles = {name: values for name, values in roles.items() if name in options}
    signal = np.tanh(x) + (kind == 1) / 2 + ("groups" in options) * rng.normal(0, 0.4, 12)[site]
    y, settings, classes = _outcome(case, signal, roles, rng)

    settings |= {name: value for name, value in _QUICK.items() if takes(case.estimator, name)}
    given = {"monotone": {"x": 1}, "calibrate": False, "log_target": True, "class_weight": {"high": 2.0}}
    settings |= {name: value for name, value in given.items() if name in options}
    if "positive" in options or ("monotone" in options and case.family == "bernoulli"):
        settings["positive"] = "high"
    series = {name: pd.Series(values) for name, values in roles.items()}
    new_roles = {name: series[name][N_ROWS:] for name in ("groups", "exposure") if name in series}
    if not takes(case.estimator.predict, "groups"):
        new_roles = {}
    whole = Problem(case.estimator, settings, X, pd.Series(y), series, X[N_ROWS:], new_roles, classes=classes)
    return whole.take(np.arange(N_ROWS))


def _outcome(case: Case, signal: np.ndarray, roles: dict[str, Any], rng: Any) -> tuple[Any, dict, list[str]]:
    """A target for the family, the settings that choose it, and its classes. Further roles are added."""
    size, latent = len(signal), 3 * signal + rng.logistic(size=len(signal))
    if case.family.startswith("survival"):
        life, limit = rng.exponential(10 * np.exp(-signal)), rng.uniform(5, 30, size)
        roles["event"], y = life < limit, np.minimum(life, limit)
        if case.family.endswith("causes"):  # Its times are tied, too.
            roles["event"], y = np.where(life < limit, np.where(latent > 1, "a", "b"), "alive"), np.ceil(y)
        if "entry" in case.options:
            roles["entry"] = y * rng.uniform(-1, 0.8, size).clip(0)
        return y, {}, []
    if case.family.startswith("treatment"):
        roles["treatment"] = treated = rng.logistic(size=size) < signal / 2
        if case.family.endswith("arms"):
            roles["treatment"] = treated = treated * rng.integers(1, 3, size)
        elif case.family.endswith("doses"):
            roles["treatment"] = treated = signal / 2 + rng.normal(size=size)
        y = signal + treated * (1 + signal) + rng.normal(0, 0.5, size)
        return y > 0.7 if case.family.endswith("classes") else y, {}, []
    if case.family == "bernoulli":
        return np.where(latent > 1, "high", "low"), {}, ["low", "high"]
    if case.family in ("categorical", "ordinal"):
        y = pd.cut(latent, [-np.inf, -1, 2, np.inf], labels=CLASSES, ordered=case.family == "ordinal")
        return y, {}, list(CLASSES)
    mean = 3 * np.exp(signal) * roles.get("exposure", 1)
    targets = [10 + 3 * signal + rng.normal(size=size), rng.gamma(4, mean / 4), rng.poisson(mean)]
    if case.family == "auto":
        return targets[1], {}, []
    family = families_of(NumericFamily)[case.family]()
    if family.scale == "log":
        del targets[0]
    return next(y for y in targets if not family.unsupported(y)[0].any()), {"family": case.family}, []
