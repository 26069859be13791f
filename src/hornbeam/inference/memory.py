"""The memory limit of exact inference, and the advice that a refusal gives about it."""

import math
from collections.abc import Callable
from typing import Any

from hornbeam.checks import real_number

DEFAULT_MEMORY_MB = 1024
MAX_BYTES = 2**36  # This keeps a circuit's nodes within 32-bit numbers.


def memory_limit_of(memory_mb: Any) -> float:
    """Check the option `memory_mb`, and convert it to bytes, up to `MAX_BYTES`."""
    return min(real_number("memory_mb", memory_mb, low=0, closed="high") * 2**20, MAX_BYTES)


def memory_advice(bytes_needed: Callable[[float], float], memory_limit: float) -> str:
    """A sentence that names a limit which is known to be enough.

    `bytes_needed(limit)` plans the query under a limit. Plans depend on the limit, so each is tried first.
    """
    needed = bytes_needed(MAX_BYTES)
    while needed <= MAX_BYTES:
        megabytes = math.ceil(needed / 2**20)
        needed = bytes_needed(megabytes * 2**20)
        if needed <= megabytes * 2**20:
            return (
                f"Exact inference here needs up to {_format_bytes(needed)}, and the memory limit is "
                f"{_format_bytes(memory_limit)}. Set memory_mb={megabytes} (--memory-mb {megabytes})."
            )
        needed *= 1.25
    return (
        f"Exact inference here needs over {_format_bytes(MAX_BYTES)}, which no memory limit allows. "
        "Ask about fewer variables, or leave out some observations."
    )


def _format_bytes(n_bytes: float) -> str:
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if n_bytes >= unit:
            return f"{n_bytes / unit:.4g} {name}"
    return f"{n_bytes:.0f} bytes"
