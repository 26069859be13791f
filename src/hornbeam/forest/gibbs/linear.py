"""A linear term: a slope for each ordered feature and an effect for each level, beside the trees.

Each feature's coefficients have a variance of their own, drawn about a common one. So the term fades where
trees serve better, and a few strong columns do not loosen the prior on the rest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.working import NORMAL, UNWEIGHTED, WorkingResponse
from hornbeam.forest.gibbs.interweaving import Interweaver
from hornbeam.forest.gibbs.terms import TermState
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.posterior.terms import LinearTerm, Term
from hornbeam.forest.samplers.linear import (
    Coefficients,
    draw_feature_by_feature,
    draw_feature_variances,
    draw_slopes_jointly,
)
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.table.binning import Binner

_MAX_LEVELS = 4096  # Every draw stores a number for each.
_MAX_JOINT = 128  # A joint draw costs the square of this for each row.
_SQUASH = 1.5  # standard deviations, beyond which a value counts by its logarithm
_FURTHEST = 3.0  # standard deviations of the result. A slope learnt in the middle says little of rows beyond.
_LEVEL_SCALE = 0.3  # A level's effect is expected to be this share of a slope's.
_MOST_FOR_RATES = 0.005  # of the variance at which the term alone would explain the predictor
_LEAST, _MOST = 1e-6, 100.0  # The common variance is about log-uniform between these, times the predictor's.


@dataclass(frozen=True)
class LinearPrior:
    basis: Basis
    predictor: str = MEAN
    directions: np.ndarray | None = None  # int8 (features,): the sign that each slope must have, or 0
    interweaves: bool = False  # as in `ForestPrior`
    degrees: float = 10.0  # of a feature's variance about the common one

    def start(self, predictor: Predictor, features: Features) -> "LinearState":
        return LinearState(self, predictor, features)


def linear_basis(binner: Binner, features: Features) -> Basis:
    """The basis holds the bins' standardised middles, so it reads no more of a column than the trees do."""
    n_bins, start = features.n_bins, np.append(0, np.cumsum(features.n_bins, dtype=np.int64))
    counts, middles = np.zeros(start[-1]), np.zeros(start[-1])
    for first, feature, codes in zip(
        start, binner.features, (*features.codes, *features.wide_codes), strict=False
    ):
        own = slice(first, first + feature.n_bins)
        counts[own] = np.bincount(codes, minlength=feature.n_bins)
        if not feature.is_category:
            counts[first] = 0  # A blank has no value.
            middles[own][1:] = feature.bin_middles() if len(feature.edges) else 0
    scores = _standardised(np.arcsinh(_standardised(middles, counts, start) / _SQUASH), counts, start)
    scores[start[:-1]] = 0
    varies = np.add.reduceat(counts > 0, start[:-1]) > 1
    has_slope = np.repeat(varies & ~features.is_category, n_bins)
    starts_slot = np.repeat(features.is_category & (n_bins <= _MAX_LEVELS), n_bins)
    has_effect = starts_slot & np.repeat(varies, n_bins) & (counts > 0)
    starts_slot[start[:-1]] = True
    value = np.where(has_slope, scores.clip(-_FURTHEST, _FURTHEST), _LEVEL_SCALE * has_effect)
    return Basis(start, np.cumsum(starts_slot, dtype=np.int32) - 1, value)


def monotone_linear_prior(binner: Binner, features: Features, directions: np.ndarray | None) -> LinearPrior:
    """The linear term under any monotone constraints. The effects of a category's levels have no order."""
    basis = linear_basis(binner, features)
    if directions is not None:
        basis = restricted(basis, ~features.is_category | (directions == 0))
    return LinearPrior(basis, directions=directions)


def restricted(basis: Basis, is_used: np.ndarray) -> Basis:
    """The basis with no effect of the features that are not used."""
    return basis._replace(value=basis.value * np.repeat(is_used, np.diff(basis.start)))


