"""The answer of `explain` for one case, as text."""

from hornbeam.cli.output import show
from hornbeam.document import document_of
from hornbeam.mre.diagnosis import Diagnosis


def show_diagnosis(diagnosis: Diagnosis) -> None:
    show(document_of(diagnosis))
