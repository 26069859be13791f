"""`hornbeam why`."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer import Option

import hornbeam as hb
from hornbeam.checks import probability_level
from hornbeam.cli import options, presenting
from hornbeam.display import shell_line
from hornbeam.errors import InputError
from hornbeam.table.names import find_column
from hornbeam.tablefile.options import ReadOptions

_ARGUMENT_OF = {"=": "equals", ">": "above", "<": "below", ">=": "at_least", "<=": "at_most"}


@options.reads_tables
def why(
    context: typer.Context,
    table_file: options.TableFile,
    *,
    outcomes: Annotated[
        list[str],
        Option(
            "--outcome",
            metavar="COLUMN=VALUE",
            help="Or with >, >=, < or <= for =, in quotes; or just COLUMN if it holds 0 and 1. "
            "Repeat it for more values, or for both ends of a range.",
        ),
    ],
    exclude: options.Exclude = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows' subjects or sites, whose rows are not independent.")
    ] = None,
    weight: options.Weight = None,
    weights: options.Weights = "auto",
    categorical: options.Categorical = None,
    max_rules: Annotated[int, Option(min=1, metavar="N", help="The most rules.")] = 5,
    max_conditions: Annotated[int, Option(min=1, metavar="N", help="The most conditions in a rule.")] = 3,
    min_rows: Annotated[int, Option(min=1, metavar="N", help="The fewest rows that a rule covers.")] = 5,
    holdout: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Rows kept back to measure the rules. By default a third, or none of a small table.",
        ),
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals.")] = 0.95,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Find the conditions in a table under which an outcome happens."""
    from hornbeam.rules.outcome import NoQuestionError
    from hornbeam.rules.why import unread_columns
    from hornbeam.tablefile.given import open_table

    probability_level("--level", level)
    presenting.check_outputs(inputs=[table_file], report=report)
    table = open_table(table_file, reading, exclude=unread_columns(exclude or (), [group, weight]))
    column, question = _parse_outcomes(outcomes, table.names)
    try:
        rules = hb.why(
            table,
            column,
            **question,
            exclude=exclude or (),
            groups=group,
            sample_weight=weight,
            weights=weights,
            categorical_features=categorical,
            max_rules=max_rules,
            max_conditions=max_conditions,
            min_rows=min_rows,
            holdout="auto" if holdout is None else holdout,
            level=level,
            n_jobs=jobs,
            random_state=seed,
        )
    except NoQuestionError as error:
        example = shell_line(f"{column}{error.sign}VALUE")
        raise InputError(f"{error} Write it as --outcome {example}.") from None
    presenting.present(rules, context, source=table_file, report=report, as_json=as_json)


def _parse_outcomes(texts: Sequence[str], names: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The outcome's column, and the arguments of `why` that say which of its values to explain."""
    columns: dict[str, None] = {}
    question: dict[str, Any] = {}
    for text in texts:
        column, sign, value = _split_outcome(text, names)
        columns[find_column(column, names)] = None
        if sign == "=":
            question.setdefault("equals", []).append(value)
        elif sign and question.setdefault(_ARGUMENT_OF[sign], value) != value:
            raise InputError(f"--outcome has {sign} twice. Keep one of the limits.")
    if len(columns) > 1:
        raise InputError(
            f"Every --outcome must name the same column, not {' and '.join(map(repr, columns))}."
        )
    return next(iter(columns)), question


def _split_outcome(text: str, names: Sequence[str]) -> tuple[str, str, str]:
    """Split an --outcome into its column, sign and value.

    Names and values may hold signs, as in `income=>50K`, so the first sign after a known name counts.
    """
    signs = list(re.finditer("[<>]=?|=", text))
    if text in names or not signs:
        return text, "", ""
    sign = next((sign for sign in signs if text[: sign.start()].strip() in names), signs[0])
    return text[: sign.start()].strip(), sign[0], text[sign.end() :].strip()
