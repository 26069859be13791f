"""The training rows, checked and binned once for every sampler."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.target import Target
from hornbeam.forest.fitting.counts import n_pieces, pooled_rows
from hornbeam.forest.fitting.defaults import Trees
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.specification import Specification
from hornbeam.forest.fitting.time_column import Time, without_outlying_times, without_placeholders
from hornbeam.forest.fitting.twins import find_twins, worth_of_a_case
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.tasks import worker_count
from hornbeam.table.binning import Binner
from hornbeam.table.cells import Label
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.row_values import RowValues, read_groups, read_times, read_weights

_MAX_ROWS = 2**30
_MAX_STORED_TWICE = 2**26  # codes. A table on disk may be there because memory is short.
_MIN_WEIGHT = 1e-100  # Less counts as 0, so that no product with a weight underflows.
_MAX_TOTAL_WEIGHT = 1e15
_FINEST_SHARE = 2.0**-30  # of the total weight, in a histogram
_RELATIVE_WEIGHT = 0.1  # A lower mean suggests weights that were scaled to sum to 1.


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of positive weight, ready for a sampler under any family that suits their target."""

    binner: Binner
    features: Features
    target: Any  # a `Target`, or the subclass for its kind of outcome
    has_frequency_weights: bool  # Each row is a piece of a counted row, and its weight counts its cases.
    groups: np.ndarray | None = None  # each row's place in `group_names`
    group_names: tuple[Label | None, ...] = ()
    group_column: str | None = None  # the name of the column that holds the groups
    order: np.ndarray | None = None  # numbers that rise with time
    # Each row's position in the user's table, which copies share; None if no row has moved.
    positions: np.ndarray | None = None
    directions: np.ndarray | None = None  # int8 (features,): 1 or -1 where f must be monotone, and else 0
    is_of_rates: bool = False  # The table is short, and its rows hold the events of many: see `pooled_rows`.
    twins: np.ndarray | None = None  # a number that only the repeats of one measurement share: see `twins.py`
    case_worth: float = 1.0  # the factor by which every weight was discounted for twins
    time: Time | None = None  # what the columns show, for validation

    @property
    def n_rows(self) -> int:
        return len(self.target.y)

    @property
    def n_columns(self) -> int:
        return len(self.features.n_bins)

    @property
    def min_leaf(self) -> int:
        """The fewest rows that a leaf has by default."""
        return 1 if self.is_of_rates else MIN_ROWS

    @property
    def is_wide(self) -> bool:
        """Whether there are so many columns for the rows that most must be presumed useless."""
        return self.n_columns > max(Trees.max_narrow_columns, self.n_rows / Trees.rows_per_narrow_column)

    @property
    def has_sure_time(self) -> bool:
        return self.order is not None or (self.time is not None and self.time.is_sure)

    @property
    def binned(self) -> Binned:
        features = self.features
        return Binned(features.codes, features.wide_codes, features.n_bins, features.is_category)

    def count_cases(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        """How many cases have each code, given one for each row. A frequency weight counts in full."""
        if not self.has_frequency_weights:
            return np.bincount(codes, minlength=n_codes)
        return (np.bincount(codes, self.target.weight, n_codes) / self.case_worth).round(9)

    def with_twins_together(self, fold_of: np.ndarray) -> np.ndarray:
        """Each row's fold, once twins have joined the first of them."""
        if self.twins is None:
            return fold_of
        _, first, twin_of = np.unique(self.twins, return_index=True, return_inverse=True)
        return fold_of[first][twin_of]

    def rows_in(self, inputs: Inputs) -> np.ndarray:
        """Each row's position in the table of the inputs."""
        if self.positions is None:
            return np.arange(self.n_rows)
        return (np.cumsum(inputs.is_kept) - 1)[self.positions]

    def group_names_of(self, rows: np.ndarray) -> list[Any]:
        """The name of each of these rows' group, or None for a blank."""
        assert self.groups is not None
        return [self.group_names[group] for group in self.groups[rows]]

    def take(self, rows: np.ndarray, *, in_place: bool = False) -> Self:
        """Some of the rows, under the same bins and rule prior. `in_place` spoils the codes of `self`."""
        return replace(
            self,
            features=self.features.take(rows, in_place=in_place),
            target=self.target.take(rows),
            groups=_taken(self.groups, rows),
            order=_taken(self.order, rows),
            twins=_taken(self.twins, rows),
            positions=rows if self.positions is None else self.positions[rows],
        )


def prepare_training(inputs: Inputs, target: Target, spec: Specification) -> Training:
    """Check the weights, groups and order, learn the bins, repeat counted rows and leave out those of 0."""
    table, given = inputs.table, inputs.values
    if table.n_rows > _MAX_ROWS:
        raise InputError(f"A forest takes at most {_MAX_ROWS:,} rows, not {table.n_rows:,}.")
    are_counts = inputs.has_counts
    weight = _likelihood_weights(given["weight"], are_counts) if "weight" in given else None
    groups, group_names = read_groups(given["groups"]) if "groups" in given else (None, ())
    order = read_times(given["order"]) if "order" in given else None

    copies = None  # how many rows each row becomes
    if weight is not None and (are_counts or not weight.all()):
        copies = n_pieces(weight) if are_counts else (weight > 0).astype(np.intp)
    is_pooled, pooled_copies = pooled_rows(target, table.n_rows if copies is None else copies.sum()), None
    if is_pooled is not None:
        pooled_copies = np.where(is_pooled, MIN_ROWS, 1) * (1 if copies is None else copies)
    table, n_jobs = table.without_rare_levels(copies, pooled_copies), worker_count(spec.n_jobs)
    table = without_placeholders(table)
    in_bins = copies if pooled_copies is None else pooled_copies
    binner = Binner.learn(table, min_rows=MIN_ROWS, copies=in_bins, n_jobs=n_jobs)
    if mended := without_outlying_times(table, binner, inputs.name_of("order")):
        table, binner = mended, Binner.learn(mended, min_rows=MIN_ROWS, copies=in_bins, n_jobs=n_jobs)
    binned, positions = binner.transform(table, n_jobs=n_jobs), given["target"].positions

    rows: np.ndarray | slice = slice(None)
    if weight is not None and copies is not None and np.any(copies != 1):
        rows = np.repeat(np.arange(table.n_rows), copies)
        if copies.max() > 1:  # Side by side, copies would look like neighbours that are alike.
            np.random.default_rng(0).shuffle(rows)
            binned = binned.take(rows)
        else:
            binned = binned.take_in_place(rows)
        target, weight = target.take(rows), weight[rows] / copies[rows]
        groups, order = _taken(groups, rows), _taken(order, rows)
        positions = rows if positions is None else positions[rows]
    target = replace(target, weight=None if weight is None or np.all(weight == 1) else weight)
    features = Features.of(binned, twice=not table.is_stored or binned.codes.size <= _MAX_STORED_TWICE)
    numbers = (
        table.uncopied_values(index)[rows]
        for index, column in enumerate(table.schema.columns)
        if column.kind != "category"
    )
    has_frequency_weights = are_counts and target.weight is not None
    twins = find_twins(binned, target.y, itertools.chain([target.y], numbers))
    case_worth = 1.0 if twins is None else worth_of_a_case(twins, target.row_weights, has_frequency_weights)
    if case_worth < 1:
        target = replace(target, weight=case_worth * target.row_weights)
    return Training(
        binner,
        features,
        target,
        has_frequency_weights,
        groups,
        group_names,
        inputs.name_of("groups"),
        order,
        positions,
        is_of_rates=is_pooled is not None,
        twins=twins,
        case_worth=case_worth,
    )


def _taken(column: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if column is None else column[rows]


def _likelihood_weights(values: RowValues, are_counts: bool) -> np.ndarray | None:
    """Multipliers of the rows' log likelihoods, or None if all are 1. Relative ones sum to Kish's size."""
    weight = read_weights(values)
    if not are_counts:
        # Rounding removes the last digits, in which the same weights on another scale would differ.
        weight = (weight / weight.max()).astype(np.float32).astype(np.float64)
        weight *= weight.sum() / np.square(weight).sum()
    weight = np.where(weight < _MIN_WEIGHT, 0.0, weight)
    used = weight[weight > 0]
    if not 0 < used.sum() <= _MAX_TOTAL_WEIGHT:
        raise InputError(
            f"The weights sum to {used.sum():.3g}. As counts, they must sum to more than zero, and may reach "
            f"{_MAX_TOTAL_WEIGHT:g}."
        )
    if used.mean() < _RELATIVE_WEIGHT:
        remedy = (
            'If the weights are not counts, use weights="relative".' if are_counts else "Cap the largest."
        )
        warn(
            f"With their weights, these {counted(len(used), 'row')} count as only {used.sum():.3g}. {remedy}"
        )
    elif np.median(used) < _FINEST_SHARE * used.sum():
        warn(
            "Most rows have under a billionth of the total weight, too little for the sums to resolve, "
            "so they are fitted only roughly. Cap the largest weights."
        )
    return None if np.all(weight == 1) else weight
