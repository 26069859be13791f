"""`sensitivity`: which of a network's numbers a conclusion rests on."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from hornbeam.checks import is_auto, switch, whole_number
from hornbeam.decisions.sensitivity.curves import Event, curves_of
from hornbeam.decisions.sensitivity.limits import LimitSearch
from hornbeam.decisions.sensitivity.results import Sensitivity
from hornbeam.errors import InputError
from hornbeam.inference.case import Case
from hornbeam.inference.decided import decided_network
from hornbeam.inference.memory import DEFAULT_MEMORY_MB
from hornbeam.mre.api import check_options
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.question import is_marked
from hornbeam.mre.results import Explanations
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import Evidence, Targets, label_evidence, listed, resolve_evidence
from hornbeam.network.model import Network, by_variable, state_index

_NAME_IT = "Name the states to ask about: of={'name': 'state'} (--of NAME=STATE)."


def sensitivity(
    network: Network,
    evidence: Evidence | None = None,
    *,
    of: Mapping[str, Any] | Explanation | Suspect | None = None,
    targets: Targets = None,
    k: int = 8,
    limits: bool | Literal["auto"] = "auto",
    memory_mb: float = DEFAULT_MEMORY_MB,
    **options: Any,
) -> Sensitivity:
    """Find which table entries move a probability most, and how far each may move before the answer changes.

    One entry moves at a time, and the rest of its row keeps its proportions. The entries of a noisy-MAX are
    its effects and its leak. The *answer* is `explain(network, evidence, targets=targets).answer`.

    Args:
        network: The Bayesian network. Any decisions are given in the evidence.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state.
        of: `{name: state}` for unobserved variables, whose probability together is studied. A list of states
            means any of them. It may also be one of `explain`'s explanations or suspects. By default it is
            the `answer` of `explain`, or else its `best`, or else its likeliest suspect.
        targets: The possible causes, as for `explain`.
        k: How many entries the text shows. Their limits are found when it is first shown.
        limits: Whether the text seeks those limits. "auto" seeks as many as a fixed amount of work allows.
        memory_mb: A case whose exact inference could need more mebibytes is refused.
        **options: Other options of `explain`, such as `max_size`.

    Returns:
        A sequence of every entry, with the largest slope first, whether that is up or down.

    Example:
        >>> import hornbeam as hb
        >>> car = hb.examples.network("car")
        >>> first = hb.sensitivity(car, {"engine": "dead"}, of={"pump": "failed"})[0]
        >>> first.variable, first.state, first.given, first.value, round(first.slope, 1)
        ('pump', 'failed', {}, 0.008, 10.4)
        >>> first.upper.value, first.upper.answer
        (0.0305, {'pump': 'failed'})
    """
    k = whole_number("k", k, least=1)
    if not is_auto(limits):
        limits = switch("limits", limits, auto=True)
    if targets is not None or options:
        options = check_options(network, targets=targets, **options)
    if isinstance(network, Network) and network.decisions:
        causes = options.get("targets") or [node.name for node in network.nodes if is_marked(node)]
        asked = [*listed(causes), *(() if of is None else listed(_as_mapping(of)))]
        if all(network.names[v] in network.decisions for v in resolve_evidence(network, evidence)):
            limits = False  # Decisions alone leave nothing to explain, so there is no answer to limit.
        network = decided_network(network, evidence, asked)
    case = Case.of(network, evidence, memory_mb)
    search = LimitSearch(case, options | {"k": 1, "memory_mb": memory_mb})
    notes: list[str] = []
    if of is None:
        if not case.observations:
            raise InputError(f"Nothing is observed, so there is no explanation to study. {_NAME_IT}")
        chosen, notes = _default_states(search.found)
        event = _event(case, chosen)
    else:
        event = _event(case, _as_mapping(of))
        if not event:
            raise InputError(f"`of` is empty. {_NAME_IT}")
        if observed := list(filter(case.is_known, event)):
            raise InputError(
                f"{network.names[observed[0]]!r} is observed, so no table entry can move its probability. "
                "Leave it out of the evidence, or ask about another variable."
            )
    states = {v: int(mask.argmax()) if mask.sum() == 1 else mask.astype(float) for v, mask in event.items()}
    curves = curves_of(case, {v: mask for v, mask in event.items() if not case.is_known(v)})
    return Sensitivity(network, label_evidence(network, states), curves, search, k, limits, tuple(notes))


def _default_states(found: Explanations) -> tuple[dict[str, str], list[str]]:
    """The states to study if none were named, and a note unless they are `explain`'s answer."""
    if found.answer is not None:
        return found.answer.assignment, []
    if found.best is not None:
        return found.best.assignment, ["What is studied is the best explanation only if something is wrong."]
    if not found.suspects:
        raise InputError(f"There is no explanation or suspect to study. {_NAME_IT}")
    note = "The evidence has no explanation, so the likeliest suspect is studied."
    return _as_mapping(found.suspects[0]), [note]


def _as_mapping(of: Any) -> Any:
    return {of.variable: of.state} if isinstance(of, Suspect) else getattr(of, "assignment", of)


def _event(case: Case, states: Mapping[str, Any]) -> Event:
    network, event = case.network, {}
    for variable, chosen in by_variable(network, states, "argument `of`").items():
        indices = [state_index(network, variable, state) for state in listed(chosen)]
        if not indices:
            raise InputError(f"The list of states for {network.names[variable]!r} is empty.")
        event[variable] = np.isin(range(len(network.nodes[variable].states)), indices)
    return event
