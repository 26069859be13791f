"""Random intercepts: a normal effect for each group, whose variance has a half-Cauchy prior on its root.

Given the intercepts, the rows leave a term no freedom to change any group's mean, so a chain would hardly
move between them. Whatever is the same within each group is therefore fitted to the groups' intercepts in
place of their rows (hierarchical centring): the overall level, and a small forest and slopes of its own on
such columns. Those are stored as a part of the model's forest and linear term.

Under a log link or `log_target`, a new group's mean is that of the intercepts' exponentials. That is very
sensitive to their being normal, which they are not if many groups are all zero or one lies far down. So a
draw stores the normal whose exponential has the mean and the variance that the fitted groups show.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hornbeam.forest.families.predictors import MEAN, Predictor
from hornbeam.forest.families.priors import draw_half_cauchy_variance
from hornbeam.forest.families.working import NORMAL, UNWEIGHTED, WorkingResponse
from hornbeam.forest.gibbs.group_means import GroupMeans, GroupMeansState
from hornbeam.forest.gibbs.terms import ForestState, TermPrior, TermState
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.posterior.terms import InterceptsTerm, Term
from hornbeam.forest.samplers.linear import Coefficients, draw_feature_by_feature
from hornbeam.forest.samplers.trees import Features
from hornbeam.table.cells import Label

_FIRST_VARIANCE = 0.25  # of the predictor's


@dataclass(frozen=True)
class InterceptsPrior:
    groups: np.ndarray  # int32 (rows,): from 0, with none unused
    kept: Mapping[Label, int] = field(default_factory=dict)  # the groups whose intercepts are stored, by name
    features: Features | None = None  # with a row for each group, for `terms`
    terms: Mapping[str, TermPrior] = field(default_factory=dict)  # named as the model's terms that they join
    means: GroupMeans | None = None
    predictor: str = MEAN

    def start(self, predictor: Predictor, features: Features) -> "InterceptsState":
        return InterceptsState(self, predictor)


class InterceptsState(TermState):
    """One chain's intercepts. The rows' fit holds each one's sum with a level and the prior's `terms`."""

    is_costly = True

    def __init__(self, prior: InterceptsPrior, predictor: Predictor) -> None:
        self.prior, self._predictor, n_groups = prior, predictor, int(prior.groups.max()) + 1
        basis = Basis(np.array([0, n_groups]), np.arange(n_groups, dtype=np.int32), np.ones(n_groups))
        self.effects = np.zeros((n_groups, predictor.n_outputs))
        self._variance = np.array([_FIRST_VARIANCE * predictor.variance])
        self._coefficients = Coefficients(basis, self.effects, self._variance, np.zeros(1, np.int8))
        self._response = WorkingResponse(self.effects, UNWEIGHTED)
        self._level = np.zeros(predictor.n_outputs)
        self._terms: dict[str, TermState] = {}
        if prior.features is not None:
            of_groups = predictor._replace(leaves=NORMAL)
            self._terms = {name: term.start(of_groups, prior.features) for name, term in prior.terms.items()}
        self._means = None if prior.means is None else GroupMeansState(prior.means, predictor)
        self._kept, self._draws = list(prior.kept.values()), list[tuple[np.ndarray, float]]()
        self._bootstrap: tuple[np.ndarray, np.ndarray] | None = None  # the rows' state; the groups' weights

    def forests(self) -> Sequence[ForestState]:
        return [forest for term in self._terms.values() for forest in term.forests()]

    def integrate_out(
        self,
        design: np.ndarray,
        residual: np.ndarray,
        row_precision: np.ndarray,
        precision: np.ndarray,
        total: np.ndarray,
    ) -> None:
        """Make a regression's `precision` and `total` those with the intercepts unknown, in place.

        They were summed from `design` (columns, rows) and from a `residual` that the intercepts leave.
        Once the regression is drawn, `update` must follow.
        """
        groups, effects = self.prior.groups, self.effects[:, 0]
        sums = np.array([np.bincount(groups, column * row_precision) for column in design])
        group_precision = np.bincount(groups, row_precision)
        group_total = np.bincount(groups, row_precision * residual) + group_precision * effects
        variance = 1 / (group_precision + 1 / self._variance[0])
        precision -= np.einsum("kg,g,lg->kl", sums, variance, sums)
        total += np.einsum("kg,g->k", sums, effects - variance * group_total)

    def update(self, response: WorkingResponse, noise: float, rng: np.random.Generator) -> None:
        leaves, codes = (self._predictor.leaves, float(noise)), self.prior.groups[None]
        draw_feature_by_feature(
            codes, (0, 0), np.zeros(1, np.intp), self._coefficients, response, leaves, rng
        )
        variance, unit = float(self._variance[0]), self._predictor.variance
        precision = len(self.effects) / variance + 1 / unit
        change = (self.effects.sum(axis=0) / variance - self._level / unit) / precision
        change += rng.standard_normal(len(change)) / math.sqrt(precision)
        self._level += change
        self.effects -= change
        if self._means is not None:
            self._means.update_within(response, noise, rng)
            self._means.between.update(self._response, variance, rng)
        for term in self._terms.values():
            term.update(self._response, variance, rng)
        self._variance[0] = draw_half_cauchy_variance(self.effects, variance, unit, rng)
        if self._predictor.is_rate:  # The Bayesian bootstrap allows for how few groups were seen.
            self._bootstrap = response.state[:, 0], rng.standard_exponential(len(self.effects))

    def level(self) -> np.ndarray:
        return self._level + (self._means.level() if self._means else 0.0) + self._of_new_group()[0]

    def _of_new_group(self) -> tuple[float, float]:
        """The mean and the variance of a new group's intercept."""
        if self._bootstrap is None:
            return 0.0, self._normal_variance()
        (state, weights), groups, scale = self._bootstrap, self.prior.groups, self._predictor.scale or 1.0
        logs = scale * (self.effects[groups, 0] + (self._means.known_excess(groups) if self._means else 0.0))
        # Gamma leaves keep each row's rate. Normal ones keep its residual, so their rows count alike.
        rates = np.exp(logs) if self._predictor.leaves == NORMAL else state
        own, as_new = np.bincount(groups, rates), np.bincount(groups, rates * np.exp(-logs))
        factors, weights = own / as_new, weights * as_new
        mean = np.average(factors, weights=weights)
        variance = math.log1p(np.average(np.square(factors / mean - 1), weights=weights))
        if self._predictor.leaves == NORMAL and variance > scale**2 * self._normal_variance():
            return 0.0, self._normal_variance()  # One high group would widen every interval tenfold.
        return (math.log(mean) - variance / 2) / scale, variance / scale**2

    def _normal_variance(self) -> float:
        return self._variance[0] + (self._means.new_variance() if self._means else 0.0)

    def record(self) -> dict[str, float]:
        for term in self._terms.values():
            term.record()
        mean, variance = self._of_new_group()
        known = self._means.record() if self._means else np.zeros(1)
        effects = (self.effects + known[:, None] - mean)[self._kept].astype(np.float32)
        self._draws.append((effects, math.sqrt(variance)))
        return {"sd": abs(self._predictor.scale) * self._draws[-1][1]}

    def draws(self, name: str) -> Sequence[tuple[str, Term]]:
        effects, sds = zip(*self._draws, strict=True)
        scale, levels = self._predictor.scale, tuple(self.prior.kept)
        own = InterceptsTerm(self.prior.predictor, scale, levels, np.stack(effects, 2), np.array(sds))
        stored: list[tuple[str, Term]] = [(name, own)]
        for joined_name, term in self._terms.items():
            stored += term.draws(joined_name)
        if self._means is not None:
            stored += self._means.draws()
        return stored
