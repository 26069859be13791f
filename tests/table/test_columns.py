import datetime as dt
import json
import subprocess
import sys
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.table import columns
from hornbeam.table.columns import Schema, learn_table

pytestmark = pytest.mark.filterwarnings("error::hornbeam.errors.HornbeamWarning")

MIXED = {
    "size": [1.5, None, 3.0],
    "city": ["Oslo", "Bern", None],
    "open": [True, None, False],
    "day": [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)],
    "at": [dt.datetime(1970, 1, 1, 1), dt.datetime(1970, 1, 2), None],
    "clock": [dt.time(0, 1), None, dt.time(1, 0)],
    "took": [dt.timedelta(seconds=5), dt.timedelta(days=1), None],
}
ROWS = list(zip(*MIXED.values(), strict=True))
FORMS = {
    "mapping": lambda: MIXED,
    "records": lambda: [dict(zip(MIXED, row, strict=True)) for row in ROWS],
    "rows": lambda: ROWS,
    "objects": lambda: np.array(ROWS, dtype=object),
    "polars": lambda: pl.DataFrame(MIXED),
    "lazy": lambda: pl.LazyFrame(MIXED),
    "arrow": lambda: pl.DataFrame(MIXED).to_arrow(),
    "pandas": lambda: pd.DataFrame(MIXED),
    "nullable": lambda: pd.DataFrame(MIXED).convert_dtypes(),
    "arrow-backed": lambda: pl.DataFrame(MIXED).to_pandas(use_pyarrow_extension_array=True),
    "categorical": lambda: pd.DataFrame(MIXED).astype(
        {"city": pd.CategoricalDtype(["Rome", "Oslo", "Bern"])}
    ),
    "enum": lambda: pl.DataFrame(MIXED).cast({"city": pl.Enum(["Rome", "Oslo", "Bern"])}),
}


def decoded(table):
    return [[c.to_python(value) for value in table.values(j)] for j, c in enumerate(table.schema.columns)]


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_input_gives_the_same_typed_columns(form):
    table = learn_table(FORMS[form]())
    kinds = [column.kind for column in table.schema.columns]
    assert kinds == ["number", "category", "category", "date", "datetime", "time", "duration"]
    assert table.schema.columns[1].levels == ("Bern", "Oslo")
    assert decoded(table) == list(MIXED.values())
    np.testing.assert_array_equal(table.values(3), [86_400, np.nan, -86_400])


def test_columns_are_found_by_name_whatever_else_changes():
    stored = json.loads(json.dumps(learn_table(pl.DataFrame(MIXED)).schema.to_json()))
    later = pd.DataFrame({"extra": [{}, {}, {}], **dict(reversed(MIXED.items()))})
    assert decoded(Schema.from_json(stored).read(later)) == list(MIXED.values())


@pytest.mark.parametrize(
    ("fitted", "later", "expected"),
    [
        (["007", "12", "A", "B"], [7, 12, 5], ["007", "12", None]),
        (["007", "12", "A", "B"], [7.0, np.nan], ["007", None]),
        (["007", "12", "A", "B"], ["7", " 12 ", "8"], ["007", "12", None]),
        (pd.Categorical([10, 20]), ["20", "10.0", "x"], [20, 10, None]),
        (pd.Categorical([0.1, 0.2]), np.float32([0.2, 0.1]), [0.2, 0.1]),
        ([True, False], ["TRUE", "false"], [True, False]),
        ([True, False], [0, 1], [False, True]),
        (["True", "No", "Maybe"], [True], ["True"]),
        (["Zürich", "Bern"], ["Zu\u0308rich"], ["Zürich"]),
        (["a", "b"], [np.nan, np.nan], [None, None]),
        ([np.nan, np.nan], ["a"], [None]),
        ([1.5, 2.5], ["3", " ", "NA"], [3.0, None, None]),
        ([Decimal("1.5")], [True], [1.0]),
        ([dt.date(2024, 1, 1)], ["2024-03-01"], [dt.date(2024, 3, 1)]),
    ],
)
def test_a_column_keeps_its_type_however_it_arrives_later(fitted, later, expected):
    schema = learn_table(pd.DataFrame({"x": fitted})).schema
    assert decoded(schema.read(pd.DataFrame({"x": later}))) == [expected]