def _standardised(values: np.ndarray, counts: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Standardise each feature's run of values over the rows that its codes count."""

    def by_feature(function: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(function.reduceat(values, start[:-1]), np.diff(start))

    def nonzero(values: np.ndarray) -> np.ndarray:
        return np.where(values > 0, values, 1)

    shares = counts / nonzero(by_feature(np.add, counts))
    values = values / nonzero(by_feature(np.maximum, np.abs(values)))
    values -= by_feature(np.add, shares * values)
    return values / nonzero(np.sqrt(by_feature(np.add, shares * values**2)))


class LinearState(TermState):
    """One chain's coefficients, and the variances of their priors."""

    is_costly = True

    def __init__(self, prior: LinearPrior, predictor: Predictor, features: Features) -> None:
        self.prior, self._predictor, self._features = prior, predictor, features
        basis, n_narrow = prior.basis, len(features.codes)
        self._used = used = np.flatnonzero(np.logical_or.reduceat(basis.value != 0, basis.start[:-1]))
        self._common = predictor.variance / max(len(used), 1)
        signs = np.zeros(len(features.n_bins), np.int8) if prior.directions is None else prior.directions
        # Large slopes that cancel, as correlated columns allow, would make one odd row's rate explode.
        may_explode = predictor.is_rate and predictor.leaves != NORMAL and len(used) > 1
        self._most = self._common * _MOST_FOR_RATES if may_explode else _MOST * predictor.variance
        self.coefficients = Coefficients(
            basis,
            np.zeros((basis.slot[-1] + 1, predictor.n_outputs)),
            np.full(len(features.n_bins), self._common),
            signs,
        )
        is_joint = ~features.is_category[used] & (signs[used] == 0) & (predictor.leaves == NORMAL)
        blocks = np.array_split(used[is_joint], is_joint.sum() // _MAX_JOINT + 1)
        self._blocks = [(block, np.zeros((2, len(block), len(block)))) for block in blocks if len(block)]
        alone = used[~is_joint]
        self._alone: list[tuple[np.ndarray, tuple[int, int], np.ndarray]] = [
            (features.codes, (0, features.n_before), alone[alone < n_narrow]),
            (features.wide_codes, (n_narrow, features.n_before), alone[alone >= n_narrow]),
        ]
        self._weight = UNWEIGHTED  # the weights for which the blocks' matrices were built
        self._draws: list[np.ndarray] = []
        self._interweaver = Interweaver(features.n_rows) if prior.interweaves else None
        self._least = _LEAST * predictor.variance / (len(used) ** 2 * 100 + 1 if prior.interweaves else 1)

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        state, leaves = self.coefficients, (self._predictor.leaves, float(noise))
        if self._interweaver:
            self._interweaver.before_update(response)
        if self._blocks and not np.array_equal(response.weight, self._weight):
            self._weight = response.weight.copy()
            for _, gram in self._blocks:
                gram[0, 0, 0] = 0
        for block, gram in self._blocks:
            draw_slopes_jointly(self._features, block, state, response, float(noise), gram, rng)
            checkpoint()
        for codes, first, features in self._alone:
            if len(features):
                draw_feature_by_feature(codes, first, features, state, response, leaves, rng)
        if self._interweaver and len(self._used):
            factor = self._interweaver.draw_factor(response, noise, self._log_prior, rng)
            state.values[:] *= factor
            self._common *= factor**2
        if len(self._used):
            self._draw_variances(rng)

    def _log_prior(self, log_factor: float) -> float:
        """The log prior of all the variances times the factor's square. Only their bounds have a scale."""
        square, variances = math.exp(2 * log_factor), self.coefficients.variance[self._used]
        floor = self.prior.degrees / 2 * self._least * np.sum(1 / variances)
        return -floor / square - self._common * square / self._most

    def _draw_variances(self, rng: np.random.Generator) -> None:
        degrees, scale = float(self.prior.degrees), float(self._common + self._least)
        precisions = draw_feature_variances(self._used, self.coefficients, degrees, scale, rng)
        rate = degrees / 2 * precisions + 1 / self._most
        self._common = rng.standard_gamma(degrees / 2 * len(self._used)) / rate

    def record(self) -> dict[str, float]:
        self._draws.append(self.coefficients.values.astype(np.float32))
        return {}

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        basis, coefficients = self.prior.basis, np.stack(self._draws, 2)
        basis = basis._replace(value=basis.value.copy())
        by_feature = (*self._features.codes, *self._features.wide_codes)
        # The levels' effects trade a constant with the trees, so a level with no rows gets their mean, not 0.
        for feature in self._used[self._features.is_category[self._used]]:
            own = slice(*basis.start[feature : feature + 2])
            value, slot = basis.value[own], basis.slot[own]
            if not value.all():
                shares = np.bincount(by_feature[feature], minlength=len(value)) / len(by_feature[feature])
                mean = np.einsum("c,cod->od", shares * value, coefficients[slot])
                coefficients[slot[value == 0]] = mean / _LEVEL_SCALE
                value[value == 0] = _LEVEL_SCALE
        return [(name, LinearTerm(self.prior.predictor, self._predictor.scale, basis, coefficients))]
