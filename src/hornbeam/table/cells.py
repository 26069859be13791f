"""One column's cells, as quantities or as labels, from a Series, an array or a list."""

import datetime as dt
import functools
import itertools
import math
import sys
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from hornbeam.errors import InputError
from hornbeam.table.frames import NumberCategories

Kind = Literal["number", "category", "date", "datetime", "time", "duration"]
Label = str | int | float | bool

EPOCH = dt.datetime(1970, 1, 1)
SECONDS_PER_DAY = 86_400

_ROWS_CONVERTED_AT_ONCE = 1 << 16
# Each operation of polars takes as long as Python does over about a thousand texts, and coding needs several.
MAX_TEXTS_IN_PYTHON = 4096
_FEW_TEXTS = 256  # pandas takes less time to start.
_TEXT_TYPES, _NUMBER_TYPES = {str, type(None)}, {int, float, type(None)}
_NUMPY_TYPES = {f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)}  # of polars
_BLANK = np.array([-1], np.int32)


class CellTypeError(InputError, TypeError):
    """A cell holds an object that cannot be a feature. scikit-learn expects a TypeError for it."""


class Quantities(NamedTuple):
    """Numbers of any real dtype, or seconds (since 1970 for dates), with NaN for a blank."""

    values: np.ndarray
    kind: Kind = "number"


class Labels(NamedTuple):
    """Row i holds `labels[codes[i]]`, or a blank where its code is -1. Labels may repeat or go unused."""

    codes: np.ndarray
    labels: list[Label]
    declared: bool = False  # whether the dtype, or the user, says that these are categories


Cells = Quantities | Labels


def column_cells(column: Any) -> Cells:
    """The cells of one Series, array or list."""
    if isinstance(column, np.ndarray):  # These tests are the quickest, which shows in predicting one row.
        return _from_numpy(as_array(column))
    if isinstance(column, list):
        is_text = column and set(map(type, column)) <= _TEXT_TYPES
        return _factorise(column) if is_text else _from_numpy(as_array(column))
    column = out_of_arrow(column)
    if is_instance(column, "polars", "Series"):
        return _from_polars(column)
    if isinstance(column, NumberCategories):
        return numbers_as_labels(cast(Quantities, _from_polars(column.values)).values)
    if is_instance(column, "pandas", "Series"):
        return _from_pandas(column)
    if is_instance(column, "pandas", "Categorical"):
        return _from_pandas(sys.modules["pandas"].Series(column))
    return _from_numpy(as_array(column))


def out_of_arrow(column: Any) -> Any:
    """Convert a column whose type is Arrow's, as `convert_array` does. Any other is returned as it is."""
    dtype: Any = getattr(column, "dtype", None)
    types: Any = type(column), type(dtype)
    library = _arrow_holder(*types)
    if library is None or (library == "pandas" and dtype.kind == "U"):  # Its text needs no help.
        return column
    from hornbeam.table.arrow import convert_array, convert_table

    if library == "polars":
        return convert_table(column.to_frame("cells").to_arrow())[1][0]().alias(column.name)
    return convert_array(
        getattr(column, "array", column).__arrow_array__() if library == "pandas" else column
    )


@functools.lru_cache(256)
def _arrow_holder(column_type: type, dtype_type: type) -> str | None:
    """The library in which such a column holds one of Arrow's types, or None."""
    if _is_subclass(dtype_type, "pandas", "ArrowDtype"):
        return "pandas"
    if _is_subclass(dtype_type, "polars", "BaseExtension"):
        return "polars"
    is_array = any(_is_subclass(column_type, "pyarrow", name) for name in ("Array", "ChunkedArray"))
    return "pyarrow" if is_array else None


def in_blocks(convert: Callable[[Any], np.ndarray], column: Any, dtype: type) -> np.ndarray:
    """`convert(column)` for an array or a Series, in blocks, so that no temporary is as long as it."""
    if len(column) <= _ROWS_CONVERTED_AT_ONCE:
        return np.asarray(convert(column), dtype)
    converted: np.ndarray = np.empty(len(column), dtype)
    for start in range(0, len(column), _ROWS_CONVERTED_AT_ONCE):
        rows = slice(start, start + _ROWS_CONVERTED_AT_ONCE)
        converted[rows] = convert(column[rows])
    return converted


def is_instance(data: object, module: str, name: str) -> bool:
    """`isinstance` without importing the library: if it is not loaded, the object is not one of its."""
    kind: Any = type(data)
    return _is_subclass(kind, module, name)


