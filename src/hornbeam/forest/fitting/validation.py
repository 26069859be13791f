"""The one validation of a fit: short trials, each tested on the rows that it left out.

Rows like the fitted ones choose what the options leave open, and calibrate the predictive distribution.
Later rows give only the drift. Either, or runs of neighbouring rows, may give `held_out_`.
"""

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import Calibration, Family, FinalFit, NumericFamily
from hornbeam.forest.families.drift import Drift, Drifting
from hornbeam.forest.families.predictors import noise_sds
from hornbeam.forest.families.scoring.held_out import HeldOut
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.scoring.paired import becomes_clear
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.defaults import Validation
from hornbeam.forest.fitting.folds import (
    Design,
    enough_rows,
    known_groups_design,
    later_design,
    main_design,
    runs_design,
    split_cases,
)
from hornbeam.forest.fitting.giveaways import find_giveaway
from hornbeam.forest.fitting.method import Candidate, Change, Method
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.fitting.trials import Trials
from hornbeam.forest.posterior.times import SECONDS_PER_YEAR
from hornbeam.progress import progress

_HARDER = 1.03  # Trials from early origins have fewer rows, which alone raises their loss by about this much.


class Validated(NamedTuple):
    """What validation found: the candidate to fit on all rows, and what to change in that fit."""

    candidate: Candidate
    calibration: Calibration
    held_out: HeldOut | None = None
    family_for_new_groups: Family | None = None
    drift: Drift | None = None


class _Tested(NamedTuple):
    """The chosen candidate's draws at some held-out rows."""

    design: Design
    rows: np.ndarray
    draws: OutOfFoldDraws

    @classmethod
    def of(cls, trials: Trials, chosen: Candidate, design: Design, n_folds: int | None = None) -> "_Tested":
        draws = trials.run(chosen, design, n_folds)
        return cls(design, design.held[: draws.n_rows], draws)

    def where(self, is_kept: np.ndarray) -> "_Tested":
        return _Tested(self.design, self.rows[is_kept], self.draws.take(np.flatnonzero(is_kept)))


def unvalidated(training: Training, candidate: Candidate) -> Validated:
    return Validated(candidate, candidate.family.no_calibration(training.target))


def validate(
    training: Training,
    method: Method,
    candidate: Candidate,
    changes: Sequence[Change],
    rng: np.random.Generator,
    n_threads: int,
) -> Validated:
    """Try each of the `changes` in turn, keep those that predict better, and calibrate the final fit."""
    cases = split_cases(training, rng)
    rows, design = cases or (training, main_design(training, rng))
    if design is None:
        return unvalidated(training, candidate)
    with progress("Validating", None) as advance:
        trials = Trials(rows, method, int(rng.integers(2**63)), n_threads, advance)
        chosen = _choose(trials, design, replace(candidate, pools_noise=True), changes, rows)

        main = _Tested.of(trials, chosen, design)
        in_groups = known_groups_design(rows, rng)
        known = in_groups and _Tested.of(trials, chosen, in_groups)
        has_drift = isinstance(chosen.family, NumericFamily)
        in_time = later_design(rows, rng) if has_drift or rows.has_sure_time else None
        later = in_time and _Tested.of(trials, chosen, in_time)
        runs = None if cases else runs_design(rows, rng)
        n_draws = method.schedule(training, chosen, n_threads, is_trial=False).n_draws
        final = FinalFit(n_draws, chosen.is_deep)
        calibration, for_new_groups = _calibrate(chosen.family, main, known, final)
        held_out, drift = _Scorer(rows, trials, chosen, calibration).report(main, known, later, runs)
    held_out = held_out and replace(held_out, giveaway=find_giveaway(training))
    candidate = replace(chosen, has_variance_forest=not chosen.pools_noise and chosen.has_variance_forest)
    return Validated(candidate, calibration, held_out, for_new_groups, drift)


def _calibrate(
    family: Family, main: _Tested, known: _Tested | None, final: FinalFit
) -> tuple[Calibration, Family | None]:
    """The final fit's calibration, and the family for new groups if they get their own."""
    if known is None:
        return family.calibration(main.draws, final), None
    if family.calibrates_new_groups_apart:
        return family.calibration(known.draws, final), family.calibrated(main.draws, main.draws.target)
    return family.calibration(OutOfFoldDraws.joined([main.draws, known.draws]), final), None


