"""Binning: each feature becomes small whole numbers once, and the forests see nothing else."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.errors import InputError
from hornbeam.jit import kernel
from hornbeam.table.columns import Column, Schema, Table
from hornbeam.table.sources import SECONDS_A_DAY

MOST_VALUE_BINS = 255

_BLOCK_ROWS = 1 << 15
_LARGEST = np.finfo(np.float64).max
_DATE_PARTS = ("month", "day of month", "weekday")
_PARTS = {"date": _DATE_PARTS, "datetime": (*_DATE_PARTS, "hour")}


class Binned(NamedTuple):
    """Codes of every feature and row: 0 for a blank, 1 to `n_bins[f] - 1` for a value.

    Feature f is `codes[f]` if `f < len(codes)`, else `wide_codes[f - len(codes)]`. Both are C-contiguous.
    """

    codes: np.ndarray  # uint8 (narrow features, rows)
    wide_codes: np.ndarray  # uint16 (categories of more than 255 levels, rows)
    n_bins: np.ndarray  # int32 (features,), the blank's bin included
    is_category: np.ndarray  # bool (features,)

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Binned":
        return self._replace(
            codes=np.ascontiguousarray(self.codes[:, rows]),
            wide_codes=np.ascontiguousarray(self.wide_codes[:, rows]),
        )


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree can split on: a column, or a calendar `part` of one.

    An ordered feature has `code <= c` exactly where `value <= edges[c - 1]`, blanks apart.
    """

    column: Column
    column_index: int  # in `Schema.columns`
    part: str | None
    edges: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.column.name} ({self.part})" if self.part else self.column.name

    @property
    def is_category(self) -> bool:
        return self.column.kind == "category"

    @property
    def n_bins(self) -> int:
        return len(self.column.levels) + 1 if self.is_category else len(self.edges) + 2

    @property
    def is_wide(self) -> bool:
        return self.n_bins > MOST_VALUE_BINS + 1

    def threshold(self, code: int) -> Any:
        """The split `1 <= codes <= code` of an ordered feature as `value <= threshold`, in its own units."""
        if not 1 <= code <= len(self.edges):
            return -np.inf if code < 1 else np.inf
        edge = float(self.edges[code - 1])
        return edge if self.part else self.column.to_python(edge)


@dataclass(frozen=True, eq=False)
class Binner:
    """A schema and the bins of its features: in column order, but with the wide categories last."""

    schema: Schema
    features: tuple[Feature, ...]

    @classmethod
    def learn(cls, table: Table, *, value_bins: int = MOST_VALUE_BINS) -> Self:
        features = []
        for index, column in enumerate(table.schema.columns):
            if column.kind == "category":
                features.append(Feature(column, index, None, np.empty(0)))
                continue
            values = table.uncopied_values(index)
            for part in (None, *_PARTS.get(column.kind, ())):
                edges = find_edges(_calendar_part(values, part), min(value_bins, MOST_VALUE_BINS))
                if part is None or len(edges):
                    features.append(Feature(column, index, part, edges))
        return cls(table.schema, tuple(sorted(features, key=lambda feature: feature.is_wide)))

    @property
    def n_bins(self) -> np.ndarray:
        return np.array([feature.n_bins for feature in self.features], dtype=np.int32)

    @property
    def is_category(self) -> np.ndarray:
        return np.array([feature.is_category for feature in self.features], dtype=np.bool_)

    def transform(self, data: Any, *, owner: str = "the model") -> Binned:
        """Bin a `Table` of this schema, or an array or frame that `Schema.read` accepts."""
        table = data if isinstance(data, Table) else self.schema.read(data, owner=owner)
        n_wide = sum(feature.is_wide for feature in self.features)
        codes = np.empty((len(self.features) - n_wide, table.n_rows), dtype=np.uint8)
        wide_codes = np.empty((n_wide, table.n_rows), dtype=np.uint16)
        for feature, out in zip(self.features, (*codes, *wide_codes), strict=True):
            values = table.uncopied_values(feature.column_index)
            if feature.is_category:
                out[:] = values
            else:
                for rows, block in _float_blocks(values):
                    _assign_codes(_calendar_part(block, feature.part), feature.edges, out[rows])
        return Binned(codes, wide_codes, self.n_bins, self.is_category)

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


