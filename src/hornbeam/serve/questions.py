"""The JSON interface: each request's fields, checked and passed to the public functions."""

import json
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hornbeam.checks import whole_number
from hornbeam.display import finite_or_none, shell_line
from hornbeam.errors import InputError, suggest
from hornbeam.inference.case_tables import TARGETS_COLUMN
from hornbeam.inference.posteriors import posteriors
from hornbeam.mre.api import explain
from hornbeam.mre.question import marked_variables
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import (
    allowed_states,
    choose_targets,
    label_evidence,
    marks_only_usual_states,
    resolve_evidence,
)
from hornbeam.network.labels import state_in_words, title_of
from hornbeam.network.model import Network, intervals_of_variable
from hornbeam.report.api import write_report
from hornbeam.table.frames import make_frame
from hornbeam.tablefile.writing import write_batches

Fields = dict[str, Any]

MAX_EXPLANATIONS = 20

_MAX_DIGITS = 18
_EXPLAIN_FIELDS = ("evidence", "targets", "k", "max_size", "min_posterior", "faults_only", "skip_implied")
_TYPES: dict[str, tuple[Any, str]] = {
    "evidence": (dict, "an object"),
    "costs": (dict, "an object"),
    "repair_costs": (dict, "an object"),
    "problem": (dict, "an object"),
    "history": (list, "a list"),
    "after": (dict, "an object"),
    "targets": (list | dict, "a list or an object"),
    "among": (list, "a list"),
    "replace": (list, "a list"),
}
DRAWING = threading.Lock()  # Matplotlib's settings are global.


