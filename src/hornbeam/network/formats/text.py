"""A cursor over a file's text that knows its line.

Readers keep spans of the text and interpret only those they need, so memory follows the network and not
the file. Every pattern here is possessive or stops at the end of the text, which keeps reading linear.
A group under a possessive repeat is atomic, `(?>...)*+`, as a plain one is faulty before Python 3.11.5.
"""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hornbeam.display import counted
from hornbeam.errors import InputError, LimitError
from hornbeam.network.formats.limits import MAX_NAMES, MAX_NESTING
from hornbeam.network.nodes import Probabilities

C_COMMENTS = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"

_STRING = r'"(?>[^"\\]++|\\.)*+"'
_SPACE = re.compile(r"\s*+")
_NAME = re.compile(rf'{_STRING}|[^\s"(){{}}\[\],;:=|]++', re.DOTALL)
_ITEM = re.compile(rf'{_STRING}?|[^\s",]++', re.DOTALL)
_NESTED_ITEM = re.compile(rf'{_STRING}?|[^\s",()]++', re.DOTALL)
_GAP = re.compile(rf"({_STRING})|(?<=[(,])\s*+(?=,)|(?<=,)\s*+(?=\))", re.DOTALL)
_ESCAPE = re.compile(r'\\(\n[ \t]*+(?:\\\|)?|["\\])')
_NOT_NUMERIC = re.compile(r"[^0-9eE+\-.\s]")
_SEPARATOR = re.compile(r"[\s,()]")
_SEPARATORS_AS_SPACES = str.maketrans(",()", "   ")
_NAN = re.compile(r"NaN|NAN|nan|NA")
_CHUNK = 1 << 18
_MAX_CAUSE_LENGTH = 1000  # In a damaged file, a name can be megabytes long.


