"""Reading the option `monotone`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import is_real
from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.inspection.sampled_rows import features_of, find_model_column


def constrained(training: Training, monotone: Any) -> Training:
    """The training rows with a direction for each feature."""
    binner, directions = training.binner, np.zeros(training.n_columns, np.int8)
    features = training.features
    for name, direction in _by_column(monotone, len(binner.schema.input_names)).items():
        if not is_real(direction) or direction not in (-1, 0, 1):
            raise InputError(f"monotone[{name!r}] must be 1 for rising or -1 for falling, not {direction!r}.")
        if direction:
            whole, *parts = features_of(binner, find_model_column(binner, name))
            column = binner.features[whole].column
            if column.kind == "category" and not all(isinstance(level, bool) for level in column.levels):
                raise InputError(
                    f"Column {column.name!r} holds categories, so it cannot be monotone. Give it as numbers."
                )
            directions[whole] = direction
            if parts:  # A date's month and weekday are cyclic, so they cannot be monotone, and are dropped.
                features = features._replace(codes=features.codes.copy())
                features.codes[parts] = 1
                features = features.with_row_major_copy(features.by_row.size > 0)
    return replace(training, features=features, directions=directions if directions.any() else None)


def _by_column(monotone: Any, n_columns: int) -> Mapping[Any, Any]:
    if monotone is None or isinstance(monotone, Mapping):
        return monotone or {}
    if not isinstance(monotone, list | tuple | np.ndarray):
        raise InputError(f'monotone must be a dict such as {{"area": 1, "age": -1}}, not {monotone!r}.')
    if len(monotone) != n_columns:
        raise InputError(f"monotone lists {len(monotone)} directions for {counted(n_columns, 'column')}.")
    return dict(enumerate(monotone))
