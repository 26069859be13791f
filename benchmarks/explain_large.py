"""The default method on large networks with evidence on their leaves: time, memory and what it proves."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table

LARGE = "andes.bif pigs.bif pathfinder.bif.gz hailfinder.bif water.bif cpcs54.derived.bif munin1.bif"


def large_network(data: Path, name: str, n_cases: int) -> list[object]:
    """One row, in a process of its own so that the peak memory is this network's."""
    mre_protocol.load_kernels()
    rng, seconds, results = np.random.default_rng(0), [], []
    for _ in range(n_cases):
        network = mre_protocol.read(data, name)  # A new network object, so that each case plans afresh.
        inner = {parent for parents in network.parents.values() for parent in parents}
        evidence = {
            name: state for name, state in mre_protocol.sample(network, rng).items() if name not in inner
        }
        start = time.perf_counter()
        try:
            results.append(mre_protocol.explain(network, evidence, skip_implied=True))
        except hb.HornbeamError:
            return [name, len(network), len(inner), f"refused in {time.perf_counter() - start:.2f}", *"----"]
        seconds.append(time.perf_counter() - start)
    gaps = [found.log_upper_bound - found.best.log_bayes_factor for found in results if found]
    return [
        name,
        len(network),
        len(inner),
        f"{np.median(seconds):.2f}; {max(seconds):.2f}",
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        min((found.statistics.width or 0 for found in results), default=0),
        f"{sum(found.optimal for found in results)} of {n_cases}",
        f"{np.exp(max(gaps, default=0)):.3g}",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=5, help="for each network")
    parser.add_argument("--networks", nargs="+", help="file names")
    options = parser.parse_args()
    print_machine()
    header = [
        "network",
        "variables",
        "targets",
        "seconds (median; most)",
        "peak MiB",
        "narrowest beam",
        "proven",
    ]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = (
            pool.submit(large_network, options.data, name, options.cases).result()
            for name in mre_protocol.chosen(options, LARGE.split())
        )
        print_table([*header, "worst bound / best"], rows)


if __name__ == "__main__":
    main()
