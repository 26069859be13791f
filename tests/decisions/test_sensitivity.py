"""Slopes and curves against enumeration and finite differences, and limits against `explain` itself."""

import json
import math
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.decisions.sensitivity import limits
from hornbeam.inference import arithmetic, graph
from tests.mre.brute_force import Joint, random_case
from tests.network.helpers import random_noisy_max
from tests.shared_data import SHARED, needs_shared

CAR, ASIA = hb.examples.network("car"), hb.examples.network("asia")
DEAD = {"engine": "dead"}


def changed(network, entry, value):
    """The network with an entry set, from the entry's public fields alone."""
    node = network[entry.variable]

    def set_in(table):
        table = np.array(table)
        row = table[tuple(network.states[name].index(state) for name, state in entry.given.items())]
        place = node.states.index(entry.state)
        assert row[place] == entry.value
        row[place] = 0
        if not row.any():
            row[np.arange(len(row)) != place] = 1
        row *= (1 - value) / row.sum()
        row[place] = value
        return table

    if entry.kind == "table":
        table = set_in(node.table)
    else:
        pairs = zip(node.parents, node.table.effects, strict=True)
        effects = [set_in(effect) if parent in entry.given else effect for parent, effect in pairs]
        table = hb.NoisyMax(
            effects, leak=set_in(node.table.leak) if entry.kind == "leak" else node.table.leak
        )
    return hb.Network([replace(each, table=table) if each is node else each for each in network.nodes])


def enumerated(network, evidence, of):
    """P(of, evidence) and P(evidence)."""
    joint = Joint(network, evidence)
    return np.array([joint.posterior[joint.where(of)].sum(), 1]) * joint.evidence


def assert_matches_enumeration(network, evidence, of):
    found = hb.sensitivity(network, evidence, of=of)
    mass, total = enumerated(network, evidence, of)
    assert found.probability == pytest.approx(mass / total, abs=1e-12)
    for entry in found:
        at_0, at_1 = (enumerated(changed(network, entry, value), evidence, of) for value in (0, 1))
        rise, total_rise = at_1 - at_0
        assert entry.slope == pytest.approx((rise * total - mass * total_rise) / total**2, rel=1e-8, abs=1e-9)
        for value, (top, bottom) in (0, at_0), (1, at_1), (0.3, 0.7 * at_0 + 0.3 * at_1):
            expected = top / bottom if bottom else math.nan
            assert entry.probability_at(value) == pytest.approx(expected, abs=1e-10, nan_ok=True)
    sizes = [abs(entry.slope) for entry in found]
    assert sizes == sorted(sizes, reverse=True)
    return found


@pytest.mark.parametrize("seed", range(30))
def test_every_entry_of_a_random_network(seed, monkeypatch):
    """The networks have zeros, gates, noisy-MAX, variables of one state and uncertain findings."""
    if seed % 2:  # Take the paths of large tables.
        monkeypatch.setattr(graph, "_MAX_EXPANDED_NOISY_MAX", 0)
        monkeypatch.setattr(arithmetic, "_FEW_TERMS", 0)
    network, evidence, targets = random_case(seed, n_variables=6)
    of = {name: network.states[name][0] for name in targets[: 1 + seed % 3]}
    found = assert_matches_enumeration(network, evidence, of)
    n_free = 0
    for node in network.nodes:
        if isinstance(node.table, hb.NoisyMax):
            n_rows = 1 + sum(row[-1] < 1 for effect in node.table.effects for row in effect)
        else:
            n_rows = node.table[..., 0].size
        n_free += n_rows * len(node.states) if len(node.states) > 1 else 0
    assert len({(e.variable, e.state, e.kind, *e.given.items()) for e in found}) == len(found) == n_free


@pytest.mark.parametrize(
    "evidence", [{"y": "a"}, {"y": "b"}, {"y": "c"}, {"y": {"a": 1, "b": 0.2, "c": 0.5}}]
)
def test_a_chained_noisy_max_in_each_of_its_states(evidence):
    rng = np.random.default_rng(0)
    causes = [hb.Node(f"x{n}", list("abc"), rng.dirichlet([1, 1, 1])) for n in range(5)]
    network = hb.Network(
        [*causes, hb.Node("y", list("abc"), random_noisy_max(rng, [3] * 5, 3), parents=causes)]
    )
    found = assert_matches_enumeration(network, evidence, {"x2": "a"})
    assert {entry.kind for entry in found if entry.variable == "y"} == {"effect", "leak"}


