"""Doubly robust estimates of average effects (Robins, Rotnitzky and Zhao 1994).

A forest's own average is shrunk, and is only as right as its model of the noise. So an estimate is

    the mean of the rows' fitted effects + the sum of weight x residual,

where the weights are plus and minus the inverse chances of the rows' arms, and the fit never saw the row
(Chernozhukov and others 2018). Its variance is the sandwich of those weighted residuals. The weights never
match the arms exactly, and the fit makes up the difference, so that part's posterior variance is added.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from hornbeam.errors import InputError
from hornbeam.forest.families.treatment import Assignment, Treatment
from hornbeam.forest.families.treatment_likelihood import is_dose
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import draw_quantiles
from hornbeam.parallel.tasks import map_tasks
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS

STANDARD = ("all", "treated", "untreated", "overlap")
MOST_UNSUPPORTED = 0.2  # as a share of the rows of an average that the data can answer

_LEAST_CHANCE = 0.04  # of an arm's share of the rows. It bounds the weights.
_LEAST_DOSE_VARIANCE = 0.1  # of the rows' mean, likewise
_LEAST_WITHIN = 0.1  # With this share of the treatment's variance within groups, rows are compared there.
_FEW_GROUPS, _LARGE_GROUP = 20, 10
_UNSEEN_EVENTS = 1.5  # An arm whose binary outcomes are all alike is in doubt by about this many rows.
_LEAST_DEGREES = 2.0
_N_BUCKETS = 1024
_CURVE_TAIL = 0.0005  # A straight response is taken for a curve in 1 table of 1,000.
_MOST_CONDITION = 1e8


class Grouping(NamedTuple):
    """What the rows' groups mean for a comparison."""

    clusters: np.ndarray | None = None  # rows whose errors may be alike; None if all are independent
    strata: np.ndarray | None = None  # rows that are compared only with each other; None for all with all

    @classmethod
    def of(cls, groups: np.ndarray | None, treatment: np.ndarray) -> Self:
        """Groups are strata if the treatment varies in them. They are clusters too, unless few and large."""
        if groups is None:
            return cls()
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        values = treatment if is_dose(treatment) else (treatment > 0).astype(float)
        within = np.var(values - (np.bincount(groups, values) / sizes)[groups])
        if within <= _LEAST_WITHIN * np.var(values):
            return cls(clusters=groups)
        are_few = len(sizes) < _FEW_GROUPS and sizes.mean() >= _LARGE_GROUP
        return cls(None if are_few else groups, groups)


@dataclass(frozen=True, eq=False)
class Estimate:
    """An average effect, or a difference of two. Without `scores` it is the forest's own."""

    n_rows: int
    unsupported: float  # the share of the rows that lack counterparts
    model_draws: np.ndarray  # of the forest's own average
    mean: float = 0.0
    scores: np.ndarray | None = None  # each cluster's part of the error
    imbalance: Any = 0.0  # centred draws of the error from imbalance, which no residual shows
    added_variance: float = 0.0
    degrees: float = np.inf  # of freedom, of the sum of the scores' squares

    @property
    def is_corrected(self) -> bool:
        return self.scores is not None

    @property
    def is_answerable(self) -> bool:
        return self.unsupported <= MOST_UNSUPPORTED

    @property
    def centre(self) -> float:
        return self.mean if self.is_corrected else float(self.model_draws.mean())

    def less(self, other: Self) -> "Estimate":
        """The difference from the average of other rows of the same comparison."""
        own = Estimate(
            self.n_rows + other.n_rows,
            max(self.unsupported, other.unsupported),
            self.model_draws - other.model_draws,
        )
        if self.scores is None or other.scores is None:
            return own
        return replace(
            own,
            mean=self.mean - other.mean,
            scores=self.scores - other.scores,
            imbalance=self.imbalance - other.imbalance,
            added_variance=self.added_variance + other.added_variance,
            degrees=_welch([_norm(self.scores), _norm(other.scores)], [self.degrees, other.degrees]),
        )

    def widened(self, factor: float) -> Self:
        if self.scores is None:
            return self
        errors = {"scores": factor * self.scores, "imbalance": factor * self.imbalance}
        return replace(self, **errors, added_variance=factor**2 * self.added_variance)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        if self.scores is None:
            return draw_quantiles(self.model_draws, probabilities)
        spread = _norm(self.imbalance) / np.sqrt(len(self.model_draws))
        parts = [_norm(self.scores), float(np.hypot(spread, np.sqrt(self.added_variance)))]
        degrees = _welch(parts, [self.degrees, np.inf])
        return self.mean + np.hypot(parts[0], parts[1]) * scipy.special.stdtrit(degrees, probabilities)

    def draws(self) -> np.ndarray:
        """Evenly spaced quantiles, in the order of a multiplier bootstrap that all averages share.

        So each average's draws give its interval with no Monte Carlo error, and their differences are draws.
        """
        if self.scores is None:
            return self.model_draws
        rng, n_draws, scores = np.random.default_rng(0), len(self.model_draws), self.scores
        if len(scores) > _N_BUCKETS:
            scores = np.bincount(rng.integers(_N_BUCKETS, size=len(scores)), scores, _N_BUCKETS)
        errors = np.einsum("i,ij->j", scores, rng.standard_normal((len(scores), n_draws))) + self.imbalance
        return self.quantiles((errors.argsort(kind="stable").argsort() + 1) / (n_draws + 1))


