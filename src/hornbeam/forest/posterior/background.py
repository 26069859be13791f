"""What inspection needs to know of the training rows: counts, from which no row can be read back."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.posterior.routing import (
    BLOCK_ROWS,
    MASK_BYTES,
    Routes,
    allocate_masks,
    count_leaves,
    mask_rules,
)
from hornbeam.jit.simd import LANES
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.table.codes import Binned

MAX_ROWS_COUNTED = 1 << 17
_MEAN_REPEATS = 64
_ROWS_PER_TASK = 32 * BLOCK_ROWS


class Background(NamedTuple):
    """The shares of the training weight in each leaf and at each code."""

    leaf_shares: np.ndarray  # float32: in each leaf of each shape of the mean forest
    code_shares: np.ndarray  # float32: at each code of each feature, feature after feature

    def shares_by_feature(self, n_bins: np.ndarray) -> list[np.ndarray]:
        return np.split(self.code_shares.astype(np.float64), np.cumsum(n_bins)[:-1])


def count_background(
    routes: Routes, training: Binned, sample_weight: np.ndarray | None, *, n_jobs: int | None = 1
) -> Background:
    repeats = _as_repeats(sample_weight, training.n_rows)
    rows = np.flatnonzero(repeats)
    if len(rows) > MAX_ROWS_COUNTED:
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS_COUNTED, replace=False))
    if len(rows) < training.n_rows:
        training, repeats = training.take(rows), repeats[rows]
    count = partial(_count_rows, routes, training, repeats)
    in_leaves, at_codes = 0, 0  # These sums are whole numbers, so threads cannot change them.
    for leaves, codes in map_on_threads(count, range(0, len(rows), _ROWS_PER_TASK), n_jobs=n_jobs):
        in_leaves, at_codes = in_leaves + leaves, at_codes + codes
    return Background(*((counts / repeats.sum()).astype(np.float32) for counts in (in_leaves, at_codes)))


def _count_rows(routes: Routes, training: Binned, repeats: np.ndarray, first: int) -> tuple[Any, Any]:
    """Count the repeats in each leaf and at each code, over one task's rows."""
    end = min(first + _ROWS_PER_TASK, training.n_rows)
    in_leaves = np.zeros(len(routes.splits) + len(routes.start) - 1, np.int64)
    masks = allocate_masks(routes, training.n_bins)
    for row in range(first, end, BLOCK_ROWS):
        block = repeats[row : row + BLOCK_ROWS]
        mask_rules(routes, training, row, len(block), masks)
        count_leaves(routes, masks, _binary_digits(block), in_leaves)
        checkpoint()
    weights = None if np.all(repeats[first:end] == 1) else repeats[first:end].astype(np.float64)
    features = zip(training.by_feature(), training.n_bins, strict=True)
    return in_leaves, np.concatenate(
        [np.bincount(codes[first:end], weights, n_bins) for codes, n_bins in features]
    )


def _as_repeats(sample_weight: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Turn weights into whole numbers in proportion to them. Rounding the running total leaves no bias."""
    if sample_weight is None:
        return np.ones(n_rows, np.int64)
    weights = np.asarray(sample_weight, np.float64)
    if weights.mean() > _MEAN_REPEATS or np.any(weights % 1):
        weights = weights / weights.mean() * _MEAN_REPEATS
    return np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64)


def _binary_digits(repeats: np.ndarray) -> np.ndarray:
    """For each power of two, the mask of the rows whose number of repeats has it."""
    padded = np.zeros(BLOCK_ROWS, np.int64)
    padded[: len(repeats)] = repeats
    digits = padded >> np.arange(int(repeats.max()).bit_length())[:, None] & 1
    packed = np.packbits(digits.reshape(-1, 8, MASK_BYTES), axis=1, bitorder="little")
    return packed.view(np.uint64).reshape(-1, LANES)