def test_an_unseen_level_has_a_blanks_code_but_is_not_blank():
    table = learn_table({"x": ["a", "b"]}).schema.read({"x": ["b", "new", None, " "]})
    assert table.values("x").tolist() == [2, 0, 0, 0]
    assert table.blanks("x").tolist() == [False, False, True, True]


def test_time_zones_compare_as_instants():
    moments = pd.to_datetime(["2024-06-01 12:30"]).tz_localize("Europe/Paris")
    for frame in (pd.DataFrame({"t": moments}), pl.from_pandas(pd.DataFrame({"t": moments}))):
        assert decoded(learn_table(frame)) == [[dt.datetime(2024, 6, 1, 10, 30)]]


@pytest.mark.parametrize("chosen", [["b"], "b", [1], [-1], [False, True], np.array([1])])
def test_integer_codes_can_be_named_as_categories(chosen):
    table = learn_table({"a": [1, 2, 3], "b": [30, np.nan, 10]}, categorical_features=chosen)
    assert [column.levels for column in table.schema.columns] == [(), (10, 30)]
    assert table.values("b").tolist() == [2, 0, 1]


def test_the_rarest_of_too_many_levels_become_blanks(monkeypatch):
    monkeypatch.setattr(columns, "MAX_LEVELS", 2)
    with pytest.warns(HornbeamWarning, match="3 levels"):
        assert learn_table({"x": list("aacbc")}).values(0).tolist() == [1, 1, 2, 0, 2]


def test_identifiers_are_left_out_but_distinct_measurements_are_not():
    data = {"name": [f"n{i}" for i in range(30)], "CustomerID": range(30), "paid": range(30)}
    with pytest.warns(HornbeamWarning, match="left out") as caught:
        schema = learn_table(data).schema
    assert len(caught) == 2
    assert decoded(schema.read({"paid": [4]})) == [[4.0]]
    assert len(learn_table(data, categorical_features=["name", "CustomerID"]).schema.columns) == 3


def test_levels_of_one_or_two_rows_can_become_blanks():
    data = {"note": ["late", "broken"] * 3 + [f"note {n}" for n in range(30)] * 2}
    assert decoded(table := learn_table(data)) == [data["note"]]
    with pytest.warns(HornbeamWarning, match="30 values that occur only once or twice"):
        assert decoded(table.without_rare_levels(None)) == [["late", "broken"] * 3 + [None] * 60]
    counted = learn_table({"x": ["a", "b", "b", "b"]}).without_rare_levels(np.array([3, 1, 0, 1]))
    assert decoded(counted) == [["a", None, None, None]]


def test_a_level_is_matched_in_other_capitals_unless_that_is_ambiguous():
    with pytest.warns(HornbeamWarning, match="both 'AA' and 'aa'"):
        schema = learn_table({"x": ["New York", "aa", "AA"]}).schema
    assert decoded(schema.read({"x": ["NEW  YORK", "new york ", "Aa", "AA"]})) == [
        ["New York"] * 2 + [None, "AA"]
    ]


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_one_record_is_a_table_of_one_row(kind):
    schema = learn_table({"size": [1.5, 2], "town": ["Bern", "Oslo"]}).schema
    assert decoded(schema.read(kind({"id": 7, "note": "", "town": "Oslo", "size": None}))) == [
        [None],
        ["Oslo"],
    ]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dok", "lil"])
def test_a_sparse_matrix_reads_as_its_dense_copy(form):
    dense = np.random.default_rng(0).poisson(0.5, (9, 4)).astype(float)
    schema = learn_table(sparse := scipy.sparse.coo_matrix(dense).asformat(form)).schema
    assert decoded(schema.read(sparse)) == dense.T.tolist()


