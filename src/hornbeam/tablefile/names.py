"""Column names, as they are kept and as they are compared."""

import re
import unicodedata


def tidy_name(text: str) -> str:
    """One way of writing accents, and single plain spaces, even where a header cell wraps."""
    return literal_name(" ".join(unicodedata.normalize("NFC", text).split()))


def literal_name(name: str) -> str:
    """polars takes * and ^...$ for patterns wherever they name a column."""
    return name + "_" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def loose_name(text: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())
