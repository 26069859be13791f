"""The grammar that NET, DNE and DSC share: `kind name { key = value; ... }`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from hornbeam.errors import LimitError
from hornbeam.network.formats.limits import MAX_BLOCK_ITEMS
from hornbeam.network.formats.text import Text, unquote

_SETTING = re.compile(r"([^\s=:;{}()\"]++)\s*+(?:[=:]|is\b)")
_SET_ONCE = ("states", "type", "parents", "data", "probs", "functable")


@dataclass(slots=True)
class Body:
    """What a block holds directly. Keys are in lower case; values and inner blocks are still unread."""

    settings: dict[str, Text] = field(default_factory=dict)
    blocks: list[tuple[Text, Text]] = field(default_factory=list)

    def word(self, key: str) -> str:
        return unquote(str(self.settings.get(key, "")))

    def names(self, key: str) -> list[str]:
        return self.settings[key].names(nested=True) if key in self.settings else []


def read_body(text: Text) -> Body:
    body = Body()
    for key, value in statements(text):
        if isinstance(key, str):
            if key in body.settings and key in _SET_ONCE:
                raise value.error(f"{key!r} is given twice.")
            body.settings[key] = value
        else:
            body.blocks.append((key, value))
        if len(body.settings) + len(body.blocks) > MAX_BLOCK_ITEMS:
            raise value.error(f"a block passes the limit of {MAX_BLOCK_ITEMS:,} items.", LimitError)
    return body


def statements(text: Text) -> Iterator[tuple[str | Text, Text]]:
    """Yield `(key, value)` for each setting, and `(header, inside)` for each block."""
    while text.more():
        if text.accept(";"):
            continue
        if match := text.take(_SETTING):
            yield match[1].lower(), _value(text)
        else:
            header = text.until("{};")
            if not text.accept(";"):  # A bare word is a flag, which says nothing about probabilities.
                yield header, text.block()


def read_family_header(header: Text) -> tuple[list[str], list[str]]:
    """Read the names on each side of the bar in `(child | parent parent)`."""
    header = header.copy()
    header.expect("(")
    children = header.until("|)").names()
    header.accept("|")
    parents = header.until(")").names()
    header.expect(")")
    if not children:
        raise header.error("a table names no variable.")
    return children, parents


def _value(text: Text) -> Text:
    """Take a value up to its semicolon, with any blocks, as in `nodefont = font {size = 10;};`."""
    start = text.until(";{").start
    while text.content.startswith("{", text.start, text.end):
        text.block()
        text.until(";{")
    return text.span(start, text.start)
