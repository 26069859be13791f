"""Small results whose names would upset HTML, TeX or a legend."""

import functools

import numpy as np
import polars as pl

import hornbeam as hb
from hornbeam.network.nodes import Node

SCRIPT, FORMULA, BROKEN = "<script>", "$x_1$", r"_$\frac{$ & 温度"
LONG = "a_column_name_that_goes_on_and_on_" * 3
TREATED = np.arange(600) % 2 == 0


@functools.cache
def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            SCRIPT: rng.random(600),
            FORMULA: rng.choice(["$a$", "</td><b>", "plain"], 600),
            LONG: rng.random(600),
            "day": np.datetime64("2020-01-01") + rng.integers(700, size=600),
        }
    )


@functools.cache
def outcome():
    rows = table()
    signal = 4 * rows[SCRIPT] + 3 * (rows[FORMULA] == "$a$").cast(int) + 2 * rows[LONG]
    return signal.to_numpy() + np.random.default_rng(1).normal(0, 0.5, len(rows))


def labels(n_classes):
    edges = np.quantile(outcome(), np.arange(1, n_classes) / n_classes)
    return np.array(["$low$", "_high", "<top>"])[np.digitize(outcome(), edges)]


@functools.cache
def rules():
    return hb.why(table(), outcome(), above=5.5)


@functools.cache
def regressor():
    return hb.XBARTRegressor(n_trees=10, n_draws=10, n_burn=5, random_state=0).fit(table(), outcome())


@functools.cache
def classifier(n_classes):
    return hb.XBARTClassifier(n_trees=10, n_draws=10, n_burn=5, random_state=0).fit(
        table(), labels(n_classes)
    )


@functools.cache
def survival():
    return hb.SurvivalForest(n_draws=10, random_state=0).fit(table(), np.exp(-outcome() / 4), event=TREATED)


@functools.cache
def causal():
    y = pl.Series(FORMULA + SCRIPT, outcome() * TREATED)
    return hb.CausalForest(n_draws=20, random_state=0).fit(table(), y, treatment=TREATED)


@functools.cache
def explanations():
    states, noisy = ("$on$", "off"), [[0.9, 0.1], [0.1, 0.9]]
    network = hb.Network(
        [
            Node(SCRIPT, states, [[0.1, 0.9]]),
            Node(FORMULA, states, [[0.2, 0.8]]),
            Node(BROKEN, states, [[0.95, 0.05], *[[0.05, 0.95]] * 3], parents=[SCRIPT, FORMULA]),
            Node(LONG, states, noisy, parents=[BROKEN]),
            Node("<i>", states, noisy, parents=[FORMULA]),
        ]
    )
    return hb.explain(network, {LONG: "$on$", "<i>": "$on$"}, targets=[SCRIPT, FORMULA])
