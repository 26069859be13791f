"""The one validation of a fit: short trials, each tested on the rows that it left out.

The trials choose what the options leave open, calibrate the predictive distribution, and give `held_out_`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.base import Calibration, Family, FinalFit
from hornbeam.forest.families.normal import VARIANCE_GAIN
from hornbeam.forest.families.scoring.held_out import HeldOut
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.fitting.defaults import Validation
from hornbeam.forest.fitting.folds import (
    Design,
    harder_designs,
    known_groups_design,
    main_design,
    split_cases,
)
from hornbeam.forest.fitting.method import Candidate, Change, Method
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import NEW
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.progress import progress


class Validated(NamedTuple):
    """What validation found: the candidate to fit on all rows, and what to change in that fit."""

    candidate: Candidate
    calibration: Calibration
    held_out: HeldOut | None = None
    family_for_new_groups: Family | None = None


class _Tested(NamedTuple):
    """The chosen candidate's out-of-fold draws under one design."""

    design: Design
    draws: OutOfFoldDraws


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
    if not design.folds:
        return unvalidated(training, candidate)
    with progress("Validating", None) as advance:
        trials = _Trials(rows, method, int(rng.integers(2**63)), n_threads, advance)
        if rows.n_rows >= Validation.min_rows_to_choose:
            for change in changes:
                other = replace(candidate, **change)
                if trials.may_gain(other, candidate, design) and trials.prefers(other, candidate, design):
                    candidate = other
        known_design = known_groups_design(rows, rng)
        candidate = trials.with_best_weighting(candidate, known_design or design)
        main = _Tested(design, trials.run(candidate, design, Validation.rows_to_calibrate))
        known = harder = None
        if known_design is not None:
            known = _Tested(known_design, trials.run(candidate, known_design, Validation.rows_to_calibrate))
        elif cases is None:
            harder = trials.first_harder(candidate, harder_designs(rows, rng), main.draws)

    if rows.groups is None:  # A new group's intercept is sampled once in each draw, so groups need them all.
        candidate = replace(candidate, draw_share=_draw_share(candidate.family, main.draws))
    n_draws = method.schedule(training, candidate, n_threads, is_trial=False).n_draws
    final = FinalFit(n_draws, candidate.is_deep, candidate.has_variance_forest_on_trial)
    if known is not None:
        found = _calibrated_for_groups(rows, candidate, final, main, known)
    else:
        found = _calibrated(rows, candidate, final, main, harder)
    if found.calibration.drops_variance_forest:
        return found._replace(candidate=replace(candidate, tries_variance_forest=False))
    return found


def draws_at(posterior: Posterior, training: Training, rows: np.ndarray, fold: int = 0) -> OutOfFoldDraws:
    """A fit's draws at some of the training rows, with those rows' outcomes."""
    groups = None
    if posterior.intercepts is not None:
        codes = {name: code for code, name in enumerate(posterior.intercepts.levels)}
        groups = np.array([codes.get(name, NEW) for name in training.group_names_of(rows)])
    forecast, shape = (
        Forecast(posterior, training.binned.take(rows), groups=groups),
        (len(rows), posterior.n_draws),
    )
    return OutOfFoldDraws(
        training.target.take(rows),
        {name: forecast.predictor_draws(name) for name in posterior.family.predictors if forecast.has(name)},
        {name: np.broadcast_to(draws, shape) for name, draws in posterior.parameters.items()},
        np.full(len(rows), fold),
        posterior.n_chains,
    )


def _calibrated(
    training: Training, candidate: Candidate, final: FinalFit, main: _Tested, harder: _Tested | None
) -> Validated:
    """Calibrate and score a fit without known groups. A harder design's scores come before the main one's."""
    calibration = candidate.family.calibration(main.draws, final)
    held_out = _scores(training, calibration, main, is_unseen=False)
    if harder is not None:
        # Dates say that later rows will be asked about. Alike neighbours say nothing of what will be.
        is_forecast = harder.design.split == "latest"
        if is_forecast:
            calibration = candidate.family.calibration(harder.draws, final)
        if scores := _scores(training, calibration, harder, is_unseen=not is_forecast):
            held_out = replace(scores, at_random=held_out)
    return Validated(candidate, calibration, held_out)


