"""`hornbeam effect`."""

from typing import Annotated, Literal

import typer
from typer import Option

from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.fitting import check_outputs, give_summary, save_model
from hornbeam.tablefile.options import ReadOptions


@options.reads_tables
def effect(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    treatment: Annotated[
        str,
        Option(metavar="COLUMN", help="Two arms or more, or a dose. COLUMN=VALUE names the treated of two."),
    ],
    outcome: Annotated[
        str,
        Option(
            metavar="COLUMN",
            help="A number, a duration or two classes. COLUMN=VALUE names the class to count.",
        ),
    ],
    control: Annotated[
        str | None, Option(metavar="VALUE", help="The arm with which each other is compared.")
    ] = None,
    dose: Annotated[
        bool | None,
        Option(
            "--dose/--arms", help="What a treatment's numbers are. By default over six values are a dose."
        ),
    ] = None,
    event: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Which durations ended in the event, or COLUMN=VALUE."),
    ] = None,
    censored: options.Censored = None,
    horizon: Annotated[
        float | None, Option(metavar="T", help="With --event, the time at which to compare survival.")
    ] = None,
    better: Annotated[
        Literal["auto", "higher", "lower"],
        Option(help="Which effects to find rules for. By default those of the average's sign."),
    ] = "auto",
    output: options.ModelOutput = None,
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    weight: options.Weight = None,
    weights: options.Weights = "auto",
    group: options.Group = None,
    drop_outliers: Annotated[
        bool | None,
        Option(
            "--drop-outliers/--keep-outliers",
            help="Leave out outcomes far beyond all others. By default, only codes such as 9999.",
        ),
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals.")] = 0.95,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Estimate what a treatment does to an outcome: on average, and where it does most."""
    probability_level("--level", level)
    if event is None:
        options.refuse_flags("needs --event", horizon=horizon, censored=censored)
    check_outputs(table_file, output, report)

    from hornbeam.forest.fitting.inputs import open_training_table
    from hornbeam.forest.models.causal import CommandCausalModel
    from hornbeam.parallel.tasks import on_cluster

    source = open_training_table(table_file, group, reading, exclude or ())
    model = CommandCausalModel(
        drop_outliers="auto" if drop_outliers is None else drop_outliers,
        weights=weights,
        categorical_features=[source.find(name) for name in categorical] if categorical else None,
        n_jobs=jobs,
        random_state=seed,
    )
    with on_cluster(scheduler):
        model.fit(
            source,
            outcome,
            weight,
            treatment=treatment,
            control=control,
            dose="auto" if dose is None else dose,
            event=event,
            censored=censored or None,
            horizon="auto" if horizon is None else horizon,
            groups=group,
        )
        if output is not None:
            save_model(model, output, group)
        summary = model.summary(level=level, better=better)
        give_summary(
            summary, context, table_file, output=output, report=report, as_json=as_json, in_full=True
        )
