"""Column names: how they are tidied, and how a name that a user typed finds its column."""

import re
import unicodedata
from collections.abc import Collection

from hornbeam.errors import InputError, suggest


def tidy_name(text: str) -> str:
    """Normalise a name's accents and spaces. A header cell that wraps becomes one line."""
    return literal_name(" ".join(unicodedata.normalize("NFC", text).split()))


def literal_name(name: str) -> str:
    """Add an underscore to the names * and ^...$, which polars would take for patterns."""
    return name + "_" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def loose_name(text: str) -> str:
    """The key by which names are compared when case and spacing do not count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())


def match_name(name: str, names: Collection[str]) -> str | None:
    """The column of that name, or else the only one that differs from it in case or spacing, or None."""
    if name in names:
        return name
    if (tidied := tidy_name(name)) in names:
        return tidied
    near = [known for known in names if loose_name(known) == loose_name(name)]
    return near[0] if len(near) == 1 else None


def find_column(name: str, names: Collection[str]) -> str:
    """The column that `match_name` finds. A name that matches none is refused."""
    found = match_name(name, names)
    if found is None and "," in name and all(match_name(part, names) for part in name.split(",")):
        raise InputError(f"There is no column {name!r}. Name one column at a time, and repeat the option.")
    if found is None:
        raise InputError(f"There is no column {name!r}. {suggest(name, names)}")
    return found
