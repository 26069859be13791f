"""The pictures in a report of explanations."""

from functools import partial

from hornbeam import plot
from hornbeam.mre.diagnosis import Diagnosis
from hornbeam.mre.results import Explanations
from hornbeam.plot.explanations import probability_bars
from hornbeam.report.page import Picture


def pictures(result: Explanations | Diagnosis) -> dict[str, list[Picture]]:
    diagnosis = result.diagnosis() if isinstance(result, Explanations) else result
    found, likely = diagnosis.explanations, diagnosis.best_likely
    if not found:
        return {}
    shown = {f"{rank}.": each for rank, each in enumerate(found, 1)}
    if likely is not None and all(likely.assignment != each.assignment for each in found):
        shown["The best likely one."] = likely
    return {
        "explanations": [Picture("Each explanation's prior and posterior", partial(probability_bars, shown))],
        "network": [
            Picture(f"The network around {found[0].in_words}", partial(plot.network, found), width=None)
        ],
        "findings": [Picture("The factor that each observation brings", partial(plot.findings, found))],
    }
