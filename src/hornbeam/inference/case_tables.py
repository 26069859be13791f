"""A table of cases, from a file, a frame or mappings, as evidence for some rows at a time."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hornbeam.errors import InputError, errors_at
from hornbeam.files import FilePath
from hornbeam.inference.case_columns import (
    CodedColumn,
    as_states,
    match_columns,
    notice_unknown_columns,
    read_states,
    unknown_columns,
)
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network
from hornbeam.table.names import find_column
from hornbeam.table.sources import open_source
from hornbeam.tablefile.given import is_path
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

TARGETS_COLUMN = "possible causes"  # The page's case file holds its targets in this column, as JSON.

_BATCH_ROWS = 1024
_PART_ROWS = 8192
_BYTES_READ_AHEAD = 2**25  # A file that ends within these gets a progress bar that knows its total.


class CaseBatch(NamedTuple):
    """Some rows of a table of cases."""

    evidence: list[Evidence]
    identifiers: dict[str, list[str | None]]


class CodedCases(NamedTuple):
    """Some rows of a table of cases, by column."""

    states: dict[int, CodedColumn]  # by variable
    identifiers: dict[str, CodedColumn]
    n_rows: int

    def evidence(self, network: Network, rows: slice) -> list[Evidence]:
        evidence: list[Any] = [{} for _ in range(self.n_rows)[rows]]
        for variable, column in self.states.items():
            name = network.names[variable]
            for case, value in zip(evidence, column.cells(rows), strict=True):
                if value is not None:
                    case[name] = value
        return evidence

    def identifier_texts(self, rows: slice = slice(None)) -> dict[str, list[str | None]]:
        return {
            name: [None if cell is None else str(cell) for cell in column.cells(rows)]
            for name, column in self.identifiers.items()
        }


class CaseTable(NamedTuple):
    """A table whose columns have been checked, and whose rows are still to be read, in one of two forms."""

    variables: list[str]  # those that have a column
    n_rows: int | None  # None for a file that is too large to count beforehand
    parts: Iterator[CodedCases]  # There is always at least one.
    batches: Iterator[CaseBatch]  # the same rows, as evidence


def open_cases(
    network: Network, cases: Any, identifiers: Sequence[str], read_options: ReadOptions | None
) -> CaseTable:
    """Match the columns of a file, a list of mappings or a frame to variables and identifiers."""
    if is_path(cases):
        return _open_file(network, cases, identifiers, read_options)
    if isinstance(cases, list | tuple | Iterator):
        return _open_mappings(network, list(cases), identifiers)
    return _open_frame(network, cases, identifiers)


class CaseHeader:
    """Which column of a table holds each identifier and each variable."""

    def __init__(self, network: Network, columns: Sequence[str], identifiers: Sequence[str]) -> None:
        self._network = network
        self.identifiers = {name: find_column(name, columns) for name in identifiers}
        if TARGETS_COLUMN in columns and TARGETS_COLUMN not in network:
            self.identifiers[TARGETS_COLUMN] = TARGETS_COLUMN
        others = [column for column in columns if column not in self.identifiers.values()]
        self.columns, unknown = match_columns(network, others)
        # A column that is no variable may be a slip in a name, unless every variable has a column, but
        # for a sole target. So a learnt network takes tables like its own, of which it left some columns out.
        lacking = set(network.names) - {network.names[v] for v in self.columns} - {*self.identifiers.values()}
        if unknown and (
            not self.columns or (lacking and (len(lacking) > 1 or tuple(lacking) != network.targets))
        ):
            remedy = "To carry a column along, name it among the identifiers (--id)."
            raise unknown_columns(network, unknown, remedy)
        notice_unknown_columns(unknown)
        self.variables = [network.names[variable] for variable in self.columns]

    def part(self, cells: Mapping[str, list[Any]], n_rows: int, decimal: str | None = None) -> CodedCases:
        """Some rows, from a list of cells for each column."""
        states = {variable: CodedColumn.of_list(cells[name]) for variable, name in self.columns.items()}
        identifiers = {name: CodedColumn.of_list(cells[column]) for name, column in self.identifiers.items()}
        return CodedCases(as_states(self._network, states, decimal), identifiers, n_rows)

    def table(self, parts: Iterator[CodedCases], n_rows: int | None) -> CaseTable:
        batches = (
            CaseBatch(part.evidence(self._network, rows), part.identifier_texts(rows))
            for part in parts
            for start in range(0, max(part.n_rows, 1), _BATCH_ROWS)
            for rows in [slice(start, start + _BATCH_ROWS)]
        )
        return CaseTable(self.variables, n_rows, parts, batches)


def _open_file(
    network: Network, path: FilePath, identifiers: Sequence[str], options: ReadOptions | None
) -> CaseTable:
    """A file is read as text, since states may be spelt like blanks, numbers or dates."""
    from hornbeam.tablefile.reading import read_text_batches

    frames = read_text_batches(path, options, batch_rows=_PART_ROWS)
    first = next(frames)
    with errors_at(str(path)):
        header = CaseHeader(network, first.columns, identifiers)
    all_frames, n_rows = _count_ahead(itertools.chain([first], frames))
    decimal = options.decimal if options else None
    parts = (header.part(frame.to_dict(as_series=False), frame.height, decimal) for frame in all_frames)
    return header.table(parts, n_rows)


def _count_ahead(frames: Iterator["pl.DataFrame"]) -> tuple[Iterable["pl.DataFrame"], int | None]:
    """The same frames, and their number of rows if they are small enough to hold."""
    ahead, n_bytes = [], 0.0
    for frame in frames:
        ahead.append(frame)
        n_bytes += frame.estimated_size() + 16 * frame.height * frame.width  # Each text has a view too.
        if n_bytes > _BYTES_READ_AHEAD:
            return itertools.chain(ahead, frames), None
    return ahead, sum(frame.height for frame in ahead)


def _open_mappings(network: Network, cases: list[Any], identifiers: Sequence[str]) -> CaseTable:
    """The values of mappings stay as they are, so that a case may hold sets of states and likelihoods."""
    for position, case in enumerate(cases):
        if not isinstance(case, Mapping):
            raise InputError(f"Case {position} must map variables to states, but is a {type(case).__name__}.")
    keys = list(dict.fromkeys(key for case in cases for key in case)) if cases else identifiers
    header = CaseHeader(network, [str(key) for key in keys], identifiers)

    def parts() -> Iterator[CodedCases]:
        for start in range(0, max(len(cases), 1), _PART_ROWS):
            some = cases[start : start + _PART_ROWS]
            cells = {str(key): [case.get(key) for case in some] for key in keys}
            yield header.part(cells, len(some))

    return header.table(parts(), len(cases))


def _open_frame(network: Network, frame: Any, identifiers: Sequence[str]) -> CaseTable:
    source = open_source(frame)
    if not source.named:
        raise InputError("The cases need column names: give a frame, a list of mappings or a file's path.")
    header = CaseHeader(network, source.names, identifiers)
    texts = {name: CodedColumn.of_source(source, column) for name, column in header.identifiers.items()}
    whole = CodedCases(read_states(network, source, header.columns), texts, source.n_rows)
    return header.table(iter([whole]), source.n_rows)
