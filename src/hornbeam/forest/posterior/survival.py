"""Summaries of a survival model's `Forecast`. Each has a last axis: the estimate, then any quantiles."""

import math

import numpy as np

from hornbeam.display import format_number
from hornbeam.errors import warn
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.posterior.posterior import Forecast
from hornbeam.forest.posterior.quantiles import draw_quantiles

NO_QUANTILES = np.empty(0)


def survival_curves(forecast: Forecast, times: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The chance of no event by each time: (rows, times, 1 + quantiles)."""
    family, ratios = _family(forecast), forecast.mean_draws()
    found = np.empty((len(ratios), len(times), 1 + len(probabilities)))
    for place, time in enumerate(times):
        draws = np.exp(-ratios * family.baseline(forecast, time))
        found[:, place, 0] = draws.mean(axis=1)
        if len(probabilities):
            found[:, place, 1:] = draw_quantiles(draws, probabilities, (0, 1))
    return found


def median_times(forecast: Forecast, probabilities: np.ndarray) -> np.ndarray:
    """(rows, 1 + quantiles): infinite where the median is not reached within the follow-up."""
    family = _family(forecast)
    found = draw_quantiles(
        family.time_to(forecast, math.log(2)), np.append(0.5, probabilities), (0, math.inf)
    )
    return np.where(found > family.follow_up, np.inf, found)


def warn_if_late(family: Survival, times: np.ndarray) -> None:
    if times.max(initial=0) > family.follow_up:
        warn(
            f"The fitted rows were followed until about {format_number(family.follow_up)}. "
            "Later chances assume that the last hazard goes on."
        )


def _family(forecast: Forecast) -> Survival:
    assert isinstance(forecast.family, Survival)
    return forecast.family
