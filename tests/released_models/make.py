"""Save small models in today's format, with their answers: python -m tests.released_models.make

Run it once for each new format version. It refuses to touch a folder that exists.
"""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import polars as pl

import hornbeam as hb
from hornbeam.forest.posterior.model_file.container import VERSION

SMALL = {"n_trees": 4, "n_draws": 6, "n_burn": 10, "random_state": 0}
NOTE = {"note": "kept"}


def table(n_rows):
    """Every kind of column: numbers with blanks, few and many levels, booleans, dates. No randomness."""
    row = np.arange(n_rows)
    return pl.DataFrame(
        {
            "size": np.where(row % 11 == 3, np.nan, row * 37 % 101 / 10),
            "colour": [("red", "grün", None, "blue")[each % 4] for each in row],
            "shop": [f"s{each * 7 % 300}" for each in row],
            "open": row % 3 == 0,
            "day": [dt.date(2020, 1, 1) + dt.timedelta(int(each * 13 % 90)) for each in row],
        }
    )


def answers(model):
    X = table(12)
    if len(getattr(model, "arms_", ())) > 2:
        last = model.contrast(model.arms_[-1], measure="restricted_mean")
        return answers(last) | {
            "arms": model.predict(X).tolist(),
            "chances": model.predict_propensity(X).tolist(),
        }
    numbers = {
        "mean": model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X),
        "draws": model.predict_draws(X),
        "interval": model.predict_survival_interval(X, [1, 3])
        if model.family_ == "survival"
        else model.predict_interval(X, level=0.9),
        "shap": model.shap_values(X).values,
        "trace": model.traces_["f"],
        "sigma": getattr(model, "sigma_draws_", np.empty(0)),
    }
    if model.group_effects_:
        numbers["known"] = model.predict_interval(X, groups=np.arange(12))
    if model.family_ in ("normal", "count", "positive"):
        numbers["later"] = model.predict_interval(X.with_columns(day=dt.date(2020, 4, 15)))
    if getattr(model, "causes_", ()):
        numbers |= {
            "incidence": model.predict_incidence_interval(X, [2, 3], cause="worn"),
            "restricted": model.predict_restricted_mean(X, 3),
            "median": model.predict_median(X),
        }
    if model.family_ == "treatment":
        numbers |= {
            "treated": model.average_effect("treated" if model.arms_ else "all").draws,
            "propensity": model.predict_propensity(X),
        }
    return {name: values.tolist() for name, values in numbers.items()}


def facts(model):
    """What a file holds beside its numbers. A later release may have more parameters."""
    return {
        "estimator": type(model).__name__,
        "classes": getattr(model, "classes_", np.empty(0)).tolist(),
        "columns": list(model.columns_),
        "n_trees": model.n_trees_,
        "n_nodes": None if len(getattr(model, "arms_", ())) > 2 else len(model.trees_to_frame()),
        "metadata": model.metadata_,
        "ranking": model.held_out_ and model.held_out_.to_dict()["ranking"],
        **{f"parameter {name}": value for name, value in model.get_params().items()},
    }


def fitted_models():
    X = table(1200)
    effects = X.select(
        pl.col("size").fill_nan(12) / 4
        + pl.col("colour").eq_missing("red") * 2
        + pl.col("shop").str.slice(1).cast(int) % 2 * 3
        + pl.col("open")
        + (pl.col("day") > dt.date(2020, 2, 15))
    )
    y = effects.to_numpy()[:, 0] + np.random.default_rng(0).normal(0, 0.3, len(X))
    levels, rows = np.array(["low", "middle", "high"]), np.arange(len(X))
    yield "XBARTRegressor", hb.XBARTRegressor(n_variance_trees=2, **SMALL).fit(X, y)
    yield "BARTRegressor", hb.BARTRegressor(n_chains=2, log_target=True, **SMALL).fit(X, np.exp(y / 4))
    yield "XBARTClassifier", hb.XBARTClassifier(**SMALL).fit(X, levels[np.digitize(y, [3, 6])])
    yield "BARTClassifier", hb.BARTClassifier(n_chains=2, **SMALL).fit(X, y > 4)
    exposure = 1.0 + X["open"].to_numpy()
    yield (
        "count",
        hb.XBARTRegressor(family="count", **SMALL).fit(X, np.floor(np.exp(y / 4)), exposure=exposure),
    )
    yield "positive", hb.BARTRegressor(family="positive", n_chains=2, **SMALL).fit(X, np.exp(y / 3) * (y > 3))
    ordinal = hb.XBARTClassifier(ordered=levels.tolist(), monotone={"size": 1}, **SMALL)
    yield "ordinal", ordinal.fit(X, levels[np.digitize(y, [3, 6])])
    yield "rare_class", hb.XBARTClassifier(positive="bad", **SMALL).fit(X, np.where(y > 7.5, "bad", "good"))
    yield "trend", hb.XBARTRegressor(**SMALL).fit(X, y + rows * 13 % 90 / 10, order="day")
    groups = rows * 13 % 90 // 9  # which follow the day
    yield "groups", hb.XBARTRegressor(**SMALL).fit(X, y + groups % 3, groups=groups)
    yield "SurvivalForest", hb.SurvivalForest(**SMALL).fit(X, np.exp(y / 4), event=rows % 5 > 0)
    lives = X.with_columns(
        status=np.array(["running", "worn", "broken"])[rows % 5 % 3], entry=1 + rows % 2 / 2
    )
    yield (
        "causes",
        hb.SurvivalForest(**SMALL).fit(
            lives, 1 + np.ceil(np.exp(y / 4)), event="status=broken", entry="entry"
        ),
    )
    treated = rows % 7 < 3
    yield "CausalForest", hb.CausalForest(n_chains=2, **SMALL).fit(X, y * (1 + treated), treatment=treated)
    yield "binary_effect", hb.CausalForest(n_chains=2, **SMALL).fit(X, y + treated > 5, treatment=treated)
    yield "dose", hb.CausalForest(n_chains=1, **SMALL).fit(X, y + rows % 7, treatment=rows % 7)
    arms = {"treatment": rows % 7 % 3, "event": rows % 5 > 0}
    yield "censored_arms", hb.CausalForest(n_chains=1, **SMALL).fit(X, np.exp(y / 4), **arms)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format_{VERSION}")
    folder.mkdir()
    for name, model in fitted_models():
        model.save(folder / f"{name}.hbm", metadata=NOTE)
        model.metadata_ = NOTE
        expected = {"facts": facts(model), "answers": answers(model)}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
