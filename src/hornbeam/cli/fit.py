"""`hornbeam fit`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import hornbeam as hb
from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.fitting import check_outputs, fit_to_task, save_fit, say_saved
from hornbeam.cli.output import say, show_facts, show_json, show_table
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.cli.task import Task
    from hornbeam.forest.posterior.held_out import HeldOut

Sampler = Literal["auto", "xbart", "bart"]

_DIRECTIONS = {"1": 1, "+1": 1, "-1": -1, "\N{MINUS SIGN}1": -1}


@options.reads_tables
def fit(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")],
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
    weights: options.Weights = "relative",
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
    if event is not None:
        options.refuse_flags(
            "does not go with --event", task=kind not in ("auto", "regression"), **{"class": classes}
        )
    elif kind not in ("auto", "ordinal"):
        options.refuse_flags("needs --task ordinal", **{"class": classes})

    from hornbeam.cli.task import Roles, read_task
    from hornbeam.forest.estimators.family_choice import named_family
    from hornbeam.parallel.tasks import on_cluster

    if kind == "auto":
        kind = "ordinal" if classes else "regression" if family != "auto" or exposure else kind
    task = read_task(
        table_file,
        reading,
        Roles(target, weight=weight, exposure=exposure, group=group, order=order, event=event),
        kind=kind if event is None else "survival",
        exclude=exclude or (),
        classes=classes or (),
        family=named_family(family, log_target=log_target, has_exposure=exposure is not None),
    )
    model = _estimator(task, sampler, chains, family, log_target, keep_outliers).set_params(
        **{
            name: n for name, n in [("n_trees", trees), ("n_draws", draws), ("n_burn", burn)] if n is not None
        },
        categorical_features=task.find_columns(categorical) if categorical else None,
        monotone=_directions(monotone, task) if monotone else None,
        weights=weights,
        n_jobs=jobs,
        random_state=seed,
    )
    if not as_json:
        say(task.description)
    with on_cluster(scheduler):
        fit_to_task(model, task, table_file, order=task.order, exposure=task.exposure, event=task.event)
    save_fit(model, task, output)
    held_out = model.held_out_ if evaluate else None
    if report is not None:
        from hornbeam.report.fit import write_fit_report

        command = options.command_line(context)
        write_fit_report(
            report,
            model,
            task.X,
            held_out,
            target=task.y.name,
            level=level,
            source=table_file,
            command=command,
        )

    if as_json:
        show_json(_summary(task, model, held_out, level) | {"output": output})
        return
    say()
    show_facts(model.describe())
    say()
    if evaluate:
        show_held_out(held_out, level)
        say()
    if output is None:
        say("Nothing was saved. Add -o model.hbm to keep the model.")
    else:
        say_saved(model, task, output)


def show_held_out(held_out: "HeldOut | None", level: float = options.DEFAULT_LEVEL) -> None:
    from hornbeam.forest.posterior.held_out import caption, remarks, score_table

    if held_out is None:
        say("The table has too few rows to hold any out, so the model is untested.")
        return
    say(caption(held_out), heading=True)
    show_table(*score_table(held_out, level))
    for text in remarks(held_out):
        say(text)


def _directions(texts: Sequence[str], task: "Task") -> dict[str, int]:
    directions: dict[str, int] = {}
    for text in texts:
        name, _, sign = text.rpartition("=")
        if not name or (direction := _DIRECTIONS.get(sign.strip())) is None:
            raise InputError(f"--monotone needs the form COLUMN=1 or COLUMN=-1, not {text!r}.")
        if directions.setdefault(task.find_columns([name.strip()])[0], direction) != direction:
            raise InputError(f"--monotone gives {name!r} both directions.")
    return directions


def _estimator(
    task: "Task", sampler: Sampler, chains: int | None, family: str, log_target: bool, keep_outliers: bool
) -> Any:
    if sampler == "auto":
        # XBART has the lower loss on real tables.
        sampler = "xbart" if chains is None else "bart"
    if sampler == "xbart":
        options.refuse_flags("needs --sampler bart", chains=chains)
    settings: dict[str, Any] = {} if chains is None else {"n_chains": chains}
    if task.kind == "regression":
        return (hb.BARTRegressor if sampler == "bart" else hb.XBARTRegressor)(
            family=family, log_target=log_target, drop_outliers=not keep_outliers, **settings
        )
    options.refuse_flags(
        "is for regression",
        log_target=log_target,
        keep_outliers=keep_outliers,
        family=family != "auto",
        exposure=task.exposure is not None,
    )
    if task.kind == "survival":
        options.refuse_flags("bart does not go with --event", sampler=sampler == "bart")
        return hb.SurvivalForest()
    if task.kind == "ordinal":
        settings["ordered"] = task.classes
    return (hb.BARTClassifier if sampler == "bart" else hb.XBARTClassifier)(**settings)


def _summary(task: "Task", model: Any, held_out: "HeldOut | None", level: float) -> dict[str, Any]:
    return {
        "task": task.kind,
        "estimator": type(model).__name__,
        "family": model.family_,
        "target": task.y.name,
        "classes": getattr(model, "classes_", None),
        "columns": model.columns_,
        "n_groups": len(model.group_effects_),
        "n_rows": task.X.height,
        "n_rows_dropped": task.n_dropped,
        "outliers": task.rows[getattr(model, "outliers_", [])],
        "held_out": None if held_out is None else held_out.to_dict(level=level),
    }
