"""`Sensitivity`, the result of `sensitivity`, and its entries."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from hornbeam.checks import probability
from hornbeam.decisions.sensitivity.curves import Curves
from hornbeam.decisions.sensitivity.limits import ODDS_FACTOR, Limit, LimitSearch, with_odds_times
from hornbeam.decisions.sensitivity.parameters import Block, Kind, with_entry
from hornbeam.decisions.sensitivity.wording import entry_in_words, sensitivity_document
from hornbeam.display import finite_or_none
from hornbeam.document import Document, Result
from hornbeam.errors import InputError
from hornbeam.mre.faults import is_logic_gate
from hornbeam.mre.usual_states import guessed_normal_states
from hornbeam.network.evidence import label_evidence
from hornbeam.network.model import Network
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


@dataclass(frozen=True)
class TableEntry:
    """One number of a network, and how it moves the probability that is studied.

    Attributes:
        variable: The variable in whose table it is.
        state: The state whose probability it is.
        given: `{parent: state}` for its row. A noisy-MAX's effect names one parent, and its leak none.
        kind: "table", or in a noisy-MAX "effect" or "leak".
        value: The number itself.
        slope: The derivative of the studied probability by this number.
    """

    variable: str
    state: str
    given: dict[str, str]
    kind: Kind
    value: float
    slope: float
    _result: "Sensitivity" = field(repr=False, compare=False)
    _index: int = field(repr=False, compare=False)  # among the curves

    @property
    def in_words(self) -> str:
        """The entry as text with the network's labels, such as `P(lights=dim | battery=flat)`."""
        return entry_in_words(self._result.network, self)

    @property
    def lower(self) -> Limit | None:
        """Where the answer first changes as this entry falls, or None if it holds down to 0.

        The first use runs `explain` about ten times, in growing steps and then by bisection.
        """
        return self._limit(0.0)

    @property
    def upper(self) -> Limit | None:
        """Where the answer first changes as this entry rises, or None if it holds up to 1."""
        return self._limit(1.0)

    def probability_at(self, value: float) -> float:
        """The studied probability if this entry had another value. NaN if the evidence is then impossible.

        Args:
            value: From 0 to 1. The result is exact, however far that is.
        """
        return float(self._result._curves.probabilities_at(self._index, probability("value", value)))

    def network_with(self, value: float) -> Network:
        """The network in which this entry has another value, and the rest of its row is scaled to fit.

        Args:
            value: From 0 to 1. If the entry was 1, the other states share the rest evenly.
        """
        curves = self._result._curves
        block, row, state = curves.places[:, self._index].tolist()
        return with_entry(self._result.network, curves.blocks[block], row, state, probability("value", value))

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON, in which a slope that no float holds is None."""
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return fields | {"slope": finite_or_none(self.slope)}

    def _limit(self, end: float, deadline: float = math.inf) -> Limit | None:
        known, key = self._result._limits, (self._index, end)
        if key not in known:
            weight_at = partial(self._result._curves.weight_at, self._index)
            known[key] = self._result._answers.limit(self.network_with, weight_at, self.value, end, deadline)
        return known[key]


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result, Sequence[TableEntry]):
    """The result of `sensitivity`: a sequence of every `TableEntry`, with the largest slope first.

    Attributes:
        network: The network that was asked.
        of: The states whose probability is studied: for each variable a state, or a list of them.
    """

    network: Network
    of: dict[str, Any]
    _curves: Curves
    _answers: LimitSearch
    _k: int
    _time_limit: float | None
    _notes: tuple[str, ...]
    _limits: dict[tuple[int, float], Limit | None] = field(default_factory=dict)

    @property
    def evidence(self) -> dict[str, Any]:
        """For each observed variable: a state, a list of states, or a likelihood for each state."""
        return label_evidence(self.network, self._answers.case.observations)

    @property
    def probability(self) -> float:
        """The probability of `of` given the evidence, which is what the slopes are of."""
        return self._curves.probability

    @property
    def answer(self) -> dict[str, str]:
        """The states of `explain`'s answer, which is what the limits are of. Empty if it names no fault."""
        return self._answers.answer

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats of the slopes, as sentences. Their wording may change."""
        return self._notes

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each entry.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns variable, state, given (as text), kind, value, slope and notes.
        """
        entries = list(self)
        dtypes = {"variable": str, "state": str, "given": str, "kind": str, "value": float, "slope": float}
        columns = {name: [getattr(entry, name) for entry in entries] for name in dtypes}
        columns["given"] = [", ".join(map("=".join, given.items())) for given in columns["given"]]
        return make_frame(columns, backend=backend, dtypes=dtypes, notes=self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON.

        Returns:
            The keys evidence, of, probability, answer, limits, entries and notes. `limits` repeats the
            entries that the text shows, with their `lower` and `upper`. Without any, `answer` is None.
        """
        limited, notes = self._entries_with_limits
        limits = [
            entry.to_dict()
            | {"lower": entry.lower and entry.lower.to_dict(), "upper": entry.upper and entry.upper.to_dict()}
            for entry in limited
        ]
        return {
            "evidence": self.evidence,
            "of": dict(self.of),
            "probability": self.probability,
            "answer": dict(self.answer) if limited else None,
            "limits": limits,
            "entries": [entry.to_dict() for entry in self],
            "notes": [*self.notes, *notes],
        }

    @overload
    def __getitem__(self, index: int) -> TableEntry: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[TableEntry, ...]: ...
    def __getitem__(self, index: int | slice) -> TableEntry | tuple[TableEntry, ...]:
        if isinstance(index, slice):
            return tuple(map(self._entry, self._order[index].tolist()))
        return self._entry(self._order[index].item())

    def __len__(self) -> int:
        return len(self._curves.values)

    def _document(self, *, in_full: bool) -> Document:
        return sensitivity_document(self)

    def _entry(self, index: int) -> TableEntry:
        """Entries are made on demand, since a large network has half a million."""
        curves, nodes = self._curves, self.network.nodes
        number, row, state = curves.places[:, index].tolist()
        block, given = curves.blocks[number], []
        for parent in reversed(block.given):
            row, place = divmod(row, len(nodes[parent].states))
            given.append((nodes[parent].name, nodes[parent].states[place]))
        node, value, slope = nodes[block.variable], curves.values.item(index), curves.slopes.item(index)
        return TableEntry(
            node.name, node.states[state], dict(given[::-1]), block.kind, value, slope, self, index
        )

    @cached_property
    def _is_complement(self) -> NDArray[np.bool_]:
        """Whether each entry only repeats the other one in a row with two possible states."""
        named, complements = self.evidence | self.of, [np.empty(0, np.bool_)]
        for block in self._curves.blocks:
            node, rows = self.network.nodes[block.variable], block.rows[block.free_rows()]
            is_possible = (rows > 0) | (len(node.states) == 2)
            ranks = np.where(is_possible, _ranks(self.network, block, named.get(node.name)), -1)
            is_last = ranks == ranks.max(axis=1, keepdims=True)
            complements.append((is_last & (is_possible.sum(axis=1, keepdims=True) == 2)).ravel())
        return np.concatenate(complements)

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.lexsort((self._is_complement, -abs(self._curves.slopes)))

    @cached_property
    def _is_logic(self) -> NDArray[np.bool_]:
        """Whether each entry is of a variable whose parents settle its state, so that it is no estimate."""
        gates = [is_logic_gate(self._answers.case, block.variable) for block in self._curves.blocks]
        return np.array(gates, np.bool_)[self._curves.places[0]]

    @cached_property
    def _worth_showing(self) -> NDArray[np.intp]:
        """The entries that are worth showing, in order."""
        is_worth_showing = (self._curves.slopes != 0) & ~self._is_complement & ~self._is_logic
        return self._order[is_worth_showing[self._order]]

    @cached_property
    def _shown(self) -> list[TableEntry]:
        """The steepest entries and those with the widest bars, chosen in turn and listed by slope.

        By slope alone, tiny leaks would crowd out the larger entries that a wrong guess moves further.
        """
        steepest = self._worth_showing[: self._k].tolist()
        widest = [entry._index for entry, _, _ in self._widest(self._k, ODDS_FACTOR)]
        in_turn = dict.fromkeys(i for pair in zip_longest(steepest, widest) for i in pair if i is not None)
        is_shown = np.isin(self._worth_showing, list(in_turn)[: self._k])
        return list(map(self._entry, self._worth_showing[is_shown].tolist()))

    def _widest(self, count: int, factor: float) -> list[tuple[TableEntry, float, float]]:
        """The entries that matter most if their odds are out by a factor, with the probability each way."""
        curves, indices = self._curves, self._worth_showing
        indices = indices[(curves.values[indices] > 0) & (curves.values[indices] < 1)]
        lowered, raised = (
            curves.probabilities_at(indices, with_odds_times(curves.values[indices], each))
            for each in (1 / factor, factor)
        )
        widths = abs(raised - lowered)
        return [
            (self._entry(indices.item(place)), lowered.item(place), raised.item(place))
            for place in np.argsort(-widths, kind="stable")[:count].tolist()
            if widths[place] > 0
        ]

    @cached_property
    def _entries_with_limits(self) -> tuple[list[TableEntry], list[str]]:
        """The shown entries whose limits were found within the time limit, and notes on those limits."""
        shown, limited = self._shown, list[TableEntry]()
        if not (shown and self.evidence) or self._time_limit == 0:
            return [], []
        notes = []
        try:
            if not self._answers.found.optimal:
                notes.append("The answer is the best that `explain` finds, and is not proven.")
            deadline = time.thread_time() + (self._time_limit or math.inf)
            for entry in shown:
                for end in 0.0, 1.0:
                    entry._limit(end, deadline)
                limited.append(entry)
        except TimeoutError:
            advice = "Name the targets, or raise time_limit (--time-limit)."
            cause = f"time ran out after {self._time_limit:g} s. {advice}"
        except InputError as error:
            cause = f"`explain` refuses. {error}"
        else:
            return limited, notes
        missing = f"The limits of {len(shown) - len(limited)} of these entries were not found, since {cause}"
        return limited, [missing, *notes] if limited else [missing]


def _ranks(network: Network, block: Block, named: Any) -> NDArray[np.intp]:
    """Rank the states, to choose which entry of a two-state row to show.

    First comes one that is active in a noisy-MAX, or else studied or observed, or else not normal, or else
    rarer in a root.
    """
    node, is_normal = network.nodes[block.variable], guessed_normal_states(network, block.variable)

    def key(place: int) -> tuple[Any, ...]:
        prior = 0 if node.parents else block.rows[0, place]
        return place == block.absent, node.states[place] != named, is_normal[place], prior

    return np.argsort(sorted(range(len(node.states)), key=key))
