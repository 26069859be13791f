"""What a strategy says: the first choice, each policy as a table, and what information would be worth."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hornbeam.decisions.influence.policies import Policy, Situation
from hornbeam.display import counted, first_few, format_number, format_percent
from hornbeam.document import Document, Section, TextTable
from hornbeam.network.description import picture_section
from hornbeam.network.labels import each_in_words, evidence_in_brief, in_words, state_in_words, title_of
from hornbeam.network.model import Network

if TYPE_CHECKING:
    from hornbeam.decisions.influence.results import Strategy

_MAX_ROWS, _MAX_ROWS_IN_FULL = 20, 200
_MAX_CHOICES_AS_COLUMNS = 5
_MAX_SITUATIONS_IN_A_SENTENCE = 4
_MAX_VALUES_SHOWN = 20
_DIGITS = 6
_POLICY_LEGEND = (
    "Find the row that matches what is known by then. Situations that cannot arise are left out, and so is "
    "whatever would not change the choice. An expected utility is the average over all that is still unknown."
)
_INFORMATION_LEGEND = (
    "Each figure is the most that it would be worth paying, in the units of the utilities, to learn that one "
    "variable without error. No test of it is worth more. The figures do not add up."
)


def strategy_document(best: "Strategy", *, in_full: bool) -> Document:
    names, max_rows = list(best.policies), _MAX_ROWS_IN_FULL if in_full else _MAX_ROWS
    sections = [_policy_section(best, name, names[:place], max_rows) for place, name in enumerate(names)]
    if in_full and best.value_of_information:
        sections.append(_information_section(best))
    settings = {"evidence": each_in_words(best.network, best.evidence)}
    notes = best.notes if in_full else best._memory_notes()
    sections.append(picture_section(best.network))
    return Document("decisions", "What to choose", [_headline(best)], sections, notes, settings)


def _headline(best: "Strategy") -> str:
    network = best.network
    value = format_number(best.expected_utility, _DIGITS)
    the = f"Given {evidence_in_brief(network, best.evidence)}, the" if best.evidence else "The"
    if not best.policies:
        return f"{the} expected utility is {value}. No decision is left to make."
    (name, policy), *later = best.policies.items()
    rest = " That assumes the best later choices too." if later else ""
    choice = _policy_in_words(network, name, policy)
    return (
        f"{the} best choice for {title_of(network, name)} {choice}, for an expected utility of {value}.{rest}"
    )


def _policy_in_words(network: Network, name: str, policy: Policy) -> str:
    """The end of a sentence that begins "The best choice"."""
    if not policy.depends_on:
        return f"is {_choices_in_words(network, name, policy.situations[0].choices)}"
    if len(policy.depends_on) > 1 or len(policy.situations) > _MAX_SITUATIONS_IN_A_SENTENCE:
        *titles, last = (title_of(network, each) for each in policy.depends_on)
        if 0 < len(titles) < 5:
            return f"depends on {', '.join(titles)} and {last}"
        return f"depends on {first_few([*titles, last])}"
    (known,), states = policy.depends_on, dict[tuple[str, ...], list[str]]()
    for situation in policy.situations:
        states.setdefault(situation.choices, []).append(situation.given[known])
    return "is " + ", and ".join(
        f"{_choices_in_words(network, name, choices)} if {in_words(network, {known: when})}"
        for choices, when in states.items()
    )


def _choices_in_words(network: Network, name: str, choices: Sequence[str]) -> str:
    return state_in_words(network, name, choices) + (" (a tie)" if len(choices) > 1 else "")


def _policy_section(best: "Strategy", name: str, earlier: Sequence[str], max_rows: int) -> Section:
    network, policy = best.network, best.policies[name]
    situations, states = policy.situations, network.states[name]
    sentences = []
    if earlier:
        # A table that leaves out an earlier decision would mislead whoever chose otherwise.
        before = [best.policies[each].situations for each in earlier]
        if all(len(rows) == 1 for rows in before):
            made = in_words(
                network, {each: rows[0].choices for each, rows in zip(earlier, before, strict=True)}
            )
        else:
            made = "the choices above"
        sentences.append(f"After {made}, the best choice {_policy_in_words(network, name, policy)}.")
    if len(situations) > max_rows:
        likeliest = sorted(range(len(situations)), key=lambda row: -situations[row].probability)[:max_rows]
        situations = tuple(situations[row] for row in sorted(likeliest))
        share = format_percent(min(sum(each.probability for each in situations), 1.0))
        sentences.append(
            f"These are the {max_rows} likeliest of {len(policy.situations):,} situations, and cover {share} "
            "of cases. `policies` and --json hold them all."
        )
    digits = _digits_that_tell_apart(situations)

    def figure(value: float) -> str:
        return format_number(value, digits) if math.isfinite(value) else "forbidden"

    title = title_of(network, name)
    if not policy.depends_on:
        (only,) = situations
        mark = "best" if len(only.choices) == 1 else "tied"
        rows: list[Sequence[str]] = [
            (state_in_words(network, name, state), figure(value), mark if state in only.choices else "")
            for state, value in only.expected_utilities.items()
        ]
        return Section(
            f"policy {len(earlier) + 1}",
            title,
            sentences,
            TextTable(("Choice", "Expected utility", ""), rows, (0, 2)),
        )

    has_all = len(states) <= _MAX_CHOICES_AS_COLUMNS
    header = [*(title_of(network, each) for each in policy.depends_on), "Best choice", "Probability"]
    header += [f"Utility of {state_in_words(network, name, s)}" for s in states] if has_all else ["Utility"]
    rows = [
        [
            *(
                state_in_words(network, v, each.given[v]) if v in each.given else "(any)"
                for v in policy.depends_on
            ),
            _choices_in_words(network, name, each.choices),
            format_percent(each.probability),
            *(figure(each.expected_utilities[state]) for state in (states if has_all else each.choices[:1])),
        ]
        for each in situations
    ]
    table = TextTable(header, rows, range(len(policy.depends_on) + 1))
    return Section(f"policy {len(earlier) + 1}", title, sentences, table, _POLICY_LEGEND)


def _digits_that_tell_apart(situations: Sequence[Situation]) -> int:
    """The fewest digits, from four, at which no worse choice looks as good as the best."""
    pairs = [
        (each.expected_utilities[each.choices[0]], value)
        for each in situations
        for choice, value in each.expected_utilities.items()
        if choice not in each.choices
    ]
    enough = (n for n in range(4, 15) if all(format_number(a, n) != format_number(b, n) for a, b in pairs))
    return next(enough, 15)


def _information_section(best: "Strategy") -> Section:
    network, title = best.network, "What learning a variable first would be worth"
    worthwhile = [(name, value) for name, value in best.value_of_information.items() if value > 0]
    if not worthwhile:
        return Section("information", title, ["Learning any one variable sooner would gain nothing."])
    rows = [
        (title_of(network, name), title_of(network, best.learnt_before[name]), format_number(value))
        for name, value in worthwhile[:_MAX_VALUES_SHOWN]
    ]
    sentences = []
    if n_others := len(best.value_of_information) - len(rows):
        worth = "less" if len(worthwhile) > len(rows) else "nothing"
        sentences.append(f"This leaves out {counted(n_others, 'variable')} that would be worth {worth}.")
    table = TextTable(("Variable", "Learnt before", "Worth"), rows, (0, 1))
    return Section("information", title, sentences, table, _INFORMATION_LEGEND)
