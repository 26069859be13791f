"""`hornbeam plan`, and the options for costs that `serve` and `convert` share with it."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.presenting import check_outputs, present
from hornbeam.errors import InputError
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    from hornbeam.network.model import Network

RepairCosts = Annotated[
    list[str] | None, Option("--repair-cost", metavar="NAME=NUMBER", help="What a repair costs. Repeatable.")
]
CheckCosts = Annotated[
    list[str] | None, Option("--cost", metavar="NAME=NUMBER", help="What a check costs. Repeatable.")
]
CostsTable = Annotated[
    str | None,
    Option("--costs", metavar="TABLE", help="A table of variables, with a column 'repair', 'check' or both."),
]


def with_cost_flags(
    network: "Network",
    table: str | None,
    repair_costs: list[str] | None,
    check_costs: list[str] | None,
    reading: ReadOptions | None = None,
) -> "Network":
    """The network with the table's costs in place of its own, and the typed ones in place of both."""
    if not (table or repair_costs or check_costs):
        return network
    from hornbeam.cli.evidence import parse_costs
    from hornbeam.decisions.repairs.costs import with_costs

    repairs = parse_costs(network, repair_costs or (), flag="--repair-cost")
    checks = parse_costs(network, check_costs or ())
    return with_costs(with_costs(network, costs=table, reading=reading), repairs, checks)


@options.reads_tables
def plan(
    context: typer.Context,
    network_file: options.NetworkFile,
    *,
    problem: Annotated[
        list[str], Option(metavar="NAME=STATE", help="What is to be ended. NAME=A,B counts either state.")
    ],
    evidence: options.Evidence = None,
    evidence_file: options.EvidenceFile = None,
    repair_costs: RepairCosts = None,
    check_costs: CheckCosts = None,
    costs_table: CostsTable = None,
    faults: Annotated[
        list[str] | None,
        Option("--fault", metavar="NAME=STATE", help="A part's faulty states, if unmarked. Repeatable."),
    ] = None,
    results: Annotated[
        list[str] | None,
        Option("--then", metavar="STATE", help="The result of the plan's next step. Repeat it, in order."),
    ] = None,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    parent_order: options.ParentOrder = None,
    report: options.Report = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Plan what to check or repair next, and say what that should cost."""
    from hornbeam.cli.evidence import parse_evidence, parse_targets

    check_outputs(inputs=[network_file, evidence_file, costs_table], report=report)
    network = hb.read_network(
        network_file, encoding=None if costs_table else reading.encoding, parent_order=parent_order
    )
    named = parse_targets(network, problem) or {}
    if len(named) != 1 or None in named.values():
        raise InputError(
            "--problem takes one variable and its state, as NAME=STATE. Give other symptoms with -e."
        )
    found = hb.plan_repair(
        with_cost_flags(network, costs_table, repair_costs, check_costs, reading),
        parse_evidence(network, evidence or (), evidence_file),
        problem=named,
        faults=parse_targets(network, faults or ()),
        memory_mb=memory_mb,
    )
    for number, state in enumerate(results or (), 1):
        try:
            found = found.after(state)
        except InputError as error:
            raise type(error)(f"--then {state}, the result of step {number}: {error}") from None
    present(found, context, source=network_file, report=report, as_json=as_json)
