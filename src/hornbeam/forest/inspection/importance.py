"""How much of the variance of f involves a column, or a pair of columns together.

A column's total Sobol index is E[(f(x) - f(x with the column redrawn))^2] / 2 (Jansen, 1999), and a pair's
total interaction index is the same of the second difference, over 4 (Liu and Owen, 2006). Both describe the
function, not its trees, so splits that cancel or that barely move f count for nothing, however many they are.

The indices are those of the posterior mean of f. A single draw also varies at random, most along columns
with many values, and on a weak signal that ranks them above true columns with few. So the intervals leave out
each draw's own Monte Carlo variance: they expand the index to first order about the posterior mean.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.inspection.results import Importance
from hornbeam.forest.inspection.risk_curves import with_stages_as_outputs
from hornbeam.forest.inspection.sampled_rows import (
    features_of,
    find_model_column,
    require_rows,
    synthetic_rows,
    with_codes,
)
from hornbeam.forest.posterior.draws import LEAF_NODE
from hornbeam.forest.posterior.evaluate import TreeGroups
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.routing import BLOCK_ROWS
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.table.codes import Binned

MAX_DRAWS = 100
MAX_COLUMNS_PAIRED = 10

_MAX_CANCELLING = 4  # of the most important columns, among which some may cancel
_CANCELLED = 0.7  # Columns cancel if together they have under this share of the larger one's index.
_ROWS = 8 * BLOCK_ROWS

_USUAL: WeakKeyDictionary[Posterior, dict[str, float]] = WeakKeyDictionary()


def usual_importances(posterior: Posterior, n_jobs: int | None) -> dict[str, float]:
    """Each column's index over the training histograms, largest first. It is worked out once for a model."""
    if posterior not in _USUAL:
        found = SobolIndices(posterior, None).of_columns(0.9, n_jobs)
        _USUAL[posterior] = dict(zip(found.names, found.mean.tolist(), strict=True))
    return _USUAL[posterior]


