"""The choice of the next action (Heckerman, Breese and Rommelse 1995; Langseth and Jensen 2003).

The baseline repairs parts in order of their chance for their cost, and inspects a part first where that pays.
Each candidate puts a check, or a repair and then perhaps a check, before the baseline.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.decisions.repairs.task import Action, RepairTask
from hornbeam.decisions.repairs.worlds import Worlds, distinct_columns, repaired, with_parts_set
from hornbeam.jit.simd import Floats
from hornbeam.network.model import arrays_of
from hornbeam.network.support import Mask
from hornbeam.search.scorer import TIE

# A plan stops below this chance that any repairs help, since each cure would cost a thousand repairs.
MIN_CHANCE = 1e-3

_N_SCENARIOS = 1024
_N_FIRST_REPAIRS = 4
_TINY = 1e-300
# This is the cost of an inspection that cannot be made. Infinity times a mass of 0 would be NaN.
_PROHIBITIVE_COST = 1e200


class _Remedies(NamedTuple):
    """The distinct ways in which repairs end the problem. One with no members stands for none."""

    members: Mask  # (remedies, parts)
    needs_all: Mask  # whether it takes all its members, or any one
    of_world: NDArray[np.intp]


def next_action(
    task: RepairTask, worlds: Worlds, done: Collection[int], rng: np.random.Generator
) -> Action | None:
    """What to do next, or None if repairs are too unlikely to help. `done` has the repaired parts."""
    parts = [v for v, good in task.good_states.items() if (worlds.states[v] != good).any()]
    if not parts:
        return None
    scenarios = _scenarios(worlds, rng)
    is_faulty = scenarios.states[parts] != np.array([task.good_states[v] for v in parts])[:, None]
    remedies = _remedies(task, scenarios, parts, is_faulty, done, rng)
    is_curable = remedies.members[remedies.of_world].any(axis=1)
    if scenarios.weights @ is_curable < 10 * MIN_CHANCE:  # The scenarios are too few to judge such a chance.
        long_shot = _long_shot(task, worlds, parts, done, rng)
        if long_shot is None or not is_curable.any():
            return long_shot
    checks = [v for v in task.check_costs if (scenarios.states[v] != scenarios.states[v, 0]).any()]
    return _Lookahead(task, scenarios, parts, checks, is_faulty, remedies).best_action()


def _scenarios(worlds: Worlds, rng: np.random.Generator) -> Worlds:
    """The worlds in which to try repairs, with weights that sum to 1.

    A repair's effect is drawn once in each, so a listed world gets copies in proportion to its weight.
    """
    if not worlds.is_exact and len(worlds.weights) > _N_SCENARIOS:
        worlds = worlds.resampled(_N_SCENARIOS, rng)
    shares = worlds.weights / worlds.weights.sum()
    if not worlds.is_exact:
        return Worlds(worlds.states, shares)
    copies = np.ceil(shares * _N_SCENARIOS).astype(np.intp).clip(min=1)
    return Worlds(worlds.states.repeat(copies, axis=1), (shares / copies).repeat(copies))


def _remedies(
    task: RepairTask,
    worlds: Worlds,
    parts: Sequence[int],
    is_faulty: Mask,
    done: Collection[int],
    rng: np.random.Generator,
) -> _Remedies:
    """Try in each world the repair of each faulty part, and if none is enough, of all and of all but each."""
    variables = [v for v in task.causes if v not in done]
    parents = arrays_of(task.case.network).parents
    noise = {v: rng.random(len(worlds.weights)) for v in variables if parents[v]}

    def is_cured(tried: NDArray[np.intp], repairs: Mask) -> Mask:
        settings = {v: (where, task.good_states[v]) for v, where in zip(parts, repairs, strict=True)}
        before, shared = worlds.states.take(tried, axis=1), {v: each[tried] for v, each in noise.items()}
        after = with_parts_set(task.case.network, before, settings, variables, shared)
        return ~task.is_present[after[task.problem]]

    each_part = np.eye(len(parts), dtype=np.bool_)
    part, world = np.nonzero(is_faulty)
    members = np.zeros_like(is_faulty)
    members[part, world] = is_cured(world, each_part[:, part])

    needs_all = ~members.any(axis=0) & (is_faulty.sum(axis=0) > 1)
    if needs_all.any():
        whole, (part, world) = np.flatnonzero(needs_all), np.nonzero(is_faulty & needs_all)
        repairs = np.hstack([is_faulty[:, whole], is_faulty[:, world] & ~each_part[:, part]])
        needs_all[whole], members[part, world] = np.split(
            is_cured(np.append(whole, world), repairs), [len(whole)]
        )
        members[part, world] = ~members[part, world]
        members[:, whole] &= needs_all[whole]
        # Where no one part is indispensable, but several together are, all are taken to be needed.
        members |= is_faulty & (needs_all & ~members.any(axis=0))
    firsts, of_world = distinct_columns(np.packbits(np.vstack([members, needs_all]), axis=0))
    return _Remedies(members[:, firsts].T, needs_all[firsts], of_world)


def _long_shot(
    task: RepairTask, worlds: Worlds, parts: list[int], done: Collection[int], rng: np.random.Generator
) -> Action | None:
    """The most promising repair as all the worlds tell it, or None if the chance of a cure is too small."""

    def chance_of_cure(repairs: list[int]) -> float:
        # Made one by one, repairs that worsen a variable and then restore it would seem to cure by chance.
        later = repaired(task, worlds, repairs, done, rng)
        return float(np.average(~task.is_present[later.states[task.problem]], weights=later.weights))

    chances = {part: chance_of_cure([part]) for part in parts}
    together = chance_of_cure(parts) if len(parts) > 1 else 0.0
    if max(together, *chances.values()) < MIN_CHANCE:
        return None
    if any(chances.values()):
        return Action("repair", max(parts, key=lambda v: chances[v] / (task.repair_costs[v] + TIE)))
    return Action("repair", max(parts, key=lambda v: together - chance_of_cure([u for u in parts if u != v])))


def _member_lists(members: Mask) -> NDArray[np.intp]:
    """Each remedy's parts as a column, padded with its first. One with none has a part past the last."""
    remedy, part = np.nonzero(members)
    places = np.arange(len(remedy)) - np.searchsorted(remedy, remedy)
    firsts = np.where(members.any(axis=1), members.argmax(axis=1), members.shape[1])
    listed = np.tile(firsts, (places.max() + 1, 1))
    listed[places, remedy] = part
    return listed


