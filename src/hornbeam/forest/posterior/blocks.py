"""Working through new rows a block at a time, so that memory does not grow with their number."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.table.codes import Binned

Summary = Callable[..., np.ndarray]


def map_blocks(
    model: Any,
    summary: Summary,
    rows: Binned,
    *arguments: Any,
    by_row: tuple[np.ndarray, ...] = (),
    size: int,
    n_jobs: int | None,
    doing: str,
) -> np.ndarray:
    """`summary(model, block, *the block's part of by_row, *arguments)` for each `size` rows, as one array."""
    if rows.n_rows <= size:
        return summary(model, rows, *by_row, *arguments)
    blocks = [slice(first, first + size) for first in range(0, rows.n_rows, size)]
    tasks = ((rows.take(block), *(part[block] for part in by_row)) for block in blocks)
    results = map_tasks(_summarise_block, tasks, shared=(model, summary, arguments), n_jobs=n_jobs)
    with progress(doing, rows.n_rows) as advance, contextlib.closing(results):
        for block, result in zip(blocks, results, strict=True):
            if block.start == 0:
                out = np.empty((rows.n_rows, *result.shape[1:]), result.dtype)
            out[block] = result
            advance(len(result))
    return out


def _summarise_block(
    model: Any, summary: Summary, arguments: tuple[Any, ...], block: tuple[Any, ...]
) -> np.ndarray:
    return summary(model, *block, *arguments)
