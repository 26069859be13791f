import numpy as np
import pytest

import hornbeam as hb
from hornbeam.network.nodes import Node
from hornbeam.plot.trails import Trails


@pytest.mark.parametrize("seed", range(8))
def test_a_trail_is_open_exactly_where_one_variable_informs_another(seed):
    rng, nodes = np.random.default_rng(seed), []
    for name in "abcdefgh":
        parents = [node.name for node in nodes if rng.random() < 0.3]
        nodes.append(Node(name, ("0", "1"), rng.dirichlet([2, 2], 2 ** len(parents)), parents=parents))
    network = hb.Network(nodes)
    start, hard, soft = map(str, rng.permutation(network.names)[:3])
    evidence = {hard: "0", soft: {"0": 1.0, "1": 0.2}}
    one, other = (hb.posteriors(network, evidence | {start: state}) for state in "01")
    informed = {name for name in network if abs(one[name]["0"] - other[name]["0"]) > 1e-12}
    assert set(Trails(network, evidence).shortest(start)) - {hard} == informed - {start}


def test_directed_paths_are_preferred_and_other_trails_link_the_rest():
    trails = Trails(hb.examples.network("asia"), {"dysp": "yes", "xray": "yes"})
    assert trails.connecting(["lung"], ["dysp"]) == {("lung", "either"), ("either", "dysp")}
    through_the_collider = {("bronc", "dysp"), ("either", "dysp"), ("either", "xray")}
    assert trails.connecting(["bronc"], ["dysp", "xray"]) == through_the_collider
