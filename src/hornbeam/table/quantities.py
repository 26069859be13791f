"""Numbers, dates and times among the text of frames and arrays, read by the parsers of files."""

import re
from typing import NamedTuple, cast

import numpy as np

from hornbeam.errors import InputError
from hornbeam.table.labels import label_counts, looks_like_codes, looks_like_typos
from hornbeam.table.sources import SECONDS_PER_DAY, Cells, Kind, Label, Labels, Quantities
from hornbeam.table.words import BLANK_WORDS

_PADDED_WITH_ZEROS = re.compile(r"0\d+")
_MAX_CODES_IN_TEXT = 20
_GLANCED_LABELS = 30


class Spelling(NamedTuple):
    """How a column's text was written, so that a later cell is read alone as it was among many."""

    way: str = ""  # its decimal mark, or "day first" or "month first"
    unit: str = ""


class Stray(NamedTuple):
    """The first cell that is not a number, in a column that mostly is."""

    row: int
    text: str
    is_typo: bool


class _Parsed(NamedTuple):
    values: np.ndarray  # for each label; NaN for a blank
    is_stray: np.ndarray
    spelling: Spelling


def as_quantities(cells: Cells, kind: Kind, spelling: Spelling | None = None) -> np.ndarray:
    """The values of a column that must be of `kind`."""
    if isinstance(cells, Quantities):
        if cells.kind == kind or {cells.kind, kind} == {"date", "datetime"} or np.isnan(cells.values).all():
            return cells.values
        raise InputError(f"it holds {cells.kind}s, where {kind}s are expected.")
    parsed = _parse(cells.labels, kind, spelling)
    if (row := _first_row(cells, parsed.is_stray)) is not None:
        what = f"{kind} in {spelling.unit}" if spelling and spelling.unit else kind
        raise InputError(f"row {row} (from 0) has {cells.labels[cells.codes[row]]!r}, which is not a {what}.")
    return np.append(parsed.values, np.nan)[cells.codes]


def quantities_in_text(cells: Labels) -> Quantities | None:
    found = examine_text(cells)
    return found[0] if isinstance(found, tuple) and not isinstance(found, Stray) else None


def examine_text(cells: Labels) -> tuple[Quantities, Spelling] | Stray | None:
    """What every label spells, unless they look like codes; or else the stray among numbers."""
    texts = [str(label).strip() for label in cells.labels if not _is_blank(label)]
    if not any(character.isdigit() for text in texts[:_GLANCED_LABELS] for character in text):
        return None
    from hornbeam.table.parsers import kinds_spelled  # Plain text and numbers need no polars.

    counts = label_counts(cells) * np.array([not _is_blank(label) for label in cells.labels], np.bool_)
    usual = np.searchsorted(counts.cumsum(), np.linspace(0.5, counts.sum() - 0.5, _GLANCED_LABELS))
    kinds = kinds_spelled(str(cells.labels[index]) for index in usual.clip(max=len(counts) - 1))
    for kind in (cast(Kind, each) for each in kinds if each != "boolean"):
        values, is_stray, spelling = _parse(cells.labels, kind, None)
        if (row := _first_row(cells, is_stray)) is None:
            if kind == "number" and _are_codes(texts):
                return None
            is_date = (
                kind == "datetime" and not np.nansum(values % SECONDS_PER_DAY) and ":" not in "".join(texts)
            )
            return Quantities(np.append(values, np.nan)[cells.codes], "date" if is_date else kind), spelling
        if kind == "number" and (n_numbers := counts[~is_stray].sum()) > (n_strays := counts[is_stray].sum()):
            is_typo = looks_like_typos(n_strays, n_numbers, int(np.count_nonzero(counts[~is_stray])))
            return Stray(row, str(cells.labels[cells.codes[row]]), is_typo)
    return None


def _parse(labels: list[Label], kind: Kind, known: Spelling | None) -> _Parsed:
    """A cell that reads in two ways is a stray, unless the column, its `known` spelling or custom decides."""
    import polars as pl

    from hornbeam.table.readings import Readings

    cells = [label.strip() if isinstance(label, str) and not _is_blank(label) else None for label in labels]
    readings = Readings.of(kind, texts := pl.Series(cells, dtype=pl.String), is_stated=known is not None)
    way = readings.evidence() or (known.way if known and known.way in readings.values else None)
    values = readings.values[way or readings.usual_way() or readings.values.columns[0]]
    is_stray = values.is_null() | (readings.is_unclear() & (not (way or readings.usual_way())))
    is_stray |= known is None and readings.may_have_year_first()
    unit = known.unit if known else ""
    if (units := readings.units) is not None and units.count():
        if known is None and 2 * units.count() > texts.count():
            unit = str(units.drop_nulls().mode().sort()[0])
        is_stray |= units.fill_null(unit if known and unit != "%" else "") != unit
    numbers = values.to_physical().to_numpy() / {"number": 1, "time": 1e9}.get(kind, 1e6)
    strays = (is_stray & texts.is_not_null()).to_numpy().copy()
    for index, label in enumerate(labels):
        if not isinstance(label, str):
            numbers[index], strays[index] = label, kind != "number"
    return _Parsed(numbers, strays, Spelling(way or "", unit))


def _are_codes(texts: list[str]) -> bool:
    """Whole numbers that are few, or padded with zeros, were made text on purpose."""
    few = len(texts) <= _MAX_CODES_IN_TEXT and all(text.lstrip("-").isalnum() for text in texts)
    n_padded = sum(bool(_PADDED_WITH_ZEROS.fullmatch(text)) for text in texts)
    return few or looks_like_codes(n_padded, len(texts), len(set(map(len, texts))))


def _first_row(cells: Labels, marked: np.ndarray) -> int | None:
    rows = np.append(marked, False)[cells.codes] if marked.any() else marked
    return int(rows.argmax()) if rows.any() else None


def _is_blank(label: Label) -> bool:
    return isinstance(label, str) and label.strip().lower() in BLANK_WORDS
