"""The columns of a table as variables of a network, and their cells as states.

Explaining cases, validating, learning a given network and scoring rows all read a table through this module.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.errors import InputError, suggest, warn
from hornbeam.inference.blank import BLANK
from hornbeam.network.cells import state_of_cell
from hornbeam.network.intervals import interval_codes
from hornbeam.network.model import Network, cuts_of_variable, state_index, variable_index
from hornbeam.table.columns import as_labels
from hornbeam.table.names import find_column
from hornbeam.table.sources import Quantities, Source

_BLANKS_TO_PANDAS = ("None", "NA", "N/A", "n/a", "null", "NULL")
_MAX_COLUMNS_LISTED = 8


class CodedColumn(NamedTuple):
    """Row i holds `values[codes[i]]`. The last value is None, so that the code -1 is a blank."""

    values: list[Any]
    codes: np.ndarray

    @staticmethod
    def of_list(cells: Iterable[Any]) -> "CodedColumn":
        """Equal texts share a code. Any other cell, such as a set of states, gets its own."""
        values: list[Any] = []
        code_of_text: dict[str, int] = {}
        codes = []
        for cell in cells:
            code = code_of_text.setdefault(cell, len(values)) if isinstance(cell, str) else len(values)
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

    def as_states(self, network: Network, variable: int) -> "CodedColumn":
        """The same column, with each value read as a state of a variable."""
        return self._replace(values=[state_of_cell(network, variable, value) for value in self.values])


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
        listed = ", ".join(map(repr, others[:_MAX_COLUMNS_LISTED]))
        if len(others) > _MAX_COLUMNS_LISTED:
            listed += ", ..."
        sentences.append(f"Nor {'is' if len(others) == 1 else 'are'} {listed}.")
    return InputError(" ".join([*sentences, remedy]))


def read_states(network: Network, variable: int, source: Source, name: str) -> CodedColumn:
    """A column of a frame as states of a variable."""
    cells, cuts = source.cells(name), cuts_of_variable(network, variable)
    states = network.nodes[variable].states
    if cuts is not None and isinstance(cells, Quantities) and cells.kind == "number":
        return CodedColumn([*states, None], interval_codes(as_written(cells.values), cuts))
    column = CodedColumn.of_source(source, name)
    if type(source.column(name)).__module__.startswith("pandas") and np.any(column.codes < 0):
        for state in states:
            if state in _BLANKS_TO_PANDAS and state not in column.values:
                warn(
                    f"Blanks in {name!r} count as unobserved, but pandas also reads its state {state!r} "
                    "as a blank. Give the file's path, or read it with keep_default_na=False."
                )
    return column.as_states(network, variable)


def read_state_indices(network: Network, variable: int, source: Source, name: str) -> np.ndarray:
    """A column of a frame as the index of each row's state, or BLANK. Any other cell is refused."""
    column = read_states(network, variable, source, name)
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
