"""The defaults of `explain` on simulated faults: how often they are right, and what their tests are worth.

A case is a sample of the network with a fault and an abnormal finding, of which half the leaves are observed.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed

_ALARM = "HYPOVOLEMIA LVFAILURE ANAPHYLAXIS INSUFFANESTH PULMEMBOLUS KINKEDTUBE DISCONNECT"
_HEPAR = "THepatitis ChHepatitis PBC fibrosis Steatosis Cirrhosis Hyperbilirubinemia RHepatitis carcinoma"
_WIN95_SETTINGS = (
    "NetPrint DSApplctn EPSGrphc PrtPScript TrTypFnts ScrnFntNtPrntrFnt PrntrAccptsTrtyp PrtQueue"
)
_N_TESTS = 5


class Case(NamedTuple):
    truth: dict[str, str]
    evidence: dict[str, str]


def faults_of(network: hb.Network, name: str) -> dict[str, list[str]]:
    if name == "Alarm":
        return {each: ["TRUE"] for each in _ALARM.split()} | {"INTUBATION": ["ESOPHAGEAL", "ONESIDED"]}
    if name == "Hepar":
        return {each: [s for s in network.states[each] if s != "absent"] for each in _HEPAR.split()}
    if name == "Win95":
        roots = [
            each for each in network if not network.parents[each] and each not in _WIN95_SETTINGS.split()
        ]
        return {each: [network.states[each][1]] for each in roots}
    return {each: list(states) for each, states in network.faults.items()}


def cases(network: hb.Network, faults: dict[str, list[str]], seed: int) -> Iterator[Case]:
    rng, inner = (
        np.random.default_rng(seed),
        {each for parents in network.parents.values() for each in parents},
    )
    leaves = [name for name in network if name not in inner and name not in faults]
    usual = {name: max(prior, key=prior.get) for name, prior in hb.posteriors(network).items()}
    while True:
        for truth in network.sample(1000, random_state=rng).iter_rows(named=True):
            order = rng.permutation(leaves).tolist()
            evidence = {name: truth[name] for name in order[: len(order) // 2]}
            is_abnormal = any(state != usual[name] for name, state in evidence.items())
            if is_abnormal and any(truth[name] in states for name, states in faults.items()):
                yield Case(truth, evidence)


def is_right(found: hb.Explanations, case: Case, faults: dict[str, list[str]]) -> bool:
    """Whether the answer names a fault, and every state of it is true."""
    states = (found.best.assignment if found else {}).items()
    names_fault = any(state in faults.get(name, ()) for name, state in states)
    return names_fault and all(case.truth[name] == state for name, state in states)


def first_is_right(found: hb.Explanations, case: Case) -> bool:
    return case.truth[found.suspects[0].variable] == found.suspects[0].state


def after_tests(network: hb.Network, case: Case, targets: object, *, suggested: bool) -> bool:
    """Whether the first suspect is right after the best of the default candidates, or random ones of them."""
    evidence = dict(case.evidence)
    found = hb.explain(network, evidence, targets=targets, max_size=1)
    chosen = sorted(test.variable for test in found.next_tests())
    random.Random(str(evidence)).shuffle(chosen)
    for step in range(min(_N_TESTS, len(chosen))):
        name = found.next_tests()[0].variable if suggested else chosen[step]
        evidence[name] = case.truth[name]
        found = hb.explain(network, evidence, targets=targets, max_size=1)
    return first_is_right(found, case)


def measure(data: Path, name: str, n_cases: int, seed: int) -> list[object]:
    network = mre_protocol.read(data, name)
    faults, rows = faults_of(network, name), []
    for case in islice(cases(network, faults, seed), n_cases):
        found, seconds = timed(lambda case=case: hb.explain(network, case.evidence, targets=faults))
        rows.append(
            [
                is_right(found, case, faults),
                is_right(hb.explain(network, case.evidence, targets=list(faults)), case, faults),
                first_is_right(found, case),
                is_right(mre_protocol.explain(network, case.evidence, targets=faults), case, faults),
                after_tests(network, case, faults, suggested=True),
                after_tests(network, case, faults, suggested=False),
                found.optimal,
                seconds,
            ]
        )
    *shares, seconds = np.mean(rows, axis=0)
    return [name, *(f"{share:.1%}" for share in shares), f"{1000 * seconds:.1f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=300, help="for each network")
    parser.add_argument("--networks", nargs="+", choices=["Alarm", "Hepar", "Win95", "Tcc"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_machine()
    mre_protocol.load_kernels()
    header = ["Network", "Default answer", "Given only the variables", "First suspect", "With no floor"]
    header += ["After 5 suggested tests", "After 5 random ones", "Proven", "ms a case"]
    names = mre_protocol.chosen(options, ["Alarm", "Hepar", "Win95", "Tcc"])
    print_table(header, (measure(options.data, name, options.cases, options.seed) for name in names))


if __name__ == "__main__":
    main()
