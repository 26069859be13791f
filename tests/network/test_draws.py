import numpy as np
import pytest

from hornbeam.network.sampling import draw_given_parents, draw_states


@pytest.mark.parametrize("n_cases", [5, 500])  # fewer and more than the table has rows
def test_a_draw_inverts_the_cumulative_distribution(n_cases):
    rng = np.random.default_rng(0)
    table = rng.random((3, 4, 5)) * (rng.random((3, 4, 5)) < 0.6) + [0, 0.01, 0, 0, 0]
    parents = [rng.integers(size, size=n_cases) for size in table.shape[:-1]]
    uniforms = np.random.default_rng(1).random(n_cases)
    expected = [
        row.cumsum().searchsorted(uniform * row.sum(), side="right")
        for row, uniform in zip(table[*parents], uniforms, strict=True)
    ]
    assert draw_given_parents(table, parents, n_cases, np.random.default_rng(1)).tolist() == expected


def test_rounding_picks_no_impossible_state():
    weights = np.tile(
        [0, 5e-324, 0], (100, 1)
    )  # Half the products with a uniform number round up to the total.
    assert set(draw_states(weights, np.random.default_rng(0))) == {1}
