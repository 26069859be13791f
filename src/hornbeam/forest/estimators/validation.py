"""The one validation of a fit: short fits, each tested on rows that it left out.

They choose what the options leave open, calibrate the predictive distribution, and give `held_out_`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.forest.estimators.folds import (
    Design,
    harder_designs,
    known_groups_design,
    main_design,
    split_copies,
)
from hornbeam.forest.estimators.scoring import (
    ranked_probability_scores,
    row_losses,
    score_classes,
    score_numbers,
)
from hornbeam.forest.estimators.survival_scoring import score_survival
from hornbeam.forest.estimators.temperature import fit_temperature
from hornbeam.forest.estimators.tested_rows import TestedRows
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.families.base import MEAN, Family, NumericFamily
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.log_link import LogLinkFamily
from hornbeam.forest.families.normal import Normal, noise_sds
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.posterior.held_out import HeldOut
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.progress import progress

_MIN_ROWS_TO_CHOOSE = 50
# Folds are run until so many rows have been tested. A change that is no better on the first goes no further.
_ROWS_TO_SCREEN, _ROWS_TO_CHOOSE, _ROWS_TO_CALIBRATE = 400, 1200, 2000
# As shares of the loss. Between them, a gain must pass its standard error.
_LEAST_GAIN, _CLEAR_GAIN = 0.015, 0.2
_FOR_FAMILY = 2.5  # times the gain that another choice needs
_MAX_POWER_STEP = 10
_LEAST_EXPLAINED = 0.25  # of the outcome's variance
_LEAST_DRAW_SHARE, _SPREAD_FOR_ALL = 0.4, 0.25  # the latter of the squared error
_HARDER = 0.05  # of the absolute error or the log loss
_VARIANCE_GAIN, _STRONG_VARIANCE_GAIN = 0.01, 0.15  # in the log density of a row's error
_MIN_HALF, _MAX_WANDER, _LEAST_SPREAD = 4, 0.4, 0.7
_AUTOCORRELATION = 2.0  # The halves of one short chain are this much more alike than independent runs.
_LEAST_CLASS_WEIGHT = 1e-30


@dataclass(frozen=True)
class Choice:
    """What validation may decide."""

    family: Family
    is_deep: bool = False  # The prior on trees lets them grow large.
    is_sparse: bool = False  # Few columns matter. A linear term would spread their signal over the others.
    power: float = 1.0  # to which a classifier's likelihood is raised
    tries_variance_forest: bool = False  # It stays only if it describes the held-out errors better.
    draw_share: float = 1.0  # of the usual number of draws, where that is left open
    weights_by_precision: bool = False  # The mean's terms discount the rows that it finds noisy.


# A short fit to some rows, given its random stream and its number of threads.
Trial = Callable[[Training, Choice, np.random.Generator, int], Posterior]


class Validated(NamedTuple):
    choice: Choice  # Its family is calibrated.
    factor: float  # on a classifier's f, which then gets the `shift`
    shift: np.ndarray
    drops_variance: bool = False  # The trials had a variance forest, and the fit will not.
    held_out: HeldOut | None = None
    family_for_new: Family | None = None  # as calibrated for new groups


def unvalidated(training: Training, choice: Choice) -> Validated:
    """Class weights only multiply the odds. As weights on rows, they would teach the trees each rare row."""
    shift = np.zeros(choice.family.n_outputs)
    if len(training.class_weights):
        logs = np.log(np.maximum(training.class_weights / training.class_weights.max(), _LEAST_CLASS_WEIGHT))
        shift = np.diff(logs) if len(shift) == 1 else logs
    return Validated(choice, 1.0, shift)


def validate(
    training: Training,
    choice: Choice,
    changes: Sequence[Mapping[str, Any]],
    trial: Trial,
    rng: np.random.Generator,
    *,
    draws_for: Callable[[Choice], int],
    n_threads: int,
) -> Validated:
    """Try each of the `changes` in turn, keep those that predict better, and calibrate for the last fit."""
    split = split_copies(training, rng)
    training, design = split or (training, main_design(training, rng))
    if not design.folds:
        return unvalidated(training, choice)
    with progress("Validating", None) as advance:
        trials = _Trials(training, trial, int(rng.integers(2**63)), n_threads, advance)
        for change in changes if training.n_rows >= _MIN_ROWS_TO_CHOOSE else ():
            other = replace(choice, **change)
            if trials.may_gain(other, choice, design) and trials.prefers(other, choice, design):
                choice = other
        known = known_groups_design(training, rng)
        choice = trials.with_best_weighting(choice, known or design)
        tested = trials.run(choice, design, _ROWS_TO_CALIBRATE)
        # A new group's intercept is sampled once in each draw, so its intervals need them all.
        final = replace(
            choice, draw_share=1.0 if len(training.groups) else _draw_share(choice.family, tested)
        )
        n_draws = draws_for(final)
        if known is not None:
            return _for_groups(
                training,
                final,
                (design, tested),
                (known, trials.run(choice, known, _ROWS_TO_CALIBRATE)),
                n_draws,
            )
        hardest = design, tested
        for harder in () if split else harder_designs(training, rng):
            found = trials.run(choice, harder, _ROWS_TO_CHOOSE)
            if trials.is_harder(choice, found, tested):
                hardest = harder, found
                break
    result = _calibrate(training, final, tested, n_draws)
    held_out = _score(training, result, design, tested, is_unseen=False)
    if hardest[0] is not design:
        # Dates say that later rows will be asked about. Alike neighbours say nothing of what will be.
        is_forecast = hardest[0].split == "latest"
        result = _calibrate(training, final, hardest[1], n_draws) if is_forecast else result
        harder_scores = _score(training, result, *hardest, is_unseen=not is_forecast)
        held_out = replace(harder_scores, at_random=held_out) if harder_scores else held_out
    return result._replace(held_out=held_out)


def _for_groups(
    training: Training,
    choice: Choice,
    new: tuple[Design, TestedRows],
    known: tuple[Design, TestedRows],
    n_draws: int,
) -> Validated:
    """Numbers are calibrated for known groups and for new ones apart. Classes have one f for both."""
    if isinstance(choice.family, NumericFamily):
        result = _calibrate(training, choice, known[1], n_draws)
        rows = _with_constant_noise(new[1]) if result.drops_variance else new[1]
        result = result._replace(family_for_new=choice.family.calibrated(rows, rows.target))
    else:
        result = _calibrate(training, choice, TestedRows.joined([new[1], known[1]]), n_draws)
    of_new, of_known = (_score(training, result, *each, is_unseen=False) for each in (new, known))
    return result._replace(held_out=of_new and replace(of_new, known_groups=of_known))


def finished(posterior: Posterior, training: Training, found: Validated) -> Posterior:
    """The fit on all rows, with what validation found."""
    family = posterior.family
    if found.held_out is None and isinstance(family, LogLinkFamily):
        # A quasi-likelihood gives no distribution, so the training rows' own errors must.
        rows = np.arange(0, training.n_rows, training.n_rows // _ROWS_TO_CALIBRATE + 1)
        tested = TestedRows.of(posterior, training, rows)
        family = family.calibrated(tested, tested.target)
    posterior = replace(posterior.rescaled(found.factor, found.shift), family=family, held_out=found.held_out)
    if (intercepts := posterior.intercepts) is not None:
        intercepts = replace(intercepts, name=training.group_name, family_for_new=found.family_for_new)
    return replace(posterior, intercepts=intercepts)


class _Trials:
    """Runs each choice on each fold at most once. A fold has one random stream, whatever the choice."""

    def __init__(
        self, training: Training, trial: Trial, seed: int, n_threads: int, advance: Callable[[float], None]
    ) -> None:
        self._training, self._trial, self._seed = training, trial, seed
        self._n_threads, self._advance = n_threads, advance
        self._unit = float(np.abs(training.target.y).max()) or 1.0
        self._done: dict[tuple[int, str], tuple[Choice, list[TestedRows]]] = {}

    def run(self, choice: Choice, design: Design, n_rows: int) -> TestedRows:
        _, done = self._done.setdefault((id(choice), design.split), (choice, []))
        n_folds = int(np.searchsorted(np.cumsum([len(fold.held) for fold in design.folds]), n_rows)) + 1
        # One period or one set of runs can be unlike the next, however many rows it has.
        n_folds = min(max(n_folds, 1 if design.split == "random" else 3), len(design.folds))
        waiting = range(len(done), n_folds)

        def test(index: int) -> TestedRows:
            fitted, held = design.folds[index]
            rows, rng = self._training.take(fitted), np.random.default_rng([self._seed, index])
            posterior = self._trial(rows, choice, rng, self._n_threads if len(waiting) == 1 else 1)
            self._advance(1)
            return TestedRows.of(posterior, self._training, held, index)

        done.extend(map_on_threads(test, waiting, n_jobs=max(1, min(self._n_threads, len(waiting)))))
        return TestedRows.joined(done[:n_folds])

    def may_gain(self, other: Choice, present: Choice, design: Design) -> bool:
        """Deeper trees, a sharper likelihood and another link pay only where the columns explain much."""
        if other.is_sparse != present.is_sparse:
            return True
        if other.power > _MAX_POWER_STEP * present.power:  # A milder one has just failed.
            return False
        if self._training.n_classes > 2:  # Sharpening can gain much even where the plain fit explains little.
            return True
        errors, overall, _ = _squares(present.family, self.run(present, design, _ROWS_TO_CHOOSE))
        return errors < (1 - _LEAST_EXPLAINED) * overall

    def prefers(self, other: Choice, present: Choice, design: Design) -> bool:
        # Between two families of classes, neither has a claim to be kept.
        is_even = other.family is not present.family and isinstance(other.family, ClassFamily)
        for n_rows in _ROWS_TO_SCREEN, _ROWS_TO_CALIBRATE if is_even else _ROWS_TO_CHOOSE:
            tested = [self.run(choice, design, n_rows) for choice in (other, present)]
            new, old = map(self._losses, (other, present), tested)
            average = tested[0].target.average
            gain, error = average(old - new), np.std(old - new) / math.sqrt(len(old))
            if gain <= -error * is_even:
                return False
        if is_even:
            return bool(gain > 0)
        # A family decides the whole distribution, of which squared errors judge only the mean.
        least = max(error, _LEAST_GAIN * average(old)) * (
            1 if other.family is present.family else _FOR_FAMILY
        )
        return bool(gain > min(least, _CLEAR_GAIN * average(old)))

    def with_best_weighting(self, choice: Choice, design: Design) -> Choice:
        """Where noise varies greatly, noisy rows blur f for quiet ones. Elsewhere weights cost accuracy."""
        family, tested = choice.family, self.run(choice, design, _ROWS_TO_CHOOSE)
        if not (choice.tries_variance_forest and isinstance(family, Normal)):
            return choice
        if not _variance_gain(family, tested) > _STRONG_VARIANCE_GAIN:
            return choice
        found = self.run(other := replace(choice, weights_by_precision=True), design, _ROWS_TO_CHOOSE)
        new, old = (tested.target.average(self._losses(choice, rows)) for rows in (found, tested))
        is_denser = _error_density(family, found) - _error_density(family, tested) > _VARIANCE_GAIN
        return other if is_denser and new < old * (1 + _LEAST_GAIN) else choice

    def is_harder(self, choice: Choice, tested: TestedRows, usual: TestedRows) -> bool:
        # The rows differ, so one large squared error on either side would decide.
        power = 0.5 if isinstance(choice.family, NumericFamily) else 1
        new, old = (self._losses(choice, rows) ** power for rows in (tested, usual))
        error = math.sqrt(new.var() / len(new) + old.var() / len(old))
        before = usual.target.average(old)
        return tested.target.average(new) - before > max(1.5 * error, _HARDER * before)

    def _losses(self, choice: Choice, tested: TestedRows) -> np.ndarray:
        if isinstance(choice.family, ClassFamily):
            tested = tested.rescaled(*fit_temperature(choice.family, tested))
        if self._training.is_ordered:
            return ranked_probability_scores(choice.family.mean(tested), tested.target.y)
        return row_losses(choice.family, tested, self._unit)


def _squares(family: Family, tested: TestedRows) -> tuple[float, float, float]:
    """The mean squares of the errors, of the outcomes about their mean, and of the draws about theirs."""
    target, draws = tested.target, family.mean_draws(tested)
    if draws.ndim == 3:
        y = 1.0 * (target.y[:, None] == np.arange(draws.shape[1]))
    else:
        unit = float(np.abs(target.y).max()) or 1.0
        y, draws = target.y[:, None] / unit, draws[:, None] / unit
    with np.errstate(over="ignore", invalid="ignore"):
        parts = (draws.mean(axis=2) - y) ** 2, (y - np.average(y, 0, target.weights)) ** 2, draws.var(axis=2)
        errors, overall, spread = (target.average(part.sum(axis=1)) for part in parts)
    return errors, overall, spread


def _draw_share(family: Family, tested: TestedRows) -> float:
    """Fewer draws add a share of their variance to the error, which is nothing beside much noise."""
    if isinstance(family, Survival):
        return 1.0
    errors, _, spread = _squares(family, tested)
    if not spread < _SPREAD_FOR_ALL * errors:
        return 1.0
    return max(_LEAST_DRAW_SHARE, math.sqrt(spread / (_SPREAD_FOR_ALL * errors)))


def _calibrate(training: Training, choice: Choice, tested: TestedRows, n_draws: int) -> Validated:
    result, family = unvalidated(training, choice), choice.family
    if isinstance(family, ClassFamily):
        factor, shift = fit_temperature(family, tested)
        return result._replace(factor=factor, shift=result.shift + shift)
    has_variance = choice.tries_variance_forest
    if has_variance and isinstance(family, Normal) and not _variance_gain(family, tested) > _VARIANCE_GAIN:
        choice, tested = replace(choice, tries_variance_forest=False), _with_constant_noise(tested)
        result = result._replace(drops_variance=True)
    return result._replace(choice=replace(choice, family=_calibrated_family(choice, tested, n_draws)))


def _calibrated_family(choice: Choice, tested: TestedRows, n_draws: int) -> Family:
    family = choice.family
    if isinstance(family, NumericFamily):
        family = family.calibrated(tested, tested.target)
    if isinstance(family, Normal):
        family = _for_last_fit(family, tested, n_draws, is_deep=choice.is_deep)
    return family


def _for_last_fit(family: Normal, tested: TestedRows, n_draws: int, *, is_deep: bool) -> Normal:
    """A trial's errors include the Monte Carlo error of its few draws, which their two halves measure.

    The last fit's errors are smaller by that much, and its draws are further apart. Sweeps of deep trees
    disagree by more than their mean is wrong, and the errors show by how much.
    """
    f, (errors, unit) = tested.predictors[MEAN][:, 0], family.standardised_errors(tested, tested.target.y)
    if family.errors is None or (half := f.shape[1] // 2) < _MIN_HALF:
        return family
    gap = (f[:, :half].mean(axis=1) - f[:, half:].mean(axis=1)) / unit
    wander = np.mean(gap**2) / 4 * (_AUTOCORRELATION if tested.n_chains == 1 else 1)
    wander *= max(0, 1 - f.shape[1] / n_draws)  # The last fit keeps its share.
    squares = np.mean(errors**2)
    gain = math.sqrt((1 - min(wander / (squares or 1), _MAX_WANDER)) / (1 + wander))
    spread = float(np.clip(gain * math.sqrt(squares), _LEAST_SPREAD, 1)) if is_deep else 1.0
    return replace(family, errors=gain * family.errors, spread=spread)


def _with_constant_noise(tested: TestedRows) -> TestedRows:
    sds = noise_sds(tested)
    size = sds.max() or 1.0
    sigma = np.broadcast_to(size * np.sqrt(np.mean((sds / size) ** 2, axis=0)), sds.shape)
    return replace(tested, predictors={MEAN: tested.predictors[MEAN]}, parameters={"sigma": sigma})


def _variance_gain(family: Normal, tested: TestedRows) -> float:
    return _error_density(family, tested) - _error_density(family, _with_constant_noise(tested))


def _error_density(family: Normal, tested: TestedRows) -> float:
    """The errors' mean log density, as Laplace's at its best scale: a few large ones sway it little."""
    errors, unit = family.standardised_errors(tested, tested.target.y)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(-tested.target.average(np.log(unit)) - np.log(tested.target.average(np.abs(errors))))


def _score(
    training: Training, result: Validated, design: Design, tested: TestedRows, *, is_unseen: bool
) -> HeldOut | None:
    """Unless calibration has not seen these rows, each half of them is calibrated on the other."""
    family = result.choice.family
    fitted = [training.target.take(fold.fitted) for fold in design.folds[: tested.fold.max() + 1]]
    if isinstance(family, Survival):
        return score_survival(design.split, family, tested, fitted)
    if not isinstance(family, NumericFamily):
        tested = tested.rescaled(result.factor, result.shift)
        return score_classes(
            design.split, family, tested, fitted, training.class_weights, is_ordered=training.is_ordered
        )
    if result.drops_variance:
        tested = _with_constant_noise(tested)
    is_odd = (tested.fold if len(fitted) > 1 else np.arange(len(tested.fold))) % 2 == 1
    if is_unseen or not is_odd.any():
        return score_numbers(design.split, [(family, tested)], fitted)
    halves = tested.take(np.flatnonzero(is_odd)), tested.take(np.flatnonzero(~is_odd))
    parts = [(family.calibrated(other, other.target), own) for own, other in (halves, halves[::-1])]
    return score_numbers(design.split, parts, fitted)
