"""What all pictures share: colours, axes of a fitting size, and text that shows as typed."""

import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hornbeam.display import format_number, printable
from hornbeam.errors import InputError

# Blue and orange stay apart under each common kind of colour blindness.
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE = "#2166a5", "#dbe9f6", "#c75b12", "#fde3cc"
LIGHT_BLUE, LIGHT_ORANGE = "#8db8de", "#eda566"
INK, MUTED, GREY, PALE_GREY = "#1f2933", "#5b6670", "#aab3bb", "#e6e9ec"
PALETTE = (BLUE, ORANGE, "#2a9d8f", "#a4508b", "#b8960c", "#6b7680")

FONT_SIZE = 9.5
LINE_HEIGHT = 1.25 * FONT_SIZE
POINTS_PER_INCH = 72
# Without these, Matplotlib reads what lies between two dollar signs as a formula.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

_WIDTH_INCHES = 7.0
_AXIS_POINTS = 48  # the room under a chart for its ticks and label


class FittingFigure(Figure):
    """A figure that Hornbeam made for one picture, and may therefore resize."""


def detached_axes(width: float) -> Axes:
    """Axes on a new figure that pyplot does not track. `width` is in inches; the picture sets the height."""
    return FittingFigure(figsize=(width, width), layout="constrained").add_subplot()


def axes_for(ax: Axes | None) -> Axes:
    """The user's axes, or new ones that pyplot will show."""
    if ax is None:
        from matplotlib import pyplot

        size = (_WIDTH_INCHES, _WIDTH_INCHES)
        return pyplot.figure(figsize=size, layout="constrained", FigureClass=FittingFigure).add_subplot()
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def resize(ax: Axes, *, height: float, width: float | None = None) -> None:
    """Set the figure's size in points, unless the user made it."""
    if isinstance(ax.figure, FittingFigure):
        inches = ax.figure.get_figwidth() if width is None else width / POINTS_PER_INCH
        ax.figure.set_size_inches(inches, height / POINTS_PER_INCH)


def size_of(ax: Axes) -> tuple[float, float]:
    """The width and the height that a picture can use, in points."""
    width, height = (ax.figure if isinstance(ax.figure, FittingFigure) else ax).bbox.size
    return width * POINTS_PER_INCH / ax.figure.dpi, height * POINTS_PER_INCH / ax.figure.dpi


def chart(ax: Axes | None, *, aspect: float = 0.62) -> Axes:
    """Axes with pale lines and no box, for a chart of y against x."""
    ax = axes_for(ax)
    resize(ax, height=aspect * max(size_of(ax)[0], 340))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=MUTED, labelsize=FONT_SIZE - 0.5)
    ax.grid(color=PALE_GREY, linewidth=0.7)
    ax.set_axisbelow(True)
    return ax


def row_chart(ax: Axes | None, height: float) -> Axes:
    """Axes for rows that run down the page and need `height` points."""
    ax = chart(ax)
    resize(ax, height=height + _AXIS_POINTS)
    ax.spines["left"].set_visible(False)
    ax.yaxis.grid(False)
    ax.tick_params(axis="y", length=0, labelcolor=INK, labelsize=FONT_SIZE)
    return ax


def named_rows(ax: Axes | None, names: Sequence[str], *, min_pitch: float = 0) -> Axes:
    """A chart with short names at its left. Row i is at y = i."""
    ax = axes_for(ax)
    labels = [wrapped(name, 0.42 * size_of(ax)[0], max_lines=2) for name in names]
    pitch = max(LINE_HEIGHT * max(map(len, labels), default=1) + 7, min_pitch)
    row_chart(ax, pitch * max(len(names), 2))
    ax.set_yticks(range(len(names)), ["\n".join(lines) for lines in labels], **AS_TYPED)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    return ax


def captioned_rows(ax: Axes | None, captions: Sequence[str], thickness: float) -> tuple[Axes, np.ndarray]:
    """A chart with a sentence over each row, and each row's top. The y axis is in points, downwards."""
    ax = axes_for(ax)
    width, tops, y = size_of(ax)[0] - 30, [], 2.0
    for caption in captions:
        lines = wrapped(caption, width, max_lines=6)
        write(ax, 0, y, "\n".join(lines), va="top", transform=ax.get_yaxis_transform(), bbox=_backing(ax))
        tops.append(y + LINE_HEIGHT * len(lines) + 2)
        y = tops[-1] + thickness + 11
    row_chart(ax, y)
    ax.set(yticks=[], ylim=(y - 3, 0))
    return ax, np.array(tops)


