"""Reading one cell of a table as a state of a variable."""

import contextlib
from typing import Any

from hornbeam.checks import is_real
from hornbeam.errors import InputError
from hornbeam.network.formats.text import is_number
from hornbeam.network.model import Network, has_state, state_index

POOLED = "(other)"  # the last state of a learnt variable that had too many levels

# R, databases, spreadsheets, Netica and Weka write a blank in these ways. A state of such a name wins.
_BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "*", "?", "-", "--", "\u2013", "\u2014"}
)


def state_of_cell(network: Network, variable: int, cell: Any) -> Any:
    """The state that a cell stands for, or None for a blank.

    A cell that cannot be placed is returned as it is: the check of evidence then accepts or refuses it.
    """
    node = network.nodes[variable]
    is_pooled = node.states[-1] == POOLED
    if is_pooled and is_real(cell):
        cell = str(cell)
    if not isinstance(cell, str) or has_state(network, variable, cell):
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
    if is_pooled and not alike:
        return POOLED
    return alike.pop() if len(alike) == 1 else cell
