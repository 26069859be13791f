from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.learn import opening

ASIA = hb.examples.network("asia")
ARCS = [(parent, child) for child, own in ASIA.parents.items() for parent in own]


def coin(heads=0.5):
    return hb.Network([hb.Node("side", ["heads", "tails"], [heads, 1 - heads])])


def test_tables_are_near_the_truth_and_rule_nothing_out():
    rows = ASIA.sample(20_000, random_state=0).to_pandas()
    learnt = hb.learn_network(rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3), ARCS)
    assert learnt.parents == ASIA.parents and all(node.table.min() > 0 for node in learnt.nodes)
    gap = hb.log_likelihood(ASIA, rows) - hb.log_likelihood(learnt, rows)
    assert abs(gap.mean()) < 0.002


def test_a_weight_is_so_many_rows():
    rows = ASIA.sample(2000, random_state=0)
    counted = rows.group_by(rows.columns).len()
    for one, other in zip(
        hb.learn_network(rows).nodes, hb.learn_network(counted, weight="len").nodes, strict=True
    ):
        assert one.parents == other.parents and np.array_equal(one.table, other.table)


@pytest.mark.parametrize("scale", [1e-4, 1, 1000.5])
def test_weights_that_are_not_whole_are_relative(scale):
    rng = np.random.default_rng(0)
    table = {name: rng.choice(["a", "b"], 600).astype(object) for name in "uvwxy"}
    table["u"][0] = "Secret"
    weights = np.where(table["y"] == "a", 0.3, 0.1)
    weights[0] = 0.9
    with pytest.warns(hb.HornbeamWarning, match="1 level of under 3 rows"):
        network = hb.learn_network(table, weight=scale * weights)
    assert not any(network.parents.values()) and "Secret" not in network.states["u"]
    assert network["y"].table[0] == pytest.approx(np.average(table["y"] == "a", weights=weights), abs=0.005)
    assert "from 600 cases" in str(network) and network.held_out_.n_cases == pytest.approx(120, abs=35)


def test_trust_is_so_many_of_the_networks_own_cases():
    learnt = hb.learn_network({"side": ["heads"] * 30}, coin(0.2), trust=70)
    assert learnt["side"].table[0] == pytest.approx((30 + 14) / 100, abs=1e-4)
    table = hb.learn_network({name: ["yes"] * 5 for name in ASIA}, ASIA, trust=100)["lung"].table
    np.testing.assert_allclose(table[:, 0], [(5 + 5) / (50 + 5), 0.01], atol=1e-4)


def test_a_case_can_correct_a_zero_and_other_zeros_stay():
    assert hb.learn_network({"side": ["heads", None]}, coin(0), trust=9)["side"].table[0] == pytest.approx(
        0.1, abs=1e-3
    )
    rows = ASIA.sample(300, random_state=0).drop("lung")
    with pytest.warns(hb.HornbeamWarning, match="'lung'.* hidden"):
        assert np.array_equal(hb.learn_network(rows, ASIA, trust=50)["either"].table, ASIA["either"].table)


def test_by_default_good_tables_are_kept_and_placeholders_ignored():
    sketch = hb.Network(replace(node, table=np.full_like(node.table, 0.5)) for node in ASIA.nodes)
    few, many = ASIA.sample(60, random_state=0), ASIA.sample(5000, random_state=1)
    truth, kept, learnt, bare = (
        hb.log_likelihood(network, many).mean()
        for network in (
            ASIA,
            hb.learn_network(few, ASIA),
            hb.learn_network(many, sketch),
            hb.learn_network(few, sketch),
        )
    )
    assert truth - 0.03 < kept > bare + 0.05 and learnt > truth - 0.002


def test_marks_and_a_noisy_max_of_many_parents_survive():
    def machine(strength):
        parts = [
            hb.Node(
                f"part{n}",
                ["bad", "ok"],
                [0.05, 0.95],
                role="target",
                faults=["bad"],
                position=(n, 1),
                label=f"P {n}",
            )
            for n in range(40)
        ]
        noisy = hb.NoisyMax([[[strength, 0.2, 0.8 - strength], [0, 0, 1]]] * 40, leak=[0.01, 0.01, 0.98])
        alarm = hb.Node("alarm", ["loud", "soft", "off"], noisy, parents=parts, cost=3, default="off")
        return hb.Network([*parts, alarm], name="machine")

    given = machine(0.6)
    learnt = hb.learn_network(machine(0.2).sample(6000, random_state=0), given, trust=20)
    effects = np.array(learnt["alarm"].table.effects)
    np.testing.assert_allclose(effects.mean(axis=0), [[0.2, 0.2, 0.6], [0, 0, 1]], atol=0.04)
    assert learnt.name == "machine"
    for new, old in zip(learnt.nodes, given.nodes, strict=True):
        assert vars(new) | {"table": None, "experience": ()} == vars(old) | {"table": None}


