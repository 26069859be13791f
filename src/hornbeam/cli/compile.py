"""`hornbeam compile`."""

import subprocess
import sys
import time

from hornbeam.cli import options
from hornbeam.cli.output import say, show_json
from hornbeam.errors import HornbeamError
from hornbeam.progress import progress


def compile_kernels(*, jobs: options.Jobs = options.ALL_CORES, as_json: options.Json = False) -> None:
    """Compile everything now, so that no later job waits for it. For images and servers."""
    from hornbeam.cli.small_jobs import SMALL_JOBS
    from hornbeam.jit.cache import cache_folder
    from hornbeam.parallel.tasks import map_on_threads

    folder, began = cache_folder(), time.perf_counter()
    if folder is None:
        raise HornbeamError(
            "Compiled kernels cannot be kept. Set NUMBA_CACHE_DIR to a folder that you can write to, "
            "and leave HORNBEAM_NO_CACHE unset."
        )
    with progress("Compiling", len(SMALL_JOBS)) as advance:
        for _ in map_on_threads(_run_apart, SMALL_JOBS, n_jobs=jobs, ahead=len(SMALL_JOBS)):
            advance(1)
    seconds = time.perf_counter() - began
    if as_json:
        show_json({"folder": str(folder), "seconds": seconds})
    else:
        say(f"Compiled for this type of CPU in {seconds:.0f} s. The kernels are kept under {folder}.")


def _run_apart(name: str) -> None:
    """Run a small job in its own process, since Numba compiles only one function at a time in a process."""
    command = [sys.executable, "-P", "-m", "hornbeam.cli.small_jobs", name]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"its process ended with status {done.returncode}"
        raise HornbeamError(f"Compiling {name} failed: {cause}")
