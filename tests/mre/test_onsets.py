import itertools
import json

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.inference.case import Case
from hornbeam.mre.onsets import onsets_of
from tests.decisions.dynamic_networks import as_evidence, plant

FINE, NOISY, BLOCKED = (
    {"flow": "full", "noise": "quiet"},
    {"flow": "low", "noise": "loud"},
    {"flow": "low", "noise": "quiet"},
)


def headline(found):
    return repr(found).splitlines()[0]


@pytest.mark.parametrize(("part", "row"), [("pump", NOISY), ("valve", BLOCKED)])
@pytest.mark.parametrize("onset", [1, 5, 24])
def test_a_lasting_fault_is_named_with_the_step_at_which_it_began(part, row, onset):
    # A flow that never once slipped through would be a sign that both parts have failed.
    log = [FINE] * onset + [row] * (30 - onset)
    log[-8::4] = [each | {"flow": "full"} if part == "pump" else each for each in log[-8::4]]
    found = hb.explain(plant().unroll(30), as_evidence(plant(), log))
    assert (
        headline(found)
        == f"The best explanation is {part}[29]=failed, which most likely began at step {onset}."
    )
    assert [suspect.variable for suspect in found.suspects] == [
        f"{part}[29]",
        *{"pump[29]", "valve[29]"} - {f"{part}[29]"},
    ]
    assert found.optimal and json.loads(json.dumps(found.to_dict()))["onsets"][0]["step"] == onset


def test_two_faults_each_have_their_onset():
    found = hb.explain_log(plant(), [FINE] * 4 + [BLOCKED] * 8 + [NOISY] * 8)
    assert {(each.variable, each.step) for each in found.onsets} == {("valve[19]", 4), ("pump[19]", 12)}
    assert headline(found) == (
        "The likeliest faults are pump[19]=failed, which most likely began at step 12; "
        "and valve[19]=failed, which most likely began at step 4."
    )
    unrolled, both = found.network, found.answer.assignment
    factor = hb.bayes_factor(unrolled, found.evidence, explanation=both)
    assert both == {"pump[19]": "failed", "valve[19]": "failed"}
    assert found.answer.bayes_factor == pytest.approx(factor)
    assert found.answer.prior == pytest.approx((1 - 0.99**20) ** 2)
    assert found.answer.in_words in repr(hb.explain_cases(unrolled, [found.evidence]))


def test_a_doubtful_fault_is_named_with_its_doubt():
    found = hb.explain_log(plant(), [FINE] + [NOISY] * 29)
    chance = hb.monitor(plant(), [FINE] + [NOISY] * 29)["valve=failed"][-1]
    assert f"and valve[29]=failed ({chance:.1%} likely), which most likely began between step" in headline(
        found
    )


def wire():
    part = hb.Node("wire", ["loose", "ok"], [0.01, 0.99], faults=["loose"])
    signal = hb.Node("signal", ["lost", "fine"], [[0.9, 0.1], [0.05, 0.95]], parents=["wire"])
    return hb.DynamicNetwork(
        [part, signal], [hb.Transition("wire", [[0.8, 0.2], [0.01, 0.99]], parents="wire[t-1]")]
    )


@pytest.mark.parametrize(
    ("episodes", "words"),
    [
        ([(20, 27)], "began at step 20 and lasted until step 27."),
        ([(110, 119)], "began at step 110 and has not ended."),
        ([(10, 15), (40, 55)], "began at step 10 and lasted until step 15"),
        ([(start, start + 5) for start in range(5, 110, 15)], "; and 3 more."),
    ],
)
def test_each_episode_of_a_fault_that_ends_is_named_once(episodes, words):
    signals = ["lost" if any(a <= step <= b for a, b in episodes) else "fine" for step in range(120)]
    found = hb.explain_log(wire(), {"signal": signals})
    assert sorted((each.step, each.until or 119) for each in found.onsets) == episodes
    assert len(found.answer.assignment) == len(episodes) and words in headline(found)
    assert repr(found).partition("Suspects")[2].count("wire[") == 1
    assert len(hb.explain_log(wire(), {"signal": signals}, max_size=1).answer.assignment) == 1


