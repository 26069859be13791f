"""SHAP values and each row's main reasons."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.inspection.results import Reasons, ShapValues
from hornbeam.forest.inspection.tree_shap import SHAP_ROWS, Game, plan_game, shapley_values
from hornbeam.forest.posterior.blocks import map_blocks
from hornbeam.forest.posterior.evaluate import TreeGroups
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table

MAX_DRAWS = 200


class _Linear(NamedTuple):
    coefficients: np.ndarray  # (slots, outputs, draws)
    average: list[np.ndarray]  # each feature's effect over the training rows: (outputs, draws)


class Attributor:
    """Works out a model's SHAP values of f for a block of rows, and keeps what they all need."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    def __reduce__(self) -> tuple[type, tuple[Posterior]]:
        return Attributor, (self.posterior,)

    @cached_property
    def _game(self) -> Game:
        players = np.array([feature.column_index for feature in self.posterior.binner.features])
        return plan_game(
            self.posterior.forest.evaluator.routes, self.posterior.background.leaf_shares, players
        )

    @cached_property
    def _mean(self) -> TreeGroups:
        return self._centred(self.posterior.forest.evaluator.mean_parts)

    @cached_property
    def _draws(self) -> TreeGroups:
        return self._centred(self.posterior.forest.evaluator.some_draws(self.posterior.thinned(MAX_DRAWS)))

    @cached_property
    def _linear_mean(self) -> _Linear:
        assert self.posterior.linear is not None
        return self._averaged(self.posterior.linear.mean)

    @cached_property
    def _linear_draws(self) -> _Linear:
        assert self.posterior.linear is not None
        return self._averaged(self.posterior.linear.each_draw[:, :, self.posterior.thinned(MAX_DRAWS)])

    def _averaged(self, coefficients: np.ndarray) -> _Linear:
        posterior, linear = self.posterior, self.posterior.linear
        assert linear is not None
        coefficients = posterior.family.centred(coefficients, axis=1)
        average = [
            np.einsum(
                "c,cod->od",
                shares / shares.sum(),
                linear.effects(feature, np.arange(len(shares)), coefficients),
            )
            for feature, shares in enumerate(posterior.background.shares_by_feature(posterior.binner.n_bins))
        ]
        return _Linear(coefficients, average)

    def base_value(self) -> np.ndarray:
        """The mean of f over the training rows, for each output."""
        posterior, shares = self.posterior, self._game.leaf_shares
        mean = shares @ self._mean.values[: len(shares)]
        base = posterior.family.centred(posterior.offset, axis=0) + posterior.forest.scale * mean
        if (linear := posterior.linear) is not None:
            base = base + linear.scale * np.sum(self._linear_mean.average, axis=0)[:, 0]
        return base

    def mean(self, rows: Binned) -> np.ndarray:
        """The posterior mean of each SHAP value: (rows, columns, outputs, 1)."""
        return self._by_output(lambda output: self._values(self._mean, rows, output, by_group=False))

    def mean_and_quantiles(self, rows: Binned, probabilities: np.ndarray) -> np.ndarray:
        """Each SHAP value's posterior mean and quantiles: (rows, columns, outputs, 1 + quantiles)."""

        def summarise(output: int) -> np.ndarray:
            draws = self._values(self._draws, rows, output, by_group=True)
            if self._draws.n_groups == self.posterior.n_draws:
                mean = np.ascontiguousarray(draws).mean(axis=2, keepdims=True)
            else:
                mean = self._values(self._mean, rows, output, by_group=False)
            return np.concatenate([mean, draw_quantiles(draws, probabilities)], axis=2)

        return self._by_output(summarise)

    def largest(self, rows: Binned, output: int, k: int) -> np.ndarray:
        """The `k` columns with the largest effects on one output, and those effects: (rows, k, 2)."""
        effects = self._values(self._mean, rows, output, by_group=False)[:, :, 0]
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :k]
        return np.stack([order, np.take_along_axis(effects, order, axis=1)], axis=2)

    def _by_output(self, summarise: Callable[[int], np.ndarray]) -> np.ndarray:
        return np.stack([summarise(output) for output in range(self.posterior.family.n_outputs)], axis=2)

    def _values(self, sums: TreeGroups, rows: Binned, output: int, *, by_group: bool) -> np.ndarray:
        values = shapley_values(
            self.posterior.forest.evaluator.routes, self._game, sums, rows, output=output, by_group=by_group
        )
        values = self.posterior.forest.scale * values
        if (linear := self.posterior.linear) is not None:
            # An addend that reads one column is wholly that column's, less its average.
            coefficients, average = self._linear_draws if by_group else self._linear_mean
            for index, (feature, codes) in enumerate(
                zip(self.posterior.binner.features, rows.by_feature(), strict=True)
            ):
                effects = linear.effects(index, codes, coefficients[:, output]) - average[index][output]
                values[:, feature.column_index] += linear.scale * effects
        return values

    def _centred(self, sums: TreeGroups) -> TreeGroups:
        return sums._replace(values=self.posterior.family.centred(sums.values, axis=1))


