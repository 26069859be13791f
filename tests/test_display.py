import math

import pytest

from hornbeam.display import format_from_log, format_number, format_percent, printable
from hornbeam.errors import MissingExtraError, require_extra, suggest


@pytest.mark.parametrize(
    ("value", "text"),
    [(42.61524, "42.62"), (452600.0, "452,600"), (1.5e12, "1.5e+12"), (0, "0"), (math.inf, "infinite")],
)
def test_numbers(value, text):
    assert format_number(value) == text


@pytest.mark.parametrize(
    ("log_value", "text"),
    [
        (1000 * math.log(9), "1.748e+954"),
        (-1000 * math.log(9), "5.721e-955"),
        (400 * math.log(10) - 1e-9, "1e+400"),
        (math.log(36), "36"),
        (-math.inf, "0"),
        (math.inf, "infinite"),
    ],
)
def test_numbers_beyond_a_float(log_value, text):
    assert format_from_log(log_value) == text


def test_a_percentage_never_rounds_to_certainty():
    assert [format_percent(p) for p in (0, 2e-5, 0.5, 0.99999, 1)] == [
        "0%",
        "0.002%",
        "50.0%",
        ">99.9%",
        "100%",
    ]


def test_control_characters_cannot_reach_the_terminal():
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"


def test_suggestions_ignore_case_and_fall_back_on_a_list():
    assert suggest("low", ["LOW", "HIGH"]) == "Did you mean 'LOW'?"
    assert suggest("zzz", ["LOW", "HIGH"]) == "Choose from 'LOW', 'HIGH'."
    assert suggest("zzz", range(20)).endswith("and 12 more.")
    assert suggest("zzz", ["a" * 5000]) == f"Choose from '{'a' * 60}...'."


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[plot\]"'):
        require_extra("plot", "no_such_module", purpose="A report")
