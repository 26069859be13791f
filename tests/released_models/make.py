"""Save small models in today's format, with their answers: python -m tests.released_models.make

It adds the files that the folder of today's version lacks, and never touches one that exists.
"""

import datetime as dt
import json
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl

import hornbeam as hb
from hornbeam.forest.posterior.model_file.container import VERSION
from hornbeam.tablefile.given import open_table
from hornbeam.tablefile.options import ReadOptions

SMALL = {"n_trees": 4, "n_draws": 6, "n_burn": 10, "random_state": 0}
NOTE = {"note": "kept"}
EVERY_TYPE = {
    1: (b"\xff", {2}, float("inf"), Decimal("0.10")),
    "moments": [dt.date(2020, 1, 2), dt.time(3, 4), dt.datetime(2020, 1, 2, 3, 4), dt.timedelta(hours=5)],
}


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


def as_typed(n_rows):
    """Text as a German spreadsheet saves it. The dates of the first rows could have their month first."""
    return pl.DataFrame(
        {
            "fee": [
                {5: "-999", 7: "x"}.get(row % 50, f"{1 + row * 7 % 9},{row % 7}25 €") for row in range(n_rows)
            ],
            "paid": [
                f"{1 + row % 28:02}/{1 + row * 5 % 12:02}/2020 {row * 7 % 24:02}:30" for row in range(n_rows)
            ],
            "opens": [f"{row * 5 % 24:02}:15" for row in range(n_rows)],
            "took": [f"{row * 11 % 60}:00:00" for row in range(n_rows)],
        }
    )


def new_rows(model):
    if model.columns_[0] == "x0":
        return table(12).select("size", pl.col("open").cast(float)).to_numpy()
    noise = pl.DataFrame(np.arange(12 * 150).reshape(12, 150) % 7 - 3.0)
    roles = {"hours": 1.5, "site": pl.format("site {}", pl.int_range(12))}
    return table(12).hstack(as_typed(12)).hstack(noise).with_columns(**roles)


def answers(model):
    X = new_rows(model)
    if len(getattr(model, "arms_", ())) > 2:
        last = model.contrast(model.arms_[-1], measure=model.event_ and "restricted_mean")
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
    if model.family_ in ("normal", "count", "positive") and isinstance(X, pl.DataFrame):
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
        "classes": json.loads(json.dumps(getattr(model, "classes_", np.empty(0)).tolist(), default=str)),
        "order": None if (order := getattr(model, "class_order_", None)) is None else order.tolist(),
        "columns": list(model.columns_),
        "n_trees": model.n_trees_,
        "n_nodes": None if len(getattr(model, "arms_", ())) > 2 else len(model.trees_to_frame()),
        "metadata": repr(model.metadata_) if 1 in model.metadata_ else model.metadata_,
        "held_out": model.held_out_
        and [model.held_out_.split, model.held_out_.n_rows, model.held_out_.scores],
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
    arms = {"treatment": rows % 7 % 3, "event": "status=worn", "censored": ["running", "broken"]}
    yield (
        "censored_arms",
        hb.CausalForest(n_chains=1, **SMALL).fit(lives.drop("entry"), np.exp(y / 4), **arms),
    )
    yield from with_other_content(X.drop("shop")[:400], y[:400] - np.arange(400) % 2 * 3)


