"""Widening the intervals of rows that hold a level or a blank which the fit never saw."""

from collections.abc import Callable

import numpy as np

from hornbeam.table.codes import Binned

_N_FILLS = 11  # A prime, so that each feature can take its fills in another order.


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
