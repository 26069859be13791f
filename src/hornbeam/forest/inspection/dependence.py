"""Partial dependence (Friedman, 2001) and the individual curves that it averages."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.checks import whole_number
from hornbeam.errors import InputError, suggest
from hornbeam.forest.inspection.results import PairDependence, PartialDependence
from hornbeam.forest.inspection.sampled_rows import (
    code_quantiles,
    features_of,
    find_model_column,
    require_rows,
    synthetic_rows,
    with_codes,
)
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.parallel.tasks import map_tasks
from hornbeam.table.binning import Binner, Feature
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Schema, Table

Grid = int | Iterable[Any]

_GRID_ENDS = (0.01, 0.99)
_N_TYPICAL, _ROWS_FOR_TYPICAL = 4, 100


class _Axis(NamedTuple):
    """A column to set, and the values to set it to."""

    whole: Feature
    features: list[int]
    values: list[Any]
    codes: np.ndarray  # (values, features)


def partial_dependence(
    posterior: Posterior,
    column: str | int,
    table: Table | Binned | None,
    *,
    grid: Grid,
    level: float,
    max_rows: int,
    n_jobs: int | None,
) -> PartialDependence:
    whole, features, values, codes = _axis(
        posterior, column, table if isinstance(table, Table) else None, grid
    )
    picks, rows = _rows_to_average(posterior, table, max_rows)
    shared = posterior, rows, features, interval_ends(level)
    average, each = zip(*map_tasks(_at_grid_point, codes, shared=shared, n_jobs=n_jobs), strict=True)
    mean, low, high = np.moveaxis(np.stack(average), -1, 0)
    individual, individual_low, individual_high = np.moveaxis(np.stack(each, axis=1), -1, 0)
    return PartialDependence(
        column=whole.column.name,
        is_category=whole.is_category,
        grid=values,
        mean=mean,
        low=low,
        high=high,
        level=level,
        individual=individual,
        individual_low=individual_low,
        individual_high=individual_high,
        rows=picks,
        classes=posterior.classes,
        positive=posterior.family.focus,
    )


def pair_dependence(
    posterior: Posterior,
    columns: Sequence[str | int],
    table: Table | None,
    *,
    grid: int | Iterable[Grid],
    level: float,
    max_rows: int,
    n_jobs: int | None,
) -> PairDependence:
    grids = list(grid) if isinstance(grid, Iterable) else [grid] * 2
    if len(columns) != 2 or len(grids) != 2:
        raise InputError(
            "Give one column or a pair of columns. A pair's grid is a number, or a pair of grids."
        )
    one, other = (_axis(posterior, column, table, each) for column, each in zip(columns, grids, strict=True))
    if one.features == other.features:
        raise InputError(f"The pair names column {one.whole.column.name!r} twice.")
    _, rows = _rows_to_average(posterior, table, max_rows)
    shared = posterior, rows, one.features + other.features, interval_ends(level)
    points = (np.concatenate(codes) for codes in itertools.product(one.codes, other.codes))
    averages = np.stack(list(map_tasks(_average_at, points, shared=shared, n_jobs=n_jobs)))
    mean, low, high = np.moveaxis(averages.reshape(len(one.codes), -1, *averages.shape[1:]), -1, 0)
    return PairDependence(
        columns=(one.whole.column.name, other.whole.column.name),
        is_category=(one.whole.is_category, other.whole.is_category),
        grids=(one.values, other.values),
        mean=mean,
        low=low,
        high=high,
        level=level,
        classes=posterior.classes,
        positive=posterior.family.focus,
    )


def with_typical_values(posterior: Posterior, column: str, rows: Binned) -> list[tuple[Any, Binned]]:
    """A few values that span a column, each with a sample of the rows in which the column is set to it."""
    _, features, values, codes = _axis(posterior, column, None, _N_TYPICAL)
    _, rows = _rows_to_average(posterior, rows, _ROWS_FOR_TYPICAL)
    return [(value, with_codes(rows, features, own)) for value, own in zip(values, codes, strict=True)]


def _axis(posterior: Posterior, column: str | int, table: Table | None, grid: Grid) -> _Axis:
    binner = posterior.binner
    features = features_of(binner, find_model_column(binner, column))
    whole = binner.features[features[0]]
    if isinstance(grid, Iterable) and not isinstance(grid, str):
        values = list(grid)
    else:
        shares = posterior.background.shares_by_feature(binner.n_bins)[features[0]]
        values = _default_grid(whole, shares, table, whole_number("grid", grid, least=1))
    return _Axis(whole, features, values, _grid_codes([binner.features[each] for each in features], values))


def _rows_to_average(
    posterior: Posterior, table: Table | Binned | None, max_rows: int
) -> tuple[np.ndarray | None, Binned]:
    rng, max_rows = np.random.default_rng(0), whole_number("max_rows", max_rows, least=1)
    if table is None:
        return None, synthetic_rows(posterior.binner, posterior.background, max_rows, rng)
    require_rows(table.n_rows)
    picks = np.sort(rng.choice(table.n_rows, min(max_rows, table.n_rows), replace=False))
    rows = table if isinstance(table, Binned) else posterior.binner.transform(table)
    return picks, rows.take(picks)


def _average_at(
    posterior: Posterior, rows: Binned, features: list[int], ends: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    return _at_grid_point(posterior, rows, features, ends, codes)[0]


def _at_grid_point(
    posterior: Posterior, rows: Binned, features: list[int], ends: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At one point of a grid: the average's mean, low and high along a last axis, and each row's own."""
    rows, size = with_codes(rows, features, codes), posterior.rows_per_task()
    total: Any = 0.0
    each, bounds = [], posterior.family.mean_bounds
    for first in range(0, rows.n_rows, size):
        forecast = Forecast(posterior, rows.take(slice(first, first + size)))
        draws = forecast.mean_draws()
        mean = forecast.mean()
        each.append(np.concatenate([mean[..., None], draw_quantiles(draws, ends, bounds)], axis=-1))
        total += draws.sum(axis=0)
    by_row = np.concatenate(each)
    return np.concatenate(
        [by_row[..., :1].mean(axis=0), draw_quantiles(total / rows.n_rows, ends, bounds)], axis=-1
    ), by_row


