"""`posteriors`, its neighbours and `posteriors_of_cases` beside pyAgrum's `LazyPropagation`. One thread.

pyAgrum gets its variables and states as numbers, and its answers stay in its own tables.
"""

import contextlib
import gc
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyagrum as gum

import hornbeam as hb
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.data import network_file
from benchmarks.peers import to_pyagrum

FILES = {
    "Alarm": "alarm.bif",
    "Hepar": "hepar2.bif",
    "Andes": "andes.bif",
    "Pigs": "pigs.bif",
    "Diabetes": "diabetes.bif.gz",
    "Munin": "munin.bif.gz",
    "Asia": "asia.bif",
    "Child": "child.bif",
    "Insurance": "insurance.bif",
    "Hailfinder": "hailfinder.bif",
    "Win95": "win95pts.bif",
    "Pathfinder": "pathfinder.bif.gz",
    "Water": "water.bif",
    "Barley": "barley.bif.gz",
}
DEFAULT_NETWORKS = list(FILES)[:6]
N_CASES = 10_000
_N_OBSERVED, _N_TARGETS = 5, 3
_MAX_CALLS, _SECONDS_A_FIGURE = 300, 0.25
_SECONDS_A_TABLE = 0.7
Evidence = dict[str, Any]


class Subject:
    """A network in both libraries, and cases that were drawn from it."""

    def __init__(self, data: Path, name: str) -> None:
        self.name, self.network = name, hb.read_network(network_file(data, FILES[name]))
        self.peer, self.rng = to_pyagrum(self.network), np.random.default_rng(0)
        inner = {parent for parents in self.network.parents.values() for parent in parents}
        self.leaves = [name for name in self.network.names if name not in inner]
        self.truths = self.network.sample(N_CASES, random_state=0)

    @cached_property
    def usual(self) -> list[str]:
        return self.some(self.leaves, _N_OBSERVED)

    def some(self, names: Sequence[str], count: int) -> list[str]:
        return self.rng.choice(names, min(count, len(names)), replace=False).tolist()

    def cases(self, observed: Callable[[], Sequence[str]]) -> list[Evidence]:
        return [{name: row[name] for name in observed()} for row in self.truths[:_MAX_CALLS].to_dicts()]

    def new_cases(self) -> list[Evidence]:
        return self.cases(lambda: self.some(self.network.names, _N_OBSERVED))

    def numbered(self, evidence: Evidence) -> dict[int, Any]:
        """Evidence as pyAgrum reads it fastest."""
        states = self.network.states
        return {
            self.peer.idFromName(name): states[name].index(value) if isinstance(value, str) else value
            for name, value in evidence.items()
        }

    def engine(self, evidence: dict[int, Any]) -> Any:
        engine = gum.LazyPropagation(self.peer)
        engine.setEvidence(evidence)
        return engine

    def propagate(self, engine: Any, targets: Sequence[str] | None = None) -> list[Any]:
        if targets:
            engine.setTargets(set(targets))
        engine.makeInference()
        return [engine.posterior(target) for target in targets or range(len(self.network))]

    def compare(
        self, cases: list[Evidence], ours: Callable[[Evidence], Any], theirs: Callable[[Any], Any]
    ) -> str:
        """The median times of a call and of a new engine's answer, and their ratio."""
        peers = median_seconds(lambda case: theirs(self.engine(case)), [*map(self.numbered, cases)])
        return in_words(median_seconds(ours, cases), peers)


def times_of(work: Callable[[Any], Any], inputs: Sequence[Any], allowed: float) -> list[float]:
    """The CPU seconds of each input in turn, until the time allowed is spent, but of three at least."""
    gc.collect()
    seconds: list[float] = []
    end = time.process_time() + allowed
    for number, each in enumerate(inputs, 1):
        start = time.process_time()
        with contextlib.suppress(gum.FatalError):  # pyAgrum's `mpe` fails on many cases, which are left out.
            work(each)
            seconds.append(time.process_time() - start)
        if number >= 3 and time.process_time() > end:
            break
    return seconds