def read_fields(body: bytes, known: Collection[str]) -> Fields:
    """Parse and check the JSON object of a request. A field that is null counts as absent."""
    try:
        fields = json.loads(
            body, object_pairs_hook=_without_repeats, parse_constant=_no_constant, parse_int=_small_integer
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request cannot be read as JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError('The request must be a JSON object, such as {"evidence": {"NAME": "STATE"}}.')
    for name, value in fields.items():
        if name not in known:
            raise InputError(f"There is no field {name[:60]!r}. {suggest(name, known)}")
        if name in _TYPES and not isinstance(value, _TYPES[name][0] | None):
            raise InputError(f"{name} must be {_TYPES[name][1]}.")
    return {name: value for name, value in fields.items() if value is not None}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Fields:
    found: Fields = {}
    for name, value in pairs:
        if found.setdefault(name, value) is not value:
            raise ValueError(f"it has {name[:60]!r} twice")
    return found


def _intervals(network: Network, variable: int) -> list[dict[str, Any]]:
    """The least and greatest number that each state holds, if the states are intervals."""
    if (found := intervals_of_variable(network, variable)) is None:
        return []
    return [
        {"state": state, "low": finite_or_none(low), "high": finite_or_none(high)}
        for state, low, high in zip(
            found.states.tolist(), found.lows.tolist(), found.highs.tolist(), strict=True
        )
    ]


def _small_integer(text: str) -> int:
    if len(text) > _MAX_DIGITS:
        raise ValueError(f"a number has over {_MAX_DIGITS} digits")
    return int(text)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no number")


@dataclass(frozen=True, eq=False)
class Questions:
    """The answers of the server, for one network. Nothing here changes between requests."""

    network: Network
    source: str
    targets: Mapping[str, list[str] | None] | None
    memory_mb: float
    cost_flags: Sequence[str] = ()  # the words of the command that gave the network its costs
    check_costs: Mapping[str, float] = field(default_factory=dict)  # those of the checks, by name
    tests: Sequence[str] | None = None  # the variables that can be observed, if the command named them

    def describe(self) -> Fields:
        network = self.network
        targets = allowed_states(network, choose_targets(network, self.targets), {}, faults_only="auto")
        variables = [
            {
                "name": node.name,
                "label": node.label,
                "title": title_of(network, node.name),
                "states": node.states,
                "states_in_words": [state_in_words(network, node.name, state) for state in node.states],
                "intervals": _intervals(network, variable),
                "parents": node.parents,
                "role": node.role,
                "faults": node.faults,
            }
            for variable, node in enumerate(network.nodes)
        ]
        return {
            "name": network.name,
            "file": Path(self.source).name,
            "variables": variables,
            "targets": [network.names[v] for v in targets],
            "guesses_causes": not (
                self.targets or marked_variables(network) or marks_only_usual_states(network)
            ),
        }

    def explanations(self, fields: Fields) -> Explanations:
        whole_number("k", fields.get("k", 1), least=1, most=MAX_EXPLANATIONS)
        options = {name: fields[name] for name in _EXPLAIN_FIELDS if name in fields}
        options["targets"] = self._targets(fields)
        return explain(self.network, options.pop("evidence", {}), memory_mb=self.memory_mb, **options)

    def explain(self, body: bytes) -> Fields:
        fields = read_fields(body, (*_EXPLAIN_FIELDS, "among", "costs", "replace"))
        found = self.explanations(fields)
        among = fields.get("among", self.tests)
        return found.diagnosis(
            among=among, costs=fields.get("costs"), replace=fields.get("replace")
        ).to_dict()

    def posteriors(self, body: bytes) -> Fields:
        fields = read_fields(body, ("evidence", "targets", "after"))
        return posteriors(self.network, **fields, memory_mb=self.memory_mb).to_dict()

    def report(self, body: bytes) -> bytes:
        fields = read_fields(body, ("evidence", "targets", "replace"))
        found = self.explanations(fields)
        diagnosis = found.diagnosis(among=self.tests, replace=fields.get("replace"))
        flags = {
            "-e": found.evidence,
            "-t": self._targets(fields) or {},
            "--replace": [repair.variable for repair in diagnosis.repairs],
            "--test": self.tests or (),
            "--cost": self.check_costs,
        }
        command = command_line("explain", self.source, flags)
        with DRAWING:
            return bytes_of_file(
                "report.html", lambda path: write_report(diagnosis, path, source=self.source, command=command)
            )

    def case(self, body: bytes) -> bytes:
        """The evidence, and any chosen targets, as a CSV file for `explain --cases`."""
        fields = read_fields(body, ("evidence", "targets"))
        evidence = label_evidence(self.network, resolve_evidence(self.network, fields.get("evidence")))
        if not evidence or not all(isinstance(state, str) for state in evidence.values()):
            raise InputError("A case file needs some findings, each of one state.")
        if (targets := self._targets(fields)) is not None:
            # Check the targets now, or a file with wrong ones would fail only once it is read.
            choose_targets(self.network, targets)
            evidence[TARGETS_COLUMN] = json.dumps(targets, ensure_ascii=False)
        frame = make_frame({name: [cell] for name, cell in evidence.items()})
        return bytes_of_file("case.csv", lambda path: write_batches([frame], path))

    def _targets(self, fields: Fields) -> Any:
        """The targets of a request, or else the command's. A listed one keeps the faults named there."""
        targets = fields.get("targets", self.targets)
        if isinstance(targets, list) and self.targets:
            return {name: self.targets.get(name) for name in (self.network[each].name for each in targets)}
        return targets


def command_line(command: str, source: str, flags: Mapping[str, Any], more: Sequence[str] = ()) -> str:
    """The command that repeats an answer. Each flag has some names, or a mapping of names to values."""
    words = ["hornbeam", command, source]
    for flag, named in flags.items():
        for name in named:
            words += [flag, _as_typed(name, named[name] if isinstance(named, Mapping) else None)]
    return shell_line(*words, *more)


def _as_typed(name: str, value: Any) -> str:
    """A variable with no state, a state, a list of states or likelihoods, as the command line takes it."""
    if value is None:
        return name
    if isinstance(value, dict):
        value = [f"{state}:{weight:g}" for state, weight in value.items()]
    return f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}"


def bytes_of_file(name: str, write: Callable[[str], object]) -> bytes:
    """What `write` puts in a file of this name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        write(str(path))
        return path.read_bytes()