class _Weights(NamedTuple):
    of_effects: np.ndarray  # They sum to 1.
    of_residuals: np.ndarray | None = None  # They sum to 0, and to 1 when multiplied by the rows' sides.


@dataclass(frozen=True, eq=False)
class Comparison:
    """What some rows show of one contrast. No model file holds it."""

    family: Treatment
    assignment: Assignment
    weight: np.ndarray
    cases: np.ndarray  # how many independent cases each row stands for; 0 where its weight is
    # 1/2 in the contrast's arm, -1/2 in the control and 0 in other arms; or the dose less the expected one.
    side: np.ndarray | None = None
    effects: np.ndarray | None = None  # from a fit that did not see the row, as the residuals are
    residuals: np.ndarray | None = None
    grouping: Grouping = Grouping()  # noqa: RUF009

    def with_outcomes(self, y: np.ndarray, outcomes_and_effects: np.ndarray) -> Self:
        outcomes, effects = outcomes_and_effects.T
        return replace(self, effects=effects, residuals=y - outcomes - self._treatment_indicator * effects)

    @property
    def error(self) -> float:
        """The geometric mean of the arms' residual norms. An effect depends on both, whatever their sizes."""
        assert self.residuals is not None and self.side is not None
        weighted = np.sqrt(self.weight) * self.residuals
        return _norm(weighted[self.side > 0]) ** 0.5 * _norm(weighted[self.side < 0]) ** 0.5

    @property
    def can_correct(self) -> bool:
        """Whether the rows hold enough outcomes under each treatment to correct their average."""
        return self._weights("all").of_residuals is not None

    def overlap(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row of the two arms: the treated arm's chance, whether it had that arm, and its weight."""
        assert self.side is not None
        (expected, other, _), rows = self.assignment, self.side != 0
        return (expected / (expected + other))[rows], self.side[rows] > 0, self.weight[rows]

    def estimates(
        self,
        posterior: Posterior,
        rows: Binned,
        places: np.ndarray,
        averages: Sequence[str | np.ndarray],
        n_jobs: int | None,
    ) -> list[Estimate]:
        """Estimate each of `STANDARD` or of some masks. These rows' codes are at `places` in `rows`."""
        weights = [self._weights(among) for among in averages]
        vectors = np.array([self._weight_vectors(each) for each in weights])
        sums = _weighted_draws(posterior, rows, places, vectors, n_jobs)
        return [self._estimate(each, *draws) for each, draws in zip(weights, sums, strict=True)]

    def slopes_of_a_curve(self, average: Estimate) -> tuple[Estimate, Estimate] | None:
        """A dose's slopes below and above the expected dose, if they clearly differ by over their mean.

        They are the mean effect, plus a regression of the held-out residuals on a hinge. `average` is that of
        all rows.
        """
        if not self.family.is_dose or self.side is None or self.residuals is None:
            return None
        strata, weight = self.grouping.strata, self.weight / self.weight.sum()
        strata = np.zeros(len(weight), np.intp) if strata is None else strata
        columns = np.minimum(self.side, 0), np.maximum(self.side, 0), self.residuals
        *hinge, residuals = (each - _means_by(strata, each, weight) for each in columns)
        design = np.array(hinge)
        gram = (design * weight) @ design.T
        if not (self._has_both_sides(weight * self.side) and np.linalg.cond(gram) < _MOST_CONDITION):
            return None
        influence = np.linalg.solve(gram, design * weight)
        changes = influence @ residuals
        copies = np.maximum(self.cases, 1e-300) if self.grouping.clusters is None else 1.0
        leverage = np.minimum(np.sum(influence * design, axis=0) / copies, 0.9)
        errors = (residuals - changes @ design) / (1 - leverage) / np.sqrt(copies)  # as in HC3
        mean_effect = float(np.sum(weight * self.effects))
        slopes = []
        for change, own in zip(changes, influence, strict=True):
            scores = self._by_cluster(own * errors)
            degrees = max(len(scores) - 3 if self.grouping.clusters is not None else self.cases.sum() - 3, 2)
            mean = mean_effect + float(change)
            slopes.append(Estimate(average.n_rows, 0.0, average.model_draws, mean, scores, degrees=degrees))
        below, above = slopes
        low, high = above.less(below).quantiles(np.array([_CURVE_TAIL, 1 - _CURVE_TAIL]))
        is_large = abs(above.mean - below.mean) > abs(above.mean + below.mean) / 2
        return (below, above) if is_large and not low <= 0 <= high else None

    def _weights(self, among: str | np.ndarray) -> _Weights:
        (expected, other, _), side, of_dose = self.assignment, self.side, self.family.is_dose
        if isinstance(among, np.ndarray) and side is not None and not of_dose:
            for name, sign in ("treated", 1), ("untreated", -1):
                if np.array_equal(among[self.cases > 0], side[self.cases > 0] == sign / 2):
                    among = name
                    break
        name, used = (among, self.weight) if isinstance(among, str) else ("all", self.weight * among)
        tilt: Any = 1.0  # the tilting function: how much a row with these columns counts
        if name == "overlap":  # Li, Morgan and Zaslavsky (2018)
            tilt = other if of_dose else expected * other / (expected + other)
        target = used * tilt
        if name in ("treated", "untreated"):
            assert side is not None
            target = used * (side > 0 if name == "treated" else side < 0)
            tilt = expected if name == "treated" else other
        if not target.any():
            raise InputError("There are no rows to average over.")
        target = target / target.sum()
        if side is None or self.residuals is None:
            return _Weights(target)
        if of_dose:
            least = 0 if name == "overlap" else _LEAST_DOSE_VARIANCE * np.average(other, weights=self.weight)
            inverse = side * tilt / np.maximum(other, least)
        else:
            inverse = np.zeros(len(side))
            for sign, chance, own in (1, expected, "treated"), (-1, other, "untreated"):
                least = (
                    0 if name in (own, "overlap") else _LEAST_CHANCE * np.average(chance, weights=self.weight)
                )
                inverse += sign * (side == sign / 2) * tilt / np.maximum(chance, least)
        return _Weights(target, self._balanced(used * inverse, used * (side != 0)))

    def _balanced(self, weights: np.ndarray, used: np.ndarray) -> np.ndarray | None:
        """The weights, made blind to a constant in the outcomes of any stratum. None if rows are too few."""
        assert self.side is not None
        if not self._has_both_sides(weights):
            return None
        if self.family.is_dose:
            weights = weights - used * (weights.sum() / used.sum())
        else:
            weights = weights / np.where(weights > 0, weights[weights > 0].sum(), -weights[weights < 0].sum())
        if (strata := self.grouping.strata) is not None:
            weights = weights - used * _means_by(
                strata, np.divide(weights, used, where=used > 0, out=0 * used), used
            )
            weights[np.abs(weights) < 1e-12 * np.abs(weights).max()] = 0
        total = np.sum(weights * self.side)
        least = 0 if self.family.is_dose else _LEAST_WITHIN / 2  # of the arms' weights, which summed to 1
        return weights / total if total > least and self._has_both_sides(weights) else None

    def _has_both_sides(self, weights: np.ndarray) -> bool:
        clusters = self.grouping.clusters
        return all(
            (self.cases[rows].sum() if clusters is None else len(np.unique(clusters[rows]))) >= MIN_ROWS
            for rows in (weights > 0, weights < 0)
        )

    def _weight_vectors(self, weights: _Weights) -> list[np.ndarray]:
        """Weights on the rows' effects in the average, and on effects and outcomes in its imbalance."""
        target, signed = weights
        if signed is None:
            return [target, 0 * target, 0 * target]
        return [target, target - signed * self._treatment_indicator, -signed]

    @property
    def _treatment_indicator(self) -> np.ndarray:
        """How many times its effect each row's outcome holds."""
        assert self.side is not None
        return self.side if self.family.is_dose else self.side > 0

    def _estimate(self, weights: _Weights, model_draws: np.ndarray, imbalance: np.ndarray) -> Estimate:
        target, signed = weights
        n_rows = round(float(self.cases[target > 0].sum()))
        own = Estimate(n_rows, min(1.0, float(target[self.assignment.is_unsupported].sum())), model_draws)
        if signed is None or self.residuals is None or self.side is None:
            return own
        correction, sizes = float(np.sum(signed * self.residuals)), np.abs(signed)
        errors = self.residuals - correction * self.side
        strata = self.grouping.strata
        errors -= _means_by(np.zeros(len(errors), np.intp) if strata is None else strata, errors, sizes)
        # Each cluster's share of the weights of either sign, and how many such clusters it stands for.
        row_shares = [np.maximum(sign * signed, 0) / (sizes.sum() / 2) for sign in (1, -1)]
        shares = [self._by_cluster(each) for each in row_shares]
        copies = np.maximum(self.cases, 1e-300) if self.grouping.clusters is None else np.ones(len(shares[0]))
        leverage = np.minimum(np.maximum(*shares) / copies, 0.9)
        scores = self._by_cluster(signed * errors) / np.sqrt(copies * (1 - leverage))  # as in HC2
        norms, degrees, added = [], [], 0.0
        owners = shares[0] >= shares[1], shares[0] < shares[1]
        for share, row_share, is_own in zip(shares, row_shares, owners, strict=True):
            if np.any(is_own := is_own & (share > 0)):
                squares = share[is_own] ** 2 / copies[is_own]
                norms.append(_norm(scores[is_own]))
                # Bell and McCaffrey (2002): a few heavy weights leave few degrees of freedom.
                degrees.append(
                    max(squares.sum() ** 2 / np.sum(squares**2 / copies[is_own]) - 1, _LEAST_DEGREES)
                )
                if self.family.is_binary or self.family.measure == "survival":
                    # An unseen event is one row's, and not a whole cluster's.
                    one_row = self._by_cluster(row_share**2 / np.maximum(self.cases, 1e-300))[is_own].sum()
                    added += max((_UNSEEN_EVENTS * one_row) ** 2 - norms[-1] ** 2, 0)
        return replace(
            own,
            mean=float(np.sum(target * self.effects)) + correction,
            scores=scores,
            imbalance=imbalance - imbalance.mean(),
            added_variance=added,
            degrees=_welch(norms, degrees),
        )

    def _by_cluster(self, values: np.ndarray) -> np.ndarray:
        return values if self.grouping.clusters is None else np.bincount(self.grouping.clusters, values)


def assignment_of(posterior: Posterior, family: Treatment, rows: Binned, n_jobs: int | None) -> Assignment:
    """How the rows are assigned to the arm of `family`, which is the posterior's own or a companion's."""
    expected, other, is_unsupported = posterior.predict(_assignment, rows, family.arm, n_jobs=n_jobs).T
    return Assignment(expected, other, is_unsupported > 0)


def _assignment(forecast: Forecast, arm: Any) -> np.ndarray:
    return np.column_stack(forecast.family.assignment(forecast, arm))


def _means_by(codes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weighted mean of the values of the rows that have its code."""
    totals = np.bincount(codes, weights)
    return (np.bincount(codes, weights * values) / np.where(totals > 0, totals, 1))[codes]


def _norm(values: Any) -> float:
    """The root of the sum of squares. Dividing first keeps those of extreme outcomes representable."""
    size = float(np.max(np.abs(values))) or 1.0
    return size * float(np.sqrt(np.sum(np.square(values / size))))


def _welch(errors: Sequence[float], degrees: Sequence[float]) -> float:
    """The degrees of freedom of a sum of the squares of independent standard errors (Satterthwaite 1946)."""
    squares = np.square(np.divide(errors, max(errors) or 1.0))
    return float(squares.sum() ** 2 / max(np.sum(squares**2 / np.array(degrees)), 1e-9)) or min(degrees)


def _weighted_draws(
    posterior: Posterior, rows: Binned, places: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """From each average's weight vectors, draws of it and of its imbalance: (averages, 2, draws)."""
    used, size = np.flatnonzero(weights.any(axis=(0, 1))), posterior.rows_per_task()
    blocks = (
        (rows.take(places[part]), weights[:, :, part])
        for part in np.split(used, range(size, len(used), size))
    )
    return np.asarray(sum(map_tasks(_sum_block, blocks, shared=(posterior,), n_jobs=n_jobs)))


def _sum_block(posterior: Posterior, block: tuple[Binned, np.ndarray]) -> np.ndarray:
    rows, weights = block
    forecast = Forecast(posterior, rows)
    if not weights[:, 2].any():  # Nothing is corrected, and a file of format 2 may have no baseline.
        return np.einsum("kli,ij->klj", weights[:, :2], forecast.mean_draws())
    outcomes, effects = forecast.family.outcome_and_effect_draws(forecast)
    sums = np.einsum("kli,ij->klj", weights[:, :2], effects)
    sums[:, 1] += np.einsum("ki,ij->kj", weights[:, 2], outcomes)
    return sums
