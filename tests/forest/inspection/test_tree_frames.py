from types import SimpleNamespace

import numpy as np
import pytest

from hornbeam.forest.inspection.tree_frames import _left_levels


@pytest.mark.parametrize(("n_splits", "share_left"), [(0, 0.5), (5, 0), (60, 0.3)])
def test_the_levels_of_subsets_are_those_whose_bits_are_set(n_splits, share_left):
    rng = np.random.default_rng(0)
    features = [
        SimpleNamespace(n_bins=n + 1, column=SimpleNamespace(levels=range(n))) for n in (2, 63, 64, 200)
    ]
    columns, first_words, words, expected = rng.integers(4, size=n_splits), [], [], []
    for column in columns:
        n_bins = features[column].n_bins
        codes = np.flatnonzero(rng.random(n_bins) < share_left).tolist()
        bits = sum(1 << code for code in codes)
        first_words.append(len(words))
        words += [bits >> shift & 2**64 - 1 for shift in range(0, n_bins, 64)]
        expected.append([str(code - 1) for code in codes if code])  # Code 0 is the blanks'.
    found = _left_levels(features, columns, np.array(first_words, np.int32), np.array(words, np.uint64))
    assert found.to_list() == [*expected, None]
