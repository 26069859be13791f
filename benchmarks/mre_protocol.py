"""The networks and test cases of Zhu and Yuan's experiments, which the MRE benchmarks share."""

import argparse
import functools
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks.data import network_file, networks_at_hand
from hornbeam.network.model import arrays_of

FILES = {
    "Alarm": "alarm.bif",
    "Hepar": "hepar2.bif",
    "Emdec": "emdec6g.derived.bif",
    "Tcc": "tcc4f.obfuscated.xdsl",
    "Insurance": "insurance.bif",
    "Win95": "win95pts.bif",
}
# These have few leaves, so the paper draws five sets of targets and observes all else.
_DRAWN_TARGETS = {"Insurance": 17, "Win95": 24}
_SETTINGS = 5

PAPER = {"min_posterior": 0, "faults_only": False}
explain = functools.partial(hb.explain, **PAPER)


class Case(NamedTuple):
    evidence: dict[str, str]
    targets: list[str]


def read(data: Path, name: str) -> hb.Network:
    return hb.read_network(network_file(data, FILES.get(name, name)))


def chosen(options: argparse.Namespace, usual: Iterable[str] = FILES) -> list[str]:
    """The networks that `--networks` names, or else those of the usual ones whose files are there."""
    return options.networks or networks_at_hand(options.data, {name: FILES.get(name, name) for name in usual})


def cases(network: hb.Network, name: str, seed: int = 0) -> Iterator[Case]:
    """Samples of the network with at least one abnormal observation. Any number of them is balanced."""
    rng = np.random.default_rng(seed)
    inner = [
        node for node, children in zip(network.names, arrays_of(network).children, strict=True) if children
    ]
    settings = [inner]
    if name in _DRAWN_TARGETS:
        settings = [rng.choice(inner, _DRAWN_TARGETS[name], replace=False).tolist() for _ in range(_SETTINGS)]
    normal = {node.name: node.default for node in network.nodes}
    for variable, prior in hb.posteriors(network).items() if None in normal.values() else ():
        normal[variable] = normal[variable] or max(prior, key=prior.get)
    while True:
        for targets in settings:
            evidence: dict[str, str] = {}
            while all(state == normal[variable] for variable, state in evidence.items()):
                evidence = {
                    name: state for name, state in sample(network, rng).items() if name not in targets
                }
            yield Case(evidence, targets)


def sample(network: hb.Network, rng: np.random.Generator) -> dict[str, str]:
    def draw(row: np.ndarray) -> int:
        return int(row.cumsum().searchsorted(rng.random() * row.sum(), side="right"))

    arrays, states = arrays_of(network), {}
    for variable in arrays.order:
        table, causes = arrays.tables[variable], tuple(states[parent] for parent in arrays.parents[variable])
        if isinstance(table, hb.NoisyMax):
            rows = [table.leak, *(effect[state] for effect, state in zip(table.effects, causes, strict=True))]
            states[variable] = min(map(draw, rows))
        else:
            states[variable] = draw(table[causes])
    return {node.name: node.states[states[variable]] for variable, node in enumerate(network.nodes)}


def finite_cases(network: hb.Network, name: str, n_cases: int) -> tuple[list[Case], float]:
    """Cases with a finite best factor, and the share of the protocol's cases that have one.

    Where evidence makes a target certain, every method returns that state at once. Such cases are
    replaced by new draws or, if under a tenth are finite, run without their certain targets.
    """

    def implied(case: Case) -> dict[str, str]:
        return explain(network, case.evidence, targets=case.targets, k=1, max_size=1).implied

    drawn = ((case, implied(case)) for case in cases(network, name))
    first = list(islice(drawn, n_cases))
    finite = [case for case, certain in first if not certain]
    share = len(finite) / n_cases
    if share < 0.1:
        trimmed = (
            Case(case.evidence, [target for target in case.targets if target not in certain])
            for case, certain in chain(first, drawn)
        )
        return list(islice((case for case in trimmed if case.targets), n_cases)), share
    return finite + list(
        islice((case for case, certain in drawn if not certain), n_cases - len(finite))
    ), share


def best_score(found: hb.Explanations) -> float:
    return found.best.log_bayes_factor if found else 0.0


def load_kernels() -> None:
    """Keep compiling and loading out of the timings."""
    causes = [hb.Node(f"c{i}", ["yes", "no"], [0.1, 0.9]) for i in range(10)]
    effect = hb.NoisyMax([[[0.5, 0.5], [0, 1]]] * len(causes))
    sign = hb.Node("sign", ["on", "off"], effect, parents=[cause.name for cause in causes])
    explain(hb.Network([*causes, sign]), {"sign": "on"})
