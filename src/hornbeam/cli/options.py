"""Options that several commands share, so that each has one name, default and meaning."""

import functools
import inspect
import os
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from hornbeam.display import shell_line
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.network.model import Network

DEFAULT_SEED = 0
DEFAULT_LEVEL = 0.9
DEFAULT_MEMORY_MB = 1024
ALL_CORES = -1

NetworkFile = Annotated[
    str, Argument(metavar="NETWORK", help="A BIF, XMLBIF, NET, XDSL, DNE, DSC or UAI file, gzipped or not.")
]
TableFile = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="A CSV, TSV or Parquet file, a workbook, a folder of Parquet files, or - for standard input.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as strict JSON.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The seed of all random numbers.")]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", help="Threads to use; -1 is all cores.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Report = Annotated[str | None, Option(metavar="FILE", help="Also write an HTML report.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's text encoding, such as cp1250.")]
ParentOrder = Annotated[
    Literal["standard", "agrum"] | None,
    Option(help="Whether an XDSL or UAI file's tables are in the format's own order, or in pyAgrum's."),
]
MemoryMb = Annotated[int, Option(min=1, metavar="MB", help="The memory that exact inference may use.")]
EvidenceFile = Annotated[str | None, Option(metavar="FILE", help="Observations in a UAI evidence file.")]
Evidence = Annotated[
    list[str] | None,
    Option(
        "--evidence",
        "-e",
        metavar="NAME=STATE",
        help="An observation. NAME=A,B allows either state; NAME=A:0.8,B:0.2 gives likelihoods. Repeatable.",
    ),
]
Targets = Annotated[
    list[str] | None,
    Option(
        "--target",
        "-t",
        metavar="NAME",
        help="A possible cause; NAME=A,B says which states are its faults. Repeatable. By default the marked "
        "targets, or else the causes are guessed.",
    ),
]
Steps = Annotated[
    int | None, Option(min=1, metavar="N", help="Unroll a dynamic network over this many steps first.")
]
StepColumn = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The log's steps or times. By default a column named like step or time."),
]
TargetsFile = Annotated[str | None, Option(metavar="FILE", help="More targets, one on each line.")]
Identifiers = Annotated[
    list[str] | None, Option("--id", metavar="COLUMN", help="Copy this column to the output. Repeatable.")
]
Exclude = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out. Repeatable.")]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Treat these numbers as category codes. Repeatable.")
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")]
Weights = Annotated[
    Literal["auto", "relative", "counts"],
    Option(help="Whether the weights are on any scale, or count cases as in a frequency table."),
]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows' subjects or sites. Each gets a random intercept.")
]
Censored = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A value of --event that means censored. The others compete. Repeatable."),
]
KeepOutliers = Annotated[
    bool, Option("--keep-outliers", help="Keep targets that lie alone far beyond all others.")
]
ModelOutput = Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Save the model here.")]
Output = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file; else CSV is printed."),
]


def _read_options(
    separator: Annotated[str | None, Option(metavar="CHAR", help="What separates a table's cells.")] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: . or ,")] = None,
    encoding: Encoding = None,
    header_row: Annotated[
        int | None, Option(metavar="N", help="The row of column names; 0 for none.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    blanks: Annotated[
        list[str] | None, Option("--blank", metavar="TEXT", help="Another spelling of a blank. Repeatable.")
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="COLUMN=TYPE",
            help="number, category, text, boolean, date, datetime, time or duration. Repeatable.",
        ),
    ] = None,
) -> ReadOptions:
    by_column: dict[str, Any] = {}
    for text in types or ():
        column, equals, kind = text.rpartition("=")
        if not equals:
            raise InputError(f"--type needs the form COLUMN=TYPE, not {text!r}.")
        # A model would parse a column of text again, and might find numbers in it.
        by_column[column] = "category" if kind == "text" else kind
    return ReadOptions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header_row=header_row,
        sheet=sheet,
        day_first=day_first,
        blanks=tuple(blanks or ()),
        types=by_column,
    )


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a table. It receives them as one argument, `reading`."""
    shared = inspect.signature(_read_options).parameters
    own = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "reading"
    ]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in [*own, *shared.values()]]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = _read_options(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def command_line(context: typer.Context) -> str:
    """The shell line that repeats this run."""
    return shell_line(*context.obj)


def over_steps(network: "Network", n_steps: int | None) -> "Network":
    """Apply --steps, without which a dynamic network is refused before any name is looked up."""
    from hornbeam.network.model import arrays_of

    network = network if n_steps is None else network.unroll(n_steps)
    arrays_of(network)
    return network


def check_outputs_differ(*, inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse to write over a file that this run reads, or writes something else to."""
    taken = {_identity(0 if path == "-" else path) for path in inputs if path}
    for path in outputs:
        if path and path != "-":
            if (identity := _identity(path)) and identity in taken:
                raise InputError(
                    f"{path}: this run already uses that file. Choose another name for the output."
                )
            taken.add(identity)


def _identity(file: str | int) -> object:
    """A key that is the same for a file under any link or redirection, or None for a pipe or a device."""
    try:
        status = os.stat(file)
    except OSError:
        return isinstance(file, str) and os.path.realpath(file)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def refuse_flags(reason: str, **flags: object) -> None:
    """Refuse the first of these flags that was given, since it would be ignored."""
    for name, value in flags.items():
        if value is not None and value is not False and value != []:
            raise InputError(f"--{name.replace('_', '-')} {reason}.")
