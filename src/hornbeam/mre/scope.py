"""What the options come to on one case: which states may explain, and how probable an answer must be."""

import math
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.checks import is_auto
from hornbeam.inference.case import Case
from hornbeam.inference.circuit import log_of
from hornbeam.mre.faults import Mask, Singles, assumes_faults, faults_among
from hornbeam.mre.methods import Method
from hornbeam.network.evidence import ChosenTargets, marks_only_usual_states
from hornbeam.network.labels import in_words
from hornbeam.search.scorer import TIE

Basis = Literal["faults", "unusual", "all"]

PLAUSIBLE = 1 / 3  # Answers are true more often up to here, and hardly so beyond.
LIKELY = 0.1  # An explanation with a lower posterior counts as improbable.
TELLING = 1.2  # A lower Bayes factor says next to nothing.


class Options(NamedTuple):
    """The options of `explain` that a follow-up question inherits."""

    k: int
    max_size: int | None
    min_posterior: float | str
    method: Method | None
    faults_only: bool | str
    skip_implied: bool
    memory_mb: float


class Scope(NamedTuple):
    allowed: Mask  # for each item
    basis: Basis
    implied: list[int]  # the allowed items that are certain, least expected first
    leading: list[int]  # those of them that rank as explanations
    log_floor: float
    notes: list[str]


def scope_of(case: Case, chosen: ChosenTargets, options: Options, singles: Singles, allowed: Mask) -> Scope:
    # Only a certain explanation has an infinite factor, and then each of its states is certain too. So
    # the infinite factors are single states, and they dominate every explanation that holds them.
    favoured, certain = singles.log_factor > TIE, singles.log_factor == np.inf
    basis: Basis = "faults" if options.faults_only else "all"
    may_lead, notes = allowed, []
    if is_auto(options.faults_only) or is_auto(options.min_posterior):
        may_lead = allowed & faults_among(case.network, chosen, singles)
    if is_auto(options.faults_only):
        if assumes_faults(case.network, chosen, singles.items.variables):
            basis, notes = "unusual", [_assumption(case, chosen)]
        if (may_lead & favoured).any() or not case.observations or np.array_equal(may_lead, allowed):
            allowed = may_lead
        else:
            kind = "unusual state" if basis == "unusual" else "fault"
            basis = "all"
            notes.append(f"The evidence points to no {kind}, so normal states may explain it.")
    implied = sorted(
        np.flatnonzero(allowed & certain).tolist(), key=lambda item: round(singles.log_p.item(0, item) / TIE)
    )
    leading = [] if options.skip_implied else [item for item in implied if may_lead[item]][: options.k]
    log_floor = (
        _automatic_floor(singles, allowed)
        if isinstance(options.min_posterior, str)
        else float(log_of(options.min_posterior))
    )
    return Scope(allowed, basis, implied, leading, log_floor, [*notes, *_observed(case, chosen)])


def _automatic_floor(singles: Singles, allowed: Mask) -> float:
    """A common state that the evidence hardly moves must not shut out a likely one that it points to."""
    favoured = singles.favoured(allowed)
    log_posteriors, is_telling = singles.log_p[1, favoured], singles.log_factor[favoured] >= math.log(TELLING)
    preferred = log_posteriors[is_telling & (log_posteriors >= math.log(LIKELY))]
    return min(math.log(PLAUSIBLE), max(preferred if len(preferred) else log_posteriors, default=0.0))


def _assumption(case: Case, chosen: ChosenTargets) -> str:
    usual = "any state but the usual one counts as unusual, which need not be a fault"
    if chosen is None and not case.network.targets:
        which = "" if marks_only_usual_states(case.network) else " that has a child"
        return (
            f"The network marks no faults, so for every variable{which}, {usual}. "
            "Name the possible causes as targets for a sharper answer."
        )
    return f"Where a target has no marked fault, {usual}."


def _observed(case: Case, chosen: ChosenTargets) -> list[str]:
    """A note on the targets and faults that were observed, which no explanation can name."""
    states, named = {}, chosen or ()
    for variable, state in case.observations.items():
        node = case.network.nodes[variable]
        if (node.faults or variable in named) and isinstance(state, int):
            is_fault = node.role != "observation" and node.states[state] in node.faults
            if is_fault or variable in named:
                states[node.name] = node.states[state]
    return [
        f"The answer is about what is unobserved, so it leaves out {in_words(case.network, states)}."
    ] * bool(states)
