"""Fitted estimators around random trees, so that what follows a fit is tested apart from the samplers."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from hornbeam.forest.estimators.fitted import FittedClassifier, FittedRegressor
from hornbeam.forest.posterior.draws import join_chains
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from tests.forest.posterior.random_forests import random_chain, record, slow_draws


class Regressor(FittedRegressor, BaseEstimator):
    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs


class Classifier(FittedClassifier, BaseEstimator):
    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs


class MadeUp(NamedTuple):
    model: object
    X: pl.DataFrame
    codes: np.ndarray  # (rows, features)
    trees: list  # by draw, as nested tuples
    variance_trees: list | None

    def link_draws(self):
        posterior = self.model._posterior
        return posterior.offset[:, None] + posterior.scale * slow_draws(self.trees, self.codes)

    def noise_sds(self):
        log_variance = slow_draws(self.variance_trees, self.codes)[:, 0] if self.variance_trees else 0
        return self.model.sigma_draws_ * np.exp(log_variance / 2) * np.ones((len(self.codes), 1))


def mixed_table(rng, n_rows):
    return pl.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "<b>colour</b>": rng.choice(["red", "green", "blue"], n_rows),
            "count": rng.integers(5, size=n_rows),
            "town": [f"town {k}" for k in rng.integers(12, size=n_rows)],
        }
    )


def made_up(
    link="identity", *, variance=False, X=None, weights=None, depth=4, n_draws=12, estimator=None, **fields
):
    """Two chains of half the draws each. `fields` replace those of the posterior."""
    rng = np.random.default_rng(depth)
    X = mixed_table(rng, 60) if X is None else X
    binner = Binner.learn(learn_table(X))
    binned, n_outputs = binner.transform(X), 3 if link == "softmax" else 1

    def forest(n_outputs, depth):
        chains = [
            random_chain(
                rng, binner.n_bins, binner.is_category, n_draws=n_draws // 2, n_outputs=n_outputs, depth=depth
            )
            for _ in "ab"
        ]
        return chains[0] + chains[1], join_chains([record(chain, binner.n_bins) for chain in chains])

    trees, mean = forest(n_outputs, depth)
    variance_trees, variance_draws = forest(1, 2) if variance else (None, None)
    if link in ("identity", "log"):
        model = estimator or Regressor()
        parts = {"sigma": rng.uniform(0.2, 0.4, n_draws), "variance": variance_draws}
    else:
        model = estimator or Classifier()
        parts = {"classes": np.array(["ash", "elm", "oak"][: max(2, n_outputs)])}
    parts |= {"offset": rng.normal(size=n_outputs), "scale": 0.5, "n_chains": 2, **fields}
    model._set_posterior(Posterior(binner, mean, link, **parts), binned, weights)
    codes = np.concatenate([binned.codes, binned.wide_codes]).T.astype(int)
    return MadeUp(model, X, codes, trees, variance_trees)
