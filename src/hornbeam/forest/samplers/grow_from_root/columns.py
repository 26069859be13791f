"""Two ways in which sweeps favour the columns that the forest already splits on."""

import numpy as np

_CONCENTRATION = 10.0  # of the Dirichlet prior, over all columns
_EXPLORATION = 20.0  # The unused columns together are tried as often as a column with so many splits.


def draw_column_weights(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the columns' weights given their counts of splits, under a Dirichlet prior (Linero 2018)."""
    concentration = min(1.0, _CONCENTRATION / len(counts))
    # Without a floor, a column that has lost its last split would hardly ever be found again.
    return np.maximum(rng.standard_gamma(concentration + counts), concentration / 10)


def draw_tried_columns(
    n_trees: int, n_tried: int, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the columns that each tree may split on, in proportion to their counts of splits plus a little."""
    if n_tried >= len(counts):
        return np.tile(np.arange(len(counts), dtype=np.int32), (n_trees, 1))
    weights = counts + min(1.0, _EXPLORATION / len(counts))
    arrival = rng.standard_exponential((n_trees, len(counts))) / weights
    return np.sort(np.argpartition(arrival, n_tried, axis=1)[:, :n_tried]).astype(np.int32)
