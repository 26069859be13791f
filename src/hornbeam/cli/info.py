"""`hornbeam info`."""

import os
import re
from typing import Annotated, Any

from typer import Argument

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import show, show_json
from hornbeam.display import counted
from hornbeam.document import Document, Section, TextTable, document_of
from hornbeam.errors import warn
from hornbeam.tablefile.options import ReadOptions

_NETWORK_NAME = r"\.(bif|bifxml|xmlbif|xml|net|neta|oobn|xdsl|dne|dnet|dsc|uai)$"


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
    elif (can_peek and network_format(path)) or re.search(_NETWORK_NAME, name):
        _describe_network(path, reading.encoding, parent_order, as_json)
    else:
        _describe_table(path, reading, as_json)


def _describe_network(
    path: str, encoding: str | None, parent_order: options.ParentOrder, as_json: bool
) -> None:
    from hornbeam.network.description import network_fields
    from hornbeam.network.dynamic import temporal_fields

    network = hb.read_network(path, encoding=encoding, parent_order=parent_order)
    if as_json:
        show_json({"kind": "network", **network_fields(network), **temporal_fields(network)})
    else:
        show(document_of(network))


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
    rows = []
    for column in columns:
        counts = f"{column['n_blanks']:,}", f"{column['n_distinct']:,}"
        rows.append((column["name"], column["read_as"], *counts, ", ".join(map(str, column["examples"]))))
    header = ("Column", "Read as", "Blanks", "Distinct", "First values")
    answer = f"A table of {counted(n_rows, 'row')} and {counted(len(columns), 'column')}: {table.layout}"
    section = Section("columns", "Its columns", (), TextTable(header, rows, (0, 1, 4)))
    show(Document("table", path, [answer], [section]))


def _describe_model(path: str, as_json: bool) -> None:
    from hornbeam.forest.models.description import file_document, file_fields
    from hornbeam.forest.models.kinds import load_model

    model = load_model(path)
    if as_json:
        show_json({"kind": "model", **file_fields(model)})
    else:
        show(file_document(model))
