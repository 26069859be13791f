"""The sampler of one forest: its working memory, and the calls to the kernels."""

import time
from dataclasses import dataclass

import numpy as np

from hornbeam.forest.samplers.histograms import make_workspaces
from hornbeam.forest.samplers.leaves import LeafModel, WorkingResponse
from hornbeam.forest.samplers.metropolis.cycle import NEVER, Cycle, DrawBuffer, run_visits
from hornbeam.forest.samplers.metropolis.gibbs import FIXED, Gibbs
from hornbeam.forest.samplers.metropolis.informed import InformedWorkspace
from hornbeam.forest.samplers.metropolis.moves import MetropolisState
from hornbeam.forest.samplers.metropolis.regrowth import Regrower
from hornbeam.forest.samplers.metropolis.rule_prior import RulePrior
from hornbeam.forest.samplers.metropolis.sparsity import Sparsity
from hornbeam.forest.samplers.metropolis.visit import BYTE_LEAVES, LeafTable, LocalRates
from hornbeam.forest.samplers.scan import Grower
from hornbeam.forest.samplers.trees import Forest
from hornbeam.parallel.cancellation import checkpoint

MOVE_NAMES = ("grow", "prune", "change", "informed", "regrow_tree", "regrow_subtree")

_SECONDS_PER_CALL = 0.04  # short enough for Ctrl-C, and long enough to leave the GIL to other chains
_MAX_SPEEDUP = 4  # from one call to the next, since a few quick visits may be luck
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class MoveRates:
    """How many of each proposal a tree gets in one iteration, on average."""

    grow_prune: float = 0.0
    change: float = 0.0
    informed: float = 0.0
    regrow_tree: float = 0.0
    regrow_subtree: float = 0.0

    @property
    def regrows(self) -> bool:
        return bool(self.regrow_tree or self.regrow_subtree)


class ForestSampler:
    """Draws one forest in place, and reports each visit to a tree as one unit of progress.

    `response` and `model` fix the layout of the working memory. Pages never touched cost nothing.
    """

    def __init__(
        self,
        rules: RulePrior,
        forest: Forest,
        response: WorkingResponse,
        model: LeafModel,
        mix: MoveRates,
        *,
        table_bytes: int,
    ) -> None:
        self.first_sparse = NEVER  # the iteration from which the columns' weights are drawn
        self._mix, self._iteration, self._visits_per_call = mix, 0, 1
        self._rates = LocalRates(float(mix.grow_prune), float(mix.change), float(mix.informed))
        self.sampler = MetropolisState.of(forest, rules, model.kind, response)
        self._sparsity = Sparsity.of(rules.features)
        n_rows, max_leaves = len(response.state), len(self.sampler.space.leaves)
        n_lines = min(len(forest.size), max(1, table_bytes // n_rows))
        self._table = LeafTable.empty(n_lines, n_rows, min(max_leaves, BYTE_LEAVES))
        n_wide_lines = min(len(forest.size), max(1, (table_bytes // n_rows - n_lines) // 2))
        self._wide_table = LeafTable.empty(n_wide_lines, n_rows, max_leaves)
        self._wide_visits: set[int] = set()  # the coming visits for which `_wide_table` is up to date
        self._regrower = Regrower(forest, n_rows, len(rules.cumulative))
        if mix.regrows or mix.informed:
            work = make_workspaces(rules.features, response)[0]
            self._grower = Grower(rules.features, forest, rules.prior, model, work)
        self._informed = InformedWorkspace.of(self._grower) if mix.informed else None
        self._no_buffer = DrawBuffer.empty(forest, Gibbs(FIXED, model), 0, 0, 1)

    @property
    def move_counts(self) -> np.ndarray:
        """The proposals and acceptances so far of each of `MOVE_NAMES`."""
        return np.concatenate([self.sampler.move_counts, self._regrower.move_counts])

    def update(self, response: WorkingResponse, model: LeafModel, rng: np.random.Generator) -> None:
        """One iteration with any moves, given the targets, whose state it keeps current."""
        self.sampler = self.sampler._replace(rows=self.sampler.rows._replace(response=response))
        if self._mix.regrows:
            grower = self._grower._replace(model=model)
            rates = self._mix.regrow_tree, self._mix.regrow_subtree
            for tree in self._regrower.update(grower, response, rates, rng):
                self._table.forget(tree)
                self._wide_table.forget(tree)
        self.run(Gibbs(FIXED, model), 1, rng)

    def run(self, gibbs: Gibbs, n_iterations: int, rng: np.random.Generator) -> None:
        """Whole iterations with the local moves, on the targets last given."""
        self._run(gibbs, n_iterations, self._no_buffer, rng)

    def draw(self, gibbs: Gibbs, max_draws: int, thin: int, rng: np.random.Generator) -> DrawBuffer:
        """As `run`, keeping every `thin`th iteration: at least one, and as many as fill an album."""
        forest = self.sampler.forest
        draw_bytes = sum(array[:, : forest.size.max()].nbytes for array in forest if array.ndim > 1)
        n_draws = min(max_draws, 1 + _BUFFER_BYTES // draw_bytes)
        return self._run(
            gibbs, n_draws * thin, DrawBuffer.empty(forest, gibbs, self._iteration, n_draws, thin), rng
        )

    def _run(
        self, gibbs: Gibbs, n_iterations: int, buffer: DrawBuffer, rng: np.random.Generator
    ) -> DrawBuffer:
        setting = Cycle(gibbs, self._rates, self._sparsity, self.first_sparse), self.sampler, self._informed
        n_trees = len(self.sampler.forest.size)
        visit = self._iteration * n_trees
        self._iteration += n_iterations
        while visit < self._iteration * n_trees:
            first, end = visit, min(visit + self._visits_per_call, self._iteration * n_trees)
            began = time.perf_counter()
            visit, n_slots = run_visits(*setting, self._table, buffer, first, end, rng)
            if visit == end:
                self._set_pace(visit - first, time.perf_counter() - began)
            elif n_slots:
                buffer = buffer.with_slots(2 * n_slots)
            else:  # This tree may have more leaves than a byte can tell apart.
                self._table.forget(visit % n_trees)
                if visit not in self._wide_visits:
                    self._wide_table.forget(visit % n_trees)
                self._wide_visits = self._wide_visits - {visit} | {visit + n_trees}
                visit, _ = run_visits(*setting, self._wide_table, buffer, visit, visit + 1, rng)
            checkpoint(visit - first)
        return buffer

    def _set_pace(self, n_visits: int, seconds: float) -> None:
        """Size the next call by the clock. Where a call ends has no bearing on the draws."""
        affordable = int(n_visits * _SECONDS_PER_CALL / max(seconds, 1e-6))
        self._visits_per_call = max(1, min(affordable, _MAX_SPEEDUP * self._visits_per_call))
