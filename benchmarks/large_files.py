"""`hornbeam fit`, `effect` and `why` on a file, with memory capped at half its size (Linux only).

Beside it the same command runs with no cap and the table in memory, and must give the same bytes.
"""

import contextlib
import math
import multiprocessing
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import argument_parser, print_machine, print_table
from benchmarks.streaming import MB, apart, run

COMMANDS = {
    "fit": ["--target", "y", "-o", "model.hbm"],
    "effect": ["--treatment", "treated", "--outcome", "y", "-o", "model.hbm"],
    "why": ["--outcome", "y>2"],
}
_PART_ROWS = 10_000


def write_input(path: Path, n_bytes: int, n_columns: int) -> None:
    import numpy as np
    import polars as pl
    import pyarrow.parquet

    rng, writer = np.random.default_rng(0), None
    with path.open("wb") as file:
        while file.tell() < n_bytes:
            x, treated = rng.normal(size=(n_columns, _PART_ROWS)), rng.random(_PART_ROWS) < 0.5
            y = np.sin(3 * x[0]) + x[1] * x[2] + treated * (x[3] > 0) + rng.normal(size=_PART_ROWS)
            part = pl.DataFrame({f"x{j}": column for j, column in enumerate(x)})
            part = part.with_columns(kind=rng.choice(list("abc"), _PART_ROWS), treated=treated, y=y)
            if path.suffix == ".csv":
                file.write(part.write_csv(include_header=not file.tell()).encode())
            else:
                table = part.to_arrow()
                writer = writer or pyarrow.parquet.ParquetWriter(file, table.schema, use_dictionary=False)
                writer.write_table(table)
        if writer:
            writer.close()


def from_memory(arguments: list[str], folder: Path) -> None:
    from hornbeam.cli.process import run as run_here
    from hornbeam.tablefile import reading

    reading.BYTES_IN_MEMORY = math.inf
    with contextlib.chdir(folder), open("printed.txt", "w") as output, contextlib.redirect_stdout(output):
        run_here([*arguments, "--jobs", "1"])


def measure(
    folder: Path, form: str, commands: list[str], n_bytes: int, n_columns: int
) -> Iterator[list[str]]:
    source = folder / f"table.{form}"
    apart(write_input, source, n_bytes, n_columns)
    size = source.stat().st_size
    for command in commands:
        arguments = [command, str(source), *COMMANDS[command]]
        held, capped = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(2))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            expected = pool.apply_async(from_memory, (arguments, held))
            with contextlib.chdir(capped), open("printed.txt", "w") as output:
                peak, seconds = run(arguments, size // 2, output)
            expected.get()
        one, other = ({path.name: path.read_bytes() for path in each.iterdir()} for each in (held, capped))
        yield [command, form, f"{size / MB:,.0f}", f"{peak / MB:,.0f}", f"{seconds:.0f}", str(one == other)]
    source.unlink()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    parser.add_argument("--megabytes", type=int, default=2_400)
    parser.add_argument("--columns", type=int, default=400)
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        rows = (
            row
            for form in options.formats
            for row in measure(Path(name), form, options.commands, options.megabytes * MB, options.columns)
        )
        print_table(["Command", "Format", "File, MB", "Peak, MB", "CPU s", "The same from memory"], rows)


if __name__ == "__main__":
    main()