@functools.lru_cache(256)
def _is_subclass(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return (
            np.ma.filled(data.astype(float), np.nan) if data.dtype.kind in "iuf" else as_array(data.tolist())
        )
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The rows of X must be equally long, with one value in each cell.") from None
    # NumPy would turn the numbers in a list of mixed rows into text.
    return np.array(data, dtype=object) if array.dtype.kind in "US" and array is not data else array


def _from_numpy(array: np.ndarray) -> Cells:
    kind = array.dtype.kind
    if kind in "iuf":
        return Quantities(array)
    if kind == "b":
        return Labels(array.astype(np.int8), [False, True], declared=True)
    if kind == "c":
        raise InputError("Complex data not supported.")
    if kind in "Mm":
        seconds = in_blocks(_seconds, array, np.float64)
        return _moments(seconds) if kind == "M" else Quantities(seconds, "duration")
    return _from_objects(array.tolist())


def _seconds(times: np.ndarray) -> np.ndarray:
    """The seconds in each of NumPy's durations, or since 1970 for each of its datetimes."""
    micro = times.astype(f"{times.dtype.kind}8[us]")
    return micro.view("timedelta64[us]") / np.timedelta64(1, "s")


def _moments(seconds: np.ndarray) -> Quantities:
    """Seconds since 1970 as dates, or as datetimes if any has a time of day."""
    has_time = in_blocks(
        lambda some: some > np.floor(some / SECONDS_PER_DAY) * SECONDS_PER_DAY, seconds, bool
    )
    return Quantities(seconds, "datetime" if has_time.any() else "date")


def _from_pandas(series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy())
    if dtype.name == "category":
        return _categories(series.array.codes, _from_objects(dtype.categories.tolist()))
    if dtype.name in ("str", "string") and len(series) <= _FEW_TEXTS:
        return _factorise(series.array.to_numpy(object, na_value=None).tolist())
    if dtype.name.startswith("period"):
        return _from_pandas(series.dt.to_timestamp())
    if getattr(dtype, "tz", None) is not None:
        return _from_pandas(series.dt.tz_convert(None))
    if dtype.kind in "iuf":
        if dtype.kind != "f" and not series.hasnans:
            return Quantities(series.to_numpy(dtype=dtype.kind + "8"))
        return Quantities(series.to_numpy(dtype=np.float64, na_value=np.nan))
    try:
        codes, distinct = series.array.factorize()
    except TypeError:
        return _from_objects(series.tolist())
    return _expand(codes, _from_objects(distinct.tolist()))


def _from_polars(series: Any) -> Cells:
    import polars as pl

    dtype = series.dtype
    name = type(dtype).__name__  # polars' own comparisons of types take as long as all the rest.
    if name in ("String", "Categorical", "Enum"):
        levels = dtype.categories if name == "Enum" else None
        return _from_polars_text(series, levels, declared=name != "String")
    if name in _NUMPY_TYPES and not series.has_nulls():
        return Quantities(series.to_numpy())
    series = series.alias("cells")  # polars would take the name * for a pattern.
    if dtype.is_numeric() or name == "Null":
        exact, floats = (pl.Float32, np.float32) if name == "Float32" else (pl.Float64, np.float64)
        return Quantities(in_blocks(lambda some: some.cast(exact).to_numpy(), series, floats))
    if name in ("Date", "Datetime", "Duration"):
        seconds = in_blocks(lambda some: _seconds(some.to_numpy()), series, np.float64)
        return Quantities(seconds, "duration") if name == "Duration" else _moments(seconds)
    if name == "Time":
        return Quantities(series.to_physical().to_numpy() / 1e9, "time")
    if name == "Boolean":
        codes = series.cast(pl.Int8)
        codes = codes.fill_null(-1) if codes.has_nulls() else codes
        return Labels(codes.to_numpy(), [False, True], declared=True)
    return _from_objects(series.to_list())


def _from_polars_text(series: Any, levels: Any, *, declared: bool) -> Labels:
    """The cells of text or of a categorical. `levels` is a Series of an enum's categories, or None."""
    if len(series) <= MAX_TEXTS_IN_PYTHON:
        known = [] if levels is None else levels.to_list()
        codes, labels, _ = _factorise(known + series.to_list())
        return Labels(codes[len(known) :], labels, declared)
    import polars as pl

    series = series.alias("cells")
    levels = series.unique().drop_nulls().cast(pl.String) if levels is None else levels
    enum = pl.Enum(levels)

    def codes_of(some: pl.Series) -> np.ndarray:
        return some.cast(pl.String).cast(enum).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()

    return Labels(in_blocks(codes_of, series, np.int32), levels.to_list(), declared)


def _expand(codes: np.ndarray, distinct: Cells) -> Cells:
    """The cells whose row i is row `codes[i]` of `distinct`, or blank for -1."""
    if isinstance(distinct, Labels):
        return Labels(np.concatenate([distinct.codes, _BLANK]).take(codes), *distinct[1:])
    if distinct.values.dtype.kind != "f" and codes.min(initial=0) == 0:
        return distinct._replace(values=distinct.values[codes])
    return distinct._replace(values=np.append(distinct.values, np.nan)[codes])


def _categories(codes: np.ndarray, distinct: Cells) -> Cells:
    """The cells of a pandas categorical. Categories that are dates or times stay quantities."""
    if isinstance(distinct, Quantities):
        if distinct.kind != "number":
            return _expand(codes, distinct)
        distinct = numbers_as_labels(distinct.values)
    return _expand(codes, Labels(distinct.codes, distinct.labels, declared=True))


def numbers_as_labels(values: np.ndarray) -> Labels:
    distinct = np.unique(values)
    codes = np.searchsorted(distinct, values)  # This takes a third of the memory of `return_inverse`.
    if values.dtype.kind == "f":
        codes[np.isnan(values)] = -1
        # The values go through text, so that a float32 0.1 is the label 0.1.
        distinct = distinct[~np.isnan(distinct)].astype(str).astype(np.float64)
    return Labels(codes, [_plain_number(number) for number in distinct.tolist()], declared=True)


def _plain_number(number: Any) -> Label:
    """A number as a label that JSON can hold. 3.0 becomes 3, and infinity becomes text."""
    if math.isinf(number):
        return str(number)
    return int(number) if number == int(number) else float(number)


def _from_objects(objects: list[Any]) -> Cells:
    """The cells of Python objects: quantities if all are numbers, dates, times or durations, else labels."""
    types = set(map(type, objects))
    if types <= _TEXT_TYPES or types == {bool}:
        return _factorise(objects)
    if types <= _NUMBER_TYPES:  # These need no look at each cell.
        return _from_numbers(objects, are_integers=types == {int})
    cells = [_classify(cell) for cell in objects]
    kinds = {kind for kind, _ in cells} - {None}
    values = [value for _, value in cells]
    if kinds <= {"number"}:
        return _from_numbers(values, are_integers=all(isinstance(value, int) for value in values))
    if kinds == {"date"}:
        return _moments(np.array(values, dtype=np.float64))
    if kinds in ({"time"}, {"duration"}):
        return Quantities(np.array(values, dtype=np.float64), "time" if "time" in kinds else "duration")
    labels = []
    for cell, (kind, value) in zip(objects, cells, strict=True):
        if kind in (None, "category"):
            labels.append(value)
        else:
            labels.append(_plain_number(value) if kind == "number" else str(cell))
    return _factorise(labels)


def _from_numbers(numbers: list[Any], *, are_integers: bool) -> Quantities:
    fit_integers = are_integers and max(map(abs, numbers)) < 2**63
    return Quantities(np.array(numbers, np.int64 if fit_integers else np.float64))


def _factorise(labels: list[Any]) -> Labels:
    positions = dict.fromkeys(labels, -1)
    known = [label for label in positions if label is not None]
    positions.update(zip(known, itertools.count()))
    return Labels(np.fromiter(map(positions.__getitem__, labels), np.int32, len(labels)), known)


def _classify(cell: Any) -> tuple[Kind | None, Any]:
    """A cell's kind and its value as a label or a number; (None, None) for a blank."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None, None
    if isinstance(cell, str | bool):
        return "category", cell
    if isinstance(cell, bytes):
        return "category", cell.decode(errors="backslashreplace")
    if isinstance(cell, Real | Decimal):
        return (None, None) if cell != cell else ("number", cell if isinstance(cell, int) else float(cell))
    if isinstance(cell, dt.datetime):
        naive = cell.astimezone(dt.UTC).replace(tzinfo=None) if cell.tzinfo else cell
        return "date", (naive - EPOCH).total_seconds()
    if isinstance(cell, dt.date):
        return "date", (cell - EPOCH.date()).total_seconds()
    if isinstance(cell, dt.time):
        return "time", (dt.datetime.combine(EPOCH, cell, None) - EPOCH).total_seconds()
    if isinstance(cell, dt.timedelta):
        return "duration", cell.total_seconds()
    if type(cell).__name__ == "Period":
        return _classify(cell.start_time)
    if type(cell).__name__ in ("Interval", "UUID"):  # Intervals come from pandas.cut.
        return "category", str(cell)
    raise CellTypeError(
        f"each cell of this argument must be a string, a number or a date, not {type(cell).__name__}."
    )
