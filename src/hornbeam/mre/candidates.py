"""Resolve the "auto" options for one case: which states may explain it, and the floor on the posterior."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.inference.arithmetic import log_of
from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals
from hornbeam.jit.simd import Floats
from hornbeam.mre.causes import causes_among
from hornbeam.mre.faults import Faults, fault_states
from hornbeam.mre.question import Question
from hornbeam.mre.single_states import Mask, SingleStates
from hornbeam.search.scorer import TIE

Basis = Literal["faults", "unusual", "all"]

PLAUSIBLE = 1 / 3  # Raising the posterior floor makes answers true more often up to here, and hardly beyond.
LIKELY = 0.1  # An explanation with a lower posterior counts as improbable.
MIN_INFORMATIVE_FACTOR = 1.2  # A lower Bayes factor says next to nothing.
SUBSTANTIAL_FACTOR = 3  # Below it, one more observation could overturn an explanation.


class Candidates(NamedTuple):
    """The items that explanations may hold, and the posterior floor."""

    allowed: Mask
    basis: Basis
    implied: list[int]  # the allowed items that are certain, least expected first
    certain: list[int]  # those of the implied items that rank as explanations
    log_floor: float
    assumption: str | None  # a note on which states were taken for faults, if nobody said


def choose_candidates(question: Question, faults: Faults, singles: SingleStates, allowed: Mask) -> Candidates:
    """Narrow the allowed items to the faults, and set the floor, where the options say "auto"."""
    options = question.options
    is_fault = faults.is_fault
    basis: Basis = "all"
    assumption = None
    if options.faults_only is not False:
        basis, allowed = "faults", allowed & is_fault
        if faults.are_assumed:
            basis, assumption = "unusual", _assumption(question)
        if faults.confirmed:
            least = math.log(MIN_INFORMATIVE_FACTOR)
            allowed = allowed & (
                _log_factors_given(question.case, singles, faults.confirmed, allowed) >= least
            )
        elif question.is_unmarked() and question.case.observations:
            allowed = _causes(question, singles, allowed)

    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    implied = (allowed & (singles.log_factor == np.inf)).nonzero()[0].tolist()
    implied.sort(key=lambda item: round(singles.log_p.item(0, item) / TIE))
    certain = [] if options.skip_implied else implied

    if is_auto(options.min_posterior):
        log_floor = _automatic_log_floor(singles, allowed, question.is_unmarked())
        certain = [item for item in certain if is_fault[item]]
    else:
        log_floor = math.log(floor) if (floor := float(options.min_posterior)) else -math.inf
    return Candidates(allowed, basis, implied, certain[: options.k], log_floor, assumption)


def _causes(question: Question, singles: SingleStates, unusual: Mask) -> Mask:
    """The unusual states that cause the unusual findings, or if there are none of those, any findings."""
    case = question.case
    roots = observed_roots(question)
    usual = usual_findings(question)
    if len(usual) == len(case.observations):
        usual = []
    causes = causes_among(case, singles, unusual, case.without(usual).observations)
    causes &= singles.log_factor > TIE
    # A state that only the usual findings favour, such as the absence of a risk, explains nothing.
    log_factors = _log_factors_given(case, singles, [*usual, *roots], causes)
    informative = causes & (log_factors >= math.log(MIN_INFORMATIVE_FACTOR))
    return informative if roots or informative.any() else causes & (log_factors > TIE)


def usual_findings(question: Question) -> list[int]:
    """The observed variables whose evidence points to a usual state."""
    case = question.case
    return [
        variable
        for variable, is_unusual in fault_states(question, case.observations).items()
        if not is_unusual[case.likelihood(variable).argmax()]
    ]


def observed_roots(question: Question) -> dict[int, int]:
    """The unusual states that were observed, of the variables that have no parents."""
    case = question.case
    roots = {
        v: seen
        for v, seen in case.observations.items()
        if isinstance(seen, int) and not case.graph.parents[v]
    }
    return {v: roots[v] for v, is_unusual in fault_states(question, roots).items() if is_unusual[roots[v]]}


def _log_factors_given(case: Case, singles: SingleStates, given: Collection[int], wanted: Mask) -> Floats:
    """The log factors that the other evidence gives the wanted items, once some observations are known."""
    if not given:
        return singles.log_factor
    items, variables = singles.items, singles.variables_among(wanted)
    before = marginals(case.without(case.observations.keys() - set(given)), variables).probabilities
    log_before = np.zeros(len(items))
    for variable in variables:
        log_before[items.span(variable)] = log_of(before[variable])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.stack([log_before, singles.log_p[1]]).clip(max=0)
        before_odds, after_odds = logs - np.log(-np.expm1(logs))
        # A state that is certain stays, even where the known observations are what make it so.
        return np.where(singles.log_factor == np.inf, np.inf, after_odds - before_odds)


def _automatic_log_floor(singles: SingleStates, allowed: Mask, is_unmarked: bool) -> float:
    """The floor is PLAUSIBLE, or the posterior of the likeliest favoured state if that is less.

    Likely states with an informative factor are preferred. Otherwise a common state that the evidence hardly
    moves could shut out one that the evidence points to. Without marks or targets a cause may be a mere
    setting, such as a heavy load, so there a substantial factor is sought first.
    """
    favoured = singles.favoured(allowed)
    log_posteriors = singles.log_p[1, favoured]
    for least in (SUBSTANTIAL_FACTOR, MIN_INFORMATIVE_FACTOR) if is_unmarked else (MIN_INFORMATIVE_FACTOR,):
        is_preferred = (singles.log_factor[favoured] >= math.log(least)) & (
            log_posteriors >= math.log(LIKELY)
        )
        if is_preferred.any():
            log_posteriors = log_posteriors[is_preferred]
            break
    return min(math.log(PLAUSIBLE), max(log_posteriors, default=0.0))


def _assumption(question: Question) -> str:
    usual = "any state but the usual one counts as unusual, which need not be a fault"
    if question.is_unmarked():
        return (
            "The network marks no faults, so the causes are taken to be the unusual states that their own "
            "parents do not account for. Name the possible causes as targets for a sharper answer."
        )
    if question.guesses_targets():
        return (
            f"The network marks no faults, so for every variable, {usual}. "
            "Name the possible causes as targets for a sharper answer."
        )
    return f"Where a target has no marked fault, {usual}."
