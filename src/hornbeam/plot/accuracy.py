"""A forest's predictions against what happened."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.display import format_percent
from hornbeam.errors import InputError
from hornbeam.plot import canvas
from hornbeam.plot.forests import check_forest, named_column, target_name
from hornbeam.rules.intervals import Proportion, rate_interval
from hornbeam.table.row_values import finite_numbers, given_values

_MAX_POINTS = 300
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MAX_BINS, _ROWS_PER_BIN = 10, 20
_WHISKER_LEVEL = 0.95
_COVERAGE_LABELS = ("level of the interval", "rows inside it")

_Bin = tuple[int, float, float, float]  # as in `HeldOut.reliability`


def predictions(
    model: Any,
    X: Any,
    y: Any,
    *,
    level: float = 0.9,
    groups: Any = None,
    exposure: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's predictions and intervals against what happened.

    At most 300 rows are drawn. The shares inside and outside the intervals count all of them.

    Args:
        model: A fitted regressor.
        X: Rows that it was not fitted on.
        y: Their outcomes, or the name of that column of X.
        level: The probability of the intervals.
        groups: Their groups, as for `score`.
        exposure: Their exposures, as for `score`.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> import hornbeam as hb
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = hb.XBARTRegressor(n_trees=5).fit(X[:300], y[:300])
        >>> hb.plot.predictions(model, X[300:], y[300:]).figure.savefig("predictions.png")
    """
    if _check_predictor(model) == "classification":
        raise InputError("predictions draws a regressor. For a classifier, use calibration.")
    by_row = {"groups": groups, "exposure": model._exposure_of_outcomes(X, exposure)}
    predicted, intervals = model.predict(X, **by_row), model.predict_interval(X, level=level, **by_row)
    observed = _observed_numbers(named_column(y, "y", X), len(predicted))
    # Predictions run along x, because only that way round does a calibrated model follow the diagonal.
    target = target_name(model)
    ax = canvas.chart(ax, aspect=0.72)
    low, high = intervals.T
    inside = (low <= observed) & (observed <= high)
    shown = np.random.default_rng(0).permutation(len(observed))[:_MAX_POINTS]
    bars = ax.vlines(predicted[shown], low[shown], high[shown], color=canvas.BLUE, alpha=0.2, linewidth=1.2)
    key: dict[str, Any] = {f"{100 * level:g}% interval": bars}
    for name, rows, colour in (("inside", inside, canvas.BLUE), ("outside", ~inside, canvas.ORANGE)):
        own = shown[rows[shown]]
        points = ax.scatter(predicted[own], observed[own], s=10, color=colour, linewidth=0, zorder=3)
        key[f"{name}: {format_percent(rows.mean())}"] = points
    ends = [predicted[shown].min(), predicted[shown].max()]
    ax.plot(ends, ends, color=canvas.INK, linewidth=0.9)
    canvas.number_ticks(ax.xaxis, ax.yaxis)
    sample = f" ({len(shown)} of {len(observed):,} rows)" if len(shown) < len(observed) else ""
    canvas.label_axes(ax, f"predicted {target}{sample}", f"observed {target}")
    canvas.add_legend(ax, key)
    return ax


