"""`explain_cases` on two threads against one: the time a case, and whether the results are identical."""

import itertools
import json
import random
import time
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table, timed

NETWORKS = ("Alarm", "Hepar", "Emdec", "Win95")


def measure(data: Path, name: str, blank: float, n_cases: int, repeats: int) -> list[object]:
    network = mre_protocol.read(data, name)
    rng = random.Random(0)
    drawn = [
        {variable: state for variable, state in case.evidence.items() if rng.random() >= blank}
        for case in itertools.islice(mre_protocol.cases(network, name), n_cases)
    ]
    # Equal rows are explained once, which would flatter the time for each case.
    cases = list({tuple(case.items()): case for case in drawn}.values())
    hb.explain_cases(network, cases[:8], skip_implied=True, **mre_protocol.PAPER)
    seconds, busy, answers = {1: [], 2: []}, [], set()
    for _, n_jobs in itertools.product(range(repeats), seconds):
        started = time.process_time()
        results, elapsed = timed(
            lambda n=n_jobs: hb.explain_cases(
                network, cases, n_jobs=n, skip_implied=True, **mre_protocol.PAPER
            )
        )
        if n_jobs == 2:
            busy.append((time.process_time() - started) / elapsed)
        assert not results.errors, results.errors
        seconds[n_jobs].append(elapsed)
        answers.add(json.dumps(results.to_dicts()))
    # The machine's speed drifts, so each run is compared with the one beside it.
    gains = np.divide(seconds[1], seconds[2])
    return [
        name,
        f"{blank:.0%}",
        len(cases),
        *(f"{1000 * np.median(times) / len(cases):.1f}" for times in seconds.values()),
        f"{np.median(gains):.2f} ({gains.min():.2f} to {gains.max():.2f})",
        f"{np.median(busy):.2f}",
        "yes" if len(answers) == 1 else "NO",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--networks", nargs="+", choices=mre_protocol.FILES)
    parser.add_argument("--cases", type=int, default=200, help="cases drawn for each network")
    parser.add_argument("--blank", type=float, default=0, help="the share of cells that are left blank")
    parser.add_argument("--repeats", type=int, default=5, help="pairs of runs; medians are shown")
    arguments = parser.parse_args()
    print_machine()
    print_table(
        [
            "network",
            "blank",
            "distinct cases",
            "1 thread, ms a case",
            "2 threads, ms a case",
            "speed-up (range)",
            "cores busy",
            "identical",
        ],
        (
            measure(arguments.data, name, arguments.blank, arguments.cases, arguments.repeats)
            for name in mre_protocol.chosen(arguments, NETWORKS)
        ),
    )


if __name__ == "__main__":
    main()
