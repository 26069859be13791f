import warnings
from pathlib import Path

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.document import as_text, document_of
from tests.cli.conftest import homes


@pytest.fixture
def cases(cli):
    assert cli("sample asia.bif --rows 3000 -o cases.csv").status == 0


def test_from_a_table_to_an_explanation(cli):
    found = cli("learn homes.csv -o net.xdsl --json --report r.html").json
    assert found["held_out"]["log_likelihood"] > found["held_out"]["without_arcs"] + 0.5
    assert {"place", "sold"} in [
        {arc["parent"], arc["child"]} for arc in found["arcs"] if arc["share_either_way"] == 1
    ]
    assert "place=sea" in cli("explain net.xdsl -e sold=yes -e area=61.5").out.splitlines()[0]
    assert "plain number" in cli("explain net.xdsl -e area=1,500").refusal
    assert "need not be that of cause" in Path("r.html").read_text()


def test_targets_tiers_and_arcs(cli, cases):
    line = (
        "learn cases.csv -t lung=yes -t bronc=yes --tier smoke --tier lung,bronc --require asia->tub -o n.bif"
    )
    found, network = cli(line, "--json", "--bootstrap", "0").json, hb.read_network("n.bif")
    assert network.faults == {"lung": ("yes",), "bronc": ("yes",)}
    assert network.parents["bronc"] == ("smoke",) and "asia" in network.parents["tub"]
    assert found["held_out"]["validation"]["first_suspect_right"] > 0.9
    printed, scores = " ".join(cli(line, "--report", "r.html").out.split()), found["held_out"]["validation"]
    assert f"named a fault in {scores['hits']:.1%} of {scores['n_faulty']} held-out cases" in printed
    assert f"and in {scores['false_alarms']:.1%} of {scores['n_healthy']} that had none" in printed
    assert 'alt="Hits against false alarms"' in Path("r.html").read_text()


@pytest.mark.parametrize("structure", [False, True])
def test_python_and_the_command_learn_the_same_from_a_file(cli, structure):
    """The file has a title, decimal commas and a column of codes, all of which each must read alike."""
    table = homes().with_columns(rooms=pl.int_range(600) % 12, n=1 + pl.int_range(600) % 3)
    Path("t.csv").write_text("Sales of 2024\n\n" + table.write_csv(separator=";", decimal_comma=True))
    flags, given = "--categorical rooms --tier place --tier sold --bins 3", None
    options = {"categorical_features": ["rooms"], "tiers": [["place"], ["sold"]], "n_bins": 3}
    with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):
        if structure:
            hb.write_network(hb.learn_network("t.csv", exclude=["code", "n"], **options), "given.bif")
            flags, given, options = (
                "--structure given.bif --trust 9",
                hb.read_network("given.bif"),
                {"trust": 9},
            )
        options |= {"targets": {"sold": ["yes"]}, "weight": "n", "exclude": ["code"]}
        network = hb.learn_network("t.csv", given, **options, n_bootstrap=3, random_state=4)
    line = f"learn t.csv {flags} -t sold=yes --weight n --exclude code --bootstrap 3 --seed 4"
    assert cli(f"{line} -o command.bif --json").json == network.to_dict() | {"output": "command.bif"}
    hb.write_network(network, "python.bif")
    assert Path("python.bif").read_text() == Path("command.bif").read_text()
    assert cli(line).out.startswith(as_text(document_of(network)))


def test_a_given_network(cli, cases):
    assert "Learnt the tables" in cli("learn cases.csv --structure asia.bif --trust 100 -o n.bif").out
    expected = hb.learn_network("cases.csv", hb.read_network("asia.bif"), trust=100)
    assert hb.read_network("n.bif")["dysp"].table.tolist() == expected["dysp"].table.tolist()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o net.csv", ".bif or .xdsl"),
        ("--structure asia.bif -o asia.bif", "already uses"),
        ("--trust 3", "needs --structure"),
        ("--structure asia.bif --tier smoke", "does not go with"),
        ("--require smoke", "PARENT,CHILD"),
        ("--require tub,lung --require lung,tub -o n.bif", "cycle"),
        ("--structure circuit.xdsl", "cases.csv: The column 'asia' is not a variable"),
    ],
)
def test_refusals(cli, cases, flags, cause):
    assert cause in cli(f"learn cases.csv {flags}").refusal and not Path("n.bif").exists()


def test_posteriors_of_a_table(cli, cases):
    assert "3,000 cases" in cli("posteriors asia.bif --cases cases.csv --id lung -t lung -o out.parquet").out
    found = hb.posteriors_of_cases(
        hb.read_network("asia.bif"), "cases.csv", targets="lung", identifiers="lung"
    )
    assert pl.read_parquet("out.parquet").equals(found) and found.columns == ["lung", "lung=yes", "lung=no"]
    assert (
        cli("posteriors asia.bif --cases cases.csv --id lung -t lung --json").json["cases"]
        == found.to_dicts()
    )
    assert "cannot go with --cases" in cli("posteriors asia.bif --cases cases.csv -e xray=yes").refusal
    assert "needs --cases" in cli("posteriors asia.bif -o out.csv").refusal
    assert "already uses" in cli("posteriors asia.bif --cases cases.csv -o cases.csv").refusal


def test_a_stated_decimal_mark_holds_for_cases(cli):
    hb.write_network(hb.Network([hb.Node("x", ["<1000", ">=1000"], [0.5, 0.5])]), "n.bif")
    Path("t.csv").write_text("x\n1.500\n")
    for flags, expected in ("", 0), ("--decimal ,", 1):
        assert cli(f"posteriors n.bif --cases t.csv --json {flags}").json["cases"][0]["x=>=1000"] == expected
