"""The defaults of `explain` on simulated cases: how often they are right, and what their tests are worth.

A case is a sample of the network, of which half the leaves are observed. A faulty case has a fault and an
abnormal finding, and a healthy case has no fault.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.data import networks_at_hand

_ALARM = "HYPOVOLEMIA LVFAILURE ANAPHYLAXIS INSUFFANESTH PULMEMBOLUS KINKEDTUBE DISCONNECT"
_HEPAR = "THepatitis ChHepatitis PBC fibrosis Steatosis Cirrhosis Hyperbilirubinemia RHepatitis carcinoma"
_WIN95_SETTINGS = (
    "NetPrint DSApplctn EPSGrphc PrtPScript TrTypFnts ScrnFntNtPrntrFnt PrntrAccptsTrtyp PrtQueue"
)
_N_TESTS = 5
_WITH_FAULTS = ("Alarm", "Hepar", "Win95", "Tcc")
_CHOICES = {"Child": "Disease", "Pathfinder": "Fault"}  # Every case of these has one of the diseases.
_FILES = mre_protocol.FILES | {"Child": "child.bif", "Pathfinder": "pathfinder.bif.gz"}
_RANGES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


class Case(NamedTuple):
    truth: dict[str, str]
    evidence: dict[str, str]
    is_faulty: bool
    is_abnormal: bool


def faults_of(network: hb.Network, name: str) -> dict[str, list[str]]:
    if name in _CHOICES:
        return {_CHOICES[name]: list(network.states[_CHOICES[name]])}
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


def samples(network: hb.Network, faults: dict[str, list[str]], seed: int) -> Iterator[Case]:
    """Cases as they arise, faulty or not."""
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
            is_faulty = any(truth[name] in states for name, states in faults.items())
            yield Case(truth, evidence, is_faulty, is_abnormal)


def cases(network: hb.Network, faults: dict[str, list[str]], seed: int) -> Iterator[Case]:
    """The faulty cases."""
    return (case for case in samples(network, faults, seed) if case.is_faulty and case.is_abnormal)


def is_right(found: hb.Explanations, case: Case, faults: dict[str, list[str]]) -> bool:
    """Whether `best` names a fault, and every state of it is true."""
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


def names_a_true_fault(explanation: hb.Explanation | None, case: Case, faults: dict[str, list[str]]) -> bool:
    states = (explanation.assignment if explanation else {}).items()
    return any(state in faults.get(name, ()) and case.truth[name] == state for name, state in states)


class Subject(NamedTuple):
    """A network, with the cases to measure it on."""

    name: str
    network: hb.Network
    faults: dict[str, list[str]]
    n_cases: int
    seed: int

    def faulty(self) -> list[Case]:
        return list(islice(cases(self.network, self.faults, self.seed), self.n_cases))

    def explain(self, case: Case) -> hb.Explanations:
        return hb.explain(self.network, case.evidence, targets=self.faults)


def percentages(rows: list[list[bool]]) -> list[str]:
    return [f"{share:.1%}" for share in np.mean(rows, axis=0)]


def print_answers(subjects: list[Subject]) -> None:
    def measure(subject: Subject) -> list[object]:
        network, faults, rows, seconds = subject.network, subject.faults, [], 0.0
        for case in subject.faulty():
            found, taken = timed(lambda case=case: subject.explain(case))
            seconds += taken
            rows.append(
                [
                    is_right(found, case, faults),
                    is_right(hb.explain(network, case.evidence, targets=list(faults)), case, faults),
                    first_is_right(found, case),
                    is_right(mre_protocol.explain(network, case.evidence, targets=faults), case, faults),
                    after_tests(network, case, faults, suggested=True),
                    after_tests(network, case, faults, suggested=False),
                    found.optimal,
                ]
            )
        return [subject.name, *percentages(rows), f"{1000 * seconds / len(rows):.1f}"]

    header = ["Network", "`best`", "Given only the variables", "First suspect", "With no floor"]
    header += ["After 5 suggested tests", "After 5 random ones", "Proven", "ms a case"]
    print_table(header, map(measure, subjects))


def print_alarms(subjects: list[Subject]) -> None:
    def measure(subject: Subject) -> list[object]:
        arising = samples(subject.network, subject.faults, subject.seed)
        healthy = islice((case for case in arising if not case.is_faulty), subject.n_cases)
        false_alarms = [[subject.explain(case).answer is not None] for case in healthy]
        hits = []
        for case in subject.faulty():
            found = subject.explain(case)
            is_alarm = found.answer is not None
            hits.append([is_alarm, is_alarm and is_right(found, case, subject.faults)])
        return [subject.name, *percentages(false_alarms), *percentages(hits)]

    print_table(["Network", "False alarms", "Hits", "Hits that are wholly true"], map(measure, subjects))


def print_calibration(subjects: list[Subject]) -> None:
    """Choosing cases by their truth would bias this, so it takes them as they arise, twice as many."""
    no_fault, is_healthy = np.transpose(
        [
            (subject.explain(case).no_fault, not case.is_faulty)
            for subject in subjects
            for case in islice(samples(subject.network, subject.faults, subject.seed), 2 * subject.n_cases)
        ]
    )
    places, rows = np.searchsorted(_RANGES[1:-1], no_fault), []
    for place, (low, high) in enumerate(pairwise(_RANGES)):
        if (chosen := places == place).any():
            shares = (f"{each[chosen].mean():.1%}" for each in (no_fault, is_healthy))
            rows.append([f"{low:.0%} to {high:.0%}", chosen.sum(), *shares])
    print_table(["`no_fault`", "Cases", "Its mean", "Had no fault"], rows)


def print_unmarked(subjects: list[Subject]) -> None:
    def measure(subject: Subject) -> list[object]:
        bare = hb.Network(replace(node, role=None, faults=(), default=None) for node in subject.network.nodes)
        rows, seconds = [], 0.0
        for case in subject.faulty():
            found, taken = timed(lambda case=case: hb.explain(bare, case.evidence))
            seconds += taken
            rows.append(
                [
                    names_a_true_fault(each, case, subject.faults)
                    for each in (found.answer, subject.explain(case).best)
                ]
            )
        means.append(np.mean(rows, axis=0))
        return [subject.name, *percentages(rows), f"{1000 * seconds / len(rows):.1f}"]

    means = []
    rows = [*map(measure, subjects), ["Mean", *percentages(means), ""]]
    print_table(["Network", "No marks or targets", "`best`, given the targets", "ms a case"], rows)


_PARTS = {
    "answers": print_answers,
    "alarms": print_alarms,
    "calibration": print_calibration,
    "unmarked": print_unmarked,
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=300, help="for each network")
    parser.add_argument("--networks", nargs="+", choices=[*_WITH_FAULTS, *_CHOICES])
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_machine()
    mre_protocol.load_kernels()
    subjects = []
    for name in options.networks or networks_at_hand(
        options.data, {each: _FILES[each] for each in (*_WITH_FAULTS, *_CHOICES)}
    ):
        network = mre_protocol.read(options.data, _FILES[name])
        subjects.append(Subject(name, network, faults_of(network, name), options.cases, options.seed))
    for part in options.parts:
        _PARTS[part]([each for each in subjects if part == "unmarked" or each.name in _WITH_FAULTS])


if __name__ == "__main__":
    main()
