"""A row is read in the same way alone as among many, though short columns take fewer steps."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hornbeam.table.binning import Binner
from hornbeam.table.cells import MAX_TEXTS_IN_PYTHON
from hornbeam.table.columns import learn_table
from hornbeam.table.parsers import read_moments

WORDS = ["old", "New", "007", "é"]


def mixed(n_rows: int, words: list[str]) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "number": rng.normal(size=n_rows),
            "count": rng.integers(9, size=n_rows),
            "text": rng.choice(words, n_rows),
            "kind": pl.Series(rng.choice(words, n_rows), dtype=pl.Categorical),
            "grade": pl.Series(rng.choice(words, n_rows), dtype=pl.Enum(words[::-1])),
            "flag": rng.random(n_rows) < 0.5,
            "day": np.datetime64("1969-06-01") + rng.integers(999, size=n_rows),
        }
    )
    return frame.select(pl.when(pl.Series(rng.random(n_rows) > 0.2)).then(pl.col(c)) for c in frame.columns)


FORMS = {
    "polars": lambda frame: frame,
    "pandas": lambda frame: frame.to_pandas(),
    "records": lambda frame: frame.to_dicts(),
    "dates as text": lambda frame: frame.cast({"day": pl.String}).to_dicts(),
    "objects": lambda frame: pd.DataFrame(frame.to_dicts(), dtype=object),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_few_rows_get_the_codes_that_they_have_among_many(form):
    binner = Binner.learn(learn_table(mixed(500, WORDS)))
    many = mixed(MAX_TEXTS_IN_PYTHON + 1, [*WORDS, " old ", "NEW", "7", "e\u0301", "unseen", "NA", ""])
    expected = binner.transform(many).codes
    for word, code in {"007": 1, "7": 1, "NEW": 2, " old ": 3, "e\u0301": 4, "unseen": 0, "NA": 0}.items():
        assert set(expected[2, (many["text"] == word).fill_null(False).to_numpy()]) == {code}
    for rows in [*(slice(row, row + 1) for row in range(25)), slice(300)]:
        np.testing.assert_array_equal(binner.transform(FORMS[form](many[rows])).codes, expected[:, rows])


def test_iso_dates_are_read_alike_beside_other_spellings():
    texts = ["2024-02-29", "2023-02-29", "1000-01-01", "2999-12-31", "2024-13-01", "2024-00-10", None]
    alone, beside = (read_moments(pl.Series(texts + more)) for more in ([], ["3 May 2020"]))
    assert alone.equals(beside[:-1])
    assert alone.row(0) == (dt.datetime(2024, 2, 29),) * 2
    assert alone.row(1) == (None, None)
