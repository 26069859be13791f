"""Screening a wide table, so that an effect's fits spend no time on columns that predict nothing.

A feature is kept if it predicts the treatment, the outcome or the effect: the double selection of Belloni,
Chernozhukov and Hansen (2014), with the product of the two residuals standing for the effect. Selection is
sound only where few features matter. So all are kept if the others together still predict something, or if
adjusting for them would move the average effect.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.treatment_likelihood import is_dose
from hornbeam.forest.fitting.causal import sparse_forest
from hornbeam.forest.fitting.defaults import Effects
from hornbeam.forest.fitting.method import Schedule
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.linear import LinearPrior, linear_basis
from hornbeam.forest.gibbs.terms import TermPrior
from hornbeam.forest.posterior.draws import LEAF_NODE
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned

_MAX_UNSCREENED = 100  # features
_MIN_ROWS = 2000  # With fewer, a confounder that matters may not be seen.
_MAX_SHARE_KEPT = 0.5  # Past this, little time is saved.
_MAX_FITTED_ROWS = 25_000  # The tests of residuals take all the rows.
_ROWS_SHUFFLED = 4096
_N_SWEEPS = 3  # to burn in, and as many to keep
_N_TREES, _N_OUTCOME_TREES = 15, 40
_LEAST_CHANGE = 12  # in the sum of squares, over the noise's variance
_MAX_ROUNDS = 5
# How many useless features each test lets in. One that seems by chance to change the effect does most harm.
_FALSE_FINDS, _FALSE_MODIFIERS = 0.5, 0.02
_SURE_FIND = 0.005
_DENSE = 2.5  # standard deviations of the sum of the other features' scores
_CONFOUNDED = 2.0  # standard deviations of the change that the other features would make to the average
_FEATURES_AT_ONCE = 256
_GROUP_ENDS = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)  # as shares of the rows


def is_worth_screening(training: Training) -> bool:
    return training.n_columns > _MAX_UNSCREENED and training.n_rows >= _MIN_ROWS


def useful_features(
    training: Training, outcomes: Iterable[np.ndarray], is_kept: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add to the mask `is_kept` the features that one contrast needs. The rows have two arms, or doses."""
    screen, treatment = _Screen(training, is_kept.copy(), rng), training.target.treatment
    side = screen.residuals(treatment if is_dose(treatment) else treatment > 0, _N_TREES, _FALSE_FINDS)

    def without_effect(y: np.ndarray) -> np.ndarray:
        return y - side * (training.target.average(y * side) / (training.target.average(side**2) or 1))

    for y in outcomes:
        residuals = screen.residuals(without_effect(_scaled(y)), _N_OUTCOME_TREES, _FALSE_FINDS)
        screen.residuals(without_effect(residuals) * side, _N_TREES, _FALSE_MODIFIERS)
        screen.keep_all_if_confounded(side, without_effect(residuals))
    return screen.is_kept


def with_features(training: Training, is_kept: np.ndarray) -> Training:
    """The rows with only some of their features."""
    if is_kept.all():
        return training
    binner, (codes, wide_codes, n_bins, is_category) = training.binner, training.binned
    is_narrow_kept, is_wide_kept = np.split(is_kept, [len(codes)])
    binned = Binned(codes[is_narrow_kept], wide_codes[is_wide_kept], n_bins[is_kept], is_category[is_kept])
    features = tuple(binner.features[index] for index in np.flatnonzero(is_kept))
    return replace(
        training,
        binner=Binner(binner.schema, features),
        features=Features.of(binned, twice=training.features.by_row.size > 0),
    )


def on_all_features(posterior: Posterior, binner: Binner, is_kept: np.ndarray) -> Posterior:
    """The posterior of a fit `with_features`, as one on all the binner's features."""
    if is_kept.all():
        return posterior
    terms: dict[str, Any] = dict(posterior.terms)
    terms = {name: term.widened(binner.n_bins, is_kept) for name, term in terms.items()}
    return replace(posterior, binner=binner, terms=terms)


def _scaled(values: np.ndarray) -> np.ndarray:
    """The values from 0 to 1, so that no product of them overflows."""
    values = values / (np.abs(values.astype(float)).max() or 1)
    return (values - values.min()) / (np.ptp(values) or 1)


