"""Run a method on a case: search, rank, and prove where the method does."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hornbeam.jit.simd import NARROW
from hornbeam.mre.beam import search_beams
from hornbeam.mre.climb_kernel import Constraints
from hornbeam.mre.local_search import Leader, forward_search, leading_entries, pool_of, tabu_search
from hornbeam.mre.methods import Beam, Exact, Forward, HierarchicalBeam, Method, Tabu
from hornbeam.mre.problem import Budget, Problem
from hornbeam.search.dominance import Pool
from hornbeam.search.scorer import TIE

# The work that the default method may do. A unit is a multiply-add on one vector, which takes about 2 ns.
_BEAM_WORK = 1.2e9
_POLISH_WORK = 3e8
_PROOF_WORK = 5e8
# Up to so many explanations are quicker to list than to bound, and then every rank is exact.
_MAX_LISTED = 10_000
_ROUNDING = 1e-12
_USUAL_BEAM = HierarchicalBeam()


@dataclass(frozen=True)
class Statistics:
    """Counts of what a search did. They may change between versions.

    Attributes:
        expanded: Explanations whose neighbours were scored.
        pruned: Successors that the pruning criteria 1, 2 and 3 removed, applied in turn.
        duplicates: Explanations reached a second time.
        retained: Explanations kept in the beams, or visited by a local search.
        proof_nodes: Nodes that the proof visited.
        width: The beam's width, or None if there was no beam.
    """

    expanded: int = 0
    pruned: tuple[int, int, int] = (0, 0, 0)
    duplicates: int = 0
    retained: int = 0
    proof_nodes: int = 0
    width: int | None = None


class Solution(NamedTuple):
    """A method's leading entries, with what it proved and counted."""

    leaders: list[Leader]
    optimal: bool
    log_upper_bound: float
    statistics: Statistics
    notes: list[str]


