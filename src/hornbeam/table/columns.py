"""Typed columns: learn what each column of a table is, and read later tables the same way."""

import datetime as dt
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, get_args

import numpy as np

from hornbeam.errors import InputError, suggest, warn
from hornbeam.table.labels import blank_rows, level_codes, used_levels
from hornbeam.table.quantities import Spelling, Stray, as_quantities, examine_text
from hornbeam.table.sources import (
    EPOCH,
    Cells,
    Kind,
    Label,
    Labels,
    Quantities,
    Source,
    numbers_as_labels,
    open_source,
    record_or,
)

MAX_LEVELS = 65_535
MIN_ROWS = 3  # in any level or bin that a model keeps, so that it gives away no single row

_MIN_IDENTIFIERS = 20
_IDENTIFIER_DISTINCT_SHARE = 0.95
_FREE_TEXT_SHARE = 0.5  # of rows, in rare levels
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|pid)$|^id[\W_]|^row.?id$)|[a-z](Id|ID)$")
# These name measurements as often, so the values must also fill most of their range.
_COUNTER_NAME = re.compile(
    r"(?i:(^|[\W_])key$|^(index|idx|row|row.?(no|number|names?)|no\.?|#|)$|^unnamed(: 0|_1)$)"
)
_MAX_RANGE_PER_ROW = 2


@dataclass(frozen=True)
class Column:
    """One column's name and kind. A category's `levels` are sorted; a boolean's are False and True."""

    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    spelling: Spelling = field(default_factory=Spelling)  # if it came as text

    def to_python(self, value: float) -> Any:
        """What one entry of `Table.values` stands for: a level, number, date, time or duration; or None."""
        if self.kind == "category":
            return self.levels[int(value) - 1] if value else None
        if np.isnan(value):
            return None
        if self.kind == "number":
            return float(value)
        elapsed = dt.timedelta(seconds=float(value))
        if self.kind == "duration":
            return elapsed
        moment = EPOCH + elapsed
        return {"date": moment.date(), "time": moment.time()}.get(self.kind, moment)


