"""The rows of `benchmarks.everything` for tables: reading, rules, and fitting and asking forests."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import hornbeam as hb
from benchmarks import real_tables, why
from benchmarks.datasets import Dataset, Fold, read_dataset
from benchmarks.everything_rows import Inputs, Row, Sampled, given, made_once, plot_row, report_row

SMALL = Dataset("HousePrices", "time", "regression", "price", "AER")
LARGE = Dataset("hotel_rates", "time", "regression", "avg_price_per_room", "modeldata", "arrival_date")
N_FITTED, N_READ, N_EXPLAINED = 8000, 200_000, 200


class Tables(Inputs):
    """546 houses of 11 columns, and 8,000 hotel bookings of 26. Files hold 546 and 200,000 rows."""

    @given
    def fold(self) -> Fold:
        X, y = read_dataset(self.data, LARGE if self.is_large else SMALL)
        rows = np.random.default_rng(0).permutation(len(y))[:N_FITTED]
        X, y = X.iloc[rows].reset_index(drop=True), y[rows]
        return Fold("regression", X, y, X[:1], y[:1])

    @property
    def X(self) -> pd.DataFrame:
        return self.fold.X

    @property
    def y(self) -> np.ndarray:
        return self.fold.y

    @given
    def is_dear(self) -> np.ndarray:
        return self.y > np.quantile(self.y, 0.7)

    @given
    def coin(self) -> np.ndarray:
        """Who is treated, or whose duration is seen to end."""
        return np.random.default_rng(1).random(len(self.y)) < 0.6

    @given
    def treated_y(self) -> np.ndarray:
        return (
            self.y
            + self.coin * self.y.std() * (self.X[self.column] > self.X[self.column].median()).to_numpy()
        )

    @given
    def column(self) -> str:
        return "lead_time" if self.is_large else "lotsize"

    @given
    def numbers(self) -> np.ndarray:
        """The table with its categories as codes, for the peers that take neither text nor blanks."""
        codes = {name: self.X[name].cat.codes for name in self.X.select_dtypes("category")}
        return self.X.assign(**codes).fillna(-1).to_numpy(float)

    @given
    def frame(self) -> pl.DataFrame:
        table = self.X.assign(y=self.y, treated=self.coin, treated_y=self.treated_y)
        return pl.from_pandas(table).cast({pl.Categorical: pl.String})

    @made_once
    def file(self, form: str) -> Path:
        path, frame = self.folder / f"table.{form}", self.frame
        if self.is_large and form != "xlsx":
            frame = frame.sample(N_READ, with_replacement=True, seed=0)
        {"csv": frame.write_csv, "parquet": frame.write_parquet, "xlsx": frame.write_excel}[form](path)
        return path

    @given
    def rules(self) -> hb.Rules:
        return hb.why(self.X, self.is_dear, random_state=0)

    @given
    def subgroups(self) -> list[Any]:
        return why.subgroups(self.X, self.is_dear)


def _reading(form: str, peer: Any) -> Row:
    label = f"`read_table`, {form.upper()}"
    return Row(label, lambda s: hb.read_table(s.file(form)), "polars", lambda s: peer(s.file(form)))


TABLES = [
    _reading("csv", lambda path: pl.read_csv(path, infer_schema_length=10_000)),
    _reading("parquet", pl.read_parquet),
    _reading("xlsx", pl.read_excel),
    Row(
        "`why`",
        lambda s: hb.why(s.X, s.is_dear, random_state=0),
        "pysubgroup",
        lambda s: why.subgroups(s.X, s.is_dear),
    ),
    Row(
        "`Rules.assign`",
        lambda s: s.rules.assign(s.X),
        "pysubgroup",
        lambda s: [each.covers(s.X) for each in s.subgroups],
    ),
    Row("`Rule.mask`", lambda s: s.rules[0].mask(s.X), "pysubgroup", lambda s: s.subgroups[0].covers(s.X)),
    plot_row("rules", lambda s: hb.plot.rules(s.rules)),
    report_row("rules", lambda s: s.rules),
]


def _shortening(inputs: Inputs) -> int:
    """On the large table, a slow peer runs a fifth of its trees or iterations."""
    return 5 if inputs.is_large else 1


class Forests(Tables):
    """The same tables. A coin decides who is treated, and which prices count as censored durations."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fitted: dict[str, Any] = {}

    def fit(self, name: str) -> Any:
        y, roles = self.is_dear if name.endswith("Classifier") else self.y, {}
        if name == "CausalForest":
            y, roles = self.treated_y, {"treatment": self.coin}
        elif name == "SurvivalForest":
            roles = {"event": self.coin}
        self._fitted[name] = getattr(hb, name)(random_state=0).fit(self.X, y, **roles)
        return self._fitted[name]

    @made_once
    def model(self, name: str = "XBARTRegressor") -> Any:
        return self._fitted.get(name) or self.fit(name)

    @given
    def few(self) -> pd.DataFrame:
        return self.X[:N_EXPLAINED]

    @given
    def times(self) -> np.ndarray:
        return np.quantile(self.y, np.linspace(0.1, 0.9, 10))

    @given
    def saved(self) -> Path:
        self.model().save(path := self.folder / "saved.hbm")
        self.booster.booster_.save_model(self.folder / "saved.txt")
        return path

    @given
    def booster(self) -> Any:
        return self.fit_lightgbm()

    @given
    def survival_trees(self) -> Any:
        return self.fit_survival_trees()

    def fit_lightgbm(self) -> Any:
        from lightgbm import LGBMRegressor

        return LGBMRegressor(n_jobs=1, verbose=-1).fit(self.X, self.y)

    def classify_with_lightgbm(self) -> Any:
        return real_tables.lightgbm(self.fold._replace(task="classes", y=self.is_dear))

    def fit_survival_trees(self) -> Any:
        """Durations are cut into 100 ranks, since the peer keeps a curve over all of them in each node."""
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.util import Surv

        durations = Surv.from_arrays(
            self.coin, np.digitize(self.y, np.quantile(self.y, np.linspace(0, 1, 100)))
        )
        return RandomSurvivalForest(100 // _shortening(self), random_state=0).fit(self.numbers, durations)

    @property
    def _iterations(self) -> dict[str, Any]:
        """stochtree's default numbers of sweeps and moves, shortened."""
        share = _shortening(self)
        return {"num_gfr": 5 // share, "num_mcmc": 100 // share, "general_params": {"num_threads": 1}}

    def sample_bart(self) -> None:
        from stochtree import BARTModel

        BARTModel().sample(self.numbers, self.y, **self._iterations)

    def sample_bcf(self) -> None:
        """The peer is given the propensity."""
        from stochtree import BCFModel

        z, chance = self.coin.astype(float), np.full(len(self.y), 0.6)
        BCFModel().sample(self.numbers, z, self.treated_y, chance, **self._iterations)

    def predict_lightgbm(self) -> np.ndarray:
        return self.booster.predict(self.X)

    def shap_lightgbm(self) -> np.ndarray:
        return self.booster.predict(self.few, pred_contrib=True)

    def dependence_lightgbm(self) -> np.ndarray:
        grid = np.quantile(self.X[self.column], np.linspace(0, 1, 30))
        return self.booster.predict(pd.concat([self.few.assign(**{self.column: value}) for value in grid]))

    def load_lightgbm(self) -> Any:
        from lightgbm import Booster

        return Booster(model_file=self.saved.with_suffix(".txt"))


@functools.cache  # Rows that share a fit share its time.
def _fitting(name: str) -> Any:
    return lambda inputs: inputs.fit(name)


def _fit(name: str, against: str, theirs: Any) -> Row:
    return Row(f"`{name}.fit`", _fitting(name), against, theirs)


def _asked(
    door: str, arguments: Any = lambda s: [s.X], peer: tuple[str, Any] | None = None, note: str = ""
) -> Row:
    """A method of a fitted model. Its floor is the time that LightGBM takes to predict the table."""
    name, method = door.split(".")
    against, theirs = peer or ("floor: LightGBM's `predict`", Forests.predict_lightgbm)
    return Row(f"`{door}`{note}", lambda s: getattr(s.model(name), method)(*arguments(s)), against, theirs)


def _causal(inputs: Forests) -> Any:
    return inputs.model("CausalForest")


_LIGHTGBM = "LightGBM", Forests.predict_lightgbm
_SHAP = "LightGBM", Forests.shap_lightgbm
_CURVES = (
    "scikit-survival, sampled",
    Sampled(lambda s: s.survival_trees.predict_survival_function(s.numbers, return_array=True), _shortening),
)
FORESTS = [
    _fit("XBARTRegressor", "LightGBM", Forests.fit_lightgbm),
    _fit("XBARTRegressor", "CatBoost", lambda s: real_tables.catboost(s.fold)),
    _fit("XBARTClassifier", "LightGBM", Forests.classify_with_lightgbm),
    _fit("BARTRegressor", "stochtree, sampled", Sampled(Forests.sample_bart, _shortening)),
    _fit("BARTClassifier", "stochtree's regression, sampled", Sampled(Forests.sample_bart, _shortening)),
    _fit("CausalForest", "stochtree, sampled", Sampled(Forests.sample_bcf, _shortening)),
    _fit("SurvivalForest", "scikit-survival, sampled", Sampled(Forests.fit_survival_trees, _shortening)),
    _asked("XBARTRegressor.predict", peer=_LIGHTGBM),
    _asked(
        "XBARTRegressor.predict",
        lambda s: [s.X[:1]],
        ("LightGBM", lambda s: s.booster.predict(s.X[:1])),
        ", one row",
    ),
    _asked("BARTRegressor.predict", peer=_LIGHTGBM),
    _asked("XBARTClassifier.predict_proba", peer=_LIGHTGBM),
    _asked("BARTClassifier.predict_proba", peer=_LIGHTGBM),
    _asked("XBARTRegressor.score", lambda s: [s.X, s.y], _LIGHTGBM),
    *(_asked(f"XBARTRegressor.predict_{what}") for what in ("link", "draws", "interval")),
    _asked("XBARTRegressor.predict_quantiles", lambda s: [s.X, [0.1, 0.5, 0.9]]),
    _asked("XBARTRegressor.predict_exceedance", lambda s: [s.X, s.y.mean()]),
    _asked("XBARTRegressor.shap_values", lambda s: [s.few], _SHAP, f", {N_EXPLAINED} rows"),
    _asked("XBARTRegressor.reasons", lambda s: [s.few], _SHAP, f", {N_EXPLAINED} rows"),
    _asked(
        "XBARTRegressor.partial_dependence",
        lambda s: [s.column, s.X],
        ("LightGBM", Forests.dependence_lightgbm),
    ),
    *(_asked(f"XBARTRegressor.{method}") for method in ("importance", "pair_importance", "summary")),
    _asked("XBARTRegressor.describe", lambda s: []),
    _asked("XBARTRegressor.to_arviz", lambda s: [s.X, s.y]),
    _asked(
        "XBARTRegressor.trees_to_frame",
        lambda s: [],
        ("LightGBM", lambda s: s.booster.booster_.trees_to_dataframe()),
    ),
    _asked(
        "XBARTRegressor.save",
        lambda s: [s.folder / "ours.hbm"],
        ("LightGBM", lambda s: s.booster.booster_.save_model(s.folder / "theirs.txt")),
    ),
    Row("`load`", lambda s: hb.load(s.saved), "LightGBM", Forests.load_lightgbm),
    *(_asked(f"CausalForest.{method}") for method in ("predict", "predict_interval", "predict_propensity")),
    *(_asked(f"CausalForest.{method}", lambda s: []) for method in ("average_effect", "contrast", "summary")),
    Row(
        "`who_benefits`",
        lambda s: hb.who_benefits(_causal(s), s.X),
        "pysubgroup",
        lambda s: why.subgroups(s.X, s.is_dear),
    ),
    *(
        _asked(f"SurvivalForest.predict{what}", peer=_CURVES)
        for what in ("", "_survival_function", "_median", "_median_interval")
    ),
    *(
        _asked(f"SurvivalForest.predict_{what}{ending}", arguments, _CURVES)
        for what, arguments in {
            "survival": lambda s: [s.X, s.times],
            "incidence": lambda s: [s.X, s.times],
            "restricted_mean": lambda s: [s.X, s.times[-1]],
        }.items()
        for ending in ("", "_interval")
    ),
    plot_row("predictions", lambda s: hb.plot.predictions(s.model(), s.X, s.y)),
    plot_row("calibration", lambda s: hb.plot.calibration(s.model(), s.X, s.y)),
    plot_row("importance", lambda s: hb.plot.importance(s.model(), s.X)),
    plot_row("partial_dependence", lambda s: hb.plot.partial_dependence(s.model(), s.column, s.X)),
    plot_row("trace", lambda s: hb.plot.trace(s.model("BARTRegressor"))),
    plot_row("effects", lambda s: hb.plot.effects(_causal(s), s.X)),
    plot_row("overlap", lambda s: hb.plot.overlap(_causal(s), s.X, s.coin)),
    plot_row("survival", lambda s: hb.plot.survival(s.model("SurvivalForest"), s.X[:3])),
    report_row("a forest", Forests.model),
    report_row("effects", _causal),
]

SUBJECTS = {Tables: TABLES, Forests: FORESTS}