def write(ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Write text exactly as it is typed."""
    usual: dict[str, Any] = {"size": FONT_SIZE, "color": INK, "in_layout": False}
    ax.text(x, y, text, **usual | AS_TYPED | style)


def write_beside(ax: Axes, x: float, y: float, text: str) -> None:
    """Write a value just after the end of its bar."""
    style: dict[str, Any] = {"va": "center", "size": FONT_SIZE - 0.5, "color": INK, "bbox": _backing(ax)}
    ax.annotate(text, (x, y), (4, 0), textcoords="offset points", **style | AS_TYPED)


def _backing(ax: Axes) -> dict[str, Any]:
    """The style of a box behind text, which keeps grid lines from running through it."""
    return {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.5}


def _names_width(ax: Axes) -> float:
    """The width that the y axis takes from the picture. A user's axes have that room outside them."""
    if not isinstance(ax.figure, FittingFigure):
        return 0
    if ax.spines["left"].get_visible():
        return _AXIS_POINTS
    lines = [line for label in ax.get_yticklabels() for line in label.get_text().splitlines()]
    return max(map(text_width, lines), default=0)


def label_axes(ax: Axes, x: str, y: str = "") -> None:
    width, height = size_of(ax)
    for set_label, text, room in (
        (ax.set_xlabel, x, 0.9 * width - _names_width(ax)),
        (ax.set_ylabel, y, 0.85 * height),
    ):
        set_label("\n".join(wrapped(text, room, max_lines=3)), size=FONT_SIZE, color=MUTED, **AS_TYPED)


def add_legend(ax: Axes, handles: Mapping[str, Any]) -> None:
    """Put a legend above the chart, where it can hide nothing."""
    room = size_of(ax)[0] - _names_width(ax) - 10
    labels = [wrapped(label, room - 24, max_lines=1)[0] for label in handles]
    n_columns = max(1, int(room // (max(map(text_width, labels)) + 28)))
    # The labels go in afterwards, because a legend drops any that begins with an underscore.
    legend = ax.legend(
        list(handles.values()),
        [" "] * len(handles),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        frameon=False,
        borderaxespad=0.7,
        borderpad=0,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.2,
        fontsize=FONT_SIZE - 0.5,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, color=MUTED, **AS_TYPED)
    n_rows = math.ceil(len(labels) / n_columns)
    resize(ax, height=size_of(ax)[1] + 1.3 * LINE_HEIGHT * n_rows)


class _SpacedTicks(MaxNLocator):
    """As many round ticks as the axis has room for once it is laid out, and none past `highest`."""

    def __init__(self, axis: Axis, *, whole: bool = False, highest: float = np.inf) -> None:
        super().__init__(steps=[1, 2, 5, 10], integer=whole)
        self._axis, self._highest = axis, highest

    def __call__(self) -> list[float]:
        axis = self._axis
        is_across = axis is axis.axes.xaxis
        length = axis.axes.bbox.size[0 if is_across else 1] * POINTS_PER_INCH / axis.axes.figure.dpi
        low, high = sorted(axis.get_view_interval())
        for n_bins in range(7, 0, -1):
            self.set_params(nbins=n_bins)
            ticks = [tick for tick in self.tick_values(low, high) if low <= tick <= min(high, self._highest)]
            labels = axis.get_major_formatter().format_ticks(ticks)
            needed = max(map(text_width, labels), default=0) + 12 if is_across else 2 * LINE_HEIGHT
            if len(ticks) < 2 or (ticks[1] - ticks[0]) * length >= needed * (high - low):
                break
        return ticks


def percent_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(_SpacedTicks(axis, highest=1 + 1e-9))
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def percent_bars(ax: Axes, longest: float, *, room: float = 1.0) -> None:
    """Start the x axis at 0%, with space for a value after the longest bar. Bars get `room` of the width."""
    percent_ticks(ax.xaxis)
    ax.set_xlim(0, (longest or 1.0) / (1 - min(52 / (room * size_of(ax)[0]), 0.5)))


def number_ticks(*axes: Axis, whole: bool = False) -> None:
    """Write each tick's number in full, in place of Matplotlib's offset in the corner."""
    for axis in axes:
        axis.set_major_locator(_SpacedTicks(axis, whole=whole))
        axis.set_major_formatter(FuncFormatter(_tick_text))


def _tick_text(value: float, _: int) -> str:
    return f"{value:,.12g}" if 1e4 <= abs(value) < 1e9 else format_number(value + 0.0, 12)


def show_nothing(ax: Axes | None, message: str) -> Axes:
    """Show a sentence in place of a picture that would be empty."""
    ax = axes_for(ax)
    resize(ax, height=4 * LINE_HEIGHT)
    ax.set_axis_off()
    text = "\n".join(wrapped(message, 0.9 * size_of(ax)[0], max_lines=3))
    write(ax, 0.5, 0.5, text, ha="center", va="center", color=MUTED, transform=ax.transAxes)
    return ax


def text_width(text: str, *, bold: bool = False) -> float:
    """The width of a text in points, at `FONT_SIZE`."""
    return _measured(text, FontProperties(size=FONT_SIZE, weight="bold" if bold else "normal"))


@functools.lru_cache(maxsize=4096)
def _measured(text: str, font: FontProperties) -> float:
    with warnings.catch_warnings(action="ignore"):  # A missing glyph is reported when it is drawn.
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def wrapped(text: str, width: float, *, max_lines: int, bold: bool = False) -> list[str]:
    """Wrap text to `width` points, between words where possible. An ellipsis ends text that is too long."""
    rest, lines = printable(text), list[str]()
    while True:
        fits = min(len(rest), int(width))  # No letter is narrower than a point.
        while fits > 1 and (taken := text_width(rest[:fits], bold=bold)) > width:
            fits = max(1, min(fits - 1, int(fits * width / taken) + 1))
        if fits == len(rest):
            return [*lines, rest]
        if len(lines) == max_lines - 1:
            return [*lines, rest[: max(fits - 2, 1)] + "\N{HORIZONTAL ELLIPSIS}"]
        end = max(range(fits // 3 + 1, fits + 1), key=lambda end: (_break_quality(rest, end), end), default=1)
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()


def _break_quality(text: str, place: int) -> int:
    """How good a place is for a line break: 2 at a space, 1 between the parts of a name, otherwise 0."""
    before, after = text[place - 1], text[place]
    if after == " ":
        return 2
    return 1 if before in "_-/=" or (before.islower() and after.isupper()) else 0
