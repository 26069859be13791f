import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.fitting.trials import Trials


@pytest.mark.parametrize(("noise", "tries_deep_trees"), [(0.05, True), (3.0, False)])
def test_a_noisy_table_gets_fewer_trials_and_draws(monkeypatch, noise, tries_deep_trees):
    tried, run = [], Trials.run
    monkeypatch.setattr(Trials, "run", lambda self, *given: tried.append(given[0]) or run(self, *given))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=400)
    model = hb.XBARTRegressor(random_state=0).fit(X, y)
    assert any(candidate.is_deep for candidate in tried) == tries_deep_trees
    assert (model.predict_draws(X[:1]).size == 100) == tries_deep_trees
