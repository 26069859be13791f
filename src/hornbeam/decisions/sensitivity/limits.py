"""How far one entry may move before `explain` gives another answer.

That answer depends on Bayes factors, a floor on the posterior and the probability of no fault, so no one
curve decides it. The limits are therefore found by asking `explain` itself, on the changed network: in
growing steps, and then by bisection. The entry's curve says which steps move too little to be worth asking.
An answer that comes and goes between two steps is not seen.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.decisions.sensitivity.curves import curves_of
from hornbeam.errors import ImpossibleError
from hornbeam.inference.cache import share_plans
from hornbeam.inference.case import Case
from hornbeam.inference.tables import table_bytes
from hornbeam.jit.simd import Floats
from hornbeam.mre.api import explain
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import label_evidence, resolve_assignment
from hornbeam.network.model import Network

ODDS_FACTOR = 2  # How wrong each entry is supposed to be, in the text and by default in the tornado plot.

# The search steps away from an entry's value by these factors of its odds, and then to 0 or 1.
_STEPS = (1.12, 1.3, 1.6, 2, 2.7, 4, 6, 10, 20, 50, 300, 1e4)
_ALMOST_0 = 1e-9
# It also stops at these values, since a small entry's last steps would pass over most of the range.
_STOPS = (_ALMOST_0, 1e-4, 0.01, 0.1, 0.3, 0.5)
_LEAST_MOVE = 0.05  # A step is skipped if no probability can have moved so far since the last one.
# Work is counted in bytes of tables, never in seconds, so that the text is the same on every machine.
_MAX_WORK = 8e7  # for one run of `explain`, times the number of entries. That takes a few seconds in all.
_WORK_PER_STEP = 2e4  # of each variable, and each step of the search


@dataclass(frozen=True)
class Limit:
    """Where the answer changes as one entry moves one way.

    Attributes:
        value: The furthest value, to three digits, at which `explain` still gives the same answer.
        beyond: The next such value, at which it does not.
        answer: The answer there, as `{name: state}`. It is empty if `explain` names no fault, and None if the
            evidence is impossible.
    """

    value: float
    beyond: float
    answer: dict[str, str] | None

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return dict(vars(self))


class LimitSearch:
    """The answer of `explain` to one case, on its own network and on networks with one entry changed."""

    def __init__(self, case: Case, options: dict[str, Any]) -> None:
        self.case, self._options = case, options
        self._evidence = label_evidence(case.network, case.observations)

    @cached_property
    def found(self) -> Explanations:
        return explain(self.case.network, self._evidence, **self._options)

    @property
    def answer(self) -> dict[str, str]:
        return _states_of(self.found)

    def n_affordable(self) -> int:
        """How many entries can have their limits found in a few seconds."""
        n_variables, search = len(self.case.network), self.found.statistics
        n_steps = n_variables + search.expanded + search.proof_nodes
        return int(_MAX_WORK // (table_bytes(self.case, range(n_variables)) + _WORK_PER_STEP * n_steps))

    def sways(self) -> Floats:
        """For every entry, how far doubling its odds moves the log odds of the answer and of its rival."""
        suspects = ({each.variable: each.state} for each in self.found.suspects)
        rival = next((each for each in suspects if not each.items() <= self.answer.items()), {})
        moves = []
        for states in self.answer, rival:
            event = {
                variable: np.arange(len(self.case.network.nodes[variable].states)) == state
                for variable, state in resolve_assignment(self.case.network, states, "answer").items()
                if not self.case.is_known(variable)
            }
            curves = curves_of(self.case, event)
            low, high = (
                curves.probabilities_at(slice(None), with_odds_times(curves.values, factor))
                for factor in (1 / ODDS_FACTOR, ODDS_FACTOR)
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                moves.append(np.nan_to_num(np.log(high / low * (1 - low) / (1 - high)), posinf=0, neginf=0))
        return abs(moves[0]) + abs(moves[1])

    def limit(
        self,
        network_with: Callable[[float], Network],
        weight_at: Callable[[float], float],
        start: float,
        end: float,
    ) -> Limit | None:
        """The first change of the answer as an entry goes from `start` to `end`, which is 0 or 1."""
        answer, inside = self.answer, start
        for outside in _steps(start, end, weight_at):
            if (other := self.answer_on(network_with(outside))) != answer:
                break
            inside = outside
        else:
            return None
        while (middle := _between(inside, outside)) is not None:
            if (found := self.answer_on(network_with(middle))) == answer:
                inside = middle
            else:
                outside, other = middle, found
        return Limit(inside, outside, other)

    def answer_on(self, changed: Network) -> dict[str, str] | None:
        share_plans(changed, like=self.case.network)
        try:
            return _states_of(explain(changed, self._evidence, **self._options))
        except ImpossibleError:
            return None


def _states_of(found: Explanations) -> dict[str, str]:
    return {} if found.answer is None else found.answer.assignment


def with_odds_times(value: Any, factor: float) -> Any:
    """Multiply the odds of a probability, or of each in an array."""
    return value * factor / (value * factor + (1 - value))


def _steps(start: float, end: float, weight_at: Callable[[float], float]) -> Iterator[float]:
    """Values on the way to `end`. No prior moves further than the entry, nor a posterior than its weight."""
    near = [to_three_digits(with_odds_times(start, step if end else 1 / step)) for step in _STEPS]
    last = start
    for value in sorted({*near, *_STOPS, *(1 - stop for stop in _STOPS)} - {end}, reverse=not end):
        is_ahead = value > last if end else value < last
        if is_ahead and max(abs(value - last), abs(weight_at(value) - weight_at(last))) >= _LEAST_MOVE:
            last = value
            yield value
    if start != end:
        yield end


def _between(first: float, second: float) -> float | None:
    """A value of three digits about halfway in log odds, or None if none lies between the two."""
    low, high = sorted((first, second))
    if low == 0 or high == 1:
        middle = _ALMOST_0 if low == 0 else 1 - _ALMOST_0
    else:
        middle = to_three_digits(with_odds_times(low, math.exp((logit(high) - logit(low)) / 2)))
    return middle if low < middle < high else None


def logit(value: float) -> float:
    return math.inf if value == 1 else -math.inf if value == 0 else math.log(value) - math.log1p(-value)


def to_three_digits(value: float) -> float:
    """Keep three digits of a probability or, if it is over a half, of its complement."""
    return float(f"{value:.3g}") if value <= 0.5 else round(1 - to_three_digits(1 - value), 15)
