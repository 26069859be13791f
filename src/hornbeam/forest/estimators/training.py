"""The boundary of `fit`: what the user gave is checked and normalised once, for every sampler."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from hornbeam.checks import one_of, real_number, switch
from hornbeam.display import counted
from hornbeam.errors import InputError, suggest, warn
from hornbeam.forest.estimators.row_values import (
    as_column,
    finite_numbers,
    name_of,
    named_cells,
    read_outcomes,
    refuse_rows,
    row_exposures,
    row_groups,
    row_numbers,
    row_times,
)
from hornbeam.forest.families.base import Family, NumericFamily, Target
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.ordinal import Ordinal
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.tasks import worker_count
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned
from hornbeam.table.columns import MIN_ROWS, Table, learn_table
from hornbeam.table.sources import Label, Labels, open_source

_MAX_ROWS = 2**30
_MAX_STORED_TWICE = 2**26  # codes. A table on disk may be there because memory is short.
_MIN_WEIGHT = 1e-100  # Less counts as 0, so that no product with a weight underflows.
_MAX_TOTAL_WEIGHT = 1e15
_FINEST_SHARE = 2.0**-30  # of the total weight, in a histogram
_RELATIVE_WEIGHT = 0.1  # A lower mean suggests weights that were scaled to sum to 1.


class RowOptions(NamedTuple):
    """What the user said of the rows, besides their target, still unchecked."""

    sample_weight: Any = None
    weights: Any = "relative"
    groups: Any = None
    order: Any = None


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of positive weight, ready for a sampler. An array of rows is empty where none was given."""

    binner: Binner
    features: Features
    family: Family
    target: Target
    groups: np.ndarray
    order: np.ndarray
    positions: np.ndarray  # in the user's table, if any row was dropped
    has_copies: bool  # Its weights count copies of the rows.
    target_name: str | None = None
    exposure_name: str | None = None
    group_name: str | None = None  # of their column
    group_names: tuple[Label | None, ...] = ()  # by the numbers in `groups`
    is_ordered: bool = False  # Its classes are in order, whatever the family.
    directions: np.ndarray | None = None  # as in `Monotone`
    class_weights: np.ndarray = field(default_factory=lambda: np.empty(0))  # (classes,)

    @property
    def n_rows(self) -> int:
        return len(self.target.y)

    @property
    def n_columns(self) -> int:
        return len(self.features.n_bins)

    @property
    def n_classes(self) -> int:
        return len(self.family.classes) if isinstance(self.family, ClassFamily) else 0

    @property
    def binned(self) -> Binned:
        features = self.features
        return Binned(features.codes, features.wide_codes, features.n_bins, features.is_category)

    def take(self, rows: np.ndarray, *, in_place: bool = False) -> Self:
        """Some of the rows, under the same bins and rule prior. `in_place` spoils the codes of `self`."""
        return replace(
            self,
            features=self.features.take(rows, in_place=in_place),
            target=self.target.take(rows),
            groups=self.groups[rows] if len(self.groups) else self.groups,
            order=self.order[rows] if len(self.order) else self.order,
            positions=self.positions[rows] if len(self.positions) else rows,
        )


def training_table(X: Any, categorical_features: Any, *named: Any) -> Table:
    """Without any column that was also given under its name as the groups, the event or the treatment."""
    source = open_source(X)
    left_out = [name for name in map(name_of, named) if name and source.named and name in source.names]
    return learn_table(source, categorical_features=categorical_features, exclude=left_out)


def prepare_regression(
    table: Table,
    y: Any,
    rows: RowOptions = RowOptions(),  # noqa: B008
    exposure: Any = None,
    *,
    family: NumericFamily,
    n_jobs: int | None = 1,
) -> Training:
    y, name = target_column(y, table)
    target = Target(read_outcomes(y, family, table.n_rows), exposure=row_exposures(exposure, table.n_rows))
    exposure_name = None if exposure is None else name_of(exposure) or "exposure"
    return replace(
        prepare(table, family, target, rows, n_jobs), target_name=name, exposure_name=exposure_name
    )


