"""Tables 1 to 4 and Figure 3 of Zhu and Yuan's paper, with each method also scored against the optimum."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.mre_protocol import best_score

_TIED = 2e-9
_ALL_CRITERIA = (1, 2, 3)


def _hierarchical(width: int, successors: int, pruning: tuple[int, ...]) -> hb.HierarchicalBeam:
    return hb.HierarchicalBeam(width=width, successors=successors, pruning=pruning)


def _table_2_beams(width: int) -> dict[str, object]:
    beams = {f"Bm{width}": hb.Beam(width=width), f"Bmp{width}": hb.Beam(width=width, pruning=_ALL_CRITERIA)}
    for prefix, pruning in (("Hb", ()), ("Hbp", _ALL_CRITERIA)):
        beams |= {f"{prefix}{width}-{k}": _hierarchical(width, k, pruning) for k in (2, 4)}
    return beams


TABLE_2 = {"Fwd": hb.Forward(), "Tabu": hb.Tabu(), **_table_2_beams(160), **_table_2_beams(320)}
TABLE_3 = {f"Hbp{n}-{k}": _hierarchical(n, k, _ALL_CRITERIA) for n in (160, 320, 640) for k in (1, 2, 4)}
TABLE_4 = {
    "Hb640-4": _hierarchical(640, 4, ()),
    **{f"Criterion {criterion}": _hierarchical(640, 4, (criterion,)) for criterion in _ALL_CRITERIA},
    "Hbp640-4": _hierarchical(640, 4, _ALL_CRITERIA),
}
FIGURE_3 = {
    "Bm640": hb.Beam(width=640),
    **{f"Hb640-{k}": _hierarchical(640, k, ()) for k in (2, 4)},
    **{f"Hbp640-{k}": _hierarchical(640, k, _ALL_CRITERIA) for k in (2, 4)},
}
FIGURE_3_NETWORK = "Win95"
# The pairs of methods that bear on each of the paper's claims.
CLAIMS = {
    "Beams against local search": [
        (beam, local) for beam in ("Bm160", "Hbp160-2") for local in ("Fwd", "Tabu")
    ],
    "The second level": [
        (f"Hb{p}{width}-{k}", f"Bm{p}{width}") for p in ("", "p") for width in (160, 320) for k in (2, 4)
    ],
    "Pruning": [("Bmp160", "Bm160"), ("Hbp160-2", "Hb160-2"), ("Hbp640-4", "Hb640-4")],
    "Width": [("Hbp320-2", "Hbp160-2"), ("Hbp640-2", "Hbp320-2"), ("Hbp640-4", "Hbp160-4")],
    "Successors": [("Hbp160-2", "Hbp160-1"), ("Hbp160-4", "Hbp160-2"), ("Hbp640-4", "Hbp640-2")],
}
CRITERIA = [("Criterion 2", "Criterion 1"), ("Criterion 3", "Criterion 1"), ("Hbp640-4", "Criterion 1")]


class Runs(NamedTuple):
    """One method's results on a network, by case."""

    scores: np.ndarray
    seconds: np.ndarray
    pruned: np.ndarray
    duplicate_ratios: np.ndarray


class Experiment(NamedTuple):
    network: hb.Network
    n_targets: float
    finite_share: float
    runs: dict[str, Runs]
    baseline: np.ndarray  # the best score of any heuristic, as in the paper
    optimum: np.ndarray  # NaN where it was not proven in time


def run_experiment(data: Path, name: str, n_cases: int, time_limit: float) -> Experiment:
    print(f"Running {name}...", file=sys.stderr)
    network = mre_protocol.read(data, name)
    cases, finite_share = mre_protocol.finite_cases(network, name, n_cases)
    methods = TABLE_2 | TABLE_3 | TABLE_4 | (FIGURE_3 if name == FIGURE_3_NETWORK else {})
    rows, optimum = {label: [] for label in methods}, []
    for evidence, targets in cases:
        exact = mre_protocol.explain(
            network, evidence, targets=targets, k=1, method=hb.Exact(time_limit=time_limit)
        )
        optimum.append(best_score(exact) if exact.optimal else np.nan)
        for label, method in methods.items():
            found, seconds = timed(
                lambda e=evidence, t=targets, m=method: mre_protocol.explain(
                    network, e, targets=t, k=1, method=m
                )
            )
            if best_score(found) > exact.log_upper_bound + _TIED:
                raise AssertionError(f"{label} beat the upper bound on {name}: {evidence}, {targets}")
            counts = found.statistics
            rows[label].append(
                (best_score(found), seconds, sum(counts.pruned), counts.duplicates / (counts.retained or 1))
            )
    runs = {label: Runs(*np.transpose(results)) for label, results in rows.items()}
    baseline = np.max([each.scores for each in runs.values()], axis=0)
    n_targets = np.mean([len(case.targets) for case in cases])
    return Experiment(network, n_targets, finite_share, runs, baseline, np.array(optimum))


def print_networks(experiments: dict[str, Experiment]) -> None:
    def row(name: str, experiment: Experiment) -> list[object]:
        network, parents = (
            experiment.network,
            [p for each in experiment.network.parents.values() for p in each],
        )
        sizes = (
            len(network),
            len(network) - len(set(parents)),
            sum(map(len, network.states.values())),
            len(parents),
        )
        proven = np.count_nonzero(~np.isnan(experiment.optimum))
        missed = np.count_nonzero(experiment.baseline < experiment.optimum - _TIED)
        return [name, *sizes, f"{experiment.n_targets:.3g}", f"{experiment.finite_share:.0%}", proven, missed]

    print("Table 1\n")
    print_table(
        [
            "network",
            "nodes",
            "leaves",
            "states",
            "arcs",
            "targets",
            "finite",
            "proven",
            "missed by every heuristic",
        ],
        (row(*pair) for pair in experiments.items()),
    )


