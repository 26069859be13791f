"""Jobs on tiny inputs that between them call every kernel, with each type of argument that it can get."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import hornbeam as hb

_SMALL: dict[str, Any] = {"n_trees": 3, "n_draws": 4, "n_burn": 3, "random_state": 0}


def _table() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Columns of both float types, and categories of few levels and of too many for a byte."""
    rng = np.random.default_rng(0)
    x, row = rng.normal(size=1200), np.arange(1200)
    X = {
        "x": x,
        "narrow": np.exp(x, dtype="f4"),
        "few": (row % 5).astype(str),
        "many": (row % 300).astype(str),
    }
    return X, x + row % 5 + (row % 300 < 100) + rng.normal(size=1200)


def _xbart() -> None:
    X, y = _table()
    model = hb.XBARTRegressor(**_SMALL).fit(X, y)
    model.predict_interval(X)
    model.predict(X)
    model.reasons(X)
    model.shap_values(X)
    model.importance()
    hb.XBARTRegressor(calibrate=False, **_SMALL).fit(X, y).predict_interval(X)
    hb.XBARTClassifier(**_SMALL).fit(X, y > 2).predict(X)


def _bart(**moves: float) -> None:
    """Grow a tree from one leaf to more than a byte can number. XBART's kernels are left to its own job."""
    X, y = _table()
    deep = {"n_trees": 1, "n_burn": 60, "beta": 0, "max_depth": 50, "min_samples_leaf": 1, "n_chains": 1}
    model = hb.BARTRegressor(
        init="root", calibrate=False, linear=False, moves={"grow_prune": 100, **moves}, **_SMALL
    )
    model.set_params(noise_scale=1e-3, noise_degrees=1e9, **deep).fit(X, y).predict(X)


def _monotone() -> None:
    """Fit with constraints, for which each sampler's kernels have a second form, and with groups."""
    X, y = _table()
    for estimator in hb.XBARTRegressor, hb.BARTRegressor:
        estimator(monotone={"x": 1}, calibrate=False, **_SMALL).fit(X, y, groups=X["many"]).predict(X)


def _effect() -> None:
    X, y = _table()
    hb.who_benefits(hb.CausalForest(**_SMALL).fit(X, y, treatment=np.arange(len(y)) % 7 < 3), X)


def _explain() -> None:
    network, evidence = hb.examples.network("circuit"), {"Output": "current"}
    for method in None, hb.HierarchicalBeam(), hb.Beam(), hb.Forward(), hb.Tabu(), hb.Exact():
        found = hb.explain(network, evidence, method=method)
    found.best_likely()
    found.findings()
    found.next_tests()
    # Too many explanations to list, so they need the proof; and then so improbable that they need logs.
    for prior in 0.1, 1e-200:
        parts = [hb.Node(f"part{n}", ["bad", "good"], [prior, 1 - prior]) for n in range(10)]
        signs = [
            hb.Node(f"sign{n}", ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=[f"part{n}"])
            for n in range(10)
        ]
        hb.explain(
            hb.Network(parts + signs), {sign.name: "on" for sign in signs}, min_posterior=0, faults_only=False
        )


def _learn() -> None:
    X, _ = _table()
    hb.learn_network({"x": np.where(X["x"] > 2, np.nan, X["x"]), "narrow": X["narrow"]})


def _why() -> None:
    X, y = _table()
    hb.why({**X, "y": y > 3}, "y", random_state=0)


# The longest come first, so that the cores finish together.
SMALL_JOBS: dict[str, Callable[[], None]] = {
    "xbart": _xbart,
    "explain": _explain,
    "bart": _bart,
    "informed": lambda: _bart(informed=1, regrow_tree=1, regrow_subtree=1),
    "monotone": _monotone,
    "effect": _effect,
    "learn": _learn,
    "why": _why,
}

if __name__ == "__main__":
    SMALL_JOBS[sys.argv[1]]()
