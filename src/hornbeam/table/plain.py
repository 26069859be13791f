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
        yield from _plain_among(columns[start : start + step])


def _plain_among(group: Sequence[pl.Series]) -> Iterator[PlainColumn]:
    n_rows = len(group[0])
    texts = pl.concat(group, rechunk=True).alias("cells")
    numbers = texts.cast(pl.Float64, strict=False)
    values = numbers.to_numpy().reshape(len(group), n_rows)
    sizes = np.abs(values)
    n_numbers = np.isfinite(values).sum(axis=1)
    is_numeric = (n_numbers > 0) & (n_numbers == [column.count() for column in group])
    is_whole = ~((values > np.floor(values)) | (sizes >= 2.0**53)).any(axis=1)
    has_small_value = ((sizes > 0) & (sizes < 1)).any(axis=1)  # As in 0.125, where no point groups thousands.

    def count(pattern: str, needed: np.ndarray) -> np.ndarray:
        if not (needed & is_numeric).any():
            return np.zeros(len(group), dtype=int)
        return (
            texts.str.contains(pattern).fill_null(False).to_numpy().reshape(values.shape).sum(axis=1) * needed
        )

    n_points = count(r"\.", ~has_small_value)
    has_points = has_small_value | (n_points > count(GROUPED_BY_A_POINT, n_points > 0))
    is_clear = is_numeric & (has_points | (n_points == 0)) & (count(CODE, ~has_points) == 0)
    for j in np.flatnonzero(is_clear).tolist():
        typed = numbers.slice(j * n_rows, n_rows).cast(pl.Int64 if is_whole[j] else pl.Float64)
        yield PlainColumn(typed.alias(group[j].name), bool(has_points[j]))
