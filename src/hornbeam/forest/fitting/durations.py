"""Reading a censored outcome: how long each row was observed, from when, and what ended it."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.display import counted, first_few, shell_line
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.fitting.targets import UnmarkedError, two_values, value_named
from hornbeam.table.cells import SECONDS_PER_DAY, Label, Labels, Quantities
from hornbeam.table.columns import as_labels, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes, tidy_label, used_levels
from hornbeam.table.row_values import DROP_OR_CORRECT, DROP_OR_FILL, RowValues, finite_numbers

_MAX_CAUSES = 20
_CENSORED = re.compile(
    r"0|no|n|false|none|no event|event free|(right )?censor(ed|ing)?|(still )?(alive|living|active|running)"
    r"|ongoing|ltfu|lost( to (follow ?up|fu))?"
)
_DEATH = re.compile("dead|death|died|deceased")
_NUMBER = re.compile(r" ?[\d.]+")  # A minus is read as a space.
_YES_OR_NO = re.compile("y|yes|true|n|no|false")
# These may be censoring, a cause or a blank, and only the user knows which.
_DOUBTFUL = re.compile(
    r" \d+|99+|\?|unknown|missing|withdr\w+|transfer\w*|moved|emigrat\w+|drop(ped)? ?out|suspen\w+|lost .*"
)
_NO_EVENT_YET = (
    "(?<!un)censored|cnsr|alive|surviv(ed|es|or)|(event|disease|relapse).?free"
    "|(?<![a-z])(is|still)?(active|living|ongoing|retained|running|suspended|working)"
)
_NAMES_THE_OPPOSITE = re.compile(_NO_EVENT_YET, re.IGNORECASE)
_NAMES_NO_EVENT = re.compile(f"cens(?!e|us)|surviv|{_NO_EVENT_YET}", re.IGNORECASE)  # 1 may mean either.


class Events(NamedTuple):
    """What ended each row's observation."""

    cause: np.ndarray  # int32 (rows,): 0 where the row is censored, and else its place in `causes` plus 1
    causes: tuple[Label, ...]  # With more than one, they compete: each rules the others out.
    named: int | None  # the place of the cause that is the event; None if every cause is
    censored: tuple[Label, ...]  # the values that count as censored

    @property
    def happened(self) -> np.ndarray:
        """Which rows ended in the event."""
        return self.cause > 0 if self.named is None else self.cause == self.named + 1

    @property
    def event_values(self) -> tuple[Label, ...]:
        return self.causes if self.named is None else (self.causes[self.named],)

    @property
    def competing_values(self) -> tuple[Label, ...]:
        return tuple(cause for cause in self.causes if cause not in self.event_values)


def read_events(
    values: RowValues,
    marked: Any = None,
    censored: Any = None,
    *,
    is_named: bool = False,
    in_command: bool = False,
) -> Events:
    """Read a column of events. `marked` names the event's value, and `censored` one value or several.

    Every value that is not censored is a cause. `is_named` and `in_command` choose a refusal's remedy.
    """
    values = with_one_spelling(values)
    cells = as_labels(values.cells)
    values.refuse_rows(blank_rows(cells), "is blank", DROP_OR_FILL)
    levels = sorted_levels(cells)
    event = None if marked is None else value_named(values, levels, marked)
    if censored is not None:
        given = censored if isinstance(censored, list | tuple | set | np.ndarray) else [censored]
        ends = [value_named(values, levels, value) for value in given]
        if event is not None and event in ends:
            raise InputError(f"{event!r} cannot be both the event and censored.")
    elif (found := _plainly_censored(values, levels, event, is_named)) is not None:
        ends = found
    else:
        raise _doubt(values, levels, is_named=is_named, in_command=in_command)
    causes = tuple(level for level in levels if level not in ends)
    if len(causes) > _MAX_CAUSES:
        raise values.refusal(
            f"has {len(causes):,} values that are not censored, and at most {_MAX_CAUSES} causes can "
            "compete. Merge the rarer ones."
        )
    code_of_level = np.array([0, *(causes.index(level) + 1 if level in causes else 0 for level in levels)])
    named = None if event is None or len(causes) == 1 else causes.index(event)
    ends = [level for level in levels if level in ends]
    return Events(code_of_level[level_codes(cells, levels)].astype(np.int32), causes, named, tuple(ends))


