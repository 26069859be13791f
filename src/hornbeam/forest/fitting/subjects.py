"""Finding a column that tells whose row each is, where no `groups` were given.

Trees can learn each subject's outcome from an identifier, or from a number that was measured once for each
subject. Random folds then flatter the fit, and its intervals are too narrow for new subjects. So such a
column gives the groups. It also stays a predictor, and new rows are matched to their groups by it.
"""

import math
from dataclasses import replace

import numpy as np

from hornbeam.forest.families.base import ENOUGH_ROWS
from hornbeam.forest.fitting.folds import centred_ranks
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.fitting.twins import MAX_SHARE, n_distinct
from hornbeam.table.columns import is_named_as_subject
from hornbeam.table.row_values import RowValues, read_groups

_LEAST_SAMPLED = 5000
_CLEAR = 4  # standard errors, which chance passes in 1 column of 30,000
_BEYOND_ONE_SD = 0.317  # the share of a normal distribution
_MOST_IF_SMOOTH = 0.05  # of the variance between all the values, that a smooth effect leaves to neighbours
# Rounded measurements repeat too, and their rows are a little alike. But many of their rows stand alone.
_LEAST_CORRELATION, _PER_LONE_SHARE = 0.15, 2


def with_subjects(inputs: Inputs, training: Training, categorical_features: object) -> Training:
    """The rows with their subjects as groups, if a column tells them. Of several, the strongest is taken."""
    if training.groups is not None or training.twins is not None or inputs.has_counts:
        return training
    table, y, n_rows = inputs.table, training.target.y, training.n_rows
    # Even with two rows a subject, this many rows hold about a hundred pairs.
    n_sampled = min(n_rows, max(_LEAST_SAMPLED, 16 * math.isqrt(n_rows)))
    sample, rows = np.random.default_rng(0).permutation(n_rows)[:n_sampled], training.rows_in(inputs)
    outcome = centred_ranks(y[sample])  # Any order of the classes shows whether rows are alike.
    declared, correlations = inputs.source.select(categorical_features), {}
    for index, feature in enumerate(training.binner.features):
        name, kind = feature.column.name, feature.column.kind
        is_identifier = kind == "category" and is_named_as_subject(name) and name not in declared
        is_time = training.time is not None and training.time.is_sure and training.time.feature == index
        is_monotone = training.directions is not None and training.directions[index] != 0
        if (
            not (is_identifier or kind == "number")
            or is_time
            or is_monotone
            or name == inputs.name_of("order")
        ):
            continue
        values = table.uncopied_values(feature.column_index)
        if not (correlation := _intraclass_correlation(values[rows[sample]], outcome)):
            continue
        _, subjects, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
        lone_share = sizes[(sizes == 1) | (sizes > MAX_SHARE * n_rows)].sum() / n_rows
        if is_identifier and not _is_panel(training, subjects):
            correlations[name] = 1 + correlation  # An identifier tells subjects apart better than a number.
        elif not is_identifier and correlation > _LEAST_CORRELATION + _PER_LONE_SHARE * lone_share:
            correlations[name] = correlation
    if not correlations:
        return training
    name = max(correlations, key=correlations.__getitem__)
    groups, names = read_groups(RowValues(table.cells(table.names.index(name)), "groups"))
    return replace(training, groups=groups[rows], group_names=names, group_column=name)


def _intraclass_correlation(values: np.ndarray, outcome: np.ndarray) -> float:
    """The correlation between the outcomes of rows with one value, or 0 unless it is clearly positive.

    Only neighbouring values are compared, so a smooth effect of the column does not count. Many of them must
    differ, so neither do a few steps or spikes.
    """
    if not ENOUGH_ROWS <= n_distinct(values) <= len(values) - ENOUGH_ROWS:
        return 0.0
    _, value_of, sizes = np.unique(values, return_inverse=True, return_counts=True)
    means = np.bincount(value_of, outcome) / sizes
    within = np.sum((outcome - means[value_of]) ** 2) / (len(values) - len(sizes))
    means, sizes = means[sizes > 1], sizes[sizes > 1]
    if len(sizes) < ENOUGH_ROWS:
        return 0.0
    squares, factors = np.diff(means) ** 2, 1 / sizes[1:] + 1 / sizes[:-1]
    error = math.sqrt(_BEYOND_ONE_SD * (1 - _BEYOND_ONE_SD) / len(squares))
    between = np.average(squares - within * factors, weights=1 / factors) / 2
    is_clear = np.mean(squares > within * factors) > _BEYOND_ONE_SD + _CLEAR * error
    return (
        float(between / (between + within)) if is_clear and between > _MOST_IF_SMOOTH * means.var() else 0.0
    )


def _is_panel(training: Training, subjects: np.ndarray) -> bool:
    """Whether the later half of the rows brings hardly any new subjects, so forecasts are for known ones."""
    times = training.order
    if times is None:
        if training.time is None or not training.time.is_sure:
            return False
        times = training.features.codes[training.time.feature]
    is_early = times <= np.median(times)
    return bool(np.mean(~np.isin(subjects, subjects[is_early])) < MAX_SHARE)
