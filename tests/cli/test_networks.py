from pathlib import Path

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.cli.evidence import parse_evidence, parse_targets

DISEASES = "-t tub -t lung -t bronc"


def factors(result):
    return [(each["assignment"], round(each["bayes_factor"], 4)) for each in result["explanations"]]


def test_explain_gives_the_published_factors(cli):
    result = cli(f"explain asia.bif -e dysp=yes {DISEASES} --json").json
    assert factors(result) == [
        ({"bronc": "yes"}, 6.1391),
        ({"lung": "yes"}, 1.9678),
        ({"tub": "yes"}, 1.8276),
    ]
    assert result["optimal"]


@pytest.mark.parametrize(
    "method",
    [
        "hierarchical --width 8 --successors 3 --pruning 1,3",
        "beam --pruning none",
        "forward",
        "tabu",
        "exact",
    ],
)
def test_every_method_finds_the_circuits_fault(cli, method):
    result = cli(f"explain circuit.xdsl -e Output=current --json --method {method}").json
    assert factors(result)[0] == ({"B": "defective", "C": "defective"}, 42.6152)


def test_the_text_answers_a_technician(cli):
    out = cli("explain circuit.xdsl -e Output=current").out
    assert "B=defective, C=defective" in out and "42.62" in out and "Proven best" in out
    assert "What each part" in out and "What to check next" in out and "Suspects" in out


@pytest.mark.parametrize(
    "evidence", [{"Output": "current"}, {"Output": "current", "B": "ok"}, {"Output": "no_current"}]
)
def test_python_the_command_and_a_table_give_one_answer(cli, evidence):
    expected = hb.explain(hb.read_network("circuit.xdsl"), evidence).to_dict()
    pl.DataFrame([evidence]).write_csv("case.csv")
    one = cli(
        "explain circuit.xdsl --json", *(f"--evidence={name}={state}" for name, state in evidence.items())
    )
    assert expected.items() <= one.json.items()
    assert expected.items() <= cli("explain circuit.xdsl --cases case.csv --json").json["cases"][0].items()
    row = cli("explain circuit.xdsl --cases case.csv").frame.row(0, named=True)
    assert row["explanation"] == (expected["answer"] and expected["answer"]["in_words"])
    assert (row["basis"], row["no_fault"]) == (expected["basis"], pytest.approx(expected["no_fault"]))


def test_the_papers_problem_can_be_asked_for(cli):
    line = "explain asia.bif -e either=no --all-states --min-posterior 0 --json"
    assert cli(line).json["explanations"][0]["assignment"] == {"lung": "no"}
    assert cli(line, "--skip-implied").json["explanations"][0]["infinite"] is False
    assert cli("explain asia.bif -e either=no --json").json["unconstrained"]["assignment"] == {"lung": "no"}
    assert "lung=no" not in cli("explain asia.bif -e either=no").out


def test_a_replacement_cures_no_more_often_than_the_part_is_faulty(cli):
    found = cli("explain circuit.xdsl -e Output=current --replace A --json").json
    (repair,) = found["repairs"]
    faulty = next(each["posterior"] for each in found["suspects"] if each["variable"] == "A")
    assert repair["state"] == "ok" and 0.9 * faulty < 1 - repair["remains"]["Output"] < faulty
    assert "What if A is replaced?" in cli("explain circuit.xdsl -e Output=current --replace A").out


def test_tests_can_be_limited_and_priced(cli):
    line = "explain circuit.xdsl -e Output=current --test OutA --test OutB --json"
    first, second = (test["variable"] for test in cli(line).json["next_tests"])
    assert [test["variable"] for test in cli(line, f"--cost={first}=100").json["next_tests"]] == [
        second,
        first,
    ]


