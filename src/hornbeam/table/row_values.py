"""Arguments that hold one value for each row: targets, weights, exposures, groups and times.

Each has one reader here, whether it came as an array, as a column of a frame or as a column of a file.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError, errors_at, warn
from hornbeam.table.cells import Cells, Label, Labels, Quantities, column_cells, out_of_arrow
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes
from hornbeam.table.names import find_column
from hornbeam.table.quantities import as_quantities, common_mark_in, quantities_in_text
from hornbeam.table.sources import Source
from hornbeam.table.spelling import UNKNOWN

DROP_OR_FILL, DROP_OR_CORRECT = "Drop or fill those rows.", "Drop or correct those rows."
_OFTEN = (
    "is often {!r}, which gives no value, and ignoring that may bias the result. Replace such cells with a "
    "number, such as half of a detection limit."
)


@dataclass(frozen=True)
class RowValues:
    """An argument's cells, with what a refusal needs in order to name a bad one."""

    cells: Cells
    subject: str  # how a message names the argument, such as "sample_weight"
    name: str | None = None  # the name of its column, if it has one
    file: str | None = None  # the file that holds the column
    positions: np.ndarray | None = None  # each row's position in the user's table; None if none has moved

    def __len__(self) -> int:
        return len(self.cells[0])

    def take(self, rows: np.ndarray) -> Self:
        """The values of the rows at these positions. A refusal still gives a row's original number."""
        cells: Cells
        if isinstance(self.cells, Labels):
            cells = self.cells._replace(codes=self.cells.codes[rows])
        else:
            cells = self.cells._replace(values=self.cells.values[rows])
        return replace(self, cells=cells, positions=rows if self.positions is None else self.positions[rows])

    def refuse_rows(self, is_bad: np.ndarray, fault: str, remedy: str) -> None:
        """Raise `InputError` if any row is bad. `fault` follows the subject, as in "is negative"."""
        n_bad = int(np.count_nonzero(is_bad))
        if n_bad == 0:
            return
        row = int(is_bad.argmax() if self.positions is None else self.positions[is_bad.argmax()])
        others = counted(n_bad - 1, "other row")
        if self.file is None:
            place = f"row {row:,} (from 0)" if n_bad == 1 else f"row {row:,} (from 0) and {others}"
            raise InputError(f"{self.subject} {fault} in {place}. {remedy}")
        subject = _within_sentence(self.subject)
        fault = fault if n_bad == 1 else f"{fault}, as it is in {others}"
        raise InputError(
            f"{self.file}, data row {row + 1:,}, column {self.name!r}: {subject} {fault}. {remedy}"
        )

    def refusal(self, fault: str) -> InputError:
        """An error about the whole column. `fault` follows the subject, as in "must be numbers"."""
        place = "" if self.file is None else f"{self.file}, column {self.name!r}: "
        subject = self.subject if self.file is None else _within_sentence(self.subject)
        return InputError(f"{place}{subject} {fault}")


class Groups(NamedTuple):
    """Rows in groups, which are numbered from 0 in the order of their names."""

    codes: np.ndarray  # intp (rows,)
    names: tuple[Label | None, ...]  # A row whose group is blank is a group by itself, named None.


def row_values(given: Any, subject: str, source: Source) -> RowValues:
    """The values of a source's rows, from a column's name, or else as `given_values` takes them."""
    if not isinstance(given, str) or not (source.named or given in source.positions):
        return given_values(given, subject, source.n_rows)
    name = source.find(given)
    return RowValues(source.cells(name), subject, name, None if source.file is None else source.file.name)


def refuse_marked_outcome(source: Source, name: str) -> None:
    """Refuse an outcome in which the file's reader often met a cell such as ND (not detected) or <0.5.

    Such cells hide the most extreme values, so dropping their rows or taking their bounds biases the result.
    """
    if source.file and (mark := source.file.spellings.get(name, UNKNOWN).common_mark):
        raise InputError(
            f"{source.file.name}, column {name!r}: the outcome {_OFTEN.format(mark)} If they are just "
            "missing, name them with --blank. To take a bound as its number, give the column the type number "
            "with --type. In Python, read_table has these options."
        )


def refuse_marked_text(values: RowValues) -> None:
    """`refuse_marked_outcome`, for text that has not been read yet."""
    if mark := common_mark_in(values.cells):
        raise values.refusal(f"{_OFTEN.format(mark)} If they are just missing, blank them.")


def column_and_value(text: str, names: Sequence[str]) -> tuple[str, str | None]:
    """Split COLUMN or COLUMN=VALUE, either of which may hold an equals sign, and find the column."""
    if text not in names:
        for match in re.finditer("=", text):
            column, value = text[: match.start()].strip(), text[match.end() :].strip()
            if column in names or "=" not in value:
                return find_column(column, names), value
    return find_column(text, names), None


