"""A table's cells as the states of a variable."""

import contextlib
from typing import Any

from hornbeam.checks import is_real
from hornbeam.errors import InputError
from hornbeam.network.formats.text import is_number
from hornbeam.network.model import Network, has_state, state_index

# As R, databases, spreadsheets, Netica and Weka write a blank. A state of that name wins.
_BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "*", "?", "-", "--", "\u2013", "\u2014"}
)
_MAX_CELLS_REMEMBERED = 1000
POOLED = "(other)"  # the last state of a learnt variable that had too many levels


class StateReader:
    """Turns one column's cells into states. What it cannot place goes on, for `explain` to refuse."""

    def __init__(self, network: Network, variable: int) -> None:
        self.name = network.names[variable]
        self._network, self._variable = network, variable
        self._is_pooled = network.nodes[variable].states[-1] == POOLED
        self._known: dict[str, str | None] = {}

    def read(self, cell: Any) -> Any:
        cell = str(cell) if self._is_pooled and is_real(cell) else cell
        if not isinstance(cell, str):
            return cell
        if cell not in self._known:
            if len(self._known) == _MAX_CELLS_REMEMBERED:
                self._known.clear()
            self._known[cell] = self._read_text(cell)
        return self._known[cell]

    def _read_text(self, cell: str) -> str | None:
        if has_state(self._network, self._variable, cell):
            return cell
        plain = cell.strip().casefold()
        # Spreadsheets and frames respell what they take for booleans and numbers: TRUE, 3.0.
        value = {"true": True, "false": False}.get(plain, float(plain) if is_number(plain) else None)
        node = self._network.nodes[self._variable]
        with contextlib.suppress(InputError):
            return node.states[state_index(self._network, self._variable, value)]
        spellings = [
            *zip(node.states, node.states, strict=True),
            *zip(node.state_labels, node.states, strict=False),
        ]
        alike = {state for spelling, state in spellings if spelling and spelling.casefold() == plain}
        if plain in _BLANKS:  # `na` beside a state `NA` could mean either, so it is refused.
            return cell if alike else None
        if self._is_pooled and not alike:
            return POOLED
        return alike.pop() if len(alike) == 1 else cell