def _choose(
    trials: Trials, design: Design, candidate: Candidate, changes: Sequence[Change], training: Training
) -> Candidate:
    """Keep each change that clearly lowers the loss. Folds run only until that is plain, either way."""
    remembered: dict[Hashable, np.ndarray] = {}
    unit, (n_first, _) = _unit(training), next(design.looks())

    def losses(candidate: Candidate, n_folds: int) -> np.ndarray:
        key = candidate.sampled_as, candidate.ignores_variance_forest, n_folds
        if key not in remembered:
            draws = trials.run(candidate, design, n_folds)
            remembered[key] = candidate.family.losses_once_calibrated(draws, unit)
        return remembered[key]

    def looks(present: Candidate, other: Candidate) -> Iterator[tuple[np.ndarray, Target, float]]:
        shares_trials = other.sampled_as == present.sampled_as  # Calibration needs them all in any case.
        # A wide table's trials differ by the columns that each happens to find, which one fold cannot show.
        takes_all = shares_trials or other.is_sparse != present.is_sparse
        for n_folds, share in [(len(design.folds), 1.0)] if takes_all else design.looks():
            gains = losses(present, n_folds) - losses(other, n_folds)
            yield gains, training.target.take(design.held[: len(gains)]), share

    for change in changes:
        other = replace(candidate, **change)
        if other.ignores_variance_forest == candidate.ignores_variance_forest and (
            other.sampled_as == candidate.sampled_as
        ):
            continue  # The change means nothing to this family.
        is_worth_trying = _is_worth_trying(other, candidate, trials.run(candidate, design, n_first))
        if is_worth_trying and becomes_clear(looks(candidate, other), training.case_worth):
            candidate = other
    return candidate


def _is_worth_trying(other: Candidate, present: Candidate, draws: OutOfFoldDraws) -> bool:
    """Deep trees, a sharper likelihood, weights and another link pay only where the columns explain much."""
    target, shares_trials = draws.target, other.sampled_as == present.sampled_as
    if not 1 <= other.power / present.power <= Validation.most_sharpening:
        return False
    if other.is_weighted and not present.is_weighted:
        variances = np.mean((noise_sds(draws) / noise_sds(draws).max()) ** 2, axis=1)
        if not target.average(variances) * target.average(1 / variances) > Validation.least_weighting_gain:
            return False
    # Sparsity may be what finds the signal, and many classes gain from sharpening even where it is weak.
    if shares_trials or other.is_sparse != present.is_sparse or target.n_classes > 2:
        return True
    y, predicted, unit = target.y, present.family.mean(draws), float(np.abs(target.y).max()) or 1.0
    y, predicted = y / unit, (predicted[:, 1] if target.n_classes else predicted) / unit
    with np.errstate(over="ignore", invalid="ignore"):
        error, variance = (target.average((y - guess) ** 2) for guess in (predicted, target.average(y)))
    return error < (1 - Validation.least_explained) * variance


def _unit(training: Training) -> float:
    return float(np.abs(training.target.y).max()) or 1.0


