"""Which rows validation holds out. They should differ from the fitted rows as later ones will."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.scoring.held_out import Split
from hornbeam.forest.fitting.defaults import Folds
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.posterior.times import time_feature
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.folds import neighbours_are_alike, split_counts


class Fold(NamedTuple):
    fitted: np.ndarray
    held: np.ndarray


class Design(NamedTuple):
    split: Split
    folds: list[Fold]


def split_cases(training: Training, rng: np.random.Generator) -> tuple[Training, Design] | None:
    """Deal the cases that each counted row stands for among random folds, with a row for each piece.

    The result is None unless the weights are counts and the folds are random.
    """
    is_random = training.groups is None and training.order is None
    if not (training.has_frequency_weights and is_random and training.n_rows <= Folds.max_rows_split):
        return None
    pieces = split_counts(training.target.row_weights, Folds.n_folds, rng)
    rows, fold_of = np.nonzero(pieces)
    cases = training.take(rows)
    cases = replace(cases, target=replace(cases.target, weight=pieces[rows, fold_of]))
    return cases, Design("random", _folds_of(fold_of, rng) if len(rows) >= Folds.min_rows else [])


def main_design(training: Training, rng: np.random.Generator) -> Design:
    """Hold out rows by the user's groups and order, or else at random. Too few rows give no folds."""
    groups, order = training.groups, training.order
    if training.n_rows < Folds.min_rows:
        return Design("random", [])
    if groups is not None and groups.min() == groups.max():
        raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
    if order is not None and order.min() == order.max():
        raise InputError("All rows have the same order, so none is later. Leave order out.")
    fold_of = None if groups is None else _deal_groups(groups, rng)
    if order is not None:
        return Design("latest", _latest(order, fold_of, rng))
    if fold_of is not None:
        return Design("groups", _folds_of(fold_of, rng))
    n_folds = 2 * Folds.n_folds if training.n_rows >= Folds.rows_for_tenths else Folds.n_folds
    return Design("random", _folds_of(_deal(training, rng.permutation(training.n_rows), 1, n_folds), rng))


def known_groups_design(training: Training, rng: np.random.Generator) -> Design | None:
    """Hold out some rows of each group, if enough groups keep their intercepts without those rows."""
    groups = training.groups
    if groups is None or np.bincount(groups).max() <= MIN_ROWS:
        return None
    if training.order is not None:
        folds = _latest(training.order, None, rng)
    else:
        shuffled = rng.permutation(training.n_rows)
        fold_of = np.empty(training.n_rows, np.int8)
        fold_of[shuffled[np.argsort(groups[shuffled], kind="stable")]] = (
            np.arange(len(groups)) % Folds.n_folds
        )
        folds = _folds_of(fold_of, rng)
    known = []
    for fitted, held in folds:
        sizes = np.bincount(groups[fitted], minlength=len(training.group_names))
        if len(held := held[sizes[groups[held]] >= MIN_ROWS]):
            known.append(Fold(fitted, held))
    return Design("known", known) if sum(len(fold.held) for fold in known) >= Folds.min_known_rows else None


def harder_designs(training: Training, rng: np.random.Generator) -> list[Design]:
    """Designs to try where random rows may flatter: the table has dates, or neighbouring rows are alike."""
    if training.groups is not None or training.order is not None or training.n_rows < Folds.n_runs * 2:
        return []
    designs = []
    dated = time_feature(training.binner)
    if dated is not None and len(np.unique(training.features.codes[dated])) > 2:
        designs.append(Design("latest", _latest(training.features.codes[dated], None, rng)))
    if neighbours_are_alike(_centred_ranks(training.target.y[: Folds.max_held_out * Folds.n_folds])):
        fold_of = _deal(
            training, np.arange(training.n_rows), math.ceil(training.n_rows / Folds.n_runs), Folds.n_folds
        )
        designs.append(Design("runs", _folds_of(fold_of, rng)))
    return [design for design in designs if design.folds]


def _deal(training: Training, rows: np.ndarray, run: int, n_folds: int) -> np.ndarray:
    """Each row's fold, dealing runs of `rows` in turn. Each class is spread over all the folds."""
    fold_of, first = np.empty(training.n_rows, np.int8), 0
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


def _deal_groups(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, dealing whole groups from the largest, which keeps the folds of about one size."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return (np.argsort(np.argsort(rng.random(len(sizes)) - sizes)) % Folds.n_folds)[groups]


def _folds_of(fold_of: np.ndarray, rng: np.random.Generator) -> list[Fold]:
    n_folds = int(fold_of.max()) + 1 if len(fold_of) < Folds.max_held_out * Folds.n_folds else 1
    return _sampled_folds([(fold_of != fold, fold_of == fold) for fold in range(n_folds)], rng)


def _latest(order: np.ndarray, fold_of: np.ndarray | None, rng: np.random.Generator) -> list[Fold]:
    """From several origins, hold out the rows that come next. With `fold_of`, they are of new groups too."""
    times = np.unique(order)
    masks, origins = [], set()
    for index, share in enumerate(Folds.origins):
        origin, end = np.quantile(order, [share, min(share + Folds.horizon, 1)], method="lower")
        origin = min(origin, times[-2])
        if origin not in origins:
            origins.add(origin)
            before, after = order <= origin, (order > origin) & (order <= max(end, times[times > origin][0]))
            if fold_of is not None:
                is_new = fold_of == index
                # Where groups follow one another in time, the late ones are new already.
                if (after & is_new).any() and (before & ~is_new).any():
                    before, after = before & ~is_new, after & is_new
            masks.append((before, after))
    return _sampled_folds(masks, rng)


def _sampled_folds(masks: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> list[Fold]:
    """Folds from masks of the fitted and the held rows. A large table's are sampled, and empty ones go."""

    def some(mask: np.ndarray, most: int) -> np.ndarray:
        rows = np.flatnonzero(mask)
        return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))

    return [
        Fold(
            some(fitted, max(Folds.always_fitted, int(Folds.share_fitted * len(fitted)))),
            some(held, Folds.max_held_out),
        )
        for fitted, held in masks
        if fitted.any() and held.any()
    ]


def _centred_ranks(y: np.ndarray) -> np.ndarray:
    _, value_of, counts = np.unique(y, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[value_of] - len(y) / 2
