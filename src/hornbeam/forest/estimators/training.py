"""The boundary of `fit`: what the user gave is checked and normalised once, for every sampler."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from hornbeam.checks import real_number
from hornbeam.display import counted
from hornbeam.errors import InputError, suggest, warn
from hornbeam.forest.families.base import Family, NumericFamily, Target
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.samplers.trees import Features
from hornbeam.parallel.tasks import worker_count
from hornbeam.table.binning import Binner
from hornbeam.table.codes import Binned
from hornbeam.table.columns import Table
from hornbeam.table.labels import as_quantities
from hornbeam.table.sources import Cells, Labels, Quantities, column_cells

_MAX_ROWS = 2**30
_MIN_WEIGHT = 1e-100  # Less counts as 0, so that no product with a weight underflows.
_MAX_TOTAL_WEIGHT = 1e15
_FINEST_SHARE = 2.0**-30  # of the total weight, in a histogram
_RELATIVE_WEIGHT = 0.1  # A lower mean suggests weights that were scaled to sum to 1.


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of positive weight, ready for a sampler."""

    binner: Binner
    features: Features
    family: Family
    target: Target
    target_name: str | None = None
    exposure_name: str | None = None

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

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, under the same bins and rule prior."""
        features = Features(*self.binned.take(rows), self.features.has_blank).with_rows()
        return replace(self, features=features, target=self.target.take(rows))


def prepare_regression(
    table: Table,
    y: Any,
    sample_weight: Any = None,
    exposure: Any = None,
    *,
    family: NumericFamily,
    n_jobs: int | None = 1,
) -> Training:
    y, name = _target_column(y, table)
    values = _finite_numbers(y, "The target")
    is_unsupported, support = family.unsupported(values)
    _refuse_rows(is_unsupported, f"The target is not {support}", "This model's family needs that.")
    target = Target(values, exposure=row_exposures(exposure, table.n_rows))
    binner, features, target = _weighted_rows(
        table, target, _row_weights(sample_weight, table.n_rows), n_jobs
    )
    exposure_name = None if exposure is None else _name_of(exposure) or "exposure"
    return Training(binner, features, family, target, name, exposure_name)


def prepare_classification(
    table: Table, y: Any, sample_weight: Any = None, *, class_weight: Any = None, n_jobs: int | None = 1
) -> Training:
    y, name = _target_column(y, table)
    classes, label = _classes(y)
    weight = _row_weights(sample_weight, table.n_rows)
    if class_weight is not None:
        of_class = _class_weights(class_weight, classes, np.bincount(label, weight, len(classes)))
        weight = of_class[label] if weight is None else weight * of_class[label]
    binner, features, target = _weighted_rows(table, Target(label), weight, n_jobs)
    return Training(
        binner, features, (Bernoulli if len(classes) == 2 else Categorical)(classes), target, name
    )


def row_exposures(exposure: Any, n_rows: int) -> np.ndarray:
    """Empty for None."""
    if exposure is None:
        return np.empty(0)
    values = _row_numbers(exposure, "exposure", n_rows)
    _refuse_rows(values <= 0, "exposure is not positive", "Drop or correct those rows.")
    return values


def _weighted_rows(
    table: Table, target: Target, weight: np.ndarray | None, n_jobs: int | None
) -> tuple[Binner, Features, Target]:
    if table.n_rows > _MAX_ROWS:
        raise InputError(f"A forest takes at most {_MAX_ROWS:,} rows, not {table.n_rows:,}.")
    if weight is not None:
        weight = np.where(weight < _MIN_WEIGHT, 0.0, weight)
    if weight is not None and not 0 < weight.sum() <= _MAX_TOTAL_WEIGHT:
        cause = "All weights are zero" if weight.sum() == 0 else f"The weights sum to {weight.sum():.3g}"
        raise InputError(
            f"{cause}. They count repeats, and must sum to more than 0 and at most {_MAX_TOTAL_WEIGHT:g}."
        )
    n_jobs = worker_count(n_jobs)
    binner = Binner.learn(table, n_jobs=n_jobs)
    binned = binner.transform(table, n_jobs=n_jobs)
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        binned, target, weight = binned.take(kept), target.take(kept), weight[kept]
    if weight is None or np.all(weight == 1):
        weight = np.empty(0)
    elif weight.mean() < _RELATIVE_WEIGHT:
        warn(
            f"Weights count repeats, so these {counted(len(weight), 'row')} count as only "
            f"{weight.sum():.3g}. If the weights are relative, divide them by their mean."
        )
    elif np.median(weight) < _FINEST_SHARE * weight.sum():
        warn(
            "Most rows have under a billionth of the total weight, too little for the sums to resolve, "
            "so they are fitted only roughly. Cap the largest weights."
        )
    return binner, Features.of(binned), target._replace(weight=weight)


def _target_column(y: Any, table: Table) -> tuple[Any, str | None]:
    if y is None:
        raise InputError("A forest requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"y must hold a value for each row, not the name {y!r}. Pass the column itself.")
    name, y = _name_of(y), _as_column(y, "y")
    if len(y.shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected. It is used as one."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y[:, 0]
    if len(y) != table.n_rows:
        raise InputError(f"X has {counted(table.n_rows, 'row')}, but y has {len(y):,}.")
    if table.schema.named and any(column.name == name for column in table.schema.columns):
        warn(f"X has a column {name!r}, which is also the name of y. If it is the target, drop it from X.")
    return y, name


def _name_of(column: Any) -> str | None:
    name = next(iter(getattr(column, "columns", [getattr(column, "name", None)])), None)
    return name if isinstance(name, str) and name else None


def _as_column(column: Any, name: str) -> Any:
    """A Series as it is; anything else as an array of one column."""
    if hasattr(column, "dtype") and len(getattr(column, "shape", ())) == 1:
        return column
    try:
        array = np.asarray(column)
    except ValueError:
        raise InputError(f"{name} must have one value for each row.") from None
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have one value for each row, not the shape {array.shape}.")
    if array.dtype.kind in "US" and isinstance(column, list | tuple):
        # NumPy would spell a blank among texts as "nan".
        objects = np.array(column, dtype=object)
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    return array


def _cells(column: Any, subject: str) -> Cells:
    try:
        return column_cells(column)
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def _finite_numbers(column: Any, subject: str) -> np.ndarray:
    cells = _cells(column, subject)
    if isinstance(cells, Labels) and all(isinstance(label, bool) for label in cells.labels):
        cells = Quantities(np.array([*cells.labels, np.nan], np.float64)[cells.codes])
    try:
        values = as_quantities(cells, "number").astype(np.float64, copy=False)
    except InputError as error:
        raise InputError(f"{subject} must be numbers: {error}") from None
    _refuse_rows(np.isnan(values), f"{subject} is blank (NaN)", "Drop or fill those rows.")
    _refuse_rows(np.isinf(values), f"{subject} is infinite", "Drop or correct those rows.")
    return values


def _refuse_rows(is_bad: np.ndarray, fault: str, remedy: str) -> None:
    if count := int(np.count_nonzero(is_bad)):
        others = f" and {counted(count - 1, 'other row')}" if count > 1 else ""
        raise InputError(f"{fault} in row {is_bad.argmax():,} (from 0){others}. {remedy}")


def _row_numbers(given: Any, name: str, n_rows: int) -> np.ndarray:
    """A finite number for each row, from as many or from one."""
    column = _as_column(np.full(n_rows, given) if np.isscalar(given) else given, name)
    if column.shape != (n_rows,):
        raise InputError(f"X has {counted(n_rows, 'row')}, but {name} has the shape {column.shape}.")
    return _finite_numbers(column, name)


def _row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = _row_numbers(sample_weight, "sample_weight", n_rows)
    _refuse_rows(weight < 0, "sample_weight is negative", "Weights count repeats.")
    return weight


def _classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, in the type that they came in, and each row's place among them."""
    cells = _cells(y, "The target")
    if isinstance(cells, Labels):
        _refuse_rows(cells.codes < 0, "The target is blank", "Drop or fill those rows.")
    else:
        values = _finite_numbers(cells.values, "The target")
        if cells.kind == "number":
            remedy = "Use a regressor, or give the classes as whole numbers or text."
            _refuse_rows(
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
