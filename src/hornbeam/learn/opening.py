"""Opening the table that a network is learnt from, and reading its weights."""

from collections.abc import Collection
from typing import Any

import numpy as np

from hornbeam.checks import one_of
from hornbeam.display import counted
from hornbeam.errors import InputError, LimitError, warn
from hornbeam.files import FilePath, display_name
from hornbeam.table.frequencies import weights_are_counts
from hornbeam.table.row_values import read_weights, row_values
from hornbeam.table.sources import FileFacts, Source, open_source
from hornbeam.table.spelling import Spelling
from hornbeam.tablefile.given import is_path, open_table
from hornbeam.tablefile.options import ReadOptions

MAX_CELLS = 2 * 10**8

_MAX_TOTAL_WEIGHT = 1e12


def open_past_cases(
    table: Any, options: ReadOptions | None = None, *, exclude: Collection[str] = (), for_network: bool
) -> Source:
    """Open a frame or a file. For a given network a file is read as text, since its states tell the types."""
    if for_network and is_path(table):
        source = _open_as_text(table, options)
    else:
        source = open_table(table, options, exclude=exclude)
    if not source.named:
        raise InputError("The table needs column names: give a frame, a dict of columns or a file's path.")
    if not source.n_rows:
        raise InputError("The table has no rows.")
    _check_size(source.n_rows * len(source.names))
    return source


def cases_and_weights(
    source: Source, weight: Any, kind: Any, exclude: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number of cases and its weight, from a column's name, a number for each row, or None.

    With relative weights each row is one case, and the weights are scaled to Kish's effective number of rows.
    """
    kind = one_of("weights", kind, ("auto", "counts", "relative"))
    if weight is None:
        ones = np.ones(source.n_rows)
        return ones, ones
    # A learnt network is scored later, when the user's array may have changed.
    weights = read_weights(row_values(weight, "weight", source)).copy()
    are_whole = not np.any(weights % 1)
    if kind == "counts" and not are_whole:
        raise InputError(
            f"Counts must be whole numbers, but one weight is {weights[(weights % 1).argmax()]:g}."
        )
    left_out = source.select(exclude) | ({weight} if isinstance(weight, str) else set())
    columns = (source.cells(name) for name in source.names if name not in left_out)
    if not weights_are_counts(kind, weights, None, columns):
        if kind == "auto" and are_whole and weights.max() > 1:
            warn(
                f"The weights are taken as relative, like a survey's, for {counted(source.n_rows, 'case')}. "
                f"If they count {weights.sum():,.0f} cases, pass weights='counts' (--weights counts)."
            )
        shares = weights / weights.max()
        return (weights > 0).astype(np.float64), shares * (shares.sum() / np.sum(shares**2))
    if weights.sum() > _MAX_TOTAL_WEIGHT:
        raise InputError(
            f"The weights count cases, and they add up to {weights.sum():.3g}. That must be from 1 to "
            f"{_MAX_TOTAL_WEIGHT:g}."
        )
    return weights, weights


def _open_as_text(path: FilePath, options: ReadOptions | None) -> Source:
    import polars as pl

    from hornbeam.tablefile.reading import read_text_batches

    batches, n_cells = [], 0
    for batch in read_text_batches(path, options):
        batches.append(batch)
        n_cells += batch.height * batch.width
        _check_size(n_cells)
    source = open_source(pl.concat(batches))
    spelling = Spelling(notation=options.decimal if options else None)
    source.file = FileFacts(display_name(path), spellings=dict.fromkeys(source.names, spelling))
    return source


def _check_size(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise LimitError(f"The table has over {MAX_CELLS:,} cells, too many to hold. Learn from a sample.")