def with_one_spelling(values: RowValues) -> RowValues:
    """The values, with texts that differ only in their capitals spelt as the commonest of them is."""
    if not isinstance(cells := values.cells, Labels):
        return values
    counts: Counter[Any] = used_levels(cells)
    texts = sorted(
        (level for level in counts if isinstance(level, str)), key=lambda text: (counts[text], text)
    )
    commonest = {text.casefold(): text for text in texts}
    labels = [
        commonest.get(str(tidy_label(label)).casefold(), label) if isinstance(label, str) else label
        for label in cells.labels
    ]
    return replace(values, cells=cells._replace(labels=labels))


def _plainly_censored(
    values: RowValues, levels: tuple[Label, ...], event: Any, is_named: bool
) -> list[Label] | None:
    """The values that mean censored, or None if that is in doubt."""
    others = [level for level in levels if event is None or level != event]
    if event is not None and len(others) <= 1:
        # A death ends the risk, as with "discharged" and "died", where censoring would only hide it.
        return [level for level in others if not _is(_DEATH, level) or _is(_CENSORED, event)]
    are_codes = all(
        not isinstance(level, str) or _is(_YES_OR_NO, level) or level.isdigit() for level in levels
    )
    if are_codes and _NAMES_NO_EVENT.search(name := values.name or ""):
        # A comparison such as `cens == 1` keeps its column's name, and says which value is meant.
        may_be_comparison = not is_named and all(isinstance(level, bool) for level in levels)
        if not may_be_comparison or _NAMES_THE_OPPOSITE.search(name):
            return None
        warn(f"True in {name!r} counts as the event. To say so, pass censored=False; or else censored=True.")
    plain = [level for level in others if _is(_CENSORED, level)]
    if len(levels) == 2 and all(_is(_NUMBER, level) for level in levels):
        # R codes a death as 2 and censoring as 1, and other programs do the opposite.
        return plain or None
    if len(levels) <= 2:
        try:
            happened, (*unmarked, _) = two_values(values)
        except UnmarkedError:
            return plain or None
        return list(unmarked if happened.any() else levels)
    if event is None and any(isinstance(level, str) and _is(_YES_OR_NO, level) for level in levels):
        return None  # A third value beside yes and no is no cause.
    if any(_is(_DOUBTFUL, level) for level in others if level not in plain):
        return None
    return plain or None


def _is(words: re.Pattern[str], level: Label) -> bool:
    return words.fullmatch(re.sub(r"[\s_-]+", " ", str(level).casefold())) is not None


def _doubt(values: RowValues, levels: tuple[Label, ...], *, is_named: bool, in_command: bool) -> InputError:
    shown = first_few([repr(level) for level in levels])
    subject = values.subject if values.name is None else f"Column {values.name!r}"
    option = "--censored VALUE" if in_command else "censored=VALUE"
    if len(levels) > 2:
        return InputError(
            f"{subject} holds {shown}, and nothing says which of them mean censored. Name those with "
            f"{option}. The others are causes that compete."
        )
    remedy = f"Name the other value with {option}"
    if is_named:
        flag, text = "--event " if in_command else "", f"{values.name}=VALUE"
        remedy = f"Write it as {flag}{shell_line(text) if in_command else repr(text)}, "
        remedy += f"or name the other value with {option}"
    return InputError(f"{subject} holds {shown}, and nothing says which is the event. {remedy}.")


def read_durations(values: RowValues, subject: str = "The duration") -> np.ndarray:
    """Times from the origin: numbers as they are, and lengths of time in days."""
    values = replace(values, subject=subject)
    if isinstance(values.cells, Quantities) and values.cells.kind == "duration":
        values = replace(values, cells=Quantities(values.cells.values / SECONDS_PER_DAY))
    times = finite_numbers(values)
    values.refuse_rows(times < 0, "is negative", DROP_OR_CORRECT)
    return times


def read_survival_target(durations: RowValues, events: Events, entries: RowValues | None) -> SurvivalTarget:
    """A row is at risk after its entry, or from time 0 on if that is its entry, and up to its duration."""
    y, entry, is_at_risk = read_durations(durations), None, np.ones(len(durations), bool)
    if entries is not None:
        entry = read_durations(entries, "The entry")
        replace(entries, subject="The entry").refuse_rows(
            entry > y,
            "is later than the duration",
            "Both count from the same origin, so add the entry to a time that counts from it.",
        )
        is_at_risk = (entry < y) | (entry == 0)
        if n_idle := int(np.count_nonzero(~is_at_risk)):
            warn(
                f"The entry equals the duration in {counted(n_idle, 'row')}. With no time at risk, such a "
                "row counts for nothing."
            )
    return SurvivalTarget(
        y,
        event=events.happened & is_at_risk,
        cause=events.cause * is_at_risk if len(events.causes) > 1 else None,
        entry=entry if entry is not None and entry.any() else None,
    )
