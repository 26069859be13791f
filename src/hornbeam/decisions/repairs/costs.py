"""The costs of repairs and checks, from mappings or tables, put on a network's nodes."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hornbeam.checks import is_real, real_number
from hornbeam.display import first_few
from hornbeam.errors import InputError, errors_at
from hornbeam.inference.case_columns import CodedColumn
from hornbeam.network.model import Network, arrays_of, by_variable, variable_index
from hornbeam.tablefile.given import is_path, is_table, open_table

if TYPE_CHECKING:
    from hornbeam.table.sources import Source
    from hornbeam.tablefile.options import ReadOptions

_NOUNS = {"repair_cost": "repair cost", "cost": "cost of checking"}
_HEADERS = {"repair_cost": "repair|replac", "cost": "check|test|inspect|observ"}

_JUST_COST = r"(?i)costs?( *[(\[].*)?"  # perhaps with a unit, but not "cost of parts"

_Cost = tuple[int, str, float | None]  # a variable, the field of its node, and the new value


def with_costs(
    network: Network, repair_costs: Any = None, costs: Any = None, *, reading: "ReadOptions | None" = None
) -> Network:
    """The network with these costs in place of its own. A mapping goes before a table."""
    arrays_of(network)
    given = {"repair_cost": repair_costs, "cost": costs}
    changes: list[_Cost] = []
    for field, value in given.items():
        if is_table(value):
            changes += _costs_in_table(network, value, field, reading)
    for field, value in given.items():
        if value is None or is_table(value):
            continue
        if hasattr(value, "items"):
            named = by_variable(network, value, f"{field.replace('_', ' ')}s")
            changes += [(v, field, _checked(network, v, field, cost)) for v, cost in named.items()]
        else:
            raise InputError(
                f"{field}s must be a table, or map variables to numbers, such as {{'pump': 80}}."
            )
    nodes = list(network.nodes)
    for variable, field, cost in changes:
        change: dict[str, Any] = {field: cost}
        nodes[variable] = replace(nodes[variable], **change)
    return Network([*nodes, *network.utilities], name=network.name) if changes else network


def _checked(network: Network, variable: int, field: str, cost: Any) -> float | None:
    """A cost as a number. An infinite one rules the action out, which for a check is to have none."""
    subject = f"The {_NOUNS[field]} {'of ' if field == 'repair_cost' else ''}{network.names[variable]!r}"
    if cost is None or (is_real(cost) and math.isnan(cost)):
        raise InputError(f"{subject} is missing.")
    number = real_number(subject, cost, low=0, closed="low high")
    return None if field == "cost" and number == math.inf else number


def _costs_in_table(network: Network, table: Any, field: str, reading: "ReadOptions | None") -> list[_Cost]:
    source = open_table(table, reading)
    with errors_at(str(table) if is_path(table) else "The table of costs"):
        return list(_costs_in_rows(network, source, _cost_columns(source, field)))


def _cost_columns(source: "Source", field: str) -> dict[str, str]:
    """The column of each kind of cost. One that does not say its kind has that of the argument, `field`."""
    columns: dict[str, str] = {}
    for name in source.names[1:]:
        kinds = [kind for kind, words in _HEADERS.items() if re.search(words, name, re.IGNORECASE)]
        if kinds and columns.setdefault(kinds[0], name) != name:
            raise InputError(f"both {columns[kinds[0]]!r} and {name!r} could hold the {_NOUNS[kinds[0]]}.")
    others = [name for name in source.names[1:] if name not in columns.values()]
    plain = [name for name in others if len(source.names) == 2 or re.fullmatch(_JUST_COST, name)]
    if len(plain) == 1 and len(columns) < 2:
        columns[field if field not in columns else next(iter(_HEADERS.keys() - columns))] = plain[0]
    elif len(columns) == 1 and (numeric := [name for name in others if _has_numbers(source, name)]):
        # The other kind of cost may be there under a name that was not understood.
        raise InputError(
            f"the column {numeric[0]!r} has numbers, but does not say what they are the cost of. "
            "Name it 'repair' or 'check', or remove it."
        )
    if not columns:
        raise InputError(
            "it needs the variables' names in its first column, and then a column 'repair', 'check' or both. "
            f"It has {first_few([repr(name) for name in source.names])}."
        )
    return columns


def _has_numbers(source: "Source", name: str) -> bool:
    from hornbeam.table.cells import Labels
    from hornbeam.table.quantities import inferred_cells

    cells = inferred_cells(name, source.cells(name))
    return not isinstance(cells, Labels) and cells.kind == "number" and not all(map(math.isnan, cells.values))


def _costs_in_rows(network: Network, source: "Source", columns: dict[str, str]) -> Iterator[_Cost]:
    cells = {field: _costs_in_column(source, name) for field, name in columns.items()}
    seen = set()
    for row, name in enumerate(CodedColumn.of_source(source, source.names[0]).cells(slice(None))):
        costs = {field: column[row] for field, column in cells.items() if column[row] is not None}
        if name is None and not costs:
            continue
        if name is None:
            raise InputError(f"row {row + 1} has a cost, but names no variable.")
        variable = variable_index(network, name)
        if variable in seen:
            raise InputError(f"{network.names[variable]!r} has two rows.")
        if not costs:
            raise InputError(f"the cost of {name!r} is missing. Give one, or remove its row.")
        seen.add(variable)
        for field, cost in costs.items():
            yield variable, field, _checked(network, variable, field, cost)
    if not seen:
        raise InputError("it has no costs.")


def _costs_in_column(source: "Source", name: str) -> list[Any]:
    """A column's values, with None for a blank."""
    from hornbeam.table.cells import Labels
    from hornbeam.table.quantities import inferred_cells

    cells = inferred_cells(name, source.cells(name))
    if isinstance(cells, Labels):
        labels = [_as_number(label) for label in cells.labels]
        return [None if code < 0 else labels[code] for code in cells.codes]
    if cells.kind not in ("number", "duration"):
        raise InputError(f"the column {name!r} holds a {cells.kind} in each row.")
    return [None if math.isnan(value) else value for value in cells.values.tolist()]


def _as_number(label: Any) -> Any:
    """A number that stands among text, so that a refusal names the cell that is none."""
    try:
        return float(label) if isinstance(label, str) else label
    except ValueError:
        return label