def test_an_observed_episode_is_named_once():
    found = hb.explain_log(wire(), {"wire": ["ok", "loose", "loose", "loose", "ok"]})
    assert headline(found).endswith(
        "wire[1]=loose, which most likely began at step 1 and lasted until step 3."
    )


def test_of_two_parts_that_explain_each_other_away_one_is_named():
    found = hb.explain_log(plant(), [{"flow": "full"}] * 5 + [{"flow": "low"}] * 8)
    assert [each.posterior > 0.5 for each in found.suspects] == [True, True]
    assert len(found.answer.assignment) == 1


def test_no_fault_covers_every_step():
    unrolled, evidence = plant().unroll(6), as_evidence(plant(), [FINE] * 4 + [BLOCKED, FINE])
    found = hb.explain(unrolled, evidence)
    assert found.no_fault == pytest.approx(hb.explain(unrolled, evidence, targets=unrolled.targets).no_fault)
    assert headline(found).startswith("Most likely there is no fault")


@pytest.mark.parametrize("recovers", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(6))
def test_the_chances_of_each_onset_equal_an_enumeration(recovers, seed, monkeypatch):
    monkeypatch.setattr("hornbeam.mre.onsets._STEPS_PER_PASS", 3)
    rng, n_steps = np.random.default_rng(seed), 8
    first, moves = np.array([0.1, 0.9]), np.array([[1 - recovers, recovers], [0.1, 0.9]])
    shows = np.array([[0.8, 0.2], [0.3, 0.7]])
    part = hb.Node("part", ["bad", "ok"], first, faults=["bad"])
    sign = hb.Node("sign", ["on", "off"], shows, parents=["part"])
    network = hb.DynamicNetwork([part, sign], [hb.Transition("part", moves, parents="part[t-1]")])
    signs = [*rng.integers(2, size=n_steps - 3), 0, 0, 0]
    known = [{}, {1: 1}, {5: 0}][seed % 3]
    evidence = {f"sign[{step}]": sign.states[state] for step, state in enumerate(signs)}
    evidence |= {f"part[{step}]": part.states[state] for step, state in known.items()}
    expected, ends, total = np.zeros(n_steps), np.zeros(n_steps), 0
    for path in map(np.array, itertools.product([0, 1], repeat=n_steps)):
        if all(path[step] == state for step, state in known.items()):
            weight = first[path[0]] * moves[path[:-1], path[1:]].prod() * shows[path, signs].prod()
            total += weight
            if path[-1] == 0:
                expected[max(np.flatnonzero(path), default=-1) + 1] += weight
            if path[2] == 0:
                ends[1 + min(np.flatnonzero(path[2:]), default=n_steps - 2)] += weight
    (early,) = onsets_of(Case.of(network.unroll(n_steps), evidence, 64), {"part[2]": "bad"})
    assert (early.until or 7, early.posterior) == (ends.argmax(), pytest.approx(ends.sum() / total))
    (onset,) = onsets_of(Case.of(network.unroll(n_steps), evidence, 64), {"part[7]": "bad"})
    np.testing.assert_allclose(list(onset.probabilities.values()), expected / expected.sum(), atol=1e-12)
    low, high = onset.interval
    assert expected[low : high + 1].sum() >= 0.9 * expected.sum()


def test_a_late_fault_is_the_answer_though_it_was_overdue():
    found = hb.explain_log(plant(rate=0.05), [FINE] * 200 + [NOISY] * 2)
    assert not found and found.answer.assignment == {"pump[201]": "failed"}
    assert found.answer.bayes_factor < 1 and found.answer.posterior == pytest.approx(
        found.suspects[0].posterior
    )
    assert headline(found) == "The likeliest fault is pump[201]=failed, which most likely began at step 200."


@pytest.mark.parametrize("n_noisy", [2, 12, 60])
def test_a_fault_whose_prior_rounds_to_one_is_named_once(n_noisy):
    found = hb.explain_log(plant(rate=0.3), [FINE] * 110 + [NOISY] * n_noisy)
    assert f"pump[{109 + n_noisy}]=failed, which most likely began at step 110" in headline(found)
    assert repr(found).count("began at step 110.") <= 1