def test_a_noisy_or_of_eighty_causes_is_never_expanded():
    causes = [hb.Node(f"x{n}", ["failed", "ok"], [0.01, 0.99]) for n in range(80)]
    effect = hb.Node("y", ["on", "off"], hb.NoisyOr({each.name: 0.5 for each in causes}, leak=0.1))

    def posterior(strength):
        quiet = 0.9 * 0.995**79
        return 0.01 * (1 - quiet * (1 - strength)) / (1 - quiet * (1 - 0.01 * strength))

    found = hb.sensitivity(hb.Network([*causes, effect]), {"y": "on"}, of={"x40": "failed"})
    entry = next(each for each in found if each.given == {"x40": "failed"})
    assert (len(found), entry.state, entry.kind) == (322, "on", "effect")
    assert entry.slope == pytest.approx((posterior(0.5 + 1e-6) - posterior(0.5 - 1e-6)) / 2e-6)
    assert entry.probability_at(0.95) == pytest.approx(posterior(0.95))


def noisy_or(states):
    causes = [hb.Node(name, ["ok", "failed"], [0.9, 0.1]) for name in "ab"]
    load = hb.Node("c", ["low", "high", "extreme"], [0.7, 0.2, 0.1])
    table = hb.NoisyOr({"a": 0.9, "b": 0.6, "c": {"high": 0.2, "extreme": 1}}, leak=0.01)
    return hb.Network([*causes, load, hb.Node("y", states, table)])


def slopes_in(network):
    found = hb.sensitivity(network, {"y": "on"}, of={"b": "failed"})
    for entry in found:
        asked = hb.posteriors(entry.network_with(0.4), {"y": "on"})
        assert asked["b"]["failed"] == pytest.approx(entry.probability_at(0.4))
    return {entry.in_words: entry.slope for entry in found}


def test_a_noisy_or_has_the_same_entries_whichever_state_comes_first(tmp_path):
    first, last = slopes_in(noisy_or(["on", "off"])), noisy_or(["off", "on"])
    hb.write_network(last, tmp_path / "last.xdsl")
    copies = pickle.loads(pickle.dumps(last)), hb.Network(last.nodes), hb.read_network(tmp_path / "last.xdsl")
    for network in last, *copies:
        assert slopes_in(network) == pytest.approx(first)
    leak = next(each for each in hb.sensitivity(last, of={"y": "on"}) if each.kind == "leak")
    again = hb.sensitivity(leak.network_with(0.3), of={"y": "on"})
    assert {each.in_words: each.value for each in again}[leak.in_words] == pytest.approx(0.3)


@pytest.mark.parametrize("change", [{"table": np.full((12, 2), 0.5)}, {"table": [0.5, 0.5], "parents": ()}])
def test_a_noisy_or_that_is_given_another_table_is_one_no_longer(change, tmp_path):
    *causes, effect = noisy_or(["off", "on"]).nodes
    network = hb.Network([*causes, replace(effect, **change)])
    assert {each.kind for each in hb.sensitivity(network, of={"y": "on"})} == {"table"}
    hb.write_network(network, tmp_path / "changed.xdsl")
    assert "noisy_or" not in (tmp_path / "changed.xdsl").read_text("utf-8")


def test_a_row_with_two_possible_states_is_shown_once_and_by_its_fault():
    rows = [[0.9, 0.1], [0.6, 0.4]]
    age = hb.Node("age", ["young", "old"], [0.7, 0.3])
    ill = hb.Node("ill", ["no", "yes"], rows, parents=[age])
    scan = hb.Node("scan", ["clear", "spot", "not done"], [[0.8, 0.2, 0], [0.1, 0.9, 0]], parents=[ill])
    found = hb.sensitivity(hb.Network([age, ill, scan]), {"scan": "spot"}, of={"age": "old"}, k=20)
    shown = [(entry.variable, entry.state) for entry in found._shown if entry.value]
    assert sorted(shown) == [("age", "old"), *[("ill", "yes")] * 2, *[("scan", "spot")] * 2]