def _calibrated_for_groups(
    training: Training, candidate: Candidate, final: FinalFit, new: _Tested, known: _Tested
) -> Validated:
    """Calibrate and score a fit on the rows of new groups, and on other rows of the groups that it knows."""
    family, for_new_groups = candidate.family, None
    if family.calibrates_new_groups_apart:
        calibration = family.calibration(known.draws, final)
        for_new_groups = family.calibrated(calibration.applied_to(new.draws), new.draws.target)
    else:
        calibration = family.calibration(OutOfFoldDraws.joined([new.draws, known.draws]), final)
    held_out = _scores(training, calibration, new, is_unseen=False)
    if held_out is not None:
        held_out = replace(held_out, known_groups=_scores(training, calibration, known, is_unseen=False))
    return Validated(candidate, calibration, held_out, for_new_groups)


def _scores(
    training: Training, calibration: Calibration, tested: _Tested, *, is_unseen: bool
) -> HeldOut | None:
    design, draws = tested
    fitted = [training.target.take(fold.fitted) for fold in design.folds[: draws.fold.max() + 1]]
    draws = calibration.applied_to(draws)
    return calibration.family.held_out_scores(design.split, draws, fitted, is_unseen=is_unseen)


class _Trials:
    """Runs each candidate on each fold at most once. A fold has one random stream, whatever the candidate."""

    def __init__(
        self, training: Training, method: Method, seed: int, n_threads: int, advance: Callable[[float], None]
    ) -> None:
        self._training, self._method, self._seed = training, method, seed
        self._n_threads, self._advance = n_threads, advance
        self._unit = float(np.abs(training.target.y).max()) or 1.0
        self._done: dict[tuple[Candidate, str], list[OutOfFoldDraws]] = {}

    def run(self, candidate: Candidate, design: Design, n_rows: int) -> OutOfFoldDraws:
        """The candidate's draws on as many of the design's folds as hold out `n_rows` rows."""
        done = self._done.setdefault((candidate, design.split), [])
        n_folds = int(np.searchsorted(np.cumsum([len(fold.held) for fold in design.folds]), n_rows)) + 1
        if design.split != "random":
            n_folds = max(n_folds, Validation.min_uneven_folds)
        n_folds = min(n_folds, len(design.folds))
        waiting = range(len(done), n_folds)
        n_threads_each = self._n_threads if len(waiting) == 1 else 1

        def trial(index: int) -> OutOfFoldDraws:
            fitted, held = design.folds[index]
            rows, rng = self._training.take(fitted), np.random.default_rng([self._seed, index])
            schedule = self._method.schedule(rows, candidate, n_threads_each, is_trial=True)
            sampled = schedule.sample(rows, candidate.family, self._method.model(rows, candidate), rng)
            self._advance(1)
            return draws_at(sampled.posterior, self._training, held, index)

        done.extend(map_on_threads(trial, waiting, n_jobs=max(1, min(self._n_threads, len(waiting)))))
        return OutOfFoldDraws.joined(done[:n_folds])

    def may_gain(self, other: Candidate, present: Candidate, design: Design) -> bool:
        """Deeper trees, a sharper likelihood and another link pay only where the columns explain much."""
        if other.is_sparse != present.is_sparse:
            return True
        if other.power > Validation.max_power_step * present.power:  # A milder power has just failed.
            return False
        if (
            self._training.target.n_classes > 2
        ):  # Sharpening can gain much even where the fit explains little.
            return True
        squares = _mean_squares(present.family, self.run(present, design, Validation.rows_to_choose))
        return squares.error < (1 - Validation.least_explained) * squares.outcome

    def prefers(self, other: Candidate, present: Candidate, design: Design) -> bool:
        """Whether the other candidate's loss is lower by enough to replace the present one."""
        changes_family = other.family is not present.family
        # Between two families of classes, neither has a claim to be kept.
        is_even = changes_family and self._training.target.n_classes > 0
        last_rows = Validation.rows_to_calibrate if is_even else Validation.rows_to_choose
        for n_rows in Validation.rows_to_screen, last_rows:
            new_draws, old_draws = self.run(other, design, n_rows), self.run(present, design, n_rows)
            new, old = (
                other.family.losses(new_draws, self._unit),
                present.family.losses(old_draws, self._unit),
            )
            gain, error = new_draws.target.average(old - new), np.std(old - new) / math.sqrt(len(old))
            if gain <= (-error if is_even else 0):
                return False
        if is_even:
            return gain > 0
        loss = new_draws.target.average(old)
        least = max(error, Validation.least_gain * loss)
        if changes_family:  # A family decides the whole distribution, and squared errors judge only its mean.
            least *= Validation.family_gain_factor
        return bool(gain > min(least, Validation.clear_gain * loss))

    def with_best_weighting(self, candidate: Candidate, design: Design) -> Candidate:
        """Where noise varies greatly, noisy rows blur f for quiet ones. Elsewhere weights cost accuracy."""
        family, plain = candidate.family, self.run(candidate, design, Validation.rows_to_choose)
        if not candidate.has_variance_forest_on_trial:
            return candidate
        density = family.noise_log_density(plain)
        if (
            not density - family.noise_log_density(plain.with_constant_noise())
            > Validation.strong_variance_gain
        ):
            return candidate
        other = replace(candidate, weights_by_precision=True)
        weighted = self.run(other, design, Validation.rows_to_choose)
        new, old = (plain.target.average(family.losses(draws, self._unit)) for draws in (weighted, plain))
        is_denser = family.noise_log_density(weighted) - density > VARIANCE_GAIN
        return other if is_denser and new < old * (1 + Validation.least_gain) else candidate

    def first_harder(
        self, candidate: Candidate, designs: Sequence[Design], usual: OutOfFoldDraws
    ) -> _Tested | None:
        """The first of the designs whose rows are clearly harder to predict than the usual ones."""
        family = candidate.family
        # The rows differ, so one large squared error on either side would decide. Its root is compared.
        power = 0.5 if family.has_squared_loss else 1
        for design in designs:
            draws = self.run(candidate, design, Validation.rows_to_choose)
            new, old = (family.losses(each, self._unit) ** power for each in (draws, usual))
            error, before = math.sqrt(new.var() / len(new) + old.var() / len(old)), usual.target.average(old)
            margin = max(Validation.harder_errors * error, Validation.harder_share * before)
            if draws.target.average(new) - before > margin:
                return _Tested(design, draws)
        return None


class _MeanSquares(NamedTuple):
    error: float  # of the predictions
    outcome: float  # of the outcomes about their mean
    spread: float  # of the draws about theirs


def _mean_squares(family: Family, tested: OutOfFoldDraws) -> _MeanSquares:
    target, draws = tested.target, family.mean_draws(tested)
    if target.n_classes:
        y = np.eye(target.n_classes)[target.y]
    else:
        unit = float(np.abs(target.y).max()) or 1.0
        y, draws = target.y[:, None] / unit, draws[:, None] / unit
    with np.errstate(over="ignore", invalid="ignore"):
        errors, deviations = draws.mean(axis=2) - y, y - np.average(y, 0, target.row_weights)
        parts = errors**2, deviations**2, draws.var(axis=2)
        return _MeanSquares(*(target.average(part.sum(axis=1)) for part in parts))


def _draw_share(family: Family, tested: OutOfFoldDraws) -> float:
    """Fewer draws add a share of their variance to the error, which is nothing beside much noise."""
    squares = _mean_squares(family, tested)
    enough = Validation.spread_for_all_draws * squares.error
    if not squares.spread < enough:
        return 1.0
    return max(Validation.least_draw_share, math.sqrt(squares.spread / enough))