@pytest.mark.parametrize("n_fine", [30, 300])
def test_a_failure_is_found_however_late_though_no_fault_is_marked(n_fine):
    pump = hb.Node("pump", ["failed", "ok"], [0.01, 0.99])
    flow = hb.Node("flow", ["bad", "good"], [[0.9, 0.1], [0.05, 0.95]], parents=["pump"])
    network = hb.DynamicNetwork(
        [pump, flow], [hb.Transition("pump", [[1, 0], [0.01, 0.99]], parents="pump[t-1]")]
    )
    found = hb.explain_log(network, {"flow": ["good"] * n_fine + ["bad"] * 10})
    assert f"]=failed, which most likely began at step {n_fine}" in headline(found)
    assert hb.explain_log(network, {"flow": ["good"] * n_fine}).answer is None


def test_an_observed_fault_has_one_onset():
    found = hb.explain_log(plant(), [FINE] * 3 + [NOISY, NOISY, {"pump": "failed"}, NOISY, NOISY])
    assert [(each.variable, each.step) for each in found.onsets] == [("pump[5]", 3)]
    assert headline(found).endswith("observed fault pump[5]=failed, which most likely began at step 3.")


def test_a_fault_from_the_start_may_be_older():
    assert "began at step 0 or before" in headline(hb.explain_log(plant(), [NOISY] * 5))


def test_the_answer_speaks_in_the_logs_own_steps_and_times():
    log = [FINE] * 3 + [NOISY] * 3
    numbered = [row | {"step": step} for step, row in enumerate(log, 1)]
    assert "pump[6]=failed, which most likely began at step 4." in headline(hb.explain_log(plant(), numbered))
    assert "began at day 40." in headline(
        hb.explain_log(plant(), pl.DataFrame(log).with_columns(day=pl.int_range(10, 70, 10)))
    )
    timed = [row | {"time": f"2024-05-01 0{hour}:00"} for hour, row in enumerate(log)]
    assert "began at 2024-05-01 03:00." in headline(hb.explain_log(plant(), timed, targets=["pump"]))
    dated = [row | {"date": "2024-05-01", "time": f"0{hour}:00"} for hour, row in enumerate(log)]
    assert "began at 2024-05-01 03:00." in headline(hb.explain_log(plant(), dated))
    weekdays = pl.DataFrame(log).with_columns(
        on=pl.Series([f"2024-03-{day:02}" for day in (6, 7, 8, 11, 12, 13)])
    )
    assert "began at 2024-03-11." in headline(hb.explain_log(plant(), weekdays, identifiers="on"))


@pytest.mark.filterwarnings("ignore:XDSL needs identifiers")
@pytest.mark.parametrize("ending", ["bif", "xdsl"])
def test_an_unrolled_network_keeps_its_steps_in_a_file(ending, tmp_path):
    hb.write_network(plant().unroll(6), tmp_path / f"six.{ending}")
    found = hb.explain(
        hb.read_network(tmp_path / f"six.{ending}"), as_evidence(plant(), [FINE] * 3 + [NOISY] * 3)
    )
    assert [each.step for each in found.onsets] == [3]


def test_numbered_parts_that_do_not_follow_each_other_have_no_onset():
    parts = [hb.Node(f"cell[{i}]", ["bad", "ok"], [0.1, 0.9], faults=["bad"]) for i in range(3)]
    pack = hb.Node("pack", ["bad", "ok"], hb.Gate("or"), parents=parts, faults=["bad"], role="observation")
    found = hb.explain(hb.Network([*parts, pack]), {"pack": "bad"})
    assert (found.onsets, len(found.suspects)) == ([], 3)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ([], "no rows"),
        ([{"flow": "lwo"}], "Data row 1"),
        ([{"site": "a"}, {"site": "b"}], "row 2 changes 'site'"),
    ],
)
def test_a_bad_log_is_refused(log, message):
    nodes = [*plant().nodes, hb.Node("site", ["a", "b"], [0.5, 0.5])]
    with pytest.raises(hb.HornbeamError, match=message):
        hb.explain_log(hb.DynamicNetwork(nodes, plant().transitions, contemporal="site"), log)
