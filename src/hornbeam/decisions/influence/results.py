"""`Strategy`, the result of `decide`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from hornbeam.decisions.influence.elimination import StrongElimination
from hornbeam.decisions.influence.policies import Policy, policies_of
from hornbeam.decisions.influence.wording import strategy_document
from hornbeam.display import first_few
from hornbeam.document import Document, Result
from hornbeam.errors import LimitError
from hornbeam.network.decision_nodes import arcs_into
from hornbeam.network.model import Network
from hornbeam.progress import progress
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class _Information(NamedTuple):
    values: dict[str, float]
    before: dict[str, str]
    too_large: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Strategy(Result):
    """The result of `decide`: a policy for each decision, and what following them is worth.

    Attributes:
        expected_utility: The expected utility of following the policies, given the evidence.
        network: The influence diagram.
        evidence: The observations, and the decisions that were given, by name.
    """

    expected_utility: float
    network: Network
    evidence: dict[str, Any]
    _elimination: StrongElimination

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """The `Policy` of each decision that was not given, in the order in which they are made."""
        return policies_of(self._elimination)

    @property
    def value_of_information(self) -> dict[str, float]:
        """What learning each variable first would add to the expected utility, largest first.

        A variable that depends on a decision is learnt right after it, unless that is the last one.
        """
        return self._information.values

    @property
    def learnt_before(self) -> dict[str, str]:
        """For each variable in `value_of_information`, the first decision that would know it."""
        return self._information.before

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats, as sentences. Their wording may change."""
        notes = self._memory_notes()
        if names := self._information.too_large:
            notes.append(
                f"Left out the worth of learning {first_few(names)}, which would pass the memory limit."
            )
        return tuple(notes)

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each choice, in each situation of each decision.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns decision, situation, probability, choice, expected_utility, is_best and notes.
        """
        rows = [
            (name, given, each.probability, choice, value, choice in each.choices)
            for name, policy in self.policies.items()
            for each in policy.situations
            for given in [", ".join(f"{variable}={state}" for variable, state in each.given.items())]
            for choice, value in each.expected_utilities.items()
        ]
        dtypes = {"decision": str, "situation": str, "probability": float, "choice": str}
        dtypes |= {"expected_utility": float, "is_best": bool}
        columns = {name: [row[place] for row in rows] for place, name in enumerate(dtypes)}
        return make_frame(columns, backend=backend, dtypes=dtypes, notes=self._memory_notes())

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON.

        Returns:
            The keys evidence, expected_utility, policies, value_of_information, learnt_before and notes.
        """
        return {
            "evidence": self.evidence,
            "expected_utility": self.expected_utility,
            "policies": {name: policy.to_dict() for name, policy in self.policies.items()},
            "value_of_information": dict(self.value_of_information),
            "learnt_before": dict(self.learnt_before),
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        return strategy_document(self, in_full=in_full)

    def _memory_notes(self) -> list[str]:
        """The caveats of the policies, which unlike the worth of information take no further solving."""
        notes = []
        for name, policy in self.policies.items():
            if recalled := [
                repr(each) for each in policy.depends_on if each not in arcs_into(self.network[name])
            ]:
                notes.append(
                    f"The policy for {name!r} remembers {first_few(recalled)}, although no arc says that it "
                    "is known then."
                )
        return notes

    @cached_property
    def _information(self) -> _Information:
        """Solve the diagram again for each variable that could change a choice, if it were known sooner."""
        diagram, names = self._elimination.diagram, self.network.names
        earliest, values, too_large = diagram.earliest_timing(), {}, []
        rounding = diagram.rounding(self.expected_utility)
        with progress("Valuing information", len(earliest)) as advance:
            for variable, place in earliest.items():
                timing = diagram.requisite(diagram.timing | {variable: place})
                try:
                    is_new = timing != self._elimination.timing
                    solved = StrongElimination(diagram, timing) if is_new else self._elimination
                except LimitError:
                    too_large.append(repr(names[variable]))
                else:
                    gain = solved.expected_utility - self.expected_utility
                    values[variable] = gain if gain > rounding else 0.0
                advance(1)
        ranked = sorted(values, key=lambda variable: -float(f"{values[variable]:.9g}"))
        before = {names[variable]: names[diagram.decisions[earliest[variable]]] for variable in ranked}
        return _Information({names[variable]: values[variable] for variable in ranked}, before, too_large)