class _Screen:
    """Gathers the features that predict each of some quantities."""

    def __init__(self, training: Training, is_kept: np.ndarray, rng: np.random.Generator) -> None:
        self.is_kept, self._training, self._rng = is_kept, training, rng
        self._tests, self._rows = ScoreTests(training), np.arange(training.n_rows)
        self._sample, self._sample_tests = training, self._tests
        if training.n_rows > _MAX_FITTED_ROWS:
            self._rows = np.sort(rng.choice(self._rows, _MAX_FITTED_ROWS, replace=False))
            self._sample = training.take(self._rows)
            self._sample_tests = ScoreTests(self._sample)

    def residuals(self, values: np.ndarray, n_trees: int, n_false: float) -> np.ndarray:
        """Keep the features that predict the values, and return what those leave unexplained.

        Trees on all the features make a start. Then the residuals of a fit on the kept features are tested
        against each feature and each pair, until no more are found.
        """
        values = _scaled(values)
        if self.is_kept.all() or not values.any():
            return values
        self.is_kept |= self._relied_on(self._fit(self._sample, values, n_trees, is_linear=False), values)
        self.is_kept[0] |= not self.is_kept.any()  # A model needs a feature.
        is_binary = np.all((values == 0) | (values == 1))
        for _ in range(_MAX_ROUNDS):
            fit = self._fit(with_features(self._sample, self.is_kept), values, n_trees, is_linear=True)
            residuals = values - fit.predict(
                Forecast.mean, with_features(self._training, self.is_kept).binned
            )
            p_values, scores = self._tests.of(residuals)
            p_values = np.minimum(p_values, self._sample_tests.of_pairs(residuals[self._rows]))
            if not is_binary:  # A column that decides the noise shows in the residuals' size.
                p_values = np.minimum(p_values, self._tests.of(np.abs(residuals))[0])
            n_expected = np.where(self.is_kept, np.inf, p_values * len(p_values))  # so extreme, by chance
            self.is_kept |= n_expected < n_false
            if self.is_kept.mean() > _MAX_SHARE_KEPT:
                break
            if n_expected.min() >= _SURE_FIND:  # A fit with the new features would leave much the same.
                others = scores[~self.is_kept]
                if others.sum() < _DENSE * math.sqrt(len(others)):
                    return residuals
                break
        self.is_kept[:] = True
        return residuals

    def keep_all_if_confounded(self, side: np.ndarray, residuals: np.ndarray) -> None:
        """Confounders too faint to be seen one by one still move the average together."""
        if (
            not self.is_kept.all()
            and abs(self._tests.agreement(side, residuals, ~self.is_kept)) > _CONFOUNDED
        ):
            self.is_kept[:] = True

    def _relied_on(self, fit: Posterior, values: np.ndarray) -> np.ndarray:
        """Which features, when shuffled, move the fit by more than trees that follow the noise would."""
        target = self._sample.target
        noise = target.average(
            np.square(values[self._rows] - fit.predict(Forecast.mean, self._sample.binned))
        )
        picks = self._rng.permutation(self._sample.n_rows)[:_ROWS_SHUFFLED]
        rows, weights = self._sample.binned.take(picks), target.row_weights
        fitted, by_feature = fit.predict(Forecast.mean, rows), rows.by_feature()
        shapes, changes = fit.forest.draws.shapes, np.zeros(len(by_feature))
        for feature in np.unique(shapes.column[shapes.kind != LEAF_NODE]).tolist():
            codes = by_feature[feature]
            codes[:] = np.roll(codes, 1)  # The rows are in a random order.
            squares = np.square(fit.predict(Forecast.mean, rows) - fitted)
            changes[feature] = np.average(squares, weights=weights[picks]) / 2
            codes[:] = np.roll(codes, -1)
        return changes * weights.sum() > _LEAST_CHANGE * noise

    def _fit(self, rows: Training, values: np.ndarray, n_trees: int, *, is_linear: bool) -> Posterior:
        forest = sparse_forest(Effects.propensity._replace(n_trees=n_trees), rows, MEAN)
        terms: dict[str, TermPrior] = {MEAN: forest}
        if is_linear:
            terms[LINEAR] = LinearPrior(linear_basis(rows.binner, rows.features))
        family = Normal()
        model = Model(rows.features, family.likelihood(Target(values[self._rows], rows.target.weight)), terms)
        schedule = Schedule([Phase(GrowFromRoot(), _N_SWEEPS, _N_SWEEPS)])
        return schedule.sample(rows, family, model, self._rng, 1, "Screening").posterior


