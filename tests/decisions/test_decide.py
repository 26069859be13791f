import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from benchmarks.decisions import FILES, pyagrum_utility, random_diagram, to_pyagrum, with_policies
from hornbeam.document import as_text, document_of
from hornbeam.errors import ImpossibleError, InputError, LimitError
from tests.decisions.diagrams import DecisionTree, oil
from tests.shared_data import SHARED, needs_shared


def table_of(policy):
    return {tuple(each.given.values()): each.choices for each in policy.situations}


def test_the_oil_wildcatter_has_raiffas_answer():
    best = hb.decide(oil())
    assert best.expected_utility == pytest.approx(22.5)
    assert best.policies["test"].situations[0].expected_utilities == pytest.approx({"yes": 22.5, "no": 20})
    drill = best.policies["drill"]
    assert table_of(drill) == {("closed",): ("yes",), ("open",): ("yes",), ("diffuse",): ("no",)}
    assert [each.probability for each in drill.situations] == pytest.approx([0.24, 0.35, 0.41])
    assert drill.situations[0].expected_utilities == pytest.approx({"yes": 77.5, "no": -10})
    assert best.value_of_information == pytest.approx({"oil": 55 - 22.5, "seismic": 0})
    assert repr(best).startswith("The best choice for test is yes, for an expected utility of 22.5.")
    assert "After test=yes, the best choice is yes if seismic=closed or open, and no if" in repr(best)
    assert best.to_frame().row(0) == ("test", "", 1.0, "yes", pytest.approx(22.5), True, None)
    assert pickle.loads(pickle.dumps(best)).to_dict() == best.to_dict()


def test_the_used_car_has_howards_answer():
    """Of ten parts a peach has one defective and a lemon six. Only a test of the transmission can go on."""
    costs = {"none": 0, "steering": 9, "fuel": 13, "transmission": 10}
    one_part, two_parts = [[0.9, 0.1, 0], [0.4, 0.6, 0]], [[0.8, 0.2, 0], [2 / 15, 8 / 15, 5 / 15]]
    nothing = [[1, 0, 0]] * 2
    one_more = [[[8 / 9, 1 / 9], [1, 0], [1, 0]], [[3 / 9, 6 / 9], [4 / 9, 5 / 9], [1, 0]]]
    best = hb.decide(
        hb.Network(
            [
                hb.Node("car", ["peach", "lemon"], [0.8, 0.2]),
                hb.Decision("first", list(costs)),
                hb.Node(
                    "found", [0, 1, 2], [nothing, one_part, two_parts, one_part], parents=["first", "car"]
                ),
                hb.Decision("second", ["none", "differential"], knows="found"),
                hb.Node("more", [0, 1], [[[[1, 0]] * 3] * 2, one_more], parents=["second", "car", "found"]),
                hb.Decision("buy", ["no", "yes", "guaranteed"], knows="more"),
                hb.Utility(
                    "fees",
                    [[-c, -14 if c == 10 else -math.inf] for c in costs.values()],
                    parents=["first", "second"],
                ),
                hb.Utility("profit", [[0, 0], [60, -100], [20, 40]], parents=["buy", "car"]),
            ]
        )
    )
    by_test = best.policies["first"].situations[0].expected_utilities
    assert by_test == pytest.approx(
        {"none": 28, "steering": 32.6, "fuel": 32.87, "transmission": 32.67}, abs=0.005
    )
    assert table_of(best.policies["buy"]) == {
        ("0",): ("yes",),
        ("1",): ("guaranteed",),
        ("2",): ("guaranteed",),
    }


def test_decisions_that_are_made_are_evidence():
    untested = hb.decide(oil(), {"test": "no"})
    assert untested.expected_utility == pytest.approx(20) and table_of(untested.policies["drill"]) == {
        (): ("yes",)
    }
    done = hb.decide(oil(), {"test": "yes", "seismic": "closed", "drill": "yes"})
    assert done.expected_utility == pytest.approx(77.5) and done.policies == done.value_of_information == {}
    assert "No decision is left" in repr(done)


