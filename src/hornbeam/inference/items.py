"""The states of some variables, numbered in a row as a circuit's indicators are. Each is an *item*."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from hornbeam.jit.simd import Floats
from hornbeam.search.scorer import Entry


class Items:
    """The numbering of some variables' states, and the indicator rows of events over them."""

    def __init__(self, variables: Iterable[int], sizes: Sequence[int]) -> None:
        self.variables = tuple(sorted(set(variables)))
        n_states = [sizes[variable] for variable in self.variables]
        # A *group* is a variable's place in `variables`. Its items run from firsts[g] to firsts[g + 1].
        self.firsts = np.array([0, *accumulate(n_states)], np.int32)
        self.groups = np.arange(len(n_states), dtype=np.int32).repeat(n_states)

    def __len__(self) -> int:
        return len(self.groups)

    def span(self, variable: int) -> slice:
        """The items of a variable."""
        group = self.variables.index(variable)
        return slice(self.firsts.item(group), self.firsts.item(group + 1))

    def entry(self, states: Mapping[int, int]) -> Entry:
        """The items of some variables' states, in rising order."""
        return tuple(sorted(self.span(variable).start + state for variable, state in states.items()))

    def variable_and_state(self, item: int) -> tuple[int, int]:
        group = self.groups.item(item)
        return self.variables[group], item - self.firsts.item(group)

    def indicators(self, entries: Sequence[Entry]) -> Floats:
        """An array (entries, items) that is 0 for the states that an entry rules out, and else 1."""
        rows = np.array([row for row, entry in enumerate(entries) for _ in entry], np.intp)
        members = np.array([item for entry in entries for item in entry], np.intp)
        free = np.ones((len(entries), len(self.variables)))
        free[rows, self.groups[members]] = 0.0
        indicators = free.take(self.groups, axis=1)
        indicators[rows, members] = 1.0
        return indicators

    def event_and_complement(self, entry: Entry) -> Floats:
        """The indicators of an entry x, followed by those of the disjoint events that make up "not x".

        In the j-th of those, the j-th member is the first that fails.
        """
        failures = self.indicators([entry[:place] for place in range(len(entry))])
        failures[np.arange(len(entry)), entry] = 0.0
        return np.vstack([self.indicators([entry]), failures])
