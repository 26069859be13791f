"""The document of an answer: what explanations and their follow-up questions say, in every medium."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hornbeam.display import counted, format_from_log, format_number, format_percent
from hornbeam.document import Document, Section, TextTable
from hornbeam.mre.answer import NOTHING_OBSERVED
from hornbeam.mre.candidates import LIKELY, SUBSTANTIAL_FACTOR, observed_roots
from hornbeam.mre.contributions import Finding
from hornbeam.mre.episodes import one_for_each_part
from hornbeam.mre.explanation import Explanation, figures_in_words
from hornbeam.mre.next_tests import NEGLIGIBLE_BITS, NextTest
from hornbeam.mre.onsets import onsets_section, with_onsets
from hornbeam.mre.question import is_marked
from hornbeam.mre.repairs import Repair
from hornbeam.mre.single_states import named_states
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import label_evidence
from hornbeam.network.labels import (
    each_in_words,
    evidence_in_brief,
    in_words,
    state_in_words,
    title_and_name,
    title_of,
)
from hornbeam.network.state_names import NORMAL_WORDS, declared_faults, named_as

if TYPE_CHECKING:
    from hornbeam.mre.diagnosis import Diagnosis
    from hornbeam.mre.results import Explanations

_MAX_ROWS = 5  # of suspects, of tests, and of findings on each side
_MAX_STATES_IN_A_LINE = 4
_NEGLIGIBLE_CHANCE = 0.005
_MIN_LOG_FACTOR = 0.01  # A finding that moves the factor by less speaks neither for nor against.


def explanations_document(found: "Explanations") -> Document:
    """The answer without the follow-up questions, which takes no further inference."""
    return _document(found, _answer_paragraphs(found, None), [], found.notes)


def diagnosis_document(diagnosis: "Diagnosis") -> Document:
    found = diagnosis.explanations
    sections = [repair_section(found, repair) for repair in diagnosis.repairs]
    if diagnosis._has_tests and found.suspects:
        sections.append(_tests_section(diagnosis))
    if found:
        legend = (
            "Arrows run from each variable to those that depend on it. Dark ones link the explanation to the "
            "observations."
        )
        sections.append(Section("network", _titled(found, "On the network"), legend=legend))
    is_in_doubt = found.best is not None and found.best.assignment != found.confirmed
    if is_in_doubt and len(diagnosis.parts) > 1:
        sections.append(_parts_section(diagnosis))
    if is_in_doubt and len(diagnosis.findings) > 1:
        sections.append(_findings_section(diagnosis))
    if diagnosis.unconstrained is not None and _is_an_alternative(found, diagnosis.unconstrained):
        sections.append(_unconstrained_section(found, diagnosis.unconstrained))
    return _document(found, _answer_paragraphs(found, diagnosis.best_likely), sections, diagnosis.notes)


def verdict_of(found: "Explanations") -> str:
    """A sentence that says what is known about the best explanation."""
    floor = f" with a posterior of at least {format_percent(found.min_posterior)}"
    among = ""
    if found.min_posterior and found.best and not found.best.infinite:
        among = f" among explanations{floor}"
    if not found.optimal:
        claim = f"Best found{among}" if found else "No Bayes factor above 1 was found"
        if found.log_upper_bound == math.inf:
            return f"{claim}; that is not proven."
        return f"{claim}; that is not proven, but none can exceed {format_from_log(found.log_upper_bound)}."
    if found:
        return f"Proven best{among}."
    if found.basis != "all" and not (found.implied or found.confirmed or _favours_a_state(found)):
        question = found._question()
        if question.is_unmarked() and (
            roots := label_evidence(found.network, dict(observed_roots(question)))
        ):
            seen = in_words(found.network, roots)
            return f"The evidence points to no cause beyond {seen}, which was observed."
        return f"The evidence points to no {'unusual cause' if found._assumes_faults() else 'fault'}."
    subject = "other explanation" if found.implied or found.confirmed else "explanation"
    if found._options.min_posterior not in (0, "auto"):
        subject += floor
    return f"No {subject} has a Bayes factor above 1."


def no_fault_in_words(found: "Explanations") -> str:
    """What `no_fault` is the probability of. Without marks, nobody has said what is healthy."""
    words = "nothing unusual" if found._assumes_faults() else "no fault"
    return f"{words} among those asked about" if _leaves_out_marked_faults(found) else words


def _leaves_out_marked_faults(found: "Explanations") -> bool:
    covered = found._answer.faults.states
    return found._chosen is not None and any(
        variable not in covered or not all(covered[variable][node.states.index(each)] for each in node.faults)
        for variable, node in enumerate(found.network.nodes)
        if is_marked(node)
    )


def headline_without_cause(found: "Explanations") -> str | None:
    """The headline, if it names no cause."""
    if found._answers_no_fault():
        chance = format_percent(found.no_fault)
        claim = likeliest_usual_states(found) or f"there is {no_fault_in_words(found)}"
        return f"Most likely {claim}, with a probability of {chance}."
    if found._has_nothing_to_explain:
        return "There is nothing unusual in what was observed."
    return "The evidence hardly points to any one cause." if found._is_inconclusive() else None


def likeliest_usual_states(found: "Explanations") -> str | None:
    """What "nothing unusual" comes to, if it hides a state that may itself be the diagnosis.

    Such a state is neither marked nor named as normal, and often does not hold: a cold, or `power=no`.
    """
    network, singles, faults = found.network, found._answer.singles, found._answer.faults.states
    items = []
    for variable in singles.items.variables:
        node = network.nodes[variable]
        is_guessed = declared_faults(node) is None and (found._chosen or {}).get(variable) is None
        if is_guessed and variable in faults and (~faults[variable]).sum() == 1:
            state = int(faults[variable].argmin())
            item = singles.items.span(variable).start + state
            is_in_doubt = singles.log_p[0, item] < math.log(1 - LIKELY)
            if is_in_doubt and not named_as(node, NORMAL_WORDS)[state]:
                items.append(item)
    if not items:
        return None
    shown = sorted(items, key=lambda item: -singles.log_factor[item])[:_MAX_STATES_IN_A_LINE]
    words = in_words(network, named_states(network, singles.items, shown))
    if len(shown) == len(faults):
        return words
    return f"{'every target' if found._chosen else 'all'} is as usual, including {words}"


def shown_suspects(found: "Explanations") -> list[Suspect]:
    """The suspects of the table. With no evidence, they are those with the highest priors."""
    suspects = found._leading_suspects() if found._observations else found.suspects
    return one_for_each_part(found.network, suspects)[:_MAX_ROWS]


def shown_tests(diagnosis: "Diagnosis") -> list[NextTest]:
    """The best tests that tell anything."""
    return [test for test in diagnosis.next_tests[:_MAX_ROWS] if test.bits > NEGLIGIBLE_BITS]


def has_costs(diagnosis: "Diagnosis") -> bool:
    return any(test.cost != 1 for test in diagnosis.next_tests)


def _document(
    found: "Explanations", answer: list[str], follow_ups: list[Section], notes: Sequence[str]
) -> Document:
    sections = [onsets_section(found.network, found.onsets)] if found._observations and found.onsets else []
    sections += [_ranking_section(found)] if found else []
    if suspects := shown_suspects(found):
        sections.append(_suspects_section(found, suspects))
    return Document(
        kind="explanations",
        title=f"What explains {evidence_in_brief(found.network, found.evidence)}",
        answer=answer,
        sections=sections + follow_ups,
        notes=[note for note in notes if note not in answer],
        settings=_settings(found),
    )


def _answer_paragraphs(found: "Explanations", likely: Explanation | None) -> list[str]:
    """The paragraphs of the answer, of which the first is the headline."""
    if not found._observations:
        return [NOTHING_OBSERVED]
    if headline := headline_without_cause(found):
        paragraphs = [headline]
        if found.best is None:
            return paragraphs
        paragraphs += _best_paragraphs(found, "If something is wrong, the")
    elif found.confirmed and found.basis != "all":
        paragraphs = _confirmed_paragraphs(found)
    elif episodes := found._episodes_answer:
        paragraphs = _episode_paragraphs(found, episodes)
    else:
        paragraphs = _best_paragraphs(
            found, "Over the other targets, the" if found.implied else _opening(found)
        )
    if likely is not None and not found._episodes_answer:
        paragraphs.append(
            f"It is still unlikely. Among explanations at least {LIKELY:.0%} probable, the best found is "
            f"{likely.in_words}, with a factor of {format_from_log(likely.log_bayes_factor)} and a "
            f"probability of {format_percent(likely.posterior)}."
        )
    if suspects := found._leading_suspects():
        first = suspects[0]
        is_named = found.best is not None and found.best.assignment == {first.variable: first.state}
        if not (is_named or found.confirmed or found._episodes):
            posterior = format_percent(first.posterior)
            paragraphs.append(f"The likeliest single suspect is {first.in_words}, at {posterior}.")
    if found.no_fault and not (found._answers_no_fault() or (headline and found._assumes_faults())):
        paragraphs.append(
            f"The probability that there is {no_fault_in_words(found)} is {format_percent(found.no_fault)}."
        )
    return paragraphs


def _opening(found: "Explanations") -> str:
    """The first words of a headline that names a cause. A guessed cause may be only a risk or a setting."""
    is_guessed = found.basis != "all" and found._question().guesses_targets()
    return "With the possible causes only guessed, the" if is_guessed else "The"


def _episode_paragraphs(found: "Explanations", episodes: Explanation) -> list[str]:
    """The episodes of faults in an unrolled network, and why the ranking by Bayes factor differs."""
    is_one, noun = len(episodes.assignment) == 1, "cause" if found._assumes_faults() else "fault"
    words = with_onsets(found.network, episodes.assignment, found.onsets, hedged=not is_one)
    chance = format_percent(episodes.posterior)
    paragraphs = [
        f"{_opening(found)} likeliest {noun}{' is' if is_one else 's are'} {words}.",
        f"The probability {'of that' if is_one else 'that all hold'} is {chance}.",
    ]
    if episodes.log_bayes_factor <= 0:
        paragraphs.append(
            "After so many steps it was as likely without the evidence, so its Bayes factor is not above 1."
        )
    if found.best is not None and len(found.best.assignment) <= _MAX_STATES_IN_A_LINE:
        paragraphs.append(f"By Bayes factor, the best explanation is {found.best.in_words}.")
    return paragraphs


def _best_paragraphs(found: "Explanations", opening: str) -> list[str]:
    best, paragraphs = found.best, _certain_paragraphs(found)
    if best is None:
        return [*paragraphs, found.verdict]
    if best.infinite:
        prior = format_percent(best.prior)
        return [
            *paragraphs,
            f"The least expected of these is {best.in_words}, which had a probability of {prior}.",
        ]
    words = with_onsets(found.network, best.assignment, found.onsets)
    if found.optimal:
        return [
            *paragraphs,
            f"{opening} best explanation is {words}.",
            figures_in_words(best),
            found.verdict,
        ]
    # The verdict is then among the notes.
    return [*paragraphs, f"{opening} best explanation found is {words}.", figures_in_words(best)]


def _confirmed_paragraphs(found: "Explanations") -> list[str]:
    """The observed faults, and then what they leave unexplained."""
    confirmed = with_onsets(found.network, found.confirmed, found.onsets)
    faults = "fault" if len(found.confirmed) == 1 else "faults"
    paragraphs = [f"The explanation is the observed {faults} {confirmed}.", *_certain_paragraphs(found)]
    rest = next((each for each in found if not each.infinite), None)
    if rest and rest.posterior < LIKELY and rest.bayes_factor < SUBSTANTIAL_FACTOR:
        paragraphs.append("The other evidence makes no further fault likely.")
    elif rest:
        paragraphs.append(f"What that leaves unexplained points to {rest.in_words}.")
        paragraphs.append(figures_in_words(rest))
    elif not (found.implied or _favours_a_state(found)):
        paragraphs.append("The other evidence points to nothing further.")
    return paragraphs


def _favours_a_state(found: "Explanations") -> bool:
    return len(found._answer.singles.favoured(found._answer.candidates.allowed)) > 0


def _certain_paragraphs(found: "Explanations") -> list[str]:
    if not found.implied:
        return []
    return [f"The evidence makes this certain: {with_onsets(found.network, found.implied, found.onsets)}."]


def _titled(found: "Explanations", title: str) -> str:
    return title if found.answer is not None else f"{title}, if something is wrong"


def _ranking_section(found: "Explanations") -> Section:
    rows = [
        (
            each.in_words,
            format_from_log(each.log_bayes_factor),
            format_percent(each.prior),
            format_percent(each.posterior),
        )
        for each in found
    ]
    legend = (
        "A Bayes factor is how many times more probable the evidence is if an explanation holds than if it "
        "does not. Around 1 says nothing, 3 is substantial, and 10 is strong. The prior is the "
        "explanation's probability before the evidence, and the posterior after. A rare fault can have a "
        "high factor and still be unlikely."
    )
    table = TextTable(("Explanation", "Bayes factor", "Prior", "Posterior"), rows)
    title = _titled(found, "The leading explanations")
    return Section("explanations", title, table=table, legend=legend)


def _suspects_section(found: "Explanations", suspects: Sequence[Suspect]) -> Section:
    title, subject = ("Unusual states", "State") if found._assumes_faults() else ("Suspects", "Fault")
    rows = [(each.in_words, format_percent(each.prior), format_percent(each.posterior)) for each in suspects]
    legend = "Each is taken by itself, and the likeliest comes first."
    return Section("suspects", title, table=TextTable((subject, "Prior", "Posterior"), rows), legend=legend)


def _tests_section(diagnosis: "Diagnosis") -> Section:
    title, tests = "What to check next", shown_tests(diagnosis)
    if not tests:
        return Section("tests", title, ["No check that is left would tell more about the suspects."])
    network = diagnosis.explanations.network
    header = ["Variable", "Expected bits"]
    rows = [[title_and_name(network, test.variable), f"{test.bits:.3f}"] for test in tests]
    order = "The check that tells most about the suspects comes first."
    if has_costs(diagnosis):
        title += ", by bits for the cost"
        order = "The check that tells most for its cost comes first, so a later one may tell more."
        header.append("Cost")
        for row, test in zip(rows, tests, strict=True):
            row.append(format_number(test.cost))
    return Section(
        "tests", title, table=TextTable(header, rows), legend=f"{order} One bit settles an even bet."
    )


def repair_section(found: "Explanations", repair: Repair) -> Section:
    network, evidence = found.network, found.evidence
    part = title_of(network, repair.variable)
    title = f"What if {part} is replaced?"
    if repair.state is None:
        return Section(
            "repair", title, [f"No state of {part} counts as normal, so there is none to set it to."]
        )
    change = f"With {part} set to {state_in_words(network, repair.variable, repair.state)}"
    if not repair.remains:
        return Section("repair", title, [f"{change}, there is no other finding that could change."])
    if min(repair.remains.values()) > 1 - _NEGLIGIBLE_CHANCE:
        return Section("repair", title, [f"{change}, a second look would find the same.", *repair.notes])
    ranked = sorted(repair.remains.items(), key=lambda pair: pair[1])
    n_rows = max(_MAX_ROWS, sum(chance <= 1 - _NEGLIGIBLE_CHANCE for _, chance in ranked))
    rows = [
        (in_words(network, {name: _pointed_to(evidence[name])}), format_percent(chance))
        for name, chance in ranked[:n_rows]
    ]
    sentence = f"{change}, the chance that a second look still finds:"
    if n_unlisted := len(ranked) - len(rows):
        sentence = (
            f"{change}, {counted(n_unlisted, 'finding')} not listed would stay. A second look still finds:"
        )
    return Section("repair", title, [*repair.notes, sentence], TextTable(None, rows))


def _pointed_to(seen: Any) -> Any:
    """A finding's states; of a likelihood, those with the largest."""
    if not isinstance(seen, Mapping):
        return seen
    return [state for state, likelihood in seen.items() if likelihood == max(seen.values())]


