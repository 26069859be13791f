"""Hbp160-2 against the same search on pyAgrum, the circuit kernel against the CPU, and start-up time."""

import math
from itertools import islice
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed
from hornbeam.search.beam import beam_search
from hornbeam.search.scorer import TIE, Level

METHOD = hb.HierarchicalBeam(width=160, successors=2)


class PyAgrumSearch:
    """The same search, with one propagation in each of two reused junction trees for a beam entry."""

    def __init__(self, network: hb.Network, targets: list[str]) -> None:
        import pyagrum as gum

        model = gum.BayesNet()
        for node in network.nodes:
            model.add(gum.LabelizedVariable(node.name, "", list(node.states)))
        for node in network.nodes:
            for parent in reversed(node.parents):
                model.addArc(parent, node.name)
            model.cpt(node.name).fillWith(node.table.ravel().tolist())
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
    hb.explain(hb.examples.network("asia"), {"xray": "yes"}, method=METHOD)  # Loads the kernels.
    _, first = timed(lambda: hb.explain(network, warm_up.evidence, method=METHOD))
    peer, ours, theirs, same, entries = PyAgrumSearch(network, warm_up.targets), 0.0, 0.0, 0, np.zeros(2)
    # Each case is timed once, after a different one: nothing that depends on its evidence is reused.
    results = [timed(lambda case=case: hb.explain(network, case.evidence, method=METHOD)) for case in cases]
    for case, (found, seconds) in zip(cases, results, strict=True):
        (assignment, score, expanded), peer_seconds = timed(lambda case=case: peer.explain(case.evidence))
        same += found.best.assignment == assignment and abs(found.best.log_bayes_factor - score) < 1e-8
        ours, theirs = ours + seconds, theirs + peer_seconds
        entries += found.statistics.expanded, expanded
    return [
        name,
        f"{ours / n_cases * 1e3:.2f}",
        f"{theirs / n_cases * 1e3:,.0f}",
        f"{theirs / ours:,.0f}",
        f"{same} of {n_cases}",
        "{:,.0f}; {:,.0f}".format(*entries / n_cases),
        f"{first * 1e3:.0f}",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=5, help="for each network; pyAgrum takes seconds a case")
    parser.add_argument("--parts", nargs="+", default=["peer", "kernel", "start"])
    options = parser.parse_args()
    print_machine()
    if "peer" in options.parts:
        print_table(
            ["network", "Hornbeam, ms", "pyAgrum, ms", "times faster", "same answer", "entries expanded"]
            + ["first case, with planning, ms"],
            (against_pyagrum(options.data, name, options.cases) for name in ("Alarm", "Hepar")),
        )


if __name__ == "__main__":
    main()
