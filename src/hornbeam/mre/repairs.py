"""What replacing a suspect would do to the abnormal findings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals, sampling_note
from hornbeam.mre.faults import fault_states
from hornbeam.mre.question import Question
from hornbeam.mre.single_states import Mask
from hornbeam.mre.usual_states import unusual_states
from hornbeam.network.interventions import twin_network
from hornbeam.network.model import variable_index
from hornbeam.network.state_names import declared_faults


@dataclass(frozen=True)
class Repair:
    """What would be seen, had one variable been in its normal state.

    Attributes:
        variable: The variable's name.
        state: The likeliest of its states that is no fault, or None if all are faults.
        remains: `{name: probability}` that each abnormal finding would stay; each finding, if none is.
            For a likelihood, it is the probability of the states with the largest.
        notes: The caveats, as sentences.
    """

    variable: str
    state: str | None
    remains: dict[str, float]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return asdict(self) | {"notes": list(self.notes)}


def normal_states(case: Case, parts: Sequence[int], named: Mapping[int, Mask | None]) -> dict[int, int]:
    """The state that a repair gives each part: the likeliest that is no fault. A part with none is left out.

    The faults are the states that are named, or else those that are marked, or else the unusual ones.
    """
    network, priors = case.network, marginals(case.without_evidence(), parts).probabilities
    states = {}
    for part in parts:
        faults = declared_faults(network.nodes[part]) if named.get(part) is None else named[part]
        if faults is None:
            faults = unusual_states(network, part, priors[part])
        if not faults.all():
            states[part] = int(np.where(faults, -1, priors[part]).argmax())
    return states


def repair_of(question: Question, name: str) -> Repair:
    case = question.case
    network, variable = case.network, variable_index(case.network, name)
    node = network.nodes[variable]
    # An uncertain finding stands for the states that it points to most.
    likelihoods = {v: case.likelihood(v) for v in case.observations if v != variable}
    seen = {v: likelihood == likelihood.max() for v, likelihood in likelihoods.items()}
    abnormal = fault_states(question, [variable, *seen])
    if abnormal[variable].all():
        return Repair(node.name, None, {}, ())
    good = node.states[normal_states(case, [variable], abnormal)[variable]]
    symptoms = {v: states for v, states in seen.items() if abnormal[v][states].all()} or seen
    twin, later = twin_network(network, {node.name: good})
    after = marginals(case._replace(network=twin), [later[v] for v in symptoms])
    remains = {
        network.names[v]: float(after.probabilities[later[v]][states].sum()) for v, states in symptoms.items()
    }
    return Repair(
        node.name, good, remains, (sampling_note(after.standard_errors),) if after.standard_errors else ()
    )
