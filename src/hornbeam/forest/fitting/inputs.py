"""The arguments of `fit`, gathered: the table, and a column or an array in each role."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError, warn
from hornbeam.files import FilePath, read_head
from hornbeam.table.cells import Cells, Labels
from hornbeam.table.columns import Table, as_labels, learn_table
from hornbeam.table.frequencies import weights_are_counts
from hornbeam.table.labels import blank_rows
from hornbeam.table.row_values import (
    RowValues,
    as_column,
    column_and_value,
    read_weights,
    refuse_marked_outcome,
    row_values,
    warn_if_misaligned,
)
from hornbeam.table.sources import Source, open_source
from hornbeam.tablefile.given import is_path, open_table
from hornbeam.tablefile.options import ReadOptions

NO_COLUMN = "(none)"  # a constant, which stands in where a trial has no other column

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SUBJECTS = {"target": "The target", "weight": "sample_weight"}
_COLUMN_SUBJECTS = {"weight": "The weight", "groups": "The group"}
# A row is dropped where a column that is named in one of these roles is blank.
_NEEDED_ROLES = ("target", "event", "treatment")


@dataclass(frozen=True)
class Inputs:
    """The rows that will be fitted, before their values are checked."""

    source: Source  # without the columns that were named in a role, but for the order
    table: Table  # the source's columns, with their types
    values: Mapping[
        str, RowValues
    ]  # by role: target, weight, groups, order, exposure, event, entry, treatment
    named: Mapping[str, str | None]  # the roles that name a column, with any VALUE of COLUMN=VALUE
    target_column: Any  # the target as a Series or an array, whose type the classes keep
    is_kept: np.ndarray  # bool: for each row of the user's table, whether it is among these
    has_counts: bool  # Its weights count cases. Otherwise they are relative.

    def name_of(self, role: str) -> str | None:
        return self.values[role].name if role in self.values else None


def open_training_table(
    X: Any, groups: Any, options: ReadOptions | None = None, exclude: Collection[str] = ()
) -> Source:
    """Open a frame, an array or a file. A file's groups are left as it has them, as they are for predicting.

    If their text were parsed, two names could become one, and none would match the text of a later file.
    """
    if is_path(X) and isinstance(groups, str) and not _is_parquet(X):
        options = options or ReadOptions(caller="python")
        options = replace(options, types={**options.types, groups: "category"})
    return open_table(X, options, exclude=exclude)


def gather_inputs(
    X: Any,
    y: Any,
    categorical_features: Any = None,
    *,
    target_name: str | None = None,
    weights: Any = "auto",
    is_effect: bool = False,
    **others: Any,
) -> Inputs:
    """Find the target and each of the `others` that is not None: an array, or the name of a column of X.

    An event, a treatment or an effect's outcome may be named as COLUMN=VALUE. `target_name` names an array.
    """
    source = open_training_table(X, others.get("groups"))
    if y is None:
        raise InputError("A forest requires y to be passed, but the target y is None.")
    warn_if_misaligned(X=X, y=y, **{_SUBJECTS.get(role, role): given for role, given in others.items()})
    values: dict[str, RowValues] = {}
    named: dict[str, str | None] = {}
    for role, given in {"target": y, **others}.items():
        if isinstance(given, str) and source.named:
            takes_value = role in ("event", "treatment") or (role == "target" and is_effect)
            name, named[role] = column_and_value(given, source.names) if takes_value else (given, None)
            values[role] = row_values(name, _COLUMN_SUBJECTS.get(role, f"The {role}"), source)
        elif given is not None:
            values[role] = row_values(given, _SUBJECTS.get(role, role), source)
    if "target" in named:
        refuse_marked_outcome(source, str(values["target"].name))
    if target_name is not None:
        values["target"] = replace(values["target"], name=target_name)
    if "groups" in named and source.is_inferred:
        values["groups"] = _with_whole_numbers(values["groups"])

    is_kept = _complete_rows({role: values[role] for role in _NEEDED_ROLES if role in named}, source.n_rows)
    if not is_kept.all():
        values = {role: own.take(np.flatnonzero(is_kept)) for role, own in values.items()}
        source = source.filter(is_kept)
    if "target" in named:
        y = source.column(str(values["target"].name))
    else:
        y = open_source({"y": as_column(y, "y")}).filter(is_kept).column("y")
    # The order stays a column, since seasons and levels change with it.
    source = source.without([values[role].name for role in named if role != "order"])
    if named and not source.names:
        if not is_effect:
            raise values["target"].refusal("has no other column to be predicted from.")
        source = open_source({NO_COLUMN: np.zeros(source.n_rows)})
    weight = read_weights(values["weight"]) if "weight" in values else None
    others_of_row = (own.cells for role, own in values.items() if role not in ("target", "weight"))
    columns = chain(map(source.cells, range(len(source.names))), others_of_row)
    has_counts = weights_are_counts(weights, weight, values["target"].cells[0], columns)
    mean_copies = weight.mean() if has_counts and weight is not None else 1.0
    table = _typed_columns(source, values, categorical_features, mean_copies)
    return Inputs(source, table, values, named, y, is_kept, has_counts)


def _typed_columns(
    source: Source, values: Mapping[str, RowValues], categorical_features: Any, mean_copies: float
) -> Table:
    """Learn the columns' types. One that was also passed as the groups, event or treatment is left out."""
    names = {role: own.name for role, own in values.items() if source.named and own.name in source.positions}
    repeated = [
        str(name)
        for role, name in names.items()
        if role in ("groups", "event", "treatment") and _say_the_same(source.cells(name), values[role].cells)
    ]
    table = learn_table(
        source, categorical_features=categorical_features, exclude=repeated, mean_copies=mean_copies
    )
    for role, argument in ("target", "y"), ("event", "event"):
        if any(column.name == names.get(role) for column in table.schema.columns):
            warn(
                f"X has a column {names[role]!r}, which is also the name of {argument}. "
                f"If it {'is' if role == 'target' else 'tells'} the {role}, drop it."
            )
    return table


def _say_the_same(one: Cells, other: Cells) -> bool:
    """Whether two columns differ at most in their labels. A derived Series may only have inherited a name."""
    codes = [as_labels(cells).codes.astype(np.int64) + 1 for cells in (one, other)]
    pairs = codes[0] * (codes[1].max() + 1) + codes[1]
    return len({len(np.unique(each)) for each in (*codes, pairs)}) == 1


def _is_parquet(path: FilePath) -> bool:
    return os.path.isdir(path) or (os.path.isfile(path) and read_head(path, 4) == b"PAR1")


def _complete_rows(needed: Mapping[str, RowValues], n_rows: int) -> np.ndarray:
    is_kept = np.ones(n_rows, bool)
    for role, values in needed.items():
        is_blank = blank_rows(values.cells)
        if is_blank[is_kept].all():
            raise values.refusal("has no values.")
        if n_blank := int(np.count_nonzero(is_blank & is_kept)):
            warn(f"Dropped {counted(n_blank, 'row')} where the {role} {values.name!r} is blank.")
            is_kept &= ~is_blank
    return is_kept


def _with_whole_numbers(groups: RowValues) -> RowValues:
    """Names that are all plain digits, such as 7 but not 007, become the numbers that a frame would hold."""
    if not isinstance(groups.cells, Labels):
        return groups
    texts = [str(label).strip() for label in groups.cells.labels]
    if not all(map(_WHOLE_NUMBER.fullmatch, texts)):
        return groups
    return replace(groups, cells=groups.cells._replace(labels=[int(text) for text in texts]))
