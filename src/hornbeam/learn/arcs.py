"""What the user says of the arcs, checked and turned into indices."""

import graphlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.checks import listed_names
from hornbeam.errors import InputError, LimitError
from hornbeam.learn.search import Limits, Members
from hornbeam.tablefile.reading import find_column

MAX_SEARCHED = 2000  # variables


class Variables:
    """The columns in use, among all that the table has."""

    def __init__(self, names: Sequence[str], columns: Sequence[str]) -> None:
        self.names, self._columns = names, dict.fromkeys(columns)
        self._places = {name: place for place, name in enumerate(names)}

    def find(self, name: Any) -> int:
        if (column := find_column(str(name), self._columns)) not in self._places:
            raise InputError(f"Column {column!r} was left out, so it cannot be named.")
        return self._places[column]

    def parents(self, arcs: Any, kind: str) -> list[Members]:
        """Each variable's, in the order given."""
        found: list[dict[int, None]] = [{} for _ in self.names]
        for arc in arcs if isinstance(arcs, Iterable) and not isinstance(arcs, str) else [arcs]:
            if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
                raise InputError(f"The {kind} must be (parent, child) pairs, not {arc!r}.")
            found[self.find(arc[1])][self.find(arc[0])] = None
        return list(map(tuple, found))

    def parents_first(self, parents: Sequence[Members], kind: str) -> list[int]:
        try:
            return list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(self.names[variable] for variable in error.args[1])
            raise InputError(f"The {kind} form a cycle: {cycle}.") from None

    def limits(self, required: Any, forbidden: Any, tiers: Any, max_parents: int) -> Limits:
        if (n := len(self.names)) > MAX_SEARCHED:
            raise LimitError(
                f"Arcs are sought among at most {MAX_SEARCHED:,} columns, not {n:,}. Exclude some."
            )
        needed = [tuple(sorted(own)) for own in self.parents(required, "required arcs")]
        order, tier = self.parents_first(needed, "required arcs"), np.full(n, np.nan)
        for number, names in enumerate([tiers] if isinstance(tiers, str) else tiers):
            for variable in map(self.find, listed_names(names)):
                if tier[variable] < number:
                    raise InputError(f"{self.names[variable]!r} is in two tiers.")
                tier[variable] = number
        is_allowed = ~(tier > tier[:, None]) & ~np.eye(n, dtype=np.bool_)
        for child, (own, ruled_out) in enumerate(
            zip(needed, self.parents(forbidden, "forbidden arcs"), strict=True)
        ):
            for parent in own:
                if parent in ruled_out or not is_allowed[child, parent]:
                    cause = "is forbidden too" if parent in ruled_out else "points to an earlier tier"
                    raise InputError(f"The required arc {self.names[parent]} -> {self.names[child]} {cause}.")
            if len(own) > max_parents:
                raise InputError(
                    f"{self.names[child]!r} has {len(own)} required parents, over the limit of {max_parents}."
                )
            is_allowed[child, list(ruled_out)] = False
        return Limits(needed, is_allowed, min(max_parents, n - 1), order)