class _Scorer(NamedTuple):
    """Turns the chosen candidate's tests into `held_out_` and the drift."""

    training: Training
    trials: Trials
    chosen: Candidate
    calibration: Calibration

    def report(
        self, main: _Tested, known: _Tested | None, later: _Tested | None, runs: Design | None
    ) -> tuple[HeldOut | None, Drift | None]:
        """Later rows or runs give the scores if they are clearly harder, and later ones if `order` asks."""
        held_out, drift = self._scores(main, self.calibration.family), None
        if held_out is not None and known is not None:
            held_out = replace(held_out, known_groups=self._scores(known, self.calibration.family))
        if pairs := self._paired_with_usual(main, known, later):
            families = [self._for_forecasts(*pair) for pair in pairs]
            # The last pair gives the drift, since known groups show it best.
            drift = families[-1].drift if isinstance(families[-1], Drifting) else None
            (last, usual), is_asked = pairs[-1], self.training.order is not None
            if is_asked or (self.training.has_sure_time and self._is_harder([(last, 1.0)], usual)):
                at_random = held_out if main.design.split == "random" and not is_asked else None
                if of_later := self._scores_of_later([tested for tested, _ in pairs], families):
                    return replace(of_later, at_random=at_random), drift
        if runs is not None:
            tested = functools.partial(_Tested.of, self.trials, self.chosen, runs)
            if self._is_harder(((tested(n_folds), share) for n_folds, share in runs.looks()), main):
                of_runs = self._scores(tested(), self._for_trials(main), is_unseen=True)
                held_out = replace(of_runs, at_random=held_out) if of_runs else held_out
        return held_out, drift

    def _paired_with_usual(
        self, main: _Tested, known: _Tested | None, later: _Tested | None
    ) -> list[tuple[_Tested, _Tested]]:
        """The later rows beside the usual ones: those of new groups, and then those of any known groups."""
        if later is None:
            return []
        if known is None:
            return [(later, main)]
        is_known = later.design.is_of_fitted_group(self.training)
        pairs = (later.where(~is_known), main), (later.where(is_known), known)
        return [pair for pair in pairs if len(np.unique(pair[0].rows)) >= enough_rows(self.training)]

    def _for_forecasts(self, later: _Tested, usual: _Tested) -> Family:
        """The family that predicts later rows. One for numbers widens with the horizon."""
        family = self._for_trials(usual)
        if not isinstance(family, NumericFamily):
            return family
        feature = later.design.time_feature
        return Drifting(family, Drift(feature), self._may_have_trend(feature)).fitted_to(later.draws)

    def _may_have_trend(self, index: int | None) -> bool:
        """Whether a trend in this feature may be continued. Within one year, it may as well be a season."""
        training = self.training
        if index is None or not training.has_sure_time:
            return False
        feature, is_monotone = (
            training.binner.features[index],
            training.directions is not None and training.directions[index],
        )
        is_date = feature.column.kind in ("date", "datetime")
        return not is_monotone and not (is_date and np.ptp(feature.span) < SECONDS_PER_YEAR)

    def _for_trials(self, usual: _Tested) -> Family:
        """The family as calibrated for the short trials, whose errors are larger than the final fit's."""
        family = self.calibration.family
        return (
            family.calibrated(usual.draws, usual.draws.target)
            if isinstance(family, NumericFamily)
            else family
        )

    def _scores_of_later(self, tests: Sequence[_Tested], families: Sequence[Family]) -> HeldOut | None:
        first, *others = map(self._scores, tests, families)
        if first and others and others[0]:
            return replace(first, known_groups=replace(others[0], split="known"))
        return first

    def _scores(self, tested: _Tested, family: Family, *, is_unseen: bool = False) -> HeldOut | None:
        fitted = [self.training.target.take(fold.fitted) for fold in tested.design.folds]
        draws = self.calibration.applied_to(tested.draws)
        scores = family.held_out_scores(tested.design.split, draws, fitted, is_unseen=is_unseen)
        # Forecasts from several origins may test one row, which is still one piece of evidence.
        return scores and replace(scores, n_rows=min(scores.n_rows, len(np.unique(tested.rows))))

    def _is_harder(self, looks: Iterable[tuple[_Tested, float]], usual: _Tested) -> bool:
        """Whether the rows that both held out clearly have `_HARDER` times the loss in another test."""
        excesses = ((*self._excess(other, usual), share) for other, share in looks)
        return becomes_clear(excesses, self.training.case_worth)

    def _excess(self, other: _Tested, usual: _Tested) -> tuple[np.ndarray, Target]:
        other = other.where(np.isin(other.rows, usual.rows))
        rows, place = np.unique(other.rows, return_inverse=True)
        target = self.training.target.take(rows)
        if not len(rows):
            return np.empty(0), target
        usual = usual.where(np.isin(usual.rows, rows))
        new, old = (
            self.calibration.family.losses(self.calibration.applied_to(each.draws), _unit(self.training))
            for each in (other, usual)
        )
        return np.bincount(place, new) / np.bincount(place) - _HARDER * old[np.argsort(usual.rows)], target
