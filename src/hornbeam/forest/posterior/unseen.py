"""The doubt about rows that hold a value which the fit never saw. It widens intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.forest.families.drift import Drift, Drifting
from hornbeam.table.codes import Binned

# A 90% interval reaches somewhat further than the column's last slope would lead, in either direction.
_EXTRAPOLATION = Drift(None, sizes=(0.6, 1.4))
_N_FILLS = 11  # A prime, so that each feature can take its fills in another order.


@dataclass(frozen=True)
class Extrapolating(Drifting):
    """A family as it predicts rows beyond the fitted range. Their overshoots take the place of horizons."""

    drift: Drift = _EXTRAPOLATION

    def exceedance(self, f: Any, thresholds: np.ndarray) -> np.ndarray:
        """Only the rows beyond the range pay for the bisection."""
        above, beyond = self.family.exceedance(f, thresholds), np.flatnonzero(f.overshoots)
        if len(beyond):
            above[beyond] = super().exceedance(
                f.take(beyond), np.broadcast_to(thresholds, len(above))[beyond]
            )
        return above

    def _mean_and_growth(self, f: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.mean(f), f.overshoots


def fills_of_blanks(code_shares: list[np.ndarray]) -> dict[int, np.ndarray]:
    """For each feature that was never blank in the fit, codes that are spread as its fitted ones were."""
    fills, steps = {}, np.arange(_N_FILLS)
    for feature, shares in enumerate(code_shares):
        if shares[0] == 0:
            order = (steps * (feature % (_N_FILLS - 1) + 1) + feature) % _N_FILLS
            fills[feature] = np.searchsorted(np.cumsum(shares), (order + 0.5) / _N_FILLS * shares.sum())
    return fills


def unforeseen_blanks(rows: Binned, fills: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Which rows are blank, in each feature that has a blank here and had none in the fit."""
    by_feature = rows.by_feature()
    return {feature: by_feature[feature] == 0 for feature in fills if not by_feature[feature].all()}


def spread_over_blanks(
    draws: np.ndarray,
    rows: Binned,
    fills: dict[int, np.ndarray],
    evaluate: Callable[[Binned, np.ndarray], np.ndarray],
) -> None:
    """Give rows with an unforeseen blank or level the spread between the values that it may stand for.

    Each split sends such a row to a side of its own choosing, so the sum of the trees averages the values
    out. Here each draw takes one value instead, and the draws keep their mean. `evaluate` gives the draws
    of some rows, from their codes and their positions.
    """
    blank = unforeseen_blanks(rows, fills)
    if not blank:
        return
    chosen = np.flatnonzero(np.logical_or.reduce(list(blank.values())))
    filled, spread = rows.take(chosen), draws[chosen]
    for fill in range(min(_N_FILLS, draws.shape[2])):
        for feature, is_blank in blank.items():
            filled.by_feature()[feature][is_blank[chosen]] = fills[feature][fill]
        spread[:, :, fill::_N_FILLS] = evaluate(filled, chosen)[:, :, fill::_N_FILLS]
    draws[chosen] = spread + np.mean(draws[chosen] - spread, axis=2, keepdims=True)
