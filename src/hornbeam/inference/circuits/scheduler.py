"""Turn an elimination plan into a `Schedule`: pair the tables of each bucket, and differentiate."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hornbeam.inference.circuits.schedule import BYTES_PER_CELL, BYTES_PER_TERM, Schedule
from hornbeam.inference.plan import EliminationPlan, candidate_plans

_PLANS_COMPARED = 3
_MOST_GAINED_BY_ANOTHER_PLAN = 3  # The first has the fewest entries, so a far smaller circuit is not sought.
_MAX_TABLES_PAIRED = 8


class TooLarge(Exception):
    """A circuit would need at least `args[0]` bytes."""


class _Potential(NamedTuple):
    """A table in the array of cells."""

    start: int
    scope: tuple[int, ...]
    size: int
    varying: bool


class _Step(NamedTuple):
    left: _Potential
    right: _Potential
    result: _Potential
    primal: _Potential | None  # for a derivative, the table that it is taken by
    terms: int


def make_schedule(
    scopes: Sequence[tuple[int, ...]],
    queried: Sequence[tuple[int, ...]],
    sizes: Sequence[int],
    memory_limit: float,
) -> Schedule:
    """Schedule the sum of the product of constant tables, and of tables of indicators over `queried` scopes.

    A circuit's cost lies in the products that depend on an indicator, so a few plans are compared on that.
    """
    max_entries = memory_limit / BYTES_PER_TERM
    plans = candidate_plans([*scopes, *queried], sizes, max_entries)
    if plans[0].n_entries > max_entries:
        raise TooLarge(plans[0].n_entries * BYTES_PER_TERM)
    distinct = list(dict.fromkeys(plan for plan in plans if plan.n_entries <= max_entries))
    first = _Scheduler(scopes, queried, sizes, distinct[0])
    n_bytes = BYTES_PER_TERM * sum(step.terms for step in first.steps) + BYTES_PER_CELL * first.n_cells
    if n_bytes > _MOST_GAINED_BY_ANOTHER_PLAN * memory_limit:
        raise TooLarge(n_bytes / _MOST_GAINED_BY_ANOTHER_PLAN)
    others = [_Scheduler(scopes, queried, sizes, plan) for plan in distinct[1:_PLANS_COMPARED]]
    return min([first, *others], key=_Scheduler.cost).to_schedule()


class _Scheduler:
    def __init__(
        self,
        scopes: Sequence[tuple[int, ...]],
        queried: Sequence[tuple[int, ...]],
        sizes: Sequence[int],
        plan: EliminationPlan,
    ) -> None:
        self.sizes = sizes
        self.n_cells = 0
        self.steps: list[_Step] = []
        constants = [self._new_table(scope, varying=False) for scope in scopes]
        self.n_inputs = self.n_cells
        self.indicators = [self._new_table(scope, varying=True) for scope in queried]
        one = self._new_table((), varying=True)

        # For each variable, the tables that hold it and are still to be multiplied.
        self.holding: dict[int, set[_Potential]] = {variable: set() for variable in plan.order}
        self.scalars: list[_Potential] = []
        for table in constants + self.indicators:
            self._put(table)
        for variable in plan.order:
            if self.holding[variable]:
                self._multiply_all(sorted(self.holding[variable]))
        self.total = self._multiply_all([*self.scalars, one])
        self.derivatives = self._differentiate(one)

    def cost(self) -> float:
        """The work of a pass. A constant step runs only once for a case, so it counts for little."""
        return sum(
            (step.terms + step.result.size) * (1 if step.result.varying else 0.01) for step in self.steps
        )

    def to_schedule(self) -> Schedule:
        rows = []
        axes: list[tuple[int, int, int]] = []
        for step in sorted(self.steps, key=lambda step: step.result.varying):
            left, right = sorted((step.left, step.right), key=lambda table: table.varying)
            left_strides, right_strides = self._strides(left), self._strides(right)
            summed = sorted({*left.scope, *right.scope} - {*step.result.scope})
            first = len(axes)
            for variable in (*summed, *reversed(step.result.scope)):
                axes.append(
                    (self.sizes[variable], left_strides.get(variable, 0), right_strides.get(variable, 0))
                )
            starts = left.start, right.start, step.result.start, step.primal.start if step.primal else -1
            rows.append(
                (*starts, first, len(axes), step.terms // step.result.size, left.varying + right.varying)
            )
        outputs = [
            self.derivatives[table].start + state for table in self.indicators for state in range(table.size)
        ]
        return Schedule(
            steps=np.array(rows, np.int64).reshape(-1, 8),
            axes=np.array(axes, np.int64).reshape(-1, 3),
            outputs=np.array([*outputs, self.total.start], np.int64),
            n_inputs=self.n_inputs,
            n_cells=self.n_cells,
            n_terms=sum(step.terms for step in self.steps),
            largest_step=max((step.terms for step in self.steps), default=1),
        )

    def _multiply_all(self, tables: list[_Potential]) -> _Potential:
        """Multiply tables two at a time, the cheapest pair first."""
        alike: dict[tuple[frozenset[int], bool], _Potential] = {}
        for table in tables:
            kind = frozenset(table.scope), table.varying
            alike[kind] = self._multiply(alike[kind], table) if kind in alike else table
        tables = list(alike.values())
        while len(tables) > 1:
            tables.sort(key=lambda table: table.size)
            pair = min(combinations(tables[:_MAX_TABLES_PAIRED], 2), key=self._pair_cost)
            tables = [table for table in tables if table not in pair] + [self._multiply(*pair)]
        return tables[0]

    def _pair_cost(self, pair: tuple[_Potential, _Potential]) -> int:
        left, right = pair
        terms = self._size({*left.scope, *right.scope})
        folds_for_free = not (left.varying or right.varying) and terms == max(left.size, right.size)
        return 0 if folds_for_free else terms

    def _multiply(self, left: _Potential, right: _Potential) -> _Potential:
        """Replace two tables by their product, summed over the variables that no other table holds."""
        variables = {*left.scope, *right.scope}
        for variable in variables:
            self.holding[variable] -= {left, right}
        kept = tuple(sorted(variable for variable in variables if self.holding[variable]))
        result = self._new_table(kept, left.varying or right.varying)
        self.steps.append(_Step(left, right, result, None, self._size(variables)))
        self._put(result)
        return result

    def _differentiate(self, one: _Potential) -> dict[_Potential, _Potential]:
        """Add the steps of the backward pass, and return the derivative of the total by each varying table.

        Each table is used once, so its derivative is one product: its result's derivative times its partner.
        """
        derivatives = {self.total: one}
        for step in self.steps[::-1]:
            for table, partner in ((step.left, step.right), (step.right, step.left)):
                if table.varying and table != one:
                    derivatives[table] = self._new_table(table.scope, varying=True)
                    self.steps.append(
                        _Step(partner, derivatives[step.result], derivatives[table], table, step.terms)
                    )
        return derivatives

    def _put(self, table: _Potential) -> None:
        for variable in table.scope:
            self.holding[variable].add(table)
        if not table.scope:
            self.scalars.append(table)

    def _new_table(self, scope: tuple[int, ...], varying: bool) -> _Potential:
        table = _Potential(self.n_cells, scope, self._size(scope), varying)
        self.n_cells += table.size
        return table

    def _size(self, scope: Iterable[int]) -> int:
        return math.prod([self.sizes[variable] for variable in scope])

    def _strides(self, table: _Potential) -> dict[int, int]:
        strides, stride = {}, 1
        for variable in reversed(table.scope):
            strides[variable] = stride
            stride *= self.sizes[variable]
        return strides
