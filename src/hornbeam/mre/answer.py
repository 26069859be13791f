"""From a checked case to its leading explanations, by name."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.circuit import with_enough_range
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.methods import Method
from hornbeam.mre.problem import Constraints, Problem
from hornbeam.mre.solver import Solver, Statistics
from hornbeam.network.evidence import AllowedStates
from hornbeam.search.scorer import TIE, Entry

# A posterior that equals `min_posterior` but for rounding is allowed.
_LOG_POSTERIOR_SLACK = 1e-12
_NOTHING_OBSERVED = "Nothing is observed, so there is nothing to explain."


class Options(NamedTuple):
    """The options of `explain` that a follow-up question inherits."""

    k: int
    max_size: int | None
    min_posterior: float
    method: Method | None
    skip_implied: bool
    memory_mb: float


class Answer(NamedTuple):
    """The explanations of one search, with its bound and counts. `Explanations` describes the fields."""

    explanations: tuple[Explanation, ...]
    implied: dict[str, str]
    optimal: bool
    log_upper_bound: float
    log_evidence: float
    statistics: Statistics
    notes: tuple[str, ...]


def find_answer(case: Case, allowed: AllowedStates, options: Options) -> Answer:
    return with_enough_range(lambda logs: _answer(case, allowed, options, logs))


def _answer(case: Case, allowed: AllowedStates, options: Options, logs: bool) -> Answer:
    network, observations, items = case.network, case.observations, case.items(allowed)
    problem = Problem(case, items, logs)
    singles, mask = problem.root, np.concatenate(list(allowed.values()))

    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    certain = mask & (singles.put[0] == np.inf)
    log_priors = {item: singles.log_p.item(0, 0, item) for item in certain.nonzero()[0].tolist()}
    implied = sorted(log_priors, key=lambda item: round(log_priors[item] / TIE))
    infinite = [] if options.skip_implied else implied[: options.k]

    least = math.log(options.min_posterior) - _LOG_POSTERIOR_SLACK if options.min_posterior else -math.inf
    max_size = min(options.max_size or len(allowed), len(allowed))
    constraints = Constraints(mask & ~certain & bool(observations), max_size, least)
    solver = Solver(problem, constraints, options.k - len(infinite))
    solution = solver.solve(options.method, needs_proof=not infinite)

    def named(entry: Entry) -> dict[str, str]:
        nodes_and_states = ((network.nodes[v], state) for v, state in map(items.variable_and_state, entry))
        return {node.name: node.states[state] for node, state in nodes_and_states}

    explanations = [Explanation(named((item,)), math.inf, log_priors[item], 0.0) for item in infinite]
    log_probabilities = solver.moves.log_probabilities([entry for _, entry in solution.leaders])
    for (score, entry), (log_prior, log_posterior) in zip(solution.leaders, log_probabilities, strict=True):
        explanations.append(Explanation(named(entry), score, min(log_prior, 0.0), min(log_posterior, 0.0)))
    return Answer(
        explanations=tuple(explanations),
        implied=named(tuple(implied)),
        optimal=bool(infinite) or solution.optimal,
        log_upper_bound=math.inf if infinite else solution.log_upper_bound,
        log_evidence=problem.log_scaled_evidence + problem.posterior.log_scale,
        statistics=solution.statistics,
        notes=tuple(solution.notes) if observations else (_NOTHING_OBSERVED,),
    )
