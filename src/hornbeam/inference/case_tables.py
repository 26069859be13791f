"""A table of cases, from a file, a frame or mappings, as evidence for some rows at a time."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.inference.case_columns import CodedColumn, match_columns, read_states, unknown_columns
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network
from hornbeam.table.names import find_column
from hornbeam.table.sources import open_source
from hornbeam.tablefile.given import is_path
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

_BATCH_ROWS = 1024
_FILE_BATCH_ROWS = 8192
_BYTES_READ_AHEAD = 2**25  # A file that ends within these gets a progress bar that knows its total.


class CaseBatch(NamedTuple):
    """Some rows of a table of cases."""

    evidence: list[Evidence]
    identifiers: dict[str, list[str | None]]


class CaseTable(NamedTuple):
    """A table whose columns have been checked, and whose rows are still to be read."""

    variables: list[str]  # those that have a column
    n_rows: int | None  # None for a file that is too large to count beforehand
    batches: Iterator[CaseBatch]  # There is always at least one.


def open_cases(
    network: Network, cases: Any, identifiers: Sequence[str], read_options: ReadOptions | None
) -> CaseTable:
    """Match the columns of a file, a list of mappings or a frame to variables and identifiers."""
    if is_path(cases):
        return _open_file(network, cases, identifiers, read_options)
    if isinstance(cases, list | tuple | Iterator):
        return _open_mappings(network, list(cases), identifiers)
    return _open_frame(network, cases, identifiers)


class _Header:
    """Which column of a table holds each identifier and each variable."""

    def __init__(self, network: Network, columns: Sequence[str], identifiers: Sequence[str]) -> None:
        self._network = network
        self.identifiers = {name: find_column(name, columns) for name in identifiers}
        others = [column for column in columns if column not in self.identifiers.values()]
        self.columns, unknown = match_columns(network, others)
        if unknown:
            remedy = "To carry a column along, name it among the identifiers (--id)."
            raise unknown_columns(network, unknown, remedy)
        self.variables = [network.names[variable] for variable in self.columns]

    def batches_of_lists(self, cells: Mapping[str, list[Any]], n_rows: int) -> Iterator[CaseBatch]:
        """The batches of some rows, from a list of cells for each column."""
        states = [
            CodedColumn.of_list(cells[name]).as_states(self._network, v) for v, name in self.columns.items()
        ]
        identifiers = [CodedColumn.of_list(cells[name]) for name in self.identifiers.values()]
        return self.batches(states, identifiers, n_rows)

    def batches(
        self, states: Sequence[CodedColumn], identifiers: Sequence[CodedColumn], n_rows: int
    ) -> Iterator[CaseBatch]:
        for start in range(0, max(n_rows, 1), _BATCH_ROWS):
            rows = slice(start, min(start + _BATCH_ROWS, n_rows))
            evidence: list[Any] = [{} for _ in range(rows.stop - start)]
            for name, column in zip(self.variables, states, strict=True):
                for case, value in zip(evidence, column.cells(rows), strict=True):
                    if value is not None:
                        case[name] = value
            texts = {
                name: [None if cell is None else str(cell) for cell in column.cells(rows)]
                for name, column in zip(self.identifiers, identifiers, strict=True)
            }
            yield CaseBatch(evidence, texts)


def _open_file(
    network: Network, path: FilePath, identifiers: Sequence[str], options: ReadOptions | None
) -> CaseTable:
    """A file is read as text, since states may be spelt like blanks, numbers or dates."""
    from hornbeam.tablefile.reading import read_text_batches

    frames = read_text_batches(path, options, batch_rows=_FILE_BATCH_ROWS)
    first = next(frames)
    try:
        header = _Header(network, first.columns, identifiers)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    all_frames, n_rows = _count_ahead(itertools.chain([first], frames))
    batches = (
        batch
        for frame in all_frames
        for batch in header.batches_of_lists(frame.to_dict(as_series=False), frame.height)
    )
    return CaseTable(header.variables, n_rows, batches)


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
    header = _Header(network, [str(key) for key in keys], identifiers)

    def batches() -> Iterator[CaseBatch]:
        for start in range(0, max(len(cases), 1), _BATCH_ROWS):
            some = cases[start : start + _BATCH_ROWS]
            cells = {str(key): [case.get(key) for case in some] for key in keys}
            yield from header.batches_of_lists(cells, len(some))

    return CaseTable(header.variables, len(cases), batches())


def _open_frame(network: Network, frame: Any, identifiers: Sequence[str]) -> CaseTable:
    source = open_source(frame)
    if not source.named:
        raise InputError("The cases need column names: give a frame, a list of mappings or a file's path.")
    header = _Header(network, source.names, identifiers)
    states = [read_states(network, variable, source, name) for variable, name in header.columns.items()]
    texts = [CodedColumn.of_source(source, name) for name in header.identifiers.values()]
    return CaseTable(header.variables, source.n_rows, header.batches(states, texts, source.n_rows))
