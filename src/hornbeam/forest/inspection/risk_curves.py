"""Typical survival curves, from rows that are made up from a model's histograms."""

from typing import Any

import numpy as np

from hornbeam.forest.inspection.sampled_rows import synthetic_rows
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import NEW
from hornbeam.forest.quantiles import interval_ends

_N_ROWS, _LEVEL = 900, 0.9
_THIRDS = ("low risk", "middle risk", "high risk")


def curves_by_risk(posterior: Posterior, times: np.ndarray) -> dict[str, np.ndarray]:
    """For each third of the rows by risk, their average curve and interval ends: (times, 3)."""
    rows = synthetic_rows(posterior.binner, posterior.background, _N_ROWS, np.random.default_rng(0))
    family: Any = posterior.family
    curves = posterior.predict(
        family.curves, rows, times, interval_ends(_LEVEL), groups=np.full(_N_ROWS, NEW)
    )
    thirds = np.split(curves[posterior.predict(Forecast.mean, rows).argsort()], len(_THIRDS))
    return {name: third.mean(axis=0) for name, third in zip(_THIRDS, thirds, strict=True)}
