"""Arrow's columns as polars Series, with the meaning that their writers gave them.

Parquet files, pyarrow's tables and pandas' Arrow-backed columns all come through here. polars alone would
refuse some of Arrow's types, panic on others, and take a period for the count that stores it.
"""

import functools
import json
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pyarrow import types

from hornbeam.errors import InputError
from hornbeam.table.frames import CategoryType, NumberCategories, is_stored_index

_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT".split()  # noqa: SIM905
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
# pandas' codes for periods under a day, as they are now and as they were before its version 2.2.
_MICROSECONDS_IN = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_OLD_CODES = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class ArrowColumn(NamedTuple):
    """How to convert one column, whole or a batch at a time."""

    field: Any
    is_categorical: bool = False
    is_ordered: bool = False
    levels: tuple[Any, ...] | None = None  # of an ordered column, from the lowest

    @property
    def holds_numbers(self) -> bool:
        kind = self.field.type.value_type if types.is_dictionary(self.field.type) else self.field.type
        return bool(types.is_integer(kind) or types.is_floating(kind))

    def with_levels(self, arrays: Iterable[Any]) -> "ArrowColumn":
        """Find an ordered dictionary's levels in all its parts. If the parts disagree, it has no order."""
        if not (self.is_ordered and types.is_dictionary(self.field.type)):
            return self
        orders = {tuple(self._values(part.cast(self.field.type).dictionary).drop_nulls()) for part in arrays}
        longest = max(orders, key=len, default=())
        agree = all(tuple(filter(set(order).__contains__, longest)) == order for order in orders)
        return self._replace(levels=tuple(dict.fromkeys(longest)) if agree else None)

    def convert(self, array: Any, place: str = "") -> pl.Series:
        """Convert an array or a chunked array. `place` starts a refusal."""
        parts = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        try:
            converted = [self._convert_part(part) for part in parts or [pa.nulls(0, self.field.type)]]
            return pl.concat(converted, rechunk=False)
        except (pa.ArrowException, pl.exceptions.PolarsError, LookupError, ValueError):
            raise InputError(f"{place}its Arrow type, {array.type}, cannot be read.") from None

    def _convert_part(self, array: Any) -> pl.Series:
        if array.type != self.field.type:  # The files of a folder may differ, as in an integer's width.
            array = array.cast(self.field.type)
        is_dictionary = types.is_dictionary(array.type)
        values = self._values(array.dictionary if is_dictionary else array)
        if self.is_categorical and not self.holds_numbers:
            values = values.cast(pl.Categorical if self.levels is None else pl.Enum(self.levels))
        return values.gather(pl.Series(array.indices)) if is_dictionary else values

    def _values(self, array: Any) -> pl.Series:
        """Convert an array that is no dictionary."""
        metadata = self.field.metadata or {}  # It names an extension type that this process does not know.
        extension = metadata.get(b"ARROW:extension:name", b"").decode()
        settings = metadata.get(b"ARROW:extension:metadata")
        if isinstance(array, pa.ExtensionArray):
            extension = array.type.extension_name
            settings = array.type.__arrow_ext_serialize__() if extension.startswith("pandas") else None
            array = array.storage
        if types.is_run_end_encoded(array.type):
            return self._values(pa.array(array.to_pylist(), array.type.value_type))
        values = pl.Series(_portable_array(array))
        match extension:
            case "pandas.period":
                return _period_starts(values, json.loads(settings or "{}")["freq"])
            case "pandas.interval":
                return _interval_texts(values, json.loads(settings or "{}")["closed"])
            case "arrow.uuid":
                return pl.Series([cell and str(uuid.UUID(bytes=cell)) for cell in values], dtype=pl.String)
            case "arrow.bool8":
                return values != 0
        return values


def table_columns(schema: Any) -> dict[int, ArrowColumn]:
    """A table's columns by their positions, without an index of pandas that has no name."""
    is_ordered = _pandas_notes(schema)[0]
    return {
        position: _column(field, is_ordered.get(field.name))
        for position, field in enumerate(schema)
        if not is_stored_index(field.name)
    }


def named_ranges(schema: Any, n_rows: int) -> dict[str, range]:
    """pandas stores an index that counts, such as years, only as a note of its start, stop and step."""
    return {
        name: rows
        for name, rows in _pandas_notes(schema)[1].items()
        if len(rows) == n_rows and name not in schema.names and not is_stored_index(name)
    }


def common_schema(first: Any, second: Any) -> Any:
    """A schema that suits two parts of a table, though a column be narrower or all blank in one; or None."""
    if first == second:
        return first
    names = [{column.field.name for column in table_columns(each).values()} for each in (first, second)]
    try:
        return (
            pa.unify_schemas([first, second], promote_options="permissive") if names[0] == names[1] else None
        )
    except pa.ArrowException:
        return None


def convert_array(array: Any, column: ArrowColumn | None = None) -> pl.Series | NumberCategories:
    """Convert a whole column, which is an array or a chunked array."""
    column = column or _column(pa.field("", array.type))
    column = column.with_levels(getattr(array, "chunks", [array]))
    values = column.convert(array).alias(column.field.name)
    if not (column.is_categorical and column.holds_numbers):
        return values
    return NumberCategories(values, CategoryType(pl.Series(column.levels), column.levels is not None))


