"""Rules with their rates and intervals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam.checks import result_of
from hornbeam.display import counted, format_percent
from hornbeam.plot import canvas
from hornbeam.rules.results import Rules

_BAR = 13.0  # a bar's thickness, in points


def rules(found: Rules, *, ax: Axes | None = None) -> Axes:
    """Draw the outcome's rate under each rule, its interval, and the rate that it is compared with.

    A rule that is not `confirmed` is grey.

    Args:
        found: The result of `why`.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.why({"months": list(range(100)), "churn": [True] * 30 + [False] * 70}, "churn")
        >>> hb.plot.rules(found).figure.savefig("rules.png")
    """
    result_of("hornbeam.why", found, Rules)
    groups = [*found, found.otherwise]
    captions = [
        f"{number}. {rule.text} ({counted(rule.n_rows, 'row')})" for number, rule in enumerate(found, 1)
    ]
    captions.append(
        f"{'Otherwise' if found else 'Nothing stands out'} ({counted(found.otherwise.n_rows, 'row')})"
    )
    ax, tops = canvas.captioned_rows(ax, captions, _BAR)

    middles, rates = tops + _BAR / 2, np.array([group.rate for group in groups])
    lows, highs = np.array([group.rate_interval for group in groups]).T
    colours = [canvas.LIGHT_ORANGE if rule.confirmed else canvas.GREY for rule in found]
    ax.barh(middles, np.nan_to_num(rates), _BAR, color=[*colours, canvas.GREY])
    compared = [rule.rate_outside for rule in found]
    outside = ax.scatter(compared, middles[:-1], s=22, marker="D", color=canvas.BLUE, zorder=3, clip_on=False)
    whiskers = ax.hlines(middles, lows, highs, color=canvas.INK, linewidth=1.3)
    for rate, high, middle in zip(rates, highs, middles, strict=True):
        canvas.write_beside(ax, high, middle, "?" if np.isnan(rate) else format_percent(rate))
    canvas.percent_bars(ax, highs.max())
    canvas.label_axes(ax, f"rows where {found.outcome}")
    legend: dict[str, Any] = {f"{100 * found.level:g}% interval": whiskers}
    if found:
        legend["rate outside"] = outside
    canvas.add_legend(ax, legend)
    return ax
