"""Hbp160-2 against the same search on pyAgrum, and the circuit kernel against the CPU."""

import math
from itertools import islice
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.peers import to_pyagrum
from hornbeam.inference.case import Case
from hornbeam.inference.circuits.compiler import compile_circuits
from hornbeam.inference.circuits.run import CACHE_LINE, Program, first_aligned, run_block
from hornbeam.jit import helper, kernel
from hornbeam.jit.simd import WIDE, load, multiply_add, splat, store, summed
from hornbeam.network.evidence import allowed_states, resolve_evidence
from hornbeam.search.beam import beam_search
from hornbeam.search.scorer import TIE, Level

METHOD = hb.HierarchicalBeam(width=160, successors=2)
_REPEATS = 50
_SLOTS_IN_L1 = 96


class PyAgrumSearch:
    """The same search, with one propagation in each of two reused junction trees for a beam entry."""

    def __init__(self, network: hb.Network, targets: list[str]) -> None:
        import pyagrum as gum

        model = to_pyagrum(network)
        self.model, self.engines = model, [gum.LazyPropagation(model), gum.LazyPropagation(model)]
        for engine in self.engines:
            engine.setNumberOfThreads(1)
            engine.setTargets(set(targets))
        self.targets = targets
        self.items = [(name, state) for name in targets for state in network.states[name]]
        names = np.array([name for name, _ in self.items])
        self.other_states = (names[:, None] == names) & ~np.eye(len(names), dtype=bool)
        self.sizes = {name: len(network.states[name]) for name in targets}

    def explain(self, evidence: dict[str, str]) -> tuple[dict[str, str], float, int]:
        """The best explanation, its log factor and the number of entries expanded."""
        self.evidence = evidence
        beams = beam_search(self, width=METHOD.width, successors=METHOD.successors)
        top = max(level.scores[0] for level in beams.levels)
        level = next(level for level in beams.levels if level.scores[0] >= top - TIE)
        best, score = level.members[0].tolist(), level.scores[0]
        # Hornbeam drops any state that does not raise the factor, so this does too.
        while len(best) > 1:
            shorter = max((self._score(rest := [i for i in best if i != item]), rest) for item in best)
            if shorter[0] < score - TIE:
                break
            score, best = shorter
        return dict(self.items[item] for item in best), score, beams.expanded

    def score_additions(self, level: Level) -> np.ndarray:
        first = level.members.shape[1] == 0
        holds, fails = np.ones((2, 1)), np.zeros((2, 1))
        if not first:
            holds, fails = (carried[:, level.parents, level.added] for carried in (self.holds, self.fails))
        given = np.stack([self._marginals(entry) for entry in level.members.tolist()], axis=1)
        others = given @ self.other_states
        self.holds, self.fails = holds[..., None] * given, fails[..., None] + holds[..., None] * others
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.log(self.holds[1] / self.holds[0] * self.fails[0] / self.fails[1])
            kept = (given[1] > 0) & (others[0] > 0)
            if first:
                self.singles = scores[0]
            else:
                cbf = given[1] / given[0] * others[0] / others[1]
                kept &= cbf >= (fails[0] / fails[1])[:, None] * (1 - 1e-12)
                kept &= (cbf >= METHOD.threshold) & (scores > self.singles + TIE)
        return np.where(kept, scores, -np.inf)

    def _propagate(self, entry: list[int]) -> dict[str, str]:
        assigned = dict(self.items[item] for item in entry)
        for engine, evidence in zip(self.engines, ({}, self.evidence), strict=True):
            engine.setEvidence(evidence | assigned)
            engine.makeInference()
        return assigned

    def _marginals(self, entry: list[int]) -> np.ndarray:
        """(2, items): each state's prior and posterior given the entry; 0 for the entry's own variables."""
        assigned, rows = self._propagate(entry), [[], []]
        for row, engine in zip(rows, self.engines, strict=True):
            for name in self.targets:
                row += [0.0] * self.sizes[name] if name in assigned else engine.posterior(name).tolist()
        return np.array(rows)

    def _score(self, entry: list[int]) -> float:
        self._propagate([])
        evidence = self.engines[1].evidenceProbability()
        self._propagate(entry)
        p, q = self.engines[0].evidenceProbability(), self.engines[1].evidenceProbability() / evidence
        return math.log(q * (1 - p) / (p * (1 - q)))


