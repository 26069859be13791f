"""What the name of a state says about it, where no mark does. The words are in lower case."""

NORMAL_WORDS = frozenset(
    {"normal", "nominal", "ok", "okay", "good", "fine", "healthy", "intact", "pass", "passed"}
    | {"working", "works", "functional", "functioning", "operational"}
)
# These can be faults too, as in `power=no`.
ABSENCE_WORDS = frozenset({"none", "no", "absent", "false", "negative"})
