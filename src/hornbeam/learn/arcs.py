"""What the user says of the arcs, checked and turned into indices."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.checks import listed_names
from hornbeam.errors import InputError, LimitError
from hornbeam.learn.search import ArcConstraints, ParentSet
from hornbeam.network.model import topological_order
from hornbeam.table.names import find_column

_MAX_VARIABLES_SEARCHED = 2000


class VariableFinder:
    """Finds a variable by the name that a user gives for its column."""

    def __init__(self, names: Sequence[str], columns: Sequence[str]) -> None:
        """`names` are those of the variables, and `columns` those of the table, used or not."""
        self.names = names
        self._columns = dict.fromkeys(columns)
        self._indices = {name: index for index, name in enumerate(names)}

    def find(self, name: Any) -> int:
        column = find_column(str(name), self._columns)
        if column not in self._indices:
            raise InputError(f"Column {column!r} was left out, so it cannot be named.")
        return self._indices[column]


def read_arcs(variables: VariableFinder, arcs: Any, kind: str) -> list[ParentSet]:
    """Each variable's parents, in the order of the (parent, child) pairs. `kind` names them in refusals."""
    if isinstance(arcs, str) or not isinstance(arcs, Iterable):
        arcs = [arcs]
    parents: list[dict[int, None]] = [{} for _ in variables.names]
    for arc in arcs:
        if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
            raise InputError(f"The {kind} must be (parent, child) pairs, not {arc!r}.")
        parents[variables.find(arc[1])][variables.find(arc[0])] = None
    return list(map(tuple, parents))


def read_constraints(
    variables: VariableFinder,
    required: Any,
    forbidden: Any,
    tiers: Any,
    max_parents: int,
    targets: Sequence[int],
) -> ArcConstraints:
    """Check the options that guide the search, and refuse any that contradict each other."""
    names = variables.names
    if len(names) > _MAX_VARIABLES_SEARCHED:
        raise LimitError(
            f"Arcs are sought among at most {_MAX_VARIABLES_SEARCHED:,} columns, not {len(names):,}. "
            "Exclude some."
        )
    required = [tuple(sorted(parents)) for parents in read_arcs(variables, required, "required arcs")]
    order = topological_order(names, required, "required arcs")
    tier = _read_tiers(variables, tiers)
    is_allowed = ~(tier > tier[:, None]) & ~np.eye(len(names), dtype=np.bool_)
    forbidden = read_arcs(variables, forbidden, "forbidden arcs")
    for child, name in enumerate(names):
        for parent in required[child]:
            if parent in forbidden[child]:
                raise InputError(f"The required arc {names[parent]} -> {name} is forbidden too.")
            if not is_allowed[child, parent]:
                raise InputError(f"The required arc {names[parent]} -> {name} points to an earlier tier.")
        if len(required[child]) > max_parents:
            raise InputError(
                f"{name!r} has {len(required[child])} required parents, over the limit of {max_parents}."
            )
        is_allowed[child, list(forbidden[child])] = False
    # A target can have any number of children but few parents, so its arcs point away from it where they may.
    for target in targets:
        may_be_child = is_allowed[:, target] & ~np.isin(range(len(names)), [*targets, *required[target]])
        is_allowed[target, may_be_child] = False
    return ArcConstraints(required, is_allowed, min(max_parents, len(names) - 1), order)


def _read_tiers(variables: VariableFinder, tiers: Any) -> np.ndarray:
    """The number of each variable's tier. It is NaN, which no comparison rules out, for one in no tier."""
    tier = np.full(len(variables.names), np.nan)
    for number, names in enumerate([tiers] if isinstance(tiers, str) else tiers):
        for variable in map(variables.find, listed_names(names)):
            if tier[variable] < number:
                raise InputError(f"{variables.names[variable]!r} is in two tiers.")
            tier[variable] = number
    return tier
