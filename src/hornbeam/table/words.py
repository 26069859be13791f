"""Characters and words that carry no value, and words that stand for true and false."""

PADDING = " \t\n\r\x0b\x0c\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"  # trimmed from both ends of a cell

# Among text, only these are blanks: "None", "-" and "Na" are often levels.
TEXT_BLANKS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N", "?"})

# Among numbers or dates, these are blanks in any case.
BLANK_WORDS = frozenset(
    {word.lower() for word in TEXT_BLANKS}
    | {"", "n.a.", "#na", "-nan", "nat", "(null)", "none", "nil", "missing", "(blank)"}
    | {".", "..", "...", "\N{HORIZONTAL ELLIPSIS}", ":", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
)
SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"})
NO_VALUES = BLANK_WORDS | SPREADSHEET_ERRORS

BOOLEANS = {"true": True, "false": False}
# These count only in a column that is known to hold booleans.
LOOSE_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