def test_targets_from_a_file(cli):
    Path("faults.txt").write_text("# diseases\r\ntub\r\n\r\n lung=yes \r\n", "utf-16")
    found = cli("explain asia.bif -e dysp=yes --targets-file faults.txt -t bronc --json").json
    assert [each["variable"] for each in found["suspects"]] == ["bronc", "lung", "tub"]
    Path("faults.txt").write_text("tub\nlung=yse\n")
    assert "faults.txt, line 2" in cli("explain asia.bif -e dysp=yes --targets-file faults.txt").refusal


def test_sampled_cases_validate_their_network(cli):
    circuit = hb.read_network("circuit.xdsl")
    cli("sample circuit.xdsl --rows 300 --seed 4 -o cases.csv")
    assert pl.read_csv("cases.csv").equals(cases := circuit.sample(300, random_state=4))
    assert cli("validate circuit.xdsl cases.csv --json").json == hb.validate(circuit, cases).to_dict()
    assert "300 cases" in cli("validate circuit.xdsl cases.csv").out


def test_most_probable_states_and_repairs(cli):
    found = cli("posteriors asia.bif -e dysp=yes -t lung -t bronc --most-probable --json").json
    assert found["assignment"] == {"lung": "no", "bronc": "yes"}
    line = "posteriors circuit.xdsl -e Output=current --after A=ok --after B=ok -t Output"
    assert "no_current 100%" in cli(line).out


def test_an_improbable_best_is_followed_by_a_likely_one(cli):
    line = "explain asia.bif -e dysp=yes -e smoke=no -e xray=yes -t asia -t lung -t bronc"
    result = cli(line, "--json").json
    assert result["best_likely"] is None and result["explanations"][0]["posterior"] > 0.1

    rare_and_common = [
        hb.Node("rare", ["on", "off"], [0.001, 0.999]),
        hb.Node("common", ["on", "off"], [0.3, 0.7]),
    ]
    table = [[[0.9, 0.1], [0.9, 0.1]], [[0.2, 0.8], [0.1, 0.9]]]
    sign = hb.Node("sign", ["on", "off"], table, parents=["rare", "common"])
    hb.write_network(hb.Network([*rare_and_common, sign]), "rare.bif")
    result = cli("explain rare.bif -e sign=on --min-posterior 0 --json").json
    assert result["explanations"][0]["assignment"] == {"rare": "on"}
    assert result["best_likely"]["assignment"] == {"common": "on"}
    assert result["best_likely"]["bayes_factor"] == pytest.approx(0.2007 / 0.1008)
    assert "the best found is common=on" in cli("explain rare.bif -e sign=on --min-posterior 0").out
    default = cli("explain rare.bif -e sign=on --json").json["explanations"]
    assert [each["assignment"] for each in default] == [{"common": "on"}, {"rare": "on"}]


def test_labels_stand_for_names_that_say_little(cli):
    cause = hb.Node("n0", ["s0", "s1"], [0.3, 0.7], label="Power supply")
    signs = [
        hb.Node(name, ["s0", "s1"], [[0.9, 0.1], [0.2, 0.8]], parents=["n0"], label=label)
        for name, label in [("n1", "Lamp dark"), ("fan_off", "Fan off")]
    ]
    hb.write_network(hb.Network([cause, *signs]), "ids.xdsl")
    out = cli("explain ids.xdsl -e n1=s0 -e fan_off=s0").out
    assert "Power supply=s0" in out and "Lamp dark=s0" in out and "n0=" not in out
    assert "Power supply (n0)" in cli("posteriors ids.xdsl").out


def test_cases_give_a_row_each_and_a_bad_row_stops_nothing(cli):
    Path("cases.csv").write_text("patient,dysp,xray\n007,yes,\n008,maybe,\n=1+1,,yes\n")
    outcome = cli(f"explain asia.bif --cases cases.csv --id patient {DISEASES} -o out.csv")
    written = pl.read_csv("out.csv", infer_schema=False)
    assert written["patient"].to_list() == ["007", "008", "'=1+1"]
    assert written["explanation"].to_list() == ["bronc=yes", None, "lung=yes"]
    assert "maybe" in written["error"][1] and "1 case could not" in outcome.err
    assert len(cli("explain asia.bif --cases cases.csv --id patient --json").json["cases"]) == 3


