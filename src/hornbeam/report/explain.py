"""The report of `explain`."""

from functools import partial

from hornbeam import plot
from hornbeam.display import counted, format_from_log, format_percent
from hornbeam.files import FilePath
from hornbeam.mre.explanation import describe_states
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.results import LIKELY, Explanations, options_of, ranking_table
from hornbeam.network.evidence import describe_observation, resolve_evidence
from hornbeam.network.model import informative_labels, labelled
from hornbeam.plot.explanations import probability_bars
from hornbeam.report.page import Page, Picture, Section, Table, write_page

_MAX_NAMES_IN_TITLE = 3


def write_explain_report(path: FilePath, answer: FollowUps, *, source: str, command: str) -> None:
    found = answer.found
    resolved = resolve_evidence(found.network, found.evidence)
    observations = [describe_observation(found.network, *item) for item in resolved.items()]
    is_short = 0 < len(observations) <= _MAX_NAMES_IN_TITLE
    subject = ", ".join(observations) if is_short else counted(len(observations), "observation")
    page = Page(
        title=f"What explains {subject}",
        source=source,
        answer=[*_paragraphs(answer), *_glossary(answer)],
        notes=found.notes,
        sections=[*_overview(answer), *_follow_ups(answer)] if found else [],
        command=command,
        settings={"evidence": observations, "targets": _targets(found)} | options_of(found),
    )
    write_page(path, page)


def _paragraphs(answer: FollowUps) -> list[str]:
    found, best = answer.found, answer.found.best
    implied = [f"The evidence makes this certain: {describe_states(found.implied)}."] if found.implied else []
    if best is None:
        return [*implied, found.verdict]
    if best.infinite:
        prior = format_percent(best.prior)
        return [*implied, f"The least expected of it is {best}, which had a probability of {prior}."]
    opening = "Over the other targets, the best" if implied else "The best"
    paragraphs = [
        *implied,
        f"{opening} explanation{'' if found.optimal else ' found'} is {best}.",
        f"The evidence is {format_from_log(best.log_bayes_factor)} times as probable if that holds as if it "
        f"does not. This raises its probability from {format_percent(best.prior)} to "
        f"{format_percent(best.posterior)}. {found.verdict}",
    ]
    if likely := answer.likely:
        paragraphs.append(
            f"It is still unlikely. Among explanations at least {LIKELY:.0%} probable, the best found is "
            f"{likely}, with a factor of {format_from_log(likely.log_bayes_factor)} and a probability of "
            f"{format_percent(likely.posterior)}."
        )
    return paragraphs


def _glossary(answer: FollowUps) -> list[str]:
    """What the variables in the paragraphs stand for, where their names say little."""
    found = answer.found
    named = [name for each in (found.best, answer.likely) if each for name in each.assignment]
    labels = informative_labels(found.network, [*found.implied, *named])
    return ["; ".join(f"{name} is {label}" for name, label in labels.items()) + "."] if labels else []


def _overview(answer: FollowUps) -> list[Section]:
    found = answer.found
    header, rows = ranking_table(found)
    shown = {f"{rank}.": each for rank, each in enumerate(found, 1)}
    if answer.likely and all(answer.likely.assignment != each.assignment for each in found):
        shown["The best likely one."] = answer.likely
    return [
        Section(
            "On the network",
            "Arrows run from each variable to those that depend on it. Dark ones link the explanation to the "
            "observations.",
            [Picture(f"The network around {found.best}", partial(plot.network, found), width=None)],
        ),
        Section(
            "The leading explanations",
            "They are ranked by Bayes factor: how many times more probable each makes the evidence than its "
            "absence does. The prior is its probability before the evidence, and the posterior after.",
            [Picture("Each explanation's prior and posterior", partial(probability_bars, shown))],
            Table([title.capitalize() for title in header], rows),
        ),
    ]


def _follow_ups(answer: FollowUps) -> list[Section]:
    network, sections = answer.found.network, []
    if len(answer.parts) > 1:
        rows = [
            [labelled(network, p.variable, f"{p.variable}={p.state}"), format_from_log(p.log_bayes_factor)]
            for p in answer.parts
        ]
        text = "The Bayes factor of each state, given the rest of the best explanation."
        sections.append(Section("What each part adds", text, table=Table(["State", "Factor"], rows)))
    if len(answer.findings) > 1:
        text = "What each observation multiplies the best explanation's factor by, given the others."
        picture = Picture("The factor that each observation brings", partial(plot.findings, answer.found))
        sections.append(Section("What speaks for it", text, [picture]))
    if rows := [[labelled(network, test.variable), f"{test.bits:.3f}"] for test in answer.useful_tests]:
        text = "What observing a variable is expected to tell about which of the leading explanations hold."
        sections.append(Section("What to check next", text, table=Table(["Variable", "Bits"], rows)))
    return sections


def _targets(found: Explanations) -> list[str]:
    """Each target, with its allowed states if they are not all."""
    return [
        name if states == found.network.states[name] else f"{name}={' or '.join(states)}"
        for name, states in found.targets.items()
    ]
