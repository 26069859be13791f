"""Our networks as the peers take them."""

from typing import Any

import hornbeam as hb


def to_pyagrum(network: hb.Network) -> Any:
    import pyagrum as gum

    model = gum.BayesNet()
    for node in network.nodes:
        model.add(gum.LabelizedVariable(node.name, "", list(node.states)))
    for node in network.nodes:
        for parent in reversed(node.parents):
            model.addArc(parent, node.name)
        model.cpt(node.name).fillWith(node.table.ravel().tolist())
    return model
