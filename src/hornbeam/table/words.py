"""Words that stand for a blank or a truth."""

# Spellings of a blank among numbers or dates, in lower case. Among text, "none" or "-" may be a level.
BLANK_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {
        "missing",
        "(blank)",
        "\\n",
        "?",
        ".",
        "..",
        "...",
        "\N{HORIZONTAL ELLIPSIS}",
        ":",
        "-",
        "--",
        "---",
        "\N{EN DASH}",
        "\N{EM DASH}",
    }
)
TRUTHS = {"true": True, "false": False}
LOOSE_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
