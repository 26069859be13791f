"""Binning: each feature becomes small whole numbers once, and the forests see nothing else."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.errors import InputError
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_on_threads, worker_count
from hornbeam.table.cells import SECONDS_PER_DAY, in_blocks
from hornbeam.table.codes import Binned, assign_codes
from hornbeam.table.columns import Column, Schema, Table
from hornbeam.table.edges import middle_edges, quantile_gaps, sorted_values

MAX_VALUE_BINS = 255

_BLOCK_ROWS = 1 << 14
_CELLS_PER_THREAD = 100_000  # Fewer cells take less time than starting a thread does.
_COLUMNS_PER_THREAD = 6  # Each thread holds a column of floats, which weighs as much as 8 columns of codes.
_MAX_SHARE_OF_A_VALUE = Fraction(4, MAX_VALUE_BINS)
# The quantiles are denser in the tails, where even ones lump very different values together.
_EDGE_QUANTILES = (1 - np.cos(np.pi * np.arange(1, MAX_VALUE_BINS) / MAX_VALUE_BINS)) / 2
_LARGEST = np.finfo(np.float64).max
# Databases write "no end yet" as a date such as 2999-12-31 or 9999-12-31, in seconds here.
_LAST_REAL_DATE, FIRST_PLACEHOLDER = np.array(["2200", "2999"], "datetime64[s]").astype(np.float64).tolist()
_DATE_PARTS = ("month", "day of month", "weekday")
_PARTS = {"date": _DATE_PARTS, "datetime": (*_DATE_PARTS, "hour")}


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree can split on: a column, or a calendar `part` of one.

    An ordered feature has `code <= c` exactly where `value <= edges[c - 1]`, blanks apart.
    """

    column: Column
    column_index: int  # its column's position in `Schema.columns`
    part: str | None  # such as "month"; None for the column itself
    edges: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.column.name} ({self.part})" if self.part else self.column.name

    @cached_property
    def is_category(self) -> bool:
        return self.column.kind == "category"

    @property
    def n_bins(self) -> int:
        return len(self.column.levels) + 1 if self.is_category else len(self.edges) + 2

    @property
    def is_wide(self) -> bool:
        """Whether its codes need two bytes."""
        return self.n_bins > MAX_VALUE_BINS + 1

    @cached_property
    def span(self) -> tuple[float, float]:
        """The first and the last of `bin_middles`."""
        middles = self.bin_middles()
        return middles[0], middles[-1]

    def bin_middles(self) -> np.ndarray:
        """A value in each bin of a feature with edges. The open bins are as wide as their neighbours."""
        edges = self.edges / 4  # A quarter of each, so that no sum overflows.
        widths = np.diff(edges)[[0, -1]] if len(edges) > 1 else np.full(2, max(0.25, abs(edges[0]) * 1e-12))
        bounds = np.concatenate([[edges[0] - widths[0]], edges, [edges[-1] + widths[1]]])
        return 4 * np.clip(bounds[:-1] / 2 + bounds[1:] / 2, -_LARGEST / 4, _LARGEST / 4)


@dataclass(frozen=True, eq=False)
class Binner:
    """A schema and the bins of its features. Those are in column order, with the wide categories last."""

    schema: Schema
    features: tuple[Feature, ...]

    @classmethod
    def learn(
        cls, table: Table, *, min_rows: int = 1, copies: np.ndarray | None = None, n_jobs: int | None = 1
    ) -> Self:
        """Find the bins. Each ordered bin has at least `min_rows` rows. `copies` are frequency weights."""
        indices = range(len(table.schema.columns))
        of_columns = map_on_threads(
            partial(_learn_features, table, min_rows, copies), indices, n_jobs=thread_count(table, n_jobs)
        )
        features = [feature for of_column in of_columns for feature in of_column]
        return cls(table.schema, tuple(sorted(features, key=lambda feature: feature.is_wide)))

    @cached_property
    def n_bins(self) -> np.ndarray:
        return np.array([feature.n_bins for feature in self.features], dtype=np.int32)

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([feature.is_category for feature in self.features], dtype=np.bool_)

    @cached_property
    def _by_column(self) -> dict[int, list[tuple[int, Feature]]]:
        """Each column's features, with their positions."""
        by_column: dict[int, list[tuple[int, Feature]]] = {}
        for position, feature in enumerate(self.features):
            by_column.setdefault(feature.column_index, []).append((position, feature))
        return by_column

    @cached_property
    def _n_wide(self) -> int:
        return sum(feature.is_wide for feature in self.features)

    @cached_property
    def _real_dates(self) -> list[int]:
        """The columns whose bins hold only real dates."""
        return [f.column_index for f in self.features if f.part is None and are_real_dates(f.column, f.edges)]

    def read(self, data: Any, owner: str = "the model") -> Table:
        """As `Schema.read`, with blanks for placeholders in the columns whose bins hold only real dates."""
        table = self.schema.read(data, owner=owner)
        for index in self._real_dates:
            table = table.blank_from(index, FIRST_PLACEHOLDER)
        return table

    def transform(self, data: Any, *, n_jobs: int | None = 1) -> Binned:
        """Bin a `Table` of this schema, or an array or frame that `read` accepts."""
        table = data if isinstance(data, Table) else self.read(data)
        codes = np.empty((len(self.features) - self._n_wide, table.n_rows), dtype=np.uint8)
        wide_codes = np.empty((self._n_wide, table.n_rows), dtype=np.uint16)
        binned = Binned(codes, wide_codes, self.n_bins, self.is_category)
        threads = thread_count(table, n_jobs)
        shares = _share_out(table, list(self._by_column), threads)
        list(map_on_threads(partial(self._write_codes, table, binned.by_feature()), shares, n_jobs=threads))
        return binned

    def _write_codes(self, table: Table, codes: list[np.ndarray], share: "_Share") -> None:
        columns = [(table.uncopied_values(index), self._by_column[index]) for index in share.columns]
        for start in range(share.rows.start, share.rows.stop, _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, share.rows.stop))
            for values, features in columns:
                for position, feature in features:
                    if feature.is_category:
                        codes[position][rows] = values[rows]
                    else:
                        # A float64 copy, so that one compiled kernel serves every dtype and layout.
                        ordered = _calendar_part(values[rows].astype(np.float64), feature.part)
                        assign_codes(ordered, feature.edges, codes[position][rows])
            checkpoint()

    def to_json(self) -> dict[str, Any]:
        features = [
            {"column": feature.column_index, "part": feature.part, "edges": feature.edges.tolist()}
            for feature in self.features
        ]
        return {"schema": self.schema.to_json(), "features": features}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Anything else is refused, so every code stays below its `n_bins`."""
        try:
            schema = Schema.from_json(stored["schema"])
            features = [
                Feature(schema.columns[f["column"]], f["column"], f["part"], np.array(f["edges"], np.float64))
                for f in stored["features"]
            ]
            wide = [feature.is_wide for feature in features]
            if features and wide == sorted(wide) and all(map(_is_valid, features)):
                return cls(schema, tuple(features))
        except (LookupError, TypeError, ValueError, OverflowError):
            pass
        raise InputError("The stored description of the columns and their bins is damaged.")


class _Share(NamedTuple):
    """One thread's task: some columns, in some rows."""

    columns: list[int]
    rows: slice


