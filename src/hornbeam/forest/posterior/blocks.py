"""Working through new rows a block at a time, so that memory does not grow with their number."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.table.codes import Binned

BlockFunction = Callable[..., np.ndarray]


def map_blocks(
    model: Any,
    summary: BlockFunction,
    rows: Binned,
    *arguments: Any,
    by_row: tuple[np.ndarray | None, ...] = (),
    size: int,
    n_jobs: int | None,
    doing: str,
) -> np.ndarray:
    """Join `summary(model, block, *its part of by_row, *arguments)` over blocks of `size` rows."""
    if rows.n_rows <= size:
        return summary(model, rows, *by_row, *arguments)
    blocks = [slice(first, first + size) for first in range(0, rows.n_rows, size)]
    tasks = (
        (rows.take(block), *(None if part is None else part[block] for part in by_row)) for block in blocks
    )
    results = map_tasks(_summarise_block, tasks, shared=(model, summary, arguments), n_jobs=n_jobs)
    with progress(doing, rows.n_rows) as advance, contextlib.closing(results):
        for block, result in zip(blocks, results, strict=True):
            if block.start == 0:
                out = np.empty((rows.n_rows, *result.shape[1:]), result.dtype)
            out[block] = result
            advance(len(result))
    return out


def _summarise_block(
    model: Any, summary: BlockFunction, arguments: tuple[Any, ...], block: tuple[Any, ...]
) -> np.ndarray:
    return summary(model, *block, *arguments)
