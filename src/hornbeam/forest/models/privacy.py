"""Keep the names of classes and groups of one or two rows out of model files and reports."""

import datetime as dt
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hornbeam.display import counted
from hornbeam.forest.fitting.api import Fit
from hornbeam.forest.posterior.model_file.contents import SavedModel
from hornbeam.forest.posterior.terms import GROUPS
from hornbeam.table.cells import Label
from hornbeam.table.columns import MIN_ROWS

_CODE = re.compile(r"-?\d{1,3}(\.0)?|True|False")
_QUOTED_APOSTROPHE = "'\"'\"'"  # as a shell line has it
_FIRST_NUMBER, _FIRST_YEAR = -999_001, 1700  # of the stand-ins


@dataclass(frozen=True)
class Withheld:
    """What a fitted model knows, and a file of it must not tell."""

    labels: Mapping[Any, Any] = field(default_factory=dict)  # each very rare class's stand-in
    groups: frozenset[Label | None] = frozenset()  # A group's intercept would give its few rows away.
    target_name: str | None = None  # in place of an effect's "COLUMN = VALUE", whose value is so rare

    @classmethod
    def of(cls, fit: Fit, target_column: str | None) -> Self:
        training, posterior, groups = fit.training, fit.posterior, frozenset[Label | None]()
        if training.groups is not None and posterior.intercepts is not None:
            sizes = training.count_cases(training.groups, len(training.group_names))
            groups = frozenset(itertools.compress(training.group_names, sizes < MIN_ROWS))
            groups = groups.intersection(posterior.intercepts.levels)
        labels = fit.attributes.get("outcome_classes_") or ()
        labels = list(labels) if posterior.classes is None else posterior.classes.tolist()
        if not labels:
            return cls(groups=groups)
        is_rare = training.count_cases(training.target.y, len(labels)) < MIN_ROWS
        if posterior.target_name != target_column and is_rare[1]:
            value = str(posterior.target_name).removeprefix(f"{target_column} = ")
            if not is_code(value):
                stand_in = next(stand_ins_like(value))
                return cls({value: stand_in}, groups, f"{target_column} = {stand_in}")
        rare = itertools.compress(labels, is_rare)
        named = (label for label in rare if isinstance(label, str) or not is_code(label))
        unused = (each for each in stand_ins_like(labels[0]) if each not in labels)
        return cls(dict(zip(named, unused, strict=False)), groups)

    def notices(self) -> Iterator[str]:
        """What `save` tells the user, who knows these names already."""
        if self.labels:
            label, stand_in = next(iter(self.labels.items()))
            classes = f"{counted(len(self.labels), 'class', 'classes')} of under {MIN_ROWS} rows"
            yield f"The file withholds the label of {classes}, so {label!r} is saved as {stand_in!r}."
        if self.groups:
            yield (
                f"The file withholds {counted(len(self.groups), 'group')} of under {MIN_ROWS} rows, since an "
                "intercept would give those rows away. The loaded model predicts them as new groups."
            )

    def relabelled(self, saved: SavedModel) -> SavedModel:
        """The model with the stand-ins in place of the labels, wherever it holds one."""
        if not self.labels:
            return saved
        posterior, parameters, attributes = saved.posterior, dict(saved.parameters), dict(saved.attributes)
        if posterior.classes is None:
            attributes["outcome_classes_"] = tuple(self._renamed(attributes["outcome_classes_"]))
            attributes["named_columns_"] = {}  # They may name the class too.
            posterior = replace(posterior, target_name=self.target_name or posterior.target_name)
            return saved._replace(posterior=posterior, attributes=attributes)
        family: Any = posterior.family
        labels, dtype = self._renamed(family.classes.tolist()), family.classes.dtype
        # A stand-in may not fit the length of the text, or the range of the numbers.
        family = replace(family, classes=np.array(labels, dtype if dtype.kind in "OmM" else None))
        if isinstance(weights := parameters.get("class_weight"), Mapping):
            parameters["class_weight"] = dict(
                zip(self._renamed(list(weights)), weights.values(), strict=True)
            )
        if isinstance(order := parameters.get("ordered"), list | tuple | np.ndarray):
            parameters["ordered"] = self._renamed(list(order))
        if parameters.get("positive") is not None and family.positive is not None:
            parameters["positive"] = labels[family.positive]
        posterior = replace(posterior, family=family).with_sorted_classes()
        return saved._replace(posterior=posterior, parameters=parameters)

    def without_groups(self, saved: SavedModel) -> SavedModel:
        intercepts = saved.posterior.intercepts
        if not self.groups or intercepts is None:
            return saved
        is_kept = np.array([level not in self.groups for level in intercepts.levels])
        levels = tuple(itertools.compress(intercepts.levels, is_kept))
        kept = replace(intercepts, levels=levels, effects=intercepts.effects[is_kept])
        terms, held_out = {**saved.posterior.terms, GROUPS: kept}, saved.posterior.held_out
        if held_out is not None and not levels:
            held_out = replace(held_out, known_groups=None)
        return saved._replace(posterior=replace(saved.posterior, terms=terms, held_out=held_out))

    def command(self, text: str) -> str:
        """A report's command or code, with the stand-ins wherever it names such a class."""
        for label, stand_in in self.labels.items():
            spellings = "|".join(map(re.escape, {str(label), str(label).replace("'", _QUOTED_APOSTROPHE)}))
            text = re.sub(rf"(?i)(?<![\w.-])({spellings})(?![\w.-])", str(stand_in), text)
        return text

    def _renamed(self, labels: Sequence[Any]) -> list[Any]:
        return [self.labels.get(label, label) for label in labels]


def withheld_notes(labels: Sequence[Any]) -> list[str]:
    """What a summary says of the stand-ins among a model's classes."""
    stand_ins = set(itertools.islice(stand_ins_like(labels[0]), len(labels))) if len(labels) else set()
    if not (n_rare := len(stand_ins.intersection(labels))):
        return []
    classes = f"{counted(n_rare, 'class', 'classes')} of under {MIN_ROWS} rows"
    return [f"Model files and summaries withhold the label of {classes}."]


def is_code(label: Any) -> bool:
    """Whether the label is a grade or a short code, which names nobody."""
    return _CODE.fullmatch(str(label)) is not None


def stand_ins_like(example: Any) -> Iterator[Any]:
    """Labels of the example's type, so that they sort among its like, which no table would hold."""
    for number in itertools.count():
        if isinstance(example, str | bytes):
            text = f"(rare {number + 1})"
            yield text if isinstance(example, str) else text.encode()
        elif isinstance(example, dt.datetime):
            yield dt.datetime(_FIRST_YEAR, 1, 1, tzinfo=example.tzinfo) + dt.timedelta(number)
        elif isinstance(example, dt.date):
            yield dt.date(_FIRST_YEAR, 1, 1) + dt.timedelta(number)
        elif isinstance(example, dt.time):
            yield dt.time(microsecond=number + 1)
        else:
            yield (type(example) if isinstance(example, dt.timedelta) else int)(_FIRST_NUMBER - number)
