import polars as pl
import pytest

from hornbeam.errors import InputError
from hornbeam.table.frames import make_frame


def test_both_backends_hold_the_same_cells():
    columns = {"n": [1, 2.5], "text": ["a", "b"], "parts": [["x"], []]}
    assert make_frame(columns).to_dict(as_series=False) == columns
    assert make_frame(columns, backend="pandas").to_dict("list") == columns


def test_an_empty_frame_keeps_its_types():
    assert make_frame({"a": [], "b": []}, dtypes={"a": str, "b": float}).dtypes == [pl.String, pl.Float64]


def test_an_unknown_backend_is_refused():
    with pytest.raises(InputError, match="Did you mean 'pandas'"):
        make_frame({"a": [1]}, backend="panda")