def shap_values(
    attributor: Attributor, table: Table, *, level: float | None, n_jobs: int | None
) -> ShapValues:
    posterior = attributor.posterior
    arguments = () if level is None else (interval_ends(level),)
    summary = Attributor.mean_and_quantiles if arguments else Attributor.mean
    rows = posterior.binner.transform(table, n_jobs=n_jobs)
    found = map_blocks(
        attributor, summary, rows, *arguments, size=SHAP_ROWS, n_jobs=n_jobs, doing="Attributing"
    )
    base_value: Any = attributor.base_value()
    if posterior.family.n_outputs == 1:
        found, base_value = found[:, :, 0], float(base_value[0])
    return ShapValues(
        columns=tuple(column.name for column in table.schema.columns),
        values=found[..., 0],
        low=found[..., 1] if arguments else None,
        high=found[..., 2] if arguments else None,
        level=level,
        base_value=base_value,
        data=_cells(table),
        classes=posterior.classes if posterior.family.n_outputs > 1 else None,
        scale=posterior.family.scale,
        _about=_about(posterior) if posterior.family.n_outputs == 1 else "",
    )


def main_reasons(attributor: Attributor, table: Table, *, k: int, n_jobs: int | None) -> Reasons:
    posterior = attributor.posterior
    names = np.array([column.name for column in table.schema.columns], object)
    rows, k = posterior.binner.transform(table, n_jobs=n_jobs), min(k, len(names))
    family: Any = posterior.family
    toward, explained = None, np.zeros(rows.n_rows, np.int64)
    if family.n_outputs > 1 and family.focus is None:
        explained = posterior.predict(Forecast.mean, rows, n_jobs=n_jobs).argmax(axis=1)
        toward = family.classes[explained]
    elif posterior.classes is not None:
        place = family.toward
        explained[:] = place if family.n_outputs > 1 else 0
        toward = family.classes[np.full(rows.n_rows, place)]
    found = np.empty((rows.n_rows, k, 2))
    for output in np.unique(explained).tolist():
        chosen = np.flatnonzero(explained == output)
        found[chosen] = map_blocks(
            attributor,
            Attributor.largest,
            rows.take(chosen),
            output,
            k,
            size=SHAP_ROWS,
            n_jobs=n_jobs,
            doing="Attributing",
        )
    order = found[:, :, 0].astype(np.intp)
    categories = frozenset(column.name for column in table.schema.columns if column.kind == "category")
    cells = np.take_along_axis(_cells(table), order, axis=1)
    return Reasons(names[order], cells, found[:, :, 1], family.scale, toward, _about(posterior), categories)


def _about(posterior: Posterior) -> str:
    subject = posterior.family.subject
    return "" if subject is None else f" that {posterior.target_name or 'y'} is {subject}"


def _cells(table: Table) -> np.ndarray:
    """The table as the model read it: Python values, with None for a blank or an unseen level."""
    cells = np.empty((table.n_rows, len(table.schema.columns)), object)
    for index, column in enumerate(table.schema.columns):
        cells[:, index] = [column.to_python(value) for value in table.values(index).tolist()]
    return cells
