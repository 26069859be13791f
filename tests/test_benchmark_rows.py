"""The benchmark of everything has a row for each public function, method and command."""

import inspect
import re

import pytest

import hornbeam as hb
from benchmarks.everything import SUBJECTS, rounded
from hornbeam.cli.app import COMMANDS

# These only hold what they are given. Their work is done, and timed, when a network is built from them.
RECORDS = {"HornbeamError", "HornbeamWarning", "FailedCase", "Explanation"}
RECORDS |= {"NoisyOr", "Gate", "Decision", "Utility", "Transition"}
LABELS = [row.label for rows in SUBJECTS.values() for row in rows]


def without_a_row(labels):
    """Estimators and results share their methods, so a row for one class counts for all that have it."""
    quoted = {name for label in labels for name in re.findall("`(.+?)`", label)}
    parts = [name.partition(".") for name in quoted if not name.startswith(("plot.", "examples."))]
    names, methods = quoted | {head for head, _, _ in parts}, {method for _, _, method in parts}
    public = {*hb.__all__, *(f"hornbeam {command}" for command in COMMANDS)} - RECORDS
    public |= {f"{module}.{name}" for module in ("plot", "examples") for name in getattr(hb, module).__all__}
    public_methods = {
        name
        for each in hb.__all__
        for name, method in inspect.getmembers(getattr(hb, each), inspect.isfunction)
        if method.__module__.startswith("hornbeam") and not name.startswith(("_", "set_"))
    }
    return (public - names) | (public_methods - methods)


def test_every_public_function_method_and_command_has_a_row():
    assert without_a_row(LABELS) == set()


@pytest.mark.parametrize("name", ["log_likelihood", "shap_values", "plot.trace", "hornbeam convert"])
def test_a_missing_row_is_found(name):
    assert without_a_row([label for label in LABELS if f"{name}`" not in label]) == {name}


def test_figures_have_two_digits_and_no_exponent():
    assert list(map(rounded, [12345, 100.4, 1.96, 0.000144])) == ["12,000", "100", "2", "0.00014"]
