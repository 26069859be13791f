import numpy as np
import pytest
from scipy import stats

from hornbeam.errors import LimitError
from hornbeam.inference.rows import RowInference
from hornbeam.learn.em import TablePrior, fit_tables
from tests.learn import slow


def problem(seed, n_rows=40, n_hidden=1):
    rng = np.random.default_rng(seed)
    sizes, parents = slow.random_graph(rng, 7)
    tables = slow.random_tables(rng, sizes, parents)
    cases, chances = slow.joint(sizes, parents, tables)
    rows = rng.choice(cases, n_rows, p=chances)[:, : 7 - n_hidden]
    rows = np.where(rng.random(rows.shape) < rng.choice([0, 0.3, 0.8], 7 - n_hidden), -1, rows)
    return sizes, parents, tables, np.ascontiguousarray(rows, np.int16), rng.uniform(0.5, 3, n_rows)


def flat(tables):
    return np.concatenate([table.ravel() for table in tables])


@pytest.mark.parametrize("seed", range(25))
def test_expected_counts_match_enumeration(seed):
    sizes, parents, tables, rows, weights = problem(seed, n_hidden=seed % 3)
    counts, logs = RowInference(sizes, parents, rows).expected_counts(flat(tables), weights)
    expected, expected_logs = slow.expected_counts(sizes, parents, tables, rows, weights)
    np.testing.assert_allclose(counts, flat(expected), atol=1e-10)
    np.testing.assert_allclose(logs, expected_logs, atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_em_ends_where_an_enumerated_step_stays(seed):
    sizes, parents, tables, rows, weights = problem(seed, n_rows=200, n_hidden=0)
    priors = [TablePrior(pseudo_counts=np.ones_like(table)) for table in tables]
    fit = fit_tables(sizes, parents, priors, rows, weights, np.random.default_rng(0))
    learnt = fit.inference.split(fit.tables)
    for table, counts in zip(
        learnt, slow.expected_counts(sizes, parents, learnt, rows, weights)[0], strict=True
    ):
        np.testing.assert_allclose(table, (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True), atol=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_blanks_are_drawn_from_their_posterior(seed):
    """The false-alarm rate is 1e-4."""
    sizes, parents, tables, rows, _ = problem(seed, n_hidden=0)
    rows[0, :5] = -1
    row, (cases, chances) = rows[0], slow.joint(sizes, parents, tables)
    chances *= ((cases == row) | (row < 0)).all(axis=1)
    drawn = RowInference(sizes, parents, np.tile(row, (20_000, 1))).filled(
        flat(tables), np.random.default_rng(0)
    )
    seen, expected = (
        np.bincount(np.ravel_multi_index(drawn.T, sizes), minlength=len(cases)),
        chances / chances.sum() * 20_000,
    )
    is_common = expected > 10
    assert not seen[expected == 0].any()
    assert np.sum((seen - expected)[is_common] ** 2 / expected[is_common]) < stats.chi2.isf(
        1e-4, is_common.sum()
    )


def test_thousands_of_findings_do_not_underflow():
    tables, rows = (
        [np.array([0.5, 0.5])] + [np.array([[0.01, 0.99], [0.02, 0.98]])] * 2000,
        np.zeros((2, 2001), np.int16),
    )
    rows[0, 0] = -1
    logs = RowInference([2] * 2001, [()] + [(0,)] * 2000, rows).log_probabilities(flat(tables))
    np.testing.assert_allclose(logs, np.log(0.5) + 2000 * np.log([0.02, 0.01]))


def test_a_dense_network_is_refused_only_where_its_blanks_are_dense():
    pairs = [(one, other) for one in range(30) for other in range(one)]
    sizes, parents = [2] * (30 + len(pairs)), [()] * 30 + pairs
    RowInference(sizes, parents, -np.eye(30, len(sizes), dtype=np.int16))
    with pytest.raises(LimitError, match="too densely connected"):
        RowInference(sizes, parents, np.full((1, len(sizes)), -1, np.int16))


@pytest.mark.parametrize("n_signs", [100, 214, 400])
@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("slip", [0.001, 0])
def test_evidence_that_is_reversed_past_the_range_of_a_float(n_signs, is_linked, slip):
    """Half of the signs speak for each state of a blank cause, so that its posterior is its prior.

    If linked, the second half hang on a copy of the cause, so the ratio passes through a message.
    """
    half, prior = n_signs // 2, np.array([0.3, 0.7])
    parents = [[], [0], *[[0]] * half, *[[int(is_linked)]] * half]
    tables = flat([prior, np.eye(2), *[np.array([[1 - slip, slip], [slip, 1 - slip]])] * n_signs])
    rows = np.array([[-1, -1, *[0] * half, *[1] * half]] * 500, np.int16)
    inference = RowInference([2] * len(parents), parents, rows)
    counts, logs = inference.expected_counts(tables, np.ones(500))
    if not slip:
        assert (logs == -np.inf).all() and not counts.any()
        return
    np.testing.assert_allclose(logs, half * np.log(slip * (1 - slip)), rtol=1e-12)
    np.testing.assert_allclose(counts[:6] / 500, [0.3, 0.7, 0.3, 0, 0, 0.7], rtol=1e-9)
    drawn = inference.filled(tables, np.random.default_rng(0))
    assert drawn[:, 0].mean() == pytest.approx(0.7, abs=0.08)  # The false-alarm rate is 1e-4.
