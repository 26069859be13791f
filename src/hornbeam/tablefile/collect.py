"""A whole file's columns, holding as little of its text as possible."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import polars as pl

from hornbeam.errors import InputError, LimitError
from hornbeam.tablefile.opening import RowBatch, TableFile
from hornbeam.tablefile.plain import PlainColumn, join_plain, plain_columns

MAX_CELLS = 1_000_000_000


class Collected(NamedTuple):
    """A file's columns: those of plain numbers in `plain`, and the others' cells in `rest`."""

    plain: dict[str, PlainColumn]
    rest: RowBatch


def collect(
    file: TableFile,
    batches: Iterable[RowBatch],
    names: list[str],
    maybe_plain: Collection[str],
    reopen: Callable[[], TableFile],
) -> Collected:
    """Read the named columns. Those in `maybe_plain` become numbers batch by batch, for as long as they can.

    One that stops being plain must be judged as a whole, so its text is then read a second time.
    """
    numbers: dict[str, list[PlainColumn]] = {name: [] for name in maybe_plain}
    texts: dict[str, list[pl.Series]] = {name: [] for name in names if name not in numbers}
    lost, lines, n_cells = [], [], 0
    for rows in batches:
        lines.append(rows.lines)
        n_cells += rows.cells.height * rows.cells.width
        if n_cells > MAX_CELLS:
            raise LimitError(
                f"{file.name}: has more cells than the limit of {MAX_CELLS:,} for a whole table."
            )
        cells = {column.name: column for column in rows.cells}
        plain = {part.values.name: part for part in plain_columns([cells[name] for name in numbers])}
        for name in list(numbers):
            if name in plain:
                numbers[name].append(plain[name])
            elif numbers[name] and not cells[name].count():
                numbers[name].append(PlainColumn(cells[name].cast(pl.Int64), has_points=False))
            elif numbers.pop(name):
                lost.append(name)
            else:
                texts[name] = []
        for name, parts in texts.items():
            parts.append(cells[name])
    columns = {name: pl.concat(parts, rechunk=False) for name, parts in texts.items()}
    if lost:
        again = pl.concat([rows.cells.select(lost) for rows in reopen().batches])
        if again.height != sum(map(len, lines)):
            raise InputError(f"{file.name}: changed while it was being read.")
        columns |= again.to_dict()
    rest = RowBatch(pl.DataFrame([columns[name] for name in names if name in columns]), pl.concat(lines))
    return Collected({name: join_plain(parts) for name, parts in numbers.items()}, rest)
