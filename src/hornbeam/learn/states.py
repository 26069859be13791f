"""A table as states of variables: either new ones that its columns suggest, or those of a given network."""

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError, LimitError, warn
from hornbeam.inference.blank import BLANK
from hornbeam.inference.case_columns import (
    as_written,
    match_columns,
    notice_unknown_columns,
    read_states,
    state_indices,
    unknown_columns,
)
from hornbeam.learn.discretise import best_cuts, candidate_cuts
from hornbeam.network.interval_spellings import intervals_spelt_by
from hornbeam.network.intervals import interval_codes, interval_names
from hornbeam.network.model import Network
from hornbeam.network.names import NameIndex
from hornbeam.network.state_names import POOLED
from hornbeam.table.cells import Cells, Labels
from hornbeam.table.columns import MIN_ROWS, Column, is_identifier, learn_table
from hornbeam.table.labels import tidy_label
from hornbeam.table.sources import Source

_MAX_NEW_STATES = 64
_MAX_GIVEN_STATES = 2**15 - 1
_MAX_NUMBERS_AS_STATES = 8  # A column with more distinct numbers is cut into intervals.
_MAX_ROWS_FOR_CUTS = 20_000
_ANY = "any"  # the one state of numbers that are too few to tell apart


class StateTable(NamedTuple):
    """A table whose cells are the indices of states, or BLANK."""

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    rows: np.ndarray  # int16 (rows, variables)
    # The candidate cuts of each variable whose intervals are still to be merged by `with_best_cuts`.
    cuts: dict[int, np.ndarray]
    edges: dict[int, list[float]]  # of each variable whose states are a few numbers
    units: dict[str, str]  # by name, of each variable whose numbers were written with a unit

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.states))


class _NewVariable(NamedTuple):
    states: list[str]
    codes: np.ndarray
    cuts: np.ndarray | None = None  # if the states are intervals
    edges: list[float] | None = None  # if they are a few discrete values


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
    notice_unknown_columns(unknown)
    rows = np.full((source.n_rows, len(network)), BLANK, np.int16)
    spellings = {} if source.file is None else source.file.spellings
    decimal = next((spelling.notation for spelling in spellings.values()), None)
    for variable, column in read_states(network, source, columns, decimal).items():
        if len(network.nodes[variable].states) > _MAX_GIVEN_STATES:
            raise LimitError(f"{network.names[variable]!r} has over {_MAX_GIVEN_STATES:,} states.")
        rows[:, variable] = state_indices(network, variable, column, columns[variable])
    return StateTable(network.names, tuple(network.states.values()), rows, {}, {}, {})