def _default_grid(feature: Feature, shares: np.ndarray, table: Table | None, size: int) -> list[Any]:
    """A category's commonest levels. For another column, all its values if they are few, or its quantiles."""
    probabilities = np.linspace(*_GRID_ENDS, size)
    if feature.is_category:
        numbers = np.sort(np.argsort(-shares[1:], kind="stable")[:size]) + 1
    elif table is not None:
        seen = table.values(feature.column_index)
        seen = seen[np.isfinite(seen)]
        numbers = np.unique(seen)
        if len(numbers) > size:
            numbers = np.quantile(seen, probabilities, method="inverted_cdf")
    else:
        if not len(feature.edges):
            raise InputError(f"Column {feature.name!r} was constant in the fit, so nothing depends on it.")
        numbers = feature.bin_middles()
        if len(numbers) > size:
            numbers = numbers[code_quantiles(shares[1:], probabilities)]
    return list(dict.fromkeys(map(feature.column.to_python, numbers.tolist()))) or [None]


def _grid_codes(features: list[Feature], values: list[Any]) -> np.ndarray:
    """Bin the grid's values as they would be in a table to predict: (grid, features)."""
    column = features[0].column
    if not values:
        raise InputError(f"Column {column.name!r} needs a grid, but `grid` has no values.")
    schema = Schema((column,), (column.name,), named=True)
    alone = Binner(schema, tuple(dataclasses.replace(feature, column_index=0) for feature in features))
    codes = np.array(alone.transform({column.name: values}).by_feature()).T
    for value, code in zip(values, codes[:, 0], strict=True):
        if features[0].is_category and code == 0 and value is not None:
            raise InputError(
                f"Column {column.name!r} has no level {value!r}. {suggest(value, column.levels)}"
            )
    return codes