def test_a_hidden_cause_is_found_from_a_sketch_that_says_nothing():
    def network(strength):
        rows = [[strength, 1 - strength], [1 - strength, strength]]
        signs = [hb.Node(name, ["y", "n"], rows, parents=["cause"]) for name in "abcd"]
        return hb.Network([hb.Node("cause", ["y", "n"], [0.5, 0.5]), *signs])

    rows = network(0.85).sample(4000, random_state=0).drop("cause")
    with pytest.warns(hb.HornbeamWarning, match="hidden"):
        table = hb.learn_network(rows, network(0.5))["a"].table
    np.testing.assert_allclose(np.sort(table[:, 0]), [0.15, 0.85], atol=0.04)


@pytest.mark.filterwarnings("ignore:XDSL needs")
@pytest.mark.parametrize("suffix", ["xdsl", "bif"])
def test_a_table_as_people_have_it(suffix, tmp_path):
    rng = np.random.default_rng(0)
    heat = rng.normal(-2, 8, 4000)
    table = pl.DataFrame(
        {
            "id": range(4000),
            "day": np.datetime64("2020-01-01") + rng.integers(99, size=4000),
            "heat (°C)": np.where(rng.random(4000) < 0.1, np.nan, heat),
            "make": pl.Series(["A", "B"] * 2000, dtype=pl.Enum(["A", "B", "C"])),
            "failed": (rng.random(4000) < np.where(heat >= 8, 0.7, 0.01)).astype(int),
        }
    )
    with pytest.warns(hb.HornbeamWarning, match="left out"):
        hb.write_network(hb.learn_network(table, targets={"failed": 1}), path := tmp_path / f"n.{suffix}")
    network = hb.read_network(path)
    assert len(network) == 3 and network.states["make"] == ("A", "B", "C") and network.targets == ("failed",)
    hot, typed, cold = (
        hb.explain(network, {"heat (°C)": each}).suspects[0].posterior for each in (12.5, "12,5", -3)
    )
    assert hot == typed > 0.6 and cold < 0.03
    assert hb.validate(network, table[:200], identifiers=["id", "day"]).brier < 0.05
    with pytest.raises(hb.HornbeamError, match="plain number"):
        hb.posteriors(network, {"heat (°C)": "1,500"})
    again = hb.learn_network(table.drop("id", "day"), network)
    np.testing.assert_allclose(again["failed"].table, network["failed"].table, atol=0.02)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize("shape", ["normal", "zeros", "counts", "infinite"])
