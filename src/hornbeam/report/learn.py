"""The picture in a report of a network, learnt or not."""

from functools import partial

from hornbeam import plot
from hornbeam.network.model import Network
from hornbeam.plot.diagram import MAX_DRAWN
from hornbeam.report.page import Picture


def pictures(network: Network) -> dict[str, list[Picture]]:
    if len(network) > MAX_DRAWN:
        return {}
    return {"network": [Picture("The network", partial(plot.network, network), width=None)]}
