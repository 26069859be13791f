"""Two ways in which sweeps favour the columns that the forest already splits on."""

import numpy as np

_CONCENTRATION = 10.0  # of the Dirichlet prior, over all columns


def draw_column_weights(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the columns' weights given their counts of splits, under a Dirichlet prior (Linero 2018)."""
    concentration = min(1.0, _CONCENTRATION / len(counts))
    # Without a floor, a column that has lost its last split would hardly ever be found again.
    return np.maximum(rng.standard_gamma(concentration + counts), concentration / 10)


def draw_tried_columns(
    n_trees: int, n_tried: int, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the columns that each tree may split on, in proportion to Dirichlet(1 + counts) weights."""
    if n_tried >= len(counts) or not counts.any():
        return np.tile(np.arange(len(counts), dtype=np.int32), (n_trees, 1))
    shape = n_trees, len(counts)
    arrival = rng.standard_exponential(shape) / rng.standard_gamma(1.0 + counts, shape)
    return np.sort(np.argpartition(arrival, n_tried, axis=1)[:, :n_tried]).astype(np.int32)
