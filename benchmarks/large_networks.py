"""`posteriors` and `explain` on large networks, with five observed leaves and no other option."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.data import network_file

LARGE = "munin1.bif munin.bif.gz link.bif.gz barley.bif.gz diabetes.bif.gz pigs.bif andes.bif"


def run(arguments: list[str]) -> tuple[dict, float, float]:
    """A whole process's JSON, seconds and peak MiB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "hornbeam", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        text = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(text), time.perf_counter() - start, usage.ru_maxrss / 1024


def measure(data: Path, name: str, n_cases: int) -> list[object]:
    path, rng = network_file(data, name), np.random.default_rng(0)
    network = hb.read_network(path)
    inner = {parent for parents in network.parents.values() for parent in parents}
    leaves, runs = [each for each in network if each not in inner], {"posteriors": [], "explain": []}
    for truth in network.sample(n_cases, random_state=rng).iter_rows(named=True):
        evidence = [f"--evidence={leaf}={truth[leaf]}" for leaf in rng.permutation(leaves)[:5]]
        for command, results in runs.items():
            results.append(run([command, str(path), *evidence]))
    worst = [
        f"{max(each[1] for each in results):.1f}; {max(each[2] for each in results):,.0f}"
        for results in runs.values()
    ]
    n_sampled = max(len(found["standard_errors"]) for found, *_ in runs["posteriors"])
    n_proven = sum(found["optimal"] for found, *_ in runs["explain"])
    return [
        name.split(".")[0].capitalize(),
        len(network),
        worst[0],
        n_sampled,
        worst[1],
        f"{n_proven} of {n_cases}",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", type=int, default=3, help="for each network")
    parser.add_argument("--networks", nargs="+", help="file names")
    options = parser.parse_args()
    print_machine()
    mre_protocol.load_kernels()
    header = ["Network", "Variables", "`posteriors`: s; MiB", "Sampled", "`explain`: s; MiB", "Proven"]
    names = mre_protocol.chosen(options, LARGE.split())
    print_table(header, (measure(options.data, name, options.cases) for name in names))


if __name__ == "__main__":
    main()
