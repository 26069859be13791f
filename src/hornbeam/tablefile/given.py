"""Open a table as the user has it. Every job that learns from a table starts here."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from hornbeam.errors import warn
from hornbeam.table.sources import Source, open_source
from hornbeam.tablefile.options import ReadOptions


def is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)


def is_table(value: Any) -> bool:
    """Whether a value is a file, a frame or a mapping of columns, as against a mapping of single values."""
    if isinstance(value, Mapping):
        return bool(value) and all(isinstance(column, list | tuple) for column in value.values())
    return is_path(value) or hasattr(value, "columns")


def open_table(table: Any, options: ReadOptions | None = None, *, exclude: Collection[str] = ()) -> Source:
    """Open a frame, a mapping of columns, an array or a table file. An open table is returned as it is.

    A file is read with `options`, and its notices are given as warnings. If it is large, its columns wait on
    disk. Its columns in `exclude` are never read, so they cannot cause a refusal.
    """
    if not is_path(table):
        return open_source(table)
    from hornbeam.tablefile.reading import load_table  # An array needs no polars.

    options = options or ReadOptions(caller="python")
    loaded = load_table(table, options, exclude=exclude, may_spill=True)
    for notice in loaded.notices:
        warn(notice)
    return loaded.source.with_file_categories(unless=options.types)
