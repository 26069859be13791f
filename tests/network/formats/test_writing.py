from dataclasses import replace
from xml.etree import ElementTree

import pytest

import hornbeam as hb
from hornbeam.network.formats.api import parse_network
from tests.network.formats.samples import XDSL
from tests.network.helpers import assert_same_tables, random_network

SUFFIXES = ["bif", "xdsl", "BIF.gz", "xdsl.gz"]
AWKWARD = [
    'say "hi"',
    "a\\",
    "<b>&",
    "x;y}",
    "1",
    "Größe",
    "a//b",
    "/*c*/",
    "a,b",
    "(0, 5]",
    "a|b",
    "table",
    "日本",
]


def saved(network, path):
    hb.write_network(network, path)
    return hb.read_network(path)


def awkward_network():
    first = hb.Node(AWKWARD[0], AWKWARD, [1 / len(AWKWARD)] * len(AWKWARD), label='{"}; //')
    rows = [[1 / (row + 2), 1 - 1 / (row + 2)] for row in range(len(AWKWARD))]
    return hb.Network(
        [first, *(hb.Node(name, ["a b", "a_b"], rows, parents=[first]) for name in AWKWARD[1:])]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", range(4))
def test_tables_read_back_exactly(tmp_path, suffix, seed):
    network = random_network(seed)
    copy = saved(network, tmp_path / f"copy.{suffix}")
    assert copy.states == network.states
    assert_same_tables(network, copy, atol=0 if "xdsl" in suffix else 3e-16)
    if "xdsl" in suffix:
        assert all(type(copy[node.name].table) is type(node.table) for node in network.nodes)


@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
def test_labels_marks_and_positions_read_back(tmp_path, suffix):
    network = hb.Network([replace(node, position=(50, 70)) for node in parse_network("", XDSL).nodes])
    copy = saved(network, tmp_path / f"copy.{suffix}")
    for node in network.nodes:
        assert vars(copy[node.name]) | {"table": 0} == vars(node) | {"table": 0}


def test_xdsl_moves_whole_boxes_onto_the_page(tmp_path):
    network = hb.Network([replace(node, position=(5, -30)) for node in parse_network("", XDSL).nodes])
    hb.write_network(network, tmp_path / "copy.xdsl")
    boxes = ElementTree.parse(tmp_path / "copy.xdsl").iter("position")
    assert {tuple(box.text.split()[:2]) for box in boxes} == {("0", "0")}


def test_bif_keeps_awkward_names(tmp_path):
    network = awkward_network()
    copy = saved(network, tmp_path / "copy.bif")
    assert (copy.states, copy.nodes[0].label) == (network.states, network.nodes[0].label)
    assert_same_tables(network, copy)


def test_xdsl_keeps_awkward_names_as_labels(tmp_path):
    with pytest.warns(hb.HornbeamWarning, match="become labels"):
        copy = saved(awkward_network(), tmp_path / "copy.xdsl")
    assert all(name.isidentifier() for name in copy.names + copy.nodes[0].states)
    assert list(copy.nodes[0].state_labels) == [None if state.isalpha() else state for state in AWKWARD]
    assert [copy[name].name for name in AWKWARD[1:]] == list(copy.names[1:])
    assert copy.nodes[1].states == ("a_b_1", "a_b")


def test_a_refused_write_leaves_the_old_file(tmp_path):
    causes = [hb.Node(f"c{i}", ["on", "off"], [0.1, 0.9]) for i in range(30)]
    effect = hb.Node("e", ["on", "off"], hb.NoisyMax([[[0.5, 0.5], [0, 1]]] * 30), parents=causes)
    (tmp_path / "old.bif").write_text("old")
    with pytest.raises(hb.HornbeamError, match=r"'e'.*30 parents.*XDSL"):
        hb.write_network(hb.Network([*causes, effect]), tmp_path / "old.bif")
    with pytest.raises(hb.HornbeamError, match="BIF or XDSL only"):
        hb.write_network(hb.Network(causes), tmp_path / "new.net")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
