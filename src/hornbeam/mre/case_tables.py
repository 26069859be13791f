"""A table of cases, from a file, a frame or mappings, as evidence row by row."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from hornbeam.errors import InputError, suggest, warn
from hornbeam.network.cells import StateReader
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network, variable_index
from hornbeam.table.sources import Labels, numbers_as_labels, open_source
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import find_column, read_text_batches

Row = Sequence[Any]

_LOST_BY_PANDAS = ("None", "NA", "N/A", "n/a", "null", "NULL")
_MAX_COLUMNS_LISTED = 8
_FILE_BATCH_ROWS = 8192


class CaseTable:
    """Columns matched to variables and identifiers, and the rows still to be read."""

    def __init__(
        self, network: Network, columns: Sequence[str], rows: Iterable[Row], identifiers: Sequence[str]
    ) -> None:
        self.columns, self.rows = columns, iter(rows)
        self._identifiers = {name: columns.index(find_column(name, columns)) for name in identifiers}
        others = [position for position in range(len(columns)) if position not in self._identifiers.values()]
        variables = _variables_of(network, [columns[position] for position in others])
        self._observed = [
            (position, StateReader(network, variable))
            for position, variable in zip(others, variables, strict=True)
        ]
        self.variables = [reader.name for _, reader in self._observed]
        for name, count in Counter(self.variables).items():
            if count > 1:
                raise InputError(f"More than one column stands for the variable {name!r}.")

    def evidence(self, row: Row) -> Evidence:
        cells = ((reader.name, reader.read(row[position])) for position, reader in self._observed)
        return {name: value for name, value in cells if value is not None}

    def identifiers(self, rows: Sequence[Row]) -> dict[str, list[str | None]]:
        return {
            name: [None if row[position] is None else str(row[position]) for row in rows]
            for name, position in self._identifiers.items()
        }


def open_cases(
    network: Network, cases: Any, identifiers: Sequence[str], read_options: ReadOptions | None
) -> CaseTable:
    if isinstance(cases, str | os.PathLike):
        columns, rows = _file_rows(cases, read_options)
        try:
            return CaseTable(network, columns, rows, identifiers)
        except InputError as error:
            raise InputError(f"{cases}: {error}") from None
    if isinstance(cases, list | tuple | Iterator):
        return CaseTable(network, *_mapping_rows(list(cases), identifiers), identifiers)
    return CaseTable(network, *_frame_rows(network, cases), identifiers)


def _variables_of(network: Network, columns: Sequence[str]) -> list[int]:
    """The variable that each column stands for. All columns that stand for none are refused together."""
    known = dict.fromkeys([*network.names, *(node.label for node in network.nodes if node.label)])
    names, unknown = [], []
    for column in columns:
        try:
            names.append(column if column in network else find_column(column, known))
        except InputError:
            unknown.append(column)
    if not unknown:
        return [variable_index(network, name) for name in names]
    first, *others = unknown
    listed = ", ".join(map(repr, others[:_MAX_COLUMNS_LISTED])) + ", ..." * (
        len(others) > _MAX_COLUMNS_LISTED
    )
    raise InputError(
        f"The column {first!r} is not a variable of the network. {suggest(first, known)} "
        + (f"Nor {'is' if len(others) == 1 else 'are'} {listed}. " if others else "")
        + "To carry a column along, name it among the identifiers (--id)."
    )


def _file_rows(path: str | os.PathLike[str], options: ReadOptions | None) -> tuple[list[str], Iterator[Row]]:
    frames = read_text_batches(path, options, batch_rows=_FILE_BATCH_ROWS)
    first = next(frames)
    return first.columns, (row for frame in itertools.chain([first], frames) for row in frame.iter_rows())


def _mapping_rows(cases: list[Any], identifiers: Sequence[str]) -> tuple[list[str], Iterator[Row]]:
    """Values stay as they are, so that a case may hold sets of states and likelihoods."""
    for position, case in enumerate(cases):
        if not isinstance(case, Mapping):
            raise InputError(f"Case {position} must map variables to states, but is a {type(case).__name__}.")
    keys = list(dict.fromkeys(key for case in cases for key in case)) if cases else identifiers
    return [str(key) for key in keys], ([case.get(key) for key in keys] for case in cases)


def _frame_rows(network: Network, frame: Any) -> tuple[Sequence[str], Iterator[Row]]:
    source = open_source(frame)
    if not source.named:
        raise InputError("The cases need column names: give a frame, a list of mappings or a file's path.")
    columns = [_texts(source.cells(position)) for position in range(len(source.names))]
    if isinstance(frame, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        for name, cells in zip(source.names, columns, strict=True):
            _warn_of_lost_states(network, name, cells)
    return source.names, zip(*columns, strict=True)


def _texts(cells: Any) -> list[str | None]:
    labels = cells if isinstance(cells, Labels) else numbers_as_labels(cells.values)
    kind = "number" if labels is cells else cells.kind
    texts = [*(_text(label, kind) for label in labels.labels), None]  # A blank's code is -1.
    return [texts[code] for code in labels.codes.tolist()]


def _text(label: Any, kind: str) -> str:
    if kind not in ("date", "datetime"):
        return str(label)
    moment = datetime.fromtimestamp(label, UTC).replace(tzinfo=None)
    return str(moment.date() if kind == "date" else moment)


def _warn_of_lost_states(network: Network, column: str, cells: list[str | None]) -> None:
    if column in network and None in cells:
        for state in network[column].states:
            if state in _LOST_BY_PANDAS and state not in cells:
                warn(
                    f"Blanks in {column!r} count as unobserved, but pandas also reads its state {state!r} "
                    "as a blank. Give explain_cases the file's path, or read it with keep_default_na=False."
                )