@dataclass(frozen=True)
class Schema:
    """The columns in use, and the names of all that were given, those left out too."""

    columns: tuple[Column, ...]
    input_names: tuple[str, ...]
    named: bool  # False for an array, whose columns are called x0, x1, ...

    @property
    def feature_names_in(self) -> np.ndarray | None:
        """scikit-learn's `feature_names_in_`: None for an array, or a frame with numbered columns."""
        numbered = self.input_names == tuple(map(str, range(len(self.input_names))))
        return np.array(self.input_names, dtype=object) if self.named and not numbered else None

    def read(self, data: Any, *, owner: str = "the model") -> "Table":
        """Find these columns in `data`: by name between frames, else by position. `owner` is for messages."""
        source = open_source(record_or(data, self.input_names))
        if self.named and source.named:
            missing = [column.name for column in self.columns if column.name not in source.positions]
            if missing:
                raise InputError(describe_missing(missing, set(source.names) - set(self.input_names), owner))
            return Table(self, source, [source.position(column.name) for column in self.columns])
        if len(source.names) != len(self.input_names):
            raise InputError(
                f"X has {len(source.names)} features, but {owner} is expecting "
                f"{len(self.input_names)} features as input."
            )
        if self.feature_names_in is not None:
            warn(f"X has no column names, so its columns are taken in the order that {owner} was fitted on.")
        positions = {name: position for position, name in enumerate(self.input_names)}
        return Table(self, source, [positions[column.name] for column in self.columns])

    def to_json(self) -> dict[str, Any]:
        columns = [
            {"name": c.name, "kind": c.kind, "levels": list(c.levels)}
            | ({"spelling": list(c.spelling)} if any(c.spelling) else {})
            for c in self.columns
        ]
        return {"columns": columns, "input_names": list(self.input_names), "named": self.named}

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Anything else is refused."""
        try:
            columns = tuple(
                Column(c["name"], c["kind"], tuple(c["levels"]), Spelling(*map(str, c.get("spelling", ()))))
                for c in stored["columns"]
            )
            schema = cls(columns, tuple(stored["input_names"]), bool(stored["named"]))
            names = set(schema.input_names)
            valid = all(isinstance(name, str) for name in names) and all(
                column.name in names
                and column.kind in get_args(Kind)
                and len(column.levels) <= MAX_LEVELS
                and all(isinstance(level, Label) for level in column.levels)
                for column in columns
            )
        except (KeyError, TypeError, AttributeError):
            valid = False
        if not valid:
            raise InputError("The stored description of the columns is damaged.")
        return schema


class Table:
    """Rows seen through a schema. Each column is converted when asked for, so the table is never copied."""

    def __init__(self, schema: Schema, source: Source, positions: list[int]) -> None:
        self.schema = schema
        self.n_rows, self.is_stored = source.n_rows, source.is_stored
        self._source = source
        self._positions = positions

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.schema.columns)}

    def values(self, column: int | str) -> np.ndarray:
        """One of `schema.columns`, by index or name. Never write to the result: it may be the user's array.

        A category gives int32 codes: 0 for a blank or an unseen level, k + 1 for `levels[k]`. Other kinds
        give float64 with NaN for a blank: the number, or seconds (since 1970, for dates and datetimes).
        """
        index = self._index(column)
        values = self.uncopied_values(index)
        return (
            values if self.schema.columns[index].kind == "category" else values.astype(np.float64, copy=False)
        )

    def blanks(self, column: int | str) -> np.ndarray:
        """Which rows are blank. An unseen level is not, although its code is a blank's."""
        index = self._index(column)
        if self.schema.columns[index].kind == "category":
            return blank_rows(self._source.cells(self._positions[index]))
        return np.isnan(self.uncopied_values(index))

    def uncopied_values(self, index: int) -> np.ndarray:
        """As `values`, but numbers keep the dtype that they came in."""
        column = self.schema.columns[index]
        if column.kind == "category" and not column.levels:
            return np.zeros(self.n_rows, dtype=np.int32)
        cells = self._source.cells(self._positions[index])
        try:
            if column.kind == "category":
                return level_codes(as_labels(cells), column.levels)
            return as_quantities(cells, column.kind, column.spelling)
        except InputError as error:
            raise InputError(f"Column {column.name!r}: {error}") from None

    def without_rare_levels(self, copies: np.ndarray | None) -> "Table":
        """Levels of under `MIN_ROWS` rows become blanks. A row counts as so many `copies`, by default 1."""
        columns = list(self.schema.columns)
        for index, column in enumerate(columns):
            if column.kind == "category":
                counts = np.bincount(self.values(index), copies, len(column.levels) + 1)[1:]
                columns[index] = replace(column, levels=tuple(compress(column.levels, counts >= MIN_ROWS)))
                if counts[counts < MIN_ROWS].sum() >= max(_MIN_IDENTIFIERS, _FREE_TEXT_SHARE * counts.sum()):
                    warn(
                        f"Column {column.name!r} has {np.sum(counts < MIN_ROWS):,} values that occur only "
                        "once or twice; they count as blanks."
                    )
        return Table(replace(self.schema, columns=tuple(columns)), self._source, self._positions)

    def is_interleaved(self, index: int) -> bool:
        """Whether the column is a view of numbers that lie between those of other columns."""
        return self._source.is_row_major and self.schema.columns[index].kind == "number"

    def _index(self, column: int | str) -> int:
        return self._indices[column] if isinstance(column, str) else column


def learn_table(data: Any, *, categorical_features: Any = None, exclude: Collection[str] = ()) -> Table:
    """Learn the schema of an array, list or frame, and warn of what was assumed or left out.

    `categorical_features` holds names, positions or a mask; those columns are never left out, and keep
    their levels. Columns in `exclude` are never looked at.
    """
    source = open_source(data)
    _check_shape(source)
    categorical = source.select(categorical_features)
    skipped = source.select(exclude)
    columns, positions, notices = [], [], list[str]()
    for position, name in enumerate(source.names):
        if name in skipped:
            continue
        cells = as_labels(source.cells(position)) if name in categorical else source.cells(position)
        column = _learn_column(name, cells, notices)
        if column is not None:
            columns.append(column)
            positions.append(position)
    if not columns:
        raise InputError(" ".join(["No column is left to learn from.", *notices]))
    for notice in notices:
        warn(notice)
    return Table(Schema(tuple(columns), source.names, source.named), source, positions)


