"""The columns of a table as variables of a network, and their cells as states.

Explaining cases, validating, learning a given network and scoring rows all read a table through this module.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import first_few
from hornbeam.errors import InputError, suggest, warn
from hornbeam.inference.blank import BLANK
from hornbeam.network.amounts import Amount, amounts_in_columns
from hornbeam.network.cells import is_pooled, state_of_cell
from hornbeam.network.intervals import OUTSIDE
from hornbeam.network.model import Network, intervals_of_variable, state_index, variable_index
from hornbeam.network.state_names import POOLED
from hornbeam.table.cells import Quantities
from hornbeam.table.columns import as_labels
from hornbeam.table.names import find_column
from hornbeam.table.sources import Source

_BLANKS_TO_PANDAS = ("None", "NA", "N/A", "n/a", "null", "NULL")
_MAX_CELLS_COMPARED = 1000  # distinct ones, of a column


class CodedColumn(NamedTuple):
    """Row i holds `values[codes[i]]`. The last value is None, so that the code -1 is a blank."""

    values: list[Any]
    codes: np.ndarray

    @staticmethod
    def of_list(cells: Iterable[Any]) -> "CodedColumn":
        """Equal texts or numbers share a code, as do blanks. Any other cell, such as a set, gets its own."""
        values: list[Any] = []
        known: dict[Any, int] = {None: -1}
        codes = []
        for cell in cells:
            if cell is None or isinstance(cell, str):
                code = known.setdefault(cell, len(values))
            elif isinstance(cell, int | float | np.number | np.bool_):
                # True equals 1, but may name another state.
                code = known.setdefault((type(cell), cell), len(values))
            else:
                code = len(values)
            if code == len(values):
                values.append(cell)
            codes.append(code)
        return CodedColumn([*values, None], np.array(codes, np.intp))

    @staticmethod
    def of_source(source: Source, name: str) -> "CodedColumn":
        """A column of a frame as text."""
        labels = as_labels(source.cells(name))
        return CodedColumn([*map(str, labels.labels), None], labels.codes)

    def cells(self, rows: slice) -> list[Any]:
        return [self.values[code] for code in self.codes[rows].tolist()]


def match_columns(network: Network, columns: Iterable[str]) -> tuple[dict[int, str], list[str]]:
    """The column of each variable that has one, and the columns that stand for no variable."""
    known = _names_and_labels(network)
    matched: dict[int, str] = {}
    unknown = []
    for column in columns:
        try:
            name = column if column in network else find_column(column, known)
        except InputError:
            unknown.append(column)
            continue
        variable = variable_index(network, name)
        if variable in matched:
            raise InputError(f"More than one column stands for the variable {network.names[variable]!r}.")
        matched[variable] = column
    return matched, unknown


def unknown_columns(network: Network, columns: Sequence[str], remedy: str) -> InputError:
    """The refusal of columns that stand for no variable, which names them together."""
    first, *others = columns
    sentences = [
        f"The column {first!r} is not a variable of the network.",
        suggest(first, _names_and_labels(network)),
    ]
    if others:
        sentences.append(f"Nor {'is' if len(others) == 1 else 'are'} {first_few(list(map(repr, others)))}.")
    return InputError(" ".join([*sentences, remedy]))


def notice_unknown_columns(columns: Sequence[str]) -> None:
    if columns:
        subject = "that column is" if len(columns) == 1 else "those columns are"
        warn(f"The network has no variable for {first_few(list(map(repr, columns)))}, so {subject} ignored.")


def read_states(
    network: Network, source: Source, columns: Mapping[int, str], decimal: str | None = None
) -> dict[int, CodedColumn]:
    """Some columns of a frame as the states of their variables."""
    coded = {variable: _coded(network, variable, source, name) for variable, name in columns.items()}
    return as_states(network, coded, decimal)


def as_states(
    network: Network, columns: Mapping[int, CodedColumn], decimal: str | None = None
) -> dict[int, CodedColumn]:
    """The same columns, with each value read as a state of its variable. `decimal` is any stated mark."""
    texts = {
        network.names[variable]: [
            value
            for value in column.values
            if isinstance(value, str) and not _is_name(network, variable, value)
        ]
        for variable, column in columns.items()
        if intervals_of_variable(network, variable)
    }
    amounts = amounts_in_columns(texts, decimal)
    found = {}
    for variable, column in columns.items():
        own = _states_of_amounts(network, variable, amounts.get(network.names[variable], {}))
        values = [
            own[value] if isinstance(value, str) and value in own else state_of_cell(network, variable, value)
            for value in column.values
        ]
        found[variable] = column._replace(values=values)
        if is_pooled(network.nodes[variable]):
            _notice_pooled_cells(network, variable, column.values, values)
    return found


def _notice_pooled_cells(
    network: Network, variable: int, cells: Sequence[Any], states: Sequence[Any]
) -> None:
    """Warn of the first pooled cell that resembles a state, though not enough to be refused as misspelt."""
    node = network.nodes[variable]
    for cell, state in zip(cells[:_MAX_CELLS_COMPARED], states, strict=False):
        is_new_level = isinstance(state, str) and state == node.states[-1] and str(cell).strip() != POOLED
        if is_new_level and (advice := suggest(cell, node.states[:-1])).startswith("Did you mean"):
            warn(f"{node.name!r} has no state {cell!r}, so that counts as {POOLED!r}. {advice}")
            return


def _is_name(network: Network, variable: int, text: str) -> bool:
    return text in network.nodes[variable].states or text in network.nodes[variable].state_labels


def _states_of_amounts(network: Network, variable: int, amounts: Mapping[str, Amount]) -> dict[str, Any]:
    """The state of each text that was read as an amount, or its number if no state holds that."""
    intervals, states = intervals_of_variable(network, variable), network.nodes[variable].states
    found: dict[str, Any] = {}
    for text, amount in amounts.items():
        if intervals and (number := intervals.in_own_unit(*amount)) is not None:
            code = int(intervals.codes(np.array(number)))
            found[text] = states[code] if code >= 0 else state_of_cell(network, variable, number)
    return found


def _coded(network: Network, variable: int, source: Source, name: str) -> CodedColumn:
    cells, intervals = source.cells(name), intervals_of_variable(network, variable)
    states = network.nodes[variable].states
    if intervals is not None and isinstance(cells, Quantities) and cells.kind == "number":
        numbers = as_written(cells.values)
        codes = intervals.codes(numbers)
        # A number that no state holds stays as it is, for the refusal of its row.
        outside, places = np.unique(numbers[codes == OUTSIDE], return_inverse=True)
        codes[codes == OUTSIDE] = len(states) + places
        return CodedColumn([*states, *outside.tolist(), None], codes)
    column = CodedColumn.of_source(source, name)
    lost = [state for state in states if state in _BLANKS_TO_PANDAS and state not in column.values]
    if lost and type(given := source.column(name)).__module__.startswith("pandas") and given.isna().any():
        raise InputError(
            f"The blanks in {name!r} may be its state {lost[0]!r}, which pandas reads as a blank. Give the "
            "file's path, or read it with keep_default_na=False. If they are true blanks, use fillna('')."
        )
    return column


def state_indices(network: Network, variable: int, column: CodedColumn, name: str) -> np.ndarray:
    """A column of states as the index of each row's state, or BLANK. Any other cell is refused."""
    indices = np.full(len(column.values), BLANK)
    # Only the values that rows hold are looked up, in the rows' order, so a refusal names the first bad row.
    n_rows = len(column.codes)
    first_rows = np.full(len(column.values), n_rows)
    np.minimum.at(first_rows, column.codes, np.arange(n_rows))
    for row in np.sort(first_rows[first_rows < n_rows]).tolist():
        code = column.codes[row]
        if column.values[code] is not None:
            try:
                indices[code] = state_index(network, variable, column.values[code])
            except InputError as error:
                raise InputError(f"Column {name!r}, data row {row + 1:,}: {error}") from None
    return indices[column.codes]


def as_written(values: np.ndarray) -> np.ndarray:
    """Numbers as float64, in which a float32 0.7 is the 0.7 that was written, and not just below it."""
    if values.dtype != np.float32:
        return values.astype(np.float64, copy=False)
    distinct, inverse = np.unique(values, return_inverse=True)
    return distinct.astype(str).astype(np.float64)[inverse]


def _names_and_labels(network: Network) -> dict[str, None]:
    return dict.fromkeys([*network.names, *(node.label for node in network.nodes if node.label)])