def median_seconds(work: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    return float(np.median(times_of(work, inputs, _SECONDS_A_FIGURE) or np.nan))


def in_words(ours: float, peers: float) -> str:
    if np.isnan(peers):
        return f"{_rounded(1000 * ours)}; fails"
    return f"{_rounded(1000 * ours)}; {_rounded(1000 * peers)}; **{_rounded(peers / ours)}**"


def _rounded(number: float) -> str:
    return f"{number:.2g}" if number < 10 else f"{number:,.0f}"


def all_posteriors(subject: Subject) -> Iterator[str]:
    network, same, new = subject.network, subject.cases(lambda: subject.usual), subject.new_cases()
    unplanned = [hb.Network(network.nodes) for _ in range(5)]
    yield subject.compare(same[:5], lambda case: hb.posteriors(unplanned.pop(), case), subject.propagate)
    found = hb.posteriors(network, same[0])
    for cases in same, new:
        yield subject.compare(cases, lambda case: hb.posteriors(network, case), subject.propagate)
    expected = subject.propagate(subject.engine(subject.numbered(same[0])))
    pairs = zip(found.values(), expected, strict=True)
    yield f"{max(np.abs([*ours.values()] - theirs.toarray()).max() for ours, theirs in pairs):.0e}"


def neighbours(subject: Subject) -> Iterator[str]:
    network, targets = subject.network, subject.some(subject.network.names, _N_TARGETS)

    def softened(case: Evidence) -> Evidence:
        return {name: [0.9 if s == case[name] else 0.1 for s in network.states[name]] for name in case}

    for cases in [{}] * _MAX_CALLS, [*map(softened, subject.new_cases())]:
        yield subject.compare(cases, lambda case: hb.posteriors(network, case), subject.propagate)
    yield subject.compare(
        subject.new_cases(),
        lambda case: hb.posteriors(network, case, targets=targets),
        lambda engine: subject.propagate(engine, targets),
    )
    yield subject.compare(
        subject.new_cases(),
        lambda case: hb.most_probable(network, case),
        lambda engine: engine.mpe(),
    )
    yield subject.compare(
        subject.new_cases(),
        lambda case: hb.log_likelihood(network, [case]),
        lambda engine: engine.evidenceProbability(),
    )


def many_cases(subject: Subject) -> Iterator[str]:
    """The time for each case. Hornbeam takes fewer than all where a trial shows that those would be slow."""

    def blanked(names: Sequence[str], share: float) -> pl.DataFrame:
        kept = (pl.Series(subject.rng.random(N_CASES) >= share) for _ in names)
        return subject.truths.select(pl.when(k).then(name) for k, name in zip(kept, names, strict=True))

    def solve(frame: pl.DataFrame) -> float:
        unplanned = hb.Network(subject.network.nodes)
        return times_of(lambda cases: hb.posteriors_of_cases(unplanned, cases), [frame], 0)[0]

    def propagate(case: dict[int, Any]) -> None:
        engine.setEvidence(case)
        subject.propagate(engine)

    half = subject.leaves[::2]
    for frame in blanked(half, 0), blanked(subject.leaves, 0.5), blanked(subject.network.names, 0.8):
        n_cases = 10
        while (seconds := solve(frame[:n_cases])) < _SECONDS_A_TABLE and n_cases < N_CASES:
            n_cases *= 10
        engine = subject.engine({})
        rows = ({name: cell for name, cell in row.items() if cell} for row in frame[:_MAX_CALLS].to_dicts())
        peers = times_of(propagate, [*map(subject.numbered, rows)], _SECONDS_A_TABLE)
        yield f"{in_words(seconds / n_cases, float(np.mean(peers)))} ({n_cases:,}; {len(peers)})"


PARTS = {
    "all": (all_posteriors, ["First call", "New states", "New variables", "Largest difference"]),
    "neighbours": (
        neighbours,
        ["No evidence", "Soft evidence", "Three targets", "`most_probable`", "`log_likelihood`"],
    ),
    "cases": (many_cases, ["Half the leaves", "Leaves, 50% blank", "All columns, 80% blank"]),
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--networks", nargs="+", choices=FILES, default=DEFAULT_NETWORKS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    gum.setNumberOfThreads(1)
    print_machine()
    print("Each cell has Hornbeam's CPU milliseconds, pyAgrum's, and **how many times faster** that is.")
    print("For tables these are for one case, and in brackets is how many cases each library was timed on.\n")
    asia = hb.examples.network("asia")
    (
        hb.most_probable(asia),
        hb.posteriors(asia),
        hb.log_likelihood(asia, [{"xray": "yes"}]),
    )  # Load the kernels.
    hb.posteriors_of_cases(asia, asia.sample(1000, random_state=0))
    subjects = [Subject(options.data, name) for name in options.networks]
    for part in options.parts:
        work, header = PARTS[part]
        print_table(["Network", *header], ([subject.name, *work(subject)] for subject in subjects))


if __name__ == "__main__":
    main()
