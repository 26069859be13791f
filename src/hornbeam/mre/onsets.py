"""When a state began and ended, in an unrolled network: the unbroken run of steps that it is part of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.display import format_percent
from hornbeam.document import Section, TextTable
from hornbeam.inference.case import Case
from hornbeam.inference.engines import Engine, Query, choose_engine
from hornbeam.inference.events import log_masses_of
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import marginals
from hornbeam.jit.simd import Floats
from hornbeam.network.evidence import resolve_assignment
from hornbeam.network.histories import histories_of, never_leaves
from hornbeam.network.labels import each_in_words, in_words
from hornbeam.network.model import Network, variable_index

_LEVEL = 0.9
_STEPS_PER_PASS = 64
_NEGLIGIBLE = 1e-12
_MAX_IN_A_SENTENCE = 4
_VAGUE = 0.2  # A likeliest step with a lower chance is not worth naming.


@dataclass(frozen=True)
class Onset:
    """When a state of a variable in an unrolled network began, given the evidence and that state.

    Attributes:
        variable: The variable's name, such as "pump[9]".
        state: The state that it has held from its onset to that step.
        step: The likeliest step of onset. The first step stands for any earlier time too.
        probability: The probability of that step.
        interval: The first and last step of the central range that has a probability of at least 90%.
        probabilities: `{step: probability}`.
        until: The likeliest last step of the run, or None if that is the network's last step.
        posterior: The probability that the variable has the state at all.
    """

    variable: str
    state: str
    step: int
    probability: float
    interval: tuple[int, int]
    probabilities: dict[int, float]
    until: int | None
    posterior: float

    def __repr__(self) -> str:
        began = f"began at step {self.step} ({format_percent(self.probability)})"
        ended = "" if self.until is None else f", lasted until step {self.until}"
        return f"{self.variable}={self.state}: {began}{ended}"

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        by_step = {str(step): chance for step, chance in self.probabilities.items()}
        return vars(self) | {"interval": list(self.interval), "probabilities": by_step}


def onsets_of(case: Case, states: Mapping[str, str]) -> list[Onset]:
    """The onset of each state that has a history, unless it goes on from another of them."""
    network, histories = case.network, histories_of(case.network)
    if not (histories and states):
        return []
    given = resolve_assignment(network, states, "explanation")
    variables = (variable_index(network, name) for name in states)
    found = (_onset(case, given, variable) for variable in variables if variable in histories)
    return [onset for onset in found if onset is not None]


def with_onsets(
    network: Network, states: Mapping[str, str], onsets: Sequence[Onset], *, hedged: bool = False
) -> str:
    """Some states in words, each with any onset. Of many, the section of onsets gives the rest.

    If `hedged`, a state that is in doubt also gets its probability.
    """
    known = {(onset.variable, onset.state): onset for onset in onsets}
    if known.keys().isdisjoint(states.items()):
        return in_words(network, states)
    phrases, covered = [], {(name, onset.state) for onset in onsets for name in _run_of(network, onset)}
    for pair, words in zip(states.items(), each_in_words(network, states), strict=True):
        if onset := known.get(pair):
            doubt = (
                f" ({format_percent(onset.posterior)} likely)" if hedged and onset.posterior < _LEVEL else ""
            )
            phrases.append(f"{words}{doubt}, which most likely {_run_in_words(network, onset)}")
        elif pair not in covered:
            phrases.append(words)
    if len(phrases) > _MAX_IN_A_SENTENCE + 1:
        phrases[_MAX_IN_A_SENTENCE:] = [f"{len(phrases) - _MAX_IN_A_SENTENCE:,} more"]
    return "; and ".join(phrases)


def onsets_section(network: Network, onsets: Sequence[Onset]) -> Section:
    header = ["State", "Posterior", "Began at", "Chance", "90% range", "Lasted until"]
    rows = [
        [
            in_words(network, {onset.variable: onset.state}),
            format_percent(onset.posterior),
            _likeliest_time(network, onset),
            format_percent(onset.probability),
            " to ".join(_when(network, onset, step) for step in dict.fromkeys(onset.interval)),
            "the end" if onset.until is None else _when(network, onset, onset.until),
        ]
        for onset in sorted(onsets, key=lambda onset: onset.step)
    ]
    legend = "The times are the likeliest if the state holds. The chance is that it began at just that step."
    return Section("onsets", "When it began", table=TextTable(header, rows, (0, 2, 4, 5)), legend=legend)


def _run_of(network: Network, onset: Onset) -> list[str]:
    """The names of the copies in the likeliest run."""
    history = histories_of(network)[variable_index(network, onset.variable)]
    stop = None if onset.until is None else history.steps.index(onset.until) + 1
    return [network.names[copy] for copy in history.variables[history.steps.index(onset.step) : stop]]


def _run_in_words(network: Network, onset: Onset) -> str:
    began = f"began at {_likeliest_time(network, onset)}"
    if onset.probability < _VAGUE:
        began = "began between " + " and ".join(_when(network, onset, step) for step in onset.interval)
    if onset.until is not None:
        return f"{began} and lasted until {_when(network, onset, onset.until)}"
    variable = variable_index(network, onset.variable)
    history = histories_of(network)[variable]
    is_plain = history.has_lasting_faults or variable == history.variables[-1]
    return began if is_plain else f"{began} and has not ended"


def _when(network: Network, onset: Onset, step: int) -> str:
    """A step by its number, or by the time that its label gives."""
    history = histories_of(network)[variable_index(network, onset.variable)]
    label = network.nodes[history.variables[history.steps.index(step)]].label or ""
    time = label.rpartition("[")[2].removesuffix("]") if label.endswith("]") else str(step)
    return f"step {step}" if time == str(step) else time


def _likeliest_time(network: Network, onset: Onset) -> str:
    words = _when(network, onset, onset.step)
    return f"{words} or before" if onset.step == min(onset.probabilities) else words


def _onset(case: Case, given: Mapping[int, int], variable: int) -> Onset | None:
    """None if the run is that of an earlier variable among those given, or its circuit is too large."""
    network, state = case.network, given[variable]
    history, node = histories_of(network)[variable], network.nodes[variable]
    copies, place, steps = history.variables, history.variables.index(variable), history.steps
    if place and given.get(copies[place - 1]) == state:
        return None
    unknown = [copy for copy in copies if not case.is_known(copy)]
    if never_leaves(network, copies, [node.states[state]]):
        found = marginals(case, copies[: place + 1]).probabilities
        since, last = np.array([found[copy][state] for copy in copies[: place + 1]]), steps[-1]
    elif choose_engine(Query.EVENTS, case, unknown) is Engine.CIRCUIT:
        # With every copy among the items, all the runs of one part share a circuit.
        items = case.items(unknown)
        since = _held_through(case, items, copies[place::-1], state)[::-1]
        onward = _held_through(case, items, copies[place:], state)
        last = steps[place + int(np.diff(onward, append=0.0).argmin())]
    else:
        return None
    chances = np.diff(since, prepend=0.0).clip(min=0)
    if not chances.any():  # The state is less probable than any float.
        return None
    chances /= chances.sum()
    low, high = np.searchsorted(chances.cumsum(), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2]).tolist()
    likeliest = int(chances.argmax())
    return Onset(
        node.name,
        node.states[state],
        steps[likeliest],
        chances.item(likeliest),
        (steps[low], steps[high]),
        dict(zip(steps, chances.tolist(), strict=False)),
        None if last == steps[-1] else last,
        min(since.item(-1), 1.0),
    )


def _held_through(case: Case, items: Items, copies: Sequence[int], state: int) -> Floats:
    """For each copy, the probability that it and all those before it have a state."""
    held, indicators = np.zeros(len(copies)), np.ones(len(items))
    broken = (k for k, v in enumerate(copies) if case.is_known(v) and case.observations[v] != state)
    places = range(next(broken, len(copies)))
    for start in range(0, len(places), _STEPS_PER_PASS):
        some, queries = places[start : start + _STEPS_PER_PASS], [np.ones(len(items))]
        for place in some:
            if not case.is_known(copies[place]):
                indicators = indicators * items.indicators([items.entry({copies[place]: state})])[0]
            queries.append(indicators)
        totals = log_masses_of(case, items, np.array(queries))[:, -1]
        held[some] = np.exp(totals[1:] - totals[0])
        if held[some[-1]] <= _NEGLIGIBLE * held[0]:
            break
    return held