def states_of_columns(
    source: Source,
    weights: np.ndarray,
    *,
    exclude: Collection[str],
    categorical: Any,
    kept_if_constant: Collection[str],
    faults: Mapping[str, Sequence[Any]],
) -> StateTable:
    """Make a variable of each column that can be one. Numbers get many narrow intervals, to be merged.

    A level or a value of under `MIN_ROWS` cases gets no state, which could give its row away, unless the
    user has named it among a column's `faults`.
    """
    table = learn_table(source, categorical_features=categorical, exclude=exclude, mean_copies=weights.mean())
    variables: dict[str, _NewVariable] = {}
    for index, column in enumerate(table.schema.columns):
        name = column.name
        if column.kind == "category":
            variable = _variable_of_levels(source, column, table.values(index), weights, faults.get(name, ()))
        elif column.kind == "number":
            numbers = as_written(table.uncopied_values(index))
            variable = _variable_of_numbers(numbers, weights, faults.get(name, ()))
        else:
            warn(f"Column {name!r} is left out: it holds {column.kind}s. Give it as a number to use it.")
            continue
        if not variable.states:
            warn(f"Column {name!r} is left out: it is blank.")
        elif len(variable.states) == 1 and name not in kept_if_constant:
            is_rare = variable.states[0] in (POOLED, _ANY)
            cause = f"none of its values has {MIN_ROWS} rows" if is_rare else "it hardly varies"
            warn(f"Column {name!r} is left out: {cause}.")
        else:
            variables[name] = variable._replace(codes=variable.codes.astype(np.int16))
    if not variables:
        raise InputError("No column is left to learn from.")
    return StateTable(
        names=tuple(variables),
        states=tuple(tuple(variable.states) for variable in variables.values()),
        rows=np.column_stack([variable.codes for variable in variables.values()]),
        cuts={place: each.cuts for place, each in enumerate(variables.values()) if each.cuts is not None},
        edges={place: each.edges for place, each in enumerate(variables.values()) if each.edges},
        # A percentage is read as a plain fraction, so it has no unit left.
        units={
            name: each.unit for name, each in table.schema.spellings.items() if each.unit and each.unit != "%"
        },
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
    return table._replace(states=tuple(states), rows=rows, cuts={})


def _names_of_levels(column: Column, cells: Cells) -> list[str]:
    """Name a column's levels. Text that was read as booleans, such as TRUE, keeps its spelling."""
    texts = [label for label in cells.labels if isinstance(label, str)] if isinstance(cells, Labels) else []
    spellings = {text.casefold(): text for text in sorted(texts)}
    return [
        spellings.get(str(level).casefold(), str(level)) if isinstance(level, bool) else _state_name(level)
        for level in column.levels
    ]


def _variable_of_levels(
    source: Source, column: Column, values: np.ndarray, weights: np.ndarray, faults: Sequence[Any]
) -> _NewVariable:
    """Each level is a state, but the rarest are pooled. `values` has 0 for a blank."""
    cells = source.cells(column.name)
    levels = _names_of_levels(column, cells)
    counts = dict(zip(levels, np.bincount(values, weights, len(levels) + 1)[1:].tolist(), strict=True))
    declared = []
    if isinstance(cells, Labels) and cells.declared:
        declared = [name for label in cells.labels if (name := _state_name(tidy_label(label)))]
    states = list(dict.fromkeys([*levels, *declared]))
    is_ordered = _is_ordered(source.column(column.name))
    if is_ordered:
        states = list(dict.fromkeys([*declared, *levels]))
    elif len(states) <= _MAX_NEW_STATES and (intervals := intervals_spelt_by(states)):
        states = list(dict.fromkeys([*(states[state] for state in intervals.states), *states]))

    # The levels of an ordered type or a boolean are a scale, and no row's own words.
    is_scale = is_ordered or all(isinstance(level, bool) for level in column.levels)
    named = _named_among(states, faults)
    has_rare = not is_scale and any(counts[level] < MIN_ROWS for level in levels if level not in named)
    if has_rare or len(states) > _MAX_NEW_STATES:
        common = {level for level in levels if counts[level] >= MIN_ROWS} | named
        states = [state for state in states if state in common]
        if len(states) < len(levels) or len(states) > _MAX_NEW_STATES:
            states = _with_pool(column.name, states, counts, named)
    places = {state: place for place, state in enumerate(states)}
    recoded = np.array([BLANK, *(places.get(level, len(states) - 1) for level in levels)])
    return _NewVariable(states, recoded[values])


def _with_pool(name: str, states: list[str], counts: Mapping[str, float], named: set[str]) -> list[str]:
    """The commonest of some states, and then one for all other levels."""
    states = [state for state in states if state != POOLED]
    by_rank = sorted(states, key=lambda state: (state not in named, -counts.get(state, 0)))
    kept = set(by_rank[: _MAX_NEW_STATES - 1])
    if len(kept) < len(states):
        warn(f"Column {name!r} has {len(counts):,} levels. All but {len(kept)} count as {POOLED!r}.")
    elif kept:
        n_rare = len(counts.keys() - kept - {POOLED})
        warn(f"Column {name!r}: {POOLED!r} stands for {counted(n_rare, 'level')} of under {MIN_ROWS} rows.")
    return [*(state for state in states if state in kept), POOLED]


def _is_ordered(column: Any) -> bool:
    """Whether a column is an ordered categorical of pandas, or an Enum of polars."""
    dtype = getattr(column, "dtype", None)
    return bool(getattr(dtype, "ordered", False)) or type(dtype).__name__ == "Enum"


def _named_among(states: Sequence[str], faults: Sequence[Any]) -> set[str]:
    index = NameIndex(states, (), "the column", "level")
    return {states[index.find(fault)] for fault in faults if fault in index}


def _variable_of_numbers(values: np.ndarray, weights: np.ndarray, faults: Sequence[Any]) -> _NewVariable:
    """A few distinct numbers are states as they stand. More are put in intervals, at all candidate cuts."""
    is_filled = ~np.isnan(values)
    distinct, places = np.unique(values[is_filled], return_inverse=True)
    kept, named = [], set[str]()
    if 0 < len(distinct) <= _MAX_NUMBERS_AS_STATES:
        names = list(map(_state_name, distinct.tolist()))
        named = _named_among(names, faults)
        is_kept = (np.bincount(places, weights[is_filled]) >= MIN_ROWS) | np.isin(names, list(named))
        kept = distinct[is_kept].tolist()
    # Rare values beside a common one, such as a few refunds among zeros, may fill an interval together.
    if len(kept) < 2 and not named and len(cuts := candidate_cuts(values, weights)):
        return _NewVariable(interval_names(cuts.tolist()), interval_codes(values, cuts), cuts)
    if kept:
        return _discrete_variable(values, kept, distinct.item(0), distinct.item(-1))
    states = [_ANY] if len(distinct) else []
    return _NewVariable(states, interval_codes(values, []), edges=[-math.inf, math.inf])


def _discrete_variable(values: np.ndarray, kept: list[float], least: float, most: float) -> _NewVariable:
    """Each of the `kept` values is a state. Another counts as the nearest, unless it is far outside.

    Such a number is more likely a code for a blank, or in another unit. Counts cannot be negative.
    """
    largest = sys.float_info.max
    middles = [max(low, -largest) / 2 + min(high, largest) / 2 for low, high in pairwise(kept)]
    cuts = [
        middle if low < middle else high for middle, (low, high) in zip(middles, pairwise(kept), strict=True)
    ]
    low, high = -math.inf, math.inf
    if math.isfinite(most - least):
        margin = (kept[-1] - kept[0] or abs(kept[0]) or 1.0) / 2
        margin = max(margin, *map(math.ulp, kept))
        low, high = (
            kept[0] - _doubled(margin, kept[0] - least),
            kept[-1] + _doubled(margin, most - kept[-1]),
        )
    edges = [max(low, 0.0) if least >= 0 else low, *cuts, high]
    return _NewVariable(list(map(_state_name, kept)), interval_codes(values, cuts), edges=edges)


def _doubled(margin: float, needed: float) -> float:
    """Double a margin until it takes in the rare values. An edge at such a value would give it away."""
    while margin < needed:
        margin *= 2
    return margin


def _state_name(level: Any) -> str:
    return repr(level + 0.0).removesuffix(".0") if isinstance(level, float) else str(level)
