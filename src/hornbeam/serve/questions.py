"""The JSON interface: each request's fields, checked and passed to the public functions."""

import json
import shlex
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hornbeam.checks import whole_number
from hornbeam.errors import InputError, suggest
from hornbeam.inference.marginals import posteriors
from hornbeam.mre.api import explain
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import allowed_states, choose_targets, label_evidence, resolve_evidence
from hornbeam.network.labels import state_in_words, title_of
from hornbeam.network.model import Network
from hornbeam.table.frames import make_frame
from hornbeam.tablefile.writing import write_batches

Fields = dict[str, Any]

MAX_EXPLANATIONS = 20

_MAX_DIGITS = 18
_SEARCH = ("evidence", "targets", "k", "max_size", "min_posterior", "faults_only", "skip_implied")
_TYPES: dict[str, Any] = dict.fromkeys(("evidence", "costs", "after"), (dict, "an object")) | {
    "targets": (list | dict, "a list or an object"),
    "among": (list, "a list"),
    "replace": (str, "a variable's name"),
}
_DRAWING = threading.Lock()  # Matplotlib's settings are global.


def read_fields(body: bytes, known: Collection[str]) -> Fields:
    """A field that is null counts as absent."""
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


def _small_integer(text: str) -> int:
    if len(text) > _MAX_DIGITS:
        raise ValueError(f"a number has over {_MAX_DIGITS} digits")
    return int(text)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no number")


@dataclass(frozen=True)
class Questions:
    """One network, and the options of the command. Nothing here changes between requests."""

    network: Network
    source: str
    targets: Mapping[str, list[str] | None] | None
    memory_mb: float
    write_report: Callable[..., None]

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
                "parents": node.parents,
                "role": node.role,
                "faults": node.faults,
            }
            for node in network.nodes
        ]
        return {
            "name": network.name,
            "file": Path(self.source).name,
            "variables": variables,
            "targets": [network.names[v] for v in targets],
        }

    def found(self, fields: Fields) -> Explanations:
        whole_number("k", fields.get("k", 1), least=1, most=MAX_EXPLANATIONS)
        options = {name: fields[name] for name in _SEARCH if name in fields} | {
            "targets": self._targets(fields)
        }
        return explain(self.network, options.pop("evidence", {}), memory_mb=self.memory_mb, **options)

    def explain(self, body: bytes) -> Fields:
        fields = read_fields(body, (*_SEARCH, "among", "costs"))
        return FollowUps.of(
            self.found(fields), among=fields.get("among"), costs=fields.get("costs")
        ).to_dict()

    def posteriors(self, body: bytes) -> Fields:
        fields = read_fields(body, ("evidence", "targets", "after"))
        evidence = self._evidence(fields)
        found = posteriors(self.network, **fields, memory_mb=self.memory_mb)
        return {"evidence": evidence, "posteriors": found, "standard_errors": found.standard_errors}

    def report(self, body: bytes) -> bytes:
        fields = read_fields(body, ("evidence", "targets"))
        answer, words = FollowUps.of(self.found(fields)), ["hornbeam", "explain", self.source]
        targets = self._targets(fields) or {}
        for flag, named in ("-e", answer.found.evidence), ("-t", targets):
            for name in named:
                words += [flag, name + _typed(named[name] if isinstance(named, Mapping) else None)]
        with _DRAWING:
            return _written(
                "report.html",
                lambda path: self.write_report(path, answer, source=self.source, command=shlex.join(words)),
            )

    def case(self, body: bytes) -> bytes:
        evidence = self._evidence(read_fields(body, ("evidence",)))
        if not evidence or not all(isinstance(state, str) for state in evidence.values()):
            raise InputError("A case file needs some findings, each of one state.")
        frame = make_frame({name: [state] for name, state in evidence.items()})
        return _written("case.csv", lambda path: write_batches([frame], path))

    def _evidence(self, fields: Fields) -> Fields:
        return label_evidence(self.network, resolve_evidence(self.network, fields.get("evidence")))

    def _targets(self, fields: Fields) -> Any:
        """A listed target keeps any faults that the command named for it."""
        targets = fields.get("targets", self.targets)
        if isinstance(targets, list) and self.targets:
            return {name: self.targets.get(name) for name in (self.network[each].name for each in targets)}
        return targets


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{state}:{weight:g}" for state, weight in value.items()]
    return "" if value is None else "=" + ",".join(map(str, value if isinstance(value, list) else [value]))


def _written(name: str, write: Callable[[str], object]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(str(path := Path(folder, name)))
        return path.read_bytes()
