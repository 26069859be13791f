"""Whether anything that is known of some extreme rows sets them apart from the ordinary ones.

Errors fall on rows at random. Extreme targets that share a group, an arm, a time or a part of a column, or
that come with an extreme value in a column, are a finding.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.treatment_likelihood import TreatmentTarget, is_dose
from hornbeam.forest.fitting.gaps import CHANCE
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.training import Training
from hornbeam.table.columns import MIN_ROWS

_REMOTE = 1.5  # A value is remote at this many times the greatest distance that an ordinary row has.


class _Covariate(NamedTuple):
    """A column, or each training row's group, treatment or order."""

    values: np.ndarray
    is_ordered: bool
    n_peers: int = 1  # The columns share one `CHANCE`, and each other role has its own.


def set_apart(inputs: Inputs, training: Training, rows: np.ndarray, by_chance: float = CHANCE) -> np.ndarray:
    """Those of the `rows` that something sets apart. Their targets are all high, or all low."""
    if len(rows) == 0:
        return rows
    treatment = _treatment(training)
    # Leaving out those who respond strongly would hide an effect, so an arm needs less evidence.
    if treatment is not None and len(rows) >= MIN_ROWS and len(set(treatment[rows])) == 1:
        return rows
    is_remote, is_filled = _in_the_columns(inputs, training, rows)
    left = rows[~is_remote & ~is_filled]
    while len(left) > 1:
        clusters = (cluster for covariate in _covariates(training) for cluster in _clusters(covariate, left))
        chance, is_inside = min(clusters, key=lambda cluster: cluster[0], default=(1.0, left))
        if chance > by_chance:
            break
        left = left[~is_inside]
    return np.setdiff1d(rows[~is_filled], left)


def _treatment(training: Training) -> np.ndarray | None:
    return training.target.treatment if isinstance(training.target, TreatmentTarget) else None


def _covariates(training: Training) -> Iterator[_Covariate]:
    for codes, is_category in zip(training.binned.by_feature(), training.features.is_category, strict=True):
        yield _Covariate(codes, not is_category, training.n_columns)
    treatment = _treatment(training)
    are_doses = treatment is not None and is_dose(treatment)
    for values, is_ordered in (training.groups, False), (treatment, are_doses), (training.order, True):
        if values is not None:
            yield _Covariate(values, is_ordered)


def _clusters(covariate: _Covariate, rows: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each level or range with two or more of the rows: how often random rows are so close, and which."""
    values, own, n_rows = covariate.values, covariate.values[rows], len(covariate.values)
    for low, high in itertools.combinations_with_replacement(np.unique(own), 2):
        is_inside = (low <= own) & (own <= high)
        if (n_inside := int(is_inside.sum())) > 1 and (covariate.is_ordered or low == high):
            size = int(np.count_nonzero((low <= values) & (values <= high)))
            ways = sum(
                math.comb(size, count) * math.comb(n_rows - size, len(rows) - count)
                for count in range(n_inside, len(rows) + 1)
            )
            n_places = n_rows / size * (1 if low == high else n_inside)  # A range can start anywhere.
            yield covariate.n_peers * n_places * ways / math.comb(n_rows, len(rows)), is_inside


def _in_the_columns(inputs: Inputs, training: Training, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are remote, and which are filled with their target, as with 9999 throughout.

    A remote row has a value far beyond every ordinary row's, or a level or a group far rarer. Bins hide a
    single row's value, so the table itself is read.
    """
    table, y = inputs.table, training.target.y
    is_remote, is_filled = np.zeros((2, len(rows)), bool)
    is_ordinary = ~np.isin(y, y[rows])
    in_table = training.rows_in(inputs)
    columns = (
        (table.values(index)[in_table], column.kind == "category")
        for index, column in enumerate(table.schema.columns)
    )
    groups = [] if training.groups is None else [(training.groups, True)]
    for values, is_category in itertools.chain(columns, groups):
        if is_category:
            distances = 1 / np.bincount(values)[values]
        elif (is_finite := np.isfinite(values)).any():
            distances = np.where(is_finite, np.abs(values / 2 - np.median(values[is_finite] / 2)), 0)
        else:
            continue
        is_far = distances[rows] / _REMOTE > distances[is_ordinary & (values != y)].max(initial=0)
        is_remote |= is_far
        is_filled |= is_far & (values[rows] == y[rows])
    return is_remote, is_filled
