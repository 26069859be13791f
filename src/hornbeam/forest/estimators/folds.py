"""Which rows validation holds out. They should differ from the fitted rows as later ones will."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.estimators.training import Training
from hornbeam.forest.posterior.held_out import Split
from hornbeam.table.columns import MIN_ROWS as MIN_GROUP_ROWS

MIN_ROWS = 5

_FOLDS = 5
_ROWS_FOR_TENTHS = 8000  # A fit to nine tenths is more like the last, and few such folds hold enough rows.
_MAX_HELD_OUT = 20_000
_ALWAYS_FITTED, _SHARE_FITTED = 50_000, 0.2  # A fold of a larger table fits only this share of it.
_ORIGINS, _HORIZON = (0.8, 0.7, 0.6), 0.2  # as shares of the rows, in order
_RUNS = 20
_MIN_KNOWN_ROWS = 20
_MAX_SPLIT = 200_000  # rows, each of which may become one in every fold
_AUTOCORRELATION_ERRORS = 3.0  # Shuffled rows show so many once in 700 tables.


class Fold(NamedTuple):
    fitted: np.ndarray
    held: np.ndarray


class Design(NamedTuple):
    split: Split
    folds: list[Fold]


def split_copies(training: Training, rng: np.random.Generator) -> tuple[Training, Design] | None:
    """A row that counts many stands for as many cases, so each fold holds out some of its copies.

    None unless the weights are counts and the folds are random.
    """
    if not training.has_copies or len(training.groups) or len(training.order) or training.n_rows > _MAX_SPLIT:
        return None
    fractions, whole = np.modf(training.target.weight)
    pieces = rng.multinomial(whole.astype(np.int64), np.full(_FOLDS, 1 / _FOLDS)).astype(np.float64)
    pieces[np.arange(len(pieces)), rng.integers(_FOLDS, size=len(pieces))] += fractions
    rows, fold_of = np.nonzero(pieces)
    split = training.take(rows)
    split = replace(split, target=split.target._replace(weight=pieces[rows, fold_of]))
    return split, Design("random", _folds_of(fold_of, rng) if len(rows) >= MIN_ROWS else [])


def main_design(training: Training, rng: np.random.Generator) -> Design:
    """By the user's `groups` and `order`, or else at random. It has no folds if the rows are too few."""
    groups, order = training.groups, training.order
    if training.n_rows < MIN_ROWS:
        return Design("random", [])
    if len(groups) and groups.min() == groups.max():
        raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
    if len(order) and order.min() == order.max():
        raise InputError("All rows have the same order, so none is later. Leave order out.")
    if len(order):
        return Design("latest", _latest(order, _deal_groups(groups, rng) if len(groups) else None, rng))
    if len(groups):
        return Design("groups", _folds_of(_deal_groups(groups, rng), rng))
    n_folds = 2 * _FOLDS if training.n_rows >= _ROWS_FOR_TENTHS else _FOLDS
    return Design("random", _folds_of(_deal(training, rng.permutation(training.n_rows), 1, n_folds), rng))


def known_groups_design(training: Training, rng: np.random.Generator) -> Design | None:
    """Other rows of the fitted groups, if enough groups keep their intercepts without those."""
    if not len(training.groups) or np.bincount(training.groups).max() <= MIN_GROUP_ROWS:
        return None
    if len(training.order):
        folds = _latest(training.order, None, rng)
    else:
        shuffled = rng.permutation(training.n_rows)
        fold_of = np.empty(training.n_rows, np.int8)
        fold_of[shuffled[np.argsort(training.groups[shuffled], kind="stable")]] = (
            np.arange(len(shuffled)) % _FOLDS
        )
        folds = _folds_of(fold_of, rng)
    known = []
    for fitted, held in folds:
        sizes = np.bincount(training.groups[fitted], minlength=len(training.group_names))
        if len(held := held[sizes[training.groups[held]] >= MIN_GROUP_ROWS]):
            known.append(Fold(fitted, held))
    return Design("known", known) if sum(len(fold.held) for fold in known) >= _MIN_KNOWN_ROWS else None


def harder_designs(training: Training, rng: np.random.Generator) -> list[Design]:
    """Where the table shows that random rows may flatter: it has dates, or neighbouring rows are alike."""
    if len(training.groups) or len(training.order) or training.n_rows < _RUNS * 2:
        return []
    designs = []
    if (dated := training.binner.time_features) and len(np.unique(training.features.codes[dated[0]])) > 2:
        designs.append(Design("latest", _latest(training.features.codes[dated[0]], None, rng)))
    if _neighbours_are_alike(training):
        fold_of = _deal(training, np.arange(training.n_rows), math.ceil(training.n_rows / _RUNS))
        designs.append(Design("runs", _folds_of(fold_of, rng)))
    return [design for design in designs if design.folds]


def _deal(training: Training, rows: np.ndarray, run: int, n_folds: int = _FOLDS) -> np.ndarray:
    """Each row's fold, dealing runs of `rows` in turn. Each class is spread over all the folds."""
    fold_of, first = np.empty(training.n_rows, np.int8), 0
    if not training.n_classes:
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
    """The largest first, which keeps the folds of about one size."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return (np.argsort(np.argsort(rng.random(len(sizes)) - sizes)) % _FOLDS)[groups]


def _folds_of(fold_of: np.ndarray, rng: np.random.Generator) -> list[Fold]:
    n_folds = int(fold_of.max()) + 1 if len(fold_of) < _MAX_HELD_OUT * _FOLDS else 1
    return _usable([(fold_of != fold, fold_of == fold) for fold in range(n_folds)], rng)


def _latest(order: np.ndarray, fold_of: np.ndarray | None, rng: np.random.Generator) -> list[Fold]:
    """From several origins, the rows that come next; with `fold_of`, those of groups left out."""
    times = np.unique(order)
    masks, origins = [], set()
    for index, share in enumerate(_ORIGINS):
        origin, end = np.quantile(order, [share, min(share + _HORIZON, 1)], method="lower")
        origin = min(origin, times[-2])
        if origin not in origins:
            origins.add(origin)
            before, after = order <= origin, (order > origin) & (order <= max(end, times[times > origin][0]))
            is_apart = fold_of is not None and (fold_of == index)
            # Where groups follow one another in time, the late ones are new already.
            is_narrowed = (after & is_apart).any() and (before & np.logical_not(is_apart)).any()
            masks.append(
                (before & ~np.asarray(is_apart), after & is_apart) if is_narrowed else (before, after)
            )
    return _usable(masks, rng)


def _usable(masks: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> list[Fold]:
    def some(mask: np.ndarray, most: int) -> np.ndarray:
        rows = np.flatnonzero(mask)
        return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))

    return [
        Fold(some(fitted, max(_ALWAYS_FITTED, int(_SHARE_FITTED * len(fitted)))), some(held, _MAX_HELD_OUT))
        for fitted, held in masks
        if fitted.any() and held.any()
    ]


def _neighbours_are_alike(training: Training) -> bool:
    """Whether a row's target says something of the next row's, by the correlation of their ranks."""
    y = training.target.y[: _MAX_HELD_OUT * _FOLDS]
    _, value_of, counts = np.unique(y, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[value_of] - len(y) / 2
    return bool(
        np.sum(ranks[1:] * ranks[:-1]) * math.sqrt(len(y)) > _AUTOCORRELATION_ERRORS * np.sum(ranks**2)
    )