class Solver:
    """Finds the `k` leading explanations with finite factors. No allowed item may be certain."""

    def __init__(self, problem: Problem, constraints: Constraints, k: int) -> None:
        self._problem, self._constraints, self._k = problem, constraints, k
        self._counts: dict[str, Any] = {}  # the fields of `Statistics`
        self._notes: list[str] = []
        # Every method knows the single states, which dominate many longer explanations.
        scores, is_likely = problem.root.put[0], problem.root.log_p[1, 0] >= constraints.log_min_posterior
        is_single = constraints.allowed & is_likely & (scores > -np.inf)
        self._singles = singles = is_single.nonzero()[0]
        # The numbers of allowed states of the targets that have any.
        counts = np.add.reduceat(is_single, problem.items.firsts[:-1])
        self._items_per_target = tuple(sorted(filter(None, counts.tolist())))
        self._pools = [Pool(singles.astype(np.int32), np.ones(len(singles), np.int64), scores[singles])]

    def solve(self, method: Method | None, *, needs_proof: bool) -> Solution:
        if not (self._k and len(self._singles)):
            return self._solution([], proven=True)
        if method is None:
            return self._search_and_prove(_PROOF_WORK if needs_proof else 0, math.inf)
        if isinstance(method, Exact):
            deadline = math.inf if method.time_limit is None else time.monotonic() + method.time_limit
            return self._search_and_prove(math.inf if needs_proof else 0, deadline)
        if isinstance(method, Forward | Tabu):
            self._search_locally(method)
        else:
            self._search_beams(method, Budget())
        return self._solution(self._leaders())

    def _search_and_prove(self, work: float, deadline: float) -> Solution:
        """The default method: list all the explanations if few, or else search, polish and prove."""
        n_explanations = _count_explanations(self._items_per_target, self._constraints.max_size, _MAX_LISTED)
        are_few = n_explanations <= min(_MAX_LISTED, self._problem.max_beam_width)
        if are_few and self._problem.work_for(n_explanations) <= _POLISH_WORK:
            self._search_beams(Beam(width=n_explanations), Budget())
            return self._solution(self._leaders(), proven=True)

        self._search_affordably(deadline)
        polish = Budget(_POLISH_WORK, deadline)
        leaders = self._leaders(polish)
        if not work:
            return self._solution(leaders)

        from hornbeam.mre.proof.prover import prove  # Small cases start sooner without its kernels.

        proof = prove(self._problem, self._constraints, _best_score(leaders), Budget(work, deadline))
        self._counts["proof_nodes"] = proof.nodes
        if proof.better:
            self._pools.append(pool_of({proof.better: proof.score}))
            leaders = self._leaders(polish)
        return self._solution(leaders, proven=proof.finished, log_upper_bound=proof.log_upper_bound)

    def _search_beams(self, method: HierarchicalBeam | Beam, budget: Budget) -> int:
        """Run a beam search, and return the size of the longest entries that it reached."""
        beams = search_beams(self._problem, self._constraints, method, budget)
        self._pools = beams.pools + self._pools
        self._counts.update(
            expanded=beams.expanded,
            pruned=beams.pruned,
            duplicates=beams.duplicates,
            retained=beams.retained,
            width=method.width,
        )
        return beams.longest

    def _search_locally(self, method: Forward | Tabu) -> None:
        problem, constraints = self._problem, self._constraints
        if isinstance(method, Tabu):
            visited = tabu_search(problem, constraints, steps=method.steps, patience=method.patience)
        else:
            visited = forward_search(problem, constraints, self._pools[0])
        self._pools.append(visited.pool)
        self._counts.update(
            expanded=visited.expanded, duplicates=visited.duplicates, retained=visited.expanded
        )

    def _leaders(self, polish: Budget | None = None) -> list[Leader]:
        leaders, known = leading_entries(self._problem, self._constraints, self._pools, self._k, polish)
        self._pools = [known]
        return leaders

    def _search_affordably(self, deadline: float) -> None:
        """Run the paper's beam, narrowed if it could not otherwise reach the longest explanations."""
        usual, budget = _USUAL_BEAM.width, Budget(_BEAM_WORK, deadline)
        n_levels = min(self._constraints.max_size, len(self._items_per_target))
        width = int(min(usual, self._problem.max_beam_width))
        while width > NARROW and n_levels * self._problem.work_for(width) > _BEAM_WORK:
            width = max(width - NARROW, NARROW)
        longest = self._search_beams(_USUAL_BEAM if width == usual else HierarchicalBeam(width=width), budget)
        if budget.refused and time.monotonic() >= deadline:
            self._notes.append("The time limit ended the beam search.")
            return
        changes = []
        if width < usual:
            changes.append(f"narrowed from {usual} to {width}")
        if budget.refused:
            changes.append(f"stopped at explanations of {longest} states")
        if changes:
            self._notes.append(f"The network is large, so the beam was {' and '.join(changes)}.")

    def _solution(
        self, leaders: list[Leader], *, proven: bool = False, log_upper_bound: float = math.inf
    ) -> Solution:
        best = _best_score(leaders)
        bound = best if proven else max(best, min(log_upper_bound, self._log_loose_bound()))
        return Solution(leaders, bound <= best + TIE, bound, Statistics(**self._counts), self._notes)

    def _log_loose_bound(self) -> float:
        """A bound on the log factor of any explanation, which needs no search.

        The factor is 1 + (r - 1) / (1 - q). The update ratio r is at most 1 / P(e), and the posterior q is at
        most that of a single state.
        """
        ratio = _ROUNDING - self._problem.log_scaled_evidence * (1 + _ROUNDING)
        log_not_posterior = self._problem.root.log_not_p[1, 0].take(self._singles).min()
        return float(np.logaddexp(0.0, ratio + math.log(-math.expm1(-ratio)) - log_not_posterior))


@lru_cache(maxsize=1024)
def _count_explanations(items_per_target: tuple[int, ...], max_size: int, enough: int) -> int:
    """How many explanations the limits on states and size allow. The count stops past `enough`."""
    by_size = [1]
    for n_items in items_per_target:
        longer = [0, *by_size[:max_size]]
        by_size = [same + n_items * shorter for same, shorter in zip([*by_size, 0], longer, strict=False)]
        if sum(by_size) > enough + 1:
            break
    return sum(by_size) - 1


def _best_score(leaders: list[Leader]) -> float:
    return leaders[0].score if leaders else 0.0
