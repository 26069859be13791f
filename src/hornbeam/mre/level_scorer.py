"""Scores a beam's successors and applies the pruning criteria, with the beam across SIMD lanes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import LimitError
from hornbeam.jit import kernel
from hornbeam.lanes import (
    NARROW,
    WIDE,
    Floats,
    helper,
    if_less,
    lane,
    larger,
    load,
    over,
    plus,
    short_loops,
    smaller,
    splat,
    store,
    times,
)
from hornbeam.mre.methods import Beam, HierarchicalBeam
from hornbeam.mre.problem import Budget, Constraints, Problem
from hornbeam.network.circuit.circuit import Underflow
from hornbeam.network.circuit.run import (
    CACHE_LINE,
    MOST_WIDE_SLOTS,
    Program,
    block_width,
    first_aligned,
    run_block,
)
from hornbeam.search.scorer import TIE, Level

# Up to this many successors an entry, finding the cut is cheaper than the logs that it spares.
_MOST_SUCCESSORS_CUT = 8
_BYTES_A_SUCCESSOR = 64
_ROUNDING = 1e-12  # Criterion 1 is strict, so it spares an exact tie.


class _Rules(NamedTuple):
    """Numbers are logs if the circuits' are. A criterion that is off has a value that prunes nothing."""

    firsts: NDArray[np.int32]
    groups: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    logs: bool | None  # None, not False: its own type compiles the plain arithmetic alone
    least_mass: float  # of P(x, e)
    evidence: float  # P(e) for criterion 1
    threshold: float  # T for criterion 2
    singles: Floats  # each item's own factor, for criterion 3
    n_best: int  # only so many successors of an entry can matter; 0 if all can


class LevelScorer:
    """The `Scorer` of explanations. It carries each entry's complements down from its parent."""

    def __init__(
        self, problem: Problem, constraints: Constraints, method: HierarchicalBeam | Beam, budget: Budget
    ) -> None:
        pruning, threshold = method.pruning, method.threshold
        self.successors = successors = method.successors if isinstance(method, HierarchicalBeam) else None
        self._problem, self._budget = problem, budget
        self._scores = self._room = np.empty(0)
        self._complements = np.full((1, 1, 2), -np.inf if problem.logs else 0.0)
        self._counts = np.zeros(3, np.int64)

        def convert(log_value: float) -> float:
            return log_value if problem.logs else math.exp(log_value)

        singles = problem.root.put[0] + TIE
        nothing = np.full(len(problem.items), convert(-np.inf))
        self._first_rules = _Rules(
            problem.items.firsts,
            problem.items.groups,
            constraints.allowed,
            problem.logs or None,
            least_mass=convert(constraints.log_min_posterior + problem.log_scaled_evidence),
            evidence=convert(-np.inf),
            threshold=convert(-np.inf),
            singles=nothing,
            n_best=0,
        )
        self._rules = self._first_rules._replace(
            evidence=convert(problem.log_scaled_evidence - _ROUNDING if 1 in pruning else -np.inf),
            threshold=convert(math.log(threshold) if 2 in pruning else -np.inf),
            singles=(singles if problem.logs else np.exp(singles)) if 3 in pruning else nothing,
            n_best=successors if successors and successors <= min(_MOST_SUCCESSORS_CUT, len(nothing)) else 0,
        )

    @property
    def pruned(self) -> tuple[int, int, int]:
        """The successors that each criterion removed, of those that the criteria before it let pass."""
        first, second, third = self._counts.tolist()
        return first, second, third

    def score_additions(self, level: Level) -> Floats:
        problem, (n_entries, size) = self._problem, level.members.shape
        if not self._budget.grant(problem.work_for(n_entries)):
            return np.full((n_entries, len(problem.items)), -np.inf)
        before = self._complements
        if n_entries > len(self._scores):
            if n_entries > widest_beam(problem):
                raise LimitError(f"A beam of {n_entries:,} would pass the memory limit. Use a narrower one.")
            self._make_room(n_entries)
        scores, rules = self._scores[:n_entries], self._rules if size else self._first_rules
        circuits = problem.prior.program, problem.posterior.program
        if not _score_level(
            circuits, rules, level, before, (scores, self._complements, self._counts, self._room)
        ):
            raise Underflow
        return scores

    def _make_room(self, n_entries: int) -> None:
        """Buffers last from level to level, because fresh memory costs more in page faults than scoring."""
        problem, n_items = self._problem, len(self._problem.items)
        n_slots = max(problem.prior.program.n_slots, problem.posterior.program.n_slots)
        n_values = n_slots * (WIDE if n_slots <= MOST_WIDE_SLOTS else NARROW)
        self._scores, self._complements = np.empty((n_entries, n_items)), np.empty((n_entries, n_items, 2))
        self._room = np.empty(
            n_values + n_items * (WIDE + 3 * NARROW) + 2 * (n_entries + NARROW) + CACHE_LINE
        )