class _Lookahead:
    """The expected costs of the candidates. A branch has all scenarios, or those of a check's result."""

    def __init__(
        self,
        task: RepairTask,
        worlds: Worlds,
        parts: Sequence[int],
        checks: Sequence[int],
        is_faulty: Mask,
        remedies: _Remedies,
    ) -> None:
        self._parts, self._checks, self._remedies = parts, checks, remedies
        self._inspected = [task.visible(v) for v in parts]
        self._listed_members = _member_lists(remedies.members)
        self._repair_costs = np.array([task.repair_costs[v] for v in parts])
        self._inspection_costs = np.array(
            [task.check_costs[v] if v in checks else _PROHIBITIVE_COST for v in self._inspected]
        )
        self._check_costs = np.array([task.check_costs[v] for v in checks])

        sizes = [1, *(arrays_of(task.case.network).sizes[v] for v in checks)]
        self._first_branches = np.cumsum([0, *sizes[:-1]])
        results = np.vstack([np.zeros_like(worlds.states[0]), worlds.states[list(checks)]])
        branches = results + self._first_branches[:, None]

        def by_branch(columns: NDArray[np.intp], n_columns: int, rows: NDArray[np.intp]) -> NDArray[Any]:
            cells = branches[:, rows] * n_columns + columns
            weights = np.tile(worlds.weights[rows], len(branches))
            return np.bincount(cells.ravel(), weights, sum(sizes) * n_columns).reshape(-1, n_columns)

        self._masses = by_branch(remedies.of_world, len(remedies.members), np.arange(len(worlds.weights)))
        part, world = np.nonzero(is_faulty & ~remedies.members[remedies.of_world].T)
        self._idle_faults = by_branch(part, len(parts), world)  # faulty parts that are in no remedy

    def best_action(self) -> Action:
        members, needs_all = self._remedies.members, self._remedies.needs_all
        # (parts, remedies): whether the remedy is still to be completed after the part's repair
        goes_on = ~(members & (~needs_all | (members.sum(axis=1) == 1))[:, None]).T
        whole, is_useful = self._masses[0], members.any(axis=0)
        inspecting = self._inspection_costs + (whole @ members + self._idle_faults[0]) * self._repair_costs
        own_costs = np.minimum(self._repair_costs, inspecting)

        firsts = np.flatnonzero(is_useful)
        totals = own_costs[firsts] + self._baseline(whole * goes_on[firsts], self._idle_faults[:1], firsts)
        firsts = firsts[np.argsort(totals, kind="stable")[:_N_FIRST_REPAIRS]]

        # The last row has no repair before its check.
        left = np.vstack([goes_on[firsts], np.ones(len(whole), np.bool_)])
        n_branches = len(self._masses)
        rests = self._baseline(
            (left[:, None] * self._masses).reshape(-1, len(whole)),
            np.tile(self._idle_faults, (len(left), 1)),
            np.repeat([*firsts, -1], n_branches),
        )
        costs = np.add.reduceat(rests.reshape(len(left), n_branches), self._first_branches, axis=1)
        costs[:, 1:] += np.outer(left @ whole, self._check_costs)
        repairing = own_costs[firsts, None] + costs[:-1]
        # A check must beat both doing without it and putting it off. Cheap checks go first, since they may
        # spare dear ones.
        gains = np.minimum(repairing[:, 0].min(), repairing[:, 1:].min(axis=0)) * (1 - TIE) - costs[-1, 1:]
        if (gains > 0).any():
            return Action("check", self._checks[(gains / (self._check_costs + TIE)).argmax()])
        best = firsts[repairing.min(axis=1).argmin()]
        if inspecting[best] < self._repair_costs[best]:
            return Action("check", self._inspected[best])
        return Action("repair", self._parts[best])

    def _baseline(self, masses: Floats, idle_faults: Floats, taken: NDArray[np.intp]) -> Floats:
        """For each row of masses of the remedies, the baseline's cost times the row's mass.

        `taken` has the part that each row has repaired already, or -1.
        """
        members, needs_all = self._remedies.members, self._remedies.needs_all
        n_rows, n_parts = len(masses), len(self._parts)
        totals = masses.sum(axis=1, keepdims=True) + _TINY
        is_taken = np.arange(n_parts) == taken[:, None]
        needed = masses @ members
        faulty = np.minimum(1, (needed + idle_faults) / totals)
        credits = masses @ (members / np.where(needs_all, members.sum(axis=1), 1)[:, None]) / totals
        prices = np.minimum(self._repair_costs, self._inspection_costs + faulty * self._repair_costs)
        order = np.argsort(np.where(is_taken, -np.inf, -credits / (prices + TIE)), axis=1, kind="stable")
        rows, ranks = np.arange(n_rows), np.empty((n_parts + 1, n_rows), np.int16)
        ranks[order.T, rows], ranks[n_parts] = np.arange(n_parts)[:, None], n_parts

        # The rank at which each remedy is complete: that of its last member, or of its first.
        of_members = ranks.take(self._listed_members, axis=0)
        ends = np.where(needs_all[:, None], of_members.max(axis=0), of_members.min(axis=0))
        cells = ends.T + (n_parts + 1) * rows[:, None]
        ending = np.bincount(cells.ravel(), masses.ravel(), n_rows * (n_parts + 1)).reshape(n_rows, -1)
        reached = np.take_along_axis(ending[:, ::-1].cumsum(axis=1)[:, ::-1], ranks[:-1].T, axis=1)

        found = np.minimum(reached, needed + idle_faults * reached / totals)
        costs = np.minimum(
            reached * self._repair_costs, reached * self._inspection_costs + found * self._repair_costs
        )
        return (costs * ((needed > 0) & ~is_taken)).sum(axis=1)
