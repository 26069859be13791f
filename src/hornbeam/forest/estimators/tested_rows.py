"""The draws of several fits at the rows that each left out, as if they came from one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Target
from hornbeam.forest.posterior.intercepts import NEW
from hornbeam.forest.posterior.posterior import NO_GROUPS, Forecast, Posterior


@dataclass(frozen=True, eq=False)
class TestedRows:
    """It is a `PredictorDraws`, so any family can predict from it, or be calibrated on it."""

    __test__ = False  # for pytest, which goes by the name

    target: Target
    predictors: Mapping[str, np.ndarray]  # (rows, outputs, draws)
    parameters: Mapping[str, np.ndarray]  # (rows, draws)
    fold: np.ndarray  # (rows,)
    n_chains: int = 1

    @classmethod
    def of(cls, posterior: Posterior, training: Training, rows: np.ndarray, fold: int = 0) -> Self:
        groups, shape = NO_GROUPS, (len(rows), posterior.n_draws)
        if posterior.intercepts is not None:
            codes = {name: code for code, name in enumerate(posterior.intercepts.levels)}
            groups = np.array([codes.get(training.group_names[each], NEW) for each in training.groups[rows]])
        forecast = Forecast(posterior, training.binned.take(rows), groups=groups)
        return cls(
            training.target.take(rows),
            {
                name: forecast.predictor_draws(name)
                for name in posterior.family.predictors
                if forecast.has(name)
            },
            {name: np.broadcast_to(draws, shape) for name, draws in posterior.parameters.items()},
            np.full(len(rows), fold),
            posterior.n_chains,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Folds of different sizes can have different numbers of draws, of which the last are kept."""
        n_draws = min(part.predictors[MEAN].shape[-1] for part in parts)

        def join(mappings: list[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {
                key: np.concatenate([each[key][..., -n_draws:] for each in mappings]) for key in mappings[0]
            }

        return cls(
            Target(*map(np.concatenate, zip(*(part.target for part in parts), strict=True))),
            join([part.predictors for part in parts]),
            join([part.parameters for part in parts]),
            np.concatenate([part.fold for part in parts]),
            parts[0].n_chains,
        )

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.target.take(rows),
            {name: draws[rows] for name, draws in self.predictors.items()},
            {name: draws[rows] for name, draws in self.parameters.items()},
            self.fold[rows],
            self.n_chains,
        )

    def thinned(self, most: int) -> Self:
        """With at most so many draws."""
        kept = slice(None, None, self.predictors[MEAN].shape[-1] // most + 1)
        predictors, parameters = (
            {name: draws[..., kept] for name, draws in each.items()}
            for each in (self.predictors, self.parameters)
        )
        return replace(self, predictors=predictors, parameters=parameters)

    def rescaled(self, factor: float, shift: np.ndarray) -> Self:
        """As `Posterior.rescaled`."""
        return replace(
            self,
            predictors={**self.predictors, MEAN: factor * self.predictors[MEAN] + shift[:, None]},
            parameters={name: factor * draws for name, draws in self.parameters.items()},
        )

    @property
    def exposure(self) -> np.ndarray:
        return self.target.exposure

    def has(self, predictor: str) -> bool:
        return predictor in self.predictors

    def predictor_draws(self, predictor: str = MEAN) -> np.ndarray:
        return self.predictors[predictor].copy()

    def predictor_mean(self, predictor: str = MEAN) -> np.ndarray:
        return self.predictors[predictor].mean(axis=2)
