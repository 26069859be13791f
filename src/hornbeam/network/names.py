"""Finding a variable or a state by what a user calls it."""

import bisect
import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real

import numpy as np

from hornbeam.errors import InputError, suggest
from hornbeam.network.intervals import cuts_of, typed_number


class NameIndex:
    """Finds a position by name, and else by display label.

    A number matches the name that spells it, or the interval that holds it.
    """

    def __init__(self, names: Sequence[str], labels: Sequence[str | None], owner: str, kind: str) -> None:
        self._names, self._labels, self._owner, self._kind = names, labels, owner, kind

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
        if self.cuts is not None:
            advice = f"Give a plain number, or an interval. {advice}"
        elif isinstance(key, Real | np.bool_) or str(key).isdecimal():
            advice = f"A {self._kind} is given by its name, never by its position. {advice}"
        raise InputError(f"There is no {self._kind} {key!r} in {self._owner}. {advice}")

    def __contains__(self, key: object) -> bool:
        return bool(self._matches(key))

    def _matches(self, key: object) -> list[int]:
        if isinstance(key, str):
            found = self._loose.get(_plain(key), [])
            if not found and self.cuts is not None:
                return self._matches(typed_number(key))
            return found
        if isinstance(key, bool | np.bool_):
            return self._where(lambda text: text.casefold() == str(key).casefold())
        if not isinstance(key, Real):
            return []
        if self.cuts is not None:
            return [] if math.isnan(key) else [bisect.bisect_right(self.cuts, float(key))]
        if str(key) in self.exact:
            return [self.exact[str(key)]]
        return self._where(lambda text: _spells(text, key))

    def _where(self, test: Callable[[str], bool]) -> list[int]:
        """The positions whose names pass a test, or if there are none, those whose labels do."""
        by_name = [i for i, name in enumerate(self._names) if name and test(name)]
        return by_name or [i for i, label in enumerate(self._labels) if label and test(label)]

    @cached_property
    def cuts(self) -> list[float] | None:
        """The numbers between the states, if those are intervals, and else None."""
        return (cuts_of(self._names) or cuts_of(self._labels)) if self._kind == "state" else None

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


def _spells(name: str, number: Real) -> bool:
    try:
        return "_" not in name and bool(float(name) == number)  # Python would read the interval 1_5 as 15.
    except ValueError:
        return False
