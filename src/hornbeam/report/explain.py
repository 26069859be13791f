"""The pictures in a report of explanations, or of their validation."""

from functools import partial

from hornbeam import plot
from hornbeam.mre.diagnosis import Diagnosis
from hornbeam.mre.results import Explanations
from hornbeam.mre.validation import Validation
from hornbeam.plot.explanations import alarm_curve, probability_bars
from hornbeam.report.page import HALF, Picture


def validation_pictures(validation: Validation) -> dict[str, list[Picture]]:
    if not validation.curve:
        return {}
    return {"curve": [Picture("Hits against false alarms", partial(alarm_curve, validation), width=HALF)]}


def pictures(result: Explanations | Diagnosis | Validation) -> dict[str, list[Picture]]:
    if isinstance(result, Validation):
        return validation_pictures(result)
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
