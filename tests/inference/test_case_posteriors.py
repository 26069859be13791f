import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.inference import case_posteriors, case_tables
from hornbeam.inference.case import Case
from hornbeam.inference.engines import Engine, choose_engine_for_cases
from tests.network.helpers import probability, random_network

ASIA = hb.examples.network("asia")


@pytest.fixture(params=[Engine.CIRCUIT, Engine.TABLES])
def engine(request, monkeypatch):
    monkeypatch.setattr(case_posteriors, "choose_engine_for_cases", lambda *arguments: request.param)


def with_blanks(network, n_rows):
    rng = np.random.default_rng(0)
    rows = network.sample(n_rows, random_state=0).to_dicts()
    return [{name: state if rng.random() < 0.4 else None for name, state in row.items()} for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_each_row_has_the_posteriors_of_enumeration(seed, engine, monkeypatch):
    monkeypatch.setattr(case_posteriors, "_INDICATORS_PER_PASS", 1)  # so that there are several passes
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


def test_sets_and_likelihoods(engine):
    cases = [{"xray": {"yes": 0.9, "no": 0.2}}, {"dysp": {"yes", "no"}, "smoke": "yes"}, {}]
    found = hb.posteriors_of_cases(ASIA, cases)
    for name in "xray", "lung":
        expected = [hb.posteriors(ASIA, case)[name]["yes"] for case in cases]
        assert found[f"{name}=yes"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("n_copies", [1, 20])  # which take narrow passes and wide ones
@pytest.mark.parametrize("rare", [1e-4, 1e-20, 1e-40])
def test_evidence_that_may_underflow(rare, n_copies, engine):
    rows = [[rare, 1 - rare], [2 * rare, 1 - 2 * rare]]
    signs = [hb.Node(f"s{n}", ["on", "off"], rows, parents=["cause"]) for n in range(10)]
    unseen = hb.Node("unseen", ["on", "off"], [1e-140, 1])
    others = [hb.Node(f"u{n}", ["on", "off"], [[0.5, 0.5], [0, 1]], parents=["unseen"]) for n in range(2)]
    network = hb.Network([hb.Node("cause", ["a", "b"], [0.5, 0.5]), *signs, unseen, *others])
    found = hb.posteriors_of_cases(network, {sign.name: ["on", None] * n_copies for sign in signs})
    assert found["cause=a"].to_list() == pytest.approx([1 / 1025, 0.5] * n_copies)
    assert found["u0=on"].to_list() == pytest.approx([5e-141] * 2 * n_copies, rel=1e-12, abs=0)


def test_a_circuit_is_compiled_only_for_cases_that_repay_it():
    prior = Case.of(ASIA, None, 1024)
    assert choose_engine_for_cases(prior, range(8), [6, 7], [6], 10) is Engine.TABLES
    assert choose_engine_for_cases(prior, range(8), [6, 7], [6], 1000) is Engine.CIRCUIT
    assert (
        choose_engine_for_cases(prior._replace(memory_limit=2000), range(8), [6], [6], 1000) is Engine.TABLES
    )


def test_rows_that_are_alike_are_solved_once(monkeypatch):
    calls, marginals = [], case_posteriors.marginals
    monkeypatch.setattr(case_posteriors, "marginals", lambda *given: calls.append(1) or marginals(*given))
    cases = [{"xray": "yes"}, {"dysp": "yes"}, {"xray": "no"}, {}, {"xray": "yes", "dysp": "no"}] * 3
    found = hb.posteriors_of_cases(ASIA, cases, targets="lung")["lung=yes"].to_list()
    assert len(calls) == 5 and found == pytest.approx([hb.posteriors(ASIA, c)["lung"]["yes"] for c in cases])


def test_a_bad_row_is_blank_and_named(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(case_tables, "_PART_ROWS", 2)
    (tmp_path / "c.csv").write_text("id,tub,either\n01,,no\n02,yse,\n03,yes,no\n04,yes,\n")
    with pytest.warns(hb.HornbeamWarning, match="2 cases. Data row 2: .*'yse'.* Data row 3: .*impossible"):
        found = hb.posteriors_of_cases(ASIA, tmp_path / "c.csv", identifiers="id")
    assert found.select("id", "tub=yes", "tub=no").rows() == [
        ("01", 0, 1),
        ("02", None, None),
        ("03", None, None),
        ("04", 1, 0),
    ]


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


def test_a_named_target_is_no_evidence_for_itself(engine):
    cases = {"xray": ["yes", "yes", "no"], "lung": ["no", None, "yes"]}
    found = hb.posteriors_of_cases(ASIA, cases, targets="lung")
    expected = [hb.posteriors(ASIA, {"xray": state})["lung"]["yes"] for state in cases["xray"]]
    assert found["lung=yes"].to_list() == pytest.approx(expected) and found["lung"].to_list() == cases["lung"]
    with pytest.raises(hb.HornbeamError, match="'lung', which is among the targets"):
        hb.posteriors_of_cases(ASIA, cases, targets=["lung", "tub"])
