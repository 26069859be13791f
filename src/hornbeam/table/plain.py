"""The fast path for columns of plain numbers, which hold most cells of most files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from hornbeam.table.patterns import GROUPED_BY_A_POINT, PADDED_DECIMAL
from hornbeam.table.words import BLANK_WORDS

_DIGITS_OF_A_CODE = 16  # A float cannot hold this many digits.
_MIN_OF_LENGTH = 10.0 ** np.arange(-1, _DIGITS_OF_A_CODE)  # the least number with each count of digits

CODE = f"^(?:0[0-9]+|[0-9]{{{_DIGITS_OF_A_CODE},}})$"
MAX_EXACT_WHOLE = 2.0**53  # Past this, floats skip whole numbers.

_CELLS_AT_ONCE = 250_000


class PlainColumn(NamedTuple):
    name: str
    values: pl.Series
    has_points: bool  # whether some cell shows that the point is the decimal mark


def plain_columns(columns: Iterable[tuple[str, pl.Series]]) -> Iterator[PlainColumn]:
    """Convert those named columns of text that can only be numbers, with a decimal point if any.

    A call into polars costs as much as a thousand cells, so short columns are joined and examined together.
    """
    possible = ((name, texts) for name, texts in columns if len(texts) and _may_be_number(texts[0]))
    for first in possible:
        n_others = max(0, _CELLS_AT_ONCE // len(first[1]) - 1)
        names, group = zip(first, *islice(possible, n_others), strict=True)
        yield from _plain_among(names, group)


def _may_be_number(cell: str | None) -> bool:
    try:
        float(cell or 0)
    except ValueError:
        return str(cell).lower() in BLANK_WORDS
    return True


def _are_bare_digits(values: np.ndarray, texts: pl.Series) -> np.ndarray:
    """Which columns of whole numbers have texts too short to hold a point or a leading zero."""
    sizes = np.fmax(np.abs(values), 1)
    lengths = texts.str.len_bytes().fill_null(0).to_numpy().reshape(values.shape) - (values < 0)
    is_brief = (lengths < _DIGITS_OF_A_CODE) & (sizes >= _MIN_OF_LENGTH.take(lengths, mode="clip"))
    return (is_brief | np.isnan(values)).all(axis=1)


def _plain_among(names: Sequence[str], group: Sequence[pl.Series]) -> Iterator[PlainColumn]:
    """The plain ones among equally long columns. The arrays here have a row for each column."""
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
    has_small_value = ((sizes > 0) & (sizes < 1)).any(axis=1)  # The point in 0.125 cannot group thousands.

    def count(pattern: str, needed: np.ndarray) -> np.ndarray:
        """How many numbers match the pattern, in each column where that is needed; elsewhere 0."""
        counts, chosen = np.zeros(len(group), dtype=int), np.flatnonzero(needed & is_numeric)
        if len(chosen):
            some = pl.concat([group[j] for j in chosen.tolist()], rechunk=False).alias("cells")
            matches = some.str.contains(pattern).fill_null(False).to_numpy().reshape(-1, n_rows)
            counts[chosen] = np.count_nonzero(matches & is_finite[chosen], axis=1)
        return counts

    is_bare = is_whole & _are_bare_digits(values, texts) if is_whole.any() else is_whole
    n_points = count(r"\.", ~has_small_value & ~is_bare)
    has_points = has_small_value | (n_points > count(GROUPED_BY_A_POINT, n_points > 0))
    is_clear = is_numeric & (has_points | (n_points == 0)) & (count(CODE, ~has_points & ~is_bare) == 0)
    for j in np.flatnonzero(is_clear).tolist():
        # If a column is padded with zeros to one width, its least number shows it.
        if has_points[j] and re.match(PADDED_DECIMAL, group[j][int(np.nanargmin(sizes[j]))]):
            continue
        typed = numbers.slice(j * n_rows, n_rows)
        typed = typed.fill_nan(None) if n_words[j] else typed
        typed = typed.cast(pl.Int64) if is_whole[j] else typed
        yield PlainColumn(names[j], typed.alias(group[j].name), bool(has_points[j]))