def convert_table(table: Any) -> tuple[list[str], list[Any]]:
    """A table's names, and for each a function that converts its column. An unused one is never refused."""
    columns, ranges = table_columns(table.schema), named_ranges(table.schema, len(table))
    fetches: list[Any] = [
        functools.partial(convert_array, table.column(j), column) for j, column in columns.items()
    ]
    fetches += [functools.partial(pl.Series, name, rows, pl.Int64) for name, rows in ranges.items()]
    return [*(column.field.name for column in columns.values()), *ranges], fetches


def _pandas_notes(schema: Any) -> tuple[dict[str, bool], dict[str, range]]:
    """Whether each categorical column of pandas is ordered, and its named ranges. Damage is ignored."""
    try:
        notes = schema.pandas_metadata or {}
        columns = (each for each in notes.get("columns", ()) if each["pandas_type"] == "categorical")
        ranges = (each for each in notes.get("index_columns", ()) if isinstance(each, dict))
        return (
            {each["field_name"]: bool(each["metadata"]["ordered"]) for each in columns},
            {
                str(r["name"]): range(r["start"], r["stop"], r["step"])
                for r in ranges
                if r["name"] is not None
            },
        )
    except (ValueError, TypeError, LookupError, AttributeError):
        return {}, {}


def _column(field: Any, noted_order: bool | None = None) -> ArrowColumn:
    """`noted_order` is None unless pandas noted a categorical. A dictionary of numbers may be packing."""
    is_dictionary = types.is_dictionary(field.type)
    kind = field.type.value_type if is_dictionary else field.type
    is_ordered = bool(field.type.ordered if is_dictionary else noted_order)
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    if ArrowColumn(field).holds_numbers:
        is_categorical = noted_order is not None or is_ordered
    else:
        is_categorical = is_dictionary and (
            is_text or getattr(kind, "extension_name", "") == "pandas.interval"
        )
    return ArrowColumn(field, is_categorical, is_categorical and is_ordered)


def _portable_array(array: Any) -> Any:
    """The array in a type that polars takes."""
    target = _portable(array.type)
    if target == array.type:
        return array
    if types.is_decimal(array.type):  # Arrow's own cast to a float is not always the nearest one.
        return array.cast(pa.string()).cast(target)
    if "_view<" in str(array.type):  # Arrow casts list views wrongly or not at all.
        return _portable_array(pa.array(array.to_pylist()))
    return array.cast(target)


@functools.lru_cache(256)
def _is_known_zone(zone: str) -> bool:
    try:
        pl.Series(pa.array([], pa.timestamp("us", zone)))
    except pl.exceptions.PolarsError:
        return False
    return zone[0] not in "+-"  # polars takes +01:00, but calls it Etc/GMT-1.


def _portable(kind: Any) -> Any:
    """The nearest type that polars takes. A timestamp is stored in UTC, so its zone can go."""
    if types.is_decimal256(kind) or (types.is_decimal(kind) and not 0 <= kind.scale <= kind.precision):
        return pa.float64()
    if types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    if types.is_struct(kind):
        return pa.struct([field.with_type(_portable(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_portable(kind.key_type), _portable(kind.item_type))
    if types.is_nested(kind) and not types.is_union(kind):
        inner = _portable(kind.value_type)
        is_view = types.is_list_view(kind) or types.is_large_list_view(kind)
        return pa.large_list(inner) if is_view or inner != kind.value_type else kind
    return kind


def _period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """The first moments of pandas' periods, which it counts from 1970. Q-NOV is a quarter of a year that ends
    in November, and W-SUN a week that ends on Sunday.
    """
    code, _, end = frequency.lstrip("0123456789").partition("-")
    code = _OLD_CODES.get(code, code)
    if code in _MONTHS_IN:
        months = counts * _MONTHS_IN[code] + _MONTHS.index(end or "DEC") - 11
        return pl.select(pl.date(pl.lit(1970 + months // 12), pl.lit(months % 12 + 1), 1)).to_series()
    if code == "W":
        return (7 * counts + _WEEKDAYS.index(end or "SUN") - 10).cast(pl.Date)
    if code == "B":  # 1970 began on a Thursday, three working days into its week.
        return ((counts + 3) // 5 * 7 + (counts + 3) % 5 - 3).cast(pl.Date)
    if code == "D":
        return counts.cast(pl.Date)
    return (counts // 1000 if code == "ns" else counts * _MICROSECONDS_IN[code]).cast(pl.Datetime("us"))


def _interval_texts(ends: pl.Series, closed: str) -> pl.Series:
    """pandas' intervals as it prints them, such as (0, 5]."""
    opening, closing = "[" if closed in ("left", "both") else "(", "]" if closed in ("right", "both") else ")"
    texts = [cell and f"{opening}{cell['left']}, {cell['right']}{closing}" for cell in ends]
    return pl.Series(texts, dtype=pl.String)