def given_values(given: Any, subject: str, n_rows: int) -> RowValues:
    """The values of some rows, from a Series, an array, a list, or one number that all the rows share."""
    if isinstance(given, str):
        raise InputError(
            f"{subject} must hold a value for each row, not the name {given!r}. Pass the column itself."
        )
    column = as_column(np.full(n_rows, given) if np.isscalar(given) else given, subject)
    if column.shape != (n_rows,):
        rows = counted(n_rows, "row")
        raise InputError(f"{subject} has the shape {column.shape}, but needs a value for each of the {rows}.")
    with errors_at(subject):
        return RowValues(column_cells(column), subject, name_of(given))


def warn_if_misaligned(**arguments: Any) -> None:
    """Warn if two pandas arguments have the same row labels in different orders. Rows match by position."""
    indexes = [
        (name, part.index)
        for name, given in arguments.items()
        for part in (given.values() if isinstance(given, Mapping) else [given])
        if hasattr(getattr(part, "index", None), "equals")
    ]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            subject = f"The columns of {name}" if name == first_name else f"{first_name} and {name}"
            warn(
                f"{subject} have the same index in different orders. Rows are matched by position, not by "
                "index: if the index is what pairs them, reorder one with .loc first."
            )
            return


def name_of(column: Any) -> str | None:
    """The name of a Series or of a frame's first column, if that name is text."""
    name = next(iter(getattr(column, "columns", [getattr(column, "name", None)])), None)
    return name if isinstance(name, str) and name else None


def as_column(column: Any, subject: str) -> Any:
    """A Series as it is, and anything else as an array of (rows,) or (rows, 1)."""
    with errors_at(subject):
        column = out_of_arrow(column)
    if hasattr(column, "dtype") and len(getattr(column, "shape", ())) == 1:
        return column
    try:
        array = np.asarray(column)
    except ValueError:
        raise InputError(f"{subject} must have one value for each row.") from None
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{subject} must have one value for each row, not the shape {array.shape}.")
    if array.dtype.kind in "US" and isinstance(column, list | tuple):
        # NumPy would spell a blank among texts as "nan".
        objects = np.array(column, dtype=object)
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    return array


def finite_numbers(values: RowValues) -> np.ndarray:
    """A float64 for each row. Booleans count as 0 and 1; blanks and infinities are refused."""
    refuse_marked_text(values)
    cells = values.cells
    if isinstance(cells, Labels) and all(isinstance(label, bool) for label in cells.labels):
        cells = Quantities(np.array([*cells.labels, np.nan], np.float64)[cells.codes])
    try:
        numbers = as_quantities(cells, "number").astype(np.float64, copy=False)
    except InputError as error:
        raise values.refusal(f"must be numbers: {error}") from None
    values.refuse_rows(np.isnan(numbers), "is blank (NaN)", DROP_OR_FILL)
    values.refuse_rows(np.isinf(numbers), "is infinite", DROP_OR_CORRECT)
    return numbers


def read_weights(values: RowValues) -> np.ndarray:
    """A finite weight of at least 0 for each row. At least one is positive."""
    weights = finite_numbers(values)
    values.refuse_rows(weights < 0, "is negative", "A weight of 0 leaves a row out.")
    if not weights.any():
        raise InputError("All weights are zero. At least one row must count.")
    return weights


def read_exposures(values: RowValues) -> np.ndarray:
    """A finite and positive exposure for each row."""
    exposures = finite_numbers(values)
    values.refuse_rows(exposures <= 0, "is not positive", DROP_OR_CORRECT)
    return exposures


def read_groups(values: RowValues) -> Groups:
    """Number the rows' groups. Any kind of value can name a group."""
    cells = as_labels(values.cells)
    names = sorted_levels(cells)
    codes = level_codes(cells, names).astype(np.intp) - 1
    is_blank = codes < 0
    n_blank = int(np.count_nonzero(is_blank))
    codes[is_blank] = len(names) + np.arange(n_blank)
    return Groups(codes, names + (None,) * n_blank)


def read_times(values: RowValues) -> np.ndarray:
    """A number for each row that rises with time, from numbers, dates, or text that spells either."""
    cells = quantities_in_text(values.cells) if isinstance(values.cells, Labels) else values.cells
    if cells is None:
        raise values.refusal("must be numbers or dates, and holds text.")
    values.refuse_rows(blank_rows(cells), "is blank", DROP_OR_FILL)
    return cells.values


def _within_sentence(subject: str) -> str:
    return f"the {subject.removeprefix('The ')}" if subject.startswith("The ") else subject
