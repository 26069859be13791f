"""Arrays, lists and frames behind one interface: a column at a time, as quantities or as labels."""

import datetime as dt
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from hornbeam.errors import InputError
from hornbeam.table.frames import CategoryType, NumberCategories
from hornbeam.table.names import find_column, match_name
from hornbeam.table.spelling import Spellings
from hornbeam.table.stored import Keep, held

Kind = Literal["number", "category", "date", "datetime", "time", "duration"]
Label = str | int | float | bool

EPOCH = dt.datetime(1970, 1, 1)
SECONDS_PER_DAY = 86_400

# Text and Python objects are slow enough to convert only once, but a large table is never held twice.
_MAX_CELLS_CACHED = 10_000_000
_ROWS_CONVERTED_AT_ONCE = 1 << 16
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


class FileFacts(NamedTuple):
    """What a `Source` knows of the file that it was read from."""

    name: str
    unread: tuple[str, ...] = ()  # the columns that the user excluded, as the user named them
    spellings: Spellings = MappingProxyType({})
    is_inferred: bool = False  # whether its text has been through type inference, as Parquet's has not
    keep: Keep = held  # puts a further column with the file's own, which may be on disk
    # The columns of numbers that its writer marked as categorical, and whether each is ordered.
    categorical: Mapping[str, bool] = MappingProxyType({})


class Source:
    """A table as the user gave it. Columns are converted when asked for, and numbers are not copied."""

    def __init__(
        self,
        names: Sequence[object] | None,
        shape: tuple[int, int],
        fetch: Callable[[int], Any],
        *,
        is_frame: bool = False,
        is_row_major: bool = False,
        is_stored: bool = False,
    ) -> None:
        """`fetch` gives the column at a position, as a Series, an array or a list."""
        self.named = names is not None
        self.n_rows, n_columns = shape
        self.names = tuple(f"x{j}" for j in range(n_columns)) if names is None else tuple(map(str, names))
        self.positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self.positions.setdefault(name, []).append(position)
        self.file: FileFacts | None = None
        self.is_row_major = is_row_major  # The table is an array of numbers, stored row by row.
        self.is_stored = is_stored  # The columns may wait on disk.
        self._is_frame = is_frame  # A frame's numbers convert quickly, so they are not cached.
        self._fetch = fetch
        self._cache: dict[int, Cells] = {}

    @property
    def is_inferred(self) -> bool:
        """Whether the columns of text have been through type inference already."""
        return self.file is not None and self.file.is_inferred

    @property
    def keep(self) -> Keep:
        """Where a column that is made from this table should wait."""
        return held if self.file is None else self.file.keep

    def find(self, name: str) -> str:
        """The table's own name for a column that a user names, perhaps in another case or spacing."""
        return find_column(name, self.positions)

    def select(self, chosen: Any) -> set[str]:
        """The names of the columns that a user chose: by names, by positions, by a mask, or None for none."""
        if chosen is None:
            return set()
        items = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        n_columns = len(self.names)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != n_columns:
                raise InputError(f"A mask of columns must have {n_columns} entries, not {len(items)}.")
            return set(compress(self.names, items))
        names = set()
        for item in items:
            if isinstance(item, Integral):
                if not -n_columns <= int(item) < n_columns:
                    raise InputError(f"There is no column at position {item}: the table has {n_columns}.")
                names.add(self.names[int(item)])
            elif self.file is None or item not in self.file.unread:
                names.add(self.find(str(item)))
        return names

    def position(self, name: str) -> int:
        position, *others = self.positions[name]
        if others:
            raise InputError(f"More than one column is named {name!r}; rename or drop one.")
        return position

    def column(self, name: str) -> Any:
        """A column as it was given: a Series, an array or a list. A file's is a polars Series."""
        return self._fetch(self.position(self.find(name)))

    def cells(self, column: int | str) -> Cells:
        """The cells of a column, by its position or its name."""
        position = self.position(self.find(column)) if isinstance(column, str) else column
        if position in self._cache:
            return self._cache[position]
        try:
            cells = column_cells(self._fetch(position))
        except InputError as error:
            raise type(error)(f"Column {self.names[position]!r}: {error}") from None
        is_slow = isinstance(cells, Labels) or not self._is_frame
        if is_slow and self.n_rows * len(self.names) <= _MAX_CELLS_CACHED:
            self._cache[position] = cells
        return cells

    def without(self, chosen: Any) -> "Source":
        """The table without some columns, which are chosen as for `select`."""
        dropped = self.select(chosen)
        kept = [position for position, name in enumerate(self.names) if name not in dropped]
        if len(kept) == len(self.names):
            return self
        return self._view([self.names[j] for j in kept], self.n_rows, lambda j: self._fetch(kept[j]))

    def filter(self, mask: np.ndarray) -> "Source":
        """The rows that a boolean mask marks. Each column is filtered when it is fetched."""
        if mask.all():
            return self

        def fetch(position: int) -> Any:
            column = self._fetch(position)
            if _is_instance(column, "polars", "Series"):
                return column.filter(mask)
            return (column if hasattr(column, "dtype") else _as_array(column))[mask]

        return self._view(self.names if self.named else None, int(mask.sum()), fetch)

    def with_file_categories(self, *, unless: Iterable[str]) -> "Source":
        """Make categories of the numbers that the file marks so. Parquet drops their order: they ascend."""
        marked = self.file.categorical if self.file else {}
        is_ordered = {
            name: marked[name] for name in marked.keys() - {match_name(each, self.names) for each in unless}
        }

        def fetch(position: int) -> Any:
            column, name = self._fetch(position), self.names[position]
            if name not in is_ordered:
                return column
            return NumberCategories(
                column, CategoryType(column.unique().drop_nulls().sort(), is_ordered[name])
            )

        return self._view(self.names, self.n_rows, fetch) if is_ordered else self

    def _view(self, names: Sequence[str] | None, n_rows: int, fetch: Callable[[int], Any]) -> "Source":
        shape = (n_rows, len(self.names if names is None else names))
        view = Source(names, shape, fetch, is_frame=self._is_frame, is_stored=self.is_stored)
        view.file = self.file
        return view


