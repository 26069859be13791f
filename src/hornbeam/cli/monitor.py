"""`hornbeam monitor`: follow a log on a dynamic network."""

import csv
import io
import itertools
import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.cli.presenting import check_outputs
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions


@options.reads_tables
def monitor(
    network_file: options.NetworkFile,
    log: Annotated[
        str, Argument(metavar="LOG", help="A table with a row for each step, or - for standard input.")
    ],
    *,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="NAME", help="Show only this variable. Repeatable."),
    ] = None,
    step_column: options.StepColumn = None,
    identifiers: options.Identifiers = None,
    live: Annotated[
        bool, Option("--live", help="Answer each line of plain CSV on standard input as it arrives.")
    ] = False,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    output: options.Output = None,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Follow a log on a dynamic network: the posteriors at each step, given the steps so far."""
    from hornbeam.decisions.logs import Log
    from hornbeam.decisions.monitoring import filter_log
    from hornbeam.network.dynamic import as_dynamic

    check_outputs(inputs=[network_file, log], output=output, report=None)
    if live:
        if log != "-":
            raise InputError(
                "--live reads standard input. Give - as the log, as after `tail -n +1 -f FILE |`."
            )
        options.refuse_flags(
            "cannot go with --live",
            output=output,
            json=as_json,
            header_row=reading.header_row,
            sheet=reading.sheet,
        )
    network = as_dynamic(hb.read_network(network_file, parent_order=parent_order))
    if live:
        rows = Log(network, _live_rows(reading), step_column, identifiers or (), reading, batch_rows=1)
    else:
        rows = Log(network, log, step_column, identifiers or (), reading)
    write_rows(filter_log(network, rows, targets or None, memory_mb), output, as_json=as_json, noun="step")


def _live_rows(reading: ReadOptions) -> Iterator[dict[str, str | None]]:
    """The rows of standard input, one at a time. The reader of tables would wait, to see a file's layout."""
    text = io.TextIOWrapper(sys.stdin.buffer, reading.encoding or "utf-8-sig", newline="")
    try:
        first = text.readline()
        separator = reading.separator or max(",;\t|", key=first.count)
        lines = csv.reader(itertools.chain([first], text), delimiter=separator, skipinitialspace=True)
        names = [name.strip() for name in next(lines, [])]
        if len(set(names)) < len(names):
            raise InputError("Standard input, line 1: two columns have the same name.")
        for cells in lines:
            if len(cells) > len(names):
                raise InputError(f"Standard input, line {lines.line_num:,}: has more cells than the header.")
            if cells or len(names) == 1:  # In a table of one column, an empty line is a blank.
                padded = itertools.zip_longest(names, map(str.strip, cells), fillvalue="")
                yield {name: None if cell in ("", *reading.blanks) else cell for name, cell in padded}
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Standard input is not CSV in {text.encoding}: {error}.") from None