def widest_beam(problem: Problem) -> float:
    """The most entries whose successors fit the memory limit."""
    return max(NARROW, problem.memory_limit / (_BYTES_A_SUCCESSOR * len(problem.items)))


class _Block(NamedTuple):
    """Working space for the entries that share a pass. A pair is the prior, then the posterior."""

    values: Floats  # the circuits' slots
    priors: Floats  # (items, width): P(x, y), saved before the posterior's pass; scratch before that
    complements: Floats  # (items, 2, NARROW): the mass of "not (x with y)"
    factors: Floats  # (items, NARROW)
    carried: Floats  # (entries / NARROW, 2, NARROW): the mass of "not x"


@kernel(_nrt=False)
def _score_level(
    circuits: tuple[Program, Program], rules: _Rules, level: Level, before: Floats, results: tuple
) -> bool:
    """Fill the successors' log factors and complements, and add to the counts. False on underflow."""
    short_loops()
    (prior, posterior), (scores, complements, counts, room) = circuits, results
    n_entries, n_items = scores.shape
    n_slots = max(prior.n_slots, posterior.n_slots)
    start = first_aligned(room)
    a = start + n_slots * block_width(n_entries, n_slots, prior.logs)
    b, c, d = a + n_items * WIDE, a + n_items * (WIDE + 2 * NARROW), a + n_items * (WIDE + 3 * NARROW)
    block = _Block(room[start:a], room[a:b], room[b:c], room[c:d], room[d:])
    for entry in range(n_entries + -n_entries % NARROW):
        origin = min(entry, n_entries - 1)
        for side in range(2):
            block.carried[2 * entry - entry % NARROW + side * NARROW] = before[
                level.parents[origin], level.added[origin], side
            ]

    for start in range(0, scores.size - NARROW + 1, NARROW):
        store(scores, start, splat(-np.inf, NARROW))
    for at in range(scores.size - scores.size % NARROW, scores.size):
        scores[at // n_items, at % n_items] = -np.inf

    safe, first = True, 0
    while first < n_entries:
        width = block_width(n_entries - first, n_slots, prior.logs)
        _set_indicators(rules, level.members[first : first + width], block, width)
        safe &= run_block(prior, block.values, width)
        for item in range(n_items):
            for part in range(0, width, NARROW):
                store(
                    block.priors,
                    item * width + part,
                    load(block.values, prior.outputs[item] * width + part, NARROW),
                )
        safe &= run_block(posterior, block.values, width)
        for part in range(0, min(width, n_entries - first), NARROW):
            _find_factors(rules, block, posterior.outputs, (first, part, width), counts)
            _write_scores(rules, block, scores[first + part :], complements[first + part :])
        first += width
    return safe


@helper
def _set_indicators(rules: _Rules, members: NDArray[np.int32], block: _Block, width: int) -> None:
    """One entry a lane. Spare lanes have no free target, and so no successor."""
    short_loops()
    chosen, zero = block.priors, splat(0.0, NARROW)  # Each target's item in each lane, or -1.
    one, nothing = (zero, splat(-np.inf, NARROW)) if rules.logs else (splat(1.0, NARROW), zero)
    n_groups = len(rules.firsts) - 1
    for start in range(0, n_groups * width, NARROW):
        store(chosen, start, splat(-1.0, NARROW))
    for entry in range(len(members)):
        for place in range(members.shape[1]):
            member = members[entry, place]
            chosen[np.uintp(rules.groups[np.uintp(member)] * width + entry)] = member
    for entry in range(len(members), len(members) + -len(members) % NARROW):
        for group in range(n_groups):
            chosen[group * width + entry] = np.inf
    for item in range(len(rules.groups)):
        own, start = splat(float(item), NARROW), rules.groups[item] * width
        for part in range(0, width, NARROW):
            held = load(chosen, start + part, NARROW)
            differs = if_less(zero, (held - own) * (held - own), nothing, one)
            store(block.values, item * width + part, if_less(held, zero, one, differs))


@helper
def _find_factors(
    rules: _Rules,
    block: _Block,
    outputs: NDArray[np.uint32],
    place: tuple[int, int, int],
    counts: NDArray[np.int64],
) -> None:
    """The factor of x with y, or nothing where it is not allowed, for NARROW entries x and every item y."""
    short_loops()
    logs, values, complements = rules.logs, block.values, block.complements
    first_entry, part, width = place
    zero, one = splat(0.0, NARROW), splat(1.0, NARROW)
    nothing = splat(-np.inf, NARROW) if logs else zero
    not_p, not_q = (
        load(block.carried, 2 * (first_entry + part), NARROW),
        load(block.carried, 2 * (first_entry + part) + NARROW, NARROW),
    )
    # 1 / r(not x). With criterion 1 off it is 0 or NaN, and no factor is below either.
    least_cbf = over(splat(rules.evidence, NARROW), over(not_q, not_p, logs), logs)
    n_allowed = n_past_first = n_past_second = n_past_third = zero

    for group in range(len(rules.firsts) - 1):
        first, end = rules.firsts[group], rules.firsts[group + 1]
        # The other states' mass is that of the later ones, parked in `complements`, and of the earlier.
        free, later_p, later_q = one, nothing, nothing
        for item in range(end - 1, first - 1, -1):
            store(complements, 2 * item * NARROW, later_p)
            store(complements, (2 * item + 1) * NARROW, later_q)
            later_p = plus(later_p, load(block.priors, item * width + part, NARROW), logs)
            later_q = plus(later_q, load(values, outputs[np.uintp(item)] * width + part, NARROW), logs)
            free = if_less(nothing, load(values, item * width + part, NARROW), free, zero)
        earlier_p = earlier_q = nothing
        for item in range(first, end):
            p = load(block.priors, item * width + part, NARROW)
            q = load(values, outputs[np.uintp(item)] * width + part, NARROW)
            other_p = plus(earlier_p, load(complements, 2 * item * NARROW, NARROW), logs)
            other_q = plus(earlier_q, load(complements, (2 * item + 1) * NARROW, NARROW), logs)
            earlier_p, earlier_q = plus(earlier_p, p, logs), plus(earlier_q, q, logs)
            rest_p, rest_q = plus(not_p, other_p, logs), plus(not_q, other_q, logs)
            store(complements, 2 * item * NARROW, rest_p)
            store(complements, (2 * item + 1) * NARROW, rest_q)

            likelihood = over(q, p, logs)
            factor = times(likelihood, over(rest_p, rest_q, logs), logs)
            cbf = times(likelihood, over(other_p, other_q, logs), logs)
            # A state that x implies adds nothing, and its CBF is 0/0.
            kept = if_less(
                nothing, smaller(q, other_p), free if rules.allowed[np.uintp(item)] else zero, zero
            )
            kept = if_less(q, splat(rules.least_mass, NARROW), zero, kept)
            n_allowed = n_allowed + kept
            kept = if_less(cbf, least_cbf, zero, kept)
            n_past_first = n_past_first + kept
            kept = if_less(cbf, splat(rules.threshold, NARROW), zero, kept)
            n_past_second = n_past_second + kept
            kept = if_less(splat(rules.singles[np.uintp(item)], NARROW), factor, kept, zero)
            n_past_third = n_past_third + kept
            store(block.factors, item * NARROW, if_less(zero, kept, factor, nothing))

    for index in range(NARROW):
        counts[0] += int(lane(n_allowed - n_past_first, index))
        counts[1] += int(lane(n_past_first - n_past_second, index))
        counts[2] += int(lane(n_past_second - n_past_third, index))


@helper
def _write_scores(rules: _Rules, block: _Block, scores: Floats, complements: Floats) -> None:
    """Turn NARROW entries' factors into rows of logs, skipping those outside each entry's best few."""
    short_loops()
    factors, n_items, nothing = block.factors, scores.shape[1], -np.inf if rules.logs else 0.0
    for turn in range(rules.n_best or n_items):
        best, best_item = load(factors, turn * NARROW, NARROW), splat(float(turn), NARROW)
        if rules.n_best:
            best, item = splat(nothing, NARROW), splat(0.0, NARROW)
            for start in range(0, n_items * NARROW, NARROW):
                factor = load(factors, start, NARROW)
                best, best_item = larger(best, factor), if_less(best, factor, item, best_item)
                item = item + splat(1.0, NARROW)
        for row in range(min(NARROW, len(scores))):
            if lane(best, row) > nothing:
                added = int(lane(best_item, row))
                scores[row, added] = lane(best, row) if rules.logs else np.log(lane(best, row))
                factors[added * NARROW + row] = nothing
                for side in range(2):
                    complements[row, added, side] = block.complements[(2 * added + side) * NARROW + row]
