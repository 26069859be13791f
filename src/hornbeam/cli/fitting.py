"""What `fit` and `effect` share: checking their outputs, fitting to a file's rows, and saving."""

import warnings
from typing import TYPE_CHECKING, Any

from hornbeam.cli import options
from hornbeam.cli.output import say
from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.files import check_writable, holds_data

if TYPE_CHECKING:
    from hornbeam.cli.task import Task


def check_outputs(table_file: str, output: str | None, report: str | None) -> None:
    from hornbeam.report.api import check_report

    options.check_outputs_differ(inputs=[table_file], outputs=[output, report])
    if output == "-":
        raise InputError("A model cannot go to standard output. Give -o a file's name.")
    if output is not None:
        check_writable(output)
        _check_replaceable(output)
    if report is not None:
        check_report(report)


def _check_replaceable(path: str) -> None:
    from hornbeam.forest.posterior.model_file.container import is_model_file

    if holds_data(path) and not path.lower().endswith(".hbm") and not is_model_file(path):
        raise InputError(f"{path}: exists and is no model, so it is not replaced. -o names the model's file.")


def fit_to_task(model: Any, task: "Task", path: str, **by_row: Any) -> None:
    from hornbeam.forest.estimators.outliers import OUTLIER_NOTICE

    given = {name: column for name, column in by_row.items() if column is not None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", OUTLIER_NOTICE)  # It follows, with the file's row numbers.
        model.fit(task.X, task.y, task.weight, groups=task.groups, **given)
    if places := [
        f"{task.y[int(row)]} in data row {task.rows[row]:,}" for row in getattr(model, "outliers_", ())
    ]:
        warn(f"{path}: {OUTLIER_NOTICE.lower()}: {', '.join(places)}. If that is real, add --keep-outliers.")


def save_fit(model: Any, task: "Task", output: str | None) -> None:
    from hornbeam.forest.estimators.base import to_saved
    from hornbeam.forest.posterior.model_file.contents import write_model

    if output is not None:
        write_model(output, to_saved(model)._replace(conventions=task.conventions))
        if task.groups is not None and (n_groups := len(model.group_effects_)):
            names = f"the names of {counted(n_groups, 'group')} of {task.groups.name!r}"
            warn(f"{output} holds {names}, with an intercept for each. Share it as you would those names.")


def say_saved(model: Any, task: "Task", output: str) -> None:
    n_outliers = len(getattr(model, "outliers_", ()))
    rows = "all " * (not n_outliers) + counted(task.X.height - n_outliers, "row")
    say(f"Saved the fit on {rows} to {output}.")
