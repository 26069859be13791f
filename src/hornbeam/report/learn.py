"""The pictures in a report of a network, learnt or not."""

from functools import partial

from hornbeam import plot
from hornbeam.network.model import Network
from hornbeam.plot.diagram import MAX_DRAWN
from hornbeam.report.explain import validation_pictures
from hornbeam.report.page import Picture


def pictures(network: Network) -> dict[str, list[Picture]]:
    found = {}
    if len(network) <= MAX_DRAWN:
        found["network"] = [Picture("The network", partial(plot.network, network), width=None)]
    scores = getattr(network, "held_out_", None)  # Only a learnt network has it.
    if scores is not None and scores.validation is not None:
        found |= validation_pictures(scores.validation)
    return found