def test_posteriors(cli):
    assert cli("posteriors asia.bif --json").json["posteriors"]["dysp"]["yes"] == pytest.approx(0.4359706)
    out = cli("posteriors asia.bif -e smoke=yes -t lung -t smoke").out
    assert "yes 10.0%" in out and "yes (observed)" in out and "bronc" not in out


def test_a_uai_evidence_file(cli):
    Path("smoker.evid").write_text(f"1 {hb.read_network('asia.bif').names.index('smoke')} 0")
    assert cli("posteriors asia.bif --evidence-file smoker.evid --json").json["evidence"] == {"smoke": "yes"}


def test_convert_keeps_the_answers(cli):
    assert cli("convert asia.bif asia.xdsl.gz --json").json["n_variables"] == 8
    assert cli("posteriors asia.xdsl.gz --json").json == cli("posteriors asia.bif --json").json


def test_info_tells_a_network_by_its_content(cli):
    Path("circuit.xdsl").rename("circuit.txt")
    assert "defective" in cli("info circuit.txt").out
    variables = {each["name"]: each for each in cli("info circuit.txt --json").json["variables"]}
    assert variables["A"]["faults"] == ["defective"]


def test_names_that_look_like_markup_or_syntax_stay_names(cli):
    states = [">=7.5", "a,b", "x:1"]
    network = hb.Network(
        [
            hb.Node("[red]cause", ["<b>", "[/]"], [0.5, 0.5]),
            hb.Node("level", states, [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]], parents=["[red]cause"]),
        ]
    )
    for state in states:
        assert parse_evidence(network, [f"level={state}"], None) == {"level": state}
    assert parse_evidence(network, ["[red]cause=<b>,[/]"], None) == {"[red]cause": ["<b>", "[/]"]}
    assert parse_evidence(network, ["[red]cause=<b>:1,[/]:0.5"], None) == {
        "[red]cause": {"<b>": 1, "[/]": 0.5}
    }
    assert parse_targets(network, ["level=>=7.5", "level=a,b"]) == {"level": [">=7.5", "a,b"]}
    hb.write_network(network, "odd.bif")
    assert "[red]cause=<b>" in cli("explain odd.bif -e level=>=7.5").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("explain asia.bif -e dsyp=yes", "Did you mean 'dysp'"),
        ("explain asia.bif -e dysp=yess", "Did you mean 'yes'"),
        ("explain asia.bif -e dysp", "NAME=STATE"),
        ("explain asia.bif -e dysp=yes -e dysp=no", "observed twice"),
        ("explain asia.bif -e lung=yes -e either=no -e smoke=yes", "lung=yes"),
        ("explain asia.bif", "nothing to explain"),
        ("explain nowhere.bif -e a=b", "nowhere.bif"),
        ("explain homes.csv -e a=b", "not a network"),
        ("explain asia.bif -e dysp=yes --width 3", "--width does not apply"),
        ("explain asia.bif -e dysp=yes --method beam --pruning 4", "--pruning"),
        ("explain asia.bif -e dysp=yes -o out.csv", "needs --cases"),
        ("explain asia.bif --cases homes.csv", "code"),
        ("explain asia.bif --cases homes.csv -o homes.csv", "already uses"),
        ("explain asia.bif -e dysp=yes --report no/folder.html", "folder does not exist"),
        ("posteriors asia.bif -t lungs", "Did you mean 'lung'"),
        ("explain asia.bif -e dysp=yes --cost xray=dear", "NAME=NUMBER"),
        ("explain asia.bif -e dysp=yes --test xrey", "Did you mean 'xray'"),
        ("sample asia.bif -o asia.bif", "already uses"),
        ("convert asia.bif asia.net", "BIF or XDSL"),
        ("info nowhere", "nowhere"),
    ],
)
def test_refusals(cli, line, cause):
    assert cause in cli(line).refusal
