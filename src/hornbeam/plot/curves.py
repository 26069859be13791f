"""Survival curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.plot import canvas
from hornbeam.plot.forests import check_forest

_NO_EVENT = "chance of no event yet"


def survival(
    model: Any,
    X: Any,
    *,
    labels: Sequence[Any] | None = None,
    cause: Any = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw each of up to six rows' chance of no event over the follow-up, with its interval.

    Args:
        model: A fitted `SurvivalForest`.
        X: The rows.
        labels: A name for each. By default their positions.
        cause: One of the model's competing causes, whose cumulative incidence to draw instead.
        level: The probability of the intervals.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import hornbeam as hb
        >>> model = hb.SurvivalForest().fit({"load": range(100)}, range(100, 0, -1), event=True)
        >>> hb.plot.survival(model, {"load": [20, 80]}, labels=["light", "heavy"]).figure.savefig("life.png")
    """
    if check_forest(model) != "survival":
        raise InputError(f"This picture is of a SurvivalForest, not of {type(model).__name__}.")
    n_rows = len(model.predict(X))
    if not 1 <= n_rows <= len(canvas.PALETTE):
        raise InputError(f"X has {counted(n_rows, 'row')}. Choose 1 to {len(canvas.PALETTE)} to draw.")
    names = [f"row {row}" for row in range(n_rows)] if labels is None else list(map(str, labels))
    if len(set(names)) != n_rows or len(names) != n_rows:
        raise InputError(f"labels must give each of the {counted(n_rows, 'row')} a name of its own.")
    times = model.unique_times_
    if cause is None:
        chance, curves = _NO_EVENT, model.predict_survival(X, times)
        ends = model.predict_survival_interval(X, times, level=level)
    else:
        chance, curves = f"cumulative incidence of {cause}", model.predict_incidence(X, times, cause=cause)
        ends = model.predict_incidence_interval(X, times, cause=cause, level=level)
    bands = dict(zip(names, np.dstack([curves, ends]), strict=True))
    return draw_curves(times, bands, time=model.target_name_, chance=chance, ax=ax)


def draw_curves(
    times: np.ndarray,
    curves: Mapping[str, np.ndarray],
    *,
    time: str | None,
    chance: str = _NO_EVENT,
    ax: Axes | None,
) -> Axes:
    """Draw curves by name. Each is (times, 3): the estimate, and its interval's ends."""
    ax, key = canvas.chart(ax, aspect=0.55), dict[str, Any]()
    for (name, curve), colour in zip(curves.items(), canvas.PALETTE, strict=False):
        ax.fill_between(times, curve[:, 1], curve[:, 2], color=colour, alpha=0.18, linewidth=0)
        (key[name],) = ax.plot(times, curve[:, 0], color=colour, linewidth=1.8)
    ax.set(xlim=(times[0], times[-1]), ylim=(0, 1.02))
    canvas.number_ticks(ax.xaxis)
    canvas.percent_ticks(ax.yaxis)
    canvas.label_axes(ax, time or "time", chance)
    canvas.add_legend(ax, key)
    return ax
