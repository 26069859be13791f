"""The quick way through columns of plain numbers, which is what most cells of most files are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.table.parsers import GROUPED_BY_A_POINT
from hornbeam.table.words import BLANK_WORDS

_DIGITS_OF_A_CODE = 16  # More than a float holds.
_MIN_OF_LENGTH = 10.0 ** np.arange(-1, _DIGITS_OF_A_CODE)

CODE = f"^(?:0[0-9]+|[0-9]{{{_DIGITS_OF_A_CODE},}})$"
MAX_EXACT_WHOLE = 2.0**53  # Past it, floats skip whole numbers.

_CELLS_AT_ONCE = 250_000


class PlainColumn(NamedTuple):
    values: pl.Series
    has_points: bool


def plain_columns(columns: Iterable[pl.Series]) -> Iterator[PlainColumn]:
    """Those columns of text that can be read in only one way: as numbers, with a decimal point if any.

    A call into polars costs as much as a thousand cells, so short columns are examined end to end.
    """
    possible = (column for column in columns if len(column) and _may_be_number(column[0]))
    for first in possible:
        yield from _plain_among([first, *islice(possible, max(0, _CELLS_AT_ONCE // len(first) - 1))])


def _may_be_number(cell: str | None) -> bool:
    return cell is None or cell[-1] in "0123456789." or cell.lower() in BLANK_WORDS


def _are_bare_digits(values: np.ndarray, texts: pl.Series) -> np.ndarray:
    """Which rows of whole `values` are written so briefly that they have no room for points or zeros."""
    sizes = np.fmax(np.abs(values), 1)
    lengths = texts.str.len_bytes().fill_null(0).to_numpy().reshape(values.shape) - (values < 0)
    is_brief = (lengths < _DIGITS_OF_A_CODE) & (sizes >= _MIN_OF_LENGTH.take(lengths, mode="clip"))
    return (is_brief | np.isnan(values)).all(axis=1)


def _plain_among(group: Sequence[pl.Series]) -> Iterator[PlainColumn]:
    n_rows = len(group[0])
    texts = pl.concat(group, rechunk=False).alias("cells")
    numbers = texts.cast(pl.Float64, strict=False).rechunk()
    values = numbers.to_numpy().reshape(len(group), n_rows)
    sizes = np.abs(values)
    is_finite = np.isfinite(values)
    n_numbers = np.count_nonzero(is_finite, axis=1)
    n_words = np.array([column.count() for column in group]) - n_numbers
    is_numeric = n_numbers > 0
    for j in np.flatnonzero(is_numeric & (n_words > 0)).tolist():
        words = group[j].filter(~is_finite[j]).drop_nulls().unique()
        is_numeric[j] = words.str.to_lowercase().is_in(list(BLANK_WORDS)).all()
    is_whole = ~((values > np.floor(values)) | (sizes >= MAX_EXACT_WHOLE)).any(axis=1)
    has_small_value = ((sizes > 0) & (sizes < 1)).any(axis=1)  # As in 0.125, where no point groups thousands.

    def count(pattern: str, needed: np.ndarray) -> np.ndarray:
        if not (needed & is_numeric).any():
            return np.zeros(len(group), dtype=int)
        matches = texts.str.contains(pattern).fill_null(False).to_numpy().reshape(values.shape)
        return np.count_nonzero(matches & is_finite, axis=1) * needed

    is_bare = is_whole & _are_bare_digits(values, texts) if is_whole.any() else is_whole
    n_points = count(r"\.", ~has_small_value & ~is_bare)
    has_points = has_small_value | (n_points > count(GROUPED_BY_A_POINT, n_points > 0))
    is_clear = is_numeric & (has_points | (n_points == 0)) & (count(CODE, ~has_points & ~is_bare) == 0)
    for j in np.flatnonzero(is_clear).tolist():
        typed = numbers.slice(j * n_rows, n_rows)
        typed = typed.fill_nan(None) if n_words[j] else typed
        typed = typed.cast(pl.Int64) if is_whole[j] else typed
        yield PlainColumn(typed.alias(group[j].name), bool(has_points[j]))
