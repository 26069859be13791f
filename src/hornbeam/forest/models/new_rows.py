"""Reading the rows that a fitted model is asked about."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.models.shifts import warn_of_shifts
from hornbeam.forest.models.unseen_notices import warn_of_late_dates, warn_of_unseen_levels
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.times import horizons_of
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table
from hornbeam.table.labels import blank_rows
from hornbeam.table.row_values import DROP_OR_FILL, read_exposures, row_values, warn_if_misaligned
from hornbeam.table.sources import Source, open_source, record_or
from hornbeam.tablefile.given import is_path, open_table
from hornbeam.tablefile.options import ReadOptions


class NewRows(NamedTuple):
    binned: Binned
    groups: np.ndarray | None  # the codes of `InterceptsTerm`
    exposure: np.ndarray | None
    horizons: np.ndarray | None  # as `Drift` measures them
    table: Table


def read_table_for(posterior: Posterior, X: Any, owner: str) -> Table:
    """Find the model's columns in a frame, an array or a file. `owner` names the model in messages."""
    if is_path(X):
        X, _, _ = _read_file(posterior, X, None, None)
    return posterior.binner.read(X, owner=owner)


def bin_rows(posterior: Posterior, table: Table, n_jobs: int | None) -> Binned:
    """Bin the rows, and warn where they are unlike the fitted ones."""
    rows = posterior.binner.transform(table, n_jobs=n_jobs)
    warn_of_unseen_levels(posterior.binner, table, rows, posterior.background.code_shares)
    warn_of_shifts(posterior, table, rows)
    warn_of_late_dates(posterior, table, rows)
    return rows


def read_new_rows(
    posterior: Posterior, X: Any, groups: Any, exposure: Any, owner: str, n_jobs: int | None, for_draws: bool
) -> NewRows:
    """Read the rows with their groups and exposures, each of which may be the name of a column of X."""
    intercepts, input_names = posterior.intercepts, posterior.binner.schema.input_names
    if exposure is not None and posterior.exposure_name is None:
        raise InputError("This model was fitted without an exposure, so it cannot predict with one.")
    was_tested_by_groups = posterior.held_out is not None and posterior.held_out.split == "groups"
    if groups is not None and intercepts is None and not was_tested_by_groups:
        raise InputError("This model has no groups, so it cannot predict with them.")
    warn_if_misaligned(X=X, groups=groups, exposure=exposure)
    if is_path(X):
        X, groups, exposure = _read_file(posterior, X, groups, exposure)
    source = open_source(record_or(X, input_names))
    table = read_table_for(posterior, source, owner)
    binned = bin_rows(posterior, table, n_jobs)

    codes = None
    if intercepts is not None:
        names, name = None, posterior.group_name
        if groups is None and name in table.names:  # The fit took its subjects from a predictor.
            names = table.cells(table.names.index(name))
        elif groups is not None or has_column(source, name):
            names = row_values(name if groups is None else groups, "groups", source).cells
        codes = intercepts.codes(names, binned.n_rows, tell_new_apart=for_draws)
    exposures = None if exposure is None else read_exposures(row_values(exposure, "exposure", source))
    return NewRows(binned, codes, exposures, horizons_of(posterior.binner, posterior.drift, table), table)


def has_column(X: Any, name: str | None) -> bool:
    """Whether a frame, a dict of columns, a record or an open table has this column."""
    if isinstance(X, Source):
        return X.named and name in X.positions
    return name in (X.keys() if hasattr(X, "keys") else getattr(X, "columns", ()))


def column_or(given: Any, subject: str, X: Any) -> Any:
    """The column of X that `given` names, as `fit` takes it. Anything but a name is returned as it is."""
    if not isinstance(given, str):
        return given
    source = open_table(X)
    values = row_values(given, subject, source)
    values.refuse_rows(blank_rows(values.cells), "is blank", DROP_OR_FILL)
    return source.column(str(values.name))


def as_numbers(given: Any, name: str) -> np.ndarray:
    """An argument that is one number or a list of numbers, as an array of no dimensions or of one."""
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or np.isnan(numbers).any():
        raise InputError(f"{name} must be a number or a list of numbers, with no blanks.")
    return numbers


def _read_file(posterior: Posterior, path: Any, groups: Any, exposure: Any) -> tuple[Any, Any, Any]:
    """The model's columns of a file, read as `hornbeam predict` reads them, and its groups and exposures."""
    import polars as pl

    from hornbeam.forest.models.batches import file_batches

    group_column = groups if isinstance(groups, str) else None
    exposure_column = exposure if isinstance(exposure, str) else None
    options = ReadOptions(caller="python")
    is_predictor = any(column.name == posterior.group_name for column in posterior.binner.schema.columns)
    wanted = posterior.group_name if groups is None and not is_predictor else group_column
    batches = list(
        file_batches(
            posterior, path, options, exposure_column, groups=wanted, needs_groups=groups is not None
        )
    )
    frame = pl.concat([batch.frame for batch in batches])
    if batches[0].groups is not None:
        groups = pl.concat([batch.groups for batch in batches if batch.groups is not None])
    if exposure_column is not None:
        exposure = frame[exposure_column]
    return frame[:, : len(posterior.binner.schema.columns)], groups, exposure
