"""`hornbeam convert`."""

from typing import Annotated

from typer import Argument

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show_json
from hornbeam.cli.plan import CheckCosts, CostsTable, RepairCosts, with_cost_flags
from hornbeam.display import counted


def convert(
    network_file: options.NetworkFile,
    output: Annotated[
        str, Argument(metavar="OUTPUT", help="A name that ends in .bif or .xdsl, and maybe .gz.")
    ],
    *,
    steps: options.Steps = None,
    repair_costs: RepairCosts = None,
    check_costs: CheckCosts = None,
    costs_table: CostsTable = None,
    encoding: options.Encoding = None,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
) -> None:
    """Write a network as BIF or XDSL, with any costs that are given."""
    options.check_outputs_differ(inputs=[network_file, costs_table], outputs=[output])
    network = hb.read_network(network_file, encoding=encoding, parent_order=parent_order)
    network = network if steps is None else network.unroll(steps)
    hb.write_network(with_cost_flags(network, costs_table, repair_costs, check_costs), output)
    if as_json:
        show_json({"output": output, "n_variables": len(network)})
    else:
        say(f"Wrote {counted(len(network), 'variable')} to {output}.")
