"""The name by which the demo asks for a diagnosis."""

from hornbeam.mre.results import Explanations


class FollowUps:
    of = staticmethod(Explanations.diagnosis)