def are_real_dates(column: Column, edges: np.ndarray) -> bool:
    """Whether these are the edges of dates that end long before any placeholder."""
    return column.kind in _PARTS and len(edges) > 0 and edges[-1] < _LAST_REAL_DATE


def thread_count(table: Table, n_jobs: int | None) -> int:
    """How many threads should work on a table's columns at once."""
    n_columns = len(table.schema.columns)
    worthwhile = table.n_rows * n_columns // _CELLS_PER_THREAD
    if worthwhile <= 1:  # Counting the cores imports joblib, which takes longer than such a table.
        return 1
    return min(worker_count(n_jobs), worthwhile, max(2, n_columns // _COLUMNS_PER_THREAD))


def _learn_features(table: Table, min_rows: int, copies: np.ndarray | None, index: int) -> list[Feature]:
    column = table.schema.columns[index]
    if column.kind == "category":
        return [Feature(column, index, None, np.empty(0))]
    values = table.uncopied_values(index)
    values = values if copies is None else np.repeat(values, copies)
    features = [Feature(column, index, None, find_edges(values, min_rows))]
    for part in _PARTS.get(column.kind, ()):
        dtype = np.float64 if part == "hour" else np.float32  # The other parts are small whole numbers.
        if len(edges := find_edges(in_blocks(partial(_calendar_part, part=part), values, dtype), min_rows)):
            features.append(Feature(column, index, part, edges))
    return features


def _share_out(table: Table, columns: list[int], threads: int) -> list[_Share]:
    """Divide the work of assigning codes into tasks.

    The columns of a row-major array go together and are divided by rows, so that the array is read once.
    Any other column may need converting, so a thread holds only one at a time, or a few short ones.
    """
    side_by_side: list[int] = []
    apart: list[int] = []
    for index in columns:
        (side_by_side if table.is_interleaved(index) else apart).append(index)
    cuts = [table.n_rows * thread // threads for thread in range(threads + 1)] if side_by_side else []
    size = _BLOCK_ROWS // (table.n_rows + 1) + 1
    return [
        *(_Share(side_by_side, slice(*ends)) for ends in pairwise(cuts)),
        *(
            _Share(apart[first : first + size], slice(0, table.n_rows))
            for first in range(0, len(apart), size)
        ),
    ]


def find_edges(values: np.ndarray, min_rows: int = 1) -> np.ndarray:
    """The edges of a forest's bins. Edges around fewer than `min_rows` rows would give their values away."""
    ordered = sorted_values(values)
    gaps = quantile_gaps(ordered, _EDGE_QUANTILES, max_share=_MAX_SHARE_OF_A_VALUE, min_rows=min_rows)
    return middle_edges(ordered, gaps)


def _calendar_part(seconds: np.ndarray, part: str | None) -> np.ndarray:
    """A part of each moment, such as its month. With no part, the values are returned as they are."""
    if part is None:
        return seconds
    if part == "hour":
        return seconds % SECONDS_PER_DAY / 3600
    days = np.floor(seconds / SECONDS_PER_DAY)
    if part == "weekday":
        return (days + 3) % 7 + 1  # Monday is 1, and 1 January 1970 was a Thursday.
    is_blank = np.isnan(days)
    dates = np.where(is_blank, 0, days).astype(np.int64).view("datetime64[D]")
    months = dates.astype("datetime64[M]")
    counted = months.view(np.int64) % 12 if part == "month" else (dates - months).view(np.int64)
    return np.where(is_blank, np.nan, counted + 1)


def _is_valid(feature: Feature) -> bool:
    edges = feature.edges
    return bool(
        feature.column_index >= 0
        and feature.part in (None, *_PARTS.get(feature.column.kind, ()))
        and edges.ndim == 1
        and len(edges) < MAX_VALUE_BINS
        and np.isfinite(edges).all()
        and (edges[1:] > edges[:-1]).all()
    )