@needs_shared
@pytest.mark.parametrize(("file", "n_observed"), [("hepar2.bif", 20), ("tcc4f.obfuscated.xdsl", 40)])
def test_finite_differences_on_public_networks(file, n_observed):
    network = hb.read_network(SHARED / "networks" / file)
    truth = network.sample(1, random_state=3).row(0, named=True)
    inner = {parent for parents in network.parents.values() for parent in parents}
    evidence = {name: truth[name] for name in [each for each in network if each not in inner][:n_observed]}
    name = network.parents[next(reversed(evidence))][0]
    state = network.states[name][0]
    found = hb.sensitivity(network, evidence, of={name: state})
    for entry in [*found[:6], *found[6 :: len(found) // 12]]:
        low, high = max(entry.value - 1e-7, 0), min(entry.value + 1e-7, 1)
        ends = [
            hb.posteriors(changed(network, entry, t), evidence, targets=name)[name][state]
            for t in (low, high)
        ]
        assert entry.slope == pytest.approx((ends[1] - ends[0]) / (high - low), rel=1e-3, abs=1e-8)


def test_evidence_too_improbable_for_a_float():
    """The signs cancel in pairs, so the posterior is the prior, though the evidence has about 1e-1140."""
    rows = [[1e-6, 1 - 1e-6], [2e-6, 1 - 2e-6]]
    signs = [hb.Node(f"s{n}", ["on", "off"], rows[:: (-1) ** n], parents=["x"]) for n in range(200)]
    network = hb.Network([hb.Node("x", ["bad", "good"], [0.2, 0.8]), *signs])
    found = hb.sensitivity(network, {sign.name: "on" for sign in signs}, of={"x": "bad"})
    assert found.probability == pytest.approx(0.2)
    assert abs(found[0].slope) == pytest.approx(0.2 * 0.8 / 1e-6)
    assert (found[-2].variable, found[-2].state, found[-2].slope) == ("x", "bad", pytest.approx(1))


def test_a_posterior_next_to_1_keeps_its_digits():
    sign = hb.Node("s", ["on", "off"], [[0.5, 0.5], [1e-20, 1]], parents=["x"])
    network = hb.Network([hb.Node("x", ["bad", "good"], [0.5, 0.5]), sign])
    slopes = {each.in_words: each.slope for each in hb.sensitivity(network, {"s": "on"}, of={"x": "bad"})}
    assert slopes["P(x=bad)"] == pytest.approx(8e-20, abs=0, rel=1e-9)


def test_entries_that_cannot_matter_have_a_slope_of_exactly_0():
    found = hb.sensitivity(ASIA, {"smoke": "yes", "asia": "no"}, of={"bronc": "yes"})
    assert [(entry.in_words, round(entry.slope, 9)) for entry in found if entry.slope] == [
        ("P(bronc=yes | smoke=yes)", 1),
        ("P(bronc=no | smoke=yes)", -1),
    ]


def test_a_list_of_states_means_any_of_them():
    network = hb.Network([hb.Node("x", list("abc"), [0.2, 0.3, 0.5])])
    found = hb.sensitivity(network, of={"x": ["a", "b"]})
    assert found.of == {"x": ["a", "b"]} and found.probability == pytest.approx(0.5)
    assert {entry.state: entry.slope for entry in found} == pytest.approx({"a": 5 / 8, "b": 5 / 7, "c": -1})
    assert "Answer" not in repr(found) and found.to_dict()["answer"] is None


def answer_with(network, entry, value, evidence, **options):
    try:
        answer = hb.explain(changed(network, entry, value), evidence, **options).answer
    except hb.HornbeamError:
        return None
    return answer.assignment if answer else {}


def assert_limits_hold(network, evidence, **options):
    found = hb.sensitivity(network, evidence, k=4, limits=True, **options)
    answer = hb.explain(network, evidence, **options).answer
    assert found.answer == (answer.assignment if answer else {})
    for entry in found._shown:
        for limit, end in (entry.lower, 0), (entry.upper, 1):
            for value in np.linspace(end if limit is None else limit.value, entry.value, 4):
                assert answer_with(network, entry, value, evidence, **options) == found.answer
            if limit is not None:
                assert answer_with(network, entry, limit.beyond, evidence, **options) == limit.answer
                assert limit.answer != found.answer
                assert abs(limit.beyond - limit.value) <= 0.0101 * min(limit.value, 1 - limit.value) + 1.1e-9
    return found


@pytest.mark.parametrize(
    ("network", "evidence", "options"),
    [
        (CAR, DEAD, {}),
        (CAR, {"engine": "dead", "lights": "bright"}, {"max_size": 1}),
        (CAR, {"gauge": {"empty": 0.8, "normal": 0.2}}, {}),
        (ASIA, {"xray": "yes", "dysp": "yes"}, {}),
        (ASIA, {"dysp": "yes"}, {"targets": ["tub", "lung", "bronc"]}),
        (hb.examples.network("circuit"), {"Output": "current"}, {}),
    ],
)
def test_explain_keeps_its_answer_inside_each_limit_and_changes_it_outside(network, evidence, options):
    found = assert_limits_hold(network, evidence, **options)
    assert any(entry.lower or entry.upper for entry in found._shown)


@pytest.mark.parametrize("of", [None, {"pump": "failed"}, {"belt": "slack"}])
def test_the_text_names_the_soonest_change_of_all_entries_even_if_few_are_shown(of):
    found = hb.sensitivity(CAR, DEAD, of=of, k=1)

    def distance(entry):
        ends = [limit.beyond for limit in (entry.lower, entry.upper) if limit]
        return min((abs(limits.logit(end) - limits.logit(entry.value)) for end in ends), default=np.inf)

    soonest = min((entry for entry in found if entry.value < 0.5), key=distance)
    assert f"{soonest.in_words} changes that soonest" in repr(found)
    assert found.to_dict()["limits"][-1]["variable"] == soonest.variable


def test_a_limit_with_a_known_value():
    """The fault is the answer from a posterior of a half, which takes a prior of 0.1."""
    fault = hb.Node("x", ["bad", "good"], [0.2, 0.8], faults=["bad"])
    sign = hb.Node("s", ["on", "off"], [[0.9, 0.1], [0.1, 0.9]], parents=["x"])
    found = hb.sensitivity(hb.Network([fault, sign]), {"s": "on"})
    limit = next(entry for entry in found if entry.in_words == "P(x=bad)").lower
    assert limit.beyond <= 0.1 <= limit.value <= 0.101 and limit.answer == {}


def test_the_sentence_and_the_table_give_the_same_limit():
    text = repr(hb.sensitivity(CAR, DEAD))
    value, answer = re.search(
        r"soonest: if it \w+ from \S+ to (\S+), the diagnosis is (\S+)\.", text
    ).groups()
    assert f" {value}: {answer}" in text


@pytest.mark.parametrize("leak", [1e-3, 1e-7])
def test_a_limit_among_tiny_values(leak):
    """Of two equally strong causes, the likelier is the answer."""
    causes = [hb.Node(n, ["bad", "ok"], [p, 1 - p], faults=["bad"]) for n, p in (("a", 0.1), ("b", leak))]
    network = hb.Network([*causes, hb.Node("y", ["on", "off"], hb.NoisyOr({"a": 0.9, "b": 0.9}))])
    entry = next(each for each in hb.sensitivity(network, {"y": "on"}) if each.in_words == "P(a=bad)")
    assert entry.lower.answer == {"b": "bad"} and entry.lower.value == pytest.approx(leak, rel=0.011)


def test_a_changed_network_is_explained_as_one_that_is_built_afresh():
    """Without marks, `explain` works on a copy of the network, which must follow each change too."""
    evidence = {"xray": "yes", "dysp": "yes"}
    found = hb.sensitivity(ASIA, evidence)
    for entry in found:
        for value in 0.02, 0.7:
            answer = found._search.answer_on(entry.network_with(value))
            assert answer == answer_with(ASIA, entry, value, evidence)


def test_the_default_is_the_best_explanation_and_results_of_explain_are_taken():
    explained = hb.explain(CAR, DEAD)
    found = hb.sensitivity(CAR, DEAD)
    assert (found.of, found.probability) == (
        explained.best.assignment,
        pytest.approx(explained.best.posterior),
    )
    for each in explained[1], explained.suspects[2]:
        assert hb.sensitivity(CAR, DEAD, of=each).probability == pytest.approx(each.posterior)


@pytest.mark.parametrize(
    ("network", "evidence", "of", "words"),
    [
        (CAR, {"pump": "failed"}, None, "is 100%. That was observed"),
        (CAR, {"engine": "runs"}, None, "no explanation, so the likeliest suspect"),
        (CAR, {"gauge": {"empty": 0.8, "normal": 0.2}}, None, "only if something is wrong"),
        (
            ASIA,
            {"either": "no"},
            {"lung": "yes"},
            "is 0%. No one table entry moves it, but for those of logic",
        ),
        (ASIA, {"xray": "yes"}, {"lung": "yes"}, "leaves out 1 logic gate"),
        (ASIA, {"smoke": "yes"}, {"lung": ["yes", "no"]}, "is 100%. No one table entry moves it."),
        (hb.Network(CAR.nodes[:1]), None, {"battery": "flat"}, "battery=flat is 3.0%. It is most sensitive"),
        (hb.Network([hb.Node("x", ["a"], [1])]), None, {"x": "a"}, "No one table entry moves it."),
        (
            hb.Network([ASIA["asia"], ASIA["smoke"]]),
            {"asia": "no"},
            {"smoke": "no"},
            "since `explain` refuses",
        ),
    ],
)
def test_unusual_questions_say_what_they_are(network, evidence, of, words):
    found = hb.sensitivity(network, evidence, of=of, k=4)
    assert words in repr(found)
    assert len(json.loads(json.dumps(found.to_dict(), allow_nan=False))["entries"]) == len(found.to_frame())


def test_decisions_are_taken_from_the_evidence():
    service = hb.Decision("service", ["yes", "no"])
    pump = hb.Node("pump", ["failed", "ok"], [[0.01, 0.99], [0.2, 0.8]], parents=[service], faults=["failed"])
    flow = hb.Node("flow", ["low", "ok"], [[0.9, 0.1], [0.1, 0.9]], parents=[pump])
    network = hb.Network([service, pump, flow, hb.Utility("bill", [-5, 0], parents=[service])])
    found = hb.sensitivity(network, {"service": "no", "flow": "low"})
    slopes = {entry.in_words: entry.slope for entry in found if entry.slope}
    assert slopes["P(pump=failed | service=no)"] == pytest.approx(0.9 * 0.1 / 0.26**2)
    assert len(slopes) == 6 and "the diagnosis is pump=failed" in repr(found)
    assert "diagnosis" not in repr(hb.sensitivity(network, {"service": "no"}, of={"flow": "low"}))
    with pytest.raises(hb.HornbeamError, match="service"):
        hb.sensitivity(network, of={"pump": "failed"})


def test_a_dynamic_network_is_unrolled_first():
    lasts = hb.Transition("rain", [[0.7, 0.3], [0.3, 0.7]], parents=["rain[t-1]"])
    network = hb.DynamicNetwork([hb.Node("rain", ["yes", "no"], [0.9, 0.1])], [lasts])
    with pytest.raises(hb.HornbeamError, match="Unroll it first"):
        hb.sensitivity(network, of={"rain": "yes"})
    first = hb.sensitivity(network.unroll(2), of={"rain[1]": "yes"})[0]
    assert (first.in_words, first.slope) == ("P(rain[1]=yes | rain[0]=yes)", pytest.approx(0.9))


def test_the_work_limit_leaves_the_slopes_and_says_so(monkeypatch):
    assert "Answer" not in repr(hb.sensitivity(CAR, DEAD, limits=False))
    monkeypatch.setattr(limits, "_MAX_WORK", 0)
    assert len(hb.sensitivity(CAR, DEAD, limits=True).to_dict()["limits"]) >= 8
    found = hb.sensitivity(CAR, DEAD)
    assert "limits of 8 of these entries were not sought" in repr(found) and found.to_dict()["limits"] == []
    assert found[0].upper == hb.sensitivity(CAR, DEAD)[0].upper is not None


@pytest.mark.parametrize(
    ("evidence", "options", "message"),
    [
        (None, {}, "Nothing is observed"),
        ({"lung": "yes"}, {"of": {"lung": "no"}}, "'lung' is observed"),
        ({"lung": "yes", "either": "no"}, {"of": {"tub": "yes"}}, "lung=yes and either=no cannot all hold"),
        (None, {"of": {}}, "`of` is empty"),
        (None, {"of": "lung"}, "must map variables to states"),
        (None, {"of": {"lung": []}}, "list of states for 'lung' is empty"),
        (None, {"of": {"lung": "yse"}}, "Did you mean 'yes'"),
        (None, {"of": {"lung": "yes"}, "k": 0}, "k must be"),
        (None, {"of": {"lung": "yes"}, "max_sise": 1}, "Did you mean 'max_size'"),
        (None, {"of": {"lung": "yes"}, "targets": ["lugn"]}, "Did you mean 'lung'"),
        (None, {"of": {"dysp": "yes"}, "memory_mb": 1e-5}, "Set memory_mb=1"),
    ],
)
def test_refusals(evidence, options, message):
    with pytest.raises(hb.HornbeamError, match=message):
        hb.sensitivity(ASIA, evidence, **options)
