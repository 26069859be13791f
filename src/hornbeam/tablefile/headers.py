"""Find the header above a table's body, and the rows of units or labels between the two."""

import re
from collections.abc import Collection, Iterator
from itertools import accumulate, chain, pairwise, takewhile

from hornbeam.table.names import loose_name
from hornbeam.table.patterns import cell_type, is_figure, is_unit
from hornbeam.tablefile.body import MAX_COLUMNS_TYPED, Body, Row, n_filled
from hornbeam.tablefile.grids import Grid

_MIN_MARKS_OF_SCALE = 8
_MAX_ROWS_OF_METADATA = 20
_MAX_HEADER_ROWS = 3  # More rows of words than this are settings above a header.
_MAX_GAPS, _MAX_ROWS_AFTER_GAP = 200, 6  # in which a second table's header is looked for
_YEARS = range(1801, 2200)


def find_header(rows: list[Row], lines: list[int], body: Body, expected: Collection[str]) -> tuple[int, bool]:
    """The header's position among the rows and True, or else the first data row's position and False."""
    wanted = set(map(loose_name, expected))
    for at, row in enumerate(rows if wanted else []):
        if 2 * len(wanted.intersection(map(loose_name, filter(None, row)))) > len(wanted):
            return at, True
    is_wide = [body.is_wide(row) or (body.label(row) is None and body.width == 2) for row in rows]
    typical = (at for at, row in enumerate(rows) if body.holds(row) and not body.clashes(row))
    starts = (at for at in typical if 2 * sum(map(body.holds, rows[at : at + 6])) >= len(rows[at : at + 6]))
    first = next(starts, None) if body.types else None
    if first is None:  # No type tells the header from the data, so its width must.
        named = (at for at, row in enumerate(rows) if is_wide[at] and not _is_comment(row))
        return next(named, 0), True
    top = 0
    for start in chain([first], starts):
        ranks = {
            at: _rank(rows[at], body, rows[start : start + 60]) for at in range(top, start) if is_wide[at]
        }
        best = max(ranks.values(), default=(0,))
        is_whole = best[0] >= len(body.types)
        if top == 0 and not is_whole and _runs_as_names(rows[start], body, is_first=not best[0]):
            return start, True
        tied = [at for at, rank in ranks.items() if rank == best and (best[0] or not body.matches(rows[at]))]
        if tied and (is_whole or top == 0 or 2 * best[0] > len(body.types) + 1):
            # Of equally good rows the first has the names, unless a gap or a row of settings sets it apart.
            is_wordy = [
                is_wide[at] and not any(map(is_figure, rows[at][:MAX_COLUMNS_TYPED])) for at in range(start)
            ]
            at, is_stack = tied[-1], all(is_wordy[tied[-1] + 1 :])
            while at and lines[at - 1] == lines[at] - 1 and (is_wordy[at - 1] or not is_stack):
                at -= 1
            tied = [each for each in tied if each >= at]
            return tied[-1 if is_stack and len(tied) > _MAX_HEADER_ROWS else 0], True
        if 2 * start > len(rows):
            break
        top = start + 1  # Settings above a header can pass for data, so look further.
    return first, False


def find_later_header(grid: Grid, header: Row, body: Body) -> tuple[int, int] | None:
    """The position at which the first table's rows end, and the line of a second table's header; or None.

    That header follows a gap and any titles, has new words over all the figures, and has data below it.
    """
    if not (header and body.types):
        return None
    filled = grid.is_filled().arg_true()
    gaps = (grid.lines.gather(filled).diff() > 1).arg_true()
    if 2 * len(gaps) > len(filled):  # In a double-spaced file, a gap means nothing.
        return None
    for gap in gaps[:_MAX_GAPS]:
        rows = [(at, grid.cells.row(at)) for at in filled[gap : gap + _MAX_ROWS_AFTER_GAP]]
        wide = [(at, row) for at, row in rows if len(row) >= body.extent and body.is_wide(row)]
        if len(wide) < 2:
            continue
        (at, names), (_, below) = wide[:2]
        words = {j: names[j] for j in body.types if cell_type(names[j]) == "word"}
        if (
            words
            and not body.matches(names)
            and len(set(words.values())) == len(words) >= len(body.types) - 1
            and any(header[j : j + 1] != (word,) for j, word in words.items())
            and body.holds(below)
            and not body.clashes(below)
            and not _are_marks(grid, at, words, header)
        ):
            return filled[gap - 1] + 1, grid.lines[at]
    return None


def _are_marks(grid: Grid, at: int, words: dict[int, str | None], header: Row) -> bool:
    """Whether a row's words also stand in other rows of their columns, as marks for a missing value do."""
    if set(grid.cells.row(at)) & set(header) - {None}:
        return False
    return all((grid.cells.to_series(j) == word).sum() > 1 for j, word in words.items())


