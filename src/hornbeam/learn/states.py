"""A table as states of variables: either new ones that its columns suggest, or those of a given network."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import first_few
from hornbeam.errors import InputError, LimitError, warn
from hornbeam.inference.blank import BLANK
from hornbeam.inference.case_columns import as_written, match_columns, read_state_indices, unknown_columns
from hornbeam.learn.discretise import best_cuts, candidate_cuts
from hornbeam.network.cells import POOLED
from hornbeam.network.intervals import interval_codes, interval_names
from hornbeam.network.model import Network
from hornbeam.table.columns import Column, is_identifier, learn_table
from hornbeam.table.labels import label_counts
from hornbeam.table.sources import Cells, Labels, Source

_MAX_NEW_STATES = 64
_MAX_GIVEN_STATES = 2**15 - 1
_MAX_NUMBERS_AS_STATES = 8  # A column with more distinct numbers is cut into intervals.
_MAX_ROWS_FOR_CUTS = 20_000


class StateTable(NamedTuple):
    """A table whose cells are the indices of states, or BLANK."""

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    rows: np.ndarray  # int16 (rows, variables)
    # The candidate cuts of each variable whose intervals are still to be merged by `with_best_cuts`.
    cuts: dict[int, np.ndarray]

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.states))


class _NewVariable(NamedTuple):
    states: list[str]
    codes: np.ndarray
    cuts: np.ndarray | None = None  # if the states are intervals


def states_of_network(network: Network, source: Source, exclude: Collection[str]) -> StateTable:
    """Read a table as all the variables of a network. A variable that has no column is blank."""
    columns, unknown = match_columns(network, (name for name in source.names if name not in exclude))
    if len(columns) < len(network):
        # Beside a variable that has no column, a column that is no variable may be a slip in its name.
        doubtful = [name for name in unknown if not is_identifier(name, source.cells(name))]
        if doubtful:
            raise unknown_columns(network, doubtful, "To leave a column out, exclude it.")
    if not columns:
        raise InputError("No column is a variable of the network.")
    if unknown:
        warn(f"The network has no variable for {first_few(list(map(repr, unknown)))}, so that is left out.")
    rows = np.full((source.n_rows, len(network)), BLANK, np.int16)
    for variable, name in columns.items():
        if len(network.nodes[variable].states) > _MAX_GIVEN_STATES:
            raise LimitError(f"{network.names[variable]!r} has over {_MAX_GIVEN_STATES:,} states.")
        rows[:, variable] = read_state_indices(network, variable, source, name)
    return StateTable(network.names, tuple(network.states.values()), rows, {})


def states_of_columns(
    source: Source,
    weights: np.ndarray,
    *,
    exclude: Collection[str],
    categorical: Any,
    kept_if_constant: Collection[str],
) -> StateTable:
    """Make a variable of each column that can be one. Numbers get many narrow intervals, to be merged."""
    table = learn_table(source, categorical_features=categorical, exclude=exclude)
    variables: dict[str, _NewVariable] = {}
    for index, column in enumerate(table.schema.columns):
        name = column.name
        if column.kind == "category":
            states = _names_of_levels(column, source.cells(name))
            variable = _variable_of_levels(name, states, table.values(index), weights)
        elif column.kind == "number":
            variable = _variable_of_numbers(as_written(table.uncopied_values(index)), weights)
        else:
            warn(f"Column {name!r} is left out: it holds {column.kind}s. Give it as a number to use it.")
            continue
        variable = _with_declared_levels(variable, source.cells(name))
        if not variable.states:
            warn(f"Column {name!r} is left out: it is blank.")
        elif len(variable.states) == 1 and name not in kept_if_constant:
            warn(f"Column {name!r} is left out: it hardly varies.")
        else:
            variables[name] = variable._replace(codes=variable.codes.astype(np.int16))
    if not variables:
        raise InputError("No column is left to learn from.")
    return StateTable(
        names=tuple(variables),
        states=tuple(tuple(variable.states) for variable in variables.values()),
        rows=np.column_stack([variable.codes for variable in variables.values()]),
        cuts={place: each.cuts for place, each in enumerate(variables.values()) if each.cuts is not None},
    )


def with_best_cuts(table: StateTable, weights: np.ndarray, n_bins: int, targets: Sequence[int]) -> StateTable:
    """Merge each variable's narrow intervals into at most `n_bins`. A row of weight 0 has no say."""
    if not table.cuts:
        return table
    sizes, sample = table.sizes, slice(None, None, len(table.rows) // _MAX_ROWS_FOR_CUTS + 1)
    codes = [
        np.where(column == BLANK, size, column)
        for column, size in zip(table.rows[sample].T, sizes, strict=True)
    ]
    states, rows = list(table.states), table.rows.copy()
    for variable, cuts in table.cuts.items():
        if kept := best_cuts(codes, sizes, variable, weights[sample], n_bins, targets):
            states[variable] = tuple(interval_names(cuts[kept].tolist()))
            merged = np.append(np.searchsorted(kept, range(sizes[variable])), BLANK)
            rows[:, variable] = merged[rows[:, variable]]
    return StateTable(table.names, tuple(states), rows, {})


def _names_of_levels(column: Column, cells: Cells) -> list[str]:
    """Name a column's levels. Text that was read as booleans, such as TRUE, keeps its spelling."""
    texts = [label for label in cells.labels if isinstance(label, str)] if isinstance(cells, Labels) else []
    spellings = {text.casefold(): text for text in sorted(texts)}
    return [
        spellings.get(str(level).casefold(), str(level)) if isinstance(level, bool) else _state_name(level)
        for level in column.levels
    ]


def _variable_of_levels(
    name: str, states: list[str], values: np.ndarray, weights: np.ndarray
) -> _NewVariable:
    """Each level is a state, but past the limit the rarest are pooled. `values` has 0 for a blank."""
    codes = values - 1
    if len(states) <= _MAX_NEW_STATES:
        return _NewVariable(states, codes)
    counts = np.bincount(values, weights, len(states) + 1)[1:]
    kept = np.sort(np.argsort(-counts, kind="stable")[: _MAX_NEW_STATES - 1])
    warn(f"Column {name!r} has {len(states):,} levels. All but {len(kept)} count as {POOLED!r}.")
    recoded = np.append(np.full(len(states), len(kept)), BLANK)
    recoded[kept] = np.arange(len(kept))
    return _NewVariable([*(states[level] for level in kept), POOLED], recoded[codes])


def _variable_of_numbers(values: np.ndarray, weights: np.ndarray) -> _NewVariable:
    """A few distinct numbers are states as they stand. More are put in intervals, at all candidate cuts."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= _MAX_NUMBERS_AS_STATES:
        codes = np.where(np.isnan(values), BLANK, np.searchsorted(distinct, values))
        return _NewVariable(list(map(_state_name, distinct.tolist())), codes)
    cuts = candidate_cuts(values, weights)
    states = interval_names(cuts.tolist()) if len(cuts) else ["any"]
    return _NewVariable(states, interval_codes(values, cuts), cuts)


def _with_declared_levels(variable: _NewVariable, cells: Cells) -> _NewVariable:
    """Add the levels that no row has, since the column's type says that they can happen."""
    if not (isinstance(cells, Labels) and cells.declared):
        return variable
    unused = (_state_name(cells.labels[code]) for code in np.flatnonzero(label_counts(cells) == 0))
    states = list(dict.fromkeys([*variable.states, *unused]))
    return variable._replace(states=states) if len(states) <= _MAX_NEW_STATES else variable


def _state_name(level: Any) -> str:
    return repr(level + 0.0).removesuffix(".0") if isinstance(level, float) else str(level)
