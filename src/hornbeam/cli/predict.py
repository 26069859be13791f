"""`hornbeam predict`."""

import math
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

_PREDICTED = {"classification": "classes", "survival": "risks", "effect": "effects"}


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
    restricted_means: Annotated[
        list[float] | None,
        Option(
            "--restricted-mean",
            min=0,
            metavar="T",
            help="For survival: add the mean time without the event, up to then. Repeatable.",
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

    from hornbeam.forest.families.base import OutputRequest
    from hornbeam.forest.models.batches import predict_file
    from hornbeam.forest.posterior.model_file.contents import read_model
    from hornbeam.parallel.tasks import on_cluster
    from hornbeam.tablefile.writing import check_output

    if interval is not None:
        probability_level("--interval", interval)
    for quantile in quantiles or ():
        probability_level("--quantile", quantile)
    if above is not None and math.isnan(above):
        raise InputError("--above must be a number, not nan.")
    for flag, given in ("--time", times), ("--restricted-mean", restricted_means):
        if not all(map(math.isfinite, given or ())):
            raise InputError(f"{flag} must be a finite number.")
    if interval is None and above is None and not quantiles:
        options.refuse_flags("needs --interval, --quantile or --above", of=of)
    options.check_outputs_differ(inputs=[model_file, table_file], outputs=[output])
    if output is not None:
        check_output(output)
    posterior = read_model(model_file).posterior
    family: Any = posterior.family
    if posterior.exposure_name is None:
        options.refuse_flags("needs a model that was fitted with one", exposure=exposure)
    if posterior.intercepts is None:
        options.refuse_flags("needs a model that was fitted with groups", group=group)
    if family.task == "survival":
        family.warn_if_late(np.array([*(times or ()), *(restricted_means or ())]))
    else:
        options.refuse_flags(
            "needs a model that was fitted with --event", time=times, restricted_mean=restricted_means
        )
    if family.task != "regression":
        reason = f"is for regression, and this model predicts {_PREDICTED[family.task]}"
        options.refuse_flags(reason, quantile=quantiles, above=above)
        options.refuse_flags(f"outcome {reason}", of=of == "outcome")
    frames = predict_file(
        posterior,
        table_file,
        reading,
        OutputRequest(
            interval,
            tuple(quantiles or ()),
            above,
            of or "outcome",
            tuple(times or ()),
            tuple(restricted_means or ()),
        ),
        n_reasons=reasons,
        identifiers=identifiers or (),
        groups=group,
        exposure=exposure,
        n_jobs=jobs,
    )
    with on_cluster(scheduler):
        write_rows(frames, output, as_json=as_json, noun="prediction")
