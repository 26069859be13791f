"""The elimination plan, which circuits, whole tables and rows all execute.

A plan is an order of elimination with its tree of buckets (Dechter 1999). It depends only on the scopes of
the factors. This module decides how many greedy orders are worth trying.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.greedy_order import MANY_ENTRIES, N_HEURISTICS, Factors, greedy_order

Integers = NDArray[np.int64]

_MAX_ATTEMPTS = 12
# With at most this many entries for each variable, another heuristic could not gain much.
_FEW_ENTRIES = 12
# A randomised attempt, with its schedule, takes as long as a search spends on this many entries a variable.
_ENTRIES_WORTH_AN_ATTEMPT = 100

_MAX_ATTEMPTS_FOR_ONE_PASS = 30
# One pass over whole tables spends about twice an attempt's time on this many entries for each variable.
_ENTRIES_WORTH_AN_ATTEMPT_FOR_ONE_PASS = 1000


def factors_of(scopes: Sequence[Sequence[int]], sizes: Sequence[int], stages: Mapping[int, int]) -> Factors:
    staged = np.zeros(len(sizes), np.int64)
    staged[list(stages)] = list(stages.values())
    starts = np.array([0, *accumulate(map(len, scopes))], np.int64)
    return Factors(starts, np.fromiter(chain(*scopes), np.int64), np.array(sizes, np.int64), staged)


def attempt_order(factors: Factors, number: int, max_entries: float) -> tuple[float, Integers]:
    """The entries of one greedy order's buckets, and the order. It is abandoned past `max_entries`."""
    order = np.empty(len(factors.sizes), np.int64)
    length, n_entries = greedy_order(factors, number, float(max_entries), order)
    return n_entries, order[:length]


def quick_order(factors: Factors, max_entries: float) -> tuple[float, Integers]:
    """The best of as many attempts as one pass over whole tables repays."""
    n_entries, order = attempt_order(factors, 0, max_entries)
    for number in range(1, _MAX_ATTEMPTS_FOR_ONE_PASS):
        if n_entries > max_entries:
            if number >= N_HEURISTICS:
                break
        elif n_entries <= _ENTRIES_WORTH_AN_ATTEMPT_FOR_ONE_PASS * number * len(order):
            break
        other = attempt_order(factors, number, min(n_entries, max_entries))
        if other[0] < n_entries:
            n_entries, order = other
    return n_entries, order


@dataclass(frozen=True, order=True)
class EliminationPlan:
    """An order of elimination and its buckets. Plans sort by their cost.

    A plan that passed its limit on entries is unfinished, and only `n_entries` may then be used.
    """

    n_entries: float  # in the tables of all the buckets
    order: tuple[int, ...]
    _factors: Sequence[Sequence[int]] = field(compare=False)

    @cached_property
    def rank(self) -> dict[int, int]:
        """Each variable's place in the order."""
        return {variable: place for place, variable in enumerate(self.order)}

    @cached_property
    def scopes(self) -> dict[int, tuple[int, ...]]:
        """The variables of each variable's bucket, in order, so that its own comes first.

        A bucket sends its message to the bucket of its second variable, if it has one.
        """
        buckets = {variable: {variable} for variable in self.order}
        for factor in filter(None, self._factors):
            buckets[min(factor, key=self.rank.__getitem__)].update(factor)
        scopes = {}
        for variable, bucket in buckets.items():
            scopes[variable] = scope = tuple(sorted(bucket, key=self.rank.__getitem__))
            if len(scope) > 1:
                buckets[scope[1]].update(scope[1:])
        return scopes


def best_plan(scopes: Iterable[Sequence[int]], sizes: Sequence[int], max_entries: float) -> EliminationPlan:
    """The cheapest of the `candidate_plans`."""
    return candidate_plans(scopes, sizes, max_entries)[0]


def candidate_plans(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], max_entries: float
) -> list[EliminationPlan]:
    """A few plans for factors with these scopes, cheapest first. A plan is abandoned past `max_entries`."""
    scopes = list(scopes)
    factors, n_variables = factors_of(scopes, sizes, {}), len(set(chain(*scopes)))
    plans: list[EliminationPlan] = []
    for number in range(_MAX_ATTEMPTS):
        if plans and not _is_worth_an_attempt(number, min(plans).n_entries, n_variables, max_entries):
            break
        n_entries, order = attempt_order(factors, number, max_entries)
        plans.append(EliminationPlan(n_entries, tuple(order.tolist()), scopes))
    return sorted(plans)


def order_for_one_pass(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], order: Sequence[int], stages: Mapping[int, int]
) -> Sequence[int]:
    """The given order, unless a heuristic finds one that repays its time. Stages rise, from 0 by default."""
    if math.prod([sizes[variable] for variable in order]) <= _ENTRIES_WORTH_AN_ATTEMPT_FOR_ONE_PASS:
        return order
    factors = factors_of(list(scopes), sizes, stages)
    places = np.zeros(len(sizes), np.int64)
    places[list(order)] = range(len(order))
    given, _ = attempt_order(factors._replace(stages=places), 0, MANY_ENTRIES)
    n_entries, found = quick_order(factors, given)
    return found.tolist() if n_entries < given else order


def _is_worth_an_attempt(attempt: int, best_entries: float, n_variables: int, max_entries: float) -> bool:
    """Each heuristic is tried once as it is. Randomised attempts follow only to improve a plan that fits."""
    if attempt < N_HEURISTICS:
        return best_entries > min(_FEW_ENTRIES * n_variables, max_entries)
    return _ENTRIES_WORTH_AN_ATTEMPT * attempt * n_variables < best_entries < max_entries
