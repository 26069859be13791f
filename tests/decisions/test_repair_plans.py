"""Repair plans against known values, dynamic programming, simulated systems and the twin network."""

import itertools
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from benchmarks import mre_protocol, plans
from benchmarks.garage import Garage, random_network
from hornbeam.decisions.repairs import policy, worlds
from hornbeam.errors import ImpossibleError, InputError
from hornbeam.network.interventions import coupled_rows
from tests.shared_data import SHARED

CAR = hb.examples.network("car")
DEAD, BAD = {"engine": "dead"}, {"problem": "bad"}
STATES = ["bad", "ok"]


def part(name, prior, repair_cost, **marks):
    return hb.Node(name, STATES, [prior, 1 - prior], faults=["bad"], repair_cost=repair_cost, **marks)


def effect(name, causes, leak=0.0, **marks):
    table = hb.NoisyMax([[[each, 1 - each], [0, 1]] for each in causes.values()], leak=[leak, 1 - leak])
    return hb.Node(name, STATES, table, parents=list(causes), **marks)


def series(*parts, leak=0.0):
    return [*parts, effect("problem", {each.name: 1 for each in parts}, leak)]


def steps_of(plan, *results):
    """The steps that the plan takes on these results, and the one after them."""
    taken = [plan]
    for state in results:
        taken.append(taken[-1].after(state))
    return [f"{each.next_step.kind} {each.next_step.variable}" for each in taken]


@pytest.fixture
def drawn(monkeypatch):
    """Treat small networks as large ones."""
    return lambda: monkeypatch.setattr(worlds, "MAX_LISTED", 0)


def test_independent_faults_are_repaired_in_the_best_of_all_orders():
    priors, costs = {"a": 0.1, "b": 0.3, "c": 0.2, "d": 0.05}, {"a": 10, "b": 90, "c": 15, "d": 40}
    leak = 0.02
    present = 1 - (1 - leak) * np.prod([1 - prior for prior in priors.values()])

    def cost_of(order):
        lasts = [1 - (1 - leak) * np.prod([1 - priors[name] for name in order[n:]]) for n in range(4)]
        return np.dot(lasts, [costs[name] for name in order]) / present

    best = min(itertools.permutations(priors), key=cost_of)
    network = hb.Network(series(*(part(name, priors[name], costs[name]) for name in priors), leak=leak))
    plan = hb.plan_repair(network, problem=BAD)
    assert steps_of(plan, *["bad"] * 4) == [*(f"repair {name}" for name in best), "stop None"]
    assert plan.expected_cost == pytest.approx(cost_of(best)) and plan.standard_error == 0
    assert plan.unsolved == pytest.approx(leak / present)


def test_plans_are_near_the_optimum_and_cost_what_they_state():
    excess = []
    for seed in range(12):
        network = random_network(seed)
        garage, plan = Garage(network, {}, BAD, 4096, seed), hb.plan_repair(network, problem=BAD)
        costs, stays = garage.follow(plan)
        # Each bound is passed by chance once in 15,000 times.
        assert abs(plans.standard_score(plan, costs)) < 4 and plan.standard_error == 0
        assert abs(stays.mean() - plan.unsolved) <= 4 * np.sqrt(plan.unsolved / 4096)
        # A plan may leave 0.1% of the cases at a stop that could be cured.
        assert (stays >= garage.hopeless()).all() and (stays > garage.hopeless()).mean() < 0.001
        excess.append(costs.mean() / garage.least_cost() - 1)
    assert min(excess) > -0.002 and np.mean(excess) < 0.03


def test_the_first_runs_stop_at_the_work_limit_and_state_their_error(drawn, monkeypatch):
    """The false-alarm rate is about 0.1%."""
    drawn()
    monkeypatch.setattr(policy, "_MAX_NODES_OF_FEW_RUNS", 1)
    plan = hb.plan_repair(CAR, {"lights": "dim"}, problem=DEAD)
    costs, _ = Garage(CAR, {"lights": "dim"}, DEAD, 8192).follow(plan)
    assert "from 64 simulated runs" in repr(plan) and abs(plans.standard_score(plan, costs)) < 4
    assert 1 / 3 < plan.standard_error / (costs.std() / 8) < 3


