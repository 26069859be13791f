"""`hornbeam fit`."""

import warnings
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show_facts, show_json, show_table
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.files import check_writable, holds_data
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.cli.task import Task
    from hornbeam.forest.posterior.held_out import HeldOut

Sampler = Literal["auto", "xbart", "bart"]


@options.reads_tables
def fit(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save the model here.")
    ] = None,
    kind: Annotated[
        Literal["auto", "regression", "classification"], Option("--task", help="Predict a number or a class.")
    ] = "auto",
    sampler: Annotated[Sampler, Option(help="By default xbart, or bart with --chains.")] = "auto",
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")] = None,
    weights: Annotated[
        Literal["relative", "counts"], Option(help="Whether the weights are on any scale, or count copies.")
    ] = "relative",
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows' subjects or sites: test and calibrate on new ones.")
    ] = None,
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
    keep_outliers: Annotated[
        bool, Option("--keep-outliers", help="Keep targets that lie alone far beyond all others.")
    ] = False,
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
    from hornbeam.report.check import check_report

    options.check_level("--level", level)
    options.check_outputs_differ(inputs=[table_file], outputs=[output, report])
    if output == "-":
        raise InputError("A model cannot go to standard output. Give -o a file's name.")
    if output is not None:
        check_writable(output)
        _check_replaceable(output)
    if report is not None:
        check_report(report)

    from hornbeam.cli.task import read_task
    from hornbeam.forest.estimators.base import to_saved
    from hornbeam.forest.estimators.family_choice import named_family
    from hornbeam.forest.posterior.model_file.contents import write_model
    from hornbeam.parallel.tasks import on_cluster

    task = read_task(
        table_file,
        reading,
        target=target,
        kind="regression" if kind == "auto" and (family != "auto" or exposure) else kind,
        weight=weight,
        exclude=exclude or (),
        exposure=exposure,
        group=group,
        order=order,
        family=named_family(family, log_target=log_target, has_exposure=exposure is not None),
    )
    model = _estimator(task, sampler, chains, family, log_target, keep_outliers).set_params(
        **{
            name: n for name, n in [("n_trees", trees), ("n_draws", draws), ("n_burn", burn)] if n is not None
        },
        categorical_features=task.find_columns(categorical) if categorical else None,
        weights=weights,
        n_jobs=jobs,
        random_state=seed,
    )
    if not as_json:
        say(task.description)
    with on_cluster(scheduler):
        _fit(model, task, table_file)
    if output is not None:
        write_model(output, to_saved(model)._replace(conventions=task.conventions))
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
        n_outliers = len(getattr(model, "outliers_", ()))
        rows = "all " * (not n_outliers) + counted(task.X.height - n_outliers, "row")
        say(f"Saved the fit on {rows} to {output}.")


def show_held_out(held_out: "HeldOut | None", level: float = options.DEFAULT_LEVEL) -> None:
    from hornbeam.forest.posterior.held_out import caption, remarks, score_table

    if held_out is None:
        say("The table has too few rows to hold any out, so the model is untested.")
        return
    say(caption(held_out), heading=True)
    show_table(*score_table(held_out, level))
    for text in remarks(held_out):
        say(text)


def _check_replaceable(path: str) -> None:
    from hornbeam.forest.posterior.model_file.container import is_model_file

    if holds_data(path) and not path.lower().endswith(".hbm") and not is_model_file(path):
        raise InputError(f"{path}: exists and is no model, so it is not replaced. -o names the model's file.")


def _fit(model: Any, task: "Task", path: str) -> None:
    from hornbeam.forest.estimators.regressor import OUTLIER_NOTICE

    exposure = {} if task.exposure is None else {"exposure": task.exposure}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", OUTLIER_NOTICE)  # It follows, with the file's row numbers.
        model.fit(task.X, task.y, task.weight, groups=task.groups, order=task.order, **exposure)
    if places := [
        f"{task.y[int(row)]} in data row {task.rows[row]:,}" for row in getattr(model, "outliers_", ())
    ]:
        warn(f"{path}: {OUTLIER_NOTICE.lower()}: {', '.join(places)}. If that is real, add --keep-outliers.")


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
    return (hb.BARTClassifier if sampler == "bart" else hb.XBARTClassifier)(**settings)


def _summary(task: "Task", model: Any, held_out: "HeldOut | None", level: float) -> dict[str, Any]:
    return {
        "task": task.kind,
        "estimator": type(model).__name__,
        "family": model.family_,
        "target": task.y.name,
        "classes": getattr(model, "classes_", None),
        "columns": model.columns_,
        "n_rows": task.X.height,
        "n_rows_dropped": task.n_dropped,
        "outliers": task.rows[getattr(model, "outliers_", [])],
        "held_out": None if held_out is None else held_out.to_dict(level=level),
    }
