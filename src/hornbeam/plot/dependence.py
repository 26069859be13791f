"""Partial dependence on one column, or on two."""

import datetime as dt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from hornbeam.errors import InputError
from hornbeam.plot import canvas
from hornbeam.plot.forests import check_forest, quantity_of

if TYPE_CHECKING:  # The pictures of networks must not pay for importing the forests.
    from hornbeam.forest.inspection.results import PairDependence, PartialDependence

_MAX_CURVES, _MAX_LEVELS = 40, 16


class _Curves(NamedTuple):
    column: str
    grid: list[Any]
    level: float
    bands: dict[str, np.ndarray]  # for each output drawn: (mean, low or high, grid)
    rows: list[Any]  # for each output drawn: the individual curves
    label: str


def partial_dependence(
    model: Any,
    column: Any,
    X: Any = None,
    *,
    individual: bool = False,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the average prediction as one column is set to each value, with its posterior interval.

    A classifier's probabilities are drawn for its positive class, which of two is by default the second, or
    else for the six classes that vary most. Of a category, at most 16 levels are drawn. A pair gives a map or
    a few curves.

    Args:
        model: A fitted forest.
        column: Its name, or its position in the training table. Or a pair of those.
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
    if isinstance(column, tuple | list):
        if individual:
            raise InputError("individual is for one column, not for a pair.")
        pair = model.partial_dependence(column, X, grid=_MAX_LEVELS, level=level)
        return draw_pair(pair, quantity=quantity_of(model), ax=ax)
    found = model.partial_dependence(column, X, level=level)
    return draw_dependence(found, quantity=quantity_of(model), individual=individual, ax=ax)


def draw_dependence(
    found: "PartialDependence", *, quantity: str, individual: bool = False, ax: Axes | None
) -> Axes:
    mean, low, high = (
        np.reshape(part, (len(found.grid), -1)) for part in (found.mean, found.low, found.high)
    )
    if found.classes is None:
        outputs, label = {"average": 0}, quantity
    elif found.positive is not None:
        outputs = {"average": found.positive}
        label = f"probability that {quantity} is {found.classes[found.positive]}"
    else:
        varying = np.sort(np.argsort(-np.ptp(mean, axis=0))[: len(canvas.PALETTE)])
        outputs, label = {str(found.classes[output]): output for output in varying}, "probability"
    bands = {name: np.stack([mean, low, high])[..., output] for name, output in outputs.items()}
    singles = np.reshape(found.individual, (-1, *mean.shape))[: _MAX_CURVES if individual else 0]
    rows = [singles[..., output] for output in outputs.values()]
    drawn = _Curves(found.column, found.grid, found.level, bands, rows, label)
    ax, key = (_draw_levels if found.is_category else _draw_curves)(ax, drawn)
    value_axis = ax.xaxis if found.is_category else ax.yaxis
    if found.classes is None:
        canvas.number_ticks(value_axis)
    else:
        canvas.percent_ticks(value_axis)
    canvas.add_legend(ax, key)
    return ax


def _draw_curves(ax: Axes | None, drawn: _Curves) -> tuple[Axes, dict[str, Any]]:
    column, grid, level, bands, rows, label = drawn
    ax, key = canvas.chart(ax, aspect=0.55), dict[str, Any]()
    x, unit = _positions(ax.xaxis, grid)
    for (name, (mean, low, high)), curves, colour in zip(bands.items(), rows, canvas.PALETTE, strict=False):
        if len(curves):
            lines = [np.c_[x, curve] for curve in curves]
            ax.add_collection(LineCollection(lines, color=colour, alpha=0.18, linewidth=0.6))
        band = ax.fill_between(x, low, high, color=colour, alpha=0.22, linewidth=0)
        (key[name],) = ax.plot(
            x, mean, color=colour, linewidth=1.8, marker="o" if len(x) <= 10 else "", markersize=4
        )
    if len(bands) == 1:
        key[f"{100 * level:g}% interval"] = band
    canvas.label_axes(ax, column + unit, label)
    return ax, key


def _draw_levels(ax: Axes | None, drawn: _Curves) -> tuple[Axes, dict[str, Any]]:
    """Draw the levels from the highest prediction to the lowest. Of many levels, only both ends are drawn."""
    column, grid, level, bands, rows, label = drawn
    order = np.argsort(-next(iter(bands.values()))[0], kind="stable")
    title = column
    each_end = (_MAX_LEVELS if len(bands) == 1 else _MAX_LEVELS // 2) // 2  # Several classes need room.
    if len(order) > 2 * each_end:
        title += f" ({2 * each_end} of the {len(order):,} levels tried)"
        order = np.append(order[:each_end], order[-each_end:])
    names = [value_name(grid[place]) for place in order]
    ax, key = canvas.named_rows(ax, names, min_pitch=6 * len(bands) + 8), dict[str, Any]()
    for index, ((name, band), singles, colour) in enumerate(
        zip(bands.items(), rows, canvas.PALETTE, strict=False)
    ):
        y = np.arange(len(order)) + 0.7 * (index - (len(bands) - 1) / 2) / len(bands)
        mean, low, high = band[:, order]
        if len(singles):
            ax.scatter(singles[:, order], np.tile(y, (len(singles), 1)), marker="|", color=colour, alpha=0.2)
        whiskers = ax.hlines(y, low, high, color=colour, alpha=0.45, linewidth=3)
        key[name] = ax.scatter(mean, y, s=22, color=colour, zorder=3)
    if len(bands) == 1:
        key[f"{100 * level:g}% interval"] = whiskers
    else:
        for boundary in np.arange(1, len(order)) - 0.5:
            ax.axhline(boundary, color=canvas.GREY, linewidth=0.5)
    canvas.label_axes(ax, f"{label}, by {title}")
    return ax, key


def _as_number(value: float | dt.time | dt.timedelta) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    return value.total_seconds() / 3600 if isinstance(value, dt.timedelta) else value


def draw_pair(found: "PairDependence", *, quantity: str, ax: Axes | None) -> Axes:
    """Draw a curve for each of a category's few levels, with its interval, or else a map of the means."""
    bands, label = np.stack([found.mean, found.low, found.high]), quantity
    if found.classes is not None:
        output = int(np.ptp(found.mean, axis=(0, 1)).argmax()) if found.positive is None else found.positive
        bands, label = bands[..., output], f"probability that {quantity} is {found.classes[output]}"
    value_ticks = canvas.number_ticks if found.classes is None else canvas.percent_ticks
    # Any category runs down the page, or is the one with the curves.
    across, down = (1, 0) if found.is_category[0] else (0, 1)
    bands = bands.transpose(0, 1 + down, 1 + across)
    if not found.is_category[across] and len(found.grids[down]) <= len(canvas.PALETTE):
        names = [f"{found.columns[down]} = {value_name(value)}" for value in found.grids[down]]
        curves = dict(zip(names, bands.transpose(1, 0, 2), strict=True))
        drawn = _Curves(
            found.columns[across], found.grids[across], found.level, curves, [()] * len(names), label
        )
        ax, key = _draw_curves(ax, drawn)
        value_ticks(ax.yaxis)
        canvas.add_legend(ax, key)
        return ax
    ax = canvas.chart(ax, aspect=0.62)
    ax.grid(False)
    (x, x_unit), (y, y_unit) = (
        _positions(axis, found.grids[place], is_category=found.is_category[place])
        for axis, place in ((ax.xaxis, across), (ax.yaxis, down))
    )
    cells = ax.pcolormesh(x, y, bands[0], shading="nearest", cmap="viridis", rasterized=True)
    bar = ax.figure.colorbar(cells, ax=ax, pad=0.02)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=canvas.GREY, labelcolor=canvas.MUTED, labelsize=canvas.FONT_SIZE - 0.5)
    value_ticks(bar.ax.yaxis)
    lines = canvas.wrapped(label, 0.8 * canvas.size_of(ax)[1], max_lines=2)
    bar.set_label("\n".join(lines), size=canvas.FONT_SIZE, color=canvas.MUTED, **canvas.AS_TYPED)
    canvas.label_axes(ax, found.columns[across] + x_unit, found.columns[down] + y_unit)
    return ax


def _positions(axis: Axis, grid: list[Any], *, is_category: bool = False) -> tuple[np.ndarray, str]:
    """Where the values lie on the axis, which gets ticks to suit; and their unit, for its label."""
    if is_category or grid == [None]:
        names = [canvas.wrapped(value_name(value), 90, max_lines=1)[0] for value in grid]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if axis is axis.axes.xaxis else {}
        axis.set_ticks(range(len(grid)), names, **slant, **canvas.AS_TYPED)
        return np.arange(len(grid)), ""
    if isinstance(grid[0], dt.date):
        axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(ConciseDateFormatter(locator))
        return date2num(grid), ""
    numbers = np.array([_as_number(value) for value in grid])
    canvas.number_ticks(axis, whole=bool(np.all(numbers == numbers.round())))
    return numbers, " (hours)" if isinstance(grid[0], dt.time | dt.timedelta) else ""


def value_name(value: Any) -> str:
    return "(blank)" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
