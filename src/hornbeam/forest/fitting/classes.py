"""A classifier's training rows, and the families that may fit them."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.errors import InputError
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.ordinal import Ordinal
from hornbeam.forest.families.target import ClassTarget
from hornbeam.forest.fitting.constraints import constrained
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.specification import ClassifierSpec
from hornbeam.forest.fitting.targets import class_order, read_class_weights, read_classes, rows_with_value
from hornbeam.forest.fitting.training import Training, prepare_training

# An unordered fit has an f for each class. Past this many, its trials cost many times the whole ordinal fit.
_MAX_TRIED_UNORDERED = 20


def class_training(inputs: Inputs, spec: ClassifierSpec) -> tuple[Training, list[Family]]:
    """The training rows, and the families to try, with the likeliest first."""
    target, order = _read_target(inputs, spec)
    training = constrained(prepare_training(inputs, target, spec), spec.monotone)
    target, classes = training.target, target.classes
    if spec.class_weight is not None:
        counts = np.bincount(target.y, target.row_weights, len(classes))
        target = replace(target, class_weights=read_class_weights(spec.class_weight, classes, counts))

    kind = Bernoulli if len(classes) == 2 else Categorical
    families: list[Family] = [kind(classes, order, target.positive)]
    if target.is_ordered and target.class_weights is None:
        # An ordinal family cannot let a column favour both ends, so validation may prefer the other.
        others = families if len(classes) <= _MAX_TRIED_UNORDERED else []
        families = [Ordinal(classes, order, target.positive).suited_to(target), *others]
    if training.directions is not None:
        families = [family for family in families if family.n_outputs == 1]
        if not families:
            raise InputError("monotone needs two classes, or ordered ones without class_weight.")
    return replace(training, target=target), families


def _read_target(inputs: Inputs, spec: ClassifierSpec) -> tuple[ClassTarget, tuple[int, ...] | None]:
    """The target, with its classes as a `ClassFamily` has them in a fit; and their places from the lowest."""
    values, column = inputs.values["target"], inputs.target_column
    classes, y = read_classes(values, column, is_named="target" in inputs.named)
    labels: list[Any] = classes.tolist()
    order = class_order(spec.ordered, column, labels)
    places = [labels.index(label) for label in order or labels]
    from_lowest, positive = np.array(places), None
    if spec.positive is not None:
        positive = int(y[rows_with_value(values, spec.positive)[0].argmax()])
        if len(places) == 2:
            places = [1 - positive, positive]
    moved = np.argsort(places).astype(np.int32)
    target = ClassTarget(
        moved[y],
        classes=classes[places],
        is_ordered=order is not None and len(classes) > 2,
        positive=None if positive is None else int(moved[positive]),
    )
    return target, None if order is None else tuple(moved[from_lowest].tolist())
