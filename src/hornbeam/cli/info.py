"""`hornbeam info`."""

import os
from typing import Annotated, Any

from typer import Argument

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.fit import show_held_out
from hornbeam.cli.output import say, show_facts, show_json, show_table
from hornbeam.display import counted
from hornbeam.errors import warn
from hornbeam.tablefile.options import ReadOptions

_NETWORK_ENDINGS = (
    ".bif",
    ".bifxml",
    ".xmlbif",
    ".xml",
    ".net",
    ".xdsl",
    ".dne",
    ".dnet",
    ".dsc",
    ".uai",
    ".oobn",
    ".neta",
)
_MAX_LEVELS_SHOWN = 6


@options.reads_tables
def info(
    path: Annotated[str, Argument(metavar="FILE", help="A network, a table or a model.")],
    *,
    parent_order: options.ParentOrder = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Describe a network, a table or a model, as Hornbeam reads it."""
    from hornbeam.forest.posterior.model_file.container import is_model_file
    from hornbeam.network.formats.api import network_format

    # The content decides, but a pipe can be read only once and a damaged file needs its own reader's error.
    can_peek, name = os.path.isfile(path), path.lower().removesuffix(".gz")
    if (can_peek and is_model_file(path)) or name.endswith(".hbm"):
        _describe_model(path, as_json)
    elif (can_peek and network_format(path)) or name.endswith(_NETWORK_ENDINGS):
        _describe_network(path, reading.encoding, parent_order, as_json)
    else:
        _describe_table(path, reading, as_json)


def _describe_network(
    path: str, encoding: str | None, parent_order: options.ParentOrder, as_json: bool
) -> None:
    network = hb.read_network(path, encoding=encoding, parent_order=parent_order)
    n_arcs = sum(map(len, network.parents.values()))
    if as_json:
        fields = ("name", "label", "states", "parents", "role", "faults")
        variables = [{field: getattr(node, field) for field in fields} for node in network.nodes]
        show_json({"kind": "network", "name": network.name, "n_arcs": n_arcs, "variables": variables})
        return
    say(f"A network of {counted(len(network), 'variable')} and {counted(n_arcs, 'arc')}", heading=True)
    columns: dict[str, list[Any]] = {
        "Variable": list(network.names),
        "Label": [node.label if node.label not in (None, node.name) else "" for node in network.nodes],
        "Role": [node.role or "" for node in network.nodes],
        "States": [", ".join(node.states) for node in network.nodes],
        "Faults": [", ".join(node.faults) for node in network.nodes],
        "Parents": [", ".join(node.parents) for node in network.nodes],
    }
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    show_table(list(filled), zip(*filled.values(), strict=True), text_columns=range(len(filled)))


def _describe_table(path: str, reading: ReadOptions, as_json: bool) -> None:
    from hornbeam.tablefile.reading import load_table

    table = load_table(path, reading)
    for notice in table.notices:
        warn(notice)
    columns: list[dict[str, Any]] = [
        {
            "name": column.name,
            "read_as": table.column_formats[column.name],
            "n_blanks": column.null_count(),
            "n_distinct": column.drop_nulls().n_unique(),
            "examples": column.drop_nulls().unique(maintain_order=True).head(3).to_list(),
        }
        for column in table.frame
    ]
    n_rows = table.frame.height
    if as_json:
        show_json({"kind": "table", "layout": table.layout, "n_rows": n_rows, "columns": columns})
        return
    say(
        f"A table of {counted(n_rows, 'row')} and {counted(len(columns), 'column')}: {table.layout}",
        heading=True,
    )
    rows = [
        (
            c["name"],
            c["read_as"],
            f"{c['n_blanks']:,}",
            f"{c['n_distinct']:,}",
            ", ".join(map(str, c["examples"])),
        )
        for c in columns
    ]
    show_table(("Column", "Read as", "Blanks", "Distinct", "First values"), rows, text_columns=[0, 1, 4])


def _describe_model(path: str, as_json: bool) -> None:
    from hornbeam.forest.posterior import diagnostics
    from hornbeam.forest.posterior.description import describe
    from hornbeam.forest.posterior.model_file.contents import read_model

    saved = read_model(path)
    posterior, columns = saved.posterior, saved.posterior.binner.schema.columns
    if as_json:
        show_json(
            {
                "kind": "model",
                "estimator": saved.estimator,
                "family": posterior.family.name,
                "target": posterior.target_name,
                "classes": posterior.classes,
                "columns": [{"name": c.name, "type": c.kind, "levels": c.levels} for c in columns],
                "parameters": saved.parameters,
                "held_out": posterior.held_out and posterior.held_out.to_dict(),
                "rhat": diagnostics.rhats(posterior.traces_by_chain()),
                "ess": diagnostics.effective_sizes(posterior.traces_by_chain()),
            }
        )
        return
    show_facts(
        {
            label: text
            for label, text in describe(posterior, saved.estimator, saved.attributes).items()
            if label != "columns"
        }
    )
    say()
    if posterior.held_out is not None:
        show_held_out(posterior.held_out)
        say()
    rows = []
    for column in columns:
        unlisted = len(column.levels) - _MAX_LEVELS_SHOWN
        levels = ", ".join(map(str, column.levels[:_MAX_LEVELS_SHOWN]))
        rows.append((column.name, column.kind, levels + (f" and {unlisted:,} more" if unlisted > 0 else "")))
    show_table(("Column", "Type", "Levels"), rows, text_columns=range(3))
