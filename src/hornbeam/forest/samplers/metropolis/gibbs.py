"""`Response.begin` and `Response.end` as kernels, so that a chain of one forest need not return to Python."""

import math
from typing import NamedTuple, Self

import numpy as np

from hornbeam.forest.families.polya_gamma import draw_polya_gamma
from hornbeam.forest.gibbs.responses import (
    MIN_LATENT,
    MIN_NOISE,
    MIN_PRECISION,
    ConstantNoise,
    ManyClasses,
    Response,
    TwoClasses,
    VariancePrior,
)
from hornbeam.forest.samplers.leaves import NORMAL, LeafModel, WorkingResponse
from hornbeam.forest.samplers.trees import LEAF, Forest, integer
from hornbeam.jit import bundle, helper, inlined

FIXED, CONSTANT_NOISE, TWO_CLASSES, MANY_CLASSES = range(4)
_LEAF, _NOISE = range(2)

_NO_LABELS, _NO_NUMBERS = np.empty(0, np.int32), np.empty(0)


class _Prior(NamedTuple):
    """A `VariancePrior`."""

    degrees: float = math.inf
    scale: float = 1.0
    most: float = math.inf

    @classmethod
    def of(cls, prior: VariancePrior) -> Self:
        return cls(float(prior.degrees), float(prior.scale), float(prior.most))


@bundle
class Gibbs(NamedTuple):
    """A chain's state that is not a tree or in its `WorkingResponse`. Of kind FIXED, nothing is drawn."""

    kind: int
    model: LeafModel  # Where the variances are drawn, `leaf_model` gives it instead.
    variances: np.ndarray = _NO_NUMBERS  # float64 (2,): a normal leaf's and the noise's
    leaf_prior: _Prior = _Prior()
    noise_prior: _Prior = _Prior()
    label: np.ndarray = _NO_LABELS  # This and the rest are those of `TwoClasses`.
    weight: np.ndarray = _NO_NUMBERS
    logit: np.ndarray = _NO_NUMBERS

    @classmethod
    def of(cls, response: Response, model: LeafModel) -> Self:
        """Take over from a response, whose own variances then go out of date."""
        if isinstance(response, ManyClasses):
            return cls(MANY_CLASSES, model)
        assert isinstance(response, ConstantNoise | TwoClasses)
        variances, leaf_prior = np.array([response.leaf_variance, response.noise]), response.leaf_prior
        gibbs = cls(CONSTANT_NOISE, model, variances, _Prior.of(leaf_prior))
        if isinstance(response, ConstantNoise):
            return gibbs._replace(noise_prior=_Prior.of(response.noise_prior))
        label = response.label.astype(np.int32, copy=False)
        return gibbs._replace(kind=TWO_CLASSES, label=label, weight=response.weight, logit=response.logit)


@inlined
def leaf_model(gibbs: Gibbs) -> LeafModel:
    if len(gibbs.variances) == 0:
        return gibbs.model
    noise = gibbs.variances[_NOISE]
    return LeafModel(integer(NORMAL), noise / gibbs.variances[_LEAF], 0.0, noise)


@helper(optsize=True)
def draw_latents(gibbs: Gibbs, targets: WorkingResponse, rng: np.random.Generator) -> None:
    """Before the trees."""
    state, weight = targets.state, targets.weight
    if gibbs.kind == TWO_CLASSES:
        draw_polya_gamma(gibbs.weight, gibbs.logit, rng, weight)
        for row in range(len(state)):
            if len(gibbs.weight):
                weight[row] = max(weight[row], MIN_PRECISION * gibbs.weight[row])
            state[row, 0] = _excess(gibbs, row) / weight[row] - gibbs.logit[row]
    elif gibbs.kind == MANY_CLASSES:
        for row in range(len(state)):
            latent, total = max(rng.standard_gamma(weight[row] if len(weight) else 1.0), MIN_LATENT), 0.0
            for output in range(state.shape[1]):
                total += state[row, output]
            for output in range(state.shape[1]):
                state[row, output] *= latent / total


@helper(optsize=True)
def draw_variances(gibbs: Gibbs, targets: WorkingResponse, forest: Forest, rng: np.random.Generator) -> None:
    """After the trees."""
    if len(gibbs.variances) == 0:
        return
    count = squares = 0.0
    for tree in range(len(forest.size)):
        for node in range(forest.size[tree]):
            if forest.nodes[tree, node]["left"] == LEAF:
                count, squares = count + 1, squares + forest.value[tree, node, 0] ** 2
    gibbs.variances[_LEAF] = draw_variance(gibbs.leaf_prior, count, squares, rng)
    state, weight = targets.state, targets.weight
    if gibbs.kind == TWO_CLASSES:
        for row in range(len(state)):
            gibbs.logit[row] = _excess(gibbs, row) / weight[row] - state[row, 0]
        return
    count = squares = 0.0
    for row in range(len(state)):
        repeats = weight[row] if len(weight) else 1.0
        count, squares = count + repeats, squares + repeats * state[row, 0] * state[row, 0]
    gibbs.variances[_NOISE] = max(draw_variance(gibbs.noise_prior, count, squares, rng), MIN_NOISE)


@inlined
def _excess(gibbs: Gibbs, row: int) -> float:
    return (gibbs.label[row] - 0.5) * (gibbs.weight[row] if len(gibbs.weight) else 1.0)


@helper(noinline=True)
def draw_variance(prior: _Prior, count: float, squares: float, rng: np.random.Generator) -> float:
    """As `VariancePrior.draw`. With a `most`, the degrees and the count must add up to more than 2."""
    if prior.degrees == math.inf:
        return prior.scale
    shape, rate = (prior.degrees + count) / 2, (prior.degrees * prior.scale + squares) / 2
    gamma, least = rng.standard_gamma(shape), rate / prior.most
    while gamma < least:  # The gamma's tail, by rejection from an exponential.
        slope = (least - shape + math.sqrt((least - shape) ** 2 + 4 * least)) / (2 * least)
        proposal = least + rng.standard_exponential() / slope
        ratio = proposal * (1 - slope) / (shape - 1)
        if rng.standard_exponential() > (shape - 1) * (ratio - 1 - math.log(ratio)):
            gamma = proposal
    return rate / gamma
