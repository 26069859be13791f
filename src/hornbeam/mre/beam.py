"""Zhu and Yuan's beam search over a case's circuits, within a budget of work and memory."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.errors import LimitError
from hornbeam.inference.arithmetic import Underflow
from hornbeam.jit.simd import NARROW
from hornbeam.mre.beam_growth import BeamContext, grow_beam
from hornbeam.mre.climb_kernel import Constraints
from hornbeam.mre.level_scorer import BeamEntries, Criteria, make_workspace
from hornbeam.mre.methods import Beam, HierarchicalBeam
from hornbeam.mre.problem import WORK_PER_SLICE, Budget, Problem
from hornbeam.search.dominance import Pool
from hornbeam.search.scorer import TIE

_ROUNDING = 1e-12  # Criterion 1 is strict, so it spares an exact tie.
_MAX_SLICED_WIDTH = 1024  # A wider beam goes a level at a time, so its memory follows its true size.


class BeamPools(NamedTuple):
    """The entries that the beam search kept, in a pool for each slice of work, and its counts."""

    pools: list[Pool]
    longest: int  # the most states in an entry
    retained: int
    expanded: int  # entries whose additions were scored
    pruned: tuple[int, int, int]
    duplicates: int


def search_beams(
    problem: Problem, constraints: Constraints, method: HierarchicalBeam | Beam, budget: Budget
) -> BeamPools:
    """Grow explanations one state at a time, keeping the best `method.width` of each size."""
    circuits, n_items = problem.programs, len(problem.items)
    criteria = _criteria(problem, constraints, method)
    context = BeamContext(circuits, criteria, make_workspace(circuits, n_items), np.zeros(3, np.int64))
    beam = BeamEntries(np.empty((1, 0), np.int32), np.full((2, NARROW), -np.inf if problem.logs else 0.0))
    work_per_level = problem.work_for(min(method.width, _MAX_SLICED_WIDTH))
    pools, retained, duplicates = [], 0, 0
    while len(beam.members) and beam.members.shape[1] < constraints.max_size:
        n_entries, size = beam.members.shape
        if n_entries > problem.max_beam_width:
            raise LimitError(f"A beam of {n_entries:,} would pass the memory limit. Use a narrower one.")
        if method.width <= min(_MAX_SLICED_WIDTH, problem.max_beam_width):
            affordable = int(min(WORK_PER_SLICE, budget.work) / max(work_per_level, 1))
            n_levels, width = max(1, min(affordable, constraints.max_size - size)), method.width
        else:
            n_levels, width = 1, min(method.width, n_entries * n_items)
        if not budget.grant(n_levels * work_per_level):
            break
        beam, pool, repeated, safe = grow_beam(context, beam, width, n_levels)
        if not safe:
            raise Underflow
        retained, duplicates = retained + len(pool.scores), duplicates + repeated
        if len(pool.scores):
            pools.append(pool)
    expanded = longest = 0
    if pools:
        expanded = retained - len(beam.members)
        longest = pools[-1].sizes.item(-1)
    return BeamPools(pools, longest, retained, expanded, tuple(context.pruned.tolist()), duplicates)


def _criteria(
    problem: Problem, constraints: Constraints, method: HierarchicalBeam | Beam
) -> tuple[Criteria, Criteria]:
    """The criteria of the first level, which keeps the best single states unpruned, and of the others."""

    mass: Callable[[float], float] = float if problem.logs else math.exp
    items, nothing, log_evidence = problem.items, mass(-math.inf), problem.log_scaled_evidence
    n_items = len(items)
    shared = items.firsts, items.groups, constraints.allowed, problem.logs or None
    min_mass, no_singles = mass(constraints.log_min_posterior + log_evidence), np.full(n_items, nothing)
    singles = no_singles
    if 3 in method.pruning:
        singles = problem.root.put[0] + TIE
        singles = singles if problem.logs else np.exp(singles)
    first = Criteria(*shared, min_mass, nothing, nothing, no_singles, n_items)
    later = Criteria(
        *shared,
        min_mass,
        evidence=mass(log_evidence - _ROUNDING) if 1 in method.pruning else nothing,
        threshold=mass(math.log(method.threshold)) if 2 in method.pruning else nothing,
        singles=singles,
        n_successors=min(method.successors, n_items) if isinstance(method, HierarchicalBeam) else n_items,
    )
    return first, later
