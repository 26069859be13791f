"""Charts of explanations: their probabilities, and what speaks for them."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hornbeam.checks import result_of, whole_number
from hornbeam.display import format_from_log, format_percent
from hornbeam.errors import InputError
from hornbeam.mre.contributions import Finding
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.results import Explanations
from hornbeam.mre.validation import Validation
from hornbeam.network.labels import in_words
from hornbeam.plot import canvas

_BAR = 10.0


def probabilities(found: Explanations, *, ax: Axes | None = None) -> Axes:
    """Draw each explanation's probability before and after the evidence.

    Args:
        found: The result of `explain`.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.explain(hb.examples.network("asia"), {"xray": "yes", "dysp": "yes"})
        >>> hb.plot.probabilities(found).figure.savefig("probabilities.png")
    """
    if chosen_explanation(found, None) is None:
        return canvas.show_nothing(ax, found.verdict)
    return probability_bars({f"{rank}.": each for rank, each in enumerate(found, 1)}, ax=ax)


def probability_bars(shown: Mapping[str, Explanation], *, ax: Axes | None = None) -> Axes:
    """Draw the chart of `probabilities`. Each explanation's key gives the first words of its caption."""
    captions = [
        f"{opening} Bayes factor {format_from_log(each.log_bayes_factor)}: {each.in_words}"
        for opening, each in shown.items()
    ]
    ax, tops = canvas.captioned_rows(ax, captions, 2 * _BAR + 2)
    priors, posteriors = [each.prior for each in shown.values()], [each.posterior for each in shown.values()]
    bars = []
    for shares, offset, colour in ((priors, 0, canvas.GREY), (posteriors, _BAR + 2, canvas.ORANGE)):
        middles = tops + offset + _BAR / 2
        bars.append(ax.barh(middles, shares, _BAR, color=colour))
        for share, middle in zip(shares, middles, strict=True):
            canvas.write_beside(ax, share, middle, format_percent(share))
    canvas.percent_bars(ax, max(posteriors))
    canvas.label_axes(ax, "probability")
    canvas.add_legend(ax, {"prior": bars[0], "posterior": bars[1]})
    return ax


def findings(
    found: Explanations,
    *,
    explanation: Explanation | None = None,
    max_observations: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each observation multiplies an explanation's Bayes factor by, given the others.

    Args:
        found: The result of `explain`.
        explanation: One of its explanations. By default the best.
        max_observations: The most observations to draw. Those that bear most on the explanation are chosen.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.explain(hb.examples.network("asia"), {"xray": "yes", "dysp": "yes"})
        >>> hb.plot.findings(found).figure.savefig("findings.png")
    """
    explanation = chosen_explanation(found, explanation)
    whole_number("max_observations", max_observations, least=1)
    if explanation is None:
        return canvas.show_nothing(ax, found.verdict)
    shown = sorted(
        strongest_findings(found, explanation, max_observations), key=lambda f: -f.log_bayes_factor
    )
    if not shown:
        return canvas.show_nothing(ax, "Nothing else was observed.")
    evidence = found.evidence
    ax = canvas.named_rows(ax, [in_words(found.network, {f.variable: evidence[f.variable]}) for f in shown])
    decades = np.array([finding.log_bayes_factor for finding in shown]) / math.log(10)
    longest = 1.25 * abs(decades[np.isfinite(decades)]).max(initial=0.25)
    decades = decades.clip(-longest, longest)
    ax.barh(range(len(shown)), decades, 0.62, color=np.where(decades > 0, canvas.ORANGE, canvas.BLUE))
    for row, (finding, length) in enumerate(zip(shown, decades, strict=True)):
        # The factor is written to the right of the axis, where it cannot run into the names.
        canvas.write_beside(ax, max(length, 0), row, format_from_log(finding.log_bayes_factor, 3))
    ax.axvline(0, color=canvas.MUTED, linewidth=0.8)
    low, high = min(decades.min(), 0), max(decades.max(), 0.3)
    ax.set_xlim(1.05 * low, high + 0.25 * (high - low))
    if high - low > 2:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    else:
        ticks = np.log10(
            [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100] if high - low > 1 else [0.1, 0.2, 0.5, 1, 2, 5, 10]
        )
        ax.set_xticks(ticks[(low <= ticks) & (ticks <= high + 0.01)])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda decade, _: format_from_log(decade * math.log(10))))
    canvas.label_axes(ax, "factor: above 1 speaks for it")
    return ax


def alarm_curve(validation: Validation, *, ax: Axes | None = None) -> Axes:
    """Draw the hits against the false alarms at each threshold, and mark the answer's own point."""
    ax = canvas.chart(ax, aspect=0.9)
    false_alarms, hits = (
        [0, *(point[name] for point in validation.curve)] for name in ("false_alarms", "hits")
    )
    (chance,) = ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=1, linestyle="--")
    (curve,) = ax.plot(false_alarms, hits, color=canvas.BLUE, clip_on=False)
    own_point = np.array([[validation.false_alarms], [validation.hits]], float)
    (own,) = ax.plot(*own_point, "o", color=canvas.ORANGE, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    canvas.percent_ticks(ax.xaxis, ax.yaxis)
    canvas.label_axes(ax, "false alarms", "hits")
    canvas.add_legend(ax, {"the answer": own, "any threshold": curve, "chance": chance})
    return ax


def chosen_explanation(found: Explanations, explanation: Explanation | None) -> Explanation | None:
    """Check a plot's arguments, and return the explanation that was given, or else the best."""
    result_of("hornbeam.explain", found, Explanations)
    if not isinstance(explanation, Explanation | None):
        raise InputError(f"explanation must be one of the result's, such as found[1], not {explanation!r}.")
    return explanation or found.best


def strongest_findings(found: Explanations, explanation: Explanation | None, count: int) -> list[Finding]:
    """The observations that bear most on an explanation, whether for or against it."""
    return sorted(found.findings(explanation), key=lambda finding: -finding._weight)[:count]
