"""`validate`, against a plain loop over `explain`."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import hornbeam as hb

CAR = hb.examples.network("car")
SIGNS = ("engine", "lights", "gauge")


def test_it_counts_as_a_plain_loop_does():
    cases = CAR.sample(600, random_state=1).select(*CAR.targets, *SIGNS)
    faulty, alarms, no_fault, right, squares = [], [], [], [], []
    for row in cases.iter_rows(named=True):
        found = hb.explain(CAR, {name: row[name] for name in SIGNS})
        true = [row[each.variable] == each.state for each in found.suspects]
        squares += [
            (each.posterior - is_true) ** 2 for each, is_true in zip(found.suspects, true, strict=True)
        ]
        faulty.append(any(true))
        alarms.append(found.answer is not None)
        no_fault.append(found.no_fault)
        if any(true):
            is_right = bool(found) and found.best.assignment.items() <= row.items()
            right.append((is_right and alarms[-1], is_right, true[0], any(true[:3])))
    faulty, alarms, chances = np.array(faulty), np.array(alarms), (1 - np.array(no_fault)).round(12)
    result = hb.validate(CAR, cases)
    assert (result.n_cases, result.n_faulty, result.n_healthy) == (600, faulty.sum(), (~faulty).sum())
    assert (result.hits, result.false_alarms) == pytest.approx(
        (alarms[faulty].mean(), alarms[~faulty].mean())
    )
    shares = result.answer_right, result.best_right, result.first_suspect_right, result.first_three_right
    assert shares == pytest.approx(np.mean(right, axis=0))
    assert result.brier == pytest.approx(np.mean(squares)) and result.brier < result.prior_brier
    assert sum(each["n_suspects"] for each in result.calibration) == len(squares)
    assert sum(each["n_cases"] * each["posterior"] for each in result.no_fault_calibration) == pytest.approx(
        sum(no_fault)
    )
    assert result.auc == pytest.approx(roc_auc_score(faulty, chances)) and len(result.curve) > 3
    for point in result.curve:
        raised = chances >= point["threshold"]
        assert (point["hits"], point["false_alarms"]) == pytest.approx(
            (raised[faulty].mean(), raised[~faulty].mean())
        )
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["curve"] == result.curve


def test_hits_and_false_alarms_are_those_of_the_table_of_cases(tmp_path):
    fault = hb.Node("fault", ["yes", "no"], [0.2, 0.8], faults=["yes"])
    sign = hb.Node("sign", ["high", "mid", "low"], [[0.5, 0.3, 0.2], [0.05, 0.15, 0.8]], parents=[fault])
    rows = (
        [("yes", "high")] * 3
        + [("yes", "mid")] * 2
        + [("no", "high")]
        + [("no", "mid")] * 4
        + [("no", "low")] * 5
    )
    network, cases = hb.Network([fault, sign]), [{"fault": truth, "sign": seen} for truth, seen in rows]
    result = hb.validate(network, cases)
    # "mid" favours the fault, but leaves it under a half.
    assert (result.hits, result.answer_right, result.false_alarms, result.best_right) == (0.6, 0.6, 0.1, 1)
    table = hb.explain_cases(network, cases, identifiers="fault").to_frame()
    assert table["explanation"].is_not_null().to_list() == [seen == "high" for _, seen in rows]
    assert "named a fault in 60.0% of those, and in 10.0% of the 10 with none" in repr(result)
    hb.write_report(result, path := tmp_path / "report.html")
    assert 'alt="Hits against false alarms"' in path.read_text(encoding="utf-8")


def test_it_shows_overconfidence_and_skips_what_is_unknown():
    rows = [
        {"engine": "dead", "lights": "dim", "battery": state}
        for state in ("ok", "ok", "ok", "flat", None, "flt")
    ]
    result = hb.validate(CAR, rows)
    assert (result.n_cases, result.n_faulty, result.false_alarms, list(result.errors)) == (5, 1, 1, [5])
    (only,) = result.calibration
    assert (only["n_suspects"], only["observed"]) == (4, 0.25) and only["posterior"] > 0.7
    with pytest.raises(hb.HornbeamError, match="no column for the target 'pump'"):
        hb.validate(CAR, rows, targets=["battery", "pump"])


def test_a_fault_that_was_observed_is_neither_a_hit_nor_a_false_alarm():
    rows = [{"engine": "dead", "battery": "ok", "tank": state} for state in ("empty", "ok")]
    result = hb.validate(CAR, rows, targets="battery")
    assert (result.n_faulty, result.n_healthy) == (0, 1) and "nothing to find" in result.notes[0]


def test_truths_for_some_targets_score_the_answer_that_explain_gives():
    cases = CAR.sample(1500, random_state=0).select("pump", "plugs", *SIGNS)
    right, alarms, no_fault = [], [], 0.0
    for (*signs, pump, plugs), group in cases.group_by(*SIGNS, "pump", "plugs"):
        evidence = dict(zip(SIGNS, signs, strict=True))
        answer = getattr(hb.explain(CAR, evidence).answer, "assignment", {})
        no_fault += len(group) * hb.explain(CAR, evidence, targets=["pump", "plugs"]).no_fault
        if pump == plugs == "ok":
            alarms += ["pump" in answer or "plugs" in answer] * len(group)
        else:
            right += [bool(answer) and answer.items() <= {"pump": pump, "plugs": plugs}.items()] * len(group)
    result = hb.validate(CAR, cases)
    assert (result.answer_right, result.false_alarms) == pytest.approx((np.mean(right), np.mean(alarms)))
    assert sum(each["n_cases"] * each["posterior"] for each in result.no_fault_calibration) == pytest.approx(
        no_fault
    )
    assert "2 of the 6 default targets" in result.notes[-1]
    assert not hb.validate(CAR, cases, targets=["pump", "plugs"]).notes


def test_a_rival_without_a_column_still_takes_the_blame():
    rows = [{"engine": "dead", "lights": "bright", "cranking": "normal", "pump": "failed"}]
    result = hb.validate(CAR, rows)
    assert (result.answer_right, result.first_suspect_right, result.first_three_right) == (0, 0, 1)
    assert result.brier is None and "Are its probabilities" not in repr(result)
    assert hb.validate(CAR, rows, targets="pump").first_suspect_right == 1


def _faulty_cars(n_cases):
    rows = CAR.sample(n_cases, random_state=2).select(*CAR.targets, *SIGNS).to_dicts()
    return [row for row in rows if any(row[name] != "ok" for name in CAR.targets)]


def test_a_log_that_fills_in_only_what_failed_scores_as_the_whole_table_does():
    rows = _faulty_cars(3000)
    log = [
        {name: None if name in CAR.targets and cell == "ok" else cell for name, cell in row.items()}
        for row in rows
    ]
    whole, sparse = hb.validate(CAR, rows), hb.validate(CAR, log)
    for share in ("hits", "answer_right", "first_suspect_right", "first_three_right"):
        assert getattr(sparse, share) == getattr(whole, share) < 1
    assert sparse.calibration == [] and "the first suspect was true" in repr(sparse)


def test_a_table_of_only_faulty_cases_is_calibrated_given_a_fault():
    parts = [hb.Node(name, ["bad", "ok"], [0.1, 0.9], faults=["bad"]) for name in "ab"]
    sign = hb.Node("sign", ["on", "off"], [[[0.5, 0.5]] * 2, [[0.25, 0.75]] * 2], parents=parts)
    # These are the exact shares of the faulty cases: 1 to 9 to 9, split by the sign's table.
    counts = {("bad", "bad"): (2, 2), ("bad", "ok"): (18, 18), ("ok", "bad"): (9, 27)}
    rows = [
        {"a": a, "b": b, "sign": seen}
        for (a, b), (on, off) in counts.items()
        for seen in ["on"] * on + ["off"] * off
    ]
    result = hb.validate(hb.Network([*parts, sign]), rows)
    assert len(result.calibration) > 1 and result.no_fault_calibration == []
    for each in result.calibration:
        assert each["posterior"] == pytest.approx(each["observed"])
    assert result.prior_brier == pytest.approx(10 / 19 * 9 / 19) and result.brier < result.prior_brier
    assert "given that there is one" in result.notes[-1]


def test_the_answer_of_an_unrolled_network_is_scored_and_not_its_best_explanation():
    parts = [hb.Node(name, ["failed", "ok"], [0.01, 0.99], faults=["failed"]) for name in ("pump", "fan")]
    signs = [
        hb.Node(name, ["bad", "ok"], [[0.9, 0.1], [0.05, 0.95]], parents=[part])
        for name, part in zip(("flow", "heat"), parts, strict=True)
    ]
    wear = [hb.Transition(part.name, [[1, 0], [0.01, 0.99]], parents=[f"{part.name}[t-1]"]) for part in parts]
    network = hb.DynamicNetwork([*parts, *signs], wear).unroll(8)
    evidence = {f"flow[{step}]": "bad" for step in range(2, 8)} | {"heat[6]": "bad", "heat[7]": "bad"}
    found = hb.explain(network, evidence)
    assert (str(found.best), str(found.answer)) == ("pump[7]=failed", "pump[7]=failed, fan[7]=failed")
    scores = hb.validate(network, [evidence | {"pump[7]": "failed", "fan[7]": "ok"}])
    assert (scores.best_right, scores.answer_right) == (1, 0)
