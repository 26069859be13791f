"""`hornbeam why`."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show_json, show_table
from hornbeam.errors import InputError, warn
from hornbeam.table.options import ReadOptions

_ARGUMENT_OF = {"=": "equals", ">": "above", "<": "below"}


@options.reads_tables
def why(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    outcome: Annotated[
        str,
        Option(
            "--outcome",
            metavar="COLUMN=VALUE",
            help="Or 'COLUMN>NUMBER' or 'COLUMN<NUMBER', in quotes; or just COLUMN if it holds 0 and 1.",
        ),
    ],
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    max_rules: Annotated[int, Option(min=1, metavar="N", help="The most rules.")] = 5,
    max_conditions: Annotated[int, Option(min=1, metavar="N", help="The most conditions in a rule.")] = 3,
    min_rows: Annotated[int, Option(min=1, metavar="N", help="The fewest rows that a rule covers.")] = 5,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Rows kept back to measure the rules; by default as affordable."),
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals.")] = 0.95,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Find the conditions in a table under which an outcome happens."""
    from hornbeam.report.check import check_report
    from hornbeam.table.reading import find_column, load_table

    options.check_level("--level", level)
    options.check_outputs_differ(inputs=[table_file], outputs=[report])
    if report is not None:
        check_report(report)
    table = load_table(table_file, reading, exclude=exclude or ())
    for notice in table.notices:
        warn(notice)
    names = table.frame.columns
    column, comparison = _parse_outcome(outcome, names)
    rules = hb.why(
        table.frame,
        find_column(column, names),
        **comparison,
        categorical_features=[find_column(name, names) for name in categorical] if categorical else None,
        max_rules=max_rules,
        max_conditions=max_conditions,
        min_rows=min_rows,
        holdout="auto" if holdout is None else holdout,
        level=level,
        n_jobs=jobs,
        random_state=seed,
    )
    if report is not None:
        from hornbeam.report.why import write_why_report

        write_why_report(report, rules, source=table_file, command=options.command_line(context))
    if as_json:
        show_json(rules.to_dict())
        return
    say(rules.headline)
    if rules:
        say()
        show_table(*rules.table(), text_columns=[1])
    say()
    for note in rules.notes:
        say(note)


def _parse_outcome(text: str, names: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Split at the first sign after a column's name. Names and values may hold signs: `income=>50K`."""
    signs = [match.start() for match in re.finditer("[=<>]", text)]
    if text in names or not signs:
        return text, {}
    at = next((at for at in signs if text[:at].strip() in names), signs[0])
    column, sign, value = text[:at].strip(), text[at], text[at + 1 :].strip()
    if sign != "=" and value.startswith("="):
        raise InputError(
            f"--outcome takes {sign} but not {sign}=. Move the threshold, or for the value "
            f"{sign + value!r} write {f'{column}={sign}{value}'!r}."
        )
    return column, {_ARGUMENT_OF[sign]: value}
