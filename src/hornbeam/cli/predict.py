"""`hornbeam predict`."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.errors import InputError
from hornbeam.progress import progress
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl


@options.reads_tables
def predict(
    model_file: Annotated[str, Argument(metavar="MODEL", help="A file that `hornbeam fit` saved.")],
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
    identifiers: options.Identifiers = None,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Predict each row of a table, in order, from a saved model."""
    from hornbeam.cli.prediction_columns import BatchPredictor, Request
    from hornbeam.cli.task import exposures
    from hornbeam.forest.posterior.model_file.contents import read_model
    from hornbeam.parallel.tasks import on_cluster
    from hornbeam.table.columns import Column, Schema
    from hornbeam.tablefile.reading import read_batches
    from hornbeam.tablefile.writing import check_output

    if interval is not None:
        options.check_level("--interval", interval)
    for quantile in quantiles or ():
        options.check_level("--quantile", quantile)
    if above is not None and math.isnan(above):
        raise InputError("--above must be a number, not nan.")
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
    if posterior.classes is not None:
        reason = "is for regression, and this model predicts classes"
        options.refuse_flags(reason, quantile=quantiles, above=above)
        options.refuse_flags(f"outcome {reason}", of=of == "outcome")
    request = Request(interval, tuple(dict.fromkeys(quantiles or ())), above, of or "outcome", reasons)
    batches = read_batches(
        table_file,
        reading,
        schema=schema,
        conventions=saved.conventions,
        carry=identifiers or (),
    )

    def frames() -> Iterator["pl.DataFrame"]:
        predictor, n_done = BatchPredictor(posterior, request, jobs), 0
        with progress("Predicting", None) as advance:
            for batch in batches:
                given = () if exposure is None else (exposures(table_file, batch.frame[exposure], n_done),)
                X = batch.frame[:, : len(posterior.binner.schema.columns)]
                yield _beside(batch.carried, predictor.predict(X, *given))
                n_done += batch.frame.height
                advance(batch.frame.height)

    with on_cluster(scheduler):
        write_rows(frames(), output, as_json=as_json, noun="prediction")


def _beside(carried: "pl.DataFrame", answers: "pl.DataFrame") -> "pl.DataFrame":
    for name in carried.columns:
        if name in answers.columns:
            raise InputError(f"The column {name!r} cannot be copied, since the output has one of that name.")
    return carried.hstack(answers) if carried.width else answers