def with_other_content(X, y):
    """Models that set the fields which those above leave empty."""
    rng, rows, timeless = np.random.default_rng(0), np.arange(len(X)), X.drop("day")
    grades, days = np.array(["low", "middle", "high", "top"]), rows * 13 % 90
    grade, site = grades[np.digitize(y, [1.5, 2.5, 4])], rows // 20
    sites = timeless.with_columns(site=np.char.add("site ", site.astype(str)), hours=1.0 + rows % 3)

    def regressor(**options):
        return hb.XBARTRegressor(**SMALL, **options)

    def classifier(**options):
        return hb.XBARTClassifier(**SMALL, **options)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "typed.csv")
        moved = rows * 7 % 9 + rows * 5 % 12 / 3 + rows * 7 % 24 / 6 + rows * 5 % 24 / 6 + rows * 11 % 60 / 15
        as_typed(len(X)).with_columns(cost=moved + y / 10).write_csv(path, separator=";")
        yield "spellings", regressor().fit(open_table(path, ReadOptions(blanks=["-999"])), "cost")
    numbers = X.select("size", pl.col("open").cast(float)).to_numpy()
    yield "array", regressor(linear=False, calibrate=False).fit(numbers, np.where(rows == 7, 9999, y))
    yield "capped", regressor(family="normal", monotone={"size": -1}).fit(timeless, y.clip(0, 4))
    square = np.random.default_rng(0).random((300, 2))
    yield "deep", hb.XBARTRegressor(n_trees=10, random_state=0).fit(square, np.sin(9 * square).prod(axis=1))
    years = timeless.with_columns(day=np.datetime64("2020-01-01") - 5 * rows[::-1])
    yield "slope", hb.XBARTRegressor(**SMALL | {"n_trees": 20}).fit(years, y + rows / 10, order="day")
    yield "runs", regressor().fit(timeless.with_columns(size=rows / 40), y / 4 + np.sin(rows / 12))
    yield "growth", regressor(family="normal").fit(X, np.exp(y / 2 + days / 30), order="day")
    yield "unseen_time", regressor().fit(timeless, y + rows / 50, order=rows)
    claims = sites.with_columns(claims=5 * rng.poisson(sites["hours"] * np.exp(y / 2 + site % 2) / 2))
    yield "exposure", regressor(family="count").fit(claims, "claims", exposure="hours", groups="site")
    bands = pl.DataFrame({"size": np.arange(20) / 2})
    yield "rates", regressor().fit(bands, rng.poisson(50 * 1.3 ** np.arange(20)), exposure=np.full(20, 1e5))
    yield "amounts", regressor(family="positive").fit(timeless, np.exp(y / 2), groups=site)
    yield "giveaway", classifier().fit(timeless.with_columns(open=y > 2.5), y > 2.5)
    yield "two_ordered", classifier(ordered=["low", "high"]).fit(timeless, np.where(y > 2.5, "high", "low"))
    named = {"ordered": grades.tolist(), "positive": "top"}
    yield "named_grade", classifier(monotone={"size": 1}, **named).fit(timeless, grade, groups=site)
    yield "weighted_classes", classifier(class_weight="balanced", sharpen=False, **named).fit(timeless, grade)
    dates = np.datetime64("2020-01-01") + np.where(rows == 0, 9, y > 2.5)
    yield "withheld", classifier().fit(timeless, dates, groups=np.where(rows == 0, 99, site))
    lives = timeless.with_columns(status=np.array(["running", "worn", "broken"])[rows % 5 % 3])
    yield (
        "any_cause",
        hb.SurvivalForest(**SMALL).fit(lives, np.exp(y / 4), event="status", censored="running"),
    )
    yield from wide_trial()


def wide_trial():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    noise = pl.DataFrame(rng.normal(size=(len(rows), 150)).round())
    y = noise[:, 0].to_numpy() + rng.normal(size=len(rows))
    sites = pl.DataFrame({"site": np.char.add("site ", (rows // 100).astype(str))})
    trial = sites.hstack(noise).with_columns(
        drug=np.array(["placebo", "A", "B"])[rows % 7 % 3], score=y + rows % 7 % 3, weight=1.5 + rows % 2
    )
    design = {"treatment": "drug", "groups": "site", "sample_weight": "weight"}
    yield "screened_arms", hb.CausalForest(n_chains=1, **SMALL).fit(trial, "score", **design)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format_{VERSION}")
    folder.mkdir(exist_ok=True)
    for name, model in fitted_models():
        if not (path := folder / f"{name}.hbm").exists():
            model.metadata_ = EVERY_TYPE if name == "array" else NOTE
            model.save(path, metadata=model.metadata_)
            recorded = hb.load(path) if name == "withheld" else model  # Only the file has the stand-ins.
            expected = {"facts": facts(recorded), "answers": answers(recorded)}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
