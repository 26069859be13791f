"""From a checked case to its leading explanations, by name."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.display import counted
from hornbeam.inference.case import Case
from hornbeam.inference.circuit import with_enough_range
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import marginals, sampling_note
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.faults import Mask, Singles
from hornbeam.mre.problem import Constraints, Problem
from hornbeam.mre.scope import Options, Scope, scope_of
from hornbeam.mre.solver import Solution, Solver, Statistics
from hornbeam.network.evidence import ChosenTargets, allowed_states
from hornbeam.network.labels import in_words
from hornbeam.search.scorer import TIE

# A posterior that equals `min_posterior` but for rounding is allowed.
_LOG_POSTERIOR_SLACK = 1e-12
_NOTHING_OBSERVED = "Nothing is observed, so there is nothing to explain."
# Alternatives are sought down to this share of the floor. Many contain a better one, so more are listed.
_LOWER_FLOOR, _SPARE_ALTERNATIVES = 0.25, 8
_SOME_TARGETS = (2, 4, 8, 16, 32, 64)


class Answer(NamedTuple):
    """The explanations of one search, with its bound and counts. `Explanations` describes the fields."""

    explanations: tuple[Explanation, ...]
    singles: Singles
    scope: Scope
    optimal: bool
    log_upper_bound: float
    log_evidence: float
    statistics: Statistics
    notes: tuple[str, ...]
    is_partial: bool = False  # Not all targets were searched together.


def find_answer(case: Case, chosen: ChosenTargets, options: Options) -> Answer:
    states = allowed_states(case.network, chosen, case.observations, faults_only=options.faults_only)
    items, allowed = case.items(states), np.concatenate([np.empty(0, np.bool_), *states.values()])
    if not (states and case.circuits_fit(items, with_prior=True)):
        return _search_some(case, chosen, options, items, allowed)

    def search_all(logs: bool) -> Answer:
        problem = Problem(case, items, logs)
        singles = Singles(items, problem.root.log_p[:, 0], problem.root.put[0])
        scope = scope_of(case, chosen, options, singles, allowed)
        found, lower, solution = _search(case, problem, singles, scope, options)
        return Answer(
            explanations=_ranked(case, singles, scope, options, found, lower),
            singles=singles,
            scope=scope,
            optimal=bool(scope.leading) or solution.optimal,
            log_upper_bound=math.inf if scope.leading else solution.log_upper_bound,
            log_evidence=problem.log_scaled_evidence + problem.posterior.log_scale,
            statistics=solution.statistics,
            notes=(*scope.notes, *solution.notes) if case.observations else (_NOTHING_OBSERVED,),
        )

    return with_enough_range(search_all)


def _search(
    case: Case, problem: Problem, singles: Singles, scope: Scope, options: Options
) -> tuple[list[Explanation], list[Explanation], Solution]:
    """The leaders that reach the floor, those of a lower floor for alternatives, and what was proven."""
    allowed = scope.allowed & (singles.log_factor < np.inf) & bool(case.observations)
    if problem.items is not singles.items:
        allowed = np.concatenate([allowed[singles.items.span(v)] for v in problem.items.variables])
    n_targets, k = len(problem.items.variables), options.k - len(scope.leading)
    own = singles._replace(items=problem.items)

    def leaders(log_floor: float, k: int, *, needs_proof: bool) -> tuple[list[Explanation], Solution]:
        limits = min(options.max_size or n_targets, n_targets), log_floor - _LOG_POSTERIOR_SLACK
        solver = Solver(problem, Constraints(allowed, *limits), k)
        solution = solver.solve(options.method, needs_proof=needs_proof)
        log_p = solver.moves.log_probabilities([entry for _, entry in solution.leaders])
        pairs = zip(solution.leaders, log_p, strict=True)
        return [_explanation(case, own, entry, score, *logs) for (score, entry), logs in pairs], solution

    found, solution = leaders(
        scope.log_floor, k, needs_proof=not scope.leading and own.items is singles.items
    )
    if not (is_auto(options.min_posterior) and found and k > 1):
        return found, [], solution
    lower, _ = leaders(scope.log_floor + math.log(_LOWER_FLOOR), k + _SPARE_ALTERNATIVES, needs_proof=False)
    return found, lower, solution


def _search_some(case: Case, chosen: ChosenTargets, options: Options, items: Items, allowed: Mask) -> Answer:
    """Every target by itself, and together as many as fit of those that the evidence moves most."""
    prior, posterior = (marginals(each, items.variables) for each in (case.without(case.observations), case))
    singles = Singles.of_marginals(items, prior, posterior)
    scope = scope_of(case, chosen, options, singles, allowed)
    favoured = singles.favoured(scope.allowed)
    log_prior, log_posterior = singles.log_p[:, favoured]
    by_move = favoured[np.argsort(np.exp(log_posterior) * (log_prior - log_posterior), kind="stable")]
    moved = list(dict.fromkeys(items.variables[group] for group in items.groups[by_move]))
    some = _as_many_as_fit(case, moved)

    found: list[Explanation] = []
    lower: list[Explanation] = []
    statistics, together = Statistics(), "only one at a time"
    if some is not None:
        found, lower, solution = with_enough_range(
            lambda logs: _search(case, Problem(case, some, logs), singles, scope, options)
        )
        statistics = solution.statistics
        together = f"together only the {len(some.variables)} that the evidence moves most"
    likely = favoured[log_posterior >= scope.log_floor - _LOG_POSTERIOR_SLACK]
    found = _by_factor([*found, *_alone(case, singles, likely)])
    notes = [*scope.notes] if case.observations else [_NOTHING_OBSERVED]
    if items.variables:
        targets = counted(len(items.variables), "target")
        notes.append(f"The {targets} would pass the memory limit, so the search took {together}.")
    notes += [sampling_note(errors)] if (errors := prior.errors | posterior.errors) else []
    is_void = not (items.variables and case.observations)
    return Answer(
        explanations=_ranked(case, singles, scope, options, _unrelated([], found, options.k), lower),
        singles=singles,
        scope=scope,
        optimal=is_void or bool(scope.leading),
        log_upper_bound=0.0 if is_void else math.inf,
        log_evidence=posterior.log_evidence,
        statistics=statistics,
        notes=tuple(notes),
        is_partial=not is_void,
    )


def _as_many_as_fit(case: Case, variables: list[int]) -> Items | None:
    fitting = None
    for count in dict.fromkeys(min(count, len(variables)) for count in _SOME_TARGETS):
        if count < 2 or not case.circuits_are_quick(items := case.items(variables[:count]), with_prior=True):
            break
        fitting = items
    return fitting


def _ranked(
    case: Case,
    singles: Singles,
    scope: Scope,
    options: Options,
    found: Sequence[Explanation],
    lower: Sequence[Explanation],
) -> tuple[Explanation, ...]:
    """The certain, the best that is plausible, and then alternatives, which an automatic floor spares."""
    ranked = list(_alone(case, singles, scope.leading))
    if not (is_auto(options.min_posterior) and found):
        return (*ranked, *found)[: options.k]
    favoured = singles.favoured(scope.allowed)
    likeliest = list(
        _alone(
            case, singles, favoured[np.argsort(-singles.log_p[1, favoured], kind="stable")][: 2 * options.k]
        )
    )
    least = math.exp(scope.log_floor) * _LOWER_FLOOR
    others = _by_factor([*found[1:], *lower, *(each for each in likeliest if each.posterior >= least)])
    return tuple(_unrelated(ranked, [found[0], *others, *likeliest], options.k))


def _by_factor(explanations: Iterable[Explanation]) -> list[Explanation]:
    return sorted(explanations, key=lambda each: -round(each.log_bayes_factor / TIE))


def _unrelated(kept: Sequence[Explanation], offered: Iterable[Explanation], k: int) -> list[Explanation]:
    """Add explanations until there are `k`, but none that contains another or is part of one."""
    kept = list(kept)
    for each in offered:
        if len(kept) == k:
            break
        own = each.assignment.items()
        if not any(own <= other.assignment.items() or own >= other.assignment.items() for other in kept):
            kept.append(each)
    return kept


def _alone(case: Case, singles: Singles, items: Iterable[int]) -> Iterable[Explanation]:
    for item in items:
        yield _explanation(
            case, singles, [item], singles.log_factor.item(item), *singles.log_p[:, item].tolist()
        )


def _explanation(
    case: Case, singles: Singles, entry: Iterable[int], score: float, log_prior: float, log_posterior: float
) -> Explanation:
    states, log_posterior = singles.named(case.network, entry), 0.0 if score == math.inf else log_posterior
    return Explanation(
        states, score, in_words(case.network, states), min(log_prior, 0.0), min(log_posterior, 0.0)
    )