def test_a_number_lies_in_the_interval_that_names_it(shape, scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    x = (
        scale
        * {
            "normal": x,
            "zeros": x.clip(min=1) - 1,
            "counts": rng.poisson(6, 1000),
            "infinite": np.where(x > 2, np.inf, x),
        }[shape]
    )
    (node,) = hb.learn_network({"x": x}).nodes
    cuts = [float(state.split()[0]) for state in node.states[1:]]
    assert 3 <= len(node.states) <= 5 and all(float(f"{cut:.2g}") == cut for cut in cuts)
    np.testing.assert_allclose(node.table, np.bincount(np.digitize(x, cuts)) / 1000, atol=0.05)


def test_with_no_word_on_directions_any_variable_may_explain():
    cause, flip = np.random.default_rng(0).random((2, 2000)) < [[0.1], [0.02]]
    network = hb.learn_network({"failure": cause ^ flip, "wear": cause})
    assert network.parents["wear"] == ("failure",)
    assert hb.explain(network, {"failure": True}).best.assignment == {"wear": "True"}


def test_a_file_keeps_states_that_look_like_blanks(tmp_path):
    (tmp_path / "t.csv").write_text("grade,n\nNA,3\n<5,1\n,2\n")
    network = hb.Network([hb.Node("grade", ["NA", "<5"], [0.5, 0.5])])
    table = hb.learn_network(tmp_path / "t.csv", network, weight="n", trust=4)["grade"].table
    assert table[0] == pytest.approx(5 / 8, abs=2e-3)


def test_text_that_spells_booleans_keeps_its_spelling():
    network = hb.learn_network(
        {"failed": ["TRUE", "FALSE"] * 9, "hot": [True, False] * 9}, targets={"failed": "TRUE"}
    )
    assert network.states == {"failed": ("FALSE", "TRUE"), "hot": ("False", "True")}


def test_many_levels_are_pooled():
    with pytest.warns(hb.HornbeamWarning, match="100 levels"):
        network = hb.learn_network(pd.DataFrame({"shop": [f"s{n}" for n in range(100)] * 5}))
    assert len(network.states["shop"]) == 64 and network.states["shop"][-1] == "(other)"
    logs = hb.log_likelihood(network, pd.DataFrame({"shop": ["(other)", "s99", "new"]}))
    assert np.exp(logs) == pytest.approx([network["shop"].table[-1]] * 3)


def test_pooled_codes_are_read_as_they_were_learnt():
    frame = pd.DataFrame({"shop": list(range(100)) * 5})
    with pytest.warns(hb.HornbeamWarning, match="100 levels"):
        network = hb.learn_network(frame, categorical_features=["shop"])
    assert np.exp(hb.log_likelihood(network, frame[:100])[[0, 99]]) == pytest.approx(
        network["shop"].table[[0, -1]]
    )


def test_a_column_that_is_filled_in_odd_rows_keeps_to_n_bins():
    rng = np.random.default_rng(0)
    values = np.where(np.arange(60_000) % 12 == 1, rng.normal(size=60_000), np.nan)
    network = hb.learn_network({"x": values, "coin": rng.random(60_000) < 0.5}, n_bins=4)
    assert len(network.states["x"]) == 4


def test_lists_of_names_may_be_of_any_type():
    asia = hb.examples.network("asia")
    frame = asia.sample(50, random_state=0).to_pandas()
    network = hb.learn_network(frame, [("tub", "either")], required=[], targets=iter(["tub"]))
    assert list(network.targets) == ["tub"]
    assert (
        len(hb.explain_cases(asia, frame.drop(columns=["tub", "either"]), identifiers=frame.columns[[0, 2]]))
        == 50
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"required": [("tub", "lung"), ("lung", "tub")]}, "form a cycle: tub -> lung -> tub"),
        ({"arcs": [("tub", "tub")]}, "form a cycle"),
        ({"arcs": [("tub", "lungs")]}, "no column 'lungs'. Did you mean 'lung'"),
        ({"arcs": ("tub", "lung")}, "pairs"),
        ({"required": [("tub", "lung")], "tiers": ["lung", "tub"]}, "earlier tier"),
        ({"required": [("tub", "lung")], "forbidden": [("tub", "lung")]}, "forbidden too"),
        ({"required": [("tub", "lung")], "max_parents": 0}, "over the limit"),
        ({"tiers": ["tub", "tub"]}, "two tiers"),
        ({"targets": {"lung": "yess"}}, "no state 'yess'"),
        ({"arcs": ARCS, "tiers": ["tub"]}, "guides the search"),
        ({"trust": 5}, "given network"),
        ({"weight": "smoke"}, "must be numbers"),
        ({"weight": [-1] * 900}, "weight is negative in row 0"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        hb.learn_network(ASIA.sample(900, random_state=0), **options)


def test_what_a_given_network_lacks_is_refused():
    with pytest.raises(hb.HornbeamError, match="Column 'side', data row 2: There is no state 'edge'"):
        hb.learn_network({"side": ["heads", "edge"]}, coin())
    with pytest.raises(
        hb.HornbeamError, match=r"'smokes' is not a variable of the network\. Did you mean 'smoke'"
    ):
        hb.learn_network({"smokes": ["yes"], "lung": ["no"]}, ASIA)


def test_what_is_too_large_is_refused(monkeypatch):
    table = {f"x{n}": [0, 1] * 3 for n in range(40)}
    with pytest.raises(hb.HornbeamError, match="'x0': a full table over its 39 parents"):
        hb.learn_network(table, [(name, "x0") for name in list(table)[1:]])
    monkeypatch.setattr(opening, "MAX_CELLS", 79)
    with pytest.raises(hb.HornbeamError, match="too many to hold"):
        hb.learn_network(table)


def test_a_column_with_many_blanks_is_still_the_parent_of_its_children():
    rows = [[0.9, 0.1], [0.1, 0.9]]
    signs = [hb.Node(name, ["y", "n"], rows, parents=["cause"]) for name in "abcde"]
    frame = (
        hb.Network([hb.Node("cause", ["y", "n"], [0.5, 0.5]), *signs])
        .sample(3000, random_state=0)
        .to_pandas()
    )
    frame.loc[:2100, "cause"] = None
    assert set(hb.learn_network(frame).parents.values()) == {(), ("cause",)}


@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
def test_updates_add_their_cases_to_those_of_a_saved_network(suffix, tmp_path):
    network = hb.learn_network({"side": ["heads"] * 100 + ["tails"] * 900 + [None] * 500}, [])
    for n_heads in 130, 160:
        hb.write_network(network, tmp_path / f"coin.{suffix}")
        network = hb.learn_network({"side": ["heads"] * 30}, hb.read_network(tmp_path / f"coin.{suffix}"))
        assert network["side"].experience == pytest.approx([900 + n_heads], abs=3)
        assert hb.posteriors(network)["side"]["heads"] == pytest.approx(n_heads / (900 + n_heads), abs=0.002)


def test_an_update_is_the_dirichlet_posterior_also_where_the_arcs_misjudge_how_common_a_row_is():
    # The network takes a and b for independent, but they differ in only 10 cases of each half.
    def half(n_ones):
        return {"a": ["x", "y"] * 500 + ["x"] * 10, "b": ["x", "y"] * 500 + ["y"] * 10} | {
            "c": ["u", "v"] * 500 + ["u"] * n_ones + ["v"] * (10 - n_ones)
        }

    first = hb.learn_network(half(2), [("a", "c"), ("b", "c")])
    prior = first["c"].experience[2]  # of the row that has no cases
    expected = (2 + 9 + prior * first["c"].table[1, 0, 0]) / (20 + prior)
    assert hb.learn_network(half(9), first)["c"].table[0, 1, 0] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["asia", "car"])  # The car's tables are noisy-ORs.
