import json

import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.inference import case_tables
from hornbeam.mre.cases import explain_batches

ASIA = hb.examples.network("asia")
CASES = [
    {"id": "007", "dysp": "yes"},
    {"id": "b", "xray": "yes", "smoke": "no"},
    {"id": "typo", "xray": "yse"},
    {"id": "impossible", "either": "no", "tub": "yes"},
    {"id": None},
    {"id": "again", "dysp": "yes"},
]
CSV = """\
id,dysp,xray,smoke,either,tub
007,yes,,,,
b,NA, yes ,no,,
typo,,yse,,,
impossible,*,,,no,yes
,?,,,,
again,yes,,,,
"""
ODD = hb.Network(
    [
        hb.Node("cause", ["on", "off"], [0.3, 0.7]),
        hb.Node("pain", ["None", "NA"], [[0.2, 0.8], [0.9, 0.1]], parents=["cause"], label="Pain felt"),
        hb.Node("count", ["3", "0"], [[0.6, 0.4], [0.1, 0.9]], parents=["cause"]),
        hb.Node("flag", ["True", "False"], [[0.6, 0.4], [0.1, 0.9]], parents=["cause"]),
    ]
)


def as_file(folder, text=CSV):
    (folder / "cases.csv").write_text(text)
    return folder / "cases.csv"


def assert_right(results, **options):
    assert results.identifiers == {"id": [case["id"] for case in CASES]}
    assert list(results.errors) == [2, 3]
    assert "Did you mean 'yes'" in results[2].error
    assert "tub=yes" in results[3].error
    for row in (0, 1, 4, 5):
        evidence = {name: state for name, state in CASES[row].items() if name != "id"}
        assert results[row].to_dict() == hb.explain(ASIA, evidence, **options).to_dict()


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("form", ["mappings", "generator", "polars", "pandas", "file"])
def test_each_row_gets_what_explain_gives_or_its_own_error(tmp_path, form, n_jobs):
    cases = {
        "mappings": lambda: CASES,
        "generator": lambda: iter(CASES),
        "polars": lambda: pl.DataFrame(CASES),
        "pandas": lambda: pytest.importorskip("pandas").DataFrame(CASES),
        "file": lambda: as_file(tmp_path),
    }[form]()
    assert_right(
        hb.explain_cases(ASIA, cases, identifiers="id", n_jobs=n_jobs, k=2, max_size=2), k=2, max_size=2
    )


def test_cases_run_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    import joblib

    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.Client(**options) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as stream:
            results = hb.explain_cases(ASIA, CASES, identifiers="id")
        assert stream.data
    assert_right(results)
    assert results[0].network is ASIA


def test_a_cell_that_names_a_state_is_that_state(tmp_path):
    path = as_file(tmp_path, "Pain felt,count,flag\nNone,3,TRUE\nNA,0.0,false\n,NA,\nna,,\n,1,\n")
    results = hb.explain_cases(ODD, path)
    assert [found.evidence for found in results[:3]] == [
        {"pain": "None", "count": "3", "flag": "True"},
        {"pain": "NA", "count": "0", "flag": "False"},
        {},
    ]
    assert list(results.errors) == [3, 4]


def test_capitals_in_a_cell_count_only_where_they_tell_states_apart():
    sign = hb.Node(
        "sign", ["mV", "MV", "off"], [[0.5, 0.2, 0.3]] * 2, parents=["cause"], state_labels=["", "", "Aus"]
    )
    cells = ["MV", "OFF", " aus", "mv"]
    results = hb.explain_cases(hb.Network([ODD["cause"], sign]), [{"sign": cell} for cell in cells])
    assert [found.evidence["sign"] for found in results[:3]] == ["MV", "off", "off"]
    assert list(results.errors) == [3]


def test_headers_may_differ_in_case_and_spacing(tmp_path):
    results = hb.explain_cases(ODD, as_file(tmp_path, "ID;PAIN_FELT;Count\n1;None;3\n"), identifiers="id")
    assert (results.identifiers, results[0].evidence) == ({"id": ["1"]}, {"pain": "None", "count": "3"})


