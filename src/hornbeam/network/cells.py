"""Reading one cell of a table as a state of a variable."""

import contextlib
from typing import Any

from hornbeam.checks import is_real
from hornbeam.errors import InputError
from hornbeam.network.formats.text import is_number
from hornbeam.network.model import Network, has_state, intervals_of_variable, state_index
from hornbeam.network.nodes import Node
from hornbeam.network.state_names import POOLED
from hornbeam.table.words import NO_VALUES, PADDING

_MIN_LETTERS = 4  # Shorter words, such as the grades A and B, often differ by one letter on purpose.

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
        names = filter(None, (*node.states, *node.state_labels))
        return cell if any(_is_misspelling(plain, name.casefold()) for name in names) else node.states[-1]
    intervals = intervals_of_variable(network, variable)
    # A column that was learnt as numbers had further blanks, such as `missing` and `#DIV/0!`.
    is_numeric = intervals is not None and (intervals.unit is None or node.unit is not None)
    return None if is_numeric and plain in NO_VALUES else cell


def _is_misspelling(text: str, name: str) -> bool:
    """Whether one character is added, lost or changed in a word of a name, or two are swapped.

    A word with a digit is a code, and its neighbours are other codes.
    """
    if abs(len(text) - len(name)) > 1 or (text[:1] != name[:1] and text[-1:] != name[-1:]):
        return False
    start = _n_shared(text, name)
    n_last = _n_shared(text[start:][::-1], name[start:][::-1])
    typed, meant = text[start : len(text) - n_last], name[start : len(name) - n_last]
    if max(len(typed), len(meant)) > 1 and (len(typed) != 2 or typed != meant[::-1]):
        return False
    word = name[:start].rpartition(" ")[2] + meant + name[len(name) - n_last :].partition(" ")[0]
    return sum(map(str.isalpha, word)) >= _MIN_LETTERS and not any(map(str.isdigit, word + typed))


def _n_shared(text: str, name: str) -> int:
    """The length of the start that two texts share."""
    shortest = min(len(text), len(name))
    return next((place for place in range(shortest) if text[place] != name[place]), shortest)
