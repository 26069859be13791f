"""What the options come to on one case: which states may explain it, and how probable an answer must be."""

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
from hornbeam.mre.usual_states import declared_faults
from hornbeam.network.labels import in_words
from hornbeam.network.state_names import ABSENCE_WORDS, NORMAL_WORDS
from hornbeam.search.scorer import TIE

Basis = Literal["faults", "unusual", "all"]

PLAUSIBLE = 1 / 3  # Raising the posterior floor makes answers true more often up to here, and hardly beyond.
LIKELY = 0.1  # An explanation with a lower posterior counts as improbable.
MIN_TELLING_FACTOR = 1.2  # A lower Bayes factor says next to nothing.
SUBSTANTIAL_FACTOR = 3  # Below it, one more observation could overturn an explanation.

_MAX_USUAL_NAMED = 3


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
            basis, assumption = "unusual", _assumption(question, faults)
        if faults.confirmed:
            least = math.log(MIN_TELLING_FACTOR)
            allowed = allowed & (
                _log_factors_given(question.case, singles, faults.confirmed, allowed) >= least
            )
        elif question.is_unmarked() and question.case.observations:
            allowed = _causes(question, singles, allowed)

    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    infinite = (allowed & (singles.log_factor == np.inf)).nonzero()[0]
    implied = infinite[np.rint(singles.log_p[0, infinite] / TIE).argsort(kind="stable")].tolist()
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
    telling = causes & (log_factors >= math.log(MIN_TELLING_FACTOR))
    return telling if roots or telling.any() else causes & (log_factors > TIE)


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

    Likely states with a telling factor are preferred. Otherwise a common state that the evidence hardly
    moves could shut out one that the evidence points to. Without marks or targets a cause may be a mere
    setting, such as a heavy load, so there a substantial factor is sought first.
    """
    favoured = singles.favoured(allowed)
    log_posteriors = singles.log_p[1, favoured]
    for least in (SUBSTANTIAL_FACTOR, MIN_TELLING_FACTOR) if is_unmarked else (MIN_TELLING_FACTOR,):
        is_preferred = (singles.log_factor[favoured] >= math.log(least)) & (
            log_posteriors >= math.log(LIKELY)
        )
        if is_preferred.any():
            log_posteriors = log_posteriors[is_preferred]
            break
    return min(math.log(PLAUSIBLE), max(log_posteriors, default=0.0))


def _assumption(question: Question, faults: Faults) -> str:
    network = question.case.network
    usual = "any state but the usual one counts as unusual, which need not be a fault"
    if question.is_unmarked():
        return (
            "The network marks no faults, so the causes are taken to be the unusual states that their own "
            "parents do not account for. Name the possible causes as targets for a sharper answer."
        )
    if question.chosen is None and not network.targets and not network.faults:
        return (
            f"The network marks no faults, so for every variable, {usual}. "
            "Name the possible causes as targets for a sharper answer."
        )
    return f"Where a target has no marked fault, {usual}.{_usual_by_prior(question, faults)}"


def _usual_by_prior(question: Question, faults: Faults) -> str:
    """Name the usual states of targets that may instead be a choice, as among diseases."""
    network, named, usual = question.case.network, question.chosen or {}, {}
    for variable, is_fault in faults.states.items():
        node = network.nodes[variable]
        if len(node.states) > 2 and is_fault.sum() == len(node.states) - 1 and named.get(variable) is None:
            state = node.states[int(is_fault.argmin())]
            if declared_faults(node) is None and state.casefold() not in NORMAL_WORDS | ABSENCE_WORDS:
                usual[node.name] = state
    if not 0 < len(usual) <= _MAX_USUAL_NAMED:
        return ""
    return f" The answer takes {in_words(network, usual)} as usual; to allow it, name the target's states."
