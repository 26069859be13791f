"""The quick way through columns of plain numbers, which is what most cells of most files are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

CODE = "^(?:0[0-9]+|[0-9]{16,})$"  # Zeros in front, or more digits than a float holds.
GROUPED_BY_A_POINT = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"

_CELLS_AT_ONCE = 500_000


class PlainColumn(NamedTuple):
    values: pl.Series
    has_points: bool


def plain_columns(columns: Sequence[pl.Series]) -> Iterator[PlainColumn]:
    """Those columns of text that can be read in only one way: as numbers, with a decimal point if any.

    A call into polars costs as much as a thousand cells, so short columns are examined end to end.
    """
    n_rows = len(columns[0]) if columns else 0
    step = max(1, _CELLS_AT_ONCE // max(1, n_rows))
    for start in range(0, len(columns) if n_rows else 0, step):
        group = columns[start : start + step]
        texts, shape = pl.concat(group, rechunk=True).alias("cells"), (len(group), n_rows)
        numbers = texts.cast(pl.Float64, strict=False)
        values = numbers.to_numpy().reshape(shape)
        n_points, n_grouped, n_codes = (
            texts.str.contains(pattern).fill_null(False).to_numpy().reshape(shape).sum(axis=1)
            for pattern in (r"\.", GROUPED_BY_A_POINT, CODE)
        )
        n_numbers = np.isfinite(values).sum(axis=1)
        is_whole = (np.isnan(values) | ((values == np.floor(values)) & (np.abs(values) < 2.0**53))).all(
            axis=1
        )
        for j, column in enumerate(group):
            is_clear = n_codes[j] == 0 and (n_points[j] == 0 or n_points[j] > n_grouped[j])
            if is_clear and 0 < n_numbers[j] == n_rows - column.null_count():
                typed = numbers.slice(j * n_rows, n_rows).cast(pl.Int64 if is_whole[j] else pl.Float64)
                yield PlainColumn(typed.alias(column.name), bool(n_points[j]))
