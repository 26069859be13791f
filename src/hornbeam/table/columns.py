"""Typed columns: learn what each column of a table is, and read later tables the same way."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self, get_args

import numpy as np

from hornbeam.errors import InputError, suggest, warn
from hornbeam.table.cells import (
    EPOCH,
    Cells,
    Kind,
    Label,
    Labels,
    Quantities,
    column_cells,
    numbers_as_labels,
)
from hornbeam.table.frames import is_stored_index
from hornbeam.table.labels import LevelMatcher, blank_rows, used_levels
from hornbeam.table.patterns import DATE_NAME
from hornbeam.table.quantities import (
    FetchLabels,
    as_quantities,
    compact_dates,
    inferred_cells,
    may_spell_values,
    parse_text,
    text_levels,
)
from hornbeam.table.sources import Source, open_source, record_or
from hornbeam.table.spelling import Spellings, spellings_from_json, spellings_to_json
from hornbeam.table.stored import Fetch
from hornbeam.table.words import TEXT_BLANKS

MAX_LEVELS = 65_535
_MAX_CODES_IN_TEXT = 20
MIN_ROWS = 3  # Every level and bin that a model keeps has this many rows, so that none gives a row away.

_MIN_IDENTIFIERS = 20
_IDENTIFIER_DISTINCT_SHARE = 0.95
_FREE_TEXT_SHARE = 0.5  # A column is free text if this share of its rows are in rare levels.
_MIN_RARE_ROWS = 10  # for a notice of that
_BAND = re.compile(r"\W?\d{1,4}(\.\d+)?\s*(-|\u2013|to|,)\s*\d{1,4}(\.\d+)?\W?( years)?")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|pid)$|^id[\W_]|^row.?id$)|[a-z](Id|ID)$")
# These names are as often a measurement's, so a counter's values must also fill most of their range.
_COUNTER_NAME = re.compile(
    r"(?i:(^|[\W_])key$|^(index|idx|row|row.?(no|number|names?)|no\.?|#|)$|^unnamed(: 0|_1)$)"
)
_MAX_RANGE_PER_ROW = 2
# Whole numbers that repeat under such a name, or an identifier's, stand for things and not for amounts.
_THINGS = "user|movie|customer|client|store|shop|patient|subject|site|dept"
_NUMBERED = "item|product|person|school|account|cust|emp|employee|household"  # Alone, these may be amounts.
_CODE_NAME = re.compile(
    rf"(?i:(^|[\W_])(code|key|sku|zip|zipcode|postcode|fips)$|^({_THINGS})$"
    rf"|^({_THINGS}|{_NUMBERED})[\W_]?(id|no|nr|nbr|number)$)|[a-z](Code|Key)$|^[Ii]d[A-Z][a-z]"
)
# A code or a zip describes a row. These names say whose row it is.
_SUBJECT_NAME = re.compile(
    rf"(?i:^({_THINGS})$|^({_THINGS}|{_NUMBERED})[\W_]?(id|no|nr|nbr|number|code|key)$)"
)
# A name with one of these words is of a time, a grade or an amount, whose order matters, and is no code's.
_ORDERED_WORDS = re.compile(
    r"(^|_)(date|time|hour|day|week|month|quarter|season|year|period|wave|rating|grade|level|rank"
    r"|price|age|n|num|count|of|length|avg|mean|total)(id|key|code)?(_|$)"
)
_WORDS_OF_FREE_TEXT = 3
_FREE_TEXT_REMEDY = "To use its words, turn them into numbers first, as with scikit-learn's TfidfVectorizer."


@dataclass(frozen=True)
class Column:
    """One column's name and kind. A category's `levels` are sorted; a boolean's are False and True."""

    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()

    @cached_property
    def matcher(self) -> LevelMatcher:
        return LevelMatcher(self.levels)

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
    """What a model remembers of the table that it was fitted on."""

    columns: tuple[Column, ...]  # those in use
    input_names: tuple[str, ...]  # of all the columns that were given, including those left out
    named: bool  # False for an array, whose columns are called x0, x1, ...
    spellings: Spellings = field(default_factory=dict, hash=False)  # of the columns that came as text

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
        return {
            "columns": [{"name": c.name, "kind": c.kind, "levels": list(c.levels)} for c in self.columns],
            "input_names": list(self.input_names),
            "named": self.named,
            "spellings": spellings_to_json(self.spellings),
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Anything else is refused."""
        try:
            columns = tuple(Column(c["name"], c["kind"], tuple(c["levels"])) for c in stored["columns"])
            spellings = spellings_from_json(stored["spellings"])
            schema = cls(columns, tuple(stored["input_names"]), bool(stored["named"]), spellings)
            names = set(schema.input_names)
            valid = all(isinstance(name, str) for name in names) and all(
                column.name in names
                and column.kind in get_args(Kind)
                and len(column.levels) <= MAX_LEVELS
                and all(isinstance(level, Label) for level in column.levels)
                for column in columns
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            valid = False
        if not valid:
            raise InputError("The stored description of the columns is damaged.")
        return schema


class Table:
    """Rows seen through a schema. Each column is converted when asked for, so the table is never copied."""

    def __init__(
        self, schema: Schema, source: Source, positions: list[int], parsed: Mapping[str, Fetch] | None = None
    ) -> None:
        """`parsed` has the columns that were text and are now typed. If None, they are read when needed."""
        self.schema = schema
        self.n_rows, self.is_stored = source.n_rows, source.is_stored
        self._source = source
        self._positions = positions
        self._parsed = parsed
        self._limits: Mapping[int, float] = {}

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
        if self.schema.columns[index].kind == "category":
            return values
        return values.astype(np.float64, copy=False)

    def blanks(self, column: int | str) -> np.ndarray:
        """Which rows are blank. An unseen level is not, although its code is a blank's."""
        index = self._index(column)
        if self.schema.columns[index].kind == "category":
            return blank_rows(self.cells(index), TEXT_BLANKS.difference(self.schema.columns[index].levels))
        return np.isnan(self.uncopied_values(index))

    def uncopied_values(self, index: int) -> np.ndarray:
        """As `values`, but numbers keep the dtype that they came in."""
        column = self.schema.columns[index]
        if column.kind == "category" and not column.levels:
            return np.zeros(self.n_rows, dtype=np.int32)
        cells = self.cells(index)
        try:
            if column.kind == "category":
                return column.matcher.codes(cells if isinstance(cells, Labels) else as_labels(cells))
            values = as_quantities(cells, column.kind)
        except InputError as error:
            raise InputError(f"Column {column.name!r}: {error}") from None
        return np.where(values < self._limits[index], values, np.nan) if index in self._limits else values

    def blank_from(self, index: int, limit: float) -> "Table":
        """Make blanks of an ordered column's values from `limit` up."""
        table = Table(self.schema, self._source, self._positions, self._parsed)
        table._limits = {**self._limits, index: limit}
        return table

    @property
    def names(self) -> list[str]:
        return list(self._indices)

    def without(self, names: Collection[str]) -> "Table":
        """The table's other columns."""
        kept = [index for index, column in enumerate(self.schema.columns) if column.name not in names]
        schema = replace(self.schema, columns=tuple(self.schema.columns[index] for index in kept))
        table = Table(schema, self._source, [self._positions[index] for index in kept], self._parsed)
        table._limits = {new: self._limits[old] for new, old in enumerate(kept) if old in self._limits}
        return table

    def without_rare_levels(self, copies: np.ndarray | None, in_bands: np.ndarray | None = None) -> "Table":
        """Make blanks of the levels with under `MIN_ROWS` rows. `copies` are frequency weights, or None.

        `in_bands` takes their place for a column of ranges, such as "30-34", whose levels name nobody.
        """
        columns = list(self.schema.columns)
        for index, column in enumerate(columns):
            if column.kind == "category":
                own = in_bands if in_bands is not None and _are_bands(column.levels) else copies
                counts = np.bincount(self.values(index), own, len(column.levels) + 1)[1:]
                columns[index] = replace(column, levels=tuple(compress(column.levels, counts >= MIN_ROWS)))
                is_rare = (counts > 0) & (counts < MIN_ROWS)
                is_mostly_rare = counts[is_rare].sum() >= _FREE_TEXT_SHARE * counts.sum()
                if is_mostly_rare and counts[is_rare].sum() >= _MIN_RARE_ROWS:
                    remedy = f" It is free text. {_FREE_TEXT_REMEDY}" if _is_free_text(column.levels) else ""
                    warn(
                        f"Column {column.name!r} has {is_rare.sum():,} values that occur only "
                        f"once or twice; they count as blanks.{remedy}"
                    )
        return Table(
            replace(self.schema, columns=tuple(columns)), self._source, self._positions, self._parsed
        )

    def is_interleaved(self, index: int) -> bool:
        """Whether the column is a view of numbers that lie between those of other columns."""
        return self._source.is_row_major and self.schema.columns[index].kind == "number"

    def _index(self, column: int | str) -> int:
        return self._indices[column] if isinstance(column, str) else column

    def cells(self, index: int) -> Cells:
        """A column as it came, with any text parsed. Its rare and unseen levels keep their names."""
        column = self.schema.columns[index]
        if self._parsed is not None and column.name in self._parsed:
            return column_cells(self._parsed[column.name]())
        cells = self._source.cells(self._positions[index])
        if column.kind == "category" or isinstance(cells, Quantities):
            return cells
        if not cells.labels:  # A record's None needs no parsing.
            return Quantities(np.full(self.n_rows, np.nan), column.kind)
        self._parsed = self._parse_text()
        return column_cells(self._parsed[column.name]())

    def _parse_text(self) -> Mapping[str, Fetch]:
        """Read all the quantities that came as text. One column may show how the others are written."""
        texts, kinds, notices = {}, {}, list[str]()
        for column, position in zip(self.schema.columns, self._positions, strict=True):
            if column.kind != "category" and getattr(self._source.cells(position), "labels", None):
                texts[column.name], kinds[column.name] = partial(self._source.cells, position), column.kind
        parsed, _ = parse_text(texts, kinds, notices, fitted=self.schema.spellings, keep=self._source.keep)
        for notice in notices:
            warn(notice)
        return parsed


def learn_table(
    data: Any, *, categorical_features: Any = None, exclude: Collection[str] = (), mean_copies: float = 1.0
) -> Table:
    """Learn the schema of an array, a list, a frame or an open table, and warn of what was assumed.

    `categorical_features` holds names, positions or a mask; those columns are never left out, and keep
    their levels. Columns in `exclude` are never looked at. Where weights count copies of the rows,
    `mean_copies` is their mean: a value that stands for many cases is no identifier.
    """
    source = open_source(data)
    _check_shape(source)
    categorical, skipped = source.select(categorical_features), source.select(exclude)
    learnt: dict[str, Column | None] = {}
    texts: dict[str, FetchLabels] = {}
    notices: list[str] = []
    learner = _ColumnLearner(notices, max(mean_copies, 1.0))
    for position, name in enumerate(source.names):
        if name in skipped:
            continue
        if is_stored_index(name):
            notices.append(f"Column {name!r} is left out: it is an index that pandas stored.")
            continue
        cells = as_labels(source.cells(position)) if name in categorical else source.cells(position)
        if source.is_inferred or isinstance(cells, Quantities) or cells.declared:
            learnt[name] = learner.typed(name, cells, _is_float_on_purpose(source, name))
        elif may_spell_values(cells) and not _are_text_on_purpose(cells):
            texts[name] = partial(source.cells, position)  # These are read together, below.
        else:
            learnt[name] = learner.text(name, cells)

    parsed, spellings = parse_text(texts, {}, notices, keep=source.keep)
    for name, fetch_labels in texts.items():
        if name not in parsed:
            learnt[name] = learner.text(name, fetch_labels())
            continue
        learnt[name] = column = learner.typed(name, column_cells(parsed[name]()))
        if column is not None and column.kind != "category":
            remedy = "; make it categorical if they are codes" if column.kind == "number" else ""
            notices.append(f"Column {name!r} holds text that is read as {column.kind}s{remedy}.")

    columns = tuple(column for name in source.names if (column := learnt.get(name)) is not None)
    if not columns:
        raise InputError(" ".join(["No column is left to learn from.", *notices]))
    for notice in notices:
        warn(notice)
    if source.file is not None:
        spellings = {**source.file.spellings, **spellings}
    schema = Schema(columns, source.names, source.named, spellings)
    return Table(schema, source, [source.position(column.name) for column in columns], parsed)


def describe_missing(missing: list[str], spare: Iterable[str], owner: str) -> str:
    """The refusal for absent columns. `spare` holds the names that are present and not needed."""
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
    """Any cells as categories. Dates and times become their text."""
    if isinstance(cells, Labels):
        return Labels(cells.codes, cells.labels, declared=True)
    labels = numbers_as_labels(cells.values)
    if cells.kind == "number":
        return labels
    column = Column("", cells.kind)
    return labels._replace(labels=[str(column.to_python(float(seconds))) for seconds in labels.labels])


@dataclass(frozen=True)
class _ColumnLearner:
    """Makes each column of a table from its cells, or None where it is left out."""

    notices: list[str]
    mean_copies: float = 1.0

    def typed(self, name: str, cells: Cells, is_float: bool = False) -> Column | None:
        if isinstance(cells, Labels):
            return self._category(name, used_levels(cells), is_declared=cells.declared)
        if np.isnan(cells.values[0]) and np.isnan(cells.values).all():
            return Column(name, "category")  # Nothing says what it is, so later it may hold anything.
        if cells.kind == "number" and DATE_NAME.search(name) and compact_dates(cells.values) is not None:
            return Column(name, "date")
        is_named = is_named_as_identifier(name)
        if cells.kind == "number" and is_named and not is_float and _are_integers(cells.values):
            return self._named_integers(name, cells)
        return Column(name, cells.kind)

    def text(self, name: str, cells: Labels) -> Column | None:
        return self._category(name, text_levels(name, cells, self.notices), is_declared=False)

    def _named_integers(self, name: str, cells: Quantities) -> Column | None:
        """Integers may be a real measurement, so they are an identifier or codes only if the name says so."""
        values = cells.values[~np.isnan(cells.values)]
        n_distinct, is_id = len(np.unique(values)), bool(_IDENTIFIER_NAME.search(name))
        is_code = (is_id or _CODE_NAME.search(name)) and not _ORDERED_WORDS.search(_in_snake_case(name))
        if self._hardly_repeat(n_distinct, len(values)):
            is_dense = int(values.max()) - int(values.min()) < _MAX_RANGE_PER_ROW * len(values)
            if is_id or (is_dense and _COUNTER_NAME.search(name)):
                self.notices.append(f"Column {name!r} is left out: it looks like an identifier.")
                return None
        elif is_code and 2 < n_distinct < len(values) * self.mean_copies:
            self.notices.append(
                f"Column {name!r} is named as an identifier and its values repeat, so it is a category. "
                "If they are amounts, rename it."
            )
            return self._category(name, used_levels(as_labels(cells)), is_declared=True)
        return Column(name, "number")

    def _category(self, name: str, counts: Counter[Label], *, is_declared: bool) -> Column | None:
        if not is_declared and self._hardly_repeat(len(counts), counts.total()):
            cause = "its values hardly repeat, as an identifier's."
            if _is_free_text(counts):
                cause = f"it is free text. {_FREE_TEXT_REMEDY}"
            self.notices.append(f"Column {name!r} is left out: {cause}")
            return None
        levels = sorted(counts, key=_level_order)
        if len(levels) > MAX_LEVELS:
            self.notices.append(f"Column {name!r} has {len(levels):,} levels; the rarest count as blanks.")
            commonest = sorted(levels, key=lambda level: -counts[level])[:MAX_LEVELS]
            levels = sorted(commonest, key=_level_order)
        return Column(name, "category", tuple(levels))

    def _hardly_repeat(self, n_distinct: int, n_rows: int) -> bool:
        return n_distinct >= max(_MIN_IDENTIFIERS, _IDENTIFIER_DISTINCT_SHARE * n_rows * self.mean_copies)


def _in_snake_case(name: str) -> str:
    return re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_float_on_purpose(source: Source, name: str) -> bool:
    """Whether a column with an identifier's name is of floats, in a frame whose integers can be blank."""
    return is_named_as_identifier(name) and str(getattr(source.column(name), "dtype", "")).startswith("Float")


def _are_integers(values: np.ndarray) -> bool:
    """Integers with blanks among them arrive as floats."""
    if values.dtype.kind in "iu":
        return True
    is_blank = np.isnan(values)
    return bool(is_blank.any() and np.all(is_blank | (np.isfinite(values) & (values == np.floor(values)))))


def _is_free_text(levels: Collection[Label]) -> bool:
    return 2 * sum(len(str(level).split()) >= _WORDS_OF_FREE_TEXT for level in levels) > len(levels)


def _are_bands(levels: Collection[Label]) -> bool:
    """Whether the levels are ranges of numbers, but for the two open ends, such as "under 5" and "85+"."""
    n_others = sum(not _BAND.fullmatch(str(level)) for level in levels)
    return n_others <= 2 and 2 * n_others <= len(levels)


def _are_text_on_purpose(cells: Labels) -> bool:
    """Whether a frame holds a few whole numbers as text. That is how people mark codes: `astype(str)`."""
    texts = [str(label).strip() for label in used_levels(cells) if label not in TEXT_BLANKS]
    return len(texts) <= _MAX_CODES_IN_TEXT and all(text.removeprefix("-").isdecimal() for text in texts)


def _level_order(level: Label) -> tuple[bool, Label]:
    """A sort key that puts numbers and booleans before text."""
    return isinstance(level, str), level


def sorted_levels(cells: Labels) -> tuple[Label, ...]:
    return tuple(sorted(used_levels(cells), key=_level_order))


def is_identifier(name: str, cells: Cells) -> bool:
    """Whether `learn_table` would leave the column out."""
    return _ColumnLearner([]).typed(name, inferred_cells(name, cells, notices=[])) is None


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name) or _COUNTER_NAME.search(name) or _CODE_NAME.search(name))


def is_named_as_subject(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name) or _SUBJECT_NAME.search(name))
