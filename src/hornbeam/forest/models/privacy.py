"""Keep the label of a class of one or two rows out of model files and reports."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.forest.posterior.model_file.contents import SavedModel

STAND_IN = re.compile(r"\(rare \d+\)")


def stand_ins(classes: np.ndarray | None, rare_places: Sequence[int]) -> dict[str, str]:
    """A neutral name for the label of each rare class, if the labels are text. Numbers are codes already."""
    if classes is None or not isinstance(classes[0], str):
        return {}
    labels = classes.tolist()
    unused = (name for number in range(1, 2 * len(labels) + 1) if (name := f"(rare {number})") not in labels)
    return dict(zip((labels[place] for place in rare_places), unused, strict=False))


def relabelled(saved: SavedModel, names: Mapping[str, str]) -> SavedModel:
    """The model with other names for some of its classes, in its family and in its options."""
    if not names:
        return saved
    family: Any = saved.posterior.family
    labels = [names.get(label, label) for label in family.classes.tolist()]
    family = replace(family, classes=np.array(labels, object if family.classes.dtype == object else str))
    parameters = dict(saved.parameters)
    if isinstance(weights := parameters.get("class_weight"), Mapping):
        parameters["class_weight"] = {names.get(label, label): weight for label, weight in weights.items()}
    if isinstance(order := parameters.get("ordered"), list | tuple | np.ndarray):
        parameters["ordered"] = [names.get(label, label) for label in order]
    if parameters.get("positive") is not None and family.positive is not None:
        parameters["positive"] = labels[family.positive]
    posterior = replace(saved.posterior, family=family).with_sorted_classes()
    return saved._replace(posterior=posterior, parameters=parameters)
