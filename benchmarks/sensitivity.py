"""Sensitivity to every entry of a network beside one propagation in pyAgrum, and how well its limits hold."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum

import hornbeam as hb
from benchmarks.common import run_parts
from benchmarks.data import network_file
from benchmarks.diagnosis import cases, faults_of

NETWORKS = {"Hepar": "hepar2.bif", "Alarm": "alarm.bif", "Win95": "win95pts.bif"}
_N_CASES, _N_CASES_WITH_LIMITS, _N_CHECKS = 30, 4, 10


def cpu_ms(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return 1000 * (time.process_time() - start)


def speed(data: Path) -> Iterator[list[object]]:
    """Each case observes other leaves, so both sides plan afresh. The suspect is the best explanation."""

    def slopes(network: hb.Network, evidence: dict[str, str], of: dict[str, str]) -> object:
        return hb.sensitivity(network, evidence, of=of)[0]

    def propagate(engine: Any, evidence: dict[str, str], names: tuple[str, ...]) -> None:
        engine.setEvidence(evidence)
        engine.makeInference()
        for name in names:
            engine.posterior(name)

    pyagrum.setNumberOfThreads(1)
    for name, file in NETWORKS.items():
        network = hb.read_network(network_file(data, file))
        engine = pyagrum.LazyPropagation(pyagrum.loadBN(str(network_file(data, file))))
        faults, times = faults_of(network, name), []
        for case in islice(cases(network, faults, 0), _N_CASES + 1):
            if best := hb.explain(network, case.evidence, targets=faults).best:
                times.append(
                    [
                        cpu_ms(slopes, network, case.evidence, best.assignment),
                        cpu_ms(propagate, engine, case.evidence, network.names),
                        cpu_ms(propagate, engine, case.evidence, ()),
                    ]
                )
        ours, whole, messages = np.mean(times[1:], axis=0)  # The first case imports modules.
        n_entries = sum(node.table.size for node in network.nodes)
        yield [
            name,
            n_entries,
            *(f"{each:.1f}" for each in (ours, whole, ours / whole, messages, ours / messages)),
        ]


def limits(data: Path) -> Iterator[list[object]]:
    """A limit is wrong if `explain` differs at some random value inside it, or agrees just outside."""
    rng = np.random.default_rng(0)
    for name, file in NETWORKS.items():
        network = hb.read_network(network_file(data, file))
        faults, times, is_wrong = faults_of(network, name), [], []
        for case in islice(cases(network, faults, 0), _N_CASES_WITH_LIMITS):
            found = hb.sensitivity(network, case.evidence, targets=faults, limits=True)
            times.append(cpu_ms(repr, found))
            for entry in found._shown:
                for limit, end in (entry.lower, 0), (entry.upper, 1):
                    last = end if limit is None else limit.value
                    inside = [last, *(entry.value + (last - entry.value) * rng.random(_N_CHECKS))]
                    holds = all(keeps_answer(found, entry.network_with(value), faults) for value in inside)
                    is_short = limit is not None and keeps_answer(
                        found, entry.network_with(limit.beyond), faults
                    )
                    is_wrong.append(is_short or not holds)
        yield [name, f"{np.mean(times) / 1000:.1f}", len(is_wrong), sum(is_wrong)]


def keeps_answer(found: Any, network: hb.Network, targets: dict[str, list[str]]) -> bool:
    try:
        answer = hb.explain(network, found.evidence, targets=targets).answer
    except hb.HornbeamError:
        return False
    return (answer.assignment if answer else {}) == found.answer


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "speed": (
                speed,
                ["Network", "Entries", "ms", "pyAgrum, ms", "Propagations", "Messages only, ms", "Of those"],
            ),
            "limits": (limits, ["Network", "s for a case's limits", "Limits", "Wrong"]),
        },
    )
