"""The code of an unobserved variable in an array of states."""

BLANK = -1
