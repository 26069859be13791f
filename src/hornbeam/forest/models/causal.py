"""The methods of the causal forest."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from hornbeam.checks import one_of
from hornbeam.display import first_few
from hornbeam.document import Document
from hornbeam.errors import InputError, suggest, warn
from hornbeam.forest.families.treatment import MEASURES, Measure, Treatment
from hornbeam.forest.fitting.effects import Question, fit_effect
from hornbeam.forest.fitting.specification import CausalSpec
from hornbeam.forest.inspection.effects import (
    AverageEffect,
    Wording,
    standard_average,
    standard_names,
    warn_of_guesses,
)
from hornbeam.forest.models.base import ForestModel
from hornbeam.forest.models.effect_rows import Averager, FittedRows, Observed, compare_other_rows
from hornbeam.forest.models.effect_summary import EffectSummary, leading_notes
from hornbeam.forest.posterior.blocks import BlockFunction
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.quantiles import interval_ends
from hornbeam.table.cells import Label, column_cells
from hornbeam.table.columns import as_labels
from hornbeam.table.labels import level_codes
from hornbeam.table.sources import Source

if TYPE_CHECKING:
    from hornbeam.rules.subgroups import Better

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _of_one_arm(method: _Method) -> _Method:
    """The method, refused for a model of several arms: it would describe the first without saying so."""

    @functools.wraps(method)
    def checked(self: "CausalModel", *arguments: Any, **options: Any) -> Any:
        self._require_one_arm(method.__name__)
        return method(self, *arguments, **options)

    return cast(_Method, checked)


class CausalModel(ForestModel, CausalSpec):
    _estimator = "CausalForest"
    _fitted_rows: FittedRows | None = None
    _in_command = False
    arms_: tuple[Label, ...]
    overlap_: dict[Any, dict[str, Any]]
    screened_out_: tuple[str, ...]
    outcome_classes_: tuple[Any, ...] | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        treated: Any = None,
        control: Any = None,
        dose: bool | str = "auto",
        event: Any = None,
        censored: Any = None,
        horizon: float | str = "auto",
        groups: Any = None,
    ) -> Self:
        """Fit the propensity of treatment, and then the outcome. Columns of X may be given by name.

        Args:
            X: What was known of each row before the treatment: a frame, a dict of columns, an array of
                (rows, columns), or the path of a table file. It may hold text, dates and blanks.
            y: The outcome: a number for each row, or one of two classes. "COLUMN=VALUE" counts one class.
                With `event`, it is each row's duration.
            sample_weight: How much each row counts: see the option `weights`.
            treatment: Each row's arm, or its dose.
            treated: Which of two arms is the treatment. By default true, the larger number, or a word such as
                "yes" or "treated"; or the one that is not "control" or "placebo".
            control: The arm with which each other is compared. By default 0, the least number, or a word
                such as "control" or "placebo".
            dose: Whether the treatment is a dose, whose effect is that of one more unit. "auto" takes numbers
                as one if they have over six values, and no arm is named.
            event: For a censored outcome, whether each duration ended in the event, or "COLUMN=VALUE".
            censored: The value of `event`, or the values, that mean that a row was censored.
            horizon: The time at which a censored outcome is compared. "auto" is a round time at which a fifth
                of every arm is still followed, and has not had the event.
            groups: Each row's site or other group. Each gets a random intercept, so that whole groups may
                have had one treatment.
        """
        inputs = self._inputs(
            X, y, weight=sample_weight, treatment=treatment, event=event, groups=groups, is_effect=True
        )
        fit, comparisons, positions = fit_effect(
            inputs, self, Question(treated, control, dose, censored, horizon, self._in_command)
        )
        source = inputs.source
        binned = None if source.is_stored else fit.training.binner.transform(source, n_jobs=self.n_jobs)
        self._fitted_rows = FittedRows(source, binned, inputs.is_kept, positions, comparisons)
        self._keep(inputs, fit)
        for note in leading_notes(self):
            warn(note)
        return self

    @property
    def horizon_(self) -> float | None:
        """The time at which a censored outcome is compared, or None."""
        return _family(self._posterior).horizon

    @property
    def _fitted_source(self) -> Source | None:
        return None if self._fitted_rows is None else self._fitted_rows.source

    @property
    def _contrasts(self) -> tuple[Posterior, ...]:
        """A posterior for each arm but the control, and within that for each measure."""
        return (self._posterior, *self._posterior.companions)

    def _places(self, arm: Any, measure: Any) -> list[int]:
        """The places among the contrasts of this measure for this arm, or else for every arm."""
        families = [_family(each) for each in self._contrasts]
        if measure is not None and families[0].measure is None:
            raise InputError("A measure is for a censored outcome, and this model was fitted without events.")
        measures = [each for each in MEASURES if any(family.measure == each for family in families)]
        measure = families[0].measure if measure is None else one_of("measure", measure, measures)
        places = [place for place, family in enumerate(families) if family.measure == measure]
        if arm is None:
            return places
        if not self.arms_:
            raise InputError("This model's treatment is a dose, which has no arms.")
        code = level_codes(as_labels(column_cells(np.array([arm]))), self.arms_)[0]
        if code < 2:
            fault = (
                "is the control, with which the others are compared" if code else "is no arm of this model"
            )
            raise InputError(f"{arm!r} {fault}. {suggest('' if code else arm, self.arms_[1:])}")
        return [places[code - 2]]

    def _place(self, arm: Any = None, measure: Any = None) -> int:
        place, *others = self._places(arm, measure)
        if others:
            arms = first_few([repr(each) for each in self.arms_[1:]])
            raise InputError(
                f"This model compares several arms with {self.arms_[0]!r}. Name one as `arm`: {arms}."
            )
        return place

    def _require_one_arm(self, asked: str) -> None:
        if self._is_fitted and len(self.arms_) > 2:
            raise InputError(
                f"This model has several arms, and {asked} is of one. Take that of "
                f"`model.contrast({self.arms_[1]!r})`, which compares one arm with the control."
            )

    def _wording(self, place: int = 0) -> Wording:
        return Wording.of(self._contrasts[place], self.target_name_, vars(self))

    def _overlap(self, place: int) -> dict[str, Any]:
        arm = _family(self._contrasts[place]).arm
        return self.overlap_ if arm is None else self.overlap_[arm]

    def contrast(self, arm: Any = None, *, measure: Measure | None = None) -> Self:
        """The model of one arm against the control, in one measure: for importance, SHAP values and plots.

        Args:
            arm: The arm, if there are several besides the control.
            measure: For a censored outcome, "survival" (the default) or "restricted_mean".
        """
        place = self._place(arm, measure)
        own, attributes = self._contrasts[place], self._saved_attributes(vars(self))
        if (family := _family(own)).arm is not None:
            attributes |= {"arms_": (self.arms_[0], family.arm), "overlap_": self._overlap(place)}
        one = self._copy_with(replace(own, family=replace(family, arm=None), companions=()), attributes)
        if (fitted := self._fitted_rows) is not None:
            one._fitted_rows = replace(fitted, comparisons=(fitted.comparisons[place],))
        return one

    def summary(self, *, level: float = 0.95, better: "Better" = "auto") -> EffectSummary:
        """The average effects, the subgroups and the caveats, as `hornbeam effect` gives them.

        Args:
            level: The probability of the intervals.
            better: Whether subgroups are sought of "higher" effects or "lower". "auto" follows the average.
        """
        return EffectSummary._of(self._with_rare_labels_withheld(), level, better)

    def _document(self, *, in_full: bool) -> Document:
        return self.summary()._document(in_full=in_full)

    def average_effect(
        self,
        among: Any = "all",
        *,
        arm: Any = None,
        measure: Measure | None = None,
        X: Any = None,
        y: Any = None,
        treatment: Any = None,
        event: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        level: float = 0.95,
    ) -> AverageEffect:
        """The doubly robust average of the effect in some rows. It warns if those rows cannot support it.

        Args:
            among: "all", "treated" or "untreated"; "overlap", which counts each row by how evenly similar
                rows were divided between the treatments; or a mask of the rows, chosen by their columns.
            arm: The arm to compare with the control, if there are several.
            measure: For a censored outcome, "survival" (the default) or "restricted_mean".
            X: Other rows to average over than the fitted ones. A loaded model needs them for a mask.
            y: Their outcomes, which correct the average. This and the next four are by default the
                columns of X that `fit` was given by name.
            treatment: Their treatments.
            event: Their events, for a censored outcome.
            sample_weight: Their weights. With `y`, they are needed if the fit had any.
            groups: Their groups, likewise.
            level: The probability of the interval.
        """
        place, given = self._place(arm, measure), Observed(y, treatment, event, sample_weight, groups)
        if isinstance(among, str):
            one_of("among", among, standard_names(_family(self._posterior)))
        if X is None and any(each is not None for each in given):
            raise InputError(
                "Outcomes, treatments, events, weights and groups are those of other rows, as X."
            )
        if X is None and isinstance(among, str):
            effect = self._standard_average(place, among, level)
        else:
            effect = self._averager(place, X, given).average(among, level)
        for note in effect.notes:
            warn(note)
        return effect

    def _standard_average(self, place: int, among: str, level: float) -> AverageEffect:
        if among not in self._overlap(place):
            raise InputError(f"An earlier release fitted this model, and kept no {among!r} average. Give X.")
        overlap = self._overlap(place)[among]
        return standard_average(self._contrasts[place], among, overlap, level, self._wording(place))

    def _averager(self, place: int, X: Any, given: tuple[Any, ...]) -> Averager:
        """An averager for X, or for the training rows. If X is the training table, its outcomes are used."""
        posterior, fitted, own = self._contrasts[place], self._fitted_rows, None
        averager = functools.partial(Averager, posterior, self._wording(place), n_jobs=self.n_jobs)
        rows = None if X is None else self._bin(X)
        if fitted is not None and all(each is None for each in given):
            own, sizes = fitted.binned, (len(fitted.is_kept), np.count_nonzero(fitted.is_kept))
            if own is None and (rows is None or rows.n_rows in sizes):
                own = rows if X is fitted.source else self._bin(fitted.source)
        if fitted is not None and own is not None:
            comparison = fitted.comparisons[place]
            if rows is None:
                return averager(comparison, own, fitted.places, fitted.positions, len(fitted.is_kept))
            if (places := fitted.places_in(rows, own)) is not None:
                return averager(comparison, rows, places, places, rows.n_rows)
        if rows is None:
            raise InputError("A saved or pickled model holds no rows. Give those that the mask is of as X.")
        places, comparison = (
            np.arange(rows.n_rows),
            compare_other_rows(self, posterior, X, rows, Observed(*given)),
        )
        n_fitted = self._overlap(place)["all"]["n_rows"]
        return averager(comparison, rows, places, places, rows.n_rows).allowing_for_overfit(n_fitted)

    def _predict_effects(
        self, summary: BlockFunction, X: Any, arm: Any, measure: Any, *arguments: Any
    ) -> np.ndarray:
        contrasts = [self._contrasts[place] for place in self._places(arm, measure)]
        rows = self._rows(X).binned
        warn_of_guesses(self._posterior, rows, contrasts)
        found = [each.predict(summary, rows, *arguments, n_jobs=self.n_jobs) for each in contrasts]
        return found[0] if len(found) == 1 else np.stack(found, axis=1)

    def predict(self, X: Any, *, arm: Any = None, measure: Measure | None = None) -> np.ndarray:
        """Each row's expected effect, in the outcome's units or as a change in its probability.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            arm: The arm to compare with the control, if there are several.
            measure: For a censored outcome, "survival" (the default) or "restricted_mean".

        Returns:
            (rows,). With several arms and no `arm`, (rows, arms) in the order of `arms_[1:]`.
        """
        return self._predict_effects(Forecast.mean, X, arm, measure)

    def predict_interval(
        self, X: Any, *, level: float = 0.9, arm: Any = None, measure: Measure | None = None
    ) -> np.ndarray:
        """The low and high ends of central intervals for `predict`, along a last axis of 2.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            level: The probability of each interval.
            arm: As for `predict`.
            measure: As for `predict`.
        """
        return self._predict_effects(Forecast.quantiles, X, arm, measure, interval_ends(level), "mean")

    def predict_draws(self, X: Any, *, arm: Any = None, measure: Measure | None = None) -> np.ndarray:
        """Draws of `predict`, chain after chain, along a last axis.

        Args:
            X: A frame, an array or a table file with the columns of the fit.
            arm: As for `predict`.
            measure: As for `predict`.
        """
        return self._predict_effects(Forecast.mean_draws, X, arm, measure)

    def predict_propensity(self, X: Any) -> np.ndarray:
        """The chance that each row would get the treatment. Near 0 or 1, its effect is a guess.

        Args:
            X: A frame, an array or a table file with the columns of the fit.

        Returns:
            (rows,), which for a dose is the expected dose. With several arms, (rows, arms) as in `arms_`.
        """
        return self._predict(_family(self._posterior).propensities, self._rows(X))

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        raise InputError("A row's effect is never observed, so it has no likelihood. Leave y out.")

    @property
    def feature_importances_(self) -> np.ndarray:
        """`importance()` in the order of the training table's columns, scaled to sum to 1."""
        self._require_one_arm("importance")
        return super().feature_importances_

    importance = _of_one_arm(ForestModel.importance)
    pair_importance = _of_one_arm(ForestModel.pair_importance)
    partial_dependence = _of_one_arm(ForestModel.partial_dependence)
    predict_link = _of_one_arm(ForestModel.predict_link)
    reasons = _of_one_arm(ForestModel.reasons)
    shap_values = _of_one_arm(ForestModel.shap_values)
    to_arviz = _of_one_arm(ForestModel.to_arviz)
    trees_to_frame = _of_one_arm(ForestModel.trees_to_frame)


class CommandCausalModel(CausalModel):
    """The model of `hornbeam effect`, whose messages name flags and not arguments."""

    _in_command = True


def _family(posterior: Posterior) -> Treatment:
    return cast(Treatment, posterior.family)
