"""The pictures in a report of rules."""

from functools import partial

from hornbeam import plot
from hornbeam.report.page import Picture
from hornbeam.rules.results import Rules


def pictures(rules: Rules) -> dict[str, list[Picture]]:
    if not rules:
        return {}
    return {"rates": [Picture("The rate of the outcome under each rule", partial(plot.rules, rules))]}
