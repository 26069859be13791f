"""An influence diagram under some evidence: its utilities, its order of decisions, and what each must know.

Nothing is forgotten: a decision knows the earlier decisions, and all that they knew.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.decided import given_decisions
from hornbeam.jit.simd import Floats
from hornbeam.network.decision_nodes import arcs_into, awaited_decisions, require_decisions
from hornbeam.network.model import Network

# Choices tie if they differ by these shares of their expected utility, and of the smallest utility. The
# largest utility is no measure of rounding, since it may be a huge penalty for a choice that is ruled out.
_TIE_OF_VALUE, _TIE_OF_SMALLEST = 1e-12, 1e-9

Timing = Mapping[int, int]  # for some chance variables, the place of the first decision that knows each


class Factor(NamedTuple):
    scope: tuple[int, ...]
    values: Floats


class Diagram:
    """A case whose network has utilities.

    Attributes:
        decisions: The decisions that the evidence does not give, in the order of making them.
        timing: When the unobserved variables become known.
        utilities: The tables whose sum is to be made largest.
    """

    def __init__(self, case: Case) -> None:
        network = case.network
        self.case, self.graph = case, case.graph
        self.evidence = self.graph.split_evidence(case.observations)
        index = {name: variable for variable, name in enumerate(network.names)}
        self.utilities = _weighted_utilities(network, index)
        self.given = given_decisions(network, case.observations)
        if case.observations:
            require_decisions(network, self.given, case.observations)
        decisions = map(index.__getitem__, network.decisions)
        knows = {v: [index[name] for name in arcs_into(network.nodes[v])] for v in decisions}
        self.decisions = [variable for variable in knows if variable not in self.given]

        valued = [variable for scope, _ in self.utilities for variable in scope]
        self._always_relevant = self.graph.with_ancestors([*valued, *case.observations, *self.decisions])

        informed = dict(enumerate(self.graph.parents)) | knows
        pasts = [_reached(informed, decision) for decision in self.decisions]
        for (earlier, later), past in zip(pairwise(self.decisions), pasts[1:], strict=True):
            if earlier not in past:
                raise InputError(
                    f"The decisions {network.names[earlier]!r} and {network.names[later]!r} are in no order. "
                    "Draw an arc from the earlier to the later (`knows`), or give one of them as evidence."
                )
        self.timing: dict[int, int] = {}
        for place, past in enumerate(pasts):
            for variable in (each for decision in past & knows.keys() for each in knows[decision]):
                if variable not in knows and variable not in self.evidence.states:
                    self.timing.setdefault(variable, place)

    def earliest_timing(self) -> Timing:
        """When each unobserved variable could be learnt: after the last decision on which it depends."""
        network = self.case.network
        awaited = awaited_decisions(network, self.given)
        after = {decision: place + 1 for place, decision in enumerate(self.decisions)}
        places = {
            variable: max((after[decision] for decision in awaited.get(variable, ())), default=0)
            for variable in range(len(network))
            if variable not in after and variable not in self.evidence.states
        }
        return {variable: place for variable, place in places.items() if place < len(self.decisions)}

    def requisite(self, timing: Timing) -> Timing:
        """Put off each observation until the first decision that it can improve (Lauritzen and Nilsson 2001).

        That is one for which it is not d-separated from the utilities that the decision affects.
        """
        if not timing:
            return timing
        parents = {variable: self.graph.parents[variable] for variable in self.relevant(timing)}
        children = defaultdict[int, list[int]](list)
        for child, its_parents in parents.items():
            for parent in its_parents:
                children[parent].append(child)
        needed = {}
        for place, decision in reversed(list(enumerate(self.decisions))):
            known = {v for v, first in timing.items() if first <= place}.union(self.decisions[:place])
            affected = _reached(children, decision)
            starts = [v for scope, _ in self.utilities if not affected.isdisjoint(scope) for v in scope]
            observed = {decision, *known, *self.evidence.states}
            reached = _bayes_ball(parents, children, starts, observed, self.evidence.soft) & known
            parents[decision] = tuple(reached)
            for variable in reached:
                children[variable].append(decision)
                if variable in timing:
                    needed[variable] = place
        return needed

    def relevant(self, timing: Timing) -> set[int]:
        """The variables that do not simply sum out."""
        unseen = timing.keys() - self._always_relevant
        return self._always_relevant | self.graph.with_ancestors(unseen) if unseen else self._always_relevant

    def rounding(self, values: Floats | float) -> Floats:
        """How far some expected utilities may be from others that they equal."""
        return _TIE_OF_VALUE * np.abs(values) + _TIE_OF_SMALLEST * self._smallest_utility

    @cached_property
    def _smallest_utility(self) -> float:
        sizes = np.abs(np.concatenate([table for _, table in self.utilities], axis=None))
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        return sizes.min() if len(sizes) else 0.0


def _weighted_utilities(network: Network, index: Mapping[str, int]) -> list[Factor]:
    """The utilities over variables, each times its weight in the sum of those that no other weighs."""
    if not network.utilities:
        raise InputError("The network has no utility, so no choice is better than another. Add a Utility.")
    weights: dict[str, float] = {}
    factors = []
    for utility in reversed(network.utilities):
        weight = weights.get(utility.name, 1.0)
        if utility.table is None:
            raise InputError(
                f"The utility {utility.name!r} has no numbers. It needs a full table, or one weight for each "
                "utility that it adds up; other expressions are not read."
            )
        if utility.parents and utility.parents[0] not in network.states:
            for parent, share in zip(utility.parents, utility.table.tolist(), strict=True):
                weights[parent] = weights.get(parent, 0.0) + weight * share
        elif weight < 0 and np.isinf(utility.table).any():
            raise InputError(
                f"The utility {utility.name!r} forbids outcomes, so its weight cannot be negative."
            )
        else:
            table = utility.table
            if weight != 1:
                table = np.asarray(weight * table if weight else np.zeros_like(table))
            factors.append(Factor(tuple([index[parent] for parent in utility.parents]), table))
    return factors


def _reached(arcs: Mapping[int, Iterable[int]], start: int) -> set[int]:
    """A variable, and those to which some arcs lead from it."""
    reached, waiting = {start}, [start]
    while waiting:
        unseen = [variable for variable in arcs[waiting.pop()] if variable not in reached]
        reached.update(unseen)
        waiting += unseen
    return reached


def _bayes_ball(
    parents: Mapping[int, Iterable[int]],
    children: Mapping[int, Iterable[int]],
    starts: Iterable[int],
    observed: Collection[int],
    soft: Collection[int],
) -> set[int]:
    """The variables that are d-connected to a child of the `starts` (Shachter 1998)."""
    waiting = [(variable, True) for variable in starts]
    seen = set()
    while waiting:
        if (visit := waiting.pop()) in seen:
            continue
        seen.add(visit)
        variable, is_from_child = visit
        if variable not in observed:
            waiting += [(child, False) for child in children[variable]]
        # Soft evidence is an observed child, from which the ball comes back.
        if variable in soft or is_from_child != (variable in observed):
            waiting += [(parent, True) for parent in parents[variable]]
    return {variable for variable, _ in seen}
