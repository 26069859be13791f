"""Reading one cell of a table as a state of a variable."""

import contextlib
from typing import Any

from hornbeam.checks import is_real
from hornbeam.errors import InputError
from hornbeam.network.formats.text import is_number
from hornbeam.network.model import Network, has_state, intervals_of_variable, state_index
from hornbeam.network.nodes import Node
from hornbeam.table.words import NO_VALUES, PADDING

POOLED = "(other)"  # the last state of a learnt variable that had rare levels, or too many

# R, databases, spreadsheets, Netica and Weka write a blank in these ways. A state of such a name wins.
_BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "*", "?", "-", "--", "\u2013", "\u2014"}
)


def is_pooled(node: Node) -> bool:
    """Whether the last state stands for every level that the others do not. XDSL keeps it as a label."""
    return POOLED in (node.states[-1], *node.state_labels[-1:])


def state_of_cell(network: Network, variable: int, cell: Any) -> Any:
    """The state that a cell stands for, or None for a blank.

    A cell that cannot be placed is returned as it is: the check of evidence then accepts or refuses it.
    """
    node = network.nodes[variable]
    if is_pooled(node) and is_real(cell):
        cell = str(cell)
    if not isinstance(cell, str):
        return cell
    cell = cell if cell in node.states else cell.strip(PADDING)
    if has_state(network, variable, cell):
        return cell

    plain = cell.strip().casefold()
    # Spreadsheets and frames respell what they take for booleans and numbers, as in TRUE and 3.0.
    if plain in ("true", "false") or is_number(plain):
        value = float(plain) if is_number(plain) else plain == "true"
        with contextlib.suppress(InputError):
            return node.states[state_index(network, variable, value)]

    alike = {state for state in node.states if state.casefold() == plain}
    labelled = zip(node.state_labels, node.states, strict=False)
    alike |= {state for label, state in labelled if label and label.casefold() == plain}
    if plain in _BLANKS:  # `na` beside a state `NA` could mean either, so it is refused.
        return cell if alike else None
    if alike:
        return alike.pop() if len(alike) == 1 else cell
    if is_pooled(node):
        return node.states[-1]
    intervals = intervals_of_variable(network, variable)
    # A column that was learnt as numbers had further blanks, such as `missing` and `#DIV/0!`.
    is_numeric = intervals is not None and (intervals.unit is None or node.unit is not None)
    return None if is_numeric and plain in NO_VALUES else cell