def test_an_experts_network_remembers_each_update(name):
    expert = hb.examples.network(name)
    rows = expert.sample(3000, random_state=0)
    root = expert.nodes[0]
    odd = rows.filter(pl.col(root.name) == root.states[0])[:20]
    stepwise = hb.learn_network(odd, hb.learn_network(rows, expert))
    at_once = hb.learn_network(pl.concat([rows, odd]), expert)
    for variable, posterior in hb.posteriors(at_once).items():
        assert hb.posteriors(stepwise)[variable] == pytest.approx(posterior, abs=0.003)


def test_cases_that_say_nothing_of_a_variable_add_nothing_to_its_experience():
    first = hb.learn_network(ASIA.sample(500, random_state=0), ASIA)
    with pytest.warns(hb.HornbeamWarning, match="hidden"):
        later = hb.learn_network(ASIA.sample(2000, random_state=1).drop("xray", "smoke"), first)
    assert later["xray"].experience == pytest.approx(first["xray"].experience)
    assert sum(later["smoke"].experience) == pytest.approx(sum(first["smoke"].experience) + 2000)


def test_experience_is_ignored_once_the_table_has_other_rows_and_must_be_positive():
    side, rows = coin(0.2)["side"], {"side": ["heads"] * 30}
    stale = hb.learn_network(rows, hb.Network([replace(side, experience=[70, 70])]))
    assert np.array_equal(stale["side"].table, hb.learn_network(rows, coin(0.2))["side"].table)
    with pytest.raises(hb.HornbeamError, match="experience must be a positive number"):
        hb.Network([replace(side, experience=[0])])


@pytest.mark.parametrize("n_columns", [3, 20])
def test_a_surveys_whole_weights_are_not_taken_for_counts(n_columns):
    rng = np.random.default_rng(0)
    table = {f"c{n}": rng.choice(["x", "y"], 200) for n in range(n_columns)}
    table["w"] = np.append(1, rng.integers(500, 3000, 199))
    with pytest.warns(hb.HornbeamWarning, match="like a survey's, for 200 cases"):
        relative = hb.learn_network(table, weight="w")
    assert relative.parents == hb.learn_network(table | {"w": table["w"] / 1e4}, weight="w").parents
    assert "from 200 cases" in str(relative)
    assert f"from {table['w'].sum():,} cases" in str(hb.learn_network(table, weight="w", weights="counts"))


def test_small_whole_weights_are_relative_too_as_for_a_forest():
    rng = np.random.default_rng(0)
    table = {"a": rng.choice(["x", "y"], 200), "b": rng.choice(["x", "y"], 200), "w": rng.integers(1, 9, 200)}
    with pytest.warns(hb.HornbeamWarning, match="relative"):
        assert "from 200 cases" in str(hb.learn_network(table, weight="w"))


@pytest.mark.parametrize(("name", "n_cases"), [("asia", 1000), ("car", 5000), ("car", 100)])
def test_the_counts_of_a_sparse_frequency_table_need_no_option(name, n_cases):
    rows = hb.examples.network(name).sample(n_cases, random_state=0)
    counted = hb.learn_network(rows.group_by(rows.columns).len(), weight="len")
    assert counted.parents == hb.learn_network(rows).parents and f"{n_cases:,} cases" in str(counted)


def test_a_full_cross_table_of_large_counts_needs_no_option():
    table = {"a": list("xxyy"), "b": list("uvuv"), "n": [300, 100, 100, 300]}
    assert hb.learn_network(table, weight="n").parents == {"a": (), "b": ("a",)}
    with pytest.raises(hb.HornbeamError, match=r"one weight is 0\.5"):
        hb.learn_network(table | {"n": [1, 0.5, 1, 1]}, weight="n", weights="counts")
