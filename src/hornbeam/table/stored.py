"""Columns that are fetched one at a time, so that a table may be larger than memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

Fetch = Callable[[], "pl.Series"]  # gives a column, perhaps from disk
Keep = Callable[["pl.Series"], Fetch]  # puts a column away


def held(column: "pl.Series") -> Fetch:
    """Keep a column in memory."""
    return lambda: column
