"""`hornbeam predict`."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.progress import progress
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

_PREDICTED = {"survival": "risks", "treatment": "effects"}


@options.reads_tables
def predict(
    model_file: Annotated[
        str, Argument(metavar="MODEL", help="A file that `hornbeam fit` or `effect` saved.")
    ],
    table_file: options.TableFile,
    *,
    output: options.Output = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add intervals of this level, such as 0.9.")
    ] = None,
    quantiles: Annotated[
        list[float] | None, Option("--quantile", metavar="P", help="Add this quantile. Repeatable.")
    ] = None,
    above: Annotated[
        float | None, Option(metavar="NUMBER", help="Add the probability of exceeding this.")
    ] = None,
    of: Annotated[
        Literal["outcome", "mean"] | None,
        Option(help="What those three describe: a new outcome, by default, or its expected value."),
    ] = None,
    reasons: Annotated[int | None, Option(min=1, metavar="N", help="Add each row's N main reasons.")] = None,
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's exposure. By default the column of the fit's.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's group. By default the column of the fit's.")
    ] = None,
    times: Annotated[
        list[float] | None,
        Option(
            "--time",
            min=0,
            metavar="T",
            help="For survival: add the chance of the event by then. Repeatable.",
        ),
    ] = None,
    identifiers: options.Identifiers = None,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Predict each row of a table, in order, from a saved model."""
    import numpy as np

    from hornbeam.cli.prediction_columns import BatchPredictor, Request
    from hornbeam.cli.task import exposures
    from hornbeam.forest.families.base import NumericFamily
    from hornbeam.forest.families.survival import Survival
    from hornbeam.forest.posterior.model_file.contents import read_model
    from hornbeam.forest.posterior.survival import warn_if_late
    from hornbeam.parallel.tasks import on_cluster
    from hornbeam.table.columns import Column, Schema, as_labels
    from hornbeam.table.sources import column_cells
    from hornbeam.tablefile.reading import read_batches
    from hornbeam.tablefile.writing import check_output

    if interval is not None:
        probability_level("--interval", interval)
    for quantile in quantiles or ():
        probability_level("--quantile", quantile)
    if above is not None and math.isnan(above):
        raise InputError("--above must be a number, not nan.")
    if not all(map(math.isfinite, times or ())):
        raise InputError("--time must be a finite number.")
    if interval is None and above is None and not quantiles:
        options.refuse_flags("needs --interval, --quantile or --above", of=of)
    options.check_outputs_differ(inputs=[model_file, table_file], outputs=[output])
    if output is not None:
        check_output(output)
    saved = read_model(model_file)
    posterior, schema = saved.posterior, saved.posterior.binner.schema
    if posterior.exposure_name is None:
        options.refuse_flags("needs a model that was fitted with one", exposure=exposure)
    elif (exposure := exposure or posterior.exposure_name) not in [column.name for column in schema.columns]:
        columns, names = (*schema.columns, Column(exposure, "number")), (*schema.input_names, exposure)
        schema = Schema(columns, names, schema.named)
    if isinstance(family := posterior.family, Survival):
        warn_if_late(family, np.array(times or []))
    else:
        options.refuse_flags("needs a model that was fitted with --event", time=times)
    if (intercepts := posterior.intercepts) is None:
        options.refuse_flags("needs a model that was fitted with groups", group=group)
    if not isinstance(family, NumericFamily):
        reason = f"is for regression, and this model predicts {_PREDICTED.get(family.name, 'classes')}"
        options.refuse_flags(reason, quantile=quantiles, above=above)
        options.refuse_flags(f"outcome {reason}", of=of == "outcome")
    request = Request(
        interval,
        tuple(dict.fromkeys(quantiles or ())),
        above,
        of or "outcome",
        reasons,
        tuple(dict.fromkeys(times or ())),
    )
    batches = read_batches(
        table_file,
        reading,
        schema=schema,
        conventions=saved.conventions,
        carry=identifiers or (),
        groups=group or (intercepts.name if intercepts else None),
        needs_groups=group is not None,
    )

    def frames() -> Iterator["pl.DataFrame"]:
        predictor, n_done, n_new = BatchPredictor(posterior, request, jobs), 0, 0
        with progress("Predicting", None) as advance:
            for batch in batches:
                given = {}
                if exposure is not None:
                    given["exposure"] = exposures(table_file, batch.frame[exposure], n_done)
                if intercepts is not None:
                    cells = None if batch.groups is None else as_labels(column_cells(batch.groups))
                    given["groups"] = intercepts.codes(cells, batch.frame.height, tell_new_apart=False)
                    n_new += int(np.sum(given["groups"] < 0))
                X = batch.frame[:, : len(posterior.binner.schema.columns)]
                yield _beside(batch.carried, predictor.predict(X, **given))
                n_done += batch.frame.height
                advance(batch.frame.height)
        if n_new:
            rows = f"{n_new:,} of {counted(n_done, 'row')}"
            warn(f"The model does not know the group of {rows}. Those are predicted as of a new group.")

    with on_cluster(scheduler):
        write_rows(frames(), output, as_json=as_json, noun="prediction")


def _beside(carried: "pl.DataFrame", answers: "pl.DataFrame") -> "pl.DataFrame":
    for name in carried.columns:
        if name in answers.columns:
            raise InputError(f"The column {name!r} cannot be copied, since the output has one of that name.")
    return carried.hstack(answers) if carried.width else answers