def calibration(
    model: Any, X: Any, y: Any, *, groups: Any = None, exposure: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how often things happen against how probable the model says they are.

    That is the positive class, which of two is by default the second, or else the most probable class. For a
    regressor it is that the outcome falls inside an interval.

    Args:
        model: A fitted regressor or classifier.
        X: Rows that it was not fitted on.
        y: Their outcomes, or the name of that column of X.
        groups: Their groups, as for `score`.
        exposure: Their exposures, as for `score`.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> import hornbeam as hb
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = hb.XBARTClassifier(n_trees=5).fit(X[:300], y[:300] > 150)
        >>> hb.plot.calibration(model, X[300:], y[300:] > 150).figure.savefig("calibration.png")
    """
    task, y = _check_predictor(model), named_column(y, "y", X)
    if task == "classification":
        if exposure is not None:
            raise InputError("A classifier has no exposure.")
        probabilities = model.predict_proba(X, groups=groups)
        observed = model._outcomes(y, _at_least_one(len(probabilities)))
        return _draw_class_calibration(model, observed, probabilities, ax)
    by_row = {"groups": groups, "exposure": model._exposure_of_outcomes(X, exposure)}
    intervals = [model.predict_interval(X, level=level, **by_row).T for level in _LEVELS]
    values = _observed_numbers(y, len(intervals[0].T))
    proportions = [
        Proportion(int(np.sum((low <= values) & (values <= high))), len(values)) for low, high in intervals
    ]
    return _draw_reliability(ax, list(_LEVELS), proportions, _COVERAGE_LABELS)


def _draw_class_calibration(
    model: Any, observed: np.ndarray, probabilities: np.ndarray, ax: Axes | None
) -> Axes:
    """`observed` holds places among the classes. Bins hold about equally many rows, and never part ties."""
    if (focus := model._posterior.family.focus) is not None:
        stated, happened = probabilities[:, focus], observed == focus
    else:
        stated, happened = probabilities.max(axis=1), observed == probabilities.argmax(axis=1)
    n_bins = np.clip(len(stated) // _ROWS_PER_BIN, 1, _MAX_BINS)
    bins = np.searchsorted(np.quantile(stated, np.arange(1, n_bins) / n_bins), stated)
    members = [bins == each for each in np.unique(bins)]
    proportions = [Proportion(int(happened[rows].sum()), int(rows.sum())) for rows in members]
    labels = reliability_labels(model, focus)
    return _draw_reliability(ax, [stated[rows].mean() for rows in members], proportions, labels)


def reliability_labels(model: Any, place: int | None) -> tuple[str, str]:
    """The axes' labels for the class at this place, or with None for each row's predicted class."""
    if place is not None:
        label = model.classes_[place]
        return f"predicted probability that {target_name(model)} is {label}", "how often it happened"
    return "probability of the predicted class", "how often it was right"


def draw_binned_rates(bins: Sequence[_Bin], labels: tuple[str, str], *, ax: Axes | None) -> Axes:
    proportions = [Proportion(round(n_rows * rate), n_rows) for n_rows, _, rate, _ in bins]
    return _draw_reliability(ax, [stated for _, stated, _, _ in bins], proportions, labels)


def draw_coverage(coverage: Mapping[float, float], n_rows: int, *, ax: Axes | None) -> Axes:
    proportions = [Proportion(round(n_rows * share), n_rows) for share in coverage.values()]
    return _draw_reliability(ax, list(coverage), proportions, _COVERAGE_LABELS)


def draw_binned_outcomes(
    bins: Sequence[_Bin], *, labels: tuple[str, str], are_shares: bool = False, ax: Axes | None
) -> Axes:
    """Draw the averages of rows with like predictions, which show a bias and no single row."""
    ax, (_, predicted, observed, error) = canvas.chart(ax, aspect=0.66), np.transpose(bins)
    ends = [predicted.min(), predicted.max()]
    (ideal,) = ax.plot(ends, ends, color=canvas.GREY, linestyle="--", linewidth=1)
    (line,) = ax.plot(predicted, observed, "o-", color=canvas.BLUE, markersize=4, linewidth=1.2)
    low, high = observed - 1.96 * error, observed + 1.96 * error
    whiskers = ax.vlines(predicted, low, high, color=canvas.BLUE, alpha=0.4, linewidth=2)
    (canvas.percent_ticks if are_shares else canvas.number_ticks)(ax.xaxis, ax.yaxis)
    canvas.label_axes(ax, *labels)
    canvas.add_legend(ax, {"observed": line, "95% interval": whiskers, "perfect": ideal})
    return ax


def _draw_reliability(
    ax: Axes | None, stated: list[float], proportions: list[Proportion], labels: tuple[str, str]
) -> Axes:
    ax = canvas.chart(ax, aspect=0.66)
    lows, highs = np.array([rate_interval(proportion, _WHISKER_LEVEL) for proportion in proportions]).T
    ends = [max(0.0, min(*stated, *lows) - 0.05), min(1.0, 1.1 * max(*stated, *highs))]
    (ideal,) = ax.plot(ends, ends, color=canvas.GREY, linestyle="--", linewidth=1)
    rates = [proportion.rate for proportion in proportions]
    (line,) = ax.plot(stated, rates, "o-", color=canvas.BLUE, markersize=4, linewidth=1.2)
    whiskers = ax.vlines(stated, lows, highs, color=canvas.BLUE, alpha=0.4, linewidth=2)
    canvas.percent_ticks(ax.xaxis, ax.yaxis)
    ax.margins(0.02)
    canvas.label_axes(ax, *labels)
    canvas.add_legend(ax, {"observed": line, f"{_WHISKER_LEVEL:.0%} interval": whiskers, "perfect": ideal})
    return ax


def _check_predictor(model: Any) -> str:
    task = check_forest(model)
    if other := {"survival": "survival", "effect": "effects"}.get(task):
        raise InputError(f"This picture is of a regressor or a classifier. For this model, use {other}.")
    return task


def _observed_numbers(y: Any, n_rows: int) -> np.ndarray:
    return finite_numbers(given_values(y, "y", _at_least_one(n_rows)))


def _at_least_one(n_rows: int) -> int:
    if n_rows == 0:
        raise InputError("X has no rows to draw.")
    return n_rows
