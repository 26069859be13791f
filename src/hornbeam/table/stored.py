"""Columns that are fetched one at a time, so that a table may be larger than memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import polars as pl

Fetch = Callable[[], "pl.Series"]  # gives a column, perhaps from disk
Keep = Callable[["pl.Series"], Fetch]  # puts a column away


def held(column: "pl.Series") -> Fetch:
    """Keep a column in memory."""
    return lambda: column


@dataclass(frozen=True)
class StoredFrame:
    """Its names are those of a polars frame."""

    fetch: Mapping[str, Fetch]
    height: int

    @classmethod
    def of(cls, frame: "pl.DataFrame") -> Self:
        return cls({column.name: held(column) for column in frame}, frame.height)

    @property
    def columns(self) -> list[str]:
        return list(self.fetch)

    @property
    def width(self) -> int:
        return len(self.fetch)

    def __getitem__(self, name: str) -> "pl.Series":
        return self.fetch[name]()

    def drop(self, names: Iterable[str]) -> "StoredFrame":
        dropped = set(names)
        return StoredFrame(
            {name: own for name, own in self.fetch.items() if name not in dropped}, self.height
        )

    def filter(self, mask: "pl.Series") -> "StoredFrame":
        def filtered(own: Fetch) -> Fetch:
            return lambda: own().filter(mask)

        return StoredFrame({name: filtered(own) for name, own in self.fetch.items()}, int(mask.sum()))
