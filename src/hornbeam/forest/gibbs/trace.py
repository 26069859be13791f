"""From a chain's states to a `Posterior`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.forest.estimators.training import Training
from hornbeam.forest.gibbs.responses import MEAN, PRECISION, NormalLeaves, Response
from hornbeam.forest.posterior.draws import ForestDraws, join_chains
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.recorder import Recorder
from hornbeam.forest.samplers.trees import Forest, snapshot


class ChainDraws(NamedTuple):
    """One chain's kept draws, on the standardised scale."""

    forests: list[ForestDraws]
    offset: np.ndarray  # (outputs,)
    noise: np.ndarray  # (draws,)
    leaf_variance: np.ndarray  # (draws,); empty for gamma leaves


class Trace:
    """Collects the draws of one chain."""

    def __init__(self, n_bins: np.ndarray, n_forests: int) -> None:
        self._recorders = [Recorder(n_bins) for _ in range(n_forests)]
        self._noise: list[float] = []
        self._leaf_variance: list[float] = []

    def add(self, forests: Sequence[Forest], response: Response) -> None:
        for index, (recorder, forest) in enumerate(zip(self._recorders, forests, strict=True)):
            trees = snapshot(forest)
            recorder.add(trees._replace(value=-trees.value) if index == PRECISION else trees)
        self._offset = response.offset
        self._noise.append(response.noise)
        if isinstance(response, NormalLeaves):
            self._leaf_variance.append(response.leaf_variance)

    def add_batch(
        self, forests: Forest, offset: np.ndarray, noise: np.ndarray, leaf_variance: np.ndarray
    ) -> None:
        """Several draws of a chain's only forest, one draw's trees after another's."""
        self._recorders[MEAN].add(snapshot(forests), n_draws=len(noise))
        self._offset = offset
        self._noise += noise.tolist()
        self._leaf_variance += leaf_variance.tolist()

    def finish(self) -> ChainDraws:
        forests = [recorder.finish() for recorder in self._recorders]
        return ChainDraws(forests, self._offset, np.array(self._noise), np.array(self._leaf_variance))


def assemble_posterior(training: Training, chains: Sequence[ChainDraws]) -> Posterior:
    """Equally long chains, in the target's own units."""
    forests = [join_chains(draws) for draws in zip(*(chain.forests for chain in chains), strict=True)]
    noise = np.concatenate([chain.noise for chain in chains])
    leaf_variance = np.concatenate([chain.leaf_variance for chain in chains])
    return Posterior(
        binner=training.binner,
        mean=forests[MEAN],
        link=training.link,
        offset=training.centre + training.scale * chains[0].offset,
        scale=training.scale,
        n_chains=len(chains),
        sigma=training.scale * np.sqrt(noise) if training.classes is None else None,
        variance=forests[PRECISION] if len(forests) > PRECISION else None,
        classes=training.classes,
        target_name=training.target_name,
        traces={"leaf_scale": training.scale * np.sqrt(leaf_variance)} if len(leaf_variance) else {},
    )
