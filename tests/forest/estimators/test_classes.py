"""Which class a classifier is about, and what it says of a rare one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import hornbeam as hb
from hornbeam.forest.families.scoring.ranking import rank_rare_class
from hornbeam.forest.families.target import ClassTarget

CLASSIFIERS = [hb.XBARTClassifier, hb.BARTClassifier]
QUICK = {"n_trees": 10, "n_draws": 10, "n_burn": 10, "random_state": 0}
ENDS = {"debt": [-2, 2]}


def loans(n_rows, intercept=0.0, labels=("good", "bad")):
    rng = np.random.default_rng(0)
    debt = rng.normal(size=n_rows)
    is_bad = 2 * debt + intercept + rng.logistic(size=n_rows) > 0
    return {"debt": debt}, pd.Series(np.array(labels)[is_bad.astype(int)], name="status")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("how", [{"positive": "BAD"}, {"ordered": ["good", "bad"]}])
def test_f_reasons_and_constraints_are_about_the_positive_or_higher_class(estimator, how, tmp_path):
    estimator(monotone={"debt": 1}, **how, **QUICK).fit(*loans(800)).save(tmp_path / "m.hbm")
    model = hb.load(tmp_path / "m.hbm")
    assert model.classes_.tolist() == ["bad", "good"]
    assert model.predict_proba(ENDS)[:, 0] == pytest.approx(expit([-4, 4]), abs=0.05)
    assert np.allclose(model.predict_proba(ENDS), model.predict_draws(ENDS).mean(axis=2))
    assert np.sign(model.predict_link(ENDS)).tolist() == [-1, 1]
    reasons = model.reasons(ENDS, k=1)
    assert reasons.toward.tolist() == ["bad", "bad"] and np.sign(reasons.effects[:, 0]).tolist() == [-1, 1]
    assert "status is bad" in str(reasons) and "status is bad" in str(model.shap_values(ENDS))
    assert "status is bad never falls as debt rises" in str(model)


def test_naming_the_class_changes_the_fit_no_more_than_renaming_it_does():
    named = hb.XBARTClassifier(positive="bad", class_weight={"bad": 3}, **QUICK).fit(*loans(300))
    renamed = hb.XBARTClassifier(class_weight={"worse": 3}, **QUICK).fit(
        *loans(300, labels=("good", "worse"))
    )
    assert np.allclose(named.predict_proba(ENDS), renamed.predict_proba(ENDS)[:, ::-1], rtol=1e-12)
    assert named.held_out_.reliability == renamed.held_out_.reliability and named.class_order_ is None


def test_the_lower_of_two_ordered_classes_can_be_the_positive_one():
    model = hb.XBARTClassifier(ordered=["bad", "good"], positive="bad", **QUICK).fit(*loans(300))
    assert model.class_order_.tolist() == ["bad", "good"] and model.predict_link(ENDS)[1] > 0


def test_reasons_among_three_classes_are_for_the_positive_one():
    X, y = loans(300)
    y[::3] = "closed"
    model = hb.XBARTClassifier(positive="good", **QUICK).fit(X, y)
    assert np.allclose(model.reasons(ENDS).effects[:, 0], model.shap_values(ENDS).values[:, 0, 2], atol=1e-6)
    assert "status is good" in hb.plot.partial_dependence(model, "debt").get_ylabel().replace("\n", " ")


def test_a_positive_class_that_is_none_is_refused():
    with pytest.raises(hb.HornbeamError, match=r"never 'baad'\. Did you mean 'bad'"):
        hb.XBARTClassifier(positive="baad").fit(*loans(50))


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_summary_of_a_rare_class_leads_with_ranking(estimator, class_weight, tmp_path):
    X, y = loans(2500, intercept=-5)
    estimator(class_weight=class_weight, **QUICK).fit(X, y).save(tmp_path / "m.hbm")
    summary = hb.load(tmp_path / "m.hbm").summary()
    first, ranking = str(summary).splitlines()[0], summary.to_dict()["held_out"]["ranking"]
    assert "status is bad above another row" in first and "Precision" in str(summary)
    assert ranking["label"] == "bad" and ranking["share"] == pytest.approx(np.mean(y == "bad"), abs=0.01)
    assert ranking["auc"] == pytest.approx(roc_auc_score(y == "bad", X["debt"]), abs=0.04)


def test_common_classes_are_summarised_by_accuracy():
    model = hb.XBARTClassifier(**QUICK).fit(*loans(300))
    assert model.held_out_.ranking is None and "gets status right" in str(model).splitlines()[0]


def test_the_ranking_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    chances, weight = rng.dirichlet([0.3, 0.6, 8], 3000), rng.random(3000)
    y = (chances.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    target = ClassTarget(y, weight, classes=np.array(["a", "b", "c"]))
    ranking = rank_rare_class(chances, target, [target])
    assert ranking.label == "b" and len(ranking.thresholds) == 6
    assert ranking.auc == pytest.approx(roc_auc_score(y == 1, chances[:, 1], sample_weight=weight))
    for row in ranking.thresholds:
        is_flagged = chances[:, 1] >= row["threshold"]
        assert row["precision"] == pytest.approx(precision_score(y == 1, is_flagged, sample_weight=weight))
        assert row["recall"] == pytest.approx(recall_score(y == 1, is_flagged, sample_weight=weight))
        assert row["lift"] == pytest.approx(row["precision"] / np.average(y == 1, weights=weight))
