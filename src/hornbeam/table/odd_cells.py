"""Cells that do not fit their column's kind: bounds, footnoted numbers, marks for "missing", and codes."""

import polars as pl

from hornbeam.display import counted
from hornbeam.table.origin import Origin, column_subject
from hornbeam.table.patterns import MAX_MARKS, PADDED_DECIMAL, QUALIFIER
from hornbeam.table.readings import Readings, read_as

_SLIP_SHARE = 0.02
_MAX_NUMBERED_LEVELS = 25  # as of chromosomes or playing cards, some of which have letters
_MIN_DIGITS_OF_CODE = 4
_BOUND = r"^[<>≤≥]|\+$"


def without_qualifiers(name: str, readings: Readings, origin: Origin, *, is_stated: bool) -> Readings:
    """Read <0.5, 80+ and 12.3* as their numbers, and a stray 3,5 among decimal points as 3.5."""
    texts, is_odd, best = readings.texts, readings.unread(), readings.best()
    if readings.kind != "number" or not (is_stated or best.drop_nulls().n_unique() > 1):
        return readings
    bare = texts.zip_with(~is_odd, texts.str.replace_all(QUALIFIER, ""))
    below, above = (bare.filter(texts.str.contains(sign)) for sign in ("^[<≤]", "^[>≥]"))
    if not is_stated and below.is_in(above.implode()).any():  # <50 and >50 are two classes.
        return readings
    mended = read_as("number", bare, is_stated=is_stated)
    if not is_stated and not mended.is_ambiguous().any() and mended.unread().any():
        either = mended.values.select(pl.coalesce(pl.all())).to_series()
        if _are_few(either.count() - mended.best().count(), either.count()):
            mended = mended._replace(values=mended.values.with_columns(either.alias(mended.best().name)))
    is_mended = is_odd & ~mended.unread()
    if is_mended.any():
        value = mended.best()[is_mended.arg_true()[0]]
        remedy = "." if is_stated else origin.remedy("odd cells", name)
        origin.notice(f"{_cells(name, texts, is_mended, origin, f'is read as {value:.12g}')}{remedy}")
    return mended._replace(texts=mended.texts.zip_with(~mended.unread(), texts))


def notice_padding(name: str, texts: pl.Series, origin: Origin) -> None:
    """01.11 may be a code of a classification, or an instrument's padded number."""
    if (is_padded := texts.str.contains(PADDED_DECIMAL).fill_null(False)).any():
        cells = _cells(name, texts, is_padded, origin, "is read as a number, though it may be a code")
        origin.notice(f"{cells}{origin.remedy('odd cells', name)}")


def are_blanks(readings: Readings) -> bool:
    """Whether the unread cells are slips, or marks for a missing value. If not, they are levels or codes."""
    odd, values = readings.texts.filter(readings.unread()), readings.best().drop_nulls()
    is_word = ~odd.str.contains("[1-9]")
    if readings.kind == "boolean" or (values.n_unique() < 2 and len(values) < 10):
        return False
    are_levels = False
    if readings.kind == "number" and (values == values.floor()).all():
        lengths = readings.texts.filter(~readings.unread()).drop_nulls().str.len_bytes()
        is_longer = odd.filter(~is_word).str.len_bytes() > lengths[0]
        if lengths.n_unique() == 1 and lengths[0] >= _MIN_DIGITS_OF_CODE and is_longer.any():
            return False
        is_sign = odd.n_unique() == 1 and not odd.str.contains(r"\w").any()  # No level is called # or *.
        are_levels = not is_sign and values.n_unique() <= min(_MAX_NUMBERED_LEVELS, len(values) / 2)
    # A slip is not made twice, so a repeated 1bis among 1, 2 and 3 is a level.
    is_level = are_levels and (odd.n_unique() > 1 or (len(odd) > 1 and not is_word.all()))
    if _are_few(len(odd), len(values)) and not is_level:
        return True
    n_marks, n_slips = odd.filter(is_word).n_unique(), len(odd) - int(is_word.sum())
    return (
        not are_levels and n_marks <= min(MAX_MARKS, values.n_unique() - 1) and _are_few(n_slips, len(values))
    )


def common_mark(given: Readings, mended: Readings) -> str | None:
    """The commonest cell that hides its value, as ND and <0.5 do, if such cells are too many to be slips.

    The last step of a short scale, as in 1, 2, 3+, is a value like the others.
    """
    is_hidden, values = mended.unread(), mended.best().drop_nulls()
    if values.n_unique() > _MAX_NUMBERED_LEVELS:
        is_hidden |= given.unread() & given.texts.str.contains(_BOUND).fill_null(False)
    hidden = given.texts.filter(is_hidden)
    return None if _are_few(len(hidden), len(values)) else str(hidden.mode().sort()[0])


def blanked(name: str, readings: Readings, origin: Origin) -> Readings:
    """Make blanks of the cells that no notation reads. One that another notation reads is refused later."""
    is_odd = readings.unread() & readings.values.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if is_odd.any():
        cells = _cells(name, readings.texts, is_odd, origin, f"is no {_noun(readings)}, so it is a blank")
        origin.notice(f"{cells}{origin.remedy('odd cells', name)}")
    units = None if readings.units is None else readings.units.set(is_odd, None)
    return readings._replace(texts=readings.texts.set(is_odd, None), units=units)


def notice_text(name: str, readings: Readings, origin: Origin) -> None:
    """Say why a column is text, unless it has hardly any different values of another kind."""
    is_odd, values = readings.unread(), readings.best().drop_nulls()
    if len(values) > is_odd.sum() or values.n_unique() > MAX_MARKS:
        row = is_odd.arg_true()[0]
        origin.notice(
            f"{column_subject(name)} holds {_noun(readings)}s, but {origin.row_name(row)} has "
            f"{readings.texts[row][:60]!r}, so it is read as text{origin.remedy('text', name)}"
        )


def _are_few(n_odd: int, n_values: int) -> bool:
    return n_odd <= max(1, _SLIP_SHARE * n_values)


def _noun(readings: Readings) -> str:
    return "date" if readings.is_calendar else readings.kind


def _cells(name: str, texts: pl.Series, chosen: pl.Series, origin: Origin, reading: str) -> str:
    """The start of a notice, which says how the first of the chosen cells is read, and counts the others."""
    row, n_others = chosen.arg_true()[0], int(chosen.sum()) - 1
    others = f" (likewise {counted(n_others, 'other cell')})" if n_others else ""
    return f"{column_subject(name)}: {texts[row][:60]!r} in {origin.row_name(row)} {reading}{others}"
