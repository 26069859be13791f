"""Which columns a fitted forest uses, and how its chains behaved."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.checks import whole_number
from hornbeam.display import format_number, format_percent
from hornbeam.errors import InputError, suggest
from hornbeam.plot import canvas

if TYPE_CHECKING:  # The pictures of networks must not pay for importing the forests.
    from hornbeam.forest.inspection.results import Importance

_TRACE_NAMES = {
    "sigma": "sigma, the noise",
    "f": "mean f at some rows",
    "noise": "the noise at some rows",
    "leaf_scale": "the leaves' scale",
}


def importance(
    model: Any,
    X: Any = None,
    *,
    pairs: bool = False,
    max_columns: int = 12,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the most important columns' shares of the model's variation (the variance of f), with intervals.

    Args:
        model: A fitted forest.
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
    # Columns that cancel each other have shares far above 1, beside which every other bar would vanish.
    means, lows, highs = (part[:max_columns].clip(max=1) for part in (found.mean, found.low, found.high))
    ax.barh(rows, means, 0.66, color=canvas.LIGHT_BLUE)
    whiskers = ax.hlines(rows, lows, highs, color=canvas.INK, linewidth=1.3)
    ends = np.maximum(means, highs)
    for row in rows:
        share = round(found.mean[row], 4)
        canvas.write_beside(ax, ends[row], row, f"{share:,.0%}" if share > 1 else format_percent(share))
    canvas.percent_bars(ax, ends.max(), room=0.6)
    extent = f" (top {max_columns} of {len(found.names):,})" if max_columns < len(found.names) else ""
    canvas.label_axes(ax, f"share of the model's variation{extent}")
    canvas.add_legend(ax, {f"{100 * found.level:g}% interval": whiskers})
    return ax


def trace(model: Any, *, of: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the kept draws of a sampled quantity, with a line for each chain.

    Args:
        model: A fitted forest.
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
    ax.set_prop_cycle(color=canvas.PALETTE)
    lines = ax.plot(draws, chains.T, linewidth=0.9, alpha=0.85, marker="." if len(draws) <= 40 else "")
    canvas.number_ticks(ax.xaxis, whole=True)
    canvas.number_ticks(ax.yaxis)
    rhat = model.rhat_.get(name, np.nan)
    agreement = f" (R-hat {format_number(rhat, 3)})" if traces[name].ndim == 2 and np.isfinite(rhat) else ""
    canvas.label_axes(ax, f"draw{agreement}", _TRACE_NAMES.get(name, name))
    if 1 < len(lines) <= len(canvas.PALETTE):
        canvas.add_legend(ax, {f"chain {number}": line for number, line in enumerate(lines, 1)})
    return ax


def check_forest(model: Any) -> str:
    """Refuse anything but a fitted forest, and return its task, such as "regression"."""
    from hornbeam.forest.models.base import ForestModel

    if not isinstance(model, ForestModel):
        raise InputError(f"Expected one of Hornbeam's forests, not {type(model).__name__}.")
    if not model._is_fitted:
        raise InputError("The model has not been fitted yet.")
    return model._posterior.family.task


def named_column(given: Any, subject: str, X: Any) -> Any:
    """The column of X that `given` names, or else `given` itself."""
    from hornbeam.forest.models.new_rows import column_or

    return column_or(given, subject, X)


def target_name(model: Any) -> str:
    return model.target_name_ or "y"


def quantity_of(model: Any) -> str:
    """What the model predicts, as a label for an axis. A classifier's pictures add the class."""
    if model._posterior.family.task == "effect":
        return f"effect on {model._wording().outcome}"
    quantity, exposure = model._posterior.family.quantity(target_name(model)), model._posterior.exposure_name
    return quantity if exposure is None else f"{quantity} per unit of {exposure}"
