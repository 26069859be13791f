"""The report of `explain`."""

from functools import partial

from hornbeam import plot
from hornbeam.display import counted
from hornbeam.files import FilePath
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.results import (
    Explanations,
    options_of,
    ranking_table,
    suspects_table,
)
from hornbeam.network.labels import in_words
from hornbeam.plot.explanations import probability_bars
from hornbeam.report.former_page import Page, Picture, Section, Table, write_page

_MAX_NAMES_IN_TITLE = 3


def write_explain_report(path: FilePath, answer: FollowUps, *, source: str, command: str) -> None:
    found = answer.found
    observations = [in_words(found.network, {name: value}) for name, value in found.evidence.items()]
    is_short = 0 < len(observations) <= _MAX_NAMES_IN_TITLE
    subject = ", ".join(observations) if is_short else counted(len(observations), "observation")
    page = Page(
        title=f"What explains {subject}",
        source=source,
        answer=answer.paragraphs(),
        notes=[*found.notes, *filter(None, [answer.unconstrained_line()])],
        sections=[*_what_next(answer), *([*_overview(answer), *_support(answer)] if found else [])],
        command=command,
        settings={"evidence": observations, "targets": _targets(found)} | options_of(found),
    )
    write_page(path, page)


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
            [Picture(f"The network around {found[0].in_words}", partial(plot.network, found), width=None)],
        ),
        Section(
            "The leading explanations",
            "A Bayes factor is how many times more probable an explanation makes the evidence than its "
            "absence does. The prior is its probability before the evidence, and the posterior after.",
            [Picture("Each explanation's prior and posterior", partial(probability_bars, shown))],
            Table([title.capitalize() for title in header], rows),
        ),
    ]


def _what_next(answer: FollowUps) -> list[Section]:
    sections = []
    header, suspects = suspects_table(answer.found)
    if suspects:
        text = "Each by itself, likeliest first. The prior is its probability before the evidence."
        sections.append(
            Section("Suspects", text, table=Table([each.capitalize() for each in header], suspects))
        )
    if (tests := answer.tests_table())[1]:
        text = (
            "What observing a variable is expected to tell about the suspects. One bit settles an even bet."
        )
        sections.append(Section("What to check next", text, table=Table(*tests)))
    return sections


def _support(answer: FollowUps) -> list[Section]:
    sections = []
    if len(answer.parts) > 1:
        text = "The Bayes factor of each state, given the rest of the best explanation."
        sections.append(Section("What each part adds", text, table=Table(*answer.parts_table())))
    if len(answer.findings) > 1:
        text = "What each observation multiplies the best explanation's factor by, given the others."
        picture = Picture("The factor that each observation brings", partial(plot.findings, answer.found))
        sections.append(Section("What speaks for it", text, [picture]))
    return sections


def _targets(found: Explanations) -> list[str]:
    """Each target, with its allowed states if they are not all."""
    return [
        name if states == found.network.states[name] else f"{name}={' or '.join(states)}"
        for name, states in found.targets.items()
    ]
