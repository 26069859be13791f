"""From a checked question to its ranked explanations.

Every network takes the same steps: score each state by itself, choose the candidates, search, and rank.
In a small network, one pair of circuits over all the targets serves every step. In a large one, marginals
score the states, and the circuits hold only the candidates' targets, or as many of those as fit in memory.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.display import counted
from hornbeam.inference.arithmetic import log_of, retrying_in_logs
from hornbeam.inference.case import Case
from hornbeam.inference.engines import Engine, Query, choose_engine
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import marginals
from hornbeam.mre.candidates import Candidates, choose_candidates
from hornbeam.mre.climb_kernel import Constraints
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.faults import Faults, Scope
from hornbeam.mre.no_fault import NoFault, no_fault_of
from hornbeam.mre.problem import Problem
from hornbeam.mre.question import Question
from hornbeam.mre.single_states import Mask, SingleStates, named_states
from hornbeam.mre.solver import Solution, Solver, Statistics
from hornbeam.network.labels import in_words
from hornbeam.search.scorer import TIE

NOTHING_OBSERVED = "Nothing is observed, so there is nothing to explain."

# A posterior that equals `min_posterior` but for rounding is allowed.
_LOG_POSTERIOR_SLACK = 1e-12
# Under an automatic floor, runners-up are sought down to this share of it.
_RUNNER_UP_FLOOR = 0.25
# Many runners-up contain a better explanation and are dropped, so this many more are sought.
_SPARE_RUNNERS_UP = 8
_PARTIAL_SEARCH_SIZES = (2, 4, 8, 16, 32, 64)  # in targets


class Answer(NamedTuple):
    """The explanations of one question, with their bound and counts. `Explanations` describes the fields."""

    explanations: tuple[Explanation, ...]
    confirmed: tuple[Explanation, ...]
    no_fault: NoFault
    faults: Faults
    singles: SingleStates
    candidates: Candidates
    optimal: bool
    log_upper_bound: float
    statistics: Statistics
    notes: tuple[str, ...]
    is_partial: bool  # The search could not take all the candidates together.


class _SearchResult(NamedTuple):
    leaders: list[Explanation]  # They reach the floor.
    runners_up: list[Explanation]  # They may lie below it.
    solution: Solution


def find_answer(question: Question) -> Answer:
    case, options, scope = question.case, question.options, Scope.of(question)
    excludes_nothing = (options.min_posterior, options.faults_only) == (0, False)
    takes_all = (excludes_nothing or scope.is_small) and fits_a_search(case, scope.items.variables)
    of_marginals = None if takes_all else SingleStates.of_marginals(case, scope.items)
    if of_marginals and of_marginals.may_have_underflowed and fits_a_search(case, scope.items.variables):
        of_marginals = None  # Circuits keep their results as logs.

    def attempt(logs: bool) -> Answer:
        problem, singles, is_partial = None, of_marginals, False
        if singles is None:
            problem = Problem(case, scope.items, logs)
            singles = SingleStates.of_problem(problem)
        faults = scope.faults(question, singles)
        candidates = choose_candidates(question, faults, singles, scope.allowed)
        if problem is None:
            targets, is_partial = _targets_to_search(question, singles, candidates)
            problem = Problem(case, case.items(targets), logs) if targets else None
        return _search_and_rank(question, faults, singles, candidates, problem, is_partial)

    return retrying_in_logs(attempt)


def fits_a_search(case: Case, targets: Sequence[int]) -> bool:
    return bool(targets) and choose_engine(Query.SEARCH, case, targets) is Engine.CIRCUIT


def _targets_to_search(
    question: Question, singles: SingleStates, candidates: Candidates
) -> tuple[list[int], bool]:
    """The targets that an explanation could hold, or those of them that fit; and whether any may be lacking.

    An explanation is no more probable than any of its states, so those below the floor can be left out.
    """
    case, log_floor = question.case, candidates.log_floor
    if is_auto(question.options.min_posterior):
        log_floor += math.log(_RUNNER_UP_FLOOR)
    reaches_floor = singles.log_p[1] >= log_floor - 2 * _LOG_POSTERIOR_SLACK
    possible = candidates.allowed & reaches_floor & np.isfinite(singles.log_factor)
    targets = singles.variables_among(possible) if case.observations else []
    if singles.sampling_note is None and (not targets or fits_a_search(case, targets)):
        return targets, False
    return _targets_that_fit(case, singles, possible), True


def _targets_that_fit(case: Case, singles: SingleStates, allowed: Mask) -> list[int]:
    """As many targets as fit together, of those that the evidence moves most. None if no two fit."""
    favoured, items = singles.favoured(allowed), singles.items
    log_prior, log_posterior = singles.log_p[:, favoured]
    divergence = np.exp(log_posterior) * (log_posterior - log_prior)
    ranked = favoured[np.argsort(-divergence, kind="stable")]
    targets = list(dict.fromkeys(items.variables[group] for group in items.groups[ranked]))
    fitting: list[int] = []
    for size in dict.fromkeys(min(size, len(targets)) for size in _PARTIAL_SEARCH_SIZES):
        if size < 2 or choose_engine(Query.PARTIAL_SEARCH, case, targets[:size]) is not Engine.CIRCUIT:
            break
        fitting = targets[:size]
    return fitting


def _search_and_rank(
    question: Question,
    faults: Faults,
    singles: SingleStates,
    candidates: Candidates,
    problem: Problem | None,
    is_partial: bool,
) -> Answer:
    """Search the problem's targets, rank the result with the other targets' states, and add the caveats."""
    case = question.case
    if problem is None:
        result = _SearchResult([], [], Solution([], True, 0.0, Statistics(), []))
    else:
        result = _search(question, problem, singles, candidates, is_partial)
    leaders, solution = result.leaders, result.solution

    notes = [candidates.assumption] if candidates.assumption else []
    notes += solution.notes
    if not case.observations:
        notes = [NOTHING_OBSERVED]
    if is_partial:
        searched = () if problem is None else problem.items.variables
        alone = _unsearched_states(case, singles, candidates, searched)
        leaders = _without_nested([], heapq.merge(leaders, alone, key=_rank_by_factor), question.options.k)
        notes.append(_partial_search_note(len(singles.items.variables), len(searched)))
    if singles.sampling_note:
        notes.append(singles.sampling_note)
    whole = problem if problem is not None and problem.items is singles.items else None
    no_fault = no_fault_of(case, faults, whole, singles.log_evidence)
    if no_fault.is_sampled:
        notes.append("The probability of no fault is an estimate, by sampling.")

    confirmed = _confirmed_explanations(case, faults)
    leads = confirmed and question.options.faults_only and not question.options.skip_implied
    leading = [_all_confirmed(case, faults, confirmed)] if leads else []
    if leading or candidates.certain:  # Nothing beats an infinite factor.
        optimal, log_upper_bound = True, math.inf
    elif is_partial and case.observations:
        optimal, log_upper_bound = False, math.inf
    else:
        optimal, log_upper_bound = solution.optimal, solution.log_upper_bound
    ranked = _ranked(question, singles, candidates, leaders, result.runners_up)
    return Answer(
        (*leading, *ranked)[: question.options.k],
        tuple(confirmed),
        no_fault,
        faults,
        singles,
        candidates,
        optimal,
        log_upper_bound,
        solution.statistics,
        tuple(notes),
        is_partial,
    )


def _search(
    question: Question, problem: Problem, singles: SingleStates, candidates: Candidates, is_partial: bool
) -> _SearchResult:
    case, options, items = question.case, question.options, problem.items
    allowed = candidates.allowed & (singles.log_factor < np.inf)
    if not case.observations:
        allowed[:] = False
    if items is not singles.items:
        allowed = np.concatenate([allowed[singles.items.span(variable)] for variable in items.variables])
    max_size = min(options.max_size or len(items.variables), len(items.variables))

    def solve(log_floor: float, k: int, *, needs_proof: bool) -> tuple[list[Explanation], Solution]:
        solver = Solver(problem, Constraints(allowed, max_size, log_floor - _LOG_POSTERIOR_SLACK), k)
        solution = solver.solve(options.method, needs_proof=needs_proof)
        return [_explanation(case, items, *leader) for leader in solution.leaders], solution

    k = options.k - len(candidates.certain)
    leaders, solution = solve(candidates.log_floor, k, needs_proof=not (candidates.certain or is_partial))
    runners_up: list[Explanation] = []
    if is_auto(options.min_posterior) and leaders and k > 1:
        log_floor = candidates.log_floor + math.log(_RUNNER_UP_FLOOR)
        runners_up, _ = solve(log_floor, k + _SPARE_RUNNERS_UP, needs_proof=False)
    return _SearchResult(leaders, runners_up, solution)


def _unsearched_states(
    case: Case, singles: SingleStates, candidates: Candidates, searched: Sequence[int]
) -> list[Explanation]:
    """The favoured states that reach the floor, of the targets that the search left out, best first."""
    allowed = candidates.allowed & (singles.log_p[1] >= candidates.log_floor - _LOG_POSTERIOR_SLACK)
    for variable in searched:
        allowed[singles.items.span(variable)] = False
    return sorted(_single_explanations(case, singles, singles.favoured(allowed)), key=_rank_by_factor)


def _partial_search_note(n_targets: int, n_searched: int) -> str:
    took = (
        f"together only the {n_searched} that the evidence moves most" if n_searched else "only one at a time"
    )
    return f"The {counted(n_targets, 'target')} would pass the memory limit, so the search took {took}."


def _ranked(
    question: Question,
    singles: SingleStates,
    candidates: Candidates,
    leaders: Sequence[Explanation],
    runners_up: Sequence[Explanation],
) -> list[Explanation]:
    """Rank certain faults first, then the best explanation above the posterior floor, then the runners-up.

    Under an automatic floor the runners-up may lie below it, and the likeliest single states fill any gap.
    """
    case, k = question.case, question.options.k
    certain = _single_explanations(case, singles, candidates.certain)
    if not (is_auto(question.options.min_posterior) and leaders):
        return [*certain, *leaders][:k]
    favoured = singles.favoured(candidates.allowed)
    by_posterior = favoured[np.argsort(-singles.log_p[1, favoured], kind="stable")]
    likeliest = _single_explanations(case, singles, by_posterior[: 2 * k])
    floor = math.exp(candidates.log_floor) * _RUNNER_UP_FLOOR
    others = [*leaders[1:], *runners_up, *(each for each in likeliest if each.posterior >= floor)]
    return _without_nested(certain, [leaders[0], *sorted(others, key=_rank_by_factor), *likeliest], k)


def _confirmed_explanations(case: Case, faults: Faults) -> list[Explanation]:
    """The faults that were observed, least expected first. Being certain, each has an infinite factor."""
    if not faults.confirmed:
        return []
    items = case.items(faults.confirmed)
    priors = marginals(case.without_evidence(), items.variables).probabilities
    found = [
        _explanation(case, items, items.entry({v: state}), math.inf, float(log_of(priors[v][state])), 0.0)
        for v, state in faults.confirmed.items()
    ]
    return sorted(found, key=lambda each: round(each._log_prior / TIE))


def _all_confirmed(case: Case, faults: Faults, confirmed: Sequence[Explanation]) -> Explanation:
    """The observed faults as one explanation."""
    if len(confirmed) == 1:
        return confirmed[0]
    states = {name: state for each in confirmed for name, state in each.assignment.items()}
    only_faults = case.without(case.observations.keys() - faults.confirmed.keys())
    log_prior = min(marginals(only_faults, []).log_evidence, 0.0)
    return Explanation(states, math.inf, in_words(case.network, states), log_prior, 0.0)


def _rank_by_factor(explanation: Explanation) -> int:
    """A sort key that puts high factors first, and ties those that differ only by rounding."""
    return -round(explanation.log_bayes_factor / TIE)


def _without_nested(kept: Sequence[Explanation], offered: Iterable[Explanation], k: int) -> list[Explanation]:
    """Add explanations until there are `k`, but none that contains a kept one or is part of one."""
    kept = list(kept)
    for each in offered:
        if len(kept) == k:
            break
        states = each.assignment.items()
        if not any(
            states <= other.assignment.items() or states >= other.assignment.items() for other in kept
        ):
            kept.append(each)
    return kept


def _single_explanations(case: Case, singles: SingleStates, items: Iterable[int]) -> list[Explanation]:
    return [
        _explanation(
            case, singles.items, [item], singles.log_factor.item(item), *singles.log_p[:, item].tolist()
        )
        for item in items
    ]


def _explanation(
    case: Case, items: Items, entry: Iterable[int], log_factor: float, log_prior: float, log_posterior: float
) -> Explanation:
    states = named_states(case.network, items, entry)
    if log_factor == math.inf:
        log_posterior = 0.0
    return Explanation(
        states, log_factor, in_words(case.network, states), min(log_prior, 0.0), min(log_posterior, 0.0)
    )
