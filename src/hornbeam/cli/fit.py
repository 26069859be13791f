"""`hornbeam fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.fitting import check_outputs, give_summary, save_model
from hornbeam.cli.output import say
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.table.sources import Source

Sampler = Literal["auto", "xbart", "bart"]

_DIRECTIONS = {"1": 1, "+1": 1, "-1": -1, "\N{MINUS SIGN}1": -1}


@options.reads_tables
def fit(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    target: Annotated[
        str,
        Option(
            "--target",
            "-t",
            metavar="COLUMN",
            help="The column to predict. COLUMN=VALUE names the class that reasons and --monotone are about.",
        ),
    ],
    output: options.ModelOutput = None,
    kind: Annotated[
        Literal["auto", "regression", "classification", "ordinal"],
        Option("--task", help="Predict a number, a class, or one of ordered classes."),
    ] = "auto",
    classes: Annotated[
        list[str] | None,
        Option(
            "--class", metavar="VALUE", help="An ordered class. Repeat it, from the lowest to the highest."
        ),
    ] = None,
    event: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The target is a duration, and this says if it ended in the event. Or COLUMN=VALUE.",
        ),
    ] = None,
    censored: options.Censored = None,
    entry: Annotated[
        str | None, Option(metavar="COLUMN", help="When each row came under observation, if not at time 0.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=1", help="Never let the prediction fall as this rises; -1 for rise. Repeatable."
        ),
    ] = None,
    sampler: Annotated[Sampler, Option(help="By default xbart, or bart with --chains.")] = "auto",
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    weight: options.Weight = None,
    weights: options.Weights = "auto",
    group: options.Group = None,
    order: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows' dates or times: test and calibrate on later ones.")
    ] = None,
    family: Annotated[
        str, Option(metavar="NAME", help="A number's distribution: normal, count or positive.")
    ] = "auto",
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="For counts and amounts: each row's time at risk, or size.")
    ] = None,
    log_target: Annotated[
        bool, Option("--log-target", help="Model a positive target on the log scale.")
    ] = False,
    keep_outliers: options.KeepOutliers = False,
    trees: Annotated[int | None, Option(min=1, metavar="N", help="Trees in the forest.")] = None,
    draws: Annotated[int | None, Option(min=1, metavar="N", help="Draws kept from each chain.")] = None,
    burn: Annotated[
        int | None, Option(min=0, metavar="N", help="Draws dropped from each chain's start.")
    ] = None,
    chains: Annotated[int | None, Option(min=1, metavar="N", help="Chains, for --sampler bart.")] = None,
    evaluate: Annotated[bool, Option(help="Show the scores on held-out rows.")] = True,
    level: Annotated[
        float, Option(metavar="P", help="The level of the intervals measured.")
    ] = options.DEFAULT_LEVEL,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Fit a forest to a table. It is measured on held-out rows, and the fit on all rows is saved."""
    probability_level("--level", level)
    check_outputs(table_file, output, report)
    if event is None:
        options.refuse_flags("needs --event", censored=censored, entry=entry)
    if event is not None:
        options.refuse_flags(
            "does not go with --event", task=kind not in ("auto", "regression"), **{"class": classes}
        )
    elif kind not in ("auto", "ordinal"):
        options.refuse_flags("needs --task ordinal", **{"class": classes})
    if sampler == "auto":  # XBART has the lower loss on real tables.
        sampler = "xbart" if chains is None else "bart"
    if sampler == "xbart":
        options.refuse_flags("needs --sampler bart", chains=chains)
    else:
        options.refuse_flags("bart does not go with --event", sampler=event is not None)

    from hornbeam.cli.task import TargetColumn
    from hornbeam.forest.fitting.inputs import open_training_table
    from hornbeam.forest.models.kinds import MODELS
    from hornbeam.parallel.tasks import on_cluster

    source = open_training_table(table_file, group, reading, exclude or ())
    column = TargetColumn(source, target)
    if kind == "auto" and classes:
        kind = "ordinal"
    elif kind == "auto" and (family != "auto" or exposure):
        kind = "regression"
    task = column.task(kind if event is None else "survival")
    settings: dict[str, Any] = {
        "n_trees": trees,
        "n_draws": draws,
        "n_burn": burn,
        "n_chains": chains,
        "ordered": column.order(classes or ()) if task == "ordinal" else None,
        "positive": column.positive,
        "categorical_features": [source.find(name) for name in categorical] if categorical else None,
        "monotone": _directions(monotone, source) if monotone else None,
    }
    if task == "regression":
        estimator = f"{sampler.upper()}Regressor"
        settings |= {"family": family, "log_target": log_target, "drop_outliers": not keep_outliers}
    else:
        estimator = "SurvivalForest" if task == "survival" else f"{sampler.upper()}Classifier"
        options.refuse_flags(
            "is for regression",
            log_target=log_target,
            keep_outliers=keep_outliers,
            family=family != "auto",
            exposure=exposure,
        )
    by_row = _given(
        {"sample_weight": weight, "groups": group, "exposure": exposure, "event": event, "entry": entry}
    )
    n_columns = len(source.names) - 1 - len(set(by_row.values()))
    announcement = column.announcement(task, n_columns, settings["ordered"], event, censored)
    if not as_json:
        say(announcement)
        say()

    model: Any = MODELS[estimator](**_given(settings), weights=weights, n_jobs=jobs, random_state=seed)
    with on_cluster(scheduler):
        model.fit(source, column.name, order=order, **by_row, **_given({"censored": censored}))
    if output is not None:
        save_model(model, output, group)
    summary = model.summary(level=level)
    if not evaluate:
        summary = replace(summary, held_out=None)
    give_summary(summary, context, table_file, output=output, report=report, as_json=as_json, in_full=False)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _directions(texts: Sequence[str], source: "Source") -> dict[str, int]:
    directions: dict[str, int] = {}
    for text in texts:
        name, _, sign = text.rpartition("=")
        if not name or (direction := _DIRECTIONS.get(sign.strip())) is None:
            raise InputError(f"--monotone needs the form COLUMN=1 or COLUMN=-1, not {text!r}.")
        if directions.setdefault(source.find(name.strip()), direction) != direction:
            raise InputError(f"--monotone gives {name!r} both directions.")
    return directions