def against_pyagrum(data: Path, name: str, n_cases: int) -> list[object]:
    network = mre_protocol.read(data, name)
    warm_up, *cases = islice(mre_protocol.cases(network, name), n_cases + 1)
    mre_protocol.explain(hb.examples.network("asia"), {"xray": "yes"}, method=METHOD)  # Loads the kernels.

    def explain_all(some: list[mre_protocol.Case]) -> list[hb.Explanations]:
        return [
            mre_protocol.explain(network, evidence, targets=targets, method=METHOD)
            for evidence, targets in some
        ]

    _, first = timed(lambda: explain_all([warm_up]))
    peer, seconds, same, entries = PyAgrumSearch(network, warm_up.targets), [], 0, np.zeros(2)
    for position, case in enumerate(cases):
        # The two take turns and both are averaged, so that a slow spell of the machine hits both.
        # Hornbeam keeps nothing that depends on the observed states, so a repeat does all the work again.
        (assignment, score, expanded), theirs = timed(lambda case=case: peer.explain(case.evidence))
        results, ours = timed(lambda: explain_all(cases * _REPEATS))
        seconds.append([theirs, ours / len(results)])
        found = results[position]
        same += found.best.assignment == assignment and abs(found.best.log_bayes_factor - score) < 1e-8
        entries += found.statistics.expanded, expanded
    theirs, ours = np.mean(seconds, axis=0)
    return [
        name,
        f"{theirs * 1e3:,.0f}",
        f"{ours * 1e3:.2f}",
        f"{theirs / ours:,.0f}",
        f"{first * 1e3:.0f}",
        f"{same} of {n_cases}",
        "{:,.0f}; {:,.0f}".format(*entries / n_cases),
    ]


@helper(allocates=True)
def _slots(n_slots: int) -> np.ndarray:
    buffer = np.ones(n_slots * WIDE + CACHE_LINE)
    return buffer[first_aligned(buffer) :]


@kernel(allocates=True)
def _repeat_pass(program: Program, n_passes: int) -> None:
    values = _slots(program.n_slots)
    for _ in range(n_passes):
        run_block(program, values, WIDE)


@kernel(allocates=True)
def _multiply_in_registers(seed: float, n_rounds: int) -> float:
    values = np.arange(WIDE) * seed
    total, factor = load(values, 0, WIDE), splat(seed, WIDE)
    for _ in range(n_rounds):
        total = multiply_add(total, factor, factor)
    return summed(total)


@kernel(allocates=True)
def _multiply_in_cache(n_slots: int, n_rounds: int) -> float:
    """c = a * b, in order, through so many slots."""
    values, third = _slots(n_slots), n_slots // 3 * WIDE
    for _ in range(n_rounds):
        for at in range(0, third, WIDE):
            store(values, at, load(values, third + at, WIDE) * load(values, 2 * third + at, WIDE))
    return values[0]


def against_the_machine(data: Path, name: str) -> list[object]:
    """The posterior circuit's rate of multiply-adds and of memory traffic, beside the best that loops do."""
    network = mre_protocol.read(data, name)
    observations = resolve_evidence(network, next(mre_protocol.cases(network, name)).evidence)
    targets = tuple(allowed_states(network, None, observations, faults_only=False))
    program = compile_circuits(Case(network, observations, math.inf), targets, False, with_prior=False)[
        0
    ].program
    code, at, n_terms, slots_moved = program.operations.tolist(), 0, 0, 0
    while at < len(code):
        count, scaled = divmod(code[at + 1], 2)
        at, n_terms, slots_moved = at + 2 + 2 * count, n_terms + count, slots_moved + 1 + count * (2 - scaled)

    n_rounds, slot_bytes = 100, 8 * WIDE
    a_pass = timed(lambda: _repeat_pass(program, n_rounds), 20)[1] / n_rounds
    peak_terms = WIDE * 10**6 / timed(lambda: _multiply_in_registers(0.5, 10**6), 20)[1]

    def bandwidth(n_slots: int) -> float:
        repeats = 10**5 // n_slots
        return slot_bytes * n_slots * repeats / timed(lambda: _multiply_in_cache(n_slots, repeats), 20)[1]

    terms, traffic = WIDE * n_terms / a_pass, slot_bytes * slots_moved / a_pass
    return [
        name,
        f"{n_terms:,}",
        f"{slot_bytes * program.n_slots // 1024}",
        f"{a_pass / WIDE * 1e9:.0f}",
        f"{terms / 1e9:.1f} of {peak_terms / 1e9:.1f} ({terms / peak_terms:.0%})",
        f"{traffic / 1e9:.0f}",
        *(
            f"{traffic / rate:.0%} of {rate / 1e9:.0f}"
            for rate in map(bandwidth, (program.n_slots, _SLOTS_IN_L1))
        ),
    ]


def main() -> None:
    parser, parts = argument_parser(__doc__), ["peer", "kernel"]
    parser.add_argument("--cases", type=int, default=4, help="for each network; pyAgrum takes seconds a case")
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    options, names = parser.parse_args(), ("Alarm", "Hepar")
    print_machine()
    if "peer" in options.parts:
        header = ["network", "pyAgrum, ms", "Hornbeam, ms", "times faster", "first case, ms"]
        rows = (against_pyagrum(options.data, name, options.cases) for name in names)
        print_table([*header, "same answer", "entries expanded (Hornbeam; pyAgrum)"], rows)
    if "kernel" in options.parts:
        header = ["network", "multiply-adds", "slots, KiB", "ns an entry", "G multiply-adds/s", "GB/s"]
        print_table(
            [*header, "of a plain loop over as many slots", "of one within L1"],
            (against_the_machine(options.data, name) for name in names),
        )


if __name__ == "__main__":
    main()
