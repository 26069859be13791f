"""The methods of the causal forest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from hornbeam.checks import one_of
from hornbeam.display import counted
from hornbeam.document import Document
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.fitting.api import fit_effect
from hornbeam.forest.fitting.specification import CausalSpec
from hornbeam.forest.inspection.effects import ARMS, AverageEffect, average_over, standard_average
from hornbeam.forest.models.base import ForestModel
from hornbeam.forest.models.effect_summary import EffectSummary
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.quantiles import interval_ends
from hornbeam.table.codes import Binned
from hornbeam.table.row_values import as_column
from hornbeam.table.sources import Source

if TYPE_CHECKING:
    from hornbeam.rules.subgroups import Better


@dataclass
class _FittedRows:
    """The rows of a fit, for averages over masks and for its summary. No model file holds them."""

    source: Source | None  # A pickle leaves it out: it refers to the user's table, or to a temporary file.
    binned: Binned | None  # None while the table is one that may be larger than memory
    is_kept: np.ndarray  # for each row of the user's table, whether `source` has it
    weights: np.ndarray  # 0 in the rows that the fit left out
    treated: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}


class CausalModel(ForestModel, CausalSpec):
    _estimator = "CausalForest"
    _fitted_rows: _FittedRows | None = None
    overlap_: dict[str, dict[str, Any]]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        treated: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the propensity of treatment, and then the outcome. Columns of X may be given by name.

        Args:
            X: What was known of each row before the treatment: a frame, a dict of columns, an array of
                (rows, columns), or the path of a table file. It may hold text, dates and blanks.
            y: The outcome: a number for each row, or one of two classes. "COLUMN=VALUE" counts one class.
            sample_weight: How much each row counts: see the option `weights`.
            treatment: Each row's treatment, which is one of two values.
            treated: Which of them is the treatment. By default true, the larger number, or a word such as
                "yes" or "treated"; or the one that is not "control" or "placebo".
            groups: Each row's site or other group. Each gets a random intercept, so that whole groups may
                have had one treatment.
        """
        inputs = self._inputs(X, y, weight=sample_weight, treatment=treatment, groups=groups, is_effect=True)
        fit = fit_effect(inputs, self, treated)
        source, target, positions = inputs.source, fit.training.target, fit.training.positions
        binned = None if source.is_stored else fit.training.binner.transform(source, n_jobs=self.n_jobs)
        weights, is_treated = (
            np.bincount(cast(np.ndarray, positions), each, len(inputs.is_kept))[inputs.is_kept]
            for each in (target.row_weights, target.treated)
        )
        self._fitted_rows = _FittedRows(source, binned, inputs.is_kept, weights, is_treated > 0)
        return self._keep(inputs, fit)

    @property
    def _fitted_source(self) -> Source | None:
        return None if self._fitted_rows is None else self._fitted_rows.source

    def _fitted_overlap(self) -> tuple[np.ndarray, np.ndarray]:
        """The propensity of each row that was fitted, and whether the row was treated."""
        assert self._fitted_rows is not None
        is_fitted = self._fitted_rows.weights > 0
        return self.predict_propensity(self._fitted_source)[is_fitted], self._fitted_rows.treated[is_fitted]

    def summary(self, *, level: float = 0.95, better: "Better" = "auto") -> EffectSummary:
        """The average effects, the subgroups and the caveats, as `hornbeam effect` gives them.

        Args:
            level: The probability of the intervals.
            better: Whether subgroups are sought of "higher" effects or "lower". "auto" follows the average.
        """
        effects = {arm: standard_average(self._posterior, arm, self.overlap_, level) for arm in ARMS}
        return EffectSummary(effects, better, self._with_rare_labels_withheld())

    def _document(self, *, in_full: bool) -> Document:
        return self.summary()._document(in_full=in_full)

    def average_effect(self, among: Any = "all", *, X: Any = None, level: float = 0.95) -> AverageEffect:
        """The effect, averaged over some rows in each draw. It warns if those rows cannot support it.

        Args:
            among: "all", "treated" or "untreated", or a mask of the rows.
            X: Other rows to average over than the fitted ones. A loaded model needs them for a mask.
            level: The probability of the interval.
        """
        posterior = self._posterior
        name = one_of("among", among, ARMS) if isinstance(among, str) else "chosen"
        if X is None and name in ARMS:
            effect = standard_average(posterior, name, self.overlap_, level)
        elif name in ("treated", "untreated"):
            raise InputError(f"X does not say which of its rows are {name}. Give a mask as `among`.")
        else:
            if X is None:
                rows, weights = self._masked_fitted_rows(among)
            else:
                rows = self._bin(X)
                weights = np.ones(rows.n_rows) if name == "all" else _mask(among, rows.n_rows).astype(float)
            effect = average_over(posterior, rows, weights, name, level, self.n_jobs)
        for note in effect.notes:
            warn(note)
        return effect

    def _masked_fitted_rows(self, mask: Any) -> tuple[Binned, np.ndarray]:
        """The fitted rows, and their weights where a mask of the user's table is true."""
        fitted = self._fitted_rows
        if fitted is None or (fitted.binned is None and fitted.source is None):
            raise InputError("A model file holds no rows. Give those that the mask is of as X.")
        weights = fitted.weights * _mask(mask, len(fitted.is_kept))[fitted.is_kept]
        return self._bin(fitted.source) if fitted.binned is None else fitted.binned, weights

    def _averager(self, X: Any, level: float) -> Callable[[np.ndarray], AverageEffect]:
        """`average_effect` for one mask of X after another, which bins X only once."""
        rows = self._bin(X)
        return lambda mask: average_over(
            self._posterior, rows, mask.astype(float), "chosen", level, self.n_jobs
        )

    def predict(self, X: Any) -> np.ndarray:
        """Each row's expected effect, in the outcome's units or as a change in its probability: (rows,).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
        """
        return self._predict(Forecast.mean, self._rows(X))

    def predict_interval(self, X: Any, *, level: float = 0.9) -> np.ndarray:
        """The low and high ends of central intervals for `predict`: (rows, 2).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            level: The probability of each interval.
        """
        return self._predict(Forecast.quantiles, self._rows(X), interval_ends(level), "mean")

    def predict_draws(self, X: Any) -> np.ndarray:
        """Draws of each row's expected effect, chain after chain: (rows, draws).

        Args:
            X: A frame, an array or a table file with the columns of the fit.
        """
        return self._predict(Forecast.mean_draws, self._rows(X))

    def predict_propensity(self, X: Any) -> np.ndarray:
        """The chance that each row would get the treatment: (rows,). Near 0 or 1, its effect is a guess.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
        """
        return self._predict(cast(Treatment, self._posterior.family).propensities, self._rows(X))

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        raise InputError("A row's effect is never observed, so it has no likelihood. Leave y out.")


def _mask(among: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(as_column(among, "among"))
    if mask.dtype != np.bool_ or mask.shape != (n_rows,):
        raise InputError(f"among must be true or false for each of the {counted(n_rows, 'row')}.")
    return mask
