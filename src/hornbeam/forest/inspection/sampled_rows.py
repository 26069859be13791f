"""Rows to average over: some of the user's, or rows made up from the stored histograms of the columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.forest.posterior.background import Background
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned

_MAX_SAMPLED = 2048


@dataclass
class RowSample:
    """Some of a fit's rows, for its report. Neither a model file nor a pickle holds them."""

    rows: Binned | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": None}


def sample_rows(rows: Binned, weight: np.ndarray | None = None) -> Binned:
    """Copy a random sample of the rows, in which each is as common as its weight says."""
    require_rows(rows.n_rows)
    rng = np.random.default_rng(0)
    if weight is None:
        return rows.take(rng.choice(rows.n_rows, min(rows.n_rows, _MAX_SAMPLED), replace=False))
    return rows.take(
        code_quantiles(weight, (np.arange(_MAX_SAMPLED) + rng.random(_MAX_SAMPLED)) / _MAX_SAMPLED)
    )


def synthetic_rows(binner: Binner, background: Background, n_rows: int, rng: np.random.Generator) -> Binned:
    """Make up rows whose columns are independent and distributed as in training: a Latin hypercube."""
    n_wide = sum(feature.is_wide for feature in binner.features)
    codes = np.empty((len(binner.features) - n_wide, n_rows), np.uint8)
    rows = Binned(codes, np.empty((n_wide, n_rows), np.uint16), binner.n_bins, binner.is_category)
    for out, shares in zip(rows.by_feature(), background.shares_by_feature(rows.n_bins), strict=True):
        out[:] = code_quantiles(shares, (rng.permutation(n_rows) + 0.5) / n_rows)
    return rows


def code_quantiles(shares: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    cumulative = np.cumsum(shares)
    return np.searchsorted(cumulative, probabilities * cumulative[-1])


def features_of(binner: Binner, column: int) -> list[int]:
    return [index for index, feature in enumerate(binner.features) if feature.column_index == column]


def with_codes(rows: Binned, features: Sequence[int], codes: Iterable[np.ndarray]) -> Binned:
    """A copy of the rows with other codes for these features."""
    changed = rows._replace(codes=rows.codes.copy(), wide_codes=rows.wide_codes.copy())
    targets = changed.by_feature()
    for feature, replacement in zip(features, codes, strict=True):
        targets[feature][:] = replacement
    return changed


def find_model_column(binner: Binner, column: str | int) -> int:
    """A column's place among those in use, from its name or from its position in the training table."""
    given, in_use = binner.schema.input_names, [used.name for used in binner.schema.columns]
    if isinstance(column, int | np.integer) and not isinstance(column, bool):
        if not -len(given) <= column < len(given):
            raise InputError(f"There is no column at position {column}: the table had {len(given)}.")
        column = given[column]
    if column in in_use:
        return in_use.index(column)
    if column in given:
        raise InputError(f"Column {column!r} was left out of the fit.")
    raise InputError(f"The model has no column {column!r}. {suggest(column, in_use)}")


def require_rows(n_rows: int) -> None:
    if n_rows == 0:
        raise InputError("X has no rows to average over.")
