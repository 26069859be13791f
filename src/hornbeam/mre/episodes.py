"""The faults to name in an unrolled network: one state for each episode in which a part was probably faulty.

An episode is a run of steps with one fault. The highest Bayes factor does not find them: it names only the
strongest of several failures, it names one episode at several of its steps, and it passes over a failure that
was to be expected after so many steps.
"""

import math
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.engines import Engine, Query, choose_engine
from hornbeam.inference.events import log_masses_for_and_against, log_masses_of
from hornbeam.mre.candidates import PLAUSIBLE
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import resolve_assignment
from hornbeam.network.histories import histories_of, never_leaves
from hornbeam.network.labels import in_words
from hornbeam.network.model import Network, variable_index


def episode_states(
    case: Case, suspects: Sequence[Suspect], preferred: Collection[tuple[str, str]]
) -> dict[str, str]:
    """A state for each episode that is more likely than not, or holds a `preferred` state; likeliest first.

    `suspects` come likeliest first. A state that those before it explain away is left out.
    """
    totals: dict[str, float] = {}
    for each in suspects:
        totals[each.variable] = totals.get(each.variable, 0) + each.posterior
    states: dict[str, str] = {}
    for episode in _episodes(case.network, [each for each in suspects if each.posterior >= PLAUSIBLE]):
        chosen = next((each for each in episode if (each.variable, each.state) in preferred), None)
        if chosen or totals[episode[0].variable] > 0.5:
            chosen = chosen or episode[0]
            states.setdefault(chosen.variable, chosen.state)
    return states if all(pair in preferred for pair in states.items()) else _compatible(case, states)


def lasting_among(
    network: Network, suspects: Sequence[Suspect], also: Collection[tuple[str, str]]
) -> list[Suspect]:
    """The suspects whose state, once it has begun, never ends; and `also` some others."""
    histories = histories_of(network)

    @cache
    def lasts(first: int, state: str) -> bool:
        return never_leaves(network, histories[first].variables, [state])

    return [
        each
        for each in suspects
        if (each.variable, each.state) in also
        or (
            (history := histories.get(variable_index(network, each.variable)))
            and lasts(history.variables[0], each.state)
        )
    ]


def one_for_each_part(network: Network, suspects: Sequence[Suspect]) -> list[Suspect]:
    """The first suspect of each history and state, so that one part's steps do not crowd out the others."""
    first: dict[tuple[int, str], Suspect] = {}
    for each in suspects:
        variable = variable_index(network, each.variable)
        history = histories_of(network).get(variable)
        first.setdefault((history.variables[0] if history else variable, each.state), each)
    return list(first.values())


def explanation_of(case: Case, states: dict[str, str]) -> Explanation:
    """Some unobserved states as an explanation, whatever its Bayes factor."""
    event = resolve_assignment(case.network, states, "explanation")
    before, after = (log_masses_for_and_against(each, event, {}) for each in (case.without_evidence(), case))
    is_given = before[1] == -math.inf
    log_factor = 0.0 if is_given else float((after[0] - after[1]) - (before[0] - before[1]))
    log_prior, log_posterior = (float(each[0] - np.logaddexp(*each)) for each in (before, after))
    return Explanation(states, log_factor, in_words(case.network, states), log_prior, log_posterior)


def _episodes(network: Network, suspects: Sequence[Suspect]) -> list[list[Suspect]]:
    """Group the suspects that have one state at successive steps, or a lasting fault at any."""
    pairs = [(variable_index(network, each.variable), each.state) for each in suspects]
    starts = {pair: pair for pair in pairs}
    histories = histories_of(network)
    parts = {(histories[v].variables[0], state) for v, state in pairs if v in histories}
    for first, state in parts:
        history, start = histories[first], None
        for variable in history.variables:
            if (variable, state) in starts:
                start = starts[variable, state] = start or (variable, state)
            elif not history.has_lasting_faults:
                start = None
    episodes: dict[tuple[int, str], list[Suspect]] = {}
    for pair, each in zip(pairs, suspects, strict=True):
        episodes.setdefault(starts[pair], []).append(each)
    return list(episodes.values())


def _compatible(case: Case, states: dict[str, str]) -> dict[str, str]:
    """The states that stay plausible given those kept before them."""
    event = resolve_assignment(case.network, states, "explanation")
    unknown = [variable for variable in event if not case.is_known(variable)]
    if len(unknown) < 2 or choose_engine(Query.EVENTS, case, unknown) is not Engine.CIRCUIT:
        return states
    items, dropped = case.items(unknown), set()
    kept = np.ones(len(items))
    for name in states:
        if (variable := variable_index(case.network, name)) in unknown:
            joined = kept * items.indicators([items.entry({variable: event[variable]})])[0]
            without, together = log_masses_of(case, items, np.array([kept, joined]))[:, -1]
            if together - without >= math.log(PLAUSIBLE):
                kept = joined
            else:
                dropped.add(name)
    return {name: state for name, state in states.items() if name not in dropped}
