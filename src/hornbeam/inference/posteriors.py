"""`posteriors`: each variable's marginal distribution given the evidence."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from hornbeam.display import counted, format_percent
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import warn
from hornbeam.inference.case import Case
from hornbeam.inference.decided import decided_network
from hornbeam.inference.marginals import marginals, sampling_note
from hornbeam.inference.memory import DEFAULT_MEMORY_MB
from hornbeam.network.description import first_variables
from hornbeam.network.evidence import Evidence, label_evidence, listed, resolve_assignment, variables_named
from hornbeam.network.interventions import twin_network
from hornbeam.network.labels import each_in_words, evidence_in_brief, in_words, state_in_words, title_and_name
from hornbeam.network.model import Network
from hornbeam.table.frames import Backend, make_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Posteriors(Result, dict[str, dict[str, float]]):
    """The result of `posteriors`: a dict of `{name: {state: probability}}`."""

    _network: Network
    _evidence: dict[str, Any]
    _after: dict[str, str]
    _standard_errors: dict[str, dict[str, float]]
    _notes: tuple[str, ...]

    @property
    def standard_errors(self) -> dict[str, dict[str, float]]:
        """`{name: {state: standard error}}` for the variables that were sampled. Empty if all are exact."""
        return self._standard_errors

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats, as sentences. Their wording may change."""
        return self._notes

    @overload
    def to_frame(self, *, backend: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def to_frame(self, *, backend: Literal["pandas"]) -> "pd.DataFrame": ...
    def to_frame(self, *, backend: Backend = "polars") -> "pl.DataFrame | pd.DataFrame":
        """A frame with a row for each state of each variable.

        Args:
            backend: "polars" or "pandas".

        Returns:
            The columns variable, state, probability, standard_error, which is blank unless it was sampled,
            and notes.
        """
        pairs = [(name, state) for name, probabilities in self.items() for state in probabilities]
        columns = {
            "variable": [name for name, _ in pairs],
            "state": [state for _, state in pairs],
            "probability": [self[name][state] for name, state in pairs],
            "standard_error": [self.standard_errors.get(name, {}).get(state) for name, state in pairs],
        }
        dtypes = {"variable": str, "state": str, "probability": float, "standard_error": float}
        return make_frame(columns, backend=backend, dtypes=dtypes, notes=self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON, with the keys evidence, posteriors, standard_errors and notes."""
        return {
            "evidence": self._evidence,
            "posteriors": dict(self),
            "standard_errors": self.standard_errors,
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        network = self._network
        headline = f"The probabilities of {counted(len(self), 'variable')}"
        headline += f", given {evidence_in_brief(network, self._evidence)}"
        if self._after:
            headline += f", after setting {in_words(network, self._after)}"
        names, sentences = first_variables(list(self), in_full=in_full)
        rows = [(title_and_name(network, name), self._states_in_words(name)) for name in names]
        table = TextTable(("Variable", "Afterwards" if self._after else "Posterior"), rows, (0, 1))
        section = Section("posteriors", "Each variable", sentences, table)
        settings = {"evidence": each_in_words(network, self._evidence)}
        return Document("posteriors", "Posteriors", [f"{headline}."], [section], self.notes, settings)

    def _states_in_words(self, name: str) -> str:
        observed = self._evidence.get(name)
        if isinstance(observed, str) and not self._after:
            return f"{state_in_words(self._network, name, observed)} (observed)"
        text = ",  ".join(
            f"{state_in_words(self._network, name, state)} {format_percent(probability)}"
            for state, probability in self[name].items()
        )
        if name in self.standard_errors:
            text += f"  (sampled; standard error {max(self.standard_errors[name].values()):.2%})"
        return text


def posteriors(
    network: Network,
    evidence: Evidence | None = None,
    *,
    targets: str | Iterable[str] | None = None,
    after: Mapping[str, Any] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Posteriors:
    """Each variable's distribution given the evidence: `{name: {state: probability}}`.

    Args:
        network: The Bayesian network.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state.
            Without it the result holds the priors.
        targets: The names of the variables wanted. By default all.
        after: `{name: state}` to set once the evidence has been seen, as by a repair. The result is a
            counterfactual: a variable changes only where one of its causes does.
        memory_mb: A variable whose exact posterior needs more mebibytes is sampled, with a warning.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.posteriors(hb.examples.network("asia"), {"xray": "yes"}, targets=["lung"])
        >>> round(found["lung"]["yes"], 3)
        0.489
    """
    targets = None if targets is None else listed(targets)
    if isinstance(after, Mapping):  # A counterfactual needs the choice that was really made, too.
        decided_network(network, evidence, after)
    network = decided_network(network, evidence, targets)
    case = Case.of(network, evidence, memory_mb)
    wanted = range(len(network)) if targets is None else variables_named(network, targets)
    later: Sequence[int] | Mapping[int, int] = range(len(network))  # indices in the network that is asked
    changes = resolve_assignment(network, after, "intervention") if after else {}
    if after:
        twin, later = twin_network(network, after)
        case = case._replace(network=twin)
    found = marginals(case, [later[variable] for variable in wanted] if after else wanted)

    result, values, firsts, nodes = Posteriors(), found.of_states.tolist(), found.first_states, network.nodes
    for variable, index in zip(wanted, found.variables, strict=True):
        node, first = nodes[variable], firsts[index]
        result[node.name] = probabilities = {}
        for state in node.states:  # For a few states, this loop takes half the time of `dict(zip(...))`.
            probabilities[state] = values[first]
            first += 1
    result._network = network
    result._evidence = label_evidence(network, case.observations)
    result._after = label_evidence(network, dict(changes)) if after else {}
    result._standard_errors = {
        nodes[v].name: dict(zip(nodes[v].states, found.standard_errors[later[v]].tolist(), strict=True))
        for v in (wanted if found.standard_errors else ())
        if later[v] in found.standard_errors
    }
    result._notes = (sampling_note(found.standard_errors),) if found.standard_errors else ()
    for note in result.notes:
        warn(note)
    return result