def open_source(data: Any) -> Source:
    """Accept a frame, a mapping of columns, a list of records, or anything that makes a 2-D array."""
    if isinstance(data, Source):
        return data
    if _is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is_instance(data, "polars", "DataFrame"):
        return Source(data.columns, data.shape, lambda j: out_of_arrow(data.to_series(j)), is_frame=True)
    if _is_instance(data, "pandas", "DataFrame"):
        columns = [series for _, series in data.items()]
        return Source(list(data.columns), data.shape, lambda j: out_of_arrow(columns[j]), is_frame=True)
    if _is_instance(data, "pyarrow", "Table") or _is_instance(data, "pyarrow", "RecordBatch"):
        from hornbeam.table.arrow import convert_table

        headers, fetches = convert_table(data)
        return Source(headers, (len(data), len(headers)), lambda j: fetches[j](), is_frame=True)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return _from_sparse(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if not isinstance(data, np.ndarray | list | tuple):
        import narwhals.stable.v2 as narwhals

        frame = narwhals.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return open_source(frame.to_polars())
    matrix = _as_matrix(data)
    is_row_major = matrix.dtype.kind in "iuf" and abs(matrix.strides[1]) < abs(matrix.strides[0])
    shape = (matrix.shape[0], matrix.shape[1])
    return Source(None, shape, lambda j: matrix[:, j], is_row_major=is_row_major)


def record_or(data: Any, names: Sequence[str]) -> Any:
    """Wrap a single record in a list, and return any other data as they are.

    A record is a dict of single values, or a pandas Series that is labelled by the columns' names.
    """
    if _is_instance(data, "pandas", "Series") and not set(names).isdisjoint(map(str, data.index)):
        # A column's own rows are numbered too, so numbered columns must match in full.
        is_record = data.index.dtype.kind not in "iu" or (len(data) == len(names) > 1)
        return [dict(data.items())] if is_record else data
    is_single = (
        isinstance(data, Mapping)
        and not hasattr(data, "shape")  # A sparse matrix may be a dict, but it has a shape.
        and data
        and all(isinstance(value, str | bytes) or not hasattr(value, "__len__") for value in data.values())
    )
    return [data] if is_single else data


def column_cells(column: Any) -> Cells:
    """The cells of one Series, array or list."""
    if isinstance(column, np.ndarray):  # This test is the quickest, which shows in predicting one row.
        return _from_numpy(_as_array(column))
    column = out_of_arrow(column)
    if isinstance(column, NumberCategories):
        return numbers_as_labels(cast(Quantities, _from_polars(column.values)).values)
    if _is_instance(column, "polars", "Series"):
        return _from_polars(column)
    if _is_instance(column, "pandas", "Series"):
        return _from_pandas(column)
    if _is_instance(column, "pandas", "Categorical"):
        return _from_pandas(sys.modules["pandas"].Series(column))
    return _from_numpy(_as_array(column))


def out_of_arrow(column: Any) -> Any:
    """Convert a column whose type is Arrow's, as `convert_array` does. Any other is returned as it is."""
    dtype: Any = getattr(column, "dtype", None)
    is_pandas = _is_instance(dtype, "pandas", "ArrowDtype") and dtype.kind != "U"  # Its text needs no help.
    is_polars = _is_instance(dtype, "polars", "BaseExtension")
    is_arrow = _is_instance(column, "pyarrow", "Array") or _is_instance(column, "pyarrow", "ChunkedArray")
    if not (is_pandas or is_polars or is_arrow):
        return column
    from hornbeam.table.arrow import convert_array, convert_table

    if is_polars:
        return convert_table(column.to_frame("cells").to_arrow())[1][0]().alias(column.name)
    return convert_array(getattr(column, "array", column).__arrow_array__() if is_pandas else column)


def in_blocks(convert: Callable[[Any], np.ndarray], column: Any, dtype: type) -> np.ndarray:
    """`convert(column)` for an array or a Series, in blocks, so that no temporary is as long as it."""
    converted: np.ndarray = np.empty(len(column), dtype)
    for start in range(0, len(column), _ROWS_CONVERTED_AT_ONCE):
        rows = slice(start, start + _ROWS_CONVERTED_AT_ONCE)
        converted[rows] = convert(column[rows])
    return converted


def _is_instance(data: object, module: str, name: str) -> bool:
    """`isinstance` without importing the library: if it is not loaded, the object is not one of its."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _from_sparse(matrix: Any) -> Source:
    """A sparse matrix, whose missing entries are zeros. Only one column at a time is made dense."""
    if matrix.ndim != 2:
        raise InputError(f"A sparse X must have rows and columns, not the shape {matrix.shape}.")
    by_column = matrix.tocsc()
    return Source(None, matrix.shape, lambda j: by_column[:, j : j + 1].toarray()[:, 0], is_frame=True)


def _from_mapping(data: Mapping[Any, Any]) -> Source:
    columns = list(data.values())
    for name, column in data.items():
        if isinstance(column, str) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
            raise InputError(f"Column {name!r} must be a list or a 1-D array, with a value for each row.")
        if len(column) != len(columns[0]):
            raise InputError(f"Column {name!r} has {len(column)} rows, but the first has {len(columns[0])}.")
    shape = (len(columns[0]) if columns else 0, len(columns))
    return Source(list(data), shape, lambda j: out_of_arrow(columns[j]))


def _as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return (
            np.ma.filled(data.astype(float), np.nan) if data.dtype.kind in "iuf" else _as_array(data.tolist())
        )
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The rows of X must be equally long, with one value in each cell.") from None
    # NumPy would turn the numbers in a list of mixed rows into text.
    return np.array(data, dtype=object) if array.dtype.kind in "US" and array is not data else array


def _as_matrix(data: Any) -> np.ndarray:
    matrix = _as_array(data)
    if matrix.ndim == 0:
        hint = " To read a file, use hornbeam.read_table." if isinstance(data, str) else ""
        raise InputError(f"Expected a frame or a 2-D array, not {type(data).__name__}.{hint}")
    if matrix.ndim != 2:
        raise InputError(
            f"Expected a frame or a 2-D array, not an array of shape {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    return matrix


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

    series, dtype = series.alias("cells"), series.dtype  # polars would take the name * for a pattern.
    is_too_wide = dtype.is_decimal() or str(dtype).endswith("Int128")  # for NumPy
    if dtype.is_numeric() and not (is_too_wide or series.has_nulls()):
        return Quantities(series.to_numpy())
    if dtype.is_numeric() or dtype == pl.Null:
        exact, floats = (pl.Float32, np.float32) if dtype == pl.Float32 else (pl.Float64, np.float64)
        return Quantities(in_blocks(lambda some: some.cast(exact).to_numpy(), series, floats))
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        seconds = in_blocks(lambda some: _seconds(some.to_numpy()), series, np.float64)
        return Quantities(seconds, "duration") if dtype == pl.Duration else _moments(seconds)
    if dtype == pl.Time:
        return Quantities(series.to_physical().to_numpy() / 1e9, "time")
    if dtype == pl.Boolean:
        return Labels(series.cast(pl.Int8).fill_null(-1).to_numpy(), [False, True], declared=True)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        distinct = (
            dtype.categories if isinstance(dtype, pl.Enum) else series.unique().drop_nulls().cast(pl.String)
        )
        levels = pl.Enum(distinct)

        def codes(some: pl.Series) -> np.ndarray:
            return some.cast(pl.String).cast(levels).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()

        return Labels(in_blocks(codes, series, np.int32), distinct.to_list(), declared=dtype != pl.String)
    return _from_objects(series.to_list())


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
    if set(map(type, objects)) <= {str, type(None)}:
        return _factorise(objects)
    cells = [_classify(cell) for cell in objects]
    kinds = {kind for kind, _ in cells} - {None}
    values = [value for _, value in cells]
    if kinds <= {"number"}:
        whole = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
        return Quantities(np.array(values, dtype=np.int64 if whole else np.float64))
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


def _factorise(labels: list[Any]) -> Labels:
    known = [label for label in dict.fromkeys(labels) if label is not None]
    positions = {None: -1} | {label: code for code, label in enumerate(known)}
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
