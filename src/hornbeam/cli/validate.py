"""`hornbeam validate`."""

from typing import Annotated

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.tablefile.options import ReadOptions


@options.reads_tables
def validate(
    context: typer.Context,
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
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Count how often the diagnosis is right, on cases whose faults are known."""
    from hornbeam.cli.evidence import parse_targets
    from hornbeam.mre.validation import validate_table

    check_outputs(inputs=[network_file, table, targets_file], report=report)
    network = hb.read_network(network_file, parent_order=parent_order)
    search = {"targets": parse_targets(network, targets or (), targets_file), "memory_mb": memory_mb}
    found = validate_table(network, table, search, identifiers=identifiers, n_jobs=jobs, read_options=reading)
    present(found, context, source=f"{network_file} on {table}", report=report, as_json=as_json)