@pytest.mark.parametrize("is_drawn", [False, True])
def test_the_car_costs_what_is_stated_also_from_a_later_step(is_drawn, drawn):
    if is_drawn:
        drawn()
    plan = hb.plan_repair(CAR, {"lights": "dim"}, problem=DEAD)
    costs, stays = Garage(CAR, {"lights": "dim"}, DEAD, 8192).follow(plan)
    assert abs(plans.standard_score(plan, costs)) < 4 and (plan.standard_error > 0) == is_drawn
    assert plan.unsolved == pytest.approx(stays.mean(), abs=0.015)
    assert ("standard error" in repr(plan)) == is_drawn
    step = plan.next_step
    later = sum(chance * plan.after(state).expected_cost for state, chance in step.outcomes.items())
    assert step.cost + later == pytest.approx(plan.expected_cost, rel=0.1 if is_drawn else 1e-9)


def multi_state_network(seed):
    """Random tables of three states, in which a part has a parent and the problem has a child."""
    rng, states = np.random.default_rng(seed), ["ok", "worn", "bad"]
    parents = {"age": "", "a": "age", "b": "", "unit": "a b", "problem": "unit age", "sign": "problem b"}
    marks = {name: {"faults": ["worn", "bad"], "repair_cost": cost} for name, cost in (("a", 5), ("b", 7))}
    return hb.Network(
        hb.Node(
            name,
            states,
            rng.dirichlet(np.ones(3), 3 ** len(of.split())),
            parents=of.split(),
            **marks.get(name, {}),
        )
        for name, of in parents.items()
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_repair_is_the_counterfactual_of_the_twin_network(seed):
    network, seen = multi_state_network(seed), {"sign": {"ok": 0.2, "worn": 1, "bad": 0.6}}
    problem = {"problem": ["worn", "bad"]}
    plan = hb.plan_repair(network, seen, problem=problem)
    step = plan.next_step
    twin = hb.posteriors(network, seen | problem, after={step.variable: "ok"})["problem"]
    assert step.kind == "repair" and step.outcomes == pytest.approx(twin)
    assert plan.after("ok").is_solved and not plan.after("worn").is_solved and not plan.after("bad").is_solved


@pytest.mark.parametrize("direction", ["backward", "forward"])
@pytest.mark.parametrize("network", [CAR, multi_state_network(1)])
def test_worlds_that_are_drawn_afresh_agree_with_the_listed_ones(network, direction):
    seen, problem = ({"lights": "dim", "gauge": "empty"}, DEAD) if network is CAR else ({"sign": "worn"}, BAD)
    plan, rng = hb.plan_repair(network, seen, problem=problem), np.random.default_rng(0)
    (bad_state,) = problem.values()
    while len(plan._situation.done) < 2:
        step = plan.next_step
        plan = plan.after(max(step.outcomes, key=step.outcomes.get) if step.kind == "check" else bad_state)
    task, history, listed = plan._situation.task, plan._situation.history, plan._situation.worlds
    found = worlds._replayed(task, history, 200_000, 1, rng)
    if direction == "backward":
        latest = worlds._draws(worlds._latest_case(task, history), 200_000, 2)
        found = worlds._weighted_by_the_past(task, history, latest, found.take(np.arange(30)), rng)
    assert found.n_effective() > 1000
    for variable, node in enumerate(task.case.network.nodes):
        size, error = len(node.states), 0.5 / np.sqrt(found.n_effective())
        # Over all variables and cases, this fails by chance less than once in 1,000 times.
        assert found.chances(variable, size) == pytest.approx(listed.chances(variable, size), abs=4.5 * error)


def test_a_check_is_repeated_only_once_a_repair_has_outdated_it():
    causes = [part("a", 0.3, 1), part("b", 0.1, 100), part("c", 0.2, 100)]
    nodes = [*series(*causes), effect("lamp", {"a": 1, "b": 1}, cost=2)]
    plan = hb.plan_repair(hb.Network(nodes), {"lamp": "bad"}, problem=BAD)
    assert steps_of(plan, "bad", "ok") == ["repair a", "check lamp", "repair c"]
    assert steps_of(plan, "bad", "bad")[-1] == "repair b"


def test_an_outdated_finding_still_tells_of_the_other_parts():
    nodes = [
        *series(part("a", 0.01, 0.001), part("b", 0.01, 50), part("c", 0.2, 50)),
        effect("lamp", {"a": 1, "b": 1}),
    ]
    assert steps_of(hb.plan_repair(hb.Network(nodes), problem=BAD), "bad") == ["repair a", "repair c"]
    told = hb.plan_repair(hb.Network(nodes), {"lamp": "bad"}, problem=BAD)
    assert steps_of(told, "bad") == ["repair a", "repair b"]


def test_a_repair_of_a_good_part_never_ends_the_problem_by_chance():
    network = hb.Network([part("a", 0.5, 1), part("b", 0.5, 1), effect("problem", {"a": 0.5, "b": 0.5}, 0.1)])
    plan = hb.plan_repair(network, {"a": "ok", "b": "ok"}, problem=BAD)
    assert (plan.next_step.kind, plan.expected_cost, plan.unsolved, plan.is_solved) == ("stop", 0, 1, False)


def test_of_two_spares_one_is_repaired_and_of_two_faults_both():
    parts = [part("a", 0.1, 30), part("b", 0.1, 20)]
    both = hb.Node("problem", STATES, [[1, 0], [0, 1], [0, 1], [0, 1]], parents=["a", "b"])
    assert hb.plan_repair(hb.Network([*parts, both]), problem=BAD).expected_cost == 20
    plan = hb.plan_repair(hb.Network(series(*parts)), {"a": "bad", "b": "bad"}, problem=BAD)
    assert plan.expected_cost == 50 and "alone is not expected" in repr(plan)
    with pytest.raises(ImpossibleError, match="problem=ok probability 0 after the repair"):
        plan.after("ok")


@pytest.mark.parametrize(("strength", "kind"), [(0, "stop"), (0.0019, "stop"), (0.0021, "repair")])
def test_a_plan_stops_below_one_chance_in_a_thousand(strength, kind):
    network = hb.Network([part("a", 0.5, 3), effect("problem", {"a": strength}, 0.5)])
    plan = hb.plan_repair(network, problem=BAD)
    assert plan.next_step.kind == kind and ("even a 0.1% chance" in repr(plan)) == (kind == "stop")


def test_small_chances_that_add_up_are_taken():
    parts = [part(name, 0.0004, 1) for name in "abcdefgh"]  # Each alone cures 0.04% of the cases.
    assert hb.plan_repair(hb.Network(series(*parts, leak=0.5)), problem=BAD).next_step.kind == "repair"


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_very_rare_fault_is_found_once_it_is_the_likely_one(is_drawn, drawn):
    if is_drawn:
        drawn()
    network = hb.Network(series(part("a", 0.1, 1), part("b", 1e-9, 1), leak=1e-8))
    assert steps_of(hb.plan_repair(network, problem=BAD), "bad") == ["repair a", "repair b"]


def test_checks_are_made_only_where_they_pay():
    def first_step(cost):
        nodes = [*series(part("a", 0.01, 100, cost=cost), part("b", 0.01, 100)), part("idle", 0.5, 1, cost=0)]
        return steps_of(hb.plan_repair(hb.Network(nodes), problem=BAD))[0]

    assert [first_step(cost) for cost in (0, 45)] == ["check a"] * 2 and first_step(55).startswith("repair")


def fused(short_cost=50, through=None):
    """A cheap fuse, which blows by itself or from a short, perhaps through a current that is too high."""
    between = [effect(through, {"short": 1})] if through else []
    fuse = effect("fuse", {through or "short": 0.9}, 0.02, faults=["bad"], repair_cost=1)
    return hb.Network([part("short", 0.1, short_cost), *between, fuse, effect("problem", {"fuse": 1})])


@pytest.mark.parametrize("through", [None, "current"])
@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_new_part_fails_again_while_its_cause_remains(through, is_drawn, drawn):
    if is_drawn:
        drawn()
    plan = hb.plan_repair(fused(through=through), problem=BAD)
    blown_by_the_short = 0.09 / (1 - 0.91 * 0.98)
    # The false-alarm rate of the drawn case is 0.01%.
    assert plan.next_step.outcomes["bad"] == pytest.approx(
        blown_by_the_short, abs=0.032 if is_drawn else 1e-9
    )
    assert steps_of(plan, "bad", "ok") == ["repair fuse", "repair short", "stop None"]
    assert plan.expected_cost == pytest.approx(1 + 50 * blown_by_the_short, rel=0.04 if is_drawn else 1e-9)
    assert "'fuse" not in json.dumps(plan.after("bad").to_dict()) + repr(plan)


def test_a_known_cause_is_repaired_first_and_one_that_may_not_be_leaves_the_problem():
    assert steps_of(hb.plan_repair(fused(20), {"short": "bad"}, problem=BAD)) == ["repair short"]
    assert hb.plan_repair(fused(np.inf), problem=BAD).unsolved == pytest.approx(0.09 / (1 - 0.91 * 0.98))


@pytest.mark.parametrize("seed", range(5))
def test_a_part_with_a_faulty_cause_keeps_its_table_and_is_cured_with_that_cause(seed):
    network = multi_state_network(seed)  # "unit" has the parts "a" and "b" as its parents.
    plan = hb.plan_repair(
        network, problem={"unit": ["worn", "bad"]}, repair_costs={"unit": 1}, faults={"unit": ["worn", "bad"]}
    )
    split = plan._situation.task.case.network
    for state in network.states["unit"]:
        expected, found = hb.posteriors(network, {"unit": state}), hb.posteriors(split, {"unit": state})
        assert all(found[name] == pytest.approx(expected[name]) for name in ("age", "a", "b"))
    assert 0 < plan.next_step.outcomes["ok"] < 1 and plan.unsolved < 0.001


def test_a_part_that_only_wore_out_stays_good():
    age = hb.Node("age", ["old", "new"], [0.5, 0.5])
    belt = effect("belt", {"age": 0.5}, faults=["bad"], repair_cost=3)
    plan = hb.plan_repair(hb.Network([age, belt, effect("problem", {"belt": 1})]), problem=BAD)
    assert (plan.expected_cost, plan.unsolved) == (3, 0)


def test_a_part_with_causes_is_inspected_where_that_pays():
    fuse = effect("fuse", {"short": 0.9}, 0.01, faults=["bad"], repair_cost=100, cost=5)
    nodes = [part("short", 0.001, 100), *series(fuse, part("lamp", 0.01, 100))]
    assert steps_of(hb.plan_repair(hb.Network(nodes), problem=BAD), "ok") == ["check fuse", "repair lamp"]


def test_the_problem_may_be_a_part_or_have_effects():
    plan = hb.plan_repair(CAR, problem={"battery": "flat"})
    assert steps_of(plan, "ok") == ["repair battery", "stop None"] and plan.expected_cost == 30
    problem = {"voltage": "low"}
    plan = hb.plan_repair(CAR, problem=problem)
    assert abs(plans.standard_score(plan, Garage(CAR, {}, problem, 4096).follow(plan)[0])) < 4
    assert {step["variable"] for step in plan.to_dict()["steps"] if step["kind"] == "repair"} == {
        "battery",
        "alternator",
    }


def test_a_problem_that_is_absent_needs_nothing():
    plan = hb.plan_repair(CAR, {"engine": "runs"}, problem=DEAD)
    assert (plan.next_step.kind, plan.expected_cost, plan.unsolved, plan.is_solved) == ("stop", 0, 0, True)
    assert repr(plan) == "There is nothing to repair: the evidence rules out engine=dead."
    with pytest.raises(InputError, match="the plan has stopped: the problem is gone"):
        plan.after("dead")


@pytest.mark.parametrize(
    ("states", "prior", "good"),
    [
        (["broken", "sound"], 0.6, "sound"),
        (["s0", "s1"], 0.5, "s1"),
        (["s0", "s1"], 0.1, "s1"),
        (["x", "ok"], 0.9, "ok"),
    ],
)
def test_an_unmarked_part_is_repaired_to_its_sound_state(states, prior, good):
    network = hb.Network([hb.Node("a", states, [prior, 1 - prior]), effect("problem", {"a": 1})])
    plan = hb.plan_repair(network, problem=BAD, repair_costs={"a": 4})
    assert (plan.expected_cost, plan.unsolved) == (4, 0) and plan.notes[0].endswith(f"a={good}.")
    assert hb.plan_repair(network, problem=BAD, repair_costs={"a": 4}, faults={"a": good}).unsolved == 1


def test_a_fault_that_can_affect_the_problem_needs_a_cost_or_to_be_ruled_out():
    network = hb.Network([*series(part("a", 0.1, 5), part("b", 0.1, None)), part("idle", 0.1, None)])
    with pytest.raises(InputError, match=r"missing for 'b'\. .* or inf if"):
        hb.plan_repair(network, problem=BAD)
    plan = hb.plan_repair(network, problem=BAD, repair_costs={"b": np.inf})
    assert plan.unsolved == pytest.approx(0.1 / 0.19) and "never repairs b" in plan.notes[0]
    with pytest.raises(InputError, match="No repair can affect 'problem'"):
        hb.plan_repair(network, problem=BAD, repair_costs={"a": np.inf, "b": np.inf})


@pytest.mark.parametrize("is_drawn", [False, True])
def test_repairs_that_undo_each_other_are_no_cure(is_drawn, drawn):
    if is_drawn:
        drawn()
    # The level is right if the parts match, so a repair upsets it and a second one restores it.
    level = hb.Node("level", STATES, [[0, 1], [1, 0], [1, 0], [0, 1]], parents=["a", "b"])
    network = hb.Network(
        [part("a", 0.5, 1), part("b", 0.5, 1), level, effect("problem", {"level": 0.9}, 0.2)]
    )
    assert hb.posteriors(network, {"level": "ok"} | BAD, after={"a": "ok", "b": "ok"})["problem"]["ok"] == 0
    plan = hb.plan_repair(network, {"level": "ok"}, problem=BAD)
    assert (plan.next_step.kind, plan.unsolved) == ("stop", 1)


def test_a_wide_noisy_or_is_planned_to_its_end():
    parts = [part(f"p{n:02}", 0.01, 10 + n) for n in range(40)]
    network = hb.Network(series(*parts, leak=1e-6))
    plan = hb.plan_repair(network, problem=BAD)
    taken = steps_of(plan, *["bad"] * 40)
    assert sorted(taken) == [*(f"repair {each.name}" for each in parts), "stop None"]


def test_a_plan_repeats_whichever_way_it_is_explored(drawn):
    drawn()
    one, other = (hb.plan_repair(CAR, {"lights": "dim"}, problem=DEAD, costs={"belt": np.inf}) for _ in "12")
    assert other.expected_cost > 0
    for _ in range(5):
        state = "dead" if one.next_step.kind == "repair" else next(iter(one.next_step.outcomes))
        one, other = one.after(state), other.after(state)
        assert one.next_step == other.next_step


def test_impossible_results_are_refused_in_drawn_worlds_too(drawn):
    drawn()
    plan = hb.plan_repair(hb.Network(series(part("a", 0.1, 1), part("b", 0.1, 9))), problem=BAD).after("bad")
    with pytest.raises(ImpossibleError, match="problem=bad probability 0"):
        plan.after("bad")


def test_json_and_pickle():
    plan = hb.plan_repair(CAR, {"lights": "dim"}, problem=DEAD)
    step = plan.next_step
    later = plan.after(state := next(iter(step.outcomes)))
    fields = json.loads(json.dumps(later.to_dict(), allow_nan=False))
    assert fields["history"] == [{"kind": step.kind, "variable": step.variable, "state": state}]
    assert fields["spent"] == step.cost and pickle.loads(pickle.dumps(later)).to_dict() == fields


def test_the_chart_is_the_plan():
    plan = hb.plan_repair(CAR, problem=DEAD)
    steps, waiting, n_seen = plan.to_dict()["steps"], [(plan, 1)], 0
    while waiting:
        plan, to = waiting.pop()
        step = plan.next_step
        if isinstance(to, str):
            assert (step.kind == "stop", plan.is_solved) == (to != "beyond", to == "solved")
            continue
        shown, n_seen = steps[to - 1], n_seen + 1
        assert (shown["number"], shown["kind"], shown["variable"]) == (to, step.kind, step.variable)
        assert set(shown["then"]) == {state for state, chance in step.outcomes.items() if chance}
        waiting += [(plan.after(state), to) for state, to in shown["then"].items()]
    assert n_seen == len(steps)


def test_decisions_are_taken_as_evidence():
    use = hb.Decision("use", ["hard", "light"])
    pump = hb.Node("pump", STATES, [[0.5, 0.5], [0.1, 0.9]], parents=["use"], faults=["bad"], repair_cost=2)
    network = hb.Network([use, pump, effect("problem", {"pump": 1}, 0.1)])
    assert hb.plan_repair(network, {"use": "hard"}, problem=BAD).unsolved == pytest.approx(0.1 / 0.55)
    with pytest.raises(InputError, match="'use'"):
        hb.plan_repair(network, problem=BAD)


@pytest.mark.skipif(not SHARED.exists(), reason="no shared data")
def test_win95_is_repaired_more_cheaply_than_by_replacing_the_likeliest():
    network = plans.priced(mre_protocol.read(SHARED, "Win95"), "Win95", "Problem1", seed=0)
    problem = {"Problem1": "No_Output"}
    good = {node.name: 0 for node in network.nodes if node.repair_cost is not None}
    garage = Garage(network, {}, problem, 300, good_states=good)
    costs, stays = garage.follow(hb.plan_repair(network, problem=problem))
    assert costs.mean() < 0.75 * garage.cost_of_replacing_the_likeliest()
    assert (stays & ~garage.hopeless()).sum() <= 1


NO_REPAIRS = hb.Network(replace(node, repair_cost=None) for node in CAR.nodes)


@pytest.mark.parametrize(
    ("network", "arguments", "cause"),
    [
        (NO_REPAIRS, {}, "repair costs are missing"),
        (NO_REPAIRS, {"repair_costs": {"pump": 3}}, "A repair cost is missing for 'battery'"),
        (
            hb.examples.network("asia"),
            {"problem": {"tub": "yes"}, "repair_costs": {"lung": 3}},
            "Only lung can",
        ),
        (CAR, {"repair_costs": {"pump": -1}}, "repair cost of 'pump' must be a number at least 0"),
        (CAR, {"repair_costs": {"pump": None}}, "repair cost of 'pump' is missing"),
        (CAR, {"costs": {"belt": float("nan")}}, "cost of checking 'belt' is missing"),
        (CAR, {"costs": {"belt": "3"}}, "must be a number"),
        (CAR, {"costs": 3}, "must be a table, or map"),
        (CAR, {"repair_costs": {"pmup": 3}}, "Did you mean 'pump'"),
        (CAR, {"problem": "engine"}, "one variable with its state"),
        (CAR, {"problem": DEAD | {"lights": "dim"}}, "other symptoms as evidence"),
        (CAR, {"problem": {"engine": "daed"}}, "Did you mean 'dead'"),
        (CAR, {"problem": {"engine": ["dead", "runs"]}}, "can never be gone"),
        (CAR, {"faults": {"pump": ["failed", "ok"]}}, "Every state of 'pump' is a fault"),
        (hb.Network(series(part("a", 0.1, 1))), {"problem": BAD, "evidence": {"a": "ok"}}, "cannot all hold"),
        ("car.xdsl", {}, "Expected a Network"),
    ],
)
def test_bad_input_gets_one_clear_error(network, arguments, cause):
    with pytest.raises(InputError, match=cause):
        hb.plan_repair(network, **{"problem": DEAD} | arguments)


@pytest.mark.parametrize("is_noisy", [False, True])
def test_drawn_repairs_follow_the_coupled_rows(is_noisy):
    rng, sizes, n_worlds = np.random.default_rng(0), [2, 3, 4], 3000
    causes = [hb.Node(f"c{size}", list("abcd"[:size]), np.ones(size) / size) for size in sizes]
    effects = [np.vstack([rng.dirichlet(np.ones(3), size - 1), [0, 0, 1]]) for size in sizes]
    noisy = hb.NoisyMax(effects, leak=[0, 0.1, 0.9])
    table = noisy.to_table()
    network = hb.Network(
        [*causes, hb.Node("sign", ["x", "y", "z"], noisy if is_noisy else table, parents=causes)]
    )
    before = np.array([rng.integers(size, size=n_worlds) for size in (*sizes, 3)], np.uint8)
    settings = {cause: (rng.random(n_worlds) < 0.4, rng.integers(sizes[cause])) for cause in range(3)}
    noise = rng.random(n_worlds) * (np.arange(n_worlds) > 300)

    after = worlds.with_parts_set(network, before, settings, range(4), {3: noise})

    moves = coupled_rows(table[tuple(before[:3])], table[tuple(after[:3])], before[3])
    moves[np.arange(n_worlds), before[3]] = 0
    drawn = (noise[:, None] >= moves.cumsum(axis=1)).sum(axis=1)
    assert np.array_equal(after[3], np.where(drawn < 3, drawn, before[3]))
    assert 200 < np.count_nonzero(after[3] != before[3]) < n_worlds / 2
