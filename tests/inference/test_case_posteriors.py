import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.inference import case_posteriors, case_tables
from tests.network.helpers import probability, random_network

ASIA = hb.examples.network("asia")


def with_blanks(network, n_rows):
    rng = np.random.default_rng(0)
    rows = network.sample(n_rows, random_state=0).to_dicts()
    return [{name: state if rng.random() < 0.4 else None for name, state in row.items()} for row in rows]


@pytest.mark.parametrize("is_together", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_each_row_has_the_posteriors_of_enumeration(seed, is_together, monkeypatch):
    monkeypatch.setattr(case_posteriors, "_INDICATORS_PER_PASS", 1)  # so that there are several passes
    if not is_together:
        monkeypatch.setattr(case_posteriors, "choose_engine", lambda *arguments: None)
    network = random_network(seed, 5)
    cases = with_blanks(network, 37)
    found = hb.posteriors_of_cases(network, pl.DataFrame(cases))
    assert found.columns == [f"{name}={state}" for name in network for state in network.states[name]]
    for case, row in zip(cases[::3], found.to_dicts()[::3], strict=True):
        evidence = {name: state for name, state in case.items() if state}
        total = probability(network, **evidence)
        for column, value in row.items():
            name, state = column.split("=")
            if name in evidence:
                assert value == (evidence[name] == state)
            else:
                assert value == pytest.approx(probability(network, **evidence, **{name: state}) / total)


def test_sets_and_likelihoods():
    cases = [{"xray": {"yes": 0.9, "no": 0.2}}, {"dysp": {"yes", "no"}, "smoke": "yes"}, {}]
    found = hb.posteriors_of_cases(ASIA, cases, targets=["xray", "lung"])
    assert found.columns == ["xray=yes", "xray=no", "lung=yes", "lung=no"]
    for name in "xray", "lung":
        expected = [hb.posteriors(ASIA, case)[name]["yes"] for case in cases]
        assert found[f"{name}=yes"].to_list() == pytest.approx(expected)


def test_evidence_that_underflows():
    rows = [[1e-40, 1 - 1e-40], [2e-40, 1 - 2e-40]]
    signs = [hb.Node(f"s{n}", ["on", "off"], rows, parents=["cause"]) for n in range(10)]
    network = hb.Network([hb.Node("cause", ["a", "b"], [0.5, 0.5]), *signs])
    found = hb.posteriors_of_cases(network, {sign.name: ["on", None] for sign in signs}, targets="cause")
    assert found["cause=a"].to_list() == pytest.approx([1 / 1025, 0.5])


@pytest.mark.parametrize("is_together", [True, False])
def test_a_bad_row_is_blank_and_named(is_together, tmp_path, monkeypatch):
    monkeypatch.setattr(case_tables, "_PART_ROWS", 2)
    if not is_together:
        monkeypatch.setattr(case_posteriors, "choose_engine", lambda *arguments: None)
    (tmp_path / "c.csv").write_text("id,tub,either\n01,,no\n02,yse,\n03,yes,no\n04,yes,\n")
    with pytest.warns(hb.HornbeamWarning, match="2 cases. Data row 2: .*'yse'.* Data row 3: .*impossible"):
        found = hb.posteriors_of_cases(ASIA, tmp_path / "c.csv", targets="tub", identifiers="id")
    assert found.rows() == [("01", 0, 1), ("02", None, None), ("03", None, None), ("04", 1, 0)]


def test_sampling_is_noted():
    with pytest.warns(hb.HornbeamWarning, match="1 case would pass the memory limit"):
        found = hb.posteriors_of_cases(ASIA, [{"smoke": "yes"}], targets="dysp", memory_mb=1e-6)
    # The standard error is 0.0025, so this is a false alarm once in a million.
    assert found["dysp=yes"][0] == pytest.approx(
        hb.posteriors(ASIA, {"smoke": "yes"})["dysp"]["yes"], abs=0.0125
    )


def test_no_rows_give_the_columns():
    assert hb.posteriors_of_cases(ASIA, [], targets="tub").schema == {
        "tub=yes": pl.Float64,
        "tub=no": pl.Float64,
    }


def test_refusals():
    with pytest.raises(hb.HornbeamError, match="Did you mean 'xray'"):
        hb.posteriors_of_cases(ASIA, {"xrays": ["yes"]})
    with pytest.raises(hb.HornbeamError, match="two columns 'tub=yes'"):
        hb.posteriors_of_cases(ASIA, {"tub=yes": ["a"]}, identifiers="tub=yes")
