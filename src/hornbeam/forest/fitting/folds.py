"""Which rows validation holds out. They should differ from the fitted rows as later ones will."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError, warn
from hornbeam.forest.families.base import ENOUGH_ROWS
from hornbeam.forest.families.drift import LEAST_ORIGINS
from hornbeam.forest.families.scoring.held_out import Split
from hornbeam.forest.fitting.defaults import Folds, Validation
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.posterior.times import FAR, SECONDS_PER_YEAR, can_tell_time
from hornbeam.table.folds import neighbours_are_alike, split_counts

_SORTED = 0.1  # A table is sorted by its target if that falls this often for each rise, or the reverse.


class Fold(NamedTuple):
    fitted: np.ndarray
    held: np.ndarray
    horizons: np.ndarray | None = None  # of the held rows, if they are later ones


class Design(NamedTuple):
    split: Split
    folds: list[Fold]
    time_feature: int | None = None  # the feature by which the horizons were measured

    @property
    def held(self) -> np.ndarray:
        return np.concatenate([fold.held for fold in self.folds])

    def up_to(self, n_rows: int) -> "Design":
        """The design with only as many folds as hold out this many rows."""
        n_folds = int(np.searchsorted(np.cumsum([len(fold.held) for fold in self.folds]), n_rows)) + 1
        return self._replace(folds=self.folds[:n_folds])

    def looks(self) -> Iterator[tuple[int, float]]:
        """The numbers of folds after which a comparison may stop, each with its share of the held rows."""
        ends = np.cumsum([len(fold.held) for fold in self.folds])
        for n_folds in range(len(self.up_to(Validation.rows_to_screen).folds), len(ends) + 1):
            yield n_folds, ends[n_folds - 1] / ends[-1]

    def is_of_fitted_group(self, training: Training) -> np.ndarray:
        """For each held row, whether its fold fitted other rows of its group."""
        groups = training.groups
        assert groups is not None
        return np.concatenate([np.isin(groups[fold.held], groups[fold.fitted]) for fold in self.folds])


def enough_rows(training: Training) -> float:
    """The fewest rows on which a trial is fitted, and the fewest that a design tests."""
    return min(ENOUGH_ROWS, training.n_rows / 3)


def split_cases(training: Training, rng: np.random.Generator) -> tuple[Training, Design | None] | None:
    """Deal the cases that each counted row stands for among random folds, with a row for each piece.

    The result is None unless the weights are counts and the folds are random.
    """
    is_counted = training.has_frequency_weights and training.n_rows <= Folds.max_rows_split
    if not is_counted or training.groups is not None or training.twins is not None:
        return None
    pieces = split_counts(training.target.row_weights, Folds.n_folds, rng)
    rows, fold_of = np.nonzero(pieces)
    cases = training.take(rows)
    cases = replace(cases, target=replace(cases.target, weight=pieces[rows, fold_of]))
    return cases, _design("random", cases, _folds_of(fold_of, rng))


def main_design(training: Training, rng: np.random.Generator) -> Design | None:
    """Hold out whole groups, or else random rows. Too few rows give no design."""
    groups = training.groups
    if groups is not None and training.n_rows >= Folds.n_folds:
        if groups.min() == groups.max():
            raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
        if design := _design("groups", training, _folds_of(_deal_groups(groups, rng), rng)):
            return design
    fold_of = _deal(training, rng.permutation(training.n_rows), 1)
    return _design("random", training, _folds_of(training.with_twins_together(fold_of), rng))


def known_groups_design(training: Training, rng: np.random.Generator) -> Design | None:
    """Hold out some rows of each group, if enough groups keep their intercepts without those rows."""
    groups = training.groups
    if groups is None:
        return None
    shuffled, fold_of = rng.permutation(training.n_rows), np.empty(training.n_rows, np.int8)
    fold_of[shuffled[np.argsort(groups[shuffled], kind="stable")]] = np.arange(len(groups)) % Folds.n_folds
    folds = [
        Fold(fitted, held[np.isin(groups[held], groups[fitted])])
        for fitted, held, _ in _folds_of(training.with_twins_together(fold_of), rng)
    ]
    return _design("known", training, folds)


def later_design(training: Training, rng: np.random.Generator) -> Design | None:
    """From several origins, hold out the rows that come next. Each origin also leaves some groups out."""
    feature, order = _time_feature(training), training.order
    if order is not None and order.min() == order.max():
        raise InputError("All rows have the same order, so none is later. Leave order out.")
    if feature is not None:
        middles = training.binner.features[feature].bin_middles()
        times = np.append(np.nan, middles)[training.features.codes[feature]]
    elif order is not None:
        times = order
    else:
        return None
    periods = np.unique(known := times[~np.isnan(times)])
    if len(periods) < 2:
        return None
    fold_of = None if training.groups is None else _deal_groups(training.groups, rng)
    origins = np.minimum(np.quantile(known, Folds.origins, method="lower"), periods[-2])
    if feature is not None and training.binner.features[feature].column.kind in ("date", "datetime"):
        # A trial that has not seen each season errs far more than the final fit, which has.
        after_a_year = origins[origins > periods[0] + SECONDS_PER_YEAR]
        origins = after_a_year if len(after_a_year) >= LEAST_ORIGINS else origins
    folds = []
    for index, origin in enumerate(np.unique(origins)):
        horizons = (times - origin) / (periods[-1] - periods[0])
        before, after = horizons <= 0, horizons > 0
        after &= horizons <= max(FAR, horizons[after].min())
        if fold_of is not None and np.count_nonzero(kept := before & (fold_of != index)) >= enough_rows(
            training
        ):
            before = kept
        fitted, held, _ = _sampled_fold(before, after, rng)
        folds.append(Fold(fitted, held, np.ones(len(held)) if feature is None else horizons[held]))
    if design := _design("latest", training, folds):
        return design._replace(time_feature=feature)
    if order is not None:
        warn("The order leaves too few earlier or later rows to test a forecast, so validation ignores it.")
    return None


def runs_design(training: Training, rng: np.random.Generator) -> Design | None:
    """Hold out runs of neighbouring rows, if they are alike and neither groups nor an order says why."""
    if training.groups is not None or training.order is not None or training.n_rows < ENOUGH_ROWS:
        return None
    ranks = centred_ranks(training.target.y[: Folds.max_held_out * Folds.n_folds])
    n_rises, n_falls = (np.count_nonzero(side * np.diff(ranks) > 0) for side in (1, -1))
    is_sorted = not training.target.n_classes and min(n_rises, n_falls) < _SORTED * max(n_rises, n_falls)
    if is_sorted or not neighbours_are_alike(ranks):
        return None
    folds = _folds_of(_deal_runs(training, math.ceil(training.n_rows / Folds.n_runs)), rng)
    # A table that is sorted by a category has runs of levels, and new rows will have the fitted levels.
    for codes in itertools.compress(training.binned.by_feature(), training.features.is_category):
        if np.isin(codes[folds[0].held], codes[folds[0].fitted]).mean() < 1 / 2:
            return None
    return _design("runs", training, folds)


def _design(split: Split, training: Training, folds: list[Fold]) -> Design | None:
    """The folds that fit enough rows, if together they test enough."""
    least = enough_rows(training)
    design = Design(split, [fold for fold in folds if len(fold.held) and len(fold.fitted) >= least])
    if training.n_rows < Folds.n_folds or not design.folds or len(np.unique(design.held)) < least:
        return None
    # One period or one set of groups can be unlike the next, however many rows it has.
    return design if split in ("latest", "groups") else design.up_to(Validation.rows_to_test)


def _time_feature(training: Training) -> int | None:
    """The feature that tells the time: a date or a year, or with an order the finest one that follows it."""
    features, codes, order = training.binner.features, training.features.codes, training.order
    dated = training.time and training.time.feature
    if order is None:
        return dated
    rows = np.arange(0, training.n_rows, training.n_rows // Folds.max_held_out + 1)
    rows = rows[np.lexsort([order[rows]] if dated is None else [codes[dated, rows], order[rows]])]

    def follows(index: int) -> bool:
        known = rows[codes[index, rows] > 0]
        steps, is_tied = np.diff(codes[index, known].astype(np.int16)), np.diff(order[known]) == 0
        return bool(steps.any() and steps.min() >= 0 and (index == dated or not steps[is_tied].any()))

    found = [index for index, feature in enumerate(features) if can_tell_time(feature) and follows(index)]
    return max(found, key=lambda index: (index == dated, features[index].n_bins), default=None)


def _deal(training: Training, rows: np.ndarray, run: int) -> np.ndarray:
    """Each row's fold, dealing runs of `rows` in turn. Each class is spread over all the folds."""
    fold_of, first, n_folds = np.empty(training.n_rows, np.int8), 0, Folds.n_folds
    if not training.target.n_classes:
        fold_of[rows] = np.arange(len(rows)) // run % n_folds
        return fold_of
    labels = training.target.y
    for members in np.split(
        rows[np.argsort(labels[rows], kind="stable")], np.cumsum(np.bincount(labels))[:-1]
    ):
        own_run = max(1, math.ceil(run * len(members) / len(rows)))
        # A class's only row stays in, so that every fit knows the class.
        fold_of[members] = (first + np.arange(len(members)) // own_run) % n_folds if len(members) > 1 else -1
        first += math.ceil(len(members) / own_run)
    return fold_of


def _deal_runs(training: Training, run: int) -> np.ndarray:
    """Each row's fold, dealing runs of the table in turn.

    A run holds all classes. In a table that is sorted by a column, a fit would otherwise see only the other
    classes where one is held out. But a class that stands in a block, or mostly in one fold, is dealt apart.
    """
    rows, labels = np.arange(training.n_rows), training.target.y
    fold_of = rows // run % Folds.n_folds
    if not (n_classes := training.target.n_classes):
        return fold_of
    counts = np.zeros((n_classes, Folds.n_folds), np.intp)
    np.add.at(counts, (labels, fold_of), 1)
    n_blocks = np.bincount(labels[np.append(True, labels[1:] != labels[:-1])], minlength=n_classes)
    is_apart = (n_blocks == 1) | (2 * counts.max(axis=1) > counts.sum(axis=1))
    return np.where(is_apart[labels], _deal(training, rows, run), fold_of)


def _deal_groups(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, dealing whole groups from the largest, which keeps the folds of about one size."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return (np.argsort(np.argsort(rng.random(len(sizes)) - sizes)) % Folds.n_folds)[groups]


def _folds_of(fold_of: np.ndarray, rng: np.random.Generator) -> list[Fold]:
    n_folds = int(fold_of.max()) + 1 if len(fold_of) < Folds.max_held_out * Folds.n_folds else 1
    return [_sampled_fold(fold_of != fold, fold_of == fold, rng) for fold in range(n_folds)]


def _sampled_fold(is_fitted: np.ndarray, is_held: np.ndarray, rng: np.random.Generator) -> Fold:
    """A fold from masks of its rows. A large table's rows are sampled."""

    def some(mask: np.ndarray, most: int) -> np.ndarray:
        rows = np.flatnonzero(mask)
        return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))

    most_fitted = max(Folds.always_fitted, len(is_fitted) // Folds.n_folds)
    return Fold(some(is_fitted, most_fitted), some(is_held, Folds.max_held_out))


def centred_ranks(y: np.ndarray) -> np.ndarray:
    _, value_of, counts = np.unique(y, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[value_of] - len(y) / 2
