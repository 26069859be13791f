"""`explain`: the most relevant explanations of evidence in a Bayesian network."""

import math
from typing import Any

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.inference.case import Case
from hornbeam.inference.circuit import with_enough_range
from hornbeam.inference.compiler import DEFAULT_MEMORY_MB, memory_limit_of
from hornbeam.mre.methods import Method, check_probability, checked_count
from hornbeam.mre.problem import Constraints, Problem
from hornbeam.mre.results import Explanation, Explanations, Options
from hornbeam.mre.solver import Solver
from hornbeam.network.evidence import (
    AllowedStates,
    Evidence,
    Targets,
    resolve_targets,
)
from hornbeam.network.model import Network
from hornbeam.search.scorer import TIE, Entry

# A posterior that equals `min_posterior` but for rounding is allowed.
_LOG_POSTERIOR_SLACK = 1e-12
_NOTHING_OBSERVED = "Nothing is observed, so there is nothing to explain."


def explain(
    network: Network,
    evidence: Evidence,
    *,
    targets: Targets = None,
    k: int = 3,
    max_size: int | None = None,
    min_posterior: float = 0.0,
    method: Method | None = None,
    faults_only: bool = False,
    skip_implied: bool = False,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Explanations:
    """Find the `k` best partial assignments of the targets, by generalized Bayes factor.

    Args:
        evidence: for each observed variable, a state, a set of states, or a likelihood for each state.
        targets: names, or `{name: allowed states}`. By default the marked targets, or else every
            unobserved variable that has a child.
        k: the most explanations to return. They are minimal and do not dominate each other.
        max_size: the most variables in an explanation.
        min_posterior: the least probability that an explanation may have given the evidence.
        method: `HierarchicalBeam`, `Beam`, `Forward`, `Tabu` or `Exact`. By default a beam search, local
            polish, and then a proof within a fixed amount of work.
        faults_only: allow only the states that the network marks as faults.
        skip_implied: rank only finite factors. States that the evidence makes certain stay in `implied`.
        memory_mb: a case that could need more mebibytes is refused before anything is allocated.
    """
    options = _checked(Options(k, max_size, min_posterior, method, skip_implied, memory_mb))
    case = Case.of(network, evidence, memory_mb)
    allowed = resolve_targets(network, targets, case.observations, faults_only=faults_only)
    return with_enough_range(lambda logs: _explain(case, allowed, options, logs))


def check_options(network: Network, **options: Any) -> None:
    """Refuse options of `explain` that no evidence could make right."""
    defaults = explain.__kwdefaults__ or {}
    for name in options.keys() - defaults.keys():
        raise InputError(f"There is no option {name!r}. {suggest(name, defaults)}")
    given = defaults | options
    _checked(Options(*(given[name] for name in Options._fields)))
    memory_limit_of(given["memory_mb"])
    resolve_targets(network, given["targets"], {}, faults_only=given["faults_only"])


def _checked(options: Options) -> Options:
    check_probability("min_posterior", options.min_posterior)
    if not isinstance(options.method, Method | None):
        raise InputError(
            "method must be None, HierarchicalBeam(), Beam(), Forward(), Tabu() or Exact(), "
            f"not {options.method!r}."
        )
    max_size = None if options.max_size is None else checked_count("max_size", options.max_size)
    return options._replace(k=checked_count("k", options.k), max_size=max_size)


def _explain(case: Case, allowed: AllowedStates, options: Options, logs: bool) -> Explanations:
    network, observations, items = case.network, case.observations, case.items(allowed)
    problem = Problem(case, items, logs)
    singles, mask = problem.root, np.concatenate(list(allowed.values()))

    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    certain = mask & (singles.put[0] == np.inf)
    log_priors = {item: singles.holds.item(0, 0, item) for item in certain.nonzero()[0].tolist()}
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
    return Explanations(
        network=network,
        implied=named(tuple(implied)),
        optimal=bool(infinite) or solution.optimal,
        log_upper_bound=math.inf if infinite else solution.log_upper_bound,
        log_evidence=problem.log_scaled_evidence + problem.posterior.log_scale,
        statistics=solution.statistics,
        notes=tuple(solution.notes) if observations else (_NOTHING_OBSERVED,),
        _explanations=tuple(explanations),
        _observations=observations,
        _allowed=allowed,
        _options=options,
    )
