"""The answer of `explain` for one case, as text."""

from collections.abc import Iterable, Sequence

from hornbeam.cli.output import say, show_table
from hornbeam.display import counted, format_from_log, format_percent
from hornbeam.mre.diagnosis import Finding
from hornbeam.mre.explanation import describe_states
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.mre.results import Explanations, ranking_table
from hornbeam.network.model import Network, informative_labels, labelled

_MAX_FINDINGS_PER_SIDE = 5
_MIN_LOG_FACTOR = 5e-4


def show_diagnosis(answer: FollowUps) -> None:
    network = answer.found.network
    _show_ranking(answer.found)
    if likely := answer.likely:
        _heading("The best explanation is improbable. The best likely one:")
        factor, posterior = format_from_log(likely.log_bayes_factor), format_percent(likely.posterior)
        say(f"  {likely}: Bayes factor {factor}, posterior {posterior}")
        _show_labels(network, likely.assignment)
    if len(answer.parts) > 1:
        _heading("What each part of the best explanation adds, given the others")
        rows = [(f"{p.variable}={p.state}", format_from_log(p.log_bayes_factor)) for p in answer.parts]
        show_table(("Part", "Bayes factor"), rows)
    if len(answer.findings) > 1:
        _show_findings(network, answer.findings)
    if answer.useful_tests:
        _heading("What to observe next, to tell these explanations apart")
        rows = [(labelled(network, test.variable), f"{test.bits:.3f}") for test in answer.useful_tests]
        show_table(("Variable", "Expected bits"), rows)


def _show_ranking(found: Explanations) -> None:
    if found.implied:
        say(f"Certain: {describe_states(found.implied)}")
        _show_labels(found.network, found.implied)
        say()
    if found:
        say(f"Best explanations{' over the other targets' if found.implied else ''}", heading=True)
        header, rows = ranking_table(found)
        ranked = [(rank, *row) for rank, row in enumerate(rows, 1)]
        show_table(["", *(title.capitalize() for title in header)], ranked, text_columns=[1])
    say(" ".join([found.verdict, *found.notes]))
    _show_labels(found.network, (name for explanation in found for name in explanation.assignment))


def _show_findings(network: Network, findings: Sequence[Finding]) -> None:
    supporting = [finding for finding in findings if finding.log_bayes_factor > _MIN_LOG_FACTOR]
    opposing = [finding for finding in findings if finding.log_bayes_factor < -_MIN_LOG_FACTOR]
    sides = {"for": supporting[:_MAX_FINDINGS_PER_SIDE], "against": opposing[-_MAX_FINDINGS_PER_SIDE:]}
    rows = [
        (labelled(network, each.variable, each.observation), side, format_from_log(each.log_bayes_factor))
        for side, shown in sides.items()
        for each in shown
    ]
    if rows:
        _heading("Observations for and against the best explanation, each given the others")
        show_table(("Observation", "Speaks", "Multiplies its factor by"), rows, text_columns=[0, 1])
        if unlisted := len(findings) - len(rows):
            say(f"  and {counted(unlisted, 'observation')} of less weight")


def _show_labels(network: Network, names: Iterable[str]) -> None:
    for name, label in informative_labels(network, names).items():
        say(f"  {name} is {label}")


def _heading(text: str) -> None:
    say()
    say(text, heading=True)
