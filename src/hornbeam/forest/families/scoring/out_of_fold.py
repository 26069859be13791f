"""Out-of-fold draws: those of several fits at the rows that each left out, as if they came from one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hornbeam.forest.families.predictors import MEAN, noise_sds
from hornbeam.forest.families.target import Target


@dataclass(frozen=True, eq=False)
class OutOfFoldDraws:
    """A `PredictorDraws` with the rows' outcomes, from which any family can predict or be calibrated."""

    target: Any  # the family's kind of `Target`
    predictors: Mapping[str, np.ndarray]  # (rows, outputs, draws)
    parameters: Mapping[str, np.ndarray]  # (rows, draws)
    fold: np.ndarray  # (rows,)
    n_chains: int = 1
    horizons: np.ndarray | None = None  # (rows,), where they are later than their fold's fitted rows
    overshoots = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several folds. Where their numbers of draws differ, the last draws are kept."""
        n_draws = min(part.n_draws for part in parts)

        def join(mappings: list[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {
                key: np.concatenate([each[key][..., -n_draws:] for each in mappings]) for key in mappings[0]
            }

        horizons = [part.horizons for part in parts if part.horizons is not None]
        return cls(
            Target.joined([part.target for part in parts]),
            join([part.predictors for part in parts]),
            join([part.parameters for part in parts]),
            np.concatenate([part.fold for part in parts]),
            parts[0].n_chains,
            np.concatenate(horizons) if horizons else None,
        )

    @property
    def n_rows(self) -> int:
        return len(self.fold)

    @property
    def n_draws(self) -> int:
        return self.predictors[MEAN].shape[-1]

    def take(self, rows: np.ndarray) -> Self:
        horizons = None if self.horizons is None else self.horizons[rows]
        return replace(
            self._indexed(rows), target=self.target.take(rows), fold=self.fold[rows], horizons=horizons
        )

    def thinned(self, max_draws: int) -> Self:
        """The same rows with at most this many draws, evenly spaced."""
        return self._indexed(np.s_[..., :: self.n_draws // max_draws + 1])

    def rescaled(self, factor: float, shift: np.ndarray) -> Self:
        """The draws with a classifier's f and cutpoints multiplied, and f then shifted."""
        return replace(
            self,
            predictors={**self.predictors, MEAN: factor * self.predictors[MEAN] + shift[:, None]},
            parameters={name: factor * draws for name, draws in self.parameters.items()},
        )

    def with_constant_noise(self) -> Self:
        """The draws without their variance forest: every row gets the root mean square of the rows' noise."""
        sds = noise_sds(self)
        size = sds.max() or 1.0
        sigma = np.broadcast_to(size * np.sqrt(np.mean((sds / size) ** 2, axis=0)), sds.shape)
        return replace(self, predictors={MEAN: self.predictors[MEAN]}, parameters={"sigma": sigma})

    @property
    def exposure(self) -> np.ndarray | None:
        return self.target.exposure

    @property
    def is_spread(self) -> np.ndarray:
        return np.zeros(self.n_rows, bool)

    def has(self, predictor: str) -> bool:
        return predictor in self.predictors

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        return self.predictors[predictor].copy()

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        return self.predictors[predictor].mean(axis=2)

    def _indexed(self, index: Any) -> Self:
        return replace(
            self,
            predictors={name: draws[index] for name, draws in self.predictors.items()},
            parameters={name: draws[index] for name, draws in self.parameters.items()},
        )
