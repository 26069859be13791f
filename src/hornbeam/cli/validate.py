"""`hornbeam validate`."""

from typing import Annotated

from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import show_json
from hornbeam.errors import warn
from hornbeam.tablefile.options import ReadOptions


@options.reads_tables
def validate(
    network_file: options.NetworkFile,
    table: options.TableFile,
    *,
    targets: options.Targets = None,
    targets_file: options.TargetsFile = None,
    identifiers: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="Ignore this column. Repeatable.")
    ] = None,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    jobs: options.Jobs = options.ALL_CORES,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Count how often the diagnosis is right, on cases whose faults are known."""
    from hornbeam.cli.evidence import parse_targets
    from hornbeam.mre.validation import validate_table

    network = hb.read_network(network_file, parent_order=parent_order)
    search = {"targets": parse_targets(network, targets or (), targets_file), "memory_mb": memory_mb}
    found = validate_table(network, table, search, identifiers, jobs, reading)
    if as_json:
        show_json(found.to_dict())
    else:
        print(found)
    for row, error in list(found.errors.items())[:1]:
        warn(f"The first case that could not be explained is number {row + 1}. {error}")
