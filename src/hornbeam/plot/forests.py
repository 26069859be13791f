"""What a fitted forest has learnt, and how its chains behaved."""

import datetime as dt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from hornbeam.checks import whole_number
from hornbeam.display import format_number, format_percent
from hornbeam.errors import InputError, suggest
from hornbeam.plot import canvas

if TYPE_CHECKING:  # The other pictures must not pay for importing scikit-learn.
    from hornbeam.forest.inspection.results import Importance, PartialDependence

_PALETTE = (canvas.BLUE, canvas.ORANGE, "#2a9d8f", "#a4508b", "#b8960c", "#6b7680")
_MAX_CURVES, _MAX_LEVELS = 40, 16
_TRACE_NAMES = {
    "sigma": "sigma, the noise",
    "f": "mean f at some rows",
    "noise": "the noise at some rows",
    "leaf_scale": "the leaves' scale",
}


class _Effect(NamedTuple):
    found: "PartialDependence"
    bands: dict[str, np.ndarray]  # for each output drawn: (mean, low or high, grid)
    rows: list[np.ndarray]  # for each output drawn: the individual curves
    label: str


def importance(
    model: Any,
    X: Any = None,
    *,
    pairs: bool = False,
    max_columns: int = 12,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the most important columns' shares of the variance of f, with posterior intervals.

    Args:
        model: A fitted regressor or classifier.
        X: The rows over which f varies. By default, independent columns distributed as in training.
        pairs: Draw pairs of columns, by the share that needs both together.
        max_columns: The most columns, or pairs, to draw.
        level: The probability of the intervals.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> import hornbeam as hb
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = hb.XBARTRegressor(n_trees=5).fit(X, y)
        >>> hb.plot.importance(model, max_columns=5).figure.savefig("importance.png")
    """
    check_forest(model)
    whole_number("max_columns", max_columns, least=1)
    return draw_importance(
        (model.pair_importance if pairs else model.importance)(X, level=level), max_columns=max_columns, ax=ax
    )


def draw_importance(found: "Importance", *, max_columns: int = 12, ax: Axes | None) -> Axes:
    names = [name if isinstance(name, str) else " with ".join(name) for name in found.names[:max_columns]]
    if not names:
        return canvas.show_nothing(ax, "The forest splits on none.")
    ax, rows = canvas.named_rows(ax, names), range(len(names))
    means, lows, highs = found.mean[:max_columns], found.low[:max_columns], found.high[:max_columns]
    ax.barh(rows, means, 0.66, color=canvas.LIGHT_BLUE)
    whiskers = ax.hlines(rows, lows, highs, color=canvas.INK, linewidth=1.3)
    ends = np.maximum(means, highs)
    for row in rows:
        canvas.write_beside(ax, ends[row], row, format_percent(round(means[row], 4)))
    canvas.percent_bars(ax, ends.max(), room=0.6)
    extent = f" (top {max_columns} of {len(found.names):,})" * (max_columns < len(found.names))
    canvas.label_axes(ax, f"share of the model's variation{extent}")
    canvas.add_legend(ax, {f"{100 * found.level:g}% interval": whiskers})
    return ax


def partial_dependence(
    model: Any,
    column: str | int,
    X: Any = None,
    *,
    individual: bool = False,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the average prediction as one column is set to each value, with its posterior interval.

    A classifier's probabilities are drawn for the second of two classes, or else for the six classes that
    vary most. Of a category, at most 16 levels are drawn.

    Args:
        model: A fitted regressor or classifier.
        column: Its name, or its position in the training table.
        X: The rows to average over. By default, independent columns distributed as in training.
        individual: Add the curves of up to 40 single rows.
        level: The probability of the intervals.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> import hornbeam as hb
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = hb.XBARTRegressor(n_trees=5).fit(X, y)
        >>> hb.plot.partial_dependence(model, 2, X, individual=True).figure.savefig("effect.png")
    """
    check_forest(model)
    found = model.partial_dependence(column, X, level=level)
    return draw_dependence(found, target=target_name(model), individual=individual, ax=ax)


def draw_dependence(
    found: "PartialDependence", *, target: str, individual: bool = False, ax: Axes | None
) -> Axes:
    mean, low, high = (
        np.reshape(part, (len(found.grid), -1)) for part in (found.mean, found.low, found.high)
    )
    if found.classes is None:
        outputs, label = {"average": 0}, f"predicted {target}"
    elif len(found.classes) == 2:
        outputs, label = {"average": 1}, f"probability that {target} is {found.classes[1]}"
    else:
        varying = np.sort(np.argsort(-np.ptp(mean, axis=0))[: len(_PALETTE)])
        outputs, label = {str(found.classes[output]): output for output in varying}, "probability"
    bands = {name: np.stack([mean, low, high])[..., output] for name, output in outputs.items()}
    singles = np.reshape(found.individual, (-1, *mean.shape))[: _MAX_CURVES * individual]
    rows = [singles[..., output] for output in outputs.values()]
    ax, key = (_draw_levels if found.is_category else _draw_curves)(ax, _Effect(found, bands, rows, label))
    value_axis = ax.xaxis if found.is_category else ax.yaxis
    if found.classes is None:
        canvas.number_ticks(value_axis)
    else:
        canvas.percent_ticks(value_axis)
    canvas.add_legend(ax, key)
    return ax


def _draw_curves(ax: Axes | None, effect: _Effect) -> tuple[Axes, dict[str, Any]]:
    found, bands, rows, label = effect
    ax, key = canvas.chart(ax, aspect=0.55), dict[str, Any]()
    first = found.grid[0]
    if isinstance(first, dt.date):
        x, unit = date2num(found.grid), ""
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        x = np.array([_as_number(value) for value in found.grid])
        unit = " (hours)" * isinstance(first, dt.time | dt.timedelta)
        canvas.number_ticks(ax.xaxis, whole=bool(np.all(x == x.round())))
    for (name, (mean, low, high)), curves, colour in zip(bands.items(), rows, _PALETTE, strict=False):
        if len(curves):
            lines = [np.c_[x, curve] for curve in curves]
            ax.add_collection(LineCollection(lines, color=colour, alpha=0.18, linewidth=0.6))
        band = ax.fill_between(x, low, high, color=colour, alpha=0.22, linewidth=0)
        (key[name],) = ax.plot(
            x, mean, color=colour, linewidth=1.8, marker="o" * (len(x) <= 10), markersize=4
        )
    if len(bands) == 1:
        key[f"{100 * found.level:g}% interval"] = band
    canvas.label_axes(ax, found.column + unit, label)
    return ax, key


def _draw_levels(ax: Axes | None, effect: _Effect) -> tuple[Axes, dict[str, Any]]:
    """Levels from the highest prediction to the lowest. Of many, those at both ends."""
    found, bands, rows, label = effect
    order = np.argsort(-next(iter(bands.values()))[0], kind="stable")
    title = found.column
    each_end = (_MAX_LEVELS if len(bands) == 1 else _MAX_LEVELS // 2) // 2  # Several classes need room.
    if len(order) > 2 * each_end:
        title += f" ({2 * each_end} of the {len(order):,} levels tried)"
        order = np.append(order[:each_end], order[-each_end:])
    names = ["(blank)" if found.grid[level] is None else str(found.grid[level]) for level in order]
    ax, key = canvas.named_rows(ax, names, min_pitch=6 * len(bands) + 8), dict[str, Any]()
    for index, ((name, band), singles, colour) in enumerate(zip(bands.items(), rows, _PALETTE, strict=False)):
        y = np.arange(len(order)) + 0.7 * (index - (len(bands) - 1) / 2) / len(bands)
        mean, low, high = band[:, order]
        if len(singles):
            ax.scatter(singles[:, order], np.tile(y, (len(singles), 1)), marker="|", color=colour, alpha=0.2)
        whiskers = ax.hlines(y, low, high, color=colour, alpha=0.45, linewidth=3)
        key[name] = ax.scatter(mean, y, s=22, color=colour, zorder=3)
    if len(bands) == 1:
        key[f"{100 * found.level:g}% interval"] = whiskers
    else:
        for boundary in np.arange(1, len(order)) - 0.5:
            ax.axhline(boundary, color=canvas.GREY, linewidth=0.5)
    canvas.label_axes(ax, f"{label}, by {title}")
    return ax, key


def _as_number(value: float | dt.time | dt.timedelta) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    return value.total_seconds() / 3600 if isinstance(value, dt.timedelta) else value


def trace(model: Any, *, of: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the kept draws of a sampled quantity, with a line for each chain.

    Args:
        model: A fitted regressor or classifier.
        of: A key of `model.traces_`. By default "sigma" if there is one, or else "f".
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> import hornbeam as hb
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = hb.XBARTRegressor(n_trees=5).fit(X, y)
        >>> hb.plot.trace(model).figure.savefig("trace.png")
    """
    check_forest(model)
    traces = model.traces_
    name = of if of is not None else "sigma" if "sigma" in traces else "f"
    if name not in traces:
        raise InputError(f"The model has no trace of {name!r}. {suggest(name, traces)}")
    chains = traces[name].reshape(*traces[name].shape[:2], -1).mean(axis=2)
    ax, draws = canvas.chart(ax, aspect=0.4), np.arange(1, chains.shape[1] + 1)
    ax.set_prop_cycle(color=_PALETTE)
    lines = ax.plot(draws, chains.T, linewidth=0.9, alpha=0.85, marker="." * (len(draws) <= 40))
    canvas.number_ticks(ax.xaxis, whole=True)
    canvas.number_ticks(ax.yaxis)
    rhat = model.rhat_.get(name, np.nan)
    agreement = f" (R-hat {format_number(rhat, 3)})" if traces[name].ndim == 2 and np.isfinite(rhat) else ""
    canvas.label_axes(ax, f"draw{agreement}", _TRACE_NAMES.get(name, name))
    if 1 < len(lines) <= len(_PALETTE):
        canvas.add_legend(ax, {f"chain {number}": line for number, line in enumerate(lines, 1)})
    return ax


def check_forest(model: Any) -> None:
    from hornbeam.forest.estimators.base import ForestEstimator

    if not isinstance(model, ForestEstimator):
        raise InputError(f"Expected one of Hornbeam's forests, not {type(model).__name__}.")
    if not model.__sklearn_is_fitted__():
        raise InputError("The model has not been fitted yet.")


def target_name(model: Any) -> str:
    return model.target_name_ or "y"