def spaced_names(rows: list[Row], fields: list[int], body: Body) -> Iterator[tuple[int, Row]]:
    """The lines right above data that have no separator, but all the names aligned with spaces."""
    for at, (row, below) in enumerate(pairwise(rows)):
        if (
            fields[at] == 1
            and "  " in (cell := row[0] or "")
            and body.matches(below)
            and not body.clashes(below)
        ):
            for names in re.split(" {2,}", cell), cell.split():
                if len(names) == body.extent and not _runs_as_names(below, body, is_first=True):
                    yield at, (*names, *row[body.extent :])


def _is_comment(row: Row) -> bool:
    return (row[0] or "").startswith(("# ", "```"))


def _rank(row: Row, body: Body, data: list[Row]) -> tuple[int, bool, int, bool, int]:
    """How well a row names the columns. Most telling is its number of different words over figures."""
    others = [each[:MAX_COLUMNS_TYPED] for each in body.rows if each is not row]
    names = {cell for cell in body.clashes(row) if not any(cell in each for each in others)}
    names.update(body.matches(row) if names and _runs_as_names(row, body, is_first=False) else [])
    pairs = (pair for each in data for pair in zip(row[:MAX_COLUMNS_TYPED], each, strict=False))
    is_unlike_data = not any(cell and cell == theirs for cell, theirs in pairs)
    return (
        len(names),
        is_unlike_data,
        -n_filled(row[body.extent :]),
        not _is_comment(row),
        n_filled(row[body.start + 1 :]),
    )


def _runs_as_names(row: Row, body: Body, *, is_first: bool) -> bool:
    """Whether a row's numbers are years or, if it `is_first`, run as 0, 1, 2 or as the marks of a scale."""
    below = [body.matches(each) for each in body.rows if each is not row]
    try:
        numbers = [float(cell) for cell in body.matches(row)]
    except ValueError:
        return False
    steps = [b - a for a, b in pairwise(numbers)]
    columns = ({each[j] for each in body.rows if each is not row} | {None} for j in body.types)
    if not steps or all(row[j] in cells for j, cells in zip(body.types, columns, strict=True)):
        return False
    if all(number in _YEARS for number in numbers):
        return not all(len(cell) == 4 and cell[:2] in ("18", "19", "20") for each in below for cell in each)
    is_scale = min(steps) > 0 and len(numbers) >= _MIN_MARKS_OF_SCALE
    return is_first and (is_scale or (set(steps) == {1} and numbers[0] == 0))


def count_metadata(header: Row, below: list[Row], body: Body) -> int:
    """How many rows under the header hold units, labels or codes of the columns.

    Words over figures could also be someone's unanswered questions, so there must be a further sign.
    """

    def may_describe(row: Row) -> bool:
        label = body.label(row)
        has_figures = body.matches(row) and not (body.start in body.types and cell_type(label) == "word")
        is_blank_period = is_figure(label) and n_filled(row) == 1  # a year before the series starts
        words = ((j, cell) for j, cell in enumerate(row) if cell_type(cell) == "word")
        return not (has_figures or is_blank_period) and not any(
            cell == each[j] for j, cell in words for each in data
        )

    data = body.rows
    count, words = 0, set[str]()
    for at, row in enumerate(takewhile(may_describe, below[:_MAX_ROWS_OF_METADATA]) if data else []):
        clashes = body.clashes(row)
        words.update(clashes)
        pairs = [(header[j], cell) for j, cell in enumerate(row) if cell and j in body.types]
        signs = (
            any(is_unit(word) or word[0] + word[-1] in ("()", "[]", "{}") for word in clashes),
            len(words) >= 3 and len(body.types) > 1,
            body.label(row) is None and (len(set(clashes)) > 1 or 2 * n_filled(row) < body.width),
            len(clashes) == len(body.types) and all(len(c.split()) > 2 or c[-1] == "?" for c in clashes),
            any(header.count(name) > 1 or loose_name(name or c) == loose_name(c) for name, c in pairs),
        )
        has_no_units = pairs and set(row) <= {"-", None} and not any("-" in each for each in data)
        if has_no_units or (words and any(signs) and not body.matches(row)):
            count = at + 1
    return count


def stacked_names(header: Row, above: list[Row], below: Row | None, body: Body) -> tuple[Row, int]:
    """The columns' names, and how many of the rows `above`, from the nearest, are part of them.

    If the header leaves some names empty or alike, it is joined with its neighbouring rows.
    """

    def n_clear(names: Row) -> int:
        return len(set(names[: body.extent]) - {None})

    def joined(upper: Row, lower: Row) -> Row:
        # A group's name stands over its first column only.
        groups: Iterator[str | None] = accumulate(upper, lambda group, cell: cell or group)
        parts = ((group if low else up, low) for group, up, low in zip(groups, upper, lower, strict=True))
        return tuple(" ".join(dict.fromkeys(filter(None, pair))) or None for pair in parts)

    candidates = [(header, 0), (joined(header, below), 0)] if below else [(header, 0)]
    for count, row in enumerate(above[: _MAX_HEADER_ROWS - 1]):
        candidates += [
            (joined(row[: len(header)], names), count + 1) for names, n in candidates if n == count
        ]
    return max(candidates, key=lambda each: n_clear(each[0]))
