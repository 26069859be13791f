"""Scores a beam's successors and applies the pruning criteria, with the beam across SIMD lanes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import LimitError
from hornbeam.jit import kernel
from hornbeam.mre.methods import Beam, HierarchicalBeam
from hornbeam.mre.problem import Budget, Constraints, Problem
from hornbeam.network.circuit.circuit import Underflow
from hornbeam.network.circuit.lanes import (
    NARROW,
    Floats,
    helper,
    if_less,
    lane,
    larger,
    load,
    over,
    plus,
    smaller,
    splat,
    store,
    times,
)
from hornbeam.network.circuit.run import Program, evaluate
from hornbeam.search.scorer import TIE, Level

# Up to this many successors an entry, finding the cut is cheaper than the logs that it spares.
_MOST_SUCCESSORS_CUT = 8
_BYTES_A_SUCCESSOR = 80
_ROUNDING = 1e-12  # Criterion 1 is strict, so it spares an exact tie.


class _Rules(NamedTuple):
    """Numbers are logs if the circuits' are. A criterion that is off has a value that prunes nothing."""

    firsts: NDArray[np.int32]
    groups: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    logs: bool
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
        self._complements = np.full((2, 1, NARROW), -np.inf if problem.logs else 0.0)
        self._counts = np.zeros(3, np.int64)

        def convert(log_value: float) -> float:
            return log_value if problem.logs else math.exp(log_value)

        singles = problem.root.put.log_bayes_factors()[0] + TIE
        nothing = np.full(len(problem.items), convert(-np.inf))
        self._first_rules = _Rules(
            problem.items.firsts,
            problem.items.groups,
            constraints.allowed,
            problem.logs,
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
            n_best=successors if successors and successors <= _MOST_SUCCESSORS_CUT else 0,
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
        if n_entries > NARROW and _BYTES_A_SUCCESSOR * n_entries * len(problem.items) > problem.memory_limit:
            raise LimitError(
                f"A beam of {n_entries:,} entries would pass the memory limit. Use a narrower one."
            )
        safe, scores, self._complements = _score_level(
            problem.prior.program,
            problem.posterior.program,
            self._rules if size else self._first_rules,
            level,
            self._complements,
            self._counts,
        )
        if not safe:
            raise Underflow
        return scores


class _Pass(NamedTuple):
    """One level's numbers. The last axis is the entries; a first axis of 2 is prior, then posterior."""

    indicators: Floats  # (items, n)
    masses: Floats  # (2, items + 1, n): of x with y
    carried: Floats  # (2, n): of "not x"
    complements: Floats  # (2, items, n): of "not (x with y)"
    factors: Floats  # (items, NARROW): for the entries in hand


@kernel
def _score_level(
    prior: Program, posterior: Program, rules: _Rules, level: Level, before: Floats, counts: NDArray[np.int64]
) -> tuple:
    """Whether no product underflowed, the successors' log factors, and their complements."""
    n_entries, n_items = len(level.scores), len(rules.groups)
    n = n_entries + -n_entries % NARROW
    work = _Pass(
        np.empty((n_items, n), np.float64),
        np.empty((2, n_items + 1, n), np.float64),
        np.empty((2, n), np.float64),
        np.empty((2, n_items, n), np.float64),
        np.empty((n_items + _MOST_SUCCESSORS_CUT, NARROW), np.float64),
    )
    scores = np.empty((n_entries, n_items), np.float64)
    _describe_entries(rules, level, before, work)
    safe = evaluate(prior, work.indicators, work.masses[0])
    safe &= evaluate(posterior, work.indicators, work.masses[1])
    for column in range(0, n, NARROW):
        _find_factors(rules, work, column, counts)
        _write_scores(rules, work.factors, column, scores)
    return safe, scores, work.complements


@helper
def _describe_entries(rules: _Rules, level: Level, before: Floats, work: _Pass) -> None:
    """Fill the indicators and the carried complements. Spare lanes have no free target."""
    indicators, n_entries = work.indicators, len(level.scores)
    for start in range(0, indicators.size, NARROW):
        store(indicators, start, splat(1.0, NARROW))
    for entry in range(n_entries):
        for place in range(level.members.shape[1]):
            member = np.uintp(level.members[entry, place])
            group = np.intp(rules.groups[member])
            for item in range(rules.firsts[group], rules.firsts[group + 1]):
                indicators[np.uintp(item), entry] = 0.0
            indicators[member, entry] = 1.0
        for side in range(2):
            work.carried[side, entry] = before[side, level.added[entry], level.parents[entry]]
    for entry in range(n_entries, indicators.shape[1]):
        for item in range(len(indicators)):
            indicators[item, entry] = 0.0
        work.carried[0, entry] = work.carried[1, entry] = 0.0


@helper
def _find_factors(rules: _Rules, work: _Pass, column: int, counts: NDArray[np.int64]) -> None:
    """The factor of x with y, or nothing where it is not allowed, for NARROW entries x and every item y."""
    logs, masses, complements = rules.logs, work.masses, work.complements
    n_items, n = work.indicators.shape
    to_posterior, to_posterior_complement = (n_items + 1) * n, n_items * n
    zero, one = splat(0.0, NARROW), splat(1.0, NARROW)
    nothing = splat(-np.inf, NARROW) if logs else zero
    not_p, not_q = load(work.carried, column, NARROW), load(work.carried, n + column, NARROW)
    # 1 / r(not x). With criterion 1 off it is 0 or NaN, and no factor is below either.
    least_cbf = over(splat(rules.evidence, NARROW), over(not_q, not_p, logs), logs)
    n_allowed = n_past_first = n_past_second = n_past_third = zero

    for group in range(len(rules.firsts) - 1):
        first, end = rules.firsts[group], rules.firsts[group + 1]
        # The other states' mass is that of the later ones, parked in `complements`, and of the earlier.
        free, later_p, later_q = one, nothing, nothing
        for item in range(end - 1, first - 1, -1):
            at = item * n + column
            store(complements, at, later_p)
            store(complements, to_posterior_complement + at, later_q)
            later_p = plus(later_p, load(masses, at, NARROW), logs)
            later_q = plus(later_q, load(masses, to_posterior + at, NARROW), logs)
            free = free * load(work.indicators, at, NARROW)
        earlier_p = earlier_q = nothing
        for item in range(first, end):
            at = item * n + column
            p, q = load(masses, at, NARROW), load(masses, to_posterior + at, NARROW)
            other_p = plus(earlier_p, load(complements, at, NARROW), logs)
            other_q = plus(earlier_q, load(complements, to_posterior_complement + at, NARROW), logs)
            earlier_p, earlier_q = plus(earlier_p, p, logs), plus(earlier_q, q, logs)
            rest_p, rest_q = plus(not_p, other_p, logs), plus(not_q, other_q, logs)
            store(complements, at, rest_p)
            store(complements, to_posterior_complement + at, rest_q)

            likelihood = over(q, p, logs)
            factor = times(likelihood, over(rest_p, rest_q, logs), logs)
            cbf = times(likelihood, over(other_p, other_q, logs), logs)
            # A state that x implies adds nothing, and its CBF is 0/0.
            kept = if_less(nothing, smaller(q, other_p), free if rules.allowed[item] else zero, zero)
            kept = if_less(q, splat(rules.least_mass, NARROW), zero, kept)
            n_allowed = n_allowed + kept
            kept = if_less(cbf, least_cbf, zero, kept)
            n_past_first = n_past_first + kept
            kept = if_less(cbf, splat(rules.threshold, NARROW), zero, kept)
            n_past_second = n_past_second + kept
            kept = if_less(splat(rules.singles[item], NARROW), factor, kept, zero)
            n_past_third = n_past_third + kept
            store(work.factors, item * NARROW, if_less(zero, kept, factor, nothing))

    for index in range(NARROW):
        counts[0] += int(lane(n_allowed - n_past_first, index))
        counts[1] += int(lane(n_past_first - n_past_second, index))
        counts[2] += int(lane(n_past_second - n_past_third, index))


@helper
def _write_scores(rules: _Rules, factors: Floats, column: int, scores: Floats) -> None:
    """Turn NARROW entries' factors into rows of logs, skipping those outside each entry's best few."""
    n_entries, n_items = scores.shape
    nothing = -np.inf if rules.logs else 0.0
    # The spare rows of `factors` hold the best so far, in order: an insertion sort in every lane.
    best_start, best_end = n_items * NARROW, (n_items + rules.n_best) * NARROW
    for at in range(best_start, best_end, NARROW):
        store(factors, at, splat(nothing, NARROW))
    for item in range(n_items):
        sinking = load(factors, item * NARROW, NARROW)
        for at in range(best_start, best_end, NARROW):
            held = load(factors, at, NARROW)
            store(factors, at, larger(held, sinking))
            sinking = smaller(held, sinking)
    for index in range(min(NARROW, n_entries - column)):
        cut = factors[n_items + rules.n_best - 1, index] if rules.n_best else nothing
        for item in range(n_items):
            factor, score = factors[item, index], -np.inf
            if (factor >= cut) & (factor > nothing):
                score = factor if rules.logs else np.log(factor)
            scores[np.uintp(column + index), item] = score
