"""`Sensitivity`, the result of `sensitivity`, and its entries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from hornbeam.checks import probability
from hornbeam.decisions.sensitivity.curves import Curves
from hornbeam.decisions.sensitivity.limits import ODDS_FACTOR, Limit, LimitSearch, logit, with_odds_times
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

_N_OTHERS_TRIED = 8
_MAX_CHANGE_TRIED = 20.0  # in log odds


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

    def _nearest_limit(self) -> tuple[float, Limit | None]:
        """The limit that takes the least change of the log odds, after the size of that change."""
        limits = filter(None, (self.lower, self.upper))
        changes = [(abs(logit(limit.beyond) - logit(self.value)), limit) for limit in limits]
        return min(changes, key=lambda pair: pair[0], default=(math.inf, None))

    def _limit(self, end: float) -> Limit | None:
        known, key = self._result._limits, (self._index, end)
        if key not in known:
            weight_at = partial(self._result._curves.weight_at, self._index)
            known[key] = self._result._search.limit(self.network_with, weight_at, self.value, end)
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
    _search: LimitSearch
    _k: int
    _seeks_limits: bool | Literal["auto"]
    _notes: tuple[str, ...]
    _limits: dict[tuple[int, float], Limit | None] = field(default_factory=dict)

    @property
    def evidence(self) -> dict[str, Any]:
        """For each observed variable: a state, a list of states, or a likelihood for each state."""
        return label_evidence(self.network, self._search.case.observations)

    @property
    def probability(self) -> float:
        """The probability of `of` given the evidence, which is what the slopes are of."""
        return self._curves.probability

    @property
    def answer(self) -> dict[str, str]:
        """The states of `explain`'s answer, which is what the limits are of. Empty if it names no fault."""
        return self._search.answer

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
        gates = [is_logic_gate(self._search.case, block.variable) for block in self._curves.blocks]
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
        """The entries whose limits the text gives, and notes on those limits."""
        shown, search = self._shown, self._search
        if not (shown and self.evidence and self._seeks_limits):
            return [], []
        try:
            limited = shown[: search.n_affordable()] if self._seeks_limits == "auto" else shown
            nearest = min((entry._nearest_limit()[0] for entry in limited), default=math.inf)
            if len(limited) == len(shown):
                limited = [*limited, *self._sooner_than(nearest)]
        except InputError as error:
            return [], [f"The limits of these entries were not found, since `explain` refuses. {error}"]
        notes = []
        if len(limited) < len(shown):
            notes.append(
                f"The limits of {len(shown) - len(limited)} of these entries were not sought, since that "
                "would be slow. Name the targets, or pass limits=True (--limits)."
            )
        if limited and not search.found.optimal:
            notes.append("The answer is the best that `explain` finds, and is not proven.")
        return limited, notes

    def _sooner_than(self, change: float) -> list[TableEntry]:
        """The entry that is not shown, if any, that changes the answer with less change of its log odds.

        The shown entries are chosen for `of`, but the answer has its own states and a rival.
        """
        sways, found = self._search.sways() * ~self._is_complement * ~self._is_logic, []
        sways[[entry._index for entry in self._shown]] = 0
        for index in np.argsort(-sways, kind="stable")[:_N_OTHERS_TRIED].tolist():
            if not sways[index]:
                break
            entry, factor = self._entry(index), math.exp(min(change, _MAX_CHANGE_TRIED))
            ends = (entry.network_with(with_odds_times(entry.value, each)) for each in (1 / factor, factor))
            may_be_sooner = any(self._search.answer_on(each) != self.answer for each in ends)
            if may_be_sooner and entry._nearest_limit()[0] < change:
                found, change = [entry], entry._nearest_limit()[0]
        return found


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
