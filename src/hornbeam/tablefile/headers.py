"""Find the header among a table's first rows, and the rows of units or labels below it.

A *figure* is a cell that looks like a number, a date or a time.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise, takewhile

from hornbeam.table.names import loose_name
from hornbeam.table.patterns import is_unit
from hornbeam.table.words import BLANK_WORDS

Row = tuple[str | None, ...]

_MIN_SHARE_OF_FIGURES = 0.9
_MAX_FIGURE_LENGTH = 50
_MIN_MARKS_ON_PER_SCALE = 8
_MAX_ROWS_OF_METADATA = 6
_YEARS = range(1801, 2200)
_FIGURE = re.compile(r"[-+(\u2212]?[$€£¥]? ?[.,]?\d[\d.,' \xa0\u202f/:-]*([eE][-+]?\d+)? ?[%€)]?")
_DATE = re.compile(r"[0-9]+[-/][0-9]")
_NO_ANSWER = re.compile(r"(?i)unknown|refused|declined|pending|tb[acd]|(no|not|don.?t) .*")


def is_figure(cell: str | None) -> bool:
    return cell is not None and len(cell) < _MAX_FIGURE_LENGTH and _FIGURE.fullmatch(cell) is not None


def is_blank(cell: str | None) -> bool:
    return cell is None or cell.lower() in BLANK_WORDS


def _names_found(row: Row, expected: Collection[str]) -> int:
    """How many of the expected names the row holds."""
    return len({loose_name(cell) for cell in row if cell} & set(map(loose_name, expected)))


def find_header(rows: list[Row], lines: list[int], expected: Collection[str]) -> int:
    """The header's position among the rows.

    It is the first row with most of the expected names, or else a row of words over columns of figures, or
    else the first row that is mostly filled.
    """
    if expected:
        for at, row in enumerate(rows):
            if _names_found(row, expected) > len(expected) / 2:
                return at
    filled = [len(row) - row.count(None) for row in rows]
    # One overlong row must not make the header look like a title.
    width = max((n for n, count in Counter(filled).items() if n > 1 and count > 1), default=max(filled))
    is_comment = [(row[0] or "").startswith(("# ", "```")) for row in rows]
    has_figures = (2 * sum(map(is_figure, row)) >= min(width, 3) for row in rows)
    first_with_figures = next((at for at, has in enumerate(has_figures) if has), 0)
    distinct = [_n_distinct(row) for row in rows[:first_with_figures]]
    for at, row in enumerate(rows[:-1]):
        # A header may repeat a name, unless a row just below it does better.
        needed = min(width, max(distinct[at : at + 3], default=width))
        is_whole = (
            filled[at] >= width and _n_distinct(row) >= max(needed, min(width, 2)) and not is_comment[at]
        )
        below = rows[max(at + 1, first_with_figures) :]
        if is_whole and not any(map(is_figure, row)) and any(_columns_of_figures(below)):
            return at  # The rows before this one were partial, were comments or were set apart.
        if is_whole and lines[at + 1] == lines[at] + 1:
            break
    for at, row in enumerate(rows):
        heads_an_index = width == 2 and row[0] is None
        if filled[at] >= width or (not is_comment[at] and (filled[at] * 2 > width or heads_an_index)):
            return at
    return 0


def _columns_of_figures(rows: list[Row]) -> Iterator[bool]:
    """For each column, whether nearly all its cells are figures."""
    columns = ([cell for cell in column if not is_blank(cell)] for column in zip(*rows, strict=True))
    return (sum(map(is_figure, cells)) > _MIN_SHARE_OF_FIGURES * len(cells) for cells in columns)


def _n_distinct(row: Row) -> int:
    return len({cell for cell in row if not is_blank(cell)})


def is_data(row: Row, below: list[Row], expected: Collection[str]) -> bool:
    """Whether the row that was taken for the header is data.

    It is data if it has figures wherever the rows below do, unless those figures run as columns' names do:
    0, 1, 2; years; dates over numbers; or the marks of a scale.
    """
    if not any(map(is_figure, row)) or _names_found(row, expected):
        return False
    below = [each for each in below if any(map(is_figure, each))] or [row]
    columns = zip(row, zip(*below, strict=True), _columns_of_figures(below), strict=True)
    pairs = [(cell, set(others) - {None}) for cell, others, figures in columns if figures]
    if not pairs or not all(is_figure(cell) or is_blank(cell) for cell, _ in pairs):
        return False
    if len(below) > 1 and all(cell in others for cell, others in pairs):
        return True
    try:
        numbers = [float(cell) for cell, _ in pairs if cell]
    except ValueError:
        return not all(
            _DATE.match(cell or "") and not any(map(_DATE.match, others)) for cell, others in pairs
        )
    steps = [b - a for a, b in pairwise(numbers)]
    rises = bool(steps) and min(steps) > 0
    years_below = all(
        len(other) == 4 and other[:2] in ("18", "19", "20") for _, others in pairs for other in others
    )
    are_years = (
        bool(steps) and (rises or max(steps) < 0) and all(n in _YEARS for n in numbers) and not years_below
    )
    counts_up = set(steps) == {1} and numbers[0] == 0
    return not (are_years or counts_up or (rises and len(numbers) >= _MIN_MARKS_ON_PER_SCALE))


def count_metadata(header: Row, below: list[Row]) -> int:
    """How many rows under the header hold units, labels or codes of the columns."""
    wordy = list(takewhile(lambda row: not any(map(is_figure, row)), below[:_MAX_ROWS_OF_METADATA]))
    if not wordy or not (data := below[len(wordy) :]) or sum(map(bool, data[0])) < 2:
        return 0
    figures = list(_columns_of_figures(data))
    dashes_mean_no_unit = not any("-" in row for row in data)

    def is_metadata(row: Row) -> bool:
        if set(row) - {None} == {"-"}:
            return dashes_mean_no_unit and any(cell and f for cell, f in zip(row, figures, strict=True))
        return _is_metadata(row, header, figures)

    return len(list(takewhile(is_metadata, wordy)))


def _is_metadata(row: Row, header: Row, figures: list[bool]) -> bool:
    """Whether a row of words under the header describes the columns.

    Words over figures could also be someone's unanswered questions, so there must be a further sign.
    """
    cells = [
        (cell, name, f)
        for cell, name, f in zip(row, header, figures, strict=True)
        if cell and not is_blank(cell)
    ]
    over_figures = [cell for cell, _, is_over in cells if is_over]
    if not over_figures or any(cell[0] == "#" or _NO_ANSWER.fullmatch(cell) for cell in over_figures):
        return False
    if any(name and len(name) > 1 and loose_name(name) == loose_name(cell) for cell, name, _ in cells):
        return True
    if all(
        cell[0] + cell[-1] in ("()", "[]", "{}") or (is_over and is_unit(cell)) for cell, _, is_over in cells
    ):
        return True
    is_set_off = row[0] is None and len(over_figures) == len(cells)
    are_phrases = all(len(cell.split()) > 2 or cell[-1] == "?" for cell in over_figures)
    return (
        is_set_off
        or (are_phrases and len(over_figures) == sum(figures))
        or (len(set(over_figures)) >= 3 and len(over_figures) == sum(figures))
    )


def stacked_names(header: Row, above: Row | None, below: Row | None) -> Row:
    """The columns' names. If the header leaves some empty or alike, it is joined with a neighbouring row."""

    def n_unclear(names: Row) -> int:
        return len(names) - len(set(names) - {None})

    def joined(upper: Row, lower: Row) -> Row:
        # A group's name stands over its first column only.
        groups: Iterator[str | None] = accumulate(upper, lambda group, cell: cell or group)
        parts = ((group if low else up, low) for group, up, low in zip(groups, upper, lower, strict=True))
        return tuple(" ".join(dict.fromkeys(filter(None, pair))) or None for pair in parts)

    candidates = [header]
    if below:
        candidates.append(joined(header, below))
    if above:
        candidates.append(joined(above, header))
    return min(candidates, key=n_unclear)
