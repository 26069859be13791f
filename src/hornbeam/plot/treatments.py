"""A treatment's effects, and how far its arms overlap."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.display import counted
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.plot import canvas
from hornbeam.plot.forests import check_forest, named_column
from hornbeam.table.row_values import given_values

if TYPE_CHECKING:
    from hornbeam.forest.inspection.effects import AverageEffect

_N_POINTS, _ROWS_PER_POINT, _N_BINS = 100, 3, 20
_ROW = 10.0


def effects(model: Any, X: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the rows' effects from the lowest to the highest, with their intervals.

    A point is the average of three rows or more, so the picture shows no single row.

    Args:
        model: A fitted `CausalForest`.
        X: The rows.
        level: The probability of the intervals.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> X, treated = {"age": np.arange(200)}, np.arange(200) % 2
        >>> model = hb.CausalForest(n_draws=10).fit(X, treated * X["age"], treatment=treated)
        >>> hb.plot.effects(model, X).figure.savefig("effects.png")
    """
    _check_causal(model)
    model._require_one_arm("this picture")
    wording = model._wording()
    with warnings.catch_warnings():  # `predict_interval` gives the same ones.
        warnings.simplefilter("ignore", HornbeamWarning)
        means = model.predict(X)
    rows = wording.factor * np.column_stack([means, model.predict_interval(X, level=level)])
    parts = np.array_split(rows[rows[:, 0].argsort()], np.clip(len(rows) // _ROWS_PER_POINT, 1, _N_POINTS))
    mean, low, high = np.transpose([part.mean(axis=0) for part in parts])
    ax, shares = canvas.chart(ax, aspect=0.5), (np.arange(len(parts)) + 0.5) / len(parts)
    band = ax.fill_between(shares, low, high, color=canvas.BLUE, alpha=0.22, linewidth=0)
    (line,) = ax.plot(shares, mean, color=canvas.BLUE, linewidth=1.8)
    ax.axhline(0, color=canvas.INK, linewidth=0.9)
    ax.set_xlim(0, 1)
    canvas.percent_ticks(ax.xaxis)
    canvas.number_ticks(ax.yaxis)
    canvas.label_axes(ax, "rows, from the lowest effect to the highest", wording.axis)
    canvas.add_legend(ax, {"a row's effect": line, f"{100 * level:g}% interval": band})
    return ax


def overlap(model: Any, X: Any, treatment: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how each arm's rows are spread over the chance of treatment. Effects are learnt where both are.

    Args:
        model: A fitted `CausalForest`.
        X: The rows.
        treatment: Each row's arm, or the name of that column of X.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> X, treated = {"age": np.arange(200)}, np.arange(200) % 2
        >>> model = hb.CausalForest(n_draws=10).fit(X, treated * X["age"], treatment=treated)
        >>> hb.plot.overlap(model, X, treated).figure.savefig("overlap.png")
    """
    from hornbeam.forest.fitting.treatments import treatments_as_fitted

    _check_causal(model)
    if not model.arms_:
        raise InputError("This picture is of arms, and the model's treatment is a dose.")
    model._require_one_arm("this picture")
    chances = model.predict_propensity(X)
    treatment = given_values(named_column(treatment, "treatment", X), "treatment", len(chances))
    return draw_overlap(chances, treatments_as_fitted(treatment, model.arms_) > 0, ax=ax)


def draw_overlap(
    chances: np.ndarray,
    is_treated: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    ax: Axes | None,
    names: tuple[str, str] = ("treated", "untreated"),
) -> Axes:
    edges = np.linspace(0, 1, _N_BINS + 1)
    ax, key = canvas.chart(ax, aspect=0.45), dict[str, Any]()
    for name, rows, colour in (names[0], is_treated, canvas.ORANGE), (names[1], ~is_treated, canvas.BLUE):
        own = np.ones(rows.sum()) if weights is None else weights[rows]
        shares = np.histogram(chances[rows], edges, weights=own)[0] / (own.sum() or 1)
        ax.stairs(shares, edges, color=colour, linewidth=1.4)
        key[f"{name} ({rows.sum():,})"] = ax.stairs(shares, edges, color=colour, fill=True, alpha=0.25)
    ax.set_xlim(0, 1)
    canvas.percent_ticks(ax.xaxis, ax.yaxis)
    canvas.label_axes(ax, "chance of treatment, given the columns", "share of the arm's rows")
    canvas.add_legend(ax, key)
    return ax


def draw_averages(averages: Mapping[str, "AverageEffect"], *, ax: Axes | None) -> Axes:
    """Draw average effects by name, with their intervals. Those that the data cannot answer are grey."""
    found = list(averages.values())
    wording = found[0]._wording
    captions = [f"{name} ({counted(each.n_rows, 'row')})" for name, each in averages.items()]
    ax, tops = canvas.captioned_rows(ax, captions, _ROW)
    middles, (means, lows, highs) = (
        tops + _ROW / 2,
        wording.factor * np.transpose([[e.mean, e.low, e.high] for e in found]),
    )
    colours = [canvas.BLUE if each.answerable else canvas.GREY for each in found]
    whiskers = ax.hlines(middles, lows, highs, color=colours, alpha=0.5, linewidth=3.5)
    points = ax.scatter(means, middles, s=30, color=colours, zorder=3)
    ax.axvline(0, color=canvas.INK, linewidth=0.9, zorder=1)
    for each, high, middle in zip(found, highs, middles, strict=True):
        canvas.write_beside(ax, high, middle, wording.number(each.mean) if each.answerable else "?")
    least, most = min(0, lows.min()), max(0, highs.max())
    ax.set_xlim(least - 0.04 * (most - least), most + 0.16 * (most - least) or 1)
    canvas.number_ticks(ax.xaxis)
    canvas.label_axes(ax, wording.axis)
    canvas.add_legend(ax, {"average": points, f"{100 * found[0].level:g}% interval": whiskers})
    return ax


def _check_causal(model: Any) -> None:
    if check_forest(model) != "effect":
        raise InputError(f"This picture is of a CausalForest, not of {type(model).__name__}.")