class SobolIndices:
    """Monte Carlo estimates of Sobol indices in each of some draws, from two fixed samples of rows."""

    def __init__(self, posterior: Posterior, given: Binned | None) -> None:
        posterior = with_stages_as_outputs(posterior)
        self._posterior, self._draws = posterior, posterior.thinned(MAX_DRAWS)
        self._binner, rng = posterior.binner, np.random.default_rng(0)
        # Many classes make each row dearer, and also average away the sampling error.
        n_rows = max(_ROWS // posterior.forest.draws.n_outputs, BLOCK_ROWS)
        if given is None:
            self._rows, self._donors = (
                synthetic_rows(self._binner, posterior.background, n_rows, rng) for _ in range(2)
            )
        else:
            require_rows(given.n_rows)
            picks = np.resize(rng.permutation(given.n_rows), n_rows)
            self._rows, self._donors = given.take(picks), given.take(rng.permutation(picks))
        if posterior.linear is not None:
            self._coefficients = posterior.family.centred(
                posterior.linear.each_draw[:, :, self._draws], axis=1
            )
        sums = self._evaluate(posterior.forest.evaluator.some_draws(self._draws), self._rows)
        sums += self._linear(self._rows, range(len(self._binner.features)))
        self._variance = _mean_square(sums - sums.mean(axis=0))
        if posterior.forest.scale == 0:  # The target was constant, whatever the trees hold.
            self._variance[:] = 0

    def of_columns(self, level: float, n_jobs: int | None) -> Importance:
        columns = self._binner.schema.columns
        factors = [[(index,)] for index in range(len(columns))]
        return _importance([column.name for column in columns], self._indices(factors, n_jobs), level)

    def of_columns_joined(self, level: float, n_jobs: int | None) -> Importance:
        """As `of_columns`, but columns whose effects cancel, as a start's and an end's do, count as one.

        Independent columns together have an index at least as large as either's, so they are never joined.
        """
        columns = self._binner.schema.columns
        sets: list[tuple[int, ...]] = [(index,) for index in range(len(columns))]
        draws = dict(zip(sets, self._indices([[each] for each in sets], n_jobs), strict=True))
        while True:
            leading = sorted(draws, key=lambda each: -draws[each].mean())[:_MAX_CANCELLING]
            for larger, smaller in itertools.combinations(leading, 2):
                most = draws[larger].mean() * _CANCELLED
                # By the triangle inequality, a much smaller column cannot cancel so much.
                can_cancel = draws[smaller].mean() > most * (_CANCELLED**-0.5 - 1) ** 2
                if can_cancel and (joint := self.index([larger + smaller])).mean() < most:
                    del draws[larger], draws[smaller]
                    draws[tuple(sorted(larger + smaller))] = joint
                    break
            else:
                names = [" with ".join(columns[index].name for index in each) for each in draws]
                return _importance(names, np.array(list(draws.values())), level)

    def of_pairs(self, columns: Sequence[str | int] | None, level: float, n_jobs: int | None) -> Importance:
        if columns is None:  # A pair's index is at most that of either column, so the weak can be skipped.
            columns = self.of_columns(level, n_jobs).names[:MAX_COLUMNS_PAIRED]
        elif isinstance(columns, str) or not np.iterable(columns):
            raise InputError(f"columns must be a list of the columns to pair, not {columns!r}.")
        pairs = list(
            itertools.combinations(sorted({find_model_column(self._binner, name) for name in columns}), 2)
        )
        names = [tuple(self._binner.schema.columns[index].name for index in pair) for pair in pairs]
        return _importance(names, self._indices([[(one,), (other,)] for one, other in pairs], n_jobs), level)

    def index(self, factors: Sequence[tuple[int, ...]]) -> np.ndarray:
        """In each draw, the share of the variance of f that involves all the factors.

        A factor is some columns that are redrawn together, from the same row.
        """
        features = [[each for column in own for each in features_of(self._binner, column)] for own in factors]
        trees, donors = self._trees_using(features), self._donors.by_feature()
        checkpoint(1)
        variance = self._variance.mean()
        difference: Any = 0.0
        if len(factors) == 1:  # The linear term has no part in a pair.
            difference = self._linear(self._rows, features[0]) - self._linear(self._donors, features[0])
        if not (len(trees.shape) or np.any(difference)) or variance <= 0:
            return np.zeros(len(self._draws))
        if len(trees.shape):
            for redraws in itertools.product([False, True], repeat=len(factors)):
                redrawn = list(itertools.chain(*itertools.compress(features, redraws)))
                rows = with_codes(self._rows, redrawn, (donors[feature] for feature in redrawn))
                difference += (-1) ** sum(redraws) * self._evaluate(trees, rows)
        involved = _mean_square(difference) / 2 ** len(factors)
        share = involved.mean() / variance
        return share + (involved - share * self._variance) / variance

    def _evaluate(self, trees: TreeGroups, rows: Binned) -> np.ndarray:
        """Evaluate trees without the offset and the scale of f, which cancel in a share."""
        return self._posterior.family.centred(self._posterior.forest.evaluator.evaluate(trees, rows), axis=1)

    def _linear(self, rows: Binned, features: Iterable[int]) -> Any:
        """What the linear term adds to `_evaluate` for these features."""
        posterior, codes = self._posterior, rows.by_feature()
        if (linear := posterior.linear) is None or not posterior.forest.scale:
            return 0.0
        effects = sum(linear.effects(feature, codes[feature], self._coefficients) for feature in features)
        return effects * (linear.scale / posterior.forest.scale)

    def _trees_using(self, features: list[list[int]]) -> TreeGroups:
        """The trees that split on every one of these factors. Any other tree cancels in the difference."""
        forest = self._posterior.forest.evaluator
        sums, shapes = forest.some_draws(self._draws), forest.forest.shapes
        kept = np.ones(len(sums.shape), bool)
        for parts in features:
            splits_on_it = np.isin(shapes.column, parts) & (shapes.kind != LEAF_NODE)
            kept &= np.logical_or.reduceat(splits_on_it, shapes.start[:-1])[sums.shape]
        start = np.append(0, np.cumsum(kept))[sums.start]
        return TreeGroups(start, sums.shape[kept], sums.first_leaf[kept], sums.values)

    def _indices(self, groups: Sequence[Sequence[tuple[int, ...]]], n_jobs: int | None) -> np.ndarray:
        """The `index` of each group of factors: (groups, draws)."""
        with progress("Weighing columns", len(groups)) as advance:
            each = list(map_tasks(SobolIndices.index, groups, shared=(self,), n_jobs=n_jobs, advance=advance))
        return np.reshape(each, (len(groups), len(self._draws)))


def _importance(names: Sequence[Any], draws: np.ndarray, level: float) -> Importance:
    order = np.argsort(-draws.mean(axis=1), kind="stable")
    low, high = draw_quantiles(draws[order], interval_ends(level)).clip(min=0).T
    return Importance(tuple(names[index] for index in order), draws[order].mean(axis=1), low, high, level)


def _mean_square(draws: np.ndarray) -> np.ndarray:
    """Each draw's mean square over rows, less that of its distance from the posterior mean."""
    mean = draws.mean(axis=2, keepdims=True)
    return (mean * (2 * draws - mean)).mean(axis=0).sum(axis=0)
