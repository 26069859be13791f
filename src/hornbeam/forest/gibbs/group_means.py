"""Slopes on the groups' means of some columns (Mundlak 1978).

A column can act in one way within a group and in another between groups: each worker's pay rises with the
years, yet older workers earn little more. Without these slopes, a new group's rows would be predicted by the
slope within groups, and a chain would take very long to find that one.
"""

from typing import NamedTuple, Self

import numpy as np

from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.priors import draw_half_cauchy_variance
from hornbeam.forest.families.working import NORMAL, WorkingResponse, weighted
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.posterior.terms import KNOWN_GROUPS, LINEAR, KnownGroupsTerm, LinearTerm, Term
from hornbeam.table.codes import Binned

_MAX_COLUMNS, _MAX_LEVELS = 32, 12
_LEAST_CORRELATION = 0.1  # within a group. Below it, the groups' means differ by little more than chance.
_PRIOR_SHARE = 0.05  # of the predictor's variance: the scale of the prior on a slope's variance


class GroupMeans(NamedTuple):
    """Columns of the linear basis, less their `centre`, as a part between groups and a part within them."""

    basis: Basis
    slots: np.ndarray  # (columns,)
    centre: np.ndarray  # (columns,)
    between: np.ndarray  # (columns, groups)
    within: np.ndarray  # (columns, rows)
    regression: np.ndarray  # (columns, columns): of a group's means on one row's values
    conditional_covariance: np.ndarray  # (columns, columns): of those means, given the row's values

    @classmethod
    def of(cls, basis: Basis, rows: Binned, groups: np.ndarray, is_allowed: np.ndarray) -> Self | None:
        """Choose the allowed columns that are most alike within groups. None means that no column is."""
        sizes, all_codes = np.bincount(groups), rows.by_feature()
        chance, candidates = len(sizes) / len(groups), []

        def column(feature: int, slot: int) -> np.ndarray:
            own = slice(basis.start[feature], basis.start[feature + 1])
            return (basis.value[own] * (basis.slot[own] == slot))[all_codes[feature]]

        for feature in np.flatnonzero(is_allowed).tolist():
            slots = np.unique(basis.slot[basis.start[feature] : basis.start[feature + 1]])
            if len(slots) > _MAX_LEVELS + 1:
                continue
            for slot in slots:
                if variance := (values := column(feature, slot)).var():
                    share = (np.bincount(groups, values) / sizes)[groups].var() / variance
                    candidates.append(((share - chance) / (1 - chance), feature, slot))
        chosen = [each[1:] for each in sorted(candidates)[-_MAX_COLUMNS:] if each[0] > _LEAST_CORRELATION]
        if not chosen:
            return None
        values = np.array([column(*each) for each in chosen])
        values -= (centre := values.mean(axis=1))[:, None]
        between = np.array([np.bincount(groups, row) for row in values]) / sizes
        shared, total = _products(between, sizes), _products(values, None)
        regression = np.linalg.solve(total + 1e-6 * len(groups) * np.eye(len(total)), shared)
        conditional_covariance, slots = (shared - shared @ regression) / len(groups), np.array(chosen)[:, 1]
        used = basis._replace(value=basis.value * np.isin(basis.slot, slots))
        return cls(
            used, slots, centre, between, values - between[:, groups], regression, conditional_covariance
        )


class _Slopes:
    """A regression on a few columns, whose slopes share a half-Cauchy prior on their scale."""

    def __init__(self, columns: np.ndarray, unit: float) -> None:
        self.values, self._columns, self._unit, self._variance = np.zeros(len(columns)), columns, unit, unit

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        residual, columns = response.state[:, 0], self._columns
        residual += np.einsum("k,ki->i", self.values, columns)
        precision = _products(columns, response.weight) / noise + np.eye(len(columns)) / self._variance
        total = np.einsum("ki,i->k", columns, weighted(residual, response.weight)) / noise
        total += np.linalg.cholesky(precision) @ rng.standard_normal(len(total))
        self.values = np.linalg.solve(precision, total)
        residual -= np.einsum("k,ki->i", self.values, columns)
        self._variance = draw_half_cauchy_variance(self.values, self._variance, self._unit, rng)


class GroupMeansState:
    """One chain's slopes. The stored f predicts a new group, and `KNOWN_GROUPS` corrects it for others."""

    def __init__(self, means: GroupMeans, predictor: Predictor) -> None:
        self._means, self._predictor, unit = means, predictor, _PRIOR_SHARE * predictor.variance
        self.between, self._within = _Slopes(means.between, unit), _Slopes(means.within, unit)
        self._draws: list[tuple[np.ndarray, np.ndarray]] = []

    def update_within(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        if self._predictor.leaves == NORMAL:
            self._within.update(response, noise, rng)

    def level(self) -> float:
        """The constant that the stored f needs, since its basis is not centred."""
        return -float(self._means.centre @ (self._within.values + self._for_new()))

    def new_variance(self) -> float:
        """What a new group's intercept gains in variance, since its means are unknown."""
        gap = self.between.values - self._within.values
        return max(0.0, float(gap @ self._means.conditional_covariance @ gap))

    def known_excess(self, groups: np.ndarray) -> np.ndarray:
        """What each row's f gains by these slopes when its group is known."""
        means, gap, for_new = self._means, self.between.values - self._within.values, self._for_new()
        by_group = np.einsum("k,kg->g", gap - for_new, means.between)
        return by_group[groups] - np.einsum("k,ki->i", for_new, means.within)

    def record(self) -> np.ndarray:
        """Keep a draw, and return the additions to known groups' intercepts."""
        means, gap, for_new = self._means, self.between.values - self._within.values, self._for_new()
        self._draws.append((self._within.values + for_new, -for_new))
        return np.einsum("k,kg->g", gap, means.between) + means.centre @ for_new

    def draws(self) -> list[tuple[str, Term]]:
        basis, scale = self._means.basis, self._predictor.scale
        coefficients = np.zeros((2, basis.slot[-1] + 1, 1, len(self._draws)), np.float32)
        coefficients[:, self._means.slots, 0] = np.transpose(self._draws, (1, 2, 0))
        return [
            (LINEAR, LinearTerm(MEAN, scale, basis, coefficients[0])),
            (KNOWN_GROUPS, KnownGroupsTerm(MEAN, scale, basis, coefficients[1])),
        ]

    def _for_new(self) -> np.ndarray:
        return self._means.regression @ (self.between.values - self._within.values)


def _products(columns: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """The columns' weighted cross-products. BLAS would add in an order that depends on its threads."""
    return np.einsum("ki,li->kl", weighted(columns, weight), columns)
