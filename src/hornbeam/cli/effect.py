"""`hornbeam effect`."""

import warnings
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import hornbeam as hb
from hornbeam.checks import probability_level
from hornbeam.cli import options
from hornbeam.cli.fitting import check_outputs, fit_to_task, save_fit, say_saved
from hornbeam.cli.output import say, show_json, show_table
from hornbeam.display import format_number
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.cli.task import Task
    from hornbeam.forest.posterior.effects import AverageEffect

_ASSUMPTION = (
    "This is a cause only if the treatment was given at random, or the table holds everything that "
    "affected both it and the outcome. No other column may be a result of the treatment."
)


@options.reads_tables
def effect(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    treatment: Annotated[
        str, Option(metavar="COLUMN", help="A column of two values. COLUMN=VALUE names the treated one.")
    ],
    outcome: Annotated[
        str, Option(metavar="COLUMN", help="A number or two classes. COLUMN=VALUE names the class to count.")
    ],
    better: Annotated[
        Literal["auto", "higher", "lower"],
        Option(help="Which effects to find rules for. By default those of the average's sign."),
    ] = "auto",
    output: options.ModelOutput = None,
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    weight: options.Weight = None,
    weights: options.Weights = "relative",
    group: options.Group = None,
    keep_outliers: options.KeepOutliers = False,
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
    check_outputs(table_file, output, report)

    from hornbeam.cli.task import Roles, read_task
    from hornbeam.forest.estimators.causal import ARMS
    from hornbeam.forest.posterior.effects import averages_table
    from hornbeam.parallel.tasks import on_cluster
    from hornbeam.rules.subgroups import headline, subgroups_table

    roles = Roles(outcome, weight=weight, group=group, treatment=treatment)
    task = read_task(table_file, reading, roles, kind="effect", exclude=exclude or ())
    model = hb.CausalForest(
        drop_outliers=not keep_outliers,
        weights=weights,
        categorical_features=task.find_columns(categorical) if categorical else None,
        n_jobs=jobs,
        random_state=seed,
    )
    with on_cluster(scheduler):
        fit_to_task(model, task, table_file, treatment=task.treatment, treated=task.marked)
        with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):  # The answer says it.
            averages = {among: model.average_effect(among, level=level) for among in ARMS}
        subgroups = hb.who_benefits(model, task.X, better=better, level=level)
    save_fit(model, task, output)
    answer, notes = _answer(model, averages), _notes(model)
    if report is not None:
        from hornbeam.report.effect import write_effect_report

        write_effect_report(
            report,
            model,
            task.X,
            task.treatment,
            averages,
            subgroups,
            answer=[*answer, *[headline(subgroups)] * bool(subgroups), _ASSUMPTION],
            notes=notes,
            source=table_file,
            command=options.command_line(context),
        )
    if as_json:
        effects = {among: average.to_dict() for among, average in averages.items()}
        show_json(_summary(model, task) | {"effects": effects, **subgroups.to_dict(), "output": output})
        return
    say(" ".join(answer))
    say()
    show_table(*averages_table(averages))
    say()
    say(headline(subgroups))
    if subgroups:
        show_table(*subgroups_table(subgroups))
    say()
    for note in [*notes, _ASSUMPTION]:
        say(note)
    if output is not None:
        say_saved(model, task, output)


def _answer(model: Any, averages: "dict[str, AverageEffect]") -> list[str]:
    """For all rows if the data allow it, or else for an arm for which they do."""
    from hornbeam.forest.posterior.effects import no_answer

    found = next((average for average in averages.values() if average.answerable), None)
    if found is None:
        return [
            "The data cannot answer: the two arms' rows differ so much that few can be compared.",
            "If a column is a result or a copy of the treatment, leave it out with --exclude.",
        ]
    unit, outcome, points = 1, model.target_name_, ""
    if model.outcome_classes_:
        unit, outcome, points = 100, f"the chance {_that(model)}", " percentage points"
    sign = 1 if found.mean >= 0 else -1
    mean, low, high = (format_number(unit * figure, 3) for figure in (found.mean, found.low, found.high))
    untreated, treated = model.arms_
    treatment = f"{model.treatment_name_} = {treated}, rather than {untreated},"
    opening = "On average" if found.among == "all" else f"In the {found.among} rows"
    interval = f"{100 * found.level:g}% interval"
    if found.low <= 0 <= found.high:
        text = (
            f"has no clear effect on {outcome}: the estimate is {mean}{points} ({interval} {low} to {high})"
        )
    else:
        low, high = (low, high) if sign > 0 else (high[1:], low[1:])
        change = f"{'raises' if sign > 0 else 'lowers'} {outcome} by {mean.removeprefix('-')}{points}"
        text = f"{change} ({interval} {low} to {high})"
    return [f"{opening}, {treatment} {text}.", *[no_answer(averages["all"])] * (found.among != "all")]


def _that(model: Any) -> str:
    marked = model.outcome_classes_[1]
    return f"of {model.target_name_}" if marked is True else f"that {model.target_name_} is {marked}"


def _notes(model: Any) -> list[str]:
    from hornbeam.cli.task import NO_COLUMN
    from hornbeam.rules.conditions import listed

    if model.columns_ == (NO_COLUMN,):
        return []
    shown = [*model.columns_[:12], *[f"{len(model.columns_) - 12:,} more"] * (len(model.columns_) > 12)]
    return [f"The comparison is between rows that are alike in {listed(shown, 'and')}."]


def _summary(model: Any, task: "Task") -> dict[str, Any]:
    return {
        "treatment": model.treatment_name_,
        "arms": model.arms_,
        "outcome": model.target_name_,
        "outcome_classes": model.outcome_classes_,
        "columns": model.columns_,
        "n_rows": task.X.height,
        "n_rows_dropped": task.n_dropped,
        "outliers": task.rows[model.outliers_],
    }
