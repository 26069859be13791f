"""Keep the label of a class of one or two rows out of a model file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import warn
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.posterior.model_file.contents import SavedModel
from hornbeam.table.columns import MIN_ROWS


def without_labels(saved: SavedModel, places: Sequence[int]) -> SavedModel:
    """With neutral names for these classes, if their labels are text. Numbers are codes already."""
    family = saved.posterior.family
    if not places or not isinstance(family, ClassFamily) or not isinstance(family.classes[0], str):
        return saved
    labels = family.classes.tolist()
    unused = (name for number in range(1, 2 * len(labels) + 1) if (name := f"(rare {number})") not in labels)
    names = dict(zip((labels[place] for place in places), unused, strict=False))
    first, how_many = labels[places[0]], counted(len(names), "class", "classes")
    warn(
        f"The file withholds the label of {how_many} of under {MIN_ROWS} rows, "
        f"so {first!r} is saved as {names[first]!r}."
    )
    kind = object if family.classes.dtype == object else str
    family = replace(family, classes=np.array([names.get(label, label) for label in labels], kind))
    parameters = dict(saved.parameters)
    if isinstance(weights := parameters.get("class_weight"), Mapping):
        parameters["class_weight"] = {names.get(label, label): weight for label, weight in weights.items()}
    if isinstance(order := parameters.get("ordered"), list | tuple | np.ndarray):
        parameters["ordered"] = [names.get(label, label) for label in order]
    return saved._replace(posterior=replace(saved.posterior, family=family), parameters=parameters)