class ScoreTests:
    """Tests of whether the mean of some residuals depends on each feature.

    One test is of a trend in an ordered feature's ranks. The other compares a few groups of its bins, or a
    category's levels.
    """

    def __init__(self, training: Training) -> None:
        self._target, self._rows = training.target, training.binned
        weights, n_bins = training.target.row_weights, self._rows.n_bins
        self._precisions = weights if training.has_frequency_weights else weights**2
        self._feature = np.repeat(np.arange(len(n_bins)), n_bins)  # of each code, as are the next four
        variances = self._by_code(self._precisions)
        shares = variances / self._precisions.sum()
        ranks = np.cumsum(shares) - shares / 2 - self._feature
        starts = (np.cumsum(n_bins) - n_bins)[self._feature]
        codes, is_category = np.arange(len(ranks)) - starts, self._rows.is_category[self._feature]
        groups = np.where(is_category | (codes == 0), codes, 1 + np.searchsorted(_GROUP_ENDS, ranks))
        keys = self._feature * (int(n_bins.max()) + len(_GROUP_ENDS)) + groups
        _, firsts, self._group = np.unique(keys, return_index=True, return_inverse=True)
        self._trend = np.where(is_category, 0, ranks - 0.5)
        self._ranks = np.split((ranks - 0.5).astype(np.float32), np.cumsum(n_bins)[:-1])
        self._feature_of_group, self._group_variances = (
            self._feature[firsts],
            np.bincount(self._group, variances),
        )
        self._degrees = np.maximum(np.bincount(self._feature_of_group, self._group_variances > 0) - 1, 1)
        self._trend_variances = np.bincount(self._feature, self._trend**2 * variances)

    def of(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's p-value, and a score whose mean is 0 and variance 1 if the feature is useless."""
        sums = self._by_code(self._target.row_weights * self._standardised(residuals))
        of_trend = np.bincount(self._feature, self._trend * sums) ** 2 / (self._trend_variances + 1e-300)
        squares = np.bincount(self._group, sums) ** 2 / (self._group_variances + 1e-300)
        of_groups, degrees = np.bincount(self._feature_of_group, squares), self._degrees
        p_values = 2 * np.minimum(scipy.special.chdtrc(1, of_trend), scipy.special.chdtrc(degrees, of_groups))
        scores = np.where(self._rows.is_category, (of_groups - degrees) / np.sqrt(degrees), of_trend - 1)
        return p_values, np.where(of_groups > 1e-12, scores / math.sqrt(2), 0)  # A constant has no score.

    def of_pairs(self, residuals: np.ndarray) -> np.ndarray:
        """Each feature's p-value for an interaction with any other: a trend in the product of their ranks."""
        residuals, total = self._standardised(residuals), self._precisions.sum()
        terms = (self._target.row_weights * residuals / math.sqrt(total)).astype(np.float32)
        # The floor keeps a few rows whose residuals are all small from looking like a precise finding.
        variances = (self._precisions * np.maximum(residuals**2, 0.5) / total).astype(np.float32)
        by_feature = self._rows.by_feature()
        largest = np.zeros(len(by_feature))
        blocks = [slice(at, at + _FEATURES_AT_ONCE) for at in range(0, len(largest), _FEATURES_AT_ONCE)]

        def ranks_of(block: slice) -> np.ndarray:
            return np.array(list(map(np.take, self._ranks[block], by_feature[block])))

        for number, block in enumerate(blocks):
            ranks = ranks_of(block)
            weighted, squares = ranks * terms, ranks**2 * variances
            for other in blocks[number:]:
                ranks = ranks_of(other)
                # BLAS rounds differently on more threads, but the scores are only compared with a threshold.
                scores = (weighted @ ranks.T) ** 2 / (squares @ (ranks**2).T + 1e-20)
                largest[block] = np.maximum(largest[block], scores.max(axis=1))
                largest[other] = np.maximum(largest[other], scores.max(axis=0))
                checkpoint()
        return scipy.special.chdtrc(1, largest) * len(largest) / 2  # Each pair serves two features.

    def agreement(self, first: np.ndarray, second: np.ndarray, among: np.ndarray) -> float:
        """Whether some features predict two uncorrelated residuals alike, as a standard normal score.

        It is in proportion to the change in the residuals' covariance if both were regressed on the features.
        """
        is_level = self._rows.is_category[self._feature_of_group]

        def scores(residuals: np.ndarray) -> np.ndarray:
            sums = self._by_code(self._target.row_weights * self._standardised(residuals))
            trends = np.bincount(self._feature, self._trend * sums) / np.sqrt(self._trend_variances + 1e-20)
            levels = np.bincount(self._group, sums) / np.sqrt(self._group_variances + 1e-20)
            return np.append(trends[among], levels[is_level & among[self._feature_of_group]])

        one, other = scores(first), scores(second)
        return float(np.sum(one * other)) / (math.sqrt(np.sum(one**2 + other**2) / 2) or 1)

    def _standardised(self, residuals: np.ndarray) -> np.ndarray:
        centred = residuals - self._target.average(residuals)
        return centred / (math.sqrt(np.average(centred**2, weights=self._precisions)) or 1)

    def _by_code(self, values: np.ndarray) -> np.ndarray:
        """The sum of the values at each code, for one feature after another."""
        sums = []
        for codes, n_bins in zip(self._rows.by_feature(), self._rows.n_bins.tolist(), strict=True):
            sums.append(np.bincount(codes, values, n_bins))
            checkpoint()
        return np.concatenate(sums)
