"""Responses: how the outcome depends on the forests, and the Gibbs steps for all that is not a tree.

One iteration of any sampler is

    for index, forest in enumerate(forests):
        targets, model = response.begin(index, rng)
        ...  # update the trees and their leaves, keeping targets.state current
        response.end(index, forest, rng)

Forests start with every value 0. A response holds one chain's state: `copy` it, with its forests, to fork.
Row weights count repeats, are positive, and are an empty array where all are 1.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from hornbeam.forest.families.polya_gamma import draw_polya_gamma
from hornbeam.forest.samplers.leaves import LeafModel, WorkingResponse, gamma_leaves, normal_leaves
from hornbeam.forest.samplers.trees import Forest, leaf_values

MEAN, PRECISION = range(2)  # A response's forests. Only `VaryingNoise` has the second.

_NO_LABELS = np.empty(0, np.int32)
MIN_NOISE = 1e-12
MIN_PRECISION = 1e-6  # for a weight of 1. A tiny weight's Polya-Gamma draw can underflow.
MIN_LATENT = 1e-30


@dataclass(frozen=True)
class VariancePrior:
    """A scaled inverse chi-squared prior, cut off at `most`. Infinite `degrees` fix it at `scale`."""

    degrees: float
    scale: float
    most: float = np.inf

    def draw(self, count: float, squares: float, rng: np.random.Generator) -> float:
        """The variance, given `count` centred normal values with this sum of squares."""
        if self.degrees == np.inf:
            return self.scale
        shape, rate = (self.degrees + count) / 2, (self.degrees * self.scale + squares) / 2
        variance = rate / rng.standard_gamma(shape)
        if variance <= self.most:
            return variance
        from scipy.special import gammaincc, gammainccinv

        allowed = gammaincc(shape, rate / self.most) * rng.random()
        return rate / gammainccinv(shape, allowed) if allowed > 1e-300 else self.most


class Response(ABC):
    n_outputs = 1  # of the MEAN forest
    noise = 1.0  # the variance of a row, before any PRECISION forest
    offset: np.ndarray  # (outputs,): the fit before any tree

    @abstractmethod
    def begin(self, index: int, rng: np.random.Generator) -> tuple[WorkingResponse, LeafModel]:
        """Draw the latent variables, and say what forest `index` is now to be fitted to."""

    @abstractmethod
    def end(self, index: int, forest: Forest, rng: np.random.Generator) -> None:
        """Take in the updated forest, and draw the variances."""

    def copy(self) -> Self:
        return copy.deepcopy(self)


class NormalLeaves(Response):
    def __init__(self, n_rows: int, weight: np.ndarray, leaf_prior: VariancePrior) -> None:
        self.weight, self.leaf_prior = weight, leaf_prior
        self.leaf_variance = min(leaf_prior.scale, leaf_prior.most)
        self.residual = np.zeros((n_rows, 1))

    def _draw_leaf_variance(self, forest: Forest, rng: np.random.Generator) -> None:
        values = leaf_values(forest)
        self.leaf_variance = self.leaf_prior.draw(values.size, np.square(values).sum(), rng)


class ConstantNoise(NormalLeaves):
    """y = f(x) + normal noise, for a standardised y."""

    def __init__(
        self, y: np.ndarray, weight: np.ndarray, leaf_prior: VariancePrior, noise_prior: VariancePrior
    ) -> None:
        super().__init__(len(y), weight, leaf_prior)
        self.offset = np.zeros(1)
        self.residual[:, 0] = y
        self.noise_prior = noise_prior
        self.noise = noise_prior.scale if noise_prior.degrees == np.inf else 1.0
        self._count = weight.sum() if len(weight) else len(y)

    def begin(self, index: int, rng: np.random.Generator) -> tuple[WorkingResponse, LeafModel]:
        return WorkingResponse(self.residual, self.weight, _NO_LABELS), normal_leaves(
            self.leaf_variance, self.noise
        )

    def end(self, index: int, forest: Forest, rng: np.random.Generator) -> None:
        self._draw_leaf_variance(forest, rng)
        self._draw_noise(self.weight, rng)

    def _draw_noise(self, weight: np.ndarray, rng: np.random.Generator) -> None:
        squares = _weighted(np.square(self.residual[:, 0]), weight).sum()
        self.noise = max(self.noise_prior.draw(self._count, squares, rng), MIN_NOISE)


class VaryingNoise(ConstantNoise):
    """The noise of a row has variance `noise / exp(PRECISION forest)`.

    `log_variance` is the prior variance of one leaf of that forest. The mean forest weights rows by their
    precision to the `power`; only 1 gives the posterior, and with 0 the mean forest is fitted as for
    constant noise.
    """

    def __init__(
        self,
        y: np.ndarray,
        weight: np.ndarray,
        leaf_prior: VariancePrior,
        noise_prior: VariancePrior,
        *,
        log_variance: float,
        power: float = 1.0,
    ) -> None:
        super().__init__(y, weight, leaf_prior, noise_prior)
        self.precision = np.ones(len(y))
        self._factor_model, self._power = gamma_leaves(log_variance), power
        self._rate, self._rate_before = np.empty((len(y), 1)), np.empty(len(y))

    def begin(self, index: int, rng: np.random.Generator) -> tuple[WorkingResponse, LeafModel]:
        squares = np.square(self.residual[:, 0]) + MIN_NOISE * self.noise
        if index == PRECISION:
            half = _weighted(np.full(len(squares), 0.5), self.weight)
            self._rate[:, 0] = self._rate_before[:] = half * squares * self.precision / self.noise
            return WorkingResponse(self._rate, half, _NO_LABELS), self._factor_model
        weight, noise = self.precision, self.noise
        if self._power != 1:
            weight, squares = weight**self._power, _weighted(squares, self.weight)
            noise *= np.mean(squares * weight) / np.mean(squares * self.precision)
        weight = _weighted(weight, self.weight) if self._power else self.weight
        return WorkingResponse(self.residual, weight, _NO_LABELS), normal_leaves(self.leaf_variance, noise)

    def end(self, index: int, forest: Forest, rng: np.random.Generator) -> None:
        if index == PRECISION:
            self.precision = self.precision * (self._rate[:, 0] / self._rate_before)
        else:
            self._draw_leaf_variance(forest, rng)
        self._draw_noise(_weighted(self.precision, self.weight), rng)


class Classes(Response):
    """A `power` above 1 sharpens the likelihood. Only 1 gives the posterior."""

    label: np.ndarray
    weight: np.ndarray
    power = 1.0

    @abstractmethod
    def _row_losses(self) -> np.ndarray: ...

    def _sharpened_weight(self) -> np.ndarray:
        return (
            self.weight if self.power == 1 else _weighted(np.full(len(self.label), self.power), self.weight)
        )

    def sharpen(self, most: float) -> None:
        """Set the power to one less than the factor by which the fit has lowered the log loss.

        A higher power lowers that loss further, so it must stay at 1 while much of the outcome is noise.
        """
        weight = self.weight if len(self.weight) else None
        entropy = np.average(
            -_log_shares(self.label, self.weight, max(2, self.n_outputs))[self.label], weights=weight
        )
        loss = np.average(self._row_losses(), weights=weight)
        self.power = max(1.0, entropy / max(loss, entropy / (most + 1)) - 1)


class TwoClasses(NormalLeaves, Classes):
    """The log odds of label 1 are `offset + f(x)`."""

    def __init__(self, label: np.ndarray, weight: np.ndarray, leaf_prior: VariancePrior) -> None:
        super().__init__(len(label), weight, leaf_prior)
        self.offset = np.diff(_log_shares(label, weight, 2))
        self.label, self.logit = label, np.full(len(label), self.offset[0])
        self._precision = np.empty(len(label))

    def begin(self, index: int, rng: np.random.Generator) -> tuple[WorkingResponse, LeafModel]:
        weight = self._sharpened_weight()
        self._excess = _weighted(self.label - 0.5, weight)
        draw_polya_gamma(weight, self.logit, rng, self._precision)
        if len(weight):
            np.maximum(self._precision, MIN_PRECISION * weight, out=self._precision)
        self.residual[:, 0] = self._excess / self._precision - self.logit
        return WorkingResponse(self.residual, self._precision, _NO_LABELS), normal_leaves(
            self.leaf_variance, 1.0
        )

    def end(self, index: int, forest: Forest, rng: np.random.Generator) -> None:
        self.logit = self._excess / self._precision - self.residual[:, 0]
        self._draw_leaf_variance(forest, rng)

    def _row_losses(self) -> np.ndarray:
        return np.logaddexp(0, np.where(self.label, -self.logit, self.logit))


class ManyClasses(Classes):
    """The classes' probabilities are the softmax of `offset + f(x)`, with gamma leaves (Murray 2021).

    `log_variance` is the prior variance of one leaf value.
    """

    def __init__(self, label: np.ndarray, weight: np.ndarray, n_classes: int, *, log_variance: float) -> None:
        self.n_outputs, self.offset = n_classes, _log_shares(label, weight, n_classes)
        self.label, self.weight = label.astype(np.int32), weight
        self.rate = np.tile(np.exp(self.offset), (len(label), 1))  # in proportion to the probabilities
        self._model = gamma_leaves(log_variance)

    def begin(self, index: int, rng: np.random.Generator) -> tuple[WorkingResponse, LeafModel]:
        weight = self._sharpened_weight()
        latent = rng.standard_gamma(weight if len(weight) else 1.0, len(self.label))
        self.rate /= self.rate.sum(axis=1, keepdims=True)
        self.rate *= np.maximum(latent, MIN_LATENT)[:, None]
        return WorkingResponse(self.rate, weight, self.label), self._model

    def end(self, index: int, forest: Forest, rng: np.random.Generator) -> None:
        """The leaves' prior is fixed, so there is nothing to draw."""

    def _row_losses(self) -> np.ndarray:
        own = np.take_along_axis(self.rate, self.label[:, None], axis=1)[:, 0]
        return -np.log(np.maximum(own / self.rate.sum(axis=1), 1e-300))


def _weighted(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return values * weight if len(weight) else values


def _log_shares(label: np.ndarray, weight: np.ndarray, n_classes: int) -> np.ndarray:
    counts = np.bincount(label, weight if len(weight) else None, n_classes) + 0.5
    return np.log(counts / counts.sum())
