"""What the benchmarks share: options, timing and Markdown output."""

import argparse
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--data`, the folder that holds `networks/` and `tables/`."""
    parser = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--data", type=Path, default=default, help="folder with networks/ and tables/")
    return parser


def run_parts(
    description: str | None,
    parts: Mapping[str, tuple[Callable[[Path], Iterable[Sequence[object]]], list[str]]],
) -> None:
    """Print a table for each part that `--parts` chooses, from its work on `--data` and its header."""
    parser = argument_parser(description)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    for part in options.parts:
        work, header = parts[part]
        print_table(header, work(options.data))


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result of `work` and its shortest wall time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def print_machine() -> None:
    from llvmlite.binding import get_host_cpu_name

    print(f"{get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(map(str, header)) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
