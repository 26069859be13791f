"""What a user can say about a table file, in place of what would be inferred, and what a caller needs."""

import codecs
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hornbeam.display import shell_line
from hornbeam.errors import InputError, suggest

TYPES = ("number", "category", "text", "boolean", "date", "datetime", "time", "duration")

_FLAGS = {"blanks": "--blank", "types": "--type"}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadRequest(NamedTuple):
    """The columns and rows that a caller needs."""

    expected: Collection[str] = ()  # names that the header probably holds
    all_text: bool = False  # Numbers may be states' names, so they do not show which row is the header.
    keep_empty_rows: bool = False  # The output must line up with the file's rows.
    choose: Callable[[list[str]], list[str]] = list  # picks, from the file's columns, those that must be read


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_table`, checked. An option that is None is inferred."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    blanks: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    caller: Literal["command", "read_table", "python"] = "command"  # decides how messages name an option

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise InputError(f"The separator must be one ASCII character or 'tab', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and (not isinstance(self.header_row, int) or self.header_row < 0):
            raise InputError(f"The header row counts from 1, with 0 for none; not {self.header_row!r}.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                raise InputError(f"There is no text encoding called {self.encoding!r}.") from None
        blanks = [self.blanks] if isinstance(self.blanks, str) else self.blanks
        object.__setattr__(self, "blanks", tuple(str(blank).strip() for blank in blanks))
        for name, chosen in self.types.items():
            if chosen not in TYPES:
                raise InputError(f"Column {name!r} cannot have the type {chosen!r}. {suggest(chosen, TYPES)}")

    def spell(self, option: str, value: object = None) -> str:
        """An option as the caller would type it, for a message that advises it."""
        if self.caller != "command":
            keyword = f"{option}={'...' if value is None else repr(value)}"
            return keyword if self.caller == "read_table" else f"read_table({keyword})"
        if option == "day_first":
            return "--day-first" if value else "--month-first"
        if isinstance(value, dict):
            value = " ".join(f"{name}={kind}" for name, kind in value.items())
        flag = _FLAGS.get(option, f"--{option.replace('_', '-')}")
        return flag if value is None else f"{flag} {shell_line(str(value))}"