def test_numbers_held_as_text_are_numbers_unless_they_look_like_codes():
    with pytest.warns(HornbeamWarning, match="read as numbers"):
        assert decoded(learn_table({"x": ["1.5", " ", "2"]})) == [[1.5, None, 2]]
        assert decoded(learn_table({"x": [str(n) for n in range(21)] * 2})) == [list(range(21)) * 2]
    postcodes = [f"{code:05}" for code in range(9_990, 10_090)] * 2
    for codes in (["1", "2", "NA"], pd.Categorical(["1.5", "2", "3"]), postcodes):
        assert learn_table({"x": codes}).schema.columns[0].kind == "category"


def test_the_words_for_a_blank_are_blanks_unless_the_column_is_categorical():
    table = learn_table({"x": ["Na", "Cl", "NA", "?"]})
    assert decoded(table) == [["Na", "Cl", None, None]]
    assert table.blanks("x").tolist() == [False, False, True, True]
    table = learn_table({"x": ["Na", "NA"]}, categorical_features="x")
    assert decoded(table) == [["Na", "NA"]] and not table.blanks("x").any()


def test_numbers_among_text_are_not_parsed_again():
    with pytest.warns(HornbeamWarning, match="read as numbers"):
        assert decoded(learn_table({"x": [1.234, "2,5", "1.250", 7]})) == [[1.234, 2.5, 1250, 7]]


@pytest.mark.parametrize("spelling", [[], {"notation": ";", "unit": None, "blanks": []}, {"notation": ","}])
def test_a_damaged_spelling_is_refused(spelling):
    stored = learn_table({"x": [1]}).schema.to_json() | {"spellings": {"x": spelling}}
    with pytest.raises(InputError, match="damaged"):
        Schema.from_json(stored)


def test_an_odd_cell_neither_refuses_nor_makes_a_category():
    with pytest.warns(HornbeamWarning) as caught:
        assert decoded(learn_table(pd.DataFrame({"x": [*range(40), "4O"]}))) == [[*range(40), None]]
        assert decoded(learn_table({"x": ["1", "2"] * 20 + ["3+"]})) == [[1, 2] * 20 + [3]]
    assert "'4O' in row 40" in str(caught[0].message) and "'3+' in row 40" in str(caught[2].message)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.ones(3), "Reshape your data"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.array([[{}, 1]]), "argument must be .* string.* number"),
        ([[1, 2], [3]], "equally long"),
        ({"a": [1], "b": [1, 2]}, "'b' has 2 rows"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "More than one column"),
        ("data.csv", "read_table"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        learn_table(data)


def test_later_tables_that_do_not_fit_are_refused():
    schema = learn_table({"area": [1.0], "rooms": [2]}).schema
    with pytest.raises(InputError, match=r"no column 'rooms'.*Did you mean 'Rooms'"):
        schema.read({"area": [1], "Rooms": [1]})
    with pytest.raises(InputError, match="X has 1 features, but Forest is expecting 2 features as input"):
        schema.read([[1]], owner="Forest")
    with pytest.raises(InputError, match=r"'area': row 1 .* 'big', which is not a number"):
        schema.read({"area": ["1", "big"], "rooms": [1, 1]}).values("area")
    with pytest.raises(InputError, match="holds dates, where numbers"):
        schema.read({"area": [dt.date(2024, 1, 1)], "rooms": [1]}).values("area")
    with pytest.warns(HornbeamWarning, match="no column names"):
        assert decoded(schema.read([[3, 4]])) == [[3], [4]]


def test_pandas_needs_no_pyarrow_and_nothing_needs_scikit_learn():
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["sklearn"] = None
import pandas as pd
from hornbeam.table.columns import learn_table
from hornbeam.table.frames import make_frame
frame = make_frame({"a": ["x", None, "y"], "b": [1, None, 2]}, backend="pandas")
print(learn_table(frame.assign(c=pd.Categorical(frame.a))).values("c").tolist())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=1800)
    assert done.stdout == "[1, 0, 2]\n", done.stderr


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["1998 Q1", "1998Q2", "1998-q3", "Q4 1998"], [(1, 1), (4, 1), (7, 1), (10, 1)]),
        (["1998 Q2", "1998 Q2"], [(4, 1), (4, 1)]),
        (["1998 H1", "1998-H2"], [(1, 1), (7, 1)]),
        (["1998 Jan", "1998 Feb", "1998-Mar"], [(1, 1), (2, 1), (3, 1)]),
        (["01/1998", "11-1998", "1998/03", "1998M04", "1998m5"], [(1, 1), (11, 1), (3, 1), (4, 1), (5, 1)]),
        (["1998 W02", "1998-W10", "1998w3"], [(1, 5), (3, 2), (1, 12)]),
    ],
)
def test_a_period_is_read_as_its_first_day(texts, days):
    expected = [dt.date(1998, *day) for day in days]
    with pytest.warns(HornbeamWarning, match="read as dates"):
        table = learn_table({"when": texts})
    assert decoded(table) == [expected]
    assert decoded(table.schema.read({"when": texts[-1:]})) == [expected[-1:]]


