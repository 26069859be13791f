"""The default method under the paper's protocol: how often it finds the best, proves it, and how fast."""

from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed
from benchmarks.mre_protocol import best_score

_TIED = 2e-9


def shares(data: Path, name: str, n_cases: int, time_limit: float) -> list[object]:
    network = mre_protocol.read(data, name)
    cases, finite = mre_protocol.finite_cases(network, name, n_cases)
    seconds, n_best, n_proven, worst_gap = [], 0, 0, 0.0
    for evidence, targets in cases:
        found, elapsed = timed(lambda e=evidence, t=targets: mre_protocol.explain(network, e, targets=t))
        # A wide beam checks every proof; the exact search gets time where there is none.
        rivals = [
            hb.HierarchicalBeam(width=320),
            *([] if found.optimal else [hb.Exact(time_limit=time_limit)]),
        ]
        best = max(
            best_score(mre_protocol.explain(network, evidence, targets=targets, method=m, k=1))
            for m in rivals
        )
        if best > found.log_upper_bound + _TIED:
            raise AssertionError(f"The upper bound is false on {name}: {evidence}, {targets}")
        seconds.append(elapsed)
        n_best += best_score(found) >= best - _TIED
        n_proven += found.optimal
        worst_gap = max(worst_gap, found.log_upper_bound - best_score(found))
    return [
        name,
        f"{finite:.0%}",
        f"{n_best / n_cases:.1%}",
        f"{n_proven / n_cases:.1%}",
        *(f"{statistic(seconds):.3f}" for statistic in (np.mean, np.median, max)),
        f"{np.exp(worst_gap):.3g}",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="for each network")
    parser.add_argument("--networks", nargs="+", choices=mre_protocol.FILES)
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for Exact on an unproven case")
    options = parser.parse_args()
    print_machine()
    mre_protocol.load_kernels()
    print(f"{options.cases:,} cases a network\n")
    print_table(
        [
            "network",
            "finite cases",
            "best known",
            "proven",
            "mean s",
            "median s",
            "most s",
            "worst bound / best",
        ],
        (
            shares(options.data, name, options.cases, options.time_limit)
            for name in mre_protocol.chosen(options)
        ),
    )


if __name__ == "__main__":
    main()
