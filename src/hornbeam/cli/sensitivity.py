"""`hornbeam sensitivity`."""

from typing import Annotated

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.errors import InputError


def sensitivity(
    context: typer.Context,
    network_file: options.NetworkFile,
    *,
    evidence: options.Evidence = None,
    evidence_file: options.EvidenceFile = None,
    of: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=STATE",
            help="The state whose probability is studied; NAME=A,B is either. Repeat it for states that hold "
            "together. By default the diagnosis that explain gives.",
        ),
    ] = None,
    targets: options.Targets = None,
    targets_file: options.TargetsFile = None,
    k: Annotated[int, Option("--top", "-k", min=1, metavar="N", help="The most entries to show.")] = 8,
    limits: Annotated[
        bool | None,
        Option(
            "--limits/--no-limits", help="Find where the diagnosis changes. By default, if that is quick."
        ),
    ] = None,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    encoding: options.Encoding = None,
    parent_order: options.ParentOrder = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Show which of a network's numbers matter, and when they change the answer."""
    from hornbeam.cli.evidence import parse_evidence, parse_targets

    check_outputs(inputs=[network_file, evidence_file, targets_file], report=report)
    network = hb.read_network(network_file, encoding=encoding, parent_order=parent_order)
    studied: dict[str, list[str]] = {}
    for text in of or ():
        for name, states in (parse_targets(network, [text]) or {}).items():
            if states is None:
                raise InputError(f"--of needs a state, as in {name}={network.states[name][0]}.")
            if studied.setdefault(name, states) != states:
                raise InputError(
                    f"{name!r} is named twice. For either of two states, write {name}=ONE,OTHER."
                )
    found = hb.sensitivity(
        network,
        parse_evidence(network, evidence or (), evidence_file),
        of=studied or None,
        targets=parse_targets(network, targets or (), targets_file),
        k=k,
        limits="auto" if limits is None else limits,
        memory_mb=memory_mb,
    )
    present(found, context, source=network_file, report=report, as_json=as_json)
