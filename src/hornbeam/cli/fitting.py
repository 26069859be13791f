"""What `fit` and `effect` share: checking their outputs, and giving their results."""

from typing import Any

import typer

import hornbeam as hb
from hornbeam.cli import options, presenting
from hornbeam.cli.output import say, show, show_json
from hornbeam.display import counted
from hornbeam.document import document_of
from hornbeam.errors import InputError, warn
from hornbeam.files import check_writable, holds_data


def check_outputs(table_file: str, output: str | None, report: str | None) -> None:
    presenting.check_outputs(inputs=[table_file], report=report, output=output)
    if output == "-":
        raise InputError("A model cannot go to standard output. Give -o a file's name.")
    if output is not None:
        check_writable(output)
        _check_replaceable(output)


def _check_replaceable(path: str) -> None:
    from hornbeam.forest.posterior.model_file.container import is_model_file

    if holds_data(path) and not path.lower().endswith(".hbm") and not is_model_file(path):
        raise InputError(f"{path}: exists and is no model, so it is not replaced. -o names the model's file.")


def save_model(model: Any, output: str, group: str | None) -> None:
    model.save(output)
    if group is not None and (n_groups := len(model.group_effects_) - len(model.withheld_groups_)):
        names = f"the names of {counted(n_groups, 'group')} of {group!r}"
        warn(f"{output} holds {names}, with an intercept for each. Share it as you would those names.")


def give_summary(
    summary: Any,
    context: typer.Context,
    table_file: str,
    *,
    output: str | None,
    report: str | None,
    as_json: bool,
    in_full: bool,
) -> None:
    """Write the report, and print the summary and where the model went."""
    if report is not None:
        hb.write_report(summary, report, source=table_file, command=options.command_line(context))
    fields = summary.to_dict()
    if as_json:
        show_json(fields | {"output": output})
        return
    show(document_of(summary, in_full=in_full))
    say()
    if output is None:
        say("Nothing was saved. Add -o model.hbm to keep the model.")
    else:
        rows = counted(fields["n_rows"] - len(fields["outliers"]), "row")
        say(f"Saved the fit on {rows if fields['outliers'] else f'all {rows}'} to {output}.")
