"""Every estimator and family works in scikit-learn's scorers, calibration, stacking and routing."""

from dataclasses import replace

import numpy as np
import pytest
import sklearn
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hornbeam as hb
from tests.forest.contracts.answers import fits_of
from tests.forest.contracts.problems import FAMILY_CASES, N_ROWS, PAIR_CASES, Case, problem_of, takes

CLASSIFIERS = [case for case in FAMILY_CASES if is_classifier(case.estimator())]
REGRESSORS = [case for case in FAMILY_CASES if is_regressor(case.estimator())]
ROUTED = [  # The other options leave the arguments of `fit` as they are.
    case
    for case in FAMILY_CASES + PAIR_CASES
    if (roles := problem_of(case).roles) and {*case.options} <= {*roles}
]
HALVES = np.split(np.arange(N_ROWS), 2)


def uncalibrated(case):
    """The case's problem without validation, which takes most of a fit's time."""
    problem = problem_of(case)
    return (
        replace(problem, settings=problem.settings | {"calibrate": False})
        if takes(case.estimator, "calibrate")
        else problem
    )


def check_scorers(case):
    """A scorer that takes one class's probabilities for another's ranks the rows the wrong way."""
    model, problem = fits_of(case).model(), fits_of(case).problem
    if not problem.classes:
        assert get_scorer("r2")(model, problem.X, problem.y) == model.score(problem.X, problem.y) > 0.3
        return
    chances = model.predict_proba(problem.X)[np.asarray(problem.y)[:, None] == model.classes_]
    assert get_scorer("neg_log_loss")(model, problem.X, problem.y) == pytest.approx(np.log(chances).mean())
    assert (
        get_scorer("roc_auc" if len(problem.classes) == 2 else "roc_auc_ovr")(model, problem.X, problem.y)
        > 0.7
    )


def check_wrapped(case, wrap):
    """Wrapped, the estimator scores about as well as alone. Ignoring the columns loses 0.15 or more."""
    problem = uncalibrated(case)
    alone = fits_of(case).model().score(problem.X, problem.y)
    assert wrap(problem.model()).fit(problem.X, problem.y).score(problem.X, problem.y) > alone - 0.1


def calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


def stacked(model):
    return (StackingClassifier if is_classifier(model) else StackingRegressor)([("forest", model)], cv=2)


def check_routing(case):
    """Through a pipeline and a fold, each argument reaches `fit`, `predict` and `score` with its own rows."""
    problem = uncalibrated(case)
    model, fitted, held = problem.model(), problem.take(HALVES[0]), problem.take(HALVES[1])

    def asked(method):
        return {name: values for name, values in held.roles.items() if takes(getattr(model, method), name)}

    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(**dict.fromkeys(problem.roles, True))
        for method in "predict", "score":
            if hasattr(model, method) and asked(method):
                getattr(model, f"set_{method}_request")(**dict.fromkeys(asked(method), True))
        routed = cross_validate(
            make_pipeline(FunctionTransformer(), model),
            problem.X,
            problem.y,
            cv=[tuple(HALVES)],
            scoring=None if hasattr(model, "score") else lambda *_: 0.0,
            params=problem.roles,
            return_estimator=True,
            error_score="raise",
        )
        predicted = routed["estimator"][0].predict(held.X, **asked("predict"))
    direct = fitted.fitted()
    np.testing.assert_array_equal(predicted, direct.predict(held.X, **asked("predict")))
    if hasattr(model, "score"):
        assert routed["test_score"][0] == direct.score(held.X, held.y, **asked("score"))


@pytest.mark.parametrize("case", CLASSIFIERS + REGRESSORS, ids=str)
def test_scorers(case):
    check_scorers(case)


@pytest.mark.parametrize("case", CLASSIFIERS, ids=str)
def test_calibration(case):
    check_wrapped(case, calibrated)


@pytest.mark.parametrize("case", CLASSIFIERS + REGRESSORS, ids=str)
def test_stacking(case):
    check_wrapped(case, stacked)


@pytest.mark.parametrize("case", ROUTED, ids=str)
def test_routing(case):
    check_routing(case)


class Unsorted(hb.XBARTClassifier):
    """Lists its classes backwards, as do its probabilities."""

    def fit(self, X, y):
        self.classes_ = super().fit(X, y).classes_[::-1]
        return self

    def predict_proba(self, X, *, groups=None):
        return super().predict_proba(X)[:, ::-1]


class Deaf(hb.XBARTRegressor):
    """Hears its exposures only outside routing."""

    def fit(self, X, y, exposure=None):
        return super().fit(X, y, exposure=1 if sklearn.get_config()["enable_metadata_routing"] else exposure)


def muddled(estimator):
    class Muddled(estimator):
        """Loses a fold's useful columns. Wrong targets would not do: a wrapper can use a chance fit."""

        def fit(self, X, y):
            return super().fit(X if len(y) == N_ROWS else X.assign(x=0.0, kind="a"), y)

    return Muddled


@pytest.mark.parametrize(
    "check",
    [
        lambda: check_scorers(Case(Unsorted, "categorical")),
        lambda: check_wrapped(Case(muddled(hb.XBARTClassifier), "bernoulli"), calibrated),
        lambda: check_wrapped(Case(muddled(hb.XBARTRegressor), "normal"), stacked),
        lambda: check_routing(Case(Deaf, "count", ("exposure",))),
    ],
    ids=["scorers", "calibration", "stacking", "routing"],
)
@pytest.mark.filterwarnings("ignore")
def test_each_contract_finds_a_fault_of_its_kind(check):
    with pytest.raises(AssertionError):
        check()
