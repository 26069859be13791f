"""Numbers and text for people to read. Control characters in users' text are escaped here."""

import math
import re
import shlex
import sys
from collections.abc import Sequence

# Control characters and direction overrides would move the cursor or reorder the line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text with each control character spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), str(text))


def shell_line(*words: str) -> str:
    """The words of a command, quoted for this system's shell. cmd.exe takes only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w+=:./\\-]+", word) else _double_quoted(word) for word in words)


def _double_quoted(word: str) -> str:
    """Double each quote, since cmd.exe would take \\" for the end, and each backslash before a quote."""
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def format_number(value: float, digits: int = 4) -> str:
    """A number to about `digits` significant digits. Only a very large or small one gets an exponent."""
    if math.isinf(value):
        return "infinite" if value > 0 else "-infinite"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_from_log(log_value: float, digits: int = 4) -> str:
    """`exp(log_value)` as text, even where no float can hold it."""
    if not math.isfinite(log_value):
        return format_number(math.exp(log_value))
    if abs(log_value) < 700:
        return format_number(math.exp(log_value), digits)
    exponent, fraction = divmod(log_value / math.log(10), 1)
    mantissa = float(f"{10**fraction:.{digits}g}")
    if mantissa == 10:
        mantissa, exponent = 1, exponent + 1
    return f"{mantissa:g}e{int(exponent):+d}"


def format_percent(share: float) -> str:
    """A probability as a percentage that never rounds to 0% or 100% unless it is so."""
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 1e-6:
        return "under 1 in a million"
    if share < 0.001:
        return f"{100 * share:.2g}%"
    return ">99.9%" if share >= 0.9995 else f"{share:.1%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun: `1 row`, `2,000 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(items: Sequence[object], most: int = 5) -> str:
    """The first items, and how many more there are."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def finite_or_none(value: float) -> float | None:
    """The value, or None for an infinity or NaN, which strict JSON lacks."""
    return value if math.isfinite(value) else None