def describe_missing(missing: list[str], spare: Iterable[str], owner: str) -> str:
    """The refusal for absent columns. `spare` are the names present that are not needed."""
    others = f" ({len(missing) - 1} more are missing too)" if len(missing) > 1 else ""
    near = suggest(missing[0], sorted(spare))
    hint = f" {near}" if near.startswith("Did") else ""
    return f"There is no column {missing[0]!r}, which {owner} needs{others}.{hint}"


def _check_shape(source: Source) -> None:
    shape = (source.n_rows, len(source.names))
    for size, unit in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise InputError(f"The table has 0 {unit} (shape={shape}) while a minimum of 1 is required.")
    for name in source.names:
        source.position(name)  # which refuses a repeated name


def as_labels(cells: Cells) -> Labels:
    if isinstance(cells, Labels):
        return Labels(cells.codes, cells.labels, declared=True)
    labels = numbers_as_labels(cells.values)
    if cells.kind == "number":
        return labels
    column = Column("", cells.kind)
    return labels._replace(labels=[str(column.to_python(float(seconds))) for seconds in labels.labels])


def _learn_column(name: str, cells: Cells, notices: list[str]) -> Column | None:
    """None for an identifier."""
    spelling = Spelling()
    if isinstance(cells, Labels) and not cells.declared:
        cells, spelling = _reconsider_text(name, cells, notices)
    if isinstance(cells, Quantities):
        if np.isnan(cells.values[0]) and np.isnan(cells.values).all():
            return Column(name, "category")  # Nothing says what it is, so later it may hold anything.
        if cells.kind == "number" and _is_numeric_identifier(name, cells.values):
            notices.append(f"Column {name!r} is left out: it looks like an identifier.")
            return None
        return Column(name, cells.kind, spelling=spelling)
    counts = used_levels(cells)
    if not cells.declared and len(counts) >= max(
        _MIN_IDENTIFIERS, _IDENTIFIER_DISTINCT_SHARE * counts.total()
    ):
        notices.append(f"Column {name!r} is left out: its values hardly repeat, as an identifier's.")
        return None
    levels = sorted(counts, key=_level_order)
    if len(levels) > MAX_LEVELS:
        notices.append(f"Column {name!r} has {len(levels):,} levels; the rarest count as blanks.")
        levels = sorted(sorted(levels, key=lambda level: -counts[level])[:MAX_LEVELS], key=_level_order)
    return Column(name, "category", tuple(levels))


def _level_order(level: Label) -> tuple[bool, Label]:
    return isinstance(level, str), level


def sorted_levels(cells: Labels) -> tuple[Label, ...]:
    return tuple(sorted(used_levels(cells), key=_level_order))


def _reconsider_text(name: str, cells: Labels, notices: list[str]) -> tuple[Cells, Spelling]:
    """Text that spells numbers or dates becomes them. Numbers with a typo among them are refused."""
    found = examine_text(cells)
    if isinstance(found, Stray):
        stray = f"Column {name!r} holds mostly numbers, but row {found.row} (from 0) has {found.text!r}"
        if found.is_typo:
            raise InputError(f"{stray}. Correct or blank it, or make the column categorical.")
        notices.append(f"{stray}, so it is read as categories.")
    elif found is not None:
        notices.append(f"Column {name!r} holds text that is read as {found[0].kind}s.")
        return found
    return cells, Spelling()


def is_identifier(name: str, cells: Cells) -> bool:
    return _learn_column(name, cells, []) is None


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name) or _COUNTER_NAME.search(name))


def _is_numeric_identifier(name: str, values: np.ndarray) -> bool:
    """Distinct integers may be a real measurement, so the name must say that they are not."""
    if len(values) < _MIN_IDENTIFIERS or values.dtype.kind not in "iu" or not is_named_as_identifier(name):
        return False
    is_dense = int(values.max()) - int(values.min()) < _MAX_RANGE_PER_ROW * len(values)
    is_distinct = len(np.unique(values)) >= _IDENTIFIER_DISTINCT_SHARE * len(values)
    return is_distinct and (is_dense or bool(_IDENTIFIER_NAME.search(name)))
