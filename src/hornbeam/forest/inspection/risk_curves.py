"""Typical survival curves, by thirds of the rows' risk."""

from typing import Any

import numpy as np

from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import NEW
from hornbeam.forest.quantiles import interval_ends
from hornbeam.table.codes import Binned

_LEVEL = 0.9
_THIRDS = ("low risk", "middle risk", "high risk")


def curves_by_risk(posterior: Posterior, rows: Binned, times: np.ndarray) -> dict[str, np.ndarray]:
    """For each third of the rows by risk, their average curve and interval ends: (times, 3)."""
    family: Any = posterior.family
    curves = posterior.predict(
        family.curves, rows, times, interval_ends(_LEVEL), groups=np.full(rows.n_rows, NEW)
    )
    thirds = np.array_split(curves[posterior.predict(Forecast.mean, rows).argsort()], len(_THIRDS))
    return {name: third.mean(axis=0) for name, third in zip(_THIRDS, thirds, strict=True) if len(third)}
