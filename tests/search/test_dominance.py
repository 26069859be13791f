import numpy as np
import pytest

from hornbeam.jit import Array1, Out1, kernel
from hornbeam.mre.local_search import pool_of
from hornbeam.search.dominance import Pool, find_leaders


@kernel(allocates=True)
def leaders_of(pool: Pool, ends: Array1[np.int64], leaders: Out1[np.int64]) -> int:
    return find_leaders(pool, ends, leaders)


def undominated(scores, k):
    pool, leaders = pool_of(scores), np.empty(k, np.int64)
    return [list(scores)[entry] for entry in leaders[: leaders_of(pool, pool.sizes.cumsum(), leaders)]]


def test_a_tied_subset_wins_even_when_rounding_puts_it_lower():
    ranking = [(3.0, (0, 2)), (3.0 - 1e-12, (4,)), (3.0 - 2e-12, (0,)), (2.0, (0, 4)), (1e-12, (6,))]
    assert undominated({e: s for s, e in ranking}, 9) == [(0,), (4,)]


def test_only_a_minimal_superset_evicts():
    ranking = [(5.0, (0,)), (4.0, (0, 2)), (3.5, (4, 6)), (3.0, (2,)), (2.0, (4,))]
    assert undominated({e: s for s, e in ranking}, 9) == [(0,), (4, 6), (2,)]


@pytest.mark.parametrize("spacing", [1, 63, 512])  # At 512, items share bits.
def test_dominance_follows_its_definition(spacing):
    rng = np.random.default_rng(spacing)
    for _ in range(30):
        drawn = (spacing * np.flatnonzero(rng.random(9) < 0.4) for _ in range(40))
        scores = {tuple(items.tolist()): float(rng.integers(-1, 12)) for items in drawn if len(items)}
        ranked = sorted((e for e in scores if scores[e] > 0), key=lambda e: (-scores[e], len(e), e))
        minimal = [e for e in ranked if not any({*o} < {*e} and scores[o] >= scores[e] for o in ranked)]
        expected = [e for e in minimal if not any({*e} < {*o} and scores[o] > scores[e] for o in minimal)]
        assert undominated(scores, 8) == expected[:8]