def _parts_section(diagnosis: "Diagnosis") -> Section:
    network = diagnosis.explanations.network
    rows = [
        (in_words(network, {part.variable: part.state}), format_from_log(part.log_bayes_factor))
        for part in diagnosis.parts
    ]
    legend = "This is the Bayes factor of each state, given the rest of the best explanation."
    table = TextTable(("Part", "Bayes factor"), rows)
    return Section("parts", "What each part adds to the others", table=table, legend=legend)


def _findings_section(diagnosis: "Diagnosis") -> Section:
    found, findings = diagnosis.explanations, diagnosis.findings
    weighty = sorted(
        (each for each in findings if each._weight > _MIN_LOG_FACTOR), key=lambda each: -each._weight
    )
    supporting = [each for each in weighty if _speaks_for(each)][:_MAX_ROWS]
    opposing = [each for each in weighty if not _speaks_for(each)][:_MAX_ROWS]
    evidence = found.evidence
    rows = [
        (
            in_words(found.network, {each.variable: evidence[each.variable]}),
            "for" if _speaks_for(each) else "against",
            format_from_log(each.log_bayes_factor),
            format_from_log(each.log_bayes_factor_alone),
        )
        for each in supporting + opposing[::-1]
    ]
    title = "For and against the best explanation"
    if not rows:
        return Section("findings", title, ["No observation bears much on it."])
    sentences = []
    if n_unlisted := len(findings) - len(rows):
        sentences.append(f"This leaves out {counted(n_unlisted, 'observation')} of less weight.")
    table = TextTable(("Observation", "Speaks", "Multiplies its factor by", "Factor by itself"), rows, (0, 1))
    legend = (
        "Each observation is weighed given all the others, and then by itself. Observations that repeat each "
        "other are strong only by themselves."
    )
    return Section("findings", title, sentences, table, legend)


