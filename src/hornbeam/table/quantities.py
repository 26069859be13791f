"""Text in frames and arrays, given to the type inference that files use."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.errors import InputError, warn
from hornbeam.table.cells import MAX_TEXTS_IN_PYTHON, Cells, Kind, Label, Labels, Quantities, column_cells
from hornbeam.table.labels import blank_words, notice_near_duplicates, tidy_label, used_levels
from hornbeam.table.origin import Origin
from hornbeam.table.patterns import glance_step, prevailing_kinds
from hornbeam.table.spelling import UNKNOWN, Spellings
from hornbeam.table.stored import Fetch, Keep, held
from hornbeam.table.words import PADDING

if TYPE_CHECKING:
    import polars as pl

FetchLabels = Callable[[], Any]  # gives a column's `Labels`


def may_spell_values(cells: Labels) -> bool:
    """Whether type inference could find more than text in a column. This test needs no polars."""
    is_filled = [not isinstance(label, str) or label.strip(PADDING) != "" for label in cells.labels]
    if not any(is_filled):
        return False
    codes = cells.codes
    if codes.min() < 0 or not all(is_filled):
        codes = codes[np.array([*is_filled, False])[codes]]
    glanced = codes[:: glance_step(len(codes))].tolist()
    texts = (str(cells.labels[code]).strip(PADDING) for code in glanced)
    return prevailing_kinds(texts) != []


def parse_text(
    columns: Mapping[str, FetchLabels],
    kinds: Mapping[str, str],
    notices: list[str],
    *,
    fitted: Spellings | None = None,
    keep: Keep = held,
) -> tuple[dict[str, Fetch], Spellings]:
    """Infer the types of columns of labels. Returns those that are more than text, and their spellings."""
    if not columns:
        return {}, {}
    from hornbeam.table.inference import TypeInference

    origin = _LabelsOrigin(columns, kinds, notices)
    inference = TypeInference(origin, fitted)
    typed = inference.read({name: origin.texts_of(name) for name in columns}, kinds, keep=keep)
    return {
        name: column.fetch for name, column in typed.items() if column.kind != "text"
    }, inference.spellings


def text_levels(name: str, cells: Labels, notices: list[str]) -> Counter[Label]:
    """How often each level occurs in a column that stays text. Blanks are as in a file."""
    counts, origin = used_levels(cells), Origin(notices)
    levels = list(map(str, counts))
    blanks = blank_words(name, levels, origin)
    notice_near_duplicates(name, levels, counts.total(), origin)
    for word in blanks:
        del counts[word]
    return counts


def inferred_cells(name: str, cells: Cells, notices: list[str] | None = None) -> Cells:
    """One column by itself, read as it would be in a file. Without `notices`, they are warnings."""
    if isinstance(cells, Quantities) or cells.declared:
        return cells
    if may_spell_values(cells) and (parsed := _parse_column(name, cells, {}, notices)) is not None:
        return parsed
    blanks = blank_words(name, list(map(str, used_levels(cells))), Origin())
    is_blank = np.array([tidy_label(label) in blanks for label in cells.labels] + [True])
    return cells._replace(codes=np.where(is_blank[cells.codes], -1, cells.codes))


def common_mark_in(cells: Cells) -> str | None:
    """`Spelling.common_mark` of a column of plain text."""
    if isinstance(cells, Quantities) or cells.declared or not may_spell_values(cells):
        return None
    return parse_text({"": lambda: cells}, {}, [])[1].get("", UNKNOWN).common_mark


def quantities_in_text(cells: Labels) -> Quantities | None:
    """The numbers, dates or times that a column's labels spell, or None if they spell none."""
    found = inferred_cells("", cells._replace(declared=False))
    return found if isinstance(found, Quantities) else None


def as_quantities(cells: Cells, kind: Kind) -> np.ndarray:
    """The values of a column that must be of `kind`. A refusal does not name the column."""
    found = _parse_column("", cells, {"": kind}) if isinstance(cells, Labels) else cells
    assert isinstance(found, Quantities)
    if found.kind == kind or {found.kind, kind} == {"date", "datetime"} or np.isnan(found.values).all():
        return found.values
    if (found.kind, kind) == ("number", "date") and (dates := compact_dates(found.values)) is not None:
        return dates
    raise InputError(f"it holds {found.kind}s, where {kind}s are expected.")


def compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240131 as seconds since 1970, with NaN for a blank. None unless all are dates."""
    known = numbers[is_known := ~np.isnan(numbers)]
    if not (len(known) and known.min() > 1800_00_00 and known.max() < 2200_00_00) or np.any(known % 1):
        return None
    year, (month, day) = known.astype(np.int64) // 10_000, divmod(known.astype(np.int64) % 10_000, 100)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    if np.any((month < 1) | (month > 12) | (days.astype("datetime64[M]") != months)):
        return None
    seconds = np.full(len(numbers), np.nan)
    seconds[is_known] = days.astype("datetime64[s]").astype(np.int64)
    return seconds


def _parse_column(
    name: str, cells: Labels, kinds: Mapping[str, str], notices: list[str] | None = None
) -> Cells | None:
    found = [] if notices is None else notices
    parsed, _ = parse_text({name: lambda: cells}, kinds, found)
    if notices is None:
        for notice in found:
            warn(notice)
    return column_cells(parsed[name]()) if parsed else None


class _LabelsOrigin(Origin):
    """Gives columns of labels as a file's reader would give them: as trimmed text."""

    def __init__(
        self, columns: Mapping[str, FetchLabels], kinds: Mapping[str, str], notices: list[str]
    ) -> None:
        super().__init__(notices)
        self._columns, self._kinds = columns, kinds

    def texts_of(self, name: str) -> Fetch:
        def fetch() -> "pl.Series":
            cells = self._columns[name]()
            labels = cells.labels
            if self._kinds.get(name) == "number":
                labels = [int(label) if isinstance(label, bool) else label for label in labels]
            return _by_row(cells, [str(label).strip(PADDING) or None for label in labels], str)

        return fetch

    def typed_numbers(self, column: str) -> "pl.Series | None":
        cells = self._columns[column]()
        is_number = [isinstance(label, float) for label in cells.labels]
        return _by_row(cells, is_number, bool).fill_null(False) if any(is_number) else None


def _by_row(cells: Labels, by_label: list[Any], dtype: Any) -> "pl.Series":
    """A Series that holds each row's entry of `by_label`, or null for a blank."""
    import polars as pl

    entries = [*by_label, None]  # The code -1 takes the last.
    if len(cells.codes) <= MAX_TEXTS_IN_PYTHON:
        return pl.Series("cells", [entries[code] for code in cells.codes.tolist()], dtype)
    return pl.Series("cells", entries, dtype).gather(cells.codes)
