"""Predicting a table file a batch of rows at a time, so that memory does not grow with the file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.files import FilePath, display_name
from hornbeam.forest.families.base import OutputRequest
from hornbeam.forest.inspection.attribution import Attributor, main_reasons
from hornbeam.forest.inspection.effects import warn_of_guesses
from hornbeam.forest.models.extrapolation import overshoots_of
from hornbeam.forest.models.shifts import MAX_ROWS, SEED, warn_of_shifts
from hornbeam.forest.models.unseen_notices import warn_of_late_dates
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.times import horizons_of
from hornbeam.progress import progress
from hornbeam.table.cells import column_cells
from hornbeam.table.columns import Column
from hornbeam.table.row_values import RowValues, read_exposures
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import Batch, read_batches


def file_batches(
    posterior: Posterior, path: FilePath, options: ReadOptions, exposure: str | None, **others: Any
) -> Iterator[Batch]:
    """Stream the model's columns, typed as in the fit, and then any column of exposures.

    The `others` are keywords of `read_batches`.
    """
    schema = posterior.binner.schema
    if exposure is not None and all(column.name != exposure for column in schema.columns):
        columns, names = (*schema.columns, Column(exposure, "number")), (*schema.input_names, exposure)
        schema = replace(schema, columns=columns, input_names=names)
    return read_batches(path, options, schema=schema, **others)


def predict_file(
    posterior: Posterior,
    path: FilePath,
    options: ReadOptions,
    request: OutputRequest,
    *,
    n_reasons: int | None = None,
    identifiers: Sequence[str] = (),
    groups: str | None = None,
    exposure: str | None = None,
    n_jobs: int | None = 1,
) -> Iterator[pl.DataFrame]:
    """Yield the output columns for each batch. Groups and exposures default to the fit's columns."""
    if n_reasons and getattr(posterior.family, "arm", None) is not None:
        raise InputError("Reasons are for the effect of one arm, and this model has several.")
    exposure, intercepts = exposure or posterior.exposure_name, posterior.intercepts
    batches = file_batches(
        posterior,
        path,
        options,
        exposure,
        carry=identifiers,
        groups=groups or posterior.group_name,
        needs_groups=groups is not None,
    )
    attributor, n_done, n_new = Attributor(posterior), 0, 0
    sample, rare = _Sample(), posterior.held_out and posterior.held_out.ranking
    n_named, n_expected = 0, 0.0  # of the rare class
    with progress("Predicting", None) as advance:
        for batch in batches:
            n_rows, exposures, codes = batch.frame.height, None, None
            if exposure is not None:
                cells, positions = column_cells(batch.frame[exposure]), np.arange(n_done, n_done + n_rows)
                exposures = read_exposures(
                    RowValues(cells, "The exposure", exposure, display_name(path), positions)
                )
            if intercepts is not None:
                names = None if batch.groups is None else column_cells(batch.groups)
                codes = intercepts.codes(names, n_rows, tell_new_apart=False)
                n_new += int(np.count_nonzero(codes < 0))
            X = batch.frame[:, : len(posterior.binner.schema.columns)]
            answers = output_frame(attributor, X, request, n_reasons, exposures, codes, n_jobs)
            yield _beside(batch.carried, answers)
            if rare and (chances := answers.get_column(f"p_{rare.label}", default=None)) is not None:
                n_named += answers["prediction"].to_list().count(rare.label)
                n_expected += chances.sum()
            sample.add(X)
            n_done += n_rows
            advance(n_rows)
    if n_done:
        table = posterior.binner.read(sample.rows)
        binned = posterior.binner.transform(table)
        warn_of_shifts(posterior, table, binned)
        if posterior.family.task == "effect":
            warn_of_guesses(posterior, binned, (posterior, *posterior.companions))
    if rare and rare.thresholds and n_expected > max(2 * n_named, 1):
        warn(
            f"The column 'prediction' holds each row's most probable class, which is {rare.label} in "
            f"{n_named:,} of {counted(n_done, 'row')}, though about {n_expected:,.0f} will have that class. "
            f"To find those, sort by 'p_{rare.label}'. `hornbeam info` shows what each threshold finds."
        )
    if n_new:
        rows = f"{n_new:,} of {counted(n_done, 'row')}"
        warn(f"The model does not know the group of {rows}. Those are predicted as of a new group.")


class _Sample:
    """A few rows, drawn evenly from all the batches. One batch of a sorted file would be unlike the fit."""

    def __init__(self) -> None:
        self.rows, self._keys, self._rng = pl.DataFrame(), np.empty(0), np.random.default_rng(SEED)

    def add(self, batch: pl.DataFrame) -> None:
        keys = np.append(self._keys, self._rng.random(batch.height))
        rows = pl.concat([self.rows, batch], how="vertical_relaxed") if self.rows.height else batch
        kept = np.flatnonzero(
            keys <= (np.partition(keys, MAX_ROWS - 1)[MAX_ROWS - 1] if len(keys) > MAX_ROWS else 1)
        )
        self.rows, self._keys = rows[kept], keys[kept]


def output_frame(
    attributor: Attributor,
    X: pl.DataFrame,
    request: OutputRequest,
    n_reasons: int | None = None,
    exposure: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    n_jobs: int | None = 1,
) -> pl.DataFrame:
    """The same numbers as a model's methods give, with the rows binned and the draws evaluated only once."""
    if X.height == 0:  # A row of blanks gives the header of an empty result.
        return output_frame(attributor, X.clear(1), request, n_reasons).clear()
    posterior = attributor.posterior
    table = posterior.binner.read(X)
    rows = posterior.binner.transform(table, n_jobs=n_jobs)
    warn_of_late_dates(posterior, table, rows)
    records = posterior.predict(
        Forecast.output_records,
        rows,
        request,
        exposure=exposure,
        groups=groups,
        horizons=horizons_of(posterior.binner, posterior.drift, table),
        overshoots=overshoots_of(posterior, table, rows),
        n_jobs=n_jobs,
    )
    columns = {name: records[name] for name in records.dtype.names or ()}
    frame = pl.DataFrame(
        {name: each if each.dtype == float else each.tolist() for name, each in columns.items()}
    )
    if n_reasons:
        return frame.hstack(main_reasons(attributor, table, k=n_reasons, n_jobs=n_jobs).to_frame())
    return frame


def _beside(carried: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    for name in carried.columns:
        if name in answers.columns:
            raise InputError(f"The column {name!r} cannot be copied, since the output has one of that name.")
    return carried.hstack(answers) if carried.width else answers
