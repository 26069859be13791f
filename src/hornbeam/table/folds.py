"""What every method that holds out rows must get right: counted rows, and rows that are not independent."""

import math

import numpy as np

# Independent rows show an autocorrelation of this many standard errors once in 700 tables.
AUTOCORRELATION_ERRORS = 3.0


def split_counts(counts: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal each row's copies among equal folds at random, as if they were separate rows.

    The result is (rows, folds), and each row sums to its count. A fraction of a copy goes whole to one fold.
    """
    fractions, whole = np.modf(counts)
    pieces = rng.multinomial(whole.astype(np.int64), np.full(n_folds, 1 / n_folds)).astype(np.float64)
    pieces[np.arange(len(pieces)), rng.integers(n_folds, size=len(pieces))] += fractions
    return pieces


def neighbours_are_alike(centred: np.ndarray) -> bool:
    """Whether values with a mean of 0, such as residuals, have a clear positive autocorrelation at lag 1."""
    products = np.sum(centred[1:] * centred[:-1])
    return bool(products * math.sqrt(len(centred)) > AUTOCORRELATION_ERRORS * np.sum(centred**2))