@pytest.mark.parametrize("texts", [["Q1", "Q2"], ["1998 Ford", "2001 Fiat"], ["1/2000", "1/2500"]])
def test_text_that_only_resembles_a_period_stays_a_category(texts):
    assert decoded(learn_table({"x": texts})) == [texts]


@pytest.mark.parametrize(
    "name",
    [
        "userId",
        "store_id",
        "userid",
        "zip",
        "item_no",
        "ProductCode",
        "Store",
        "empno",
        "idUser",
        "candidate_id",
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("blanks", [[], [None]])
def test_repeated_integer_identifiers_are_categories(name, frame, blanks):
    values = [7, 1, 400] * 10 + blanks
    with pytest.warns(HornbeamWarning, match=f"{name}.* it is a category"):
        table = learn_table(frame({name: values, "paid": values}))
    assert [column.kind for column in table.schema.columns] == ["category", "number"]
    assert decoded(table)[0] == values


def test_floats_and_numbered_periods_stay_numbers():
    frame = pl.DataFrame({"id": [7.0, 1.0, 400.0, None] * 10, "week_id": [1, 2, 3, 4] * 10})
    assert [column.kind for column in learn_table(frame).schema.columns] == ["number", "number"]


@pytest.mark.parametrize(
    "name",
    [
        "year",
        "rating",
        "school",
        "store_count",
        "item_price",
        "fiscal_year_id",
        "OrderDateKey",
        "linesOfCode",
    ],
)
def test_a_year_a_count_a_rating_and_a_price_stay_numbers(name):
    assert learn_table({name: [7, 1, 400] * 10}).schema.columns[0].kind == "number"


def test_free_text_is_called_so():
    notes = [f"the customer rang {n} times" for n in range(40)]
    with pytest.warns(HornbeamWarning, match="'note' is left out: it is free text"):
        learn_table({"note": notes, "x": range(40)})
    with pytest.warns(HornbeamWarning, match="It is free text"):
        learn_table({"note": notes * 2}).without_rare_levels(None)


def test_a_value_that_stands_for_many_cases_is_no_identifier():
    data = {"town": [f"t{n}" for n in range(40)]}
    assert len(learn_table(data, mean_copies=200).schema.columns[0].levels) == 40


def test_eight_digits_under_a_dates_name_are_dates():
    table = learn_table(
        {"order_date": [20231231, 20240229, None], "date_code": [20230229] * 3, "n": [20240101] * 3}
    )
    assert [column.kind for column in table.schema.columns] == ["date", "number", "number"]
    assert [str(day) for day in decoded(table)[0]] == ["2023-12-31", "2024-02-29", "None"]
    for later in 20240229, "20240229", "2024-02-29":
        with warnings.catch_warnings(action="ignore"):
            values = table.schema.read({"order_date": [later], "date_code": [1], "n": [1]}).values(0)
        assert values == table.values(0)[1]