def prepare_classification(
    table: Table,
    y: Any,
    rows: RowOptions = RowOptions(),  # noqa: B008
    *,
    class_weight: Any = None,
    ordered: Any = False,
    n_jobs: int | None = 1,
) -> Training:
    y, name = target_column(y, table)
    classes, label = _classes(y)
    if (order := _class_order(ordered, y, classes)) is not None:
        classes, label = classes[order], np.argsort(order).astype(np.int32)[label]
    family = (Bernoulli if len(classes) == 2 else Categorical)(classes)
    training = prepare(table, family, Target(label), rows, n_jobs)
    training = replace(training, target_name=name, is_ordered=order is not None and len(classes) > 2)
    if class_weight is None:
        return (
            replace(training, family=Ordinal(classes).suited_to(training.target))
            if training.is_ordered
            else training
        )
    counts = np.bincount(training.target.y, training.target.weights, len(classes))
    weights = _class_weights(class_weight, classes, counts)
    if not np.any(weights * counts):
        raise InputError("All weights are zero. class_weight must be above 0 for some class that has rows.")
    return replace(training, class_weights=weights)


def prepare(table: Table, family: Family, target: Target, rows: RowOptions, n_jobs: int | None) -> Training:
    if table.n_rows > _MAX_ROWS:
        raise InputError(f"A forest takes at most {_MAX_ROWS:,} rows, not {table.n_rows:,}.")
    weight = _row_weights(rows, table.n_rows)
    (groups, group_names), order = row_groups(rows.groups, table.n_rows), row_times(rows.order, table.n_rows)
    n_jobs = worker_count(n_jobs)
    copies, has_copies = None, rows.weights == "counts" and bool(np.any(weight != 1))
    if has_copies:
        copies = np.ceil(weight).clip(max=MIN_ROWS).astype(np.intp)
    elif not weight.all():
        copies = (weight > 0).astype(np.intp)
    table = table.without_rare_levels(copies)
    binner = Binner.learn(table, min_rows=MIN_ROWS, copies=copies, n_jobs=n_jobs)
    binned, positions = binner.transform(table, n_jobs=n_jobs), np.empty(0, np.intp)
    if not weight.all():
        positions = np.flatnonzero(weight)
        binned, target, weight = binned.take_in_place(positions), target.take(positions), weight[positions]
        groups, order = (column[positions] if len(column) else column for column in (groups, order))
    target = target._replace(weight=np.empty(0) if np.all(weight == 1) else weight)
    features = Features.of(binned, twice=not table.is_stored or binned.codes.size <= _MAX_STORED_TWICE)
    training = Training(binner, features, family, target, groups, order, positions, has_copies)
    return replace(training, group_name=name_of(rows.groups), group_names=group_names)


def _row_weights(rows: RowOptions, n_rows: int) -> np.ndarray:
    """Multipliers of the rows' log likelihoods. Relative weights add up to Kish's effective size."""
    are_counts = one_of("weights", rows.weights, ("relative", "counts")) == "counts"
    if rows.sample_weight is None:
        return np.empty(0)
    weight = row_numbers(rows.sample_weight, "sample_weight", n_rows)
    refuse_rows(weight < 0, "sample_weight is negative", "A weight of 0 leaves a row out.")
    if weight.any() and not are_counts:
        # Rounding removes the last digits, in which the same weights on another scale would differ.
        weight = (weight / weight.max()).astype(np.float32).astype(np.float64)
        weight *= weight.sum() / np.square(weight).sum()
    weight = np.where(weight < _MIN_WEIGHT, 0.0, weight)
    if not weight.any():
        raise InputError("All weights are zero. At least one row must count.")
    used = weight[weight > 0]
    if used.sum() > _MAX_TOTAL_WEIGHT:
        raise InputError(
            f"The weights sum to {used.sum():.3g}. As counts, they may reach {_MAX_TOTAL_WEIGHT:g}."
        )
    if used.mean() < _RELATIVE_WEIGHT:
        warn(
            f"With their weights, these {counted(len(used), 'row')} count as only {used.sum():.3g}. "
            + ('If the weights are not counts, use weights="relative".' if are_counts else "Cap the largest.")
        )
    elif np.median(used) < _FINEST_SHARE * used.sum():
        warn(
            "Most rows have under a billionth of the total weight, too little for the sums to resolve, "
            "so they are fitted only roughly. Cap the largest weights."
        )
    return weight


