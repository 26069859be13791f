"""The plan as a tree that grows where it is followed, and the expected cost of following it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbeam.decisions.repairs.lookahead import next_action
from hornbeam.decisions.repairs.task import Action, Outcome, RepairTask, StepsDone
from hornbeam.decisions.repairs.worlds import Worlds, drawn_worlds, listed_worlds, repaired
from hornbeam.errors import ImpossibleError
from hornbeam.jit.simd import Floats
from hornbeam.parallel.cancellation import checkpoint

_N_DRAWN, _MIN_DRAWS = 2048, 50
# Work is counted in nodes, never in seconds, so that a plan states the same cost on every machine.
_MAX_NODES_SUMMED = 4000
_MAX_NODES_SIMULATED, _NODES_PER_DRAWING = 900, 8
# A few runs cost many times the rest. A smaller batch would often miss them, and understate its error.
_MIN_BATCH, _MAX_RUNS = 64, 2**17
_FEW_RUNS, _MAX_NODES_OF_FEW_RUNS = 256, 2000  # So rough an estimate is worth more work.
_RELATIVE_ERROR_WANTED = 0.005
_DRAWING, _CHOOSING, _REPAIRING, _SIMULATING = range(4)  # independent streams of random numbers


class Forecast(NamedTuple):
    """The expected cost of following a plan, and its chance of failing."""

    cost: float
    cost_error: float  # the standard error
    unsolved: float  # the chance that the plan ends with the problem still there
    n_runs: int  # the number of simulated runs, or 0 if the figures are exact


class PlanNode:
    """All that is known after some actions. What is done next depends on the task and the history alone."""

    def __init__(
        self, task: RepairTask, history: StepsDone, worlds: Worlds | None, *, ignores_outdated: bool = False
    ) -> None:
        self.task, self.history = task, history
        self.done = [action.variable for action, _ in history if action.kind == "repair"]
        self.spent = math.fsum(task.cost(action) for action, _ in history)
        self._children: dict[int, PlanNode] = {}
        # This is set if the findings that repairs outdated were too improbable to take into account.
        self.ignores_outdated = ignores_outdated
        self.worlds = worlds  # None once the problem is gone
        self._is_fresh = False  # whether the worlds were drawn here, and not handed down
        if worlds is not None and not worlds.is_exact and worlds.n_effective() < _MIN_DRAWS:
            self._redraw(worlds)

    @staticmethod
    def at_start(task: RepairTask) -> "PlanNode":
        worlds = listed_worlds(task.case) or Worlds(np.empty((0, 0), np.uint8), np.empty(0))
        return PlanNode(task, (), None if task.is_absent else worlds)

    @cached_property
    def action(self) -> Action | None:
        """What to do next, or None to stop."""
        checkpoint()
        if self.worlds is None:
            return None
        is_final = self._is_fresh or self.worlds.is_exact
        action = next_action(self.task, self.worlds, self.done, self._rng(_CHOOSING))
        if action is not None or is_final:
            return action
        self._redraw(self.worlds)  # A few draws are too little reason to give up.
        return next_action(self.task, self.worlds, self.done, self._rng(_CHOOSING))

    @cached_property
    def chances(self) -> Floats:
        """The probability of each state that may be seen after the action."""
        assert self.action is not None
        seen = self.task.seen_variable(self.action)
        return self._later_worlds.chances(seen, len(self.task.case.network.nodes[seen].states))

    def is_solved_by(self, state: int) -> bool:
        """Whether this result of the action means that the problem is gone."""
        return self.action is not None and self.action.kind == "repair" and not self.task.is_present[state]

    def after(self, state: int) -> "PlanNode":
        assert self.action is not None
        if state not in self._children:
            worlds = self._later_worlds.given(self.task.seen_variable(self.action), state)
            if worlds.is_exact and not worlds.weights.any():
                raise ImpossibleError("The network gives that result probability 0.")
            is_gone = self.is_solved_by(state)
            history = (*self.history, Outcome(self.action, state))
            self._children[state] = PlanNode(
                self.task, history, None if is_gone else worlds, ignores_outdated=self.ignores_outdated
            )
        return self._children[state]

    @cached_property
    def forecast(self) -> Forecast:
        if self.action is None:
            return Forecast(0.0, 0.0, float(self.worlds is not None), 0)
        assert self.worlds is not None
        return (self._summed() if self.worlds.is_exact else None) or self._simulated()

    @cached_property
    def _later_worlds(self) -> Worlds:
        assert self.worlds is not None
        return self._acted_on(self.worlds, self._rng(_REPAIRING))

    def _redraw(self, guide: Worlds) -> None:
        self.worlds, self.ignores_outdated = drawn_worlds(
            self.task, self.history, guide, _N_DRAWN, self._rng(_DRAWING)
        )
        self._is_fresh = True

    def _acted_on(self, worlds: Worlds, rng: np.random.Generator) -> Worlds:
        assert self.action is not None
        if self.action.kind == "check":
            return worlds
        return repaired(self.task, worlds, [self.action.variable], self.done, rng)

    def _summed(self) -> Forecast | None:
        """Add up every branch of the plan, unless they are too many."""
        costs, unsolved, waiting = [], [], [(self, 1.0)]
        while waiting:
            node, chance = waiting.pop()
            if node.action is None:
                unsolved.append(chance * (node.worlds is not None))
                continue
            costs.append(chance * self.task.cost(node.action))
            if len(costs) > _MAX_NODES_SUMMED:
                return None
            outcomes = enumerate(node.chances.tolist())
            waiting += [(node.after(state), chance * share) for state, share in outcomes if share]
        return Forecast(math.fsum(costs), 0.0, min(1.0, math.fsum(unsolved)), 0)

    def _simulated(self) -> Forecast:
        """Follow the plan in fresh worlds. Those that chose its actions would flatter it."""
        assert self.worlds is not None
        rng, visited = self._rng(_SIMULATING), set[PlanNode]()
        costs, n_unsolved, variance = np.empty(0), 0, 0.0
        while n_runs := _next_batch(len(costs), _work(visited)):
            worlds, n_independent = self.worlds, float(n_runs)
            if not worlds.is_exact:
                worlds, _ = drawn_worlds(self.task, self.history, worlds, max(n_runs, _N_DRAWN), rng)
                n_independent = min(n_independent, worlds.n_effective())
            batch, n_left = self._runs(worlds.resampled(n_runs, rng), rng, visited)
            costs, n_unsolved = np.append(costs, batch), n_unsolved + n_left
            variance += n_runs**2 / n_independent
            error = float(costs.std(ddof=1) * math.sqrt(variance) / len(costs))
            if len(costs) >= _N_DRAWN and error <= _RELATIVE_ERROR_WANTED * costs.mean():
                break
        return Forecast(float(costs.mean()), error, n_unsolved / len(costs), len(costs))

    def _runs(self, worlds: Worlds, rng: np.random.Generator, visited: set["PlanNode"]) -> tuple[Floats, int]:
        """The cost of the plan in each world, and the number in which the problem stays."""
        costs, n_unsolved = np.zeros(len(worlds.weights)), 0
        waiting = [(self, worlds, np.arange(len(costs)))]
        while waiting:
            node, worlds, runs = waiting.pop()
            if node.worlds is not None:
                visited.add(node)
            if node.action is None:
                n_unsolved += len(runs) * (node.worlds is not None)
                continue
            costs[runs] += self.task.cost(node.action)
            worlds = node._acted_on(worlds, rng)
            seen = worlds.states[self.task.seen_variable(node.action)]
            for state in np.unique(seen).tolist():
                rows = np.flatnonzero(seen == state)
                waiting.append((node.after(state), worlds.take(rows), runs[rows]))
        return costs, n_unsolved

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([stream, len(self.history), *(state for _, state in self.history)])


def _next_batch(n_done: int, work: int) -> int:
    """How many runs to simulate next. A batch is always finished, or its long runs would be left out."""
    if n_done < _FEW_RUNS:
        return _MIN_BATCH if work < _MAX_NODES_OF_FEW_RUNS else 0
    return n_done if n_done < _MAX_RUNS and work < _MAX_NODES_SIMULATED else 0


def _work(nodes: set[PlanNode]) -> int:
    return sum(_NODES_PER_DRAWING if each._is_fresh else 1 for each in nodes)
