"""Finding a variable or a state by what a user calls it."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from numbers import Real

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.network.amounts import typed_amount
from hornbeam.network.intervals import Intervals, plain_unit
from hornbeam.network.state_names import POOLED


class NameIndex:
    """Finds a position by name, and else by display label.

    A number matches the name that spells it, or the interval that holds it.
    """

    def __init__(
        self,
        names: Sequence[str],
        labels: Sequence[str | None],
        owner: str,
        kind: str,
        edges: Sequence[float] = (),
        unit: str | None = None,
    ) -> None:
        self._names, self._labels, self._owner, self._kind, self._edges = names, labels, owner, kind, edges
        self._unit = unit

    def find(self, key: object) -> int:
        if isinstance(key, str) and key in self.exact:
            return self.exact[key]
        matches = self._matches(key)
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = " or ".join(repr(self._names[match]) for match in matches[:8])
            raise InputError(f"In {self._owner}, {key!r} could mean the {self._kind} {names}. Use that name.")
        known = dict.fromkeys([*self._names, *filter(None, self._labels)])
        advice = suggest(key, known)
        if not advice.startswith("Did you mean"):
            advice = suggest(key, self._names)
        if self.intervals is not None:
            is_placed = self._number(key) is not None
            number = f"a number in {self._unit}" if self._unit else "a plain number"
            cause = "No state holds that number" if is_placed else f"Give {number}, or an interval"
            # Labels spell the intervals better than the identifiers that were made from them.
            spelt = [label or name for name, label in zip_longest(self._names, self._labels)]
            advice = f"{cause}. {suggest('' if is_placed else key, spelt)}"
        elif isinstance(key, Real | np.bool_) or str(key).isdecimal():
            advice = f"A {self._kind} is given by its name, never by its position. {advice}"
        elif POOLED in known:
            advice += f" For a level that has no state of its own, write {POOLED!r}."
        raise InputError(f"There is no {self._kind} {key!r} in {self._owner}. {advice}")

    def __contains__(self, key: object) -> bool:
        return bool(self._matches(key))

    def _matches(self, key: object) -> list[int]:
        if type(key).__name__ == "Interval":  # from pandas.cut
            key = str(key)
        if isinstance(key, bool | np.bool_):
            return self._where(lambda text: text.casefold() == str(key).casefold())
        if isinstance(key, str):
            found = self._loose.get(_plain(key), [])
        elif isinstance(key, Real):
            found = [self.exact[str(key)]] if str(key) in self.exact else []
        else:
            return []
        if found:
            return found
        if self.intervals is None:
            return [] if isinstance(key, str) else self._where(lambda text: _spells(text, key))
        number = self._number(key)
        state = -1 if number is None else int(self.intervals.codes(np.array(number)))
        return [state] if state >= 0 else []

    def _number(self, key: object) -> float | None:
        """The number that a key gives, in the unit of the intervals."""
        if isinstance(key, str) and self.intervals is not None:
            amount = typed_amount(key)
            return None if amount is None else self.intervals.in_own_unit(*amount)
        return _as_written(key) if isinstance(key, Real) and not isinstance(key, bool) else None

    def _where(self, test: Callable[[str], bool]) -> list[int]:
        """The positions whose names pass a test, or if there are none, those whose labels do."""
        by_name = [i for i, name in enumerate(self._names) if name and test(name)]
        return by_name or [i for i, label in enumerate(self._labels) if label and test(label)]

    @cached_property
    def intervals(self) -> Intervals | None:
        """The numbers that the states stand for, if they are intervals."""
        found = self._intervals_of_states()
        return replace(found, unit=plain_unit(self._unit)) if found and self._unit else found

    def _intervals_of_states(self) -> Intervals | None:
        if self._edges:
            return Intervals.between(self._edges)
        if self._kind != "state":
            return None
        from hornbeam.network.interval_spellings import intervals_spelt_by

        # Labels come first, since an identifier that was made from one has lost its minus signs.
        labelled = [label or name for label, name in zip(self._labels, self._names, strict=False)]
        return intervals_spelt_by(labelled) or intervals_spelt_by(self._names)

    @cached_property
    def exact(self) -> dict[str, int]:
        """The position of each name."""
        return {name: i for i, name in enumerate(self._names)}

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        """The positions of each plain spelling of a name or a label. A name hides an equal label."""
        by_label: dict[str, list[int]] = {}
        by_name: dict[str, list[int]] = {}
        for texts, positions in ((self._labels, by_label), (self._names, by_name)):
            for i, text in enumerate(texts):
                if text:
                    positions.setdefault(_plain(text), []).append(i)
        return by_label | by_name


def _plain(text: str) -> str:
    """Remove the differences that nobody sees: padding, kinds of space, and how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _as_written(number: Real) -> float:
    """The 0.7 that was written, for a float32 0.7, even one that a frame has since made a Python float."""
    value = float(number)
    is_narrow = abs(value) < 2**24 and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_narrow else value


def _spells(name: str, number: Real) -> bool:
    try:
        # Python would read 1_5 as 15.
        return "_" not in name and float(name) in (number, _as_written(number))
    except (ValueError, OverflowError):
        return False