def test_typed_columns_are_read_as_text():
    frame = pl.DataFrame({"count": [3, None, 0], "flag": [None, True, False], "id": [2**60 + 1, 2, 3]})
    results = hb.explain_cases(ODD, frame, identifiers=["id"])
    assert [found.evidence for found in results] == [
        {"count": "3"},
        {"flag": "True"},
        {"count": "0", "flag": "False"},
    ]
    assert results.identifiers["id"] == [str(2**60 + 1), "2", "3"]


def test_mappings_may_hold_likelihoods():
    cases = [{"xray": {"yes": 1, "no": weight}} for weight in (0.5, 0.25)]
    assert [found.evidence for found in hb.explain_cases(ASIA, cases)] == cases


def test_a_target_that_a_row_observes_is_left_out_of_that_row():
    results = hb.explain_cases(
        ASIA, [{"dysp": "yes", "bronc": "no"}, {"dysp": "yes"}], targets=iter(["lung", "bronc"])
    )
    assert [list(found.targets) for found in results] == [["lung"], ["lung", "bronc"]]


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (CASES, {}, "column 'id' is not a variable.*identifier"),
        ([{"dysp": "yes"}, {"xary": "yes"}], {}, "Did you mean 'xray'"),
        (CASES, {"identifiers": "idd"}, "no column 'idd'. Did you mean 'id'"),
        ([{"error": 1}], {"identifiers": "error"}, "their own column 'error'"),
        ([{"dysp": "yes", "dysp ": "no"}], {}, "More than one column"),
        ([["yes"]], {}, "Case 0 must map"),
        (
            [{"Serial": 1, "dysp": "no", "Date": 2, "Notes": 3}],
            {},
            "'Serial' is not.*Nor are 'Date', 'Notes'",
        ),
        ([], {"read_options": None}, "no option 'read_options'"),
        ([], {"k": 0}, "k must"),
        ([], {"target": "lung"}, "Did you mean 'targets'"),
        ([], {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_what_would_fail_every_row_is_refused_at_once(cases, options, message):
    with pytest.raises(InputError, match=message):
        hb.explain_cases(ASIA, cases, **options)


def test_batches_join_up_to_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(case_tables, "_BATCH_ROWS", 4)
    batches = list(explain_batches(ASIA, as_file(tmp_path), {}, identifiers="id"))
    whole = hb.explain_cases(ASIA, CASES, identifiers="id")
    assert [len(batch) for batch in batches] == [4, 2]
    assert pl.concat(batch.to_frame() for batch in batches).equals(whole.to_frame())
    assert_right(whole)


def test_wide_rows_are_not_all_read_ahead_to_count_them():
    frame = pl.DataFrame({"id": ["x" * 2**20]})
    unread = iter([frame] * 100)
    frames, total = case_tables._count_ahead(unread)
    assert total is None and unread.__length_hint__() > 60 and len(list(frames)) == 100
    assert case_tables._count_ahead(iter([frame] * 10))[1] == 10


def test_results_as_a_frame_as_json_and_as_text():
    results = hb.explain_cases(ASIA, CASES, identifiers="id", targets=["lung", "bronc"], max_size=1)
    frame = results.to_frame()
    assert frame["explanation"].to_list() == ["bronc=yes", None, None, None, None, "bronc=yes"]
    assert frame["if_something_is_wrong"].to_list() == [None, "lung=yes", None, None, None, None]
    assert frame["bayes_factor"][0] == pytest.approx(6.1391, abs=5e-5)
    assert frame["alternatives"][0] == "lung=yes (1.968)"
    assert frame["error"].is_null().to_list() == [True, True, False, False, True, True]
    assert hb.explain_cases(ASIA, [], identifiers="id").to_frame().schema == frame.schema
    assert json.loads(json.dumps(results.to_dicts(), allow_nan=False))[2]["identifiers"] == {"id": "typo"}
    headline, _, _, first, *_ = repr(results).splitlines()
    assert headline == "6 cases, 2 failed." and first.split() == ["0", "007", "6.139", "83.4%", "bronc=yes"]
    assert "&lt;b&gt;" in hb.explain_cases(ASIA, [{"id": "<b>"}], identifiers="id")._repr_html_()