def find_edges(values: np.ndarray, value_bins: int) -> np.ndarray:
    """Edges midway between neighbouring values: between all of them, if there are few enough."""
    ordered = np.sort(values)
    if ordered.dtype.kind == "f":
        ordered = ordered[: np.searchsorted(ordered, ordered.dtype.type("nan"))]
    is_step = ordered[1:] != ordered[:-1]
    n_steps = np.count_nonzero(is_step)
    if n_steps < value_bins:
        steps = np.flatnonzero(is_step)
    elif n_steps == len(is_step):
        steps = np.rint(_edge_quantiles(value_bins) * len(ordered)).astype(np.intp).clip(1, n_steps) - 1
    else:
        steps = _steps_among_ties(np.flatnonzero(is_step), len(ordered), value_bins)
    below, above = (ordered[side].astype(np.float64) for side in (steps, steps + 1))
    middle = np.maximum(below, -_LARGEST) / 2 + np.minimum(above, _LARGEST) / 2
    return np.unique(np.where((below <= middle) & (middle < above), middle, np.maximum(below, -_LARGEST)))


@functools.cache
def _edge_quantiles(value_bins: int) -> np.ndarray:
    """Denser in the tails, where evenly spaced quantiles lump very different values together."""
    return (1 - np.cos(np.pi * np.arange(1, value_bins) / value_bins)) / 2


def _steps_among_ties(steps: np.ndarray, n_values: int, value_bins: int) -> np.ndarray:
    """The steps nearest the quantiles. A common value counts as a few bins' worth, or it would waste many."""
    counts = np.diff(steps, prepend=-1, append=n_values - 1)
    cumulative = np.cumsum(np.minimum(counts, 4 * n_values // value_bins + 1, out=counts), out=counts)
    wanted = _edge_quantiles(value_bins) * cumulative[-1]
    upper = np.searchsorted(cumulative, np.ceil(wanted).astype(cumulative.dtype)).clip(1, len(steps) - 1)
    return steps[upper - (wanted - cumulative[upper - 1] < cumulative[upper] - wanted)]


def _calendar_part(seconds: np.ndarray, part: str | None) -> np.ndarray:
    if part is None:
        return seconds
    if part == "hour":
        return seconds % SECONDS_A_DAY / 3600
    days = np.floor(seconds / SECONDS_A_DAY)
    if part == "weekday":
        return (days + 3) % 7 + 1  # Monday is 1, and 1 January 1970 was a Thursday.
    dates = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    counted = months.astype(np.int64) % 12 if part == "month" else (dates - months).astype(np.int64)
    return np.where(np.isnan(days), np.nan, counted + 1)


def _float_blocks(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Contiguous float64 copies, so that one compiled kernel serves every dtype and layout."""
    for start in range(0, len(values), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        yield rows, values[rows].astype(np.float64)


def _is_valid(feature: Feature) -> bool:
    edges = feature.edges
    return bool(
        feature.column_index >= 0
        and feature.part in (None, *_PARTS.get(feature.column.kind, ()))
        and edges.ndim == 1
        and len(edges) < MOST_VALUE_BINS
        and np.isfinite(edges).all()
        and (edges[1:] > edges[:-1]).all()
    )


@kernel
def _assign_codes(values: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """One plus the number of edges below each value, by a binary search of fixed length without branches."""
    padded = np.empty(MOST_VALUE_BINS + 1)
    for k in range(len(padded)):
        padded[k] = edges[k] if k < len(edges) else np.inf
    for row in range(len(values)):
        value = values[row]
        below = np.uint64(0)
        for level in range(8):
            step = np.uint64(128 >> level)
            below += step * np.uint64(padded[below + step - np.uint64(1)] < value)
        out[row] = (below + np.uint64(1)) * np.uint64(value == value)
