"""A table as states of variables: new ones that its columns suggest, or those of a given network."""

import os
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.display import counted, first_few
from hornbeam.errors import InputError, LimitError, suggest, warn
from hornbeam.files import FilePath
from hornbeam.learn.discretise import best_cuts, candidate_cuts
from hornbeam.learn.expectation import BLANK
from hornbeam.network.cells import POOLED, StateReader
from hornbeam.network.intervals import interval_names
from hornbeam.network.model import Network, cuts_of_variable, state_index, variable_index
from hornbeam.table.columns import Table, as_labels, is_identifier, learn_table
from hornbeam.table.labels import label_counts
from hornbeam.table.quantities import as_quantities
from hornbeam.table.sources import Labels, Quantities, Source, column_cells, open_source
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.reading import find_column, read_table, read_text_batches

MAX_STATES, MAX_CELLS = 64, 2 * 10**8

_MAX_GIVEN_STATES = 2**15 - 1
_FEW_NUMBERS = 8  # So many are states as they stand.
_ROWS_FOR_CUTS = 20_000
_MAX_TOTAL_WEIGHT = 1e12


class Cases(NamedTuple):
    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    rows: np.ndarray  # int16 (rows, variables)

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.states))


def read_cells(path: FilePath, options: ReadOptions | None = None) -> pl.DataFrame:
    """As text, for a network to read: its states may be spelt like blanks, numbers or dates."""
    batches, n_cells = [], 0
    for batch in read_text_batches(path, options):
        batches.append(batch)
        _check_size(n_cells := n_cells + batch.height * batch.width)
    return pl.concat(batches)


def open_table(table: Any, *, for_network: bool) -> Source:
    if isinstance(table, str | os.PathLike):
        table = read_cells(table) if for_network else read_table(table)
    source = open_source(table)
    if not source.named:
        raise InputError("The table needs column names: give a frame, a dict of columns or a file's path.")
    if not source.n_rows:
        raise InputError("The table has no rows.")
    _check_size(source.n_rows * len(source.names))
    return source


def _check_size(n_cells: int) -> None:
    if n_cells > MAX_CELLS:
        raise LimitError(f"The table has over {MAX_CELLS:,} cells, too many to hold. Learn from a sample.")


def read_weights(source: Source, weight: Any) -> np.ndarray:
    if weight is None:
        return np.ones(source.n_rows)
    cells = (
        source.cells(source.position(weight)) if isinstance(weight, str) else column_cells(np.asarray(weight))
    )
    try:
        weights = as_quantities(cells, "number").astype(np.float64)
    except InputError as error:
        raise InputError(f"The weights must be numbers: {error}") from None
    if weights.shape != (source.n_rows,):
        raise InputError(f"The weights must be a number for each of the {counted(source.n_rows, 'row')}.")
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise InputError(
            f"The weight of data row {row + 1:,} is {weights[row]:g}, and must be a number from 0."
        )
    if not 1 <= weights.sum() <= _MAX_TOTAL_WEIGHT:
        raise InputError(
            f"The weights count cases, and they add up to {weights.sum():.3g}. That must be from 1 to "
            f"{_MAX_TOTAL_WEIGHT:g}."
        )
    return weights


