"""Which combinations of a variable's parents can happen. Only the zeros of the tables decide that."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import LimitError
from hornbeam.network.nodes import MAX_TABLE_ENTRIES, MAX_TABLE_PARENTS, Node, NoisyMax

Mask = NDArray[np.bool_]
_Relation = tuple[tuple[int, ...], Mask]  # some variables, and which of their combinations are allowed


def possible_rows(nodes: Sequence[Node], parents: Sequence[Sequence[int]], variable: int) -> Mask:
    """For each row of a variable's table, whether its parents' states have a probability above 0.

    This is variable elimination over the ancestors, with `and` for products and `or` for sums.
    """
    sizes, kept = [len(node.states) for node in nodes], tuple(parents[variable])
    relations = dict(enumerate(_relations_above(nodes, parents, variable)))
    holders = defaultdict[int, set[int]](set)
    for number, (scope, _) in relations.items():
        for member in scope:
            holders[member].add(number)

    def scope_of(member: int) -> set[int]:
        return {other for number in holders[member] for other in relations[number][0]}

    def cost(member: int) -> int:
        return math.prod(sizes[other] for other in scope_of(member))

    costs = {member: cost(member) for member in holders if member not in kept}
    while costs:
        member = min(costs, key=costs.__getitem__)
        del costs[member]
        others, numbers = tuple(scope_of(member) - {member}), holders.pop(member)
        joined = _joined([relations.pop(number) for number in numbers], (member, *others), sizes)
        relations[min(numbers)] = others, np.asarray(joined.any(axis=0))
        for other in others:
            holders[other] = holders[other] - numbers | {min(numbers)}
        costs |= {other: cost(other) for other in others if other in costs}
    return _joined(list(relations.values()), kept, sizes).ravel()


def _relations_above(
    nodes: Sequence[Node], parents: Sequence[Sequence[int]], variable: int
) -> list[_Relation]:
    """What the tables of a variable's ancestors allow. A table without zeros allows everything."""
    relations, waiting, reached = [], list(parents[variable]), set(parents[variable])
    while waiting:
        ancestor = waiting.pop()
        table = nodes[ancestor].table
        if not (isinstance(table, NoisyMax) and table.leak.all() and _may_all_be_absent(table)):
            is_allowed = (table.to_table() if isinstance(table, NoisyMax) else table) > 0
            if not is_allowed.all():
                relations.append(((*parents[ancestor], ancestor), is_allowed))
        waiting += [parent for parent in parents[ancestor] if parent not in reached]
        reached.update(parents[ancestor])
    return relations


def _may_all_be_absent(noisy: NoisyMax) -> bool:
    return all(effect[:, -1].all() for effect in noisy.effects)


def _joined(relations: Sequence[_Relation], scope: Sequence[int], sizes: Sequence[int]) -> Mask:
    """The combinations of `scope` that all the relations allow."""
    shape = [sizes[member] for member in scope]
    if len(shape) > MAX_TABLE_PARENTS or math.prod(shape) > MAX_TABLE_ENTRIES:
        raise LimitError("its ancestors are too densely connected.")
    joined = np.ones(shape, np.bool_)
    for members, is_allowed in relations:
        in_order = is_allowed.transpose(np.argsort([scope.index(member) for member in members]))
        joined &= in_order.reshape([sizes[member] if member in members else 1 for member in scope])
    return joined
