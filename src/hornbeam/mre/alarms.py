"""Hits against false alarms, as the probability of a fault at which an alarm is raised varies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.mre.factor import DIGITS_RANKED

_MAX_POINTS = 200


class AlarmCurve(NamedTuple):
    points: list[dict[str, float]]  # threshold, hits and false_alarms, by falling threshold
    auc: float | None


def alarm_curve(faulty: Sequence[float], healthy: Sequence[float]) -> AlarmCurve:
    """The ROC curve of the probabilities of a fault that were given to faulty cases and to healthy ones."""
    if not (len(faulty) and len(healthy)):
        return AlarmCurve([], None)
    sides = [np.sort(np.round(side, DIGITS_RANKED)) for side in (faulty, healthy)]
    thresholds = np.unique(np.concatenate(sides))[::-1]
    hits, false_alarms = (1 - np.searchsorted(side, thresholds) / len(side) for side in sides)
    auc = float(np.diff(false_alarms, prepend=0) @ (hits + np.append(0, hits[:-1])) / 2)
    # The kept points are evenly spaced along the curve.
    _, kept = np.unique(np.floor((hits + false_alarms) * _MAX_POINTS / 2), return_index=True)
    points = [
        {"threshold": thresholds.item(i), "hits": hits.item(i), "false_alarms": false_alarms.item(i)}
        for i in kept
    ]
    return AlarmCurve(points, auc)
