import datetime as dt
import itertools
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import hornbeam as hb
from hornbeam.inference import filtering
from tests.decisions.dynamic_networks import RandomModel, as_evidence, on_unrolled, plant


def numbers(found):
    return found.select(pl.col(pl.Float64)).to_numpy()


@pytest.mark.parametrize("seed", range(25))
def test_each_row_equals_brute_force(seed):
    model = RandomModel(seed)
    log = model.log(4)
    found = numbers(hb.monitor(model.network, log))
    for step in range(4):
        expected = np.concatenate(list(model.last_posteriors(log[: step + 1]).values()))
        np.testing.assert_allclose(found[step], expected, atol=1e-12)


@pytest.mark.parametrize("unties", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_rows_equal_the_unrolled_network_for_any_targets_and_batches(seed, unties, monkeypatch):
    if unties:
        monkeypatch.setattr(filtering, "_MAX_TIED_STATES", 0)
    model = RandomModel(100 + seed, n_plate=4, max_order=3)
    log = model.log(12, blanks=0.2)
    targets = list(model.rng.permutation(model.network.names)[: 1 + seed % 3])
    given = pl.DataFrame([row | {"step": step} for step, row in enumerate(log)]) if seed % 2 else iter(log)
    found = numbers(
        pl.concat(hb.monitor_batches(model.network, given, targets=targets, batch_rows=1 + seed % 7))
    )
    for step in 0, 2, 5, 11:
        np.testing.assert_allclose(
            found[step], on_unrolled(model.network, log[: step + 1], targets), atol=1e-12
        )


@pytest.mark.parametrize("seed", range(4))
def test_the_last_row_equals_pyagrum(seed):
    gum = pytest.importorskip("pyagrum")
    model, peer = RandomModel(200 + seed), gum.BayesNet()
    for axes, table in model.factors(40):
        *parents, own = [name if step is None else f"{name}[{step}]" for name, step in axes]
        peer.add(gum.LabelizedVariable(own, "", model.states(axes[-1][0])))
        for parent in reversed(parents):
            peer.addArc(parent, own)
        peer.cpt(own).fillWith(table.ravel().tolist())
    log, engine = model.log(40), gum.LazyPropagation(peer)
    engine.setEvidence(as_evidence(model.network, log))
    last = [f"{name}[39]" if name in model.plate else name for name in model.network]
    expected = np.concatenate([engine.posterior(name).toarray() for name in last])
    np.testing.assert_allclose(numbers(hb.monitor(model.network, log))[-1], expected, atol=1e-9)


def test_odds_that_pass_the_range_of_a_float_come_back():
    coin = hb.Node("coin", ["heavy", "light"], [0.5, 0.5])
    toss = hb.Node("toss", ["heads", "tails"], [[0.9, 0.1], [0.1, 0.9]], parents=["coin"])
    tosses = np.repeat(["heads", "tails"], [20_000, 20_003])
    found = hb.monitor(hb.DynamicNetwork([coin, toss], contemporal="coin"), {"toss": tosses})
    log_odds = np.cumsum(np.where(tosses == "heads", 1, -1)) * np.log(9)
    np.testing.assert_allclose(found["coin=heavy"], expit(log_odds), rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(found["coin=light"], expit(-log_odds), rtol=1e-9, atol=1e-300)


def test_a_state_that_is_all_but_ruled_out_is_still_possible():
    log = [{"noise": "loud"}] * 3000 + [{"pump": "ok"}, {}]
    assert hb.monitor(plant(), log)["pump=failed"][-3:].to_list() == [1, 0, pytest.approx(0.01)]


def test_one_row_may_be_less_probable_than_any_float():
    cause = hb.Node("cause", ["a", "b"], [0.5, 0.5])
    rows = [[1e-200, 1], [2e-200, 1]]
    signs = [hb.Node(f"sign{i}", ["on", "off"], rows, parents=["cause"]) for i in range(5)]
    found = hb.monitor(hb.DynamicNetwork([cause, *signs]), [{sign.name: "on" for sign in signs}] * 2)
    assert found["cause=a"].to_list() == pytest.approx([1 / 33] * 2)


def machines(n):
    """Machines that wear with one load, each with its own sensor, and an alarm that any of them raises."""
    nodes, transitions = [hb.Node("load", ["high", "low"], [0.3, 0.7])], []
    for name in (f"m{i}" for i in range(n)):
        nodes.append(hb.Node(name, ["worn", "ok"], [0.1, 0.9]))
        nodes.append(hb.Node(f"hot_{name}", ["yes", "no"], [[0.7, 0.3], [0.2, 0.8]], parents=[name]))
        rows = [[0.9, 0.1], [0.8, 0.2], [0.2, 0.8], [0.05, 0.95]]
        transitions.append(hb.Transition(name, rows, parents=[f"{name}[t-1]", "load"]))
    nodes.append(hb.Node("alarm", ["on", "off"], hb.NoisyOr({f"m{i}": 0.1 for i in range(n)})))
    return hb.DynamicNetwork(nodes, transitions)


def test_parts_that_only_an_observed_variable_joins_are_followed_apart():
    rng = np.random.default_rng(0)
    log = {"load": rng.choice(["high", "low"], 30)} | {
        f"hot_m{i}": rng.choice(["yes", "no"], 30) for i in range(40)
    }
    found = hb.monitor(machines(40), log)
    for i in 0, 39:
        alone = hb.monitor(machines(1), {"load": log["load"], "hot_m0": log[f"hot_m{i}"]})
        np.testing.assert_allclose(found[f"m{i}=worn"], alone["m0=worn"], rtol=1e-12)
    quiet = np.prod([1 - 0.1 * found[f"m{i}=worn"].to_numpy() for i in range(40)], axis=0)
    np.testing.assert_allclose(found["alarm=off"], quiet, rtol=1e-12)
    with pytest.raises(hb.HornbeamError, match="ties together 1,099,511,627,776 joint states of 'm0'"):
        hb.monitor(machines(40), log | {"alarm": ["on"] * 30})


def test_random_blanks_in_shared_causes_need_few_circuits(monkeypatch):
    rng, loads = np.random.default_rng(0), [f"load{j}" for j in range(6)]
    nodes = [hb.Node(name, ["a", "b"], [0.3, 0.7]) for name in [*loads, "m0", "m1", "m2"]]
    moves = [
        hb.Transition(
            f"m{i}", rng.dirichlet([1, 1], 16), parents=[f"m{i}[t-1]", *loads[i::2][:3], *loads[5:][: i // 2]]
        )
        for i in range(3)
    ]
    log = {name: rng.choice(["a", "b", None], 200).tolist() for name in loads}
    tied = hb.monitor(hb.DynamicNetwork(nodes, moves), log)
    tapes, make_tape = [], filtering.make_tape
    monkeypatch.setattr(filtering, "_MAX_TIED_STATES", 0)
    monkeypatch.setattr(filtering, "make_tape", lambda *given: tapes.append(1) or make_tape(*given))
    np.testing.assert_allclose(
        numbers(hb.monitor(hb.DynamicNetwork(nodes, moves), log)), numbers(tied), atol=1e-12
    )
    assert len(tapes) <= 6


def test_sets_of_states_and_likelihoods():
    log = [{"flow": {"low": 1e-60, "full": 3e-60}}, {"noise": {"loud", "quiet"}}, {"pump": [0.2, 0.1]}]
    np.testing.assert_allclose(numbers(hb.monitor(plant(), log))[-1], on_unrolled(plant(), log), atol=1e-14)


def test_every_form_of_log_gives_the_same(tmp_path):
    columns = {"flow": ["full", None, "LOW", "low"], "Noise": [None, None, "loud", "NA"]}
    frame = pl.DataFrame(columns)
    frame.write_csv(tmp_path / "log.csv", separator=";")
    frame.write_parquet(tmp_path / "log.parquet")
    expected = hb.monitor(plant(), [{"flow": "full"}, {}, {"flow": "low", "noise": "loud"}, {"flow": "low"}])
    assert expected["step"].to_list() == [0, 1, 2, 3]
    rows = frame.to_dicts()
    for log in (
        frame,
        frame.lazy(),
        pd.DataFrame(columns),
        iter(rows),
        map(dict, rows),
        tmp_path / "log.parquet",
    ):
        np.testing.assert_allclose(numbers(hb.monitor(plant(), log)), numbers(expected), atol=1e-15)
    with pytest.warns(hb.HornbeamWarning, match="Kept 1 row"):
        np.testing.assert_allclose(
            numbers(hb.monitor(plant(), tmp_path / "log.csv")), numbers(expected), atol=1e-15
        )


def test_an_empty_line_in_a_log_of_one_column_is_a_step(tmp_path):
    (tmp_path / "log.csv").write_text("flow\nlow\n\nlow\n")
    expected = hb.monitor(plant(), [{"flow": "low"}, {}, {"flow": "low"}])
    assert hb.monitor(plant(), tmp_path / "log.csv").equals(expected)


@pytest.mark.parametrize("log", [[], pl.DataFrame(schema={"flow": pl.String, "step": pl.Int64})])
def test_an_empty_log_has_the_columns(log):
    found = hb.monitor(plant(), log, targets="pump")
    assert (found.columns, found.height) == (["step", "pump=failed", "pump=ok"], 0)


def test_an_endless_log_takes_level_memory():
    batches = hb.monitor_batches(
        plant(), itertools.cycle([{"flow": "low"}, {"flow": "full"}]), batch_rows=1000
    )
    next(batches)
    tracemalloc.start()
    held = [tracemalloc.get_traced_memory()[0] for _ in itertools.islice(batches, 60)]
    tracemalloc.stop()
    assert held[-1] - held[10] < 50_000  # a byte for each row


EVEN = {
    "step": [1, 2, 3, 4, 5, 6],
    "t": [0.0, 0.5, 1.01, 1.5, 1.98, 2.5],
    "Date": [f"2024-{month:02}-01" for month in range(1, 7)],
    "day": ["29.01.2024", "30.01.2024", "31.01.2024", "01.02.2024", "02.02.2024", "03.02.2024"],
    "time": ["23:30", "23:40", "23:50", "00:00", "00:10", "00:20"],
    "Time (s)": [0, 10, 20, 30, 40, 50],
    "timestamp": [dt.datetime(2024, 3, 1) + dt.timedelta(hours=hour) for hour in range(6)],
    "datetime": [
        f"2024-03-31T{hour}"
        for hour in ("00:00+01:00", "01:00+01:00", "03:00+02:00", "04:00+02:00", "05:00+02:00", "06:00+02:00")
    ],
}


@pytest.mark.parametrize("batch_rows", [1, 4, 100])
@pytest.mark.parametrize("name", EVEN)
def test_steps_and_times_are_carried_and_checked(name, batch_rows):
    def run(rows, **options):
        log = pl.DataFrame({name: [EVEN[name][row] for row in rows], "flow": "low"})
        return pl.concat(hb.monitor_batches(plant(), log, targets="pump", batch_rows=batch_rows, **options))

    found = run(range(6))
    assert found.columns == [name, "pump=failed", "pump=ok"]
    assert found[name].to_list() == EVEN[name]
    with pytest.raises(
        hb.HornbeamError, match=f"has a gap: in data row 5, column '{re.escape(name)}' goes from"
    ):
        run([0, 1, 2, 3, 5])
    for rows in [0, 1, 2, 2], [0, 1, 2, 1]:
        with pytest.raises(hb.HornbeamError, match="repeated or out of order: in data row 4"):
            run(rows)
    assert run([0, 1, 5], identifiers=name).height == 3


@pytest.mark.parametrize("form", ["{}", "{:%d.%m.%Y %H:%M}", "{:%m/%d/%Y}", None])
def test_a_column_of_dates_is_checked_whatever_its_name(form, tmp_path):
    days = [dt.datetime(2024, 3, day) for day in range(11, 16)]
    frame = pl.DataFrame({"logged_at": [form.format(day) for day in days] if form else days, "flow": "low"})
    assert hb.monitor(plant(), frame).columns[0] == "logged_at"
    frame.reverse().write_csv(tmp_path / "log.csv")
    for log in frame.reverse(), frame.reverse().to_dicts(), frame.reverse().to_pandas(), tmp_path / "log.csv":
        with pytest.raises(hb.HornbeamError, match=r"out of order: in data row 2.* oldest first"):
            hb.monitor(plant(), log)


def test_a_date_that_seldom_changes_is_no_column_of_steps():
    with pytest.warns(hb.HornbeamWarning, match="serviced"):
        found = hb.monitor(
            plant(),
            {"serviced": ["2024-01-01"] * 3 + ["2024-02-01"]} | dict.fromkeys(plant().names, [None] * 4),
        )
    assert found.columns[0] == "step"


def test_a_date_and_a_time_are_checked_together():
    def run(days, times):
        return hb.monitor(plant(), {"Date": [f"2024-03-{day}" for day in days], "Time": times})

    assert run([11, 12, 13], ["08:00"] * 3).height == 3
    with pytest.raises(hb.HornbeamError, match=r"gap: .* from '2024-03-15 23:00' to '2024-03-18 00:00'"):
        run([15, 15, 18, 18], ["22:00", "23:00", "00:00", "01:00"])


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_pandas_frame_keeps_its_times(zone):
    times = pd.date_range("2024-03-31", periods=5, freq="h", tz=zone)
    assert hb.monitor(plant(), pd.DataFrame({"time": times}))["time"].to_list() == list(times)
    with pytest.raises(hb.HornbeamError, match="gap: in data row 4"):
        hb.monitor(plant(), pd.DataFrame({"flow": "low"}, index=times.delete(3)))


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ({"step": [0, 2, 4]}, {}, "gap: in data row 2"),
        ({"time": [0, 20, 30, 40]}, {}, "gap: in data row 2"),
        ({"km": [0, 5, 10, 20]}, {"step": "km"}, "gap: in data row 4"),
        ({"step": [0, None, 2]}, {}, "no step or time in data row 2"),
        ({"time": ["dawn", "noon"]}, {}, "must hold numbers, dates or times"),
        ({"flow": ["low"]}, {"step": "km"}, "'km'"),
        ({"flwo": ["low"]}, {}, "Did you mean 'flow'"),
        ({"flow": ["low", "lwo"]}, {}, "Data row 2: .*'lwo'"),
        (
            {"pump": ["ok", "failed", "ok"]},
            {},
            "Data row 3 is impossible after the rows before it: .* pump=ok",
        ),
        ([{}] * 9000 + [{"pump": "failed"}, {"pump": "ok"}], {}, "Data row 9,002 is impossible"),
        (["low"], {}, "must map variables to states"),
        ([{}], {"targets": "pmup"}, "Did you mean 'pump'"),
    ],
)
def test_a_bad_log_is_refused(log, options, message):
    with pytest.raises(hb.HornbeamError, match=message):
        hb.monitor(plant(), log, **options)


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_a_terminal_variable_is_given_in_the_last_row_only(batch_rows):
    with pytest.raises(hb.HornbeamError, match="Data row 2 gives 'noise', but more rows follow"):
        list(hb.monitor_batches(plant(terminals="noise"), [{}, {"noise": "loud"}, {}], batch_rows=batch_rows))


def test_an_ordinary_network_is_refused():
    with pytest.raises(hb.HornbeamError, match="no steps of time"):
        hb.monitor(hb.examples.network("asia"), [{}])


def wearing_pump():
    pump = hb.Node("pump", ["failed", "ok"], [0.01, 0.99], faults=["failed"])
    return hb.DynamicNetwork([pump], [hb.Transition("pump", [[1, 0], [0.01, 0.99]], parents=["pump[t-1]"])])


@pytest.mark.parametrize("job", [hb.monitor, hb.explain_log])
@pytest.mark.parametrize(("machines", "row"), [("AAAABB", 5), ("ABABAB", 3)])
@pytest.mark.parametrize("times", [{}, {"time": [1, 2, 3, 4, 1, 2]}])
def test_a_log_that_may_be_of_several_machines_is_refused(job, machines, row, times):
    log = {"unit": list(machines), "pump": [None] * 6} | times
    with pytest.raises(hb.HornbeamError, match=f"row {row}, column 'unit' sorts the rows into groups"):
        job(wearing_pump(), log, identifiers=["unit", *times])


@pytest.mark.parametrize(
    "columns", [{"unit": list("AAAA")}, {"unit": list("ABCD")}, {"unit": list("AABB"), "step": [0, 1, 2, 3]}]
)
def test_other_identifiers_are_carried_along(columns):
    found = hb.monitor(wearing_pump(), columns | {"pump": [None] * 4}, identifiers="unit")
    assert found["pump=ok"].to_list() == pytest.approx([0.99**age for age in range(1, 5)])


def test_a_log_that_starts_late_is_refused_unless_its_steps_are_only_labels():
    log = {"step": [500, 501], "pump": [None, None]}
    with pytest.raises(hb.HornbeamError, match="starts at step 500"):
        hb.monitor(wearing_pump(), log)
    assert hb.monitor(wearing_pump(), log, identifiers="step")["pump=ok"][0] == pytest.approx(0.99)
