"""Rows of NaN, which are accepted only where the parents' states cannot occur together."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.network.formats.api import parse_network
from tests.network.helpers import full_table, probability, random_network


def sparse_network(seed):
    rng, nodes = np.random.default_rng(seed), []
    for node in random_network(seed, 6).nodes:
        table = full_table(node)
        table = table * ((table == table.max(axis=-1, keepdims=True)) | (rng.random(table.shape) < 0.2))
        nodes.append(replace(node, table=table / table.sum(axis=-1, keepdims=True)))
    return hb.Network(nodes)


def test_a_row_may_be_nan_exactly_if_enumeration_finds_it_impossible():
    outcomes = []
    for network in map(sparse_network, range(6)):
        for node in (node for node in network.nodes if len(node.parents) == 2):
            for row in itertools.product(*map(range, node.table.shape[:-1])):
                table = node.table.copy()
                table[row] = np.nan
                nodes = [replace(each, table=table) if each is node else each for each in network.nodes]
                states = {name: network.states[name][i] for name, i in zip(node.parents, row, strict=True)}
                outcomes.append(probability(network, **states) > 0)
                if outcomes[-1]:
                    with pytest.raises(hb.HornbeamError, match="is NaN, but that can occur"):
                        hb.Network(nodes)
                else:
                    expected = hb.posteriors(network)[node.name]
                    assert hb.posteriors(hb.Network(nodes))[node.name] == pytest.approx(expected)
    assert 5 < sum(outcomes) < len(outcomes) - 5


BIF = """network n {}
variable a { type discrete [2] { y, n }; } variable b { type discrete [2] { y, n }; }
variable c { type discrete [2] { y, n }; }
probability (a) { table 0.3, 0.7; } probability (b | a) { (y) ROW; (n) 0.5, 0.5; }
probability (c | a, b) { (y, y) 0.9, 0.1; (n, y) 0.2, 0.8; (y, n) NaN, NaN; (n, n) 0, 1; }"""
NET = """net {} node a { states = ("y" "n"); } node b { states = ("y" "n"); } node c { states = ("y" "n"); }
potential (a) { data = (0.3 0.7); } potential (b | a) { data = ((ROW)(0.5 0.5)); }
potential (c | a b) { data = (((0.9 0.1)(NaN NaN))((0.2 0.8)(0 1))); }"""
DSC = """belief network "n" node a { type : discrete [2] = { "y", "n" }; }
node b { type : discrete [2] = { "y", "n" }; } node c { type : discrete [2] = { "y", "n" }; }
probability (a) { 0.3, 0.7; } probability (b | a) { (0) : ROW; (1) : 0.5, 0.5; }
probability (c | a, b) { (0, 0) : 0.9, 0.1; (1, 0) : 0.2, 0.8; (0, 1) : NaN, NaN; (1, 1) : 0, 1; }"""


@pytest.mark.parametrize("word", ["NaN", "NA"])
@pytest.mark.parametrize("content", [BIF, NET, DSC])
def test_files_as_bnlearn_writes_them(content, word):
    content = content.replace("NaN", word)
    network = parse_network("f", content.replace("ROW", "1, 0"))
    assert hb.posteriors(network)["c"]["y"] == pytest.approx(0.3 * 0.9 + 0.35 * 0.2)
    with pytest.raises(
        hb.HornbeamError, match=r"f, line \d: Variable 'c': the row for a=y, b=n .* can occur"
    ):
        parse_network("f", content.replace("ROW", "0.9, 0.1"))
