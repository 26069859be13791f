import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning
from hornbeam.table.folds import neighbours_are_alike, split_counts
from hornbeam.table.row_values import (
    read_exposures,
    read_groups,
    read_times,
    read_weights,
    row_values,
    warn_if_misaligned,
)
from hornbeam.table.sources import open_source
from hornbeam.tablefile.given import open_table

SOURCE = open_source(
    pl.DataFrame({"size": [2.0, -1.0, 0.0, -3.0], "gap": [1, None, 1, 1], "site": ["b", None, "a ", "a"]})
)


def test_a_name_an_array_and_one_number_are_read_alike():
    source = open_source({"w": [2, 2, 2]})
    for given in "w", [2, 2, 2], pl.Series([2.0, 2.0, 2.0]), 2:
        assert read_weights(row_values(given, "weight", source)).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("reader", "given", "message"),
    [
        (read_weights, "size", r"It is negative in row 1 \(from 0\) and 1 other row\."),
        (read_weights, "gap", r"It is blank \(NaN\) in row 1 "),
        (read_weights, 0, "All weights are zero"),
        (read_weights, "site", "It must be numbers"),
        (read_weights, "sise", "Did you mean 'si"),
        (read_weights, [1, 2], "It has the shape .* each of the 4 rows"),
        (read_exposures, "size", "It is not positive in row 1 .* and 2 other rows"),
        (read_exposures, [1, 1, np.inf, 1], "It is infinite in row 2"),
        (read_times, "site", "numbers or dates"),
        (read_times, "gap", "It is blank in row 1"),
    ],
)
def test_refusals(reader, given, message):
    with pytest.raises(hb.HornbeamError, match=message):
        reader(row_values(given, "It", SOURCE))


def test_a_files_row_keeps_its_number_when_others_are_dropped(tmp_path):
    (tmp_path / "t.csv").write_text("size\n2\n-1\n0\n-3\n")
    values = row_values("size", "The weight", open_table(tmp_path / "t.csv")).take(np.array([0, 2, 3]))
    with pytest.raises(
        hb.HornbeamError, match=r"t\.csv, data row 4, column 'size': the weight is negative\."
    ):
        read_weights(values.take(np.array([1, 2])))


def test_groups_are_numbered_by_name_and_each_blank_stands_alone():
    codes, names = read_groups(row_values("site", "groups", SOURCE))
    assert (codes.tolist(), names) == ([1, 2, 0, 0], ("a", "b", None))


def test_counts_are_dealt_evenly_and_none_is_lost():
    counts = np.array([0, 1, 2.5, 100_000])
    pieces = split_counts(counts, 5, np.random.default_rng(0))
    assert pieces.sum(axis=1).tolist() == counts.tolist()
    # The standard deviation is 126, so a new seed fails less than once in 100,000.
    assert np.abs(pieces[3] - 20_000).max() < 640


def test_neighbours_are_alike_in_runs_and_seldom_by_chance():
    rng = np.random.default_rng(0)
    assert neighbours_are_alike(np.repeat(rng.normal(size=100), 5) + rng.normal(size=500))
    # 2.7 false alarms are expected. A new seed gives over 12 once in 100,000.
    assert sum(neighbours_are_alike(rng.normal(size=500)) for _ in range(2000)) <= 12


@pytest.mark.filterwarnings("error")
def test_only_the_same_index_in_another_order_gets_a_notice():
    frame = pd.DataFrame({"a": [3, 1, 2], "b": [1, 2, 3]}, index=[5, 6, 7])
    by_a = frame.sort_values("a")
    warn_if_misaligned(
        X=frame, y=frame["b"], weight=by_a["b"].reset_index(drop=True), groups=[1, 2], name="a"
    )
    with pytest.warns(HornbeamWarning, match="y and groups have the same index in different orders"):
        warn_if_misaligned(X=frame.to_numpy(), y=frame["b"], groups=by_a["b"])
    with pytest.warns(HornbeamWarning, match="The columns of X have"):
        warn_if_misaligned(X={"a": frame["a"], "b": by_a["b"]})