def print_accuracy(experiments: dict[str, Experiment]) -> None:
    def matched(label: str, best: str) -> list[float]:
        return [100 * np.mean(e.runs[label].scores >= getattr(e, best) - _TIED) for e in experiments.values()]

    def row(label: str) -> list[str]:
        shares = matched(label, "baseline")
        means = np.mean(shares), np.mean(matched(label, "optimum"))
        return [label, *(f"{share:.3g}" for share in shares), *(f"{mean:.1f}" for mean in means)]

    print("Tables 2 to 4: the percentage of cases that match the best heuristic; last, the optimum\n")
    print_table(["method", *experiments, "all", "optimal"], map(row, TABLE_2 | TABLE_3 | TABLE_4))


def paired(differences: list[np.ndarray]) -> tuple[float, float]:
    """The mean over networks of each one's mean over its cases, and the standard error of that."""
    variance = sum(each.var(ddof=1) / len(each) for each in differences)
    return float(np.mean([each.mean() for each in differences])), variance**0.5 / len(differences)


def print_differences(experiments: dict[str, Experiment]) -> None:
    def row(claim: str, one: str, other: str) -> list[str]:
        gains, log_speeds = [], []
        for experiment in experiments.values():
            new, old = experiment.runs[one], experiment.runs[other]
            least = experiment.baseline - _TIED
            gains.append(100.0 * (new.scores >= least) - 100.0 * (old.scores >= least))
            log_speeds.append(np.log(old.seconds / new.seconds))
        cells = ("{:.1f} ± {:.1f}".format(*paired([each])) for each in gains)
        speed, error = np.exp((found := paired(log_speeds))[0]), found[1]
        overall = "{:.2f} ± {:.2f}".format(*paired(gains))
        return [claim, f"{one} less {other}", *cells, overall, f"{speed:.3f} ± {speed * error:.3f}"]

    def efficiency(one: str, other: str) -> list[str]:
        rates = (
            [experiment.runs[label].pruned / experiment.runs[label].seconds / 1e3 for label in (one, other)]
            for experiment in experiments.values()
        )
        return [f"{one} less {other}", *("{:,.0f} ± {:,.0f}".format(*paired([a - b])) for a, b in rates)]

    print("Differences in points of accuracy, with paired standard errors; last, a geometric mean\n")
    rows = (row(claim, *pair) for claim, pairs in CLAIMS.items() for pair in pairs)
    print_table(["claim", "methods", *experiments, "all", "times faster"], rows)
    print("Differences in states pruned a millisecond\n")
    print_table(["methods", *experiments], (efficiency(*pair) for pair in CRITERIA))


def print_methods(
    title: str, labels: Iterable[str], experiments: dict[str, Experiment], cell: Callable[[Runs], str]
) -> None:
    print(f"{title}\n")
    print_table(
        ["method", *experiments],
        ([label, *(cell(e.runs[label]) for e in experiments.values())] for label in labels),
    )


def show_duplicates(experiment: Experiment, figure: Path | None) -> None:
    ratios = {label: experiment.runs[label].duplicate_ratios for label in FIGURE_3}
    edges = [0, 0.5, 1, 1.5, 2, 2.5, 3, 4, np.inf]
    print(f"Figure 3: the share of {FIGURE_3_NETWORK}'s cases by duplicates over retained solutions\n")
    print_table(
        ["method", "median", *(f"{edge:g}+" for edge in edges[:-1])],
        (
            [label, f"{np.median(r):.2f}", *(f"{count / len(r):.0%}" for count in np.histogram(r, edges)[0])]
            for label, r in ratios.items()
        ),
    )
    if figure is not None:
        from matplotlib.figure import Figure

        picture = Figure(figsize=(6, 5), layout="constrained")
        bins = np.linspace(0, max(map(max, ratios.values())), 25)
        for axes, prefix in zip(picture.subplots(2, sharex=True), ("Hb6", "Hbp"), strict=True):
            for label in ["Bm640", *(label for label in ratios if label.startswith(prefix))]:
                axes.hist(ratios[label], bins, density=True, histtype="step", label=label)
            axes.legend()
        picture.supxlabel("duplicates / retained solutions")
        picture.savefig(figure)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="for each network")
    parser.add_argument("--networks", nargs="+", choices=mre_protocol.FILES)
    parser.add_argument("--time-limit", type=float, default=30, help="seconds to prove a case's optimum")
    parser.add_argument("--figure", type=Path, help="also draw Figure 3 to this file")
    options = parser.parse_args()
    print_machine()
    mre_protocol.load_kernels()
    print(f"{options.cases:,} cases a network.\n")
    experiments = {
        name: run_experiment(options.data, name, options.cases, options.time_limit)
        for name in mre_protocol.chosen(options)
    }

    def milliseconds(runs: Runs) -> str:
        return f"{runs.seconds.mean() * 1e3:.1f}"

    def efficiency(runs: Runs) -> str:
        return f"{np.mean(runs.pruned / runs.seconds) / 1e3:,.0f}"

    print_networks(experiments)
    print_accuracy(experiments)
    print_differences(experiments)
    print_methods("Tables 2 and 3: milliseconds a case", TABLE_2 | TABLE_3, experiments, milliseconds)
    print_methods("Table 4: states pruned a millisecond", list(TABLE_4)[1:], experiments, efficiency)
    if FIGURE_3_NETWORK in experiments:
        show_duplicates(experiments[FIGURE_3_NETWORK], options.figure)


if __name__ == "__main__":
    main()
