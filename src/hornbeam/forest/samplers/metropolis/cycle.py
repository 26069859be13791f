"""Iterations of one forest's Gibbs cycle, many to a call. Visit v is to tree v % trees."""

import math
from typing import NamedTuple, Self

import numpy as np

from hornbeam.forest.samplers.histograms import load_weights
from hornbeam.forest.samplers.metropolis.gibbs import Gibbs, draw_latents, draw_variances, leaf_model
from hornbeam.forest.samplers.metropolis.informed import InformedWorkspace
from hornbeam.forest.samplers.metropolis.leaf_statistics import read_response, write_response
from hornbeam.forest.samplers.metropolis.moves import MetropolisState
from hornbeam.forest.samplers.metropolis.sparsity import Sparsity, draw_column_weights
from hornbeam.forest.samplers.metropolis.visit import LeafTable, LocalRates, total_rate, visit_tree
from hornbeam.forest.samplers.trees import Forest
from hornbeam.jit import bundle, helper, kernel

NEVER = 1 << 62

_ITERATIONS_PER_SPARSITY_DRAW = 4


@bundle
class Cycle(NamedTuple):
    """What an iteration draws."""

    gibbs: Gibbs
    rates: LocalRates
    sparsity: Sparsity
    first_sparse: int  # the iteration from which the columns' weights are drawn


@bundle
class DrawBuffer(NamedTuple):
    """Copies of the forest, after every `thin`th iteration from `first` on."""

    first: int
    thin: int
    forests: Forest  # one draw's trees after another's, with fewer slots than the forest itself
    variances: np.ndarray  # float64 (draws, as in `Gibbs`)

    @classmethod
    def empty(cls, forest: Forest, gibbs: Gibbs, first: int, n_draws: int, thin: int) -> Self:
        size = np.zeros(n_draws * len(forest.size), forest.size.dtype)
        buffer = cls(first, thin, forest._replace(size=size), np.zeros((n_draws, len(gibbs.variances))))
        return buffer.with_slots(2 * int(forest.size.max()) if n_draws else 0)

    def with_slots(self, n_slots: int) -> Self:
        old = self.forests
        used, n_filled = old.size.max(initial=0), np.count_nonzero(old.size)

        def resized(array: np.ndarray) -> np.ndarray:
            new = np.zeros((len(old.size), n_slots, *array.shape[2:]), array.dtype)
            new[:n_filled, :used] = array[:n_filled, :used]
            return new

        return self._replace(forests=Forest(resized(old.nodes), old.size, *map(resized, old[2:])))


@kernel(_nrt=False, optsize=True)
def run_visits(
    cycle: Cycle,
    sampler: MetropolisState,
    informed: InformedWorkspace | None,
    table: LeafTable,
    buffer: DrawBuffer,
    first: int,
    end: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Make the visits from `first` on, up to `end` or a tree that might outgrow the album or the table.

    Return the next visit, and the slots that the album must have for it, or 0 if it is large enough.
    """
    forest, rows, gibbs = sampler.forest, sampler.rows, cycle.gibbs
    n_trees, n_slots = forest.nodes.shape
    for visit in range(first, end):
        iteration, tree = divmod(visit, n_trees)
        draw, phase = divmod(iteration - buffer.first, buffer.thin)
        is_kept = phase == buffer.thin - 1 and draw < len(buffer.variances)
        max_slots = min(forest.size[tree] + 2 * math.ceil(total_rate(cycle.rates)), n_slots)
        if is_kept and max_slots > buffer.forests.nodes.shape[1]:
            return visit, max_slots
        if max_slots > 2 * table.counts.shape[1]:
            return visit, 0

        if tree == 0:
            if iteration >= cycle.first_sparse and iteration % _ITERATIONS_PER_SPARSITY_DRAW == 0:
                draw_column_weights(cycle.sparsity, sampler.rules, forest, rng)
            draw_latents(gibbs, rows.response, rng)
            read_response(rows)
            if informed is not None:
                load_weights(informed.grower.work.sums, rows.response)
        visit_tree(sampler, informed, leaf_model(gibbs), table, cycle.rates, tree, rng)
        if tree == n_trees - 1:
            write_response(rows)
            draw_variances(gibbs, rows.response, forest, rng)

        if is_kept:
            _copy_tree(forest, tree, buffer.forests, draw * n_trees + tree)
            for which in range(len(gibbs.variances)):
                buffer.variances[draw, which] = gibbs.variances[which]
    return end, 0


@helper(optsize=True)
def _copy_tree(source: Forest, tree: int, target: Forest, place: int) -> None:
    target.size[place] = source.size[tree]
    for node in range(source.size[tree]):
        target.nodes[place, node] = source.nodes[tree, node]
        for word in range(source.subset.shape[2]):
            target.subset[place, node, word] = source.subset[tree, node, word]
        for output in range(source.value.shape[2]):
            target.value[place, node, output] = source.value[tree, node, output]
