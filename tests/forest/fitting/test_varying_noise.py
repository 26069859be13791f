"""The default fit where the noise differs from row to row."""

import numpy as np

import hornbeam as hb


def test_quiet_rows_count_for_more_on_a_thousand_rows():
    """With equal weights the errors lie from 0.64 to 0.75, and with weights by precision near 0.5."""
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(10 + seed)
        X = rng.uniform(size=(3000, 8))
        f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
        y = f + (0.2 + 3 * X[:, 5]) * rng.normal(size=len(f))
        model = hb.XBARTRegressor(n_jobs=1, random_state=seed).fit(X[:1000], y[:1000])
        errors.append(np.sqrt(np.mean((model.predict(X[1000:]) - f[1000:]) ** 2)))
    assert np.median(errors) < 0.62
