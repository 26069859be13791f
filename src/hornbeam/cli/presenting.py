"""The first and the last step of a command that has one result."""

from collections.abc import Mapping
from typing import Any

import typer

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import show, show_json
from hornbeam.document import document_of
from hornbeam.report.api import check_report


def check_outputs(*, inputs: list[str | None], report: str | None, output: str | None = None) -> None:
    """Before any work, refuse outputs that would replace an input, and a report that cannot be written."""
    options.check_outputs_differ(inputs=inputs, outputs=[output, report])
    if report is not None:
        check_report(report)


def present(
    result: Any,
    context: typer.Context,
    *,
    source: str,
    report: str | None,
    as_json: bool,
    more_json: Mapping[str, Any] | None = None,
) -> None:
    """Write a result's report if one was asked for, and print the result as text or as JSON."""
    if report is not None:
        hb.write_report(result, report, source=source, command=options.command_line(context))
    if as_json:
        show_json({**result.to_dict(), **(more_json or {})})
    else:
        show(document_of(result))