@dataclass(slots=True)
class Text:
    """The part of `content` from `start` to `end`. Taking from it moves `start`."""

    source: str
    content: str
    start: int
    end: int
    first_line: int = 1

    @staticmethod
    def of(source: str, content: str, first_line: int = 1) -> "Text":
        return Text(source, content, 0, len(content), first_line)

    def __str__(self) -> str:
        return self.content[self.start : self.end].strip()

    def span(self, start: int, end: int) -> "Text":
        return Text(self.source, self.content, start, end, self.first_line)

    def copy(self) -> "Text":
        return self.span(self.start, self.end)

    def error(self, cause: str, kind: type[InputError] = InputError) -> InputError:
        """A refusal that names the file, and the line at which this text starts."""
        self.more()
        line = self.first_line + self.content.count("\n", 0, self.start)
        return kind(f"{self.source}, line {line}: {cause[:_MAX_CAUSE_LENGTH]}")

    def unexpected(self, expected: str) -> InputError:
        self.more()
        found = self.content[self.start : self.start + 30].partition("\n")[0]
        return self.error(f"expected {expected}, but {f'found {found!r}' if found else 'the file ends'}.")

    def more(self) -> bool:
        """Skip white space, and say whether anything is left."""
        space = _SPACE.match(self.content, self.start, self.end)
        self.start = space.end() if space else self.end
        return self.start < self.end

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take what a pattern matches after any white space, if it matches there."""
        self.more()
        match = pattern.match(self.content, self.start, self.end)
        if match:
            self.start = match.end()
        return match

    def accept(self, mark: str) -> bool:
        """Take a mark if it comes next, and say whether it did."""
        found = self.more() and self.content.startswith(mark, self.start, self.end)
        if found:
            self.start += len(mark)
        return found

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            raise self.unexpected(repr(mark))

    def name(self, what: str = "a name") -> str:
        """Take a word or a quoted string."""
        match = self.take(_NAME)
        if match is None:
            raise self.unexpected(what)
        return unquote(match[0])

    def until(self, marks: str) -> "Text":
        """Take all before the first of the marks that stands outside quotes, or before the end."""
        self.more()
        start, run = self.start, _all_but(marks).match(self.content, self.start, self.end)
        self.start = run.end() if run else start
        if self.content.startswith('"', self.start, self.end):
            raise self.error("a quotation mark is never closed.")
        return self.span(start, self.start)

    def block(self) -> "Text":
        """Take a block in braces, and return what is inside."""
        self.expect("{")
        inside, depth = self.copy(), 1
        while depth:
            self.until("{}")
            if not self.more():
                raise inside.error("the block that begins here is never closed. Is the file cut short?")
            depth += 1 if self.content[self.start] == "{" else -1
            if depth > MAX_NESTING:
                raise self.error(f"blocks nest deeper than the limit of {MAX_NESTING}.", LimitError)
            self.start += 1
        return self.span(inside.start, self.start - 1)

    def items(self, *, nested: bool = False) -> Iterator[str]:
        """The words and quoted strings between commas and spaces and, if `nested`, parentheses."""
        pattern = _NESTED_ITEM if nested else _ITEM
        return (unquote(match[0]) for match in pattern.finditer(self.content, self.start, self.end))

    def names(self, *, nested: bool = False) -> list[str]:
        names = list(itertools.islice(self.items(nested=nested), MAX_NAMES + 1))
        if len(names) > MAX_NAMES:
            raise self.error(f"a list is longer than the limit of {MAX_NAMES:,} names.", LimitError)
        return names

    def entries(self) -> list[str]:
        """Like `names`, for a list in parentheses, but with "" for each entry that is left empty."""
        self.names(nested=True)  # which refuses too long a list, and names its line
        filled = _GAP.sub(lambda match: match[1] or '""', str(self), count=2 * MAX_NAMES)
        return list(Text.of(self.source, filled).items(nested=True))

    def numbers(self, what: str, count: int, *, row_size: int = 0) -> Probabilities:
        """The numbers between commas, spaces and parentheses. There must be `count` of them.

        Given `row_size`, whole rows may be NaN or NA, as R writes a row that no case has.
        """
        if row_size and _NAN.search(self.content, self.start, self.end):
            with contextlib.suppress(ValueError):
                words = str(self).translate(_SEPARATORS_AS_SPACES)
                _parse_floats(_NAN.sub("0", words))  # which refuses any other word
                values = np.array(_NAN.sub("nan", words).split(), np.float64)
                is_nan = np.isnan(values).reshape(count // row_size, row_size)
                if np.array_equal(is_nan.any(axis=1), is_nan.all(axis=1)):
                    return values
        chunks, found, start = [], 0, self.start
        while start < self.end:
            gap = _SEPARATOR.search(self.content, min(start + _CHUNK, self.end), self.end)
            end = gap.end() if gap else self.end
            chunk = self.span(start, end)._floats(what)
            found, start = found + len(chunk), end
            if found <= count:
                chunks.append(chunk)
        if found != count:
            hint = " Write decimals with a point." if re.search(r"\b0,\d", str(self)[:1000]) else ""
            raise self.error(f"{what} has {counted(found, 'number')}, but needs {count:,}.{hint}")
        return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0), *chunks])

    def _floats(self, what: str) -> Probabilities:
        plain = self.content[self.start : self.end].translate(_SEPARATORS_AS_SPACES)
        try:
            return _parse_floats(plain)
        except ValueError:
            word = next(word for word in re.finditer(r"\S+", plain) if not is_number(word[0]))
            place = self.span(self.start + word.start(), self.end)
            raise place.error(f"{what} holds {word[0][:30]!r} where a number should be.") from None


def without_comments(source: str, content: str, comments: str, *, long_strings: bool = True) -> Text:
    """The text with each comment outside quotes replaced by the line breaks in it."""
    string = f"{_STRING}?" if long_strings else r'"(?>[^"\\\n]++|\\[^\n])*+"?'
    # Passing over long stretches at once keeps a file of millions of strings from becoming as many pieces.
    pattern = re.compile(rf'((?>(?!{comments})(?:[^"/%#]++|{string}|.))++)|{comments}', re.DOTALL)
    matches = pattern.finditer(content)
    parts = []
    while batch := [
        match[1] or " " + "\n" * match[0].count("\n") for match in itertools.islice(matches, 4096)
    ]:
        parts.append("".join(batch))
    return Text.of(source, "".join(parts))


def unquote(word: str) -> str:
    """A string without its quotes, escapes and line continuations. Any other word is unchanged."""
    if len(word) < 2 or word[0] != '"' or word[-1] != '"':
        return word
    return _ESCAPE.sub(lambda match: "" if match[1][0] == "\n" else match[1], word[1:-1])


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return not _NOT_NUMERIC.search(word)


def whole_number(word: str) -> int | None:
    return int(word) if word.isascii() and word.isdecimal() and len(word) < 18 else None


def position_in(text: object) -> tuple[float, float] | None:
    """The point `(x, y)`, or the centre of the box `left top right bottom`. None for anything else."""
    words = re.findall(r"[^\s(),]+", str(text)[:200])
    if len(words) not in (2, 4) or not all(is_number(word) and abs(float(word)) < 1e9 for word in words):
        return None
    x, y = (math.fsum(map(float, words[axis::2])) / (len(words) / 2) for axis in (0, 1))
    return x, y


def _parse_floats(words: str) -> Probabilities:
    if _NOT_NUMERIC.search(words):  # Python would also take nan, 1_0 and the digits of other scripts.
        raise ValueError
    return np.array(words.split(), dtype=np.float64)


@functools.cache
def _all_but(marks: str) -> re.Pattern[str]:
    return re.compile(rf'(?>[^"{re.escape(marks)}]++|{_STRING})*+', re.DOTALL)