def random_case(seed):
    """A small diagram with zeros, ties and forbidden outcomes, and evidence of every kind."""
    rng = np.random.default_rng(seed)
    network = random_diagram(rng, rng.integers(3, 7), rng.integers(1, 4), 3, zeros=0.3 * (seed % 2))
    utilities = list(network.utilities)
    if seed % 3 == 0:
        utilities = [replace(each, table=each.table // 70) for each in utilities]
    if seed % 4 == 0:
        table = utilities[0].table.copy()
        table.flat[0] = -np.inf
        utilities[0] = replace(utilities[0], table=table)
    evidence, undecided = {}, set()
    for node in network.nodes:
        is_decision = isinstance(node, hb.Decision)
        if undecided.intersection(node.parents) or rng.random() > 0.25:
            if is_decision or undecided.intersection(node.parents):
                undecided.add(node.name)
        elif is_decision or rng.random() < 0.6:
            evidence[node.name] = node.states[-1]
        else:
            evidence[node.name] = rng.uniform(0.1, 1, len(node.states)).tolist()
    return hb.Network([*network.nodes, *utilities]), evidence


@pytest.mark.parametrize("seed", range(150))
def test_every_figure_equals_the_decision_trees(seed):
    network, evidence = random_case(seed)
    tree = DecisionTree(network, evidence)
    if not tree.mass.any():
        with pytest.raises(ImpossibleError):
            hb.decide(network, evidence)
        return
    best = hb.decide(network, evidence)
    assert best.expected_utility == pytest.approx(tree.best_utility(), abs=1e-9)
    followed = tree.followed(best.policies)
    assert tree.average_utility(followed) == pytest.approx(best.expected_utility, abs=1e-9)
    for place, (name, policy) in enumerate(best.policies.items()):
        assert set(policy.depends_on) <= tree.known[name]
        assert sum(each.probability for each in policy.situations) == pytest.approx(1)
        for each in policy.situations:
            holds = tree.holds(each.given)
            assert 0 < each.probability == pytest.approx((followed * holds).sum() / followed.sum())
            top = max(each.expected_utilities.values())
            assert each.choices == tuple(
                c for c, value in each.expected_utilities.items() if value > top - 1e-9
            )
            # A worse choice leads out of the later tables, so only the last decision's can be followed.
            for choice in network.states[name] if place == len(best.policies) - 1 else each.choices:
                mass = tree.followed(best.policies, but=name) * holds * tree.holds({name: choice})
                assert each.expected_utilities[choice] == pytest.approx(tree.average_utility(mass), abs=1e-9)
    for name, value in best.value_of_information.items():
        informed = DecisionTree(network, evidence, {best.learnt_before[name]: [name]})
        assert value == pytest.approx(informed.best_utility() - best.expected_utility, abs=1e-9)
    json.dumps(best.to_dict(), allow_nan=False)
    assert "expected utility" in as_text(document_of(best))


@pytest.mark.parametrize("seed", range(10))
def test_larger_diagrams_equal_pyagrums_or_are_proven_better(seed):
    """The policies of pyAgrum 3.3 are not the best for some diagrams, such as the last of these."""
    pytest.importorskip("pyagrum")
    network = random_diagram(np.random.default_rng(seed), 14, 3, 4)
    diagram = to_pyagrum(network)
    expected = pyagrum_utility(diagram, network.decisions)
    best = hb.decide(hb.Network.from_pyagrum(diagram))
    assert best.expected_utility == pytest.approx(
        DecisionTree(network).best_utility() if seed == 9 else expected
    )
    assert pyagrum_utility(to_pyagrum(with_policies(best)), ["idle"]) == pytest.approx(best.expected_utility)


@needs_shared
@pytest.mark.filterwarnings("ignore:.*percentages")
@pytest.mark.parametrize(("name", "expected"), list(zip(FILES, [77, 22.5, 276.25, 145.458], strict=True)))
def test_public_files_have_their_known_values(name, expected):
    network = hb.read_network(SHARED / "formats" / name)
    assert hb.decide(network).expected_utility == pytest.approx(expected, abs=5e-4)


def bet(utilities, *others, knows=()):
    coin = hb.Node("coin", ["heads", "tails"], [0.3, 0.7])
    call = hb.Decision("call", ["play", "pass", "cheat"], knows=knows)
    return hb.Network([coin, call, *others, hb.Utility("gain", utilities, parents=[call, coin])])


def test_a_tie_is_said_and_a_huge_penalty_makes_none():
    even = hb.decide(bet([[0.7, -0.3], [0, 0], [-1e30, -1e30]]))
    assert "is play or pass (a tie), for an expected utility of 0." in repr(even)
    close = hb.decide(bet([[1e6, 1e6], [1e6 + 0.01, 1e6 + 0.01], [-1e30, -math.inf]]))
    assert table_of(close.policies["call"]) == {(): ("pass",)}
    assert "1000000.01" in repr(close).replace(",", "") and "forbidden" in repr(close)


def test_a_table_tells_apart_only_what_changes_the_choice():
    sure = hb.Node("told", ["yes", "no", "never"], [0.5, 0.5, 0])
    rows = [[[1, 0], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]]]
    tip = hb.Node("tip", ["heads", "tails"], rows, parents=["told", "coin"])
    weak = hb.Node("hunch", ["heads", "tails"], [[0.51, 0.49], [0.49, 0.51]], parents=["coin"])
    best = hb.decide(bet([[1, -1], [0, 0], [-9, -9]], sure, tip, weak, knows=["told", "tip", "hunch"]))
    policy = best.policies["call"]
    assert policy.depends_on == ("told", "tip")
    assert table_of(policy) == {("yes", "heads"): ("play",), ("yes", "tails"): ("pass",), ("no",): ("pass",)}
    assert "(any)" in repr(best)


def test_a_long_table_shows_its_likeliest_rows():
    tips = [hb.Node(f"tip{i}", ["h", "t"], [[0.7, 0.3], [0.3, 0.7]], parents=["coin"]) for i in range(8)]
    best = hb.decide(bet([[1, -1], [0, 0], [-9, -9]], *tips, knows=tips))
    assert len(best.policies["call"].situations) == math.comb(9, 4)
    assert "These are the 20 likeliest of 126 situations" in repr(best)


def test_weighted_sums_count_in_place_of_their_parts():
    network = oil()
    parts = hb.Utility("parts", {"profit": 1, "fee": 0.25}, parents=network.utilities)
    total = hb.Utility("total", [2], parents=[parts])
    best = hb.decide(hb.Network([total, *network.nodes, parts, *network.utilities, hb.Utility("gift", 3)]))
    assert best.expected_utility == pytest.approx(2 * (32.5 - 2.5) + 3)


def test_a_long_horizon_equals_dynamic_programming():
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    nodes, values = [hb.Node("s0", list("abc"), [1, 0, 0])], np.zeros(3)
    for step in range(80):
        family = [f"s{step}", f"d{step}"]
        nodes += [
            hb.Decision(family[1], ["wait", "act"], knows=family[:1]),
            hb.Utility(f"u{step}", rewards, parents=family),
            hb.Node(f"s{step + 1}", list("abc"), moves, parents=family),
        ]
        values = (rewards + moves @ values).max(axis=1)
    best = hb.decide(hb.Network(nodes))
    assert best.expected_utility == pytest.approx(values[0])
    last = best.policies["d79"].situations
    assert sum(each.probability * max(each.expected_utilities.values()) for each in last) == pytest.approx(
        values[0]
    )


def test_much_evidence_cannot_underflow_and_what_is_irrelevant_costs_nothing():
    signs = [hb.Node(f"s{i}", ["h", "t"], [[0.99, 0.01], [0.01, 0.99]], parents=["coin"]) for i in range(800)]
    other = hb.Node("other", ["h", "t"], [0.5, 0.5])
    noise = [hb.Node(f"n{i}", ["h", "t"], [[0.6, 0.4], [0.3, 0.7]], parents=[other]) for i in range(70)]
    network = bet([[10, -1], [0, 0], [-9, -9]], *signs, other, *noise, knows=noise)
    evidence = {sign.name: "h" if i < 400 else "t" for i, sign in enumerate(signs)}
    assert hb.decide(network, evidence).expected_utility == pytest.approx(2.3)


def test_a_factorised_noisy_or_below_a_decision():
    causes = [hb.Node(f"c{i}", ["yes", "no"], [0.05, 0.95]) for i in range(10)]
    hurry = hb.Decision("hurry", ["yes", "no"], knows=causes[:1])
    fails = hb.Node("fails", ["yes", "no"], hb.NoisyOr([0.4] * 11), parents=[causes[0], hurry, *causes[1:]])
    gain = hb.Utility("gain", [[-10, 9], [-10, 2]], parents=[hurry, fails])
    network = hb.Network([*causes, hurry, fails, gain])
    for evidence in {}, {"hurry": "yes", "fails": "no"}, {"hurry": "no", "fails": "yes"}:
        expected = DecisionTree(network, evidence).best_utility()
        assert hb.decide(network, evidence).expected_utility == pytest.approx(expected)


def test_decisions_in_no_order_are_refused_until_one_is_given():
    network = bet([[1, 1], [0, 0], [0, 0]], hb.Decision("dress", ["up", "down"]))
    with pytest.raises(InputError, match="'call' and 'dress' are in no order"):
        hb.decide(network)
    assert hb.decide(network, {"dress": "up"}).expected_utility == pytest.approx(1)


def test_a_table_too_large_is_refused_and_a_worth_too_large_is_left_out():
    tips = [hb.Node(f"tip{i}", ["h", "t"], [[0.7, 0.3], [0.3, 0.7]], parents=["coin"]) for i in range(40)]
    with pytest.raises(LimitError, match="need a table over 41 variables"):
        hb.decide(bet([[1, -1], [0, 0], [-9, -9]], *tips, knows=tips))
    best = hb.decide(bet([[1, -1], [0, 0], [-9, -9]], *tips[:11], knows=tips[:10]), memory_mb=0.2)
    assert "coin" in best.value_of_information and "learning 'tip10'" in best.notes[0]


@pytest.mark.parametrize(
    ("network", "evidence", "message"),
    [
        (oil(), {"seismic": "open"}, "The decision 'test' is not given, but needed for 'seismic'"),
        (oil(), {"test": "no", "seismic": "open"}, "test=no and seismic=open cannot all hold"),
        (oil(), {"test": ["yes", "no"]}, "'test' is a decision, so give it exactly one state"),
        (hb.Network(oil().nodes), None, "has no utility"),
        (bet(None), None, "'gain' has no numbers"),
        (bet([[0, -math.inf]] * 3), None, "an outcome can occur that a utility forbids"),
        (bet([[0, -math.inf]] * 3, hb.Utility("loss", [-1], parents=["gain"])), None, "cannot be negative"),
        ("oil.net", None, "Expected a Network"),
        (hb.DynamicNetwork(oil().nodes[:1]), None, "The network is dynamic"),
    ],
)
def test_refusals(network, evidence, message):
    with pytest.raises(InputError, match=message):
        hb.decide(network, evidence)


def test_the_first_sentence_lists_what_a_choice_depends_on():
    coins = [hb.Node(name, ["heads", "tails"], [0.5, 0.5]) for name in "ab"]
    bet = hb.Decision("bet", ["same", "different"], knows=coins)
    prize = hb.Utility("prize", [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], parents=[bet, *coins])
    text = repr(hb.decide(hb.Network([*coins, bet, prize])))
    assert text.startswith("The best choice for bet depends on a and b, for an expected utility of 1.")


@pytest.mark.parametrize(("knows", "n_notes"), [(["look"], 1), (["look", "coin"], 0)])
def test_a_policy_that_uses_its_memory_says_so(knows, n_notes):
    coin = hb.Node("coin", ["heads", "tails"], [0.5, 0.5])
    look, call = (
        hb.Decision("look", ["a", "b"], knows=["coin"]),
        hb.Decision("call", coin.states, knows=knows),
    )
    best = hb.decide(
        hb.Network([coin, look, call, hb.Utility("prize", [[1, 0], [0, 1]], parents=[coin, call])])
    )
    assert len(best.notes) == n_notes == repr(best).count("The policy for 'call' remembers 'coin'")
    assert best.to_frame()["notes"][0] == (best.notes[0] if n_notes else None)
