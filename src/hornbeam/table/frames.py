"""Results as polars or pandas frames, and what those libraries add to a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from hornbeam.checks import one_of
from hornbeam.errors import MissingExtraError

Backend = Literal["polars", "pandas"]


class CategoryType(NamedTuple):
    """The fields that a categorical type of pandas has."""

    categories: Any  # a polars Series
    ordered: bool


@dataclass(frozen=True)
class NumberCategories:
    """A categorical column of numbers, as pandas has and writes them. Those of polars hold only text."""

    values: Any  # a polars Series
    dtype: CategoryType

    @property
    def shape(self) -> tuple[int]:
        return (len(self.values),)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, mask: Any) -> "NumberCategories":
        return NumberCategories(self.values.filter(mask), self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.values.__array__(dtype, copy)


def is_stored_index(name: str) -> bool:
    """Whether this is the name under which pandas or Dask stores an index that has no name of its own."""
    return re.fullmatch(r"__index_level_[0-9]+__|__null_dask_index__", name) is not None


def make_frame(
    columns: Mapping[str, Any],
    *,
    backend: Backend = "polars",
    dtypes: Mapping[str, Any] | None = None,
    notes: Sequence[str] | None = None,
) -> Any:
    """A frame of equally long lists or arrays, with None for a blank.

    `dtypes` gives Python types (`str`, `float`, `list[str]`) to columns that may be empty or all blank.
    A result's `notes` become a last column, the same in every row, so that they survive a filter or a join.
    """
    import polars as pl

    types = dtypes or {}
    frame = pl.DataFrame(
        [pl.Series(name, cells, dtype=types.get(name), strict=False) for name, cells in columns.items()]
    )
    if notes is not None:
        frame = frame.with_columns(notes=pl.lit(" ".join(notes) or None, pl.String))
    return convert_frame(frame, backend)


def convert_frame(frame: Any, backend: Backend) -> Any:
    """Convert a polars frame to a frame of `backend`."""
    if one_of("backend", backend, ("polars", "pandas")) == "polars":
        return frame
    if find_spec("pandas") is None:
        raise MissingExtraError('backend="pandas" needs pandas. Run: pip install pandas')
    import pandas as pd

    # The columns go through NumPy, because polars' own conversion imports pyarrow, which is slow.
    return pd.DataFrame(
        {
            series.name: pd.Series(series.to_list(), dtype=object)
            if series.dtype.is_nested()
            else series.to_numpy(writable=True)
            for series in frame
        }
    )
