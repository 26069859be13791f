"""Every public function and command, on a small and a large input, beside a peer or a floor."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from benchmarks import everything_commands, everything_networks, everything_tables
from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.everything_rows import Inputs, Row, seconds_of

SUBJECTS: dict[type[Inputs], list[Row]] = (
    everything_networks.SUBJECTS | everything_tables.SUBJECTS | everything_commands.SUBJECTS
)
SIZES = ("small", "large")


def rounded(number: float) -> str:
    """Two significant figures, without an exponent."""
    return f"{float(f'{number:.2g}'):,.10f}".rstrip("0").rstrip(".")


def measured(row: Row, sizes: list[Inputs]) -> list[str]:
    cells = [row.label, row.against]
    for inputs in sizes:
        ours, theirs = seconds_of(row.ours, inputs), seconds_of(row.theirs, inputs)
        cells += [rounded(1000 * ours), rounded(ours / theirs)]
    return cells


def table_rows(data: Path, only: list[str], sizes: list[str]) -> Iterator[list[str]]:
    for subject, rows in SUBJECTS.items():
        if chosen := [row for row in rows if any(word in f"{subject.__name__} {row.label}" for word in only)]:
            yield [f"**{subject.__name__}**", *[""] * (1 + 2 * len(sizes))]
            with tempfile.TemporaryDirectory() as folder:
                inputs = [
                    subject(data, Path(tempfile.mkdtemp(dir=folder)), is_large=size == "large")
                    for size in sizes
                ]
                yield from (measured(row, inputs) for row in chosen)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words in a row's name, or its subject")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    # Nothing has imported polars or pyAgrum yet, and commands inherit these.
    os.environ |= {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    warnings.simplefilter("ignore")
    print_machine()
    columns = [name for size in options.sizes for name in (f"{size.capitalize()}, ms", "Ratio")]
    print_table(["Work", "Against", *columns], table_rows(options.data, options.only, options.sizes))


if __name__ == "__main__":
    main()
