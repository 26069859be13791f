"""`hornbeam posteriors`."""

import warnings
from typing import Annotated, Any

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import write_rows
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.document import Result
from hornbeam.tablefile.options import ReadOptions


@options.reads_tables
def posteriors(
    context: typer.Context,
    network_file: options.NetworkFile,
    *,
    evidence: options.Evidence = None,
    evidence_file: options.EvidenceFile = None,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="NAME", help="Show only this variable. Repeatable."),
    ] = None,
    after: Annotated[
        list[str] | None,
        Option(metavar="NAME=STATE", help="Set this once the evidence is seen, as by a repair. Repeatable."),
    ] = None,
    jointly: Annotated[
        bool, Option("--most-probable", help="Show the states that are most probable together.")
    ] = False,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    cases: Annotated[
        str | None, Option(metavar="TABLE", help="Give the posteriors of each row of this table.")
    ] = None,
    steps: options.Steps = None,
    identifiers: options.Identifiers = None,
    output: options.Output = None,
    parent_order: options.ParentOrder = None,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Show the probability of each state, given the observations."""
    from hornbeam.cli.evidence import parse_evidence

    check_outputs(inputs=[network_file, evidence_file, cases], output=output, report=report)
    if cases is None:
        options.refuse_flags("needs --cases", id=identifiers, output=output)
    else:
        options.refuse_flags(
            "cannot go with --cases",
            evidence=evidence,
            evidence_file=evidence_file,
            after=after,
            most_probable=jointly,
            report=report,
        )
    if jointly:
        options.refuse_flags("cannot go with --most-probable", after=after)
    network = hb.read_network(
        network_file, encoding=None if cases else reading.encoding, parent_order=parent_order
    )
    network = options.over_steps(network, steps)
    if cases is not None:
        from hornbeam.inference.case_posteriors import posterior_batches
        from hornbeam.tablefile.writing import check_output

        if output is not None:
            check_output(output)
        batches = posterior_batches(network, cases, targets or None, identifiers, memory_mb, reading)
        write_rows(batches, output, as_json=as_json, noun="case")
        return

    observed = parse_evidence(network, evidence or (), evidence_file)
    settings: dict[str, Any] = {"targets": targets or None, "memory_mb": memory_mb}
    found: Result
    if jointly:
        found = hb.most_probable(network, observed, **settings)
    else:
        changes = parse_evidence(network, after or (), None)
        # The result's notes repeat the warning.
        with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):
            found = hb.posteriors(network, observed, after=changes, **settings)
    present(found, context, source=network_file, report=report, as_json=as_json)
