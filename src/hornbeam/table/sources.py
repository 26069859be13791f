"""Arrays, lists and frames behind one interface: a table whose columns are fetched one at a time."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from numbers import Integral
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.table.cells import Cells, Labels, as_array, column_cells, is_instance, out_of_arrow
from hornbeam.table.frames import CategoryType, NumberCategories
from hornbeam.table.names import find_column, match_name
from hornbeam.table.spelling import Spellings
from hornbeam.table.stored import Keep, held

# Text and Python objects are slow enough to convert only once, but a large table is never held twice.
_MAX_CELLS_CACHED = 10_000_000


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
        return out_of_arrow(self._fetch(self.position(self.find(name))))

    def cells(self, column: int | str) -> Cells:
        """The cells of a column, by its position or its name."""
        position = self.position(self.find(column)) if isinstance(column, str) else column
        if position in self._cache:
            return self._cache[position]
        try:
            cells = column_cells(self._fetch(position))
        except InputError as error:
            raise type(error)(f"Column {self.names[position]!r}: {error}") from None
        is_slow = isinstance(cells, Labels) or cells.kind != "number" or not self._is_frame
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
            column = out_of_arrow(self._fetch(position))
            if is_instance(column, "polars", "Series"):
                return column.filter(mask)
            return (column if hasattr(column, "dtype") else as_array(column))[mask]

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
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "polars", "DataFrame"):
        return Source(data.columns, data.shape, data.to_series, is_frame=True)
    if is_instance(data, "pandas", "DataFrame"):
        columns = [series for _, series in data.items()]
        return Source(data.columns.tolist(), data.shape, columns.__getitem__, is_frame=True)
    if is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch"):
        from hornbeam.table.arrow import convert_table

        headers, fetches = convert_table(data)
        return Source(headers, (len(data), len(headers)), lambda j: fetches[j](), is_frame=True)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        columns = [[row.get(name) for row in data] for name in names]
        return Source(list(names), (len(data) if names else 0, len(names)), columns.__getitem__)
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
    if is_instance(data, "pandas", "Series") and not set(names).isdisjoint(map(str, data.index)):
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
    return Source(list(data), shape, columns.__getitem__)


def _as_matrix(data: Any) -> np.ndarray:
    matrix = as_array(data)
    if matrix.ndim == 0:
        hint = " To read a file, use hornbeam.read_table." if isinstance(data, str) else ""
        raise InputError(f"Expected a frame or a 2-D array, not {type(data).__name__}.{hint}")
    if matrix.ndim != 2:
        raise InputError(
            f"Expected a frame or a 2-D array, not an array of shape {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    return matrix
