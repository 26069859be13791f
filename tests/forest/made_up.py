"""Fitted estimators around random trees, so that what follows a fit is tested apart from the samplers."""

from typing import NamedTuple

import numpy as np
import polars as pl

import hornbeam as hb
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.count import Count
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN, VARIANCE
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.inputs import gather_inputs
from hornbeam.forest.fitting.specification import Specification
from hornbeam.forest.fitting.training import prepare_training
from hornbeam.forest.posterior.draws import join_chains
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import ForestTerm
from hornbeam.table.binning import Binner
from hornbeam.table.columns import learn_table
from tests.forest.posterior.random_forests import random_chain, record, slow_draws

FAMILIES = {
    "normal": Normal(),
    "lognormal": Normal(log=True),
    "count": Count(),
    "bernoulli": Bernoulli(np.array(["ash", "elm"])),
    "categorical": Categorical(np.array(["ash", "elm", "oak"])),
}


class MadeUp(NamedTuple):
    model: object
    X: pl.DataFrame
    codes: np.ndarray  # (rows, features)
    trees: list  # by draw, as nested tuples
    variance_trees: list | None

    def link_draws(self):
        posterior = self.model._posterior
        return posterior.offset[:, None] + posterior.forest.scale * slow_draws(self.trees, self.codes)

    def noise_sds(self):
        log_variance = slow_draws(self.variance_trees, self.codes)[:, 0] if self.variance_trees else 0
        return self.model.sigma_draws_ * np.exp(log_variance / 2) * np.ones((len(self.codes), 1))


def prepared(X, y, target=None, **roles):
    """Training rows, by default with `y` as numbers."""
    return prepare_training(
        gather_inputs(X, y, **roles), target or Target(np.asarray(y, float)), Specification()
    )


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
    family="normal", *, variance=False, X=None, weights=None, depth=4, n_draws=12, scale=0.5, **fields
):
    """Two chains of half the draws each. `fields` replace those of the posterior."""
    rng, family = np.random.default_rng(depth), FAMILIES[family] if isinstance(family, str) else family
    X = mixed_table(rng, 60) if X is None else X
    binner = Binner.learn(learn_table(X))
    binned = binner.transform(X)

    def forest(predictor, scale, n_outputs, depth):
        chains = [
            random_chain(
                rng, binner.n_bins, binner.is_category, n_draws=n_draws // 2, n_outputs=n_outputs, depth=depth
            )
            for _ in "ab"
        ]
        draws = join_chains([record(chain, binner.n_bins) for chain in chains])
        terms[predictor] = ForestTerm(predictor, scale, draws, binner.n_bins)
        return chains[0] + chains[1]

    terms = {}
    trees = forest(MEAN, scale, family.n_outputs, depth)
    variance_trees = forest(VARIANCE, 1.0, 1, 2) if variance else None
    parameters = {name: rng.uniform(0.2, 0.4, n_draws) for name in family.parameters}
    parts = {"parameters": parameters, "offset": rng.normal(size=family.n_outputs), "n_chains": 2, **fields}
    posterior = Posterior(binner, family, terms, **parts).with_summary_of(binned, weights, 1)
    model = (hb.XBARTRegressor if posterior.classes is None else hb.XBARTClassifier)()._adopt(posterior, {})
    codes = np.concatenate([binned.codes, binned.wide_codes]).T.astype(int)
    return MadeUp(model, X, codes, trees, variance_trees)