def _speaks_for(finding: Finding) -> bool:
    """Whether an observation favours the explanation given the others or, if it adds nothing, by itself."""
    adds_something = abs(finding.log_bayes_factor) > _MIN_LOG_FACTOR
    return (finding.log_bayes_factor if adds_something else finding.log_bayes_factor_alone) > 0


def _is_an_alternative(found: "Explanations", explanation: Explanation) -> bool:
    """Whether an explanation may stand beside the answer: it blames only states that the answer could."""
    allowed = found.targets
    is_allowed = all(state in allowed.get(name, ()) for name, state in explanation.assignment.items())
    if not is_allowed or found.answer is None or found.confirmed:
        return False
    # The unconstrained search skips targets with soft evidence, so its factor can be lower.
    return explanation.log_bayes_factor >= found.answer.log_bayes_factor


def _unconstrained_section(found: "Explanations", best: Explanation) -> Section:
    states = list(best.assignment.items())
    text = in_words(found.network, dict(states[:_MAX_STATES_IN_A_LINE]))
    if len(states) > _MAX_STATES_IN_A_LINE:
        text += f" and {len(states) - _MAX_STATES_IN_A_LINE} more"
    sentence = (
        f"With any state and no floor on the posterior, the most relevant explanation is {text}: "
        f"Bayes factor {format_from_log(best.log_bayes_factor)}, posterior {format_percent(best.posterior)}."
    )
    return Section("unconstrained", "With no limits", [sentence])


def _settings(found: "Explanations") -> dict[str, Any]:
    """The evidence, each target with its allowed states unless they are all, and the options."""
    targets = [
        name if states == found.network.states[name] else f"{name}={' or '.join(states)}"
        for name, states in found.targets.items()
        if states
    ]
    given = {"evidence": each_in_words(found.network, found.evidence), "targets": targets}
    return given | found._options._asdict() | {"method": found.method}
