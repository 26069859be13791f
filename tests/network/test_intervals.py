"""A number as evidence, for states that stand for intervals."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.cli.evidence import parse_evidence
from hornbeam.network.formats.api import parse_network
from hornbeam.network.intervals import interval_names


def single(states, **marks):
    return hb.Network([hb.Node("x", states, np.full(len(states), 1 / len(states)), **marks)])


def state_of(network, value):
    """The index of the state that a value is taken for, or None if it is refused."""
    try:
        return list(hb.posteriors(network, {"x": value})["x"].values()).index(1.0)
    except hb.HornbeamError:
        return None


SPELLINGS = [
    (["0 - 0.002", "0.002 - 0.004", "0.004 - inf"], {0: 0, 0.002: 1, 0.003: 1, 9: 2, -1: None}),
    (["-inf - -5", "-5 - -1e-3", "-1e-3 - 2"], {-9: 0, -5: 1, 0: 2, 2: 2, 2.1: None}),
    (["<5", "5-12", "12+"], {-3: 0, 4.9: 0, 5: 1, 12: 2}),
    (["<=5", "5-12", ">12"], {5: 0, 12: 1, 12.1: 2}),
    (["≥7.5", "<7.5"], {7.5: 0, 7.4: 1}),
    (["0-3_days", "4-10_days", "11-30_days"], {3: 0, 4: 1, 30: 2, 3.5: None, 31: None}),
    (["(-1.5, 0.0]", "(0.0, 200.0]"], {0: 0, 0.1: 1, 200: 1, -1.5: None}),
    (["[0,100)", "[100,200]"], {0: 0, 100: 1, 200: 1}),
    (["[0;1[", "[1;2["], {1: 1, 2: None}),
    ([r"'\'(-inf--0.8]\''", r"'\'(-0.8-1.75]\''", r"'\'(1.75-inf)\''"], {-0.8: 0, 1.75: 1, 2: 2}),
    (["0..2", "2..5"], {2: 1, 0.5: 0}),
    (["0 to 2", "2 to INFINITY"], {2: 1, 1e9: 1}),
    (["Greater_than_2_Mb", "Less_than_2Mb"], {3: 0, 1: 1, 2: None}),
    (["Low (under 10)", "High (10 or more)", "unknown"], {9: 0, 10: 1}),
    (["$0-$9,999", "$10,000 and over"], {9999: 0, 10_000: 1}),
    (["0", "1-2", "3+"], {0: 0, 2: 1, 7: 2, 0.5: None}),
    (["s1_below_20", "s2_20_35", "s3_35_up"], {1: 0, 20: 1, 35: 2}),
    (["a88_20", "a19_7", "a6_2", "a1_0"], {20: 0, 19: 1, 2: 2, 0.4: 3, 1.5: None, 89: None}),
    (["x_40", "x40_42_5", "x42_5_45", "x_45"], {3: 0, 42: 1, 42.6: 2, 46: 3}),
    (["Absent", "Rare___3_", "Present__3_20_", "Many___20_"], {0: 0, 1: 1, 3: 2, 21: 3, -1: None}),
]


@pytest.mark.parametrize(("states", "expected"), SPELLINGS)
def test_a_number_is_the_state_that_holds_it(states, expected):
    network = single(states)
    assert {number: state_of(network, number) for number in expected} == expected
    assert {number: state_of(network, str(number)) for number in expected} == expected
    for cells in list(map(float, expected)), list(map(str, expected)):
        results = hb.explain_cases(network, pd.DataFrame({"x": cells}), targets="x")
        assert [getattr(result, "evidence", {}).get("x") for result in results] == [
            None if state is None else states[state] for state in expected.values()
        ]


@pytest.mark.filterwarnings("ignore:XDSL needs")
@pytest.mark.parametrize(("states", "expected"), SPELLINGS)
def test_xdsl_keeps_the_intervals(states, expected, tmp_path):
    hb.write_network(single(states), tmp_path / "a.xdsl")
    network = hb.read_network(tmp_path / "a.xdsl")
    assert {number: state_of(network, number) for number in expected} == expected


@pytest.mark.parametrize(
    "states",
    [
        ["1_1", "1_2", "2_2"],
        ["MS3_1", "MS3_9"],
        ["0_5_MG_L", "1_MG_L", "2_MG_L"],
        ["R0_15", "R0_25"],
        ["State0", "State1"],
        ["State_1", "State_2"],
        ["Adequate____1Mb_", "Inadequate____1_Mb_"],
        ["0-10", "5-20"],
        ["0-7 days", "8-12 weeks"],
        ["<=50K", ">50K"],
        ["not over 5", "not under 5"],
        ["2020-01", "2020-02"],
    ],
)
def test_names_that_only_resemble_intervals_take_no_number(states):
    assert [state_of(single(states), number) for number in (0.2, 1, 1.5, 2, 3, 6, 10, 2020)] == [None] * 8


def test_the_names_of_learnt_intervals_read_back_at_any_scale():
    rng = np.random.default_rng(0)
    for exponent in [*range(-25, 25), -300, 300]:
        for n_cuts in 1, 2, 5:
            cuts = sorted({float(f"{digits}e{exponent}") for digits in rng.integers(-20, 20, n_cuts)})
            network = single(interval_names(cuts))
            assert [state_of(network, cut) for cut in (-np.inf, *cuts)] == list(range(len(cuts) + 1))


def test_millions_are_not_taken_for_a_unit():
    assert state_of(single(["under $1M", "$1M-$5M", "over $5M"]), 3e6) is None
    assert state_of(single(["under 1m", "1m-5m", "over 5m"]), 3) == 1


def test_a_number_that_no_state_holds_is_offered_no_lookalike():
    network = single(["0", "1", "2+"])
    with pytest.raises(hb.HornbeamError, match=r"No state holds that number\. Choose from '0', '1'"):
        hb.posteriors(network, {network.names[0]: -1})


def test_a_unit_must_be_that_of_the_states():
    days, shares = single(["0-3 days", "4-10 days"]), single(["<10%", "10-100%"])
    assert [state_of(days, text) for text in ("5 days", "1 day", "1 week", "5%")] == [1, 0, None, None]
    assert [state_of(shares, value) for value in ("15%", "5%", 15)] == [1, 0, 1]
    learnt = single(["below 20", "20 or more"])
    assert [state_of(learnt, text) for text in ("129,7 m²", "$5", "5 million", "1,500 €")] == [
        1,
        0,
        None,
        None,
    ]


def test_a_float32_is_the_number_that_was_written():
    network = single(["below 0.7", "0.7 or more"])
    assert state_of(network, np.float32(0.7)) == state_of(network, float(np.float32(0.7))) == 1


def test_a_list_with_a_number_for_each_state_is_still_a_likelihood():
    assert hb.posteriors(single(["<5", ">=5"]), {"x": [3, 1]})["x"]["<5"] == pytest.approx(0.75)


def test_commas_on_the_command_line():
    network = single(["0", "1", "2-9", "10+"])
    typed = [parse_evidence(network, [f"x={text}"], None)["x"] for text in ("0,1", "2,5", "2-9,10+", "1,500")]
    assert typed == [["0", "1"], "2,5", ["2-9", "10+"], "1,500"]


@pytest.mark.parametrize(
    "content",
    [
        "bnet n { node x { discrete = FALSE; states = (new, old); levels = (0, 2, INFINITY);"
        "probs = (.5, .5); }; };",
        'node x { states = ("new" "old"); subtype = interval; state_values = (0 2 inf); }'
        "potential (x) { data = (.5 .5); }",
        '<smile><nodes><cpt id="x"><state id="new"/><state id="old"/><probabilities>.5 .5</probabilities>'
        "<intervals>0 2 inf</intervals></cpt></nodes></smile>",
    ],
)
@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
def test_edges_that_a_file_gives_beside_the_names(content, suffix, tmp_path):
    hb.write_network(parse_network("a", content), path := tmp_path / f"a.{suffix}")
    assert [state_of(hb.read_network(path), number) for number in (-1, 0, 2, 50)] == [None, 0, 1, 1]


@pytest.mark.parametrize("edges", [[0, 1], [0, 2, 1], "abc", [0, np.nan, 1], 3])
def test_bad_edges_are_refused(edges):
    with pytest.raises(hb.HornbeamError, match="edges must be 3 numbers"):
        single(["a", "b"], edges=edges)