def target_column(y: Any, table: Table) -> tuple[Any, str | None]:
    if y is None:
        raise InputError("A forest requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"y must hold a value for each row, not the name {y!r}. Pass the column itself.")
    name, y = name_of(y), as_column(y, "y")
    if len(y.shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected. It is used as one."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y[:, 0]
    if len(y) != table.n_rows:
        raise InputError(f"X has {counted(table.n_rows, 'row')}, but y has {len(y):,}.")
    if table.schema.named and any(column.name == name for column in table.schema.columns):
        warn(f"X has a column {name!r}, which is also the name of y. If it is the target, drop it from X.")
    return y, name


def _classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, in the type that they came in, and each row's place among them."""
    cells = named_cells(y, "The target")
    if isinstance(cells, Labels):
        refuse_rows(cells.codes < 0, "The target is blank", "Drop or fill those rows.")
    else:
        values = finite_numbers(cells.values, "The target")
        if cells.kind == "number":
            remedy = "Use a regressor, or give the classes as whole numbers or text."
            refuse_rows(
                values != np.floor(values),
                "Unknown label type: the target is continuous, with a fraction",
                remedy,
            )
    keys = cells.codes if isinstance(cells, Labels) else cells.values
    _, first, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    found = np.asarray(y)[first]
    if found.dtype == object and not any(isinstance(label, str) for label in found):
        found = np.array(found.tolist())
    try:
        classes, class_of_key = np.unique(found, return_inverse=True)
    except TypeError:
        raise InputError("The target mixes text with other labels. Convert them all to one type.") from None
    if len(classes) < 2:
        raise InputError(
            f"The target has only one class, {classes.tolist()[0]!r}; a classifier needs at least two."
        )
    return classes, class_of_key[key_of_row].astype(np.int32)


def _class_order(ordered: Any, y: Any, classes: np.ndarray) -> np.ndarray | None:
    """The places of the sorted classes from the lowest to the highest, if they have an order."""
    dtype, labels = getattr(y, "dtype", None), classes.tolist()
    # Those of pandas' ordered categoricals, and of polars' Enum.
    is_declared = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")
    if isinstance(ordered, list | tuple | np.ndarray):
        listed = list(ordered)
    elif not switch("ordered", ordered, auto=bool(is_declared)):
        return None
    elif is_declared:
        listed = y.dtype.categories.to_list()
    elif isinstance(labels[0], str):
        raise InputError("The classes are text, which has no order. List them in `ordered`, lowest first.")
    else:
        listed = labels
    for label in labels:
        if listed.count(label) != 1:
            raise InputError(f"ordered must list the class {label!r} once. {suggest(label, listed)}")
    return np.argsort([listed.index(label) for label in labels])


def _class_weights(class_weight: Any, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / (max(1, np.count_nonzero(counts)) * np.where(counts > 0, counts, 1))
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict by class, not {class_weight!r}.')
    labels = classes.tolist()
    # A fold may lack a rare class, so a spare key is refused only where some class has no key.
    if any(label not in class_weight for label in labels):
        for key in class_weight:
            if key not in labels:
                raise InputError(f"class_weight names {key!r}, which is not a class. {suggest(key, labels)}")
    return np.array(
        [
            real_number(f"class_weight[{label!r}]", class_weight.get(label, 1), low=0, closed="low")
            for label in labels
        ]
    )