def new_cases(
    source: Source,
    weights: np.ndarray,
    *,
    exclude: Collection[str],
    categorical: Any,
    targets: Collection[str],
    n_bins: int,
    keeps_constants: bool,
) -> Cases:
    """Rows of weight 0 have no say in the cuts."""
    table = learn_table(source, categorical_features=categorical, exclude=exclude)
    names, states, codes, numbers = list[str](), [], [], dict[int, np.ndarray]()
    for index, column in enumerate(table.schema.columns):
        if column.kind not in ("category", "number"):
            warn(
                f"Column {column.name!r} is left out: it holds {column.kind}s. Give it as a number to use it."
            )
            continue
        own_states, own_codes, cuts = _variable(table, index, weights)
        if isinstance(cells := source.cells(source.position(column.name)), Labels) and cells.declared:
            # The type says that these can happen, although no case has them.
            unseen = [cells.labels[code] for code in np.flatnonzero(label_counts(cells) == 0)]
            more = [name for name in dict.fromkeys(map(_state_name, unseen)) if name not in own_states]
            own_states += more * (len(own_states) + len(more) <= MAX_STATES)
        if not own_states or not (len(own_states) > 1 or keeps_constants or column.name in targets):
            warn(f"Column {column.name!r} is left out: it {'hardly varies' if own_states else 'is blank'}.")
            continue
        if cuts is not None:
            numbers[len(names)] = cuts
        names.append(column.name)
        states.append(own_states)
        codes.append(own_codes)
    if not names:
        raise InputError("No column is left to learn from.")
    sizes, some = list(map(len, states)), slice(None, None, source.n_rows // _ROWS_FOR_CUTS + 1)
    fine = [
        np.where(own[some] < 0, size, own[some]) for own, size in zip(codes, sizes, strict=True) if numbers
    ]
    marked = [place for place, name in enumerate(names) if name in targets]
    for place, cuts in numbers.items():
        if kept := best_cuts(fine, sizes, place, weights[some], n_bins, marked):
            states[place] = interval_names(cuts[kept].tolist())
            codes[place] = np.append(np.searchsorted(kept, range(sizes[place])), BLANK).astype(np.int16)[
                codes[place]
            ]
    return Cases(tuple(names), tuple(map(tuple, states)), np.column_stack(codes))


def _variable(
    table: Table, index: int, weights: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """A column's states and codes; and for intervals, the candidate cuts that they are of."""
    column, values = table.schema.columns[index], table.values(index)
    if column.kind == "category":
        states, codes = list(map(_state_name, column.levels)), values - 1
        if len(states) > MAX_STATES:
            counts = np.bincount(values, weights, len(states) + 1)[1:]
            kept = np.sort(np.argsort(-counts, kind="stable")[: MAX_STATES - 1])
            warn(
                f"Column {column.name!r} has {len(states):,} levels. All but {len(kept)} count as {POOLED!r}."
            )
            recoded = np.append(np.full(len(states), len(kept)), BLANK)
            recoded[kept] = np.arange(len(kept))
            states, codes = [*(states[place] for place in kept), POOLED], recoded[codes]
        return states, codes.astype(np.int16), None
    distinct, cuts = np.unique(values[~np.isnan(values)]), None
    if len(distinct) <= _FEW_NUMBERS:
        states, codes = list(map(_state_name, distinct.tolist())), np.searchsorted(distinct, values)
    else:
        cuts = candidate_cuts(values, weights)
        states, codes = (
            interval_names(cuts.tolist()) if len(cuts) else ["any"],
            np.searchsorted(cuts, values, "right"),
        )
    return states, np.where(np.isnan(values), BLANK, codes).astype(np.int16), cuts


def _state_name(level: Any) -> str:
    return repr(level + 0.0).removesuffix(".0") if isinstance(level, float) else str(level)


def cases_for(network: Network, source: Source, exclude: Collection[str]) -> Cases:
    """With all the network's variables. One that has no column is blank."""
    rows = np.full((source.n_rows, len(network)), BLANK, np.int16)
    for variable, column in matched_columns(network, source, exclude).items():
        if len(network.nodes[variable].states) > _MAX_GIVEN_STATES:
            raise LimitError(f"{network.names[variable]!r} has over {_MAX_GIVEN_STATES:,} states.")
        rows[:, variable] = _states_of(network, variable, source, column)
    return Cases(network.names, tuple(network.states.values()), rows)


def matched_columns(network: Network, source: Source, exclude: Collection[str]) -> dict[int, str]:
    """A spare column beside a variable without one may be a slip in its name, so it is refused."""
    known = dict.fromkeys([*network.names, *(node.label for node in network.nodes if node.label)])
    matched, spare = dict[int, str](), []
    for column in (name for name in source.names if name not in exclude):
        try:
            variable = variable_index(network, column if column in network else find_column(column, known))
        except InputError:
            spare.append(column)
            continue
        if matched.setdefault(variable, column) != column:
            raise InputError(f"More than one column stands for the variable {network.names[variable]!r}.")
    hidden = [name for variable, name in enumerate(network.names) if variable not in matched]
    for column in spare if hidden else ():
        if not is_identifier(column, source.cells(source.position(column))):
            raise InputError(
                f"The column {column!r} is not a variable of the network. {suggest(column, hidden)} "
                "If it is none of them, exclude it."
            )
    if not matched:
        raise InputError("No column is a variable of the network.")
    if spare:
        warn(f"The network has no variable for {some_of(spare)}, so that is left out.")
    return matched


def _states_of(network: Network, variable: int, source: Source, column: str) -> np.ndarray:
    cells, cuts = source.cells(source.position(column)), cuts_of_variable(network, variable)
    if cuts is not None and isinstance(cells, Quantities) and cells.kind == "number":
        return np.where(np.isnan(cells.values), BLANK, np.searchsorted(cuts, cells.values, "right"))
    labels: Labels = as_labels(cells)
    reader, states = StateReader(network, variable), np.full(len(labels.labels) + 1, BLANK)
    for code in np.flatnonzero(label_counts(labels)).tolist():
        try:
            if (state := reader.read(str(labels.labels[code]))) is not None:
                states[code] = state_index(network, variable, state)
        except InputError as error:
            raise InputError(
                f"Column {column!r}, data row {np.argmax(labels.codes == code) + 1:,}: {error}"
            ) from None
    return states[labels.codes]


def some_of(names: Sequence[str]) -> str:
    return first_few(list(map(repr, names)))
