"""No file or report names a class of one or two rows."""

import datetime as dt
import re

import numpy as np
import pytest
from safetensors import safe_open

import hornbeam as hb

QUICK = {"n_trees": 3, "n_draws": 6, "n_burn": 4, "random_state": 0}
X = {"x": np.arange(61.0)}
DAYS = [dt.date(2020, 1, 1), dt.date(2020, 1, 2), dt.date(1987, 6, 5)]


def shared_bytes(model, folder, *others):
    """All that the model's file, summary and reports hold."""
    with pytest.warns(hb.HornbeamWarning, match="withholds the label of 1 class"):
        model.save(folder / "m.hbm")
    content = (folder / "m.hbm").read_bytes() + f"{model} {model.summary().to_dict()}".encode()
    for result in model, *others:
        hb.write_report(result, folder / "r.html")
        content += (folder / "r.html").read_bytes()
    return content


@pytest.mark.parametrize(
    ("labels", "secret"),
    [
        (["flu", "cold", "kuru"], b"kuru"),
        ([1, 2, 80012345], b"80012345"),
        (np.array([1, 2, 54321], np.uint16), b"54321"),
        (DAYS, b"1987-06"),
        (np.array(DAYS, "datetime64[D]"), b"1987-06"),
    ],
    ids=str,
)
@pytest.mark.parametrize("estimator", [hb.XBARTClassifier, hb.BARTClassifier])
def test_a_label_of_any_type_is_withheld_and_the_others_keep_their_chances(
    estimator, labels, secret, tmp_path
):
    y = np.asarray(labels)[[0] * 30 + [1] * 30 + [2]]
    rare = y.tolist()[-1]
    model = estimator(class_weight={rare: 2}, positive=rare, **QUICK).fit(X, y)
    assert secret not in shared_bytes(model, tmp_path, model.partial_dependence("x"))
    loaded = hb.load(tmp_path / "m.hbm")
    assert rare in model.classes_.tolist() and sorted(loaded.classes_) == list(loaded.classes_)
    assert "withhold the label of 1 class" in str(loaded)
    for label in y.tolist()[0], y.tolist()[30]:
        before, after = (
            each.predict_proba(X)[:, each.classes_.tolist().index(label)] for each in (model, loaded)
        )
        np.testing.assert_allclose(after, before, rtol=1e-9)


def test_a_stand_in_that_sorts_first_keeps_the_sign_of_f(tmp_path):
    model = hb.XBARTClassifier(**QUICK).fit(X, ["fine"] * 60 + ["kuru"])
    assert b"kuru" not in shared_bytes(model, tmp_path)
    loaded = hb.load(tmp_path / "m.hbm")
    assert np.allclose(loaded.predict_proba(X), model.predict_proba(X)[:, ::-1])
    assert np.array_equal(loaded.predict_link(X), model.predict_link(X))


@pytest.mark.filterwarnings("error")
def test_a_small_whole_number_is_a_code_and_stays(tmp_path):
    hb.XBARTClassifier(**QUICK).fit(X, [1] * 30 + [2] * 30 + [5]).save(tmp_path / "m.hbm")
    assert hb.load(tmp_path / "m.hbm").classes_.tolist() == [1, 2, 5]


@pytest.mark.parametrize("outcome", ["dx", "dx=kuru"])
def test_an_effects_outcome_is_withheld_too(outcome, tmp_path):
    table = X | {"dx": ["fine"] * 60 + ["kuru"], "drug": np.arange(61) % 2}
    model = hb.CausalForest(**QUICK).fit(table, outcome, treatment="drug")
    assert b"kuru" not in shared_bytes(model, tmp_path)
    assert model.summary().to_dict()["n_rows"] == 61
    assert np.array_equal(hb.load(tmp_path / "m.hbm").predict(X), model.predict(X))


def test_a_survival_summary_names_the_event_unless_so_few_rows_had_it():
    def described(n_events):
        table = X | {"days": np.arange(1, 62), "end": ["kuru"] * n_events + ["alive"] * (61 - n_events)}
        return str(hb.SurvivalForest(**QUICK).fit(table, "days", event="end=kuru"))

    assert "have the event (end is kuru) first" in described(30) and "kuru" not in described(1)


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize("n_rows", [7, 60])
@pytest.mark.parametrize(
    ("estimator", "options", "roles"),
    [
        (hb.XBARTRegressor, {"family": "normal"}, {"order": "x"}),
        (hb.BARTRegressor, {"family": "positive"}, {"groups": "who"}),
        (hb.SurvivalForest, {}, {"event": True, "groups": "who"}),
        (hb.CausalForest, {}, {"treatment": "drug", "groups": "who"}),
    ],
)
def test_no_rows_own_number_or_word_is_in_a_file(estimator, options, roles, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(9, 1, (2, n_rows))
    who, note = [f"Secret{row // 2}" for row in range(n_rows)], ["Secret", *["usual"] * (n_rows - 1)]
    table = {"x": x, "y": y, "note": note, "who": who, "drug": np.arange(n_rows) % 2}
    estimator(**options, **QUICK).fit(table, "y", **roles).save(path := tmp_path / "m.hbm")
    with safe_open(path, "numpy") as file:
        text = file.metadata()["hornbeam"]
        stored = [file.get_tensor(name).ravel() for name in file.keys()]  # noqa: SIM118
    numbers = np.concatenate([*stored, [float(each) for each in re.findall(r"\d+\.\d+", text)]])
    assert "Secret" not in text and not np.isclose(numbers[:, None], np.append(x, y), rtol=1e-7).any()
