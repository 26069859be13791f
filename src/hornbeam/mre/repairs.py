"""What replacing a suspect would do to the abnormal findings."""

from hornbeam.display import format_percent
from hornbeam.document import Section, TextTable
from hornbeam.inference.posteriors import posteriors
from hornbeam.mre.results import Explanations, abnormal_among
from hornbeam.network.labels import in_words, state_in_words, title_of

_NEGLIGIBLE_CHANCE = 0.005


def replacement_section(found: Explanations, name: str) -> Section | None:
    """How likely each abnormal finding is on a second look, once a variable is set to its usual good state.

    The result is None if no variable was observed in one state.
    """
    network, memory_mb = found.network, found._options.memory_mb
    name = network[name].name
    seen = {variable: state for variable, state in found.evidence.items() if isinstance(state, str)}
    if not seen:
        return None
    prior = posteriors(network, targets=[name], memory_mb=memory_mb)[name]
    abnormal = abnormal_among(found, [name, *seen])
    good = max(prior, key=lambda state: (state not in abnormal[name], prior[state]))
    after = posteriors(network, found.evidence, targets=seen, after={name: good}, memory_mb=memory_mb)
    symptoms = {variable: state for variable, state in seen.items() if state in abnormal[variable]} or seen
    chances = {
        in_words(network, {variable: state}): after[variable][state] for variable, state in symptoms.items()
    }

    title = f"What if {title_of(network, name)} is replaced?"
    change = f"With {title_of(network, name)} put to {state_in_words(network, name, good)}"
    if min(chances.values()) > 1 - _NEGLIGIBLE_CHANCE:
        return Section("repair", title, [f"{change}, a second look would find the same.", *after.notes])
    rows = [
        (finding, format_percent(chances[finding])) for finding in sorted(chances, key=chances.__getitem__)
    ]
    sentence = f"{change}, the chance that a second look still finds:"
    return Section("repair", title, [*after.notes, sentence], TextTable(None, rows))
