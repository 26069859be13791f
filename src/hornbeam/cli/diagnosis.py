"""The answer of `explain` for one case, as text."""

from collections.abc import Sequence

from hornbeam.cli.output import say, show_table
from hornbeam.display import counted, format_from_log, format_percent
from hornbeam.mre.diagnosis import Finding
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.results import Explanations, ranking_table, suspects_table
from hornbeam.network.labels import in_words

_MAX_FINDINGS_PER_SIDE = 5
_MIN_LOG_FACTOR = 5e-4


def show_diagnosis(answer: FollowUps) -> None:
    _show_ranking(answer.found)
    if likely := answer.likely:
        _heading("The best explanation is improbable. The best likely one:")
        factor, posterior = format_from_log(likely.log_bayes_factor), format_percent(likely.posterior)
        say(f"  {likely.in_words}: Bayes factor {factor}, posterior {posterior}")
    header, suspects = suspects_table(answer.found)
    if suspects:
        _heading("Suspects, each by itself")
        show_table([title.capitalize() for title in header], suspects)
    if (tests := answer.tests_table())[1]:
        _heading("What to observe next")
        show_table(*tests)
    if len(answer.parts) > 1:
        _heading("What each part of the best explanation adds, given the others")
        show_table(*answer.parts_table())
    if len(answer.findings) > 1:
        _show_findings(answer.found, answer.findings)
    if answer.unconstrained:
        say()
        say(answer.unconstrained_line())


def _show_ranking(found: Explanations) -> None:
    if found.implied:
        say(f"Certain: {in_words(found.network, found.implied)}")
        say()
    if found:
        say("Best explanations", heading=True)
        header, rows = ranking_table(found)
        ranked = [(rank, *row) for rank, row in enumerate(rows, 1)]
        show_table(["", *(title.capitalize() for title in header)], ranked, text_columns=[1])
    for sentence in found.verdict, *found.notes:
        say(sentence)


def _show_findings(found: Explanations, findings: Sequence[Finding]) -> None:
    evidence = found.evidence
    supporting = [finding for finding in findings if finding.log_bayes_factor > _MIN_LOG_FACTOR]
    opposing = [finding for finding in findings if finding.log_bayes_factor < -_MIN_LOG_FACTOR]
    sides = {"for": supporting[:_MAX_FINDINGS_PER_SIDE], "against": opposing[-_MAX_FINDINGS_PER_SIDE:]}
    rows = [
        (
            in_words(found.network, {each.variable: evidence[each.variable]}),
            side,
            format_from_log(each.log_bayes_factor),
        )
        for side, shown in sides.items()
        for each in shown
    ]
    if rows:
        _heading("Observations for and against the best explanation, each given the others")
        show_table(("Observation", "Speaks", "Multiplies its factor by"), rows, text_columns=[0, 1])
        if unlisted := len(findings) - len(rows):
            say(f"  and {counted(unlisted, 'observation')} of less weight")


def _heading(text: str) -> None:
    say()
    say(text, heading=True)
