"""What the options come to on one case: which states may explain it, and how probable an answer must be."""

import math
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.inference.arithmetic import log_of
from hornbeam.mre.faults import Faults
from hornbeam.mre.question import Question
from hornbeam.mre.single_states import Mask, SingleStates
from hornbeam.network.evidence import marks_only_usual_states
from hornbeam.search.scorer import TIE

Basis = Literal["faults", "unusual", "all"]

PLAUSIBLE = 1 / 3  # Raising the posterior floor makes answers true more often up to here, and hardly beyond.
LIKELY = 0.1  # An explanation with a lower posterior counts as improbable.
MIN_TELLING_FACTOR = 1.2  # A lower Bayes factor says next to nothing.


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
    is_fault = faults.among(singles.items)
    basis: Basis = "all"
    assumption = None
    if options.faults_only is not False:
        basis, allowed = "faults", allowed & is_fault
        if faults.are_assumed:
            basis, assumption = "unusual", _assumption(question)

    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    implied = np.flatnonzero(allowed & (singles.log_factor == np.inf)).tolist()
    implied.sort(key=lambda item: round(singles.log_p.item(0, item) / TIE))
    certain = [] if options.skip_implied else implied

    if is_auto(options.min_posterior):
        log_floor = _automatic_log_floor(singles, allowed)
        certain = [item for item in certain if is_fault[item]]
    else:
        log_floor = float(log_of(options.min_posterior))
    return Candidates(allowed, basis, implied, certain[: options.k], log_floor, assumption)


def _automatic_log_floor(singles: SingleStates, allowed: Mask) -> float:
    """The floor is PLAUSIBLE, or the posterior of the likeliest favoured state if that is less.

    Likely states with a telling factor are preferred. Otherwise a common state that the evidence hardly
    moves could shut out one that the evidence points to.
    """
    favoured = singles.favoured(allowed)
    log_posteriors = singles.log_p[1, favoured]
    is_telling = singles.log_factor[favoured] >= math.log(MIN_TELLING_FACTOR)
    preferred = log_posteriors[is_telling & (log_posteriors >= math.log(LIKELY))]
    return min(math.log(PLAUSIBLE), max(preferred if len(preferred) else log_posteriors, default=0.0))


def _assumption(question: Question) -> str:
    network = question.case.network
    usual = "any state but the usual one counts as unusual, which need not be a fault"
    if question.chosen is None and not network.targets:
        which = "" if marks_only_usual_states(network) else " that has a child"
        return (
            f"The network marks no faults, so for every variable{which}, {usual}. "
            "Name the possible causes as targets for a sharper answer."
        )
    return f"Where a target has no marked fault, {usual}."
