"""Drive the branch and bound: an exact search, and beside it looser ones that certify a bound sooner."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.inference.arithmetic import Underflow, log_of
from hornbeam.inference.circuits.run import Program
from hornbeam.jit.simd import NARROW
from hornbeam.mre.climb_kernel import Constraints
from hornbeam.mre.problem import WORK_PER_SLICE, Budget, Problem
from hornbeam.mre.proof import branching
from hornbeam.mre.proof.branching import CHILD, N_NODES, NODE, Incumbent, SearchSpace, SearchStack
from hornbeam.mre.proof.tables import WORK
from hornbeam.mre.proof.tabulation import tables_of, template_of
from hornbeam.search.scorer import TIE, Entry

# An exact search that is stopped has a useless bound, so one slice in this many goes to looser searches.
_SLICES_PER_ROUND = 4
_LOOSE_TOLERANCES = (1e6, 1e3, 9.0, 1.0, 0.1, 0.01)
_FIRST_DEPTH = 32


class Proof(NamedTuple):
    better: Entry  # the best entry, if it beats the score that the search began with; else empty
    score: float
    finished: bool
    log_upper_bound: float
    nodes: int


def prove(problem: Problem, constraints: Constraints, score: float, budget: Budget) -> Proof:
    """Search for a log factor above `score`, which is at least 0, until the budget runs out."""
    prover = _Prover(problem, constraints, score)
    exact = prover.search(TIE)
    loose = (search for tolerance in _LOOSE_TOLERANCES for search in prover.slices(tolerance))
    n_slices, charged = 1, 0
    while not exact.advance():
        done = prover.tables.used.item(WORK)
        budget.work -= done - charged
        charged = done
        if not budget.grant(0):
            return prover.result(False, min(prover.certified, exact.log_upper_bound()))
        n_slices += 1
        if n_slices % _SLICES_PER_ROUND == 0:
            next(loose, None)
    return prover.result(True, prover.best.score.item())


class _Prover:
    """The search space, incumbent and certified bound that the exact and loose searches share."""

    def __init__(self, problem: Problem, constraints: Constraints, score: float) -> None:
        self.allowed = constraints.allowed
        template = template_of(problem)
        self.tables = tables_of(problem.posterior, template)
        self.best = Incumbent(np.array([score], np.float64), np.zeros(len(problem.items), np.bool_))
        self.certified = math.inf
        self.searches: list[_DepthFirstSearch] = []
        prior, posterior = problem.prior.program, _bounding_program(problem)
        self.space = SearchSpace(
            prior,
            posterior,
            values=np.empty(NARROW * max(prior.n_slots, posterior.n_slots)),
            masses=np.empty((1 + NARROW, len(problem.items))),
            firsts=problem.items.firsts,
            groups=problem.items.groups,
            variables=template.targets,
            is_root=template.is_root,
            evidence=problem.log_scaled_evidence,
            max_size=constraints.max_size,
            min_posterior=constraints.log_min_posterior,
            work_per_pass=int(problem.work_for(1)),
        )

    def search(self, tolerance: float) -> "_DepthFirstSearch":
        self.searches.append(_DepthFirstSearch(self, tolerance))
        return self.searches[-1]

    def slices(self, tolerance: float) -> Iterator[None]:
        """Run a loose search, pausing after each whole slice. Its end certifies a bound."""
        search = self.search(tolerance)
        while not search.advance():
            yield
        self.certified = min(self.certified, self.best.score.item() + math.log1p(tolerance))

    def result(self, finished: bool, log_upper_bound: float) -> Proof:
        better = tuple(self.best.members.nonzero()[0].tolist())
        nodes = sum(search.stack.counts.item(N_NODES) for search in self.searches)
        return Proof(better, self.best.score.item(), finished, log_upper_bound, nodes)


class _DepthFirstSearch:
    """One branch and bound with its own tolerance and stack, run a slice at a time."""

    def __init__(self, prover: _Prover, tolerance: float) -> None:
        self.space, self.tables, self.best = prover.space, prover.tables, prover.best
        shape = _FIRST_DEPTH, len(prover.allowed)
        self.stack = SearchStack(
            np.zeros(_FIRST_DEPTH, NODE),
            np.empty(shape, CHILD),
            np.empty(shape, np.bool_),
            np.zeros(2, np.int64),
            tolerance,
        )
        self.stack.allowed[0] = prover.allowed
        self.stack.nodes["ratio"][0] = -self.space.evidence  # No scaled likelihood is above 1.

    def advance(self) -> bool:
        """Do one slice of work. True if the search is over."""
        status = branching.advance(self.space, self.tables, self.stack, self.best, WORK_PER_SLICE)
        if status == branching.UNDERFLOWED:
            raise Underflow
        if status == branching.NEEDS_DEPTH:
            doubled: list[np.ndarray] = [np.concatenate([array, array]) for array in self.stack[:3]]
            self.stack = self.stack._replace(nodes=doubled[0], children=doubled[1], allowed=doubled[2])
        return status == branching.FINISHED

    def log_upper_bound(self) -> float:
        """Bound the unsearched explanations, each of which holds an item that the root still allows."""
        children = self.stack.children[0][self.stack.allowed[0]]
        ratios = np.minimum(children["ratio"], self.stack.nodes["ratio"][0]) + TIE
        excess = ratios + log_of(-np.expm1(-ratios)) - children["min_not_q"]
        return max(self.best.score.item() + TIE, float(np.logaddexp(0, excess.max(initial=-np.inf))))


def _bounding_program(problem: Problem) -> Program:
    """The posterior circuit with the lanes that `branching` describes."""
    circuit = problem.posterior
    inputs = np.empty((len(circuit.inputs), NARROW))
    branching.fill_lanes(
        circuit.inputs, circuit.layout.starts, circuit.layout.is_likelihood, problem.logs, inputs
    )
    return circuit.program_for(inputs, maximise=True)
