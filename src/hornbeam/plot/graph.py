"""A network, bare or with an explanation drawn on it."""

import contextlib
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from hornbeam.checks import whole_number
from hornbeam.display import counted
from hornbeam.errors import LimitError
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.results import Explanations, abnormal_among
from hornbeam.network.labels import state_in_words, title_of
from hornbeam.network.model import Network
from hornbeam.plot import canvas
from hornbeam.plot.canvas import FONT_SIZE, LINE_HEIGHT, text_width, wrapped, write
from hornbeam.plot.explanations import chosen_explanation, strongest_findings
from hornbeam.plot.layout import Arc, GraphLayout, LayeredGraph
from hornbeam.plot.trails import Trails

_MAX_SHOWN_WHOLE, MAX_DRAWN = 12, 250
_KEY_SPACING = 1.3  # lines
_LABEL_WIDTH, _PADDING, _MARGIN = 108.0, 6.0, 8.0
_MIN_WIDTH = 300.0
_PAGE = (640.0, 760.0)  # The picture runs in whichever direction fits this better.
_ARROW_LENGTH, _ARROW_WIDTH = 6.0, 5.0


class Role(NamedTuple):
    name: str
    fill: str
    edge: str
    ink: str


# A fill means that something is wrong. The edge says whether that is inferred or was seen.
_EXPLAINS = Role("explanation", canvas.PALE_ORANGE, canvas.ORANGE, canvas.INK)
_EXPLAINS_NORMAL = Role("normal, in the explanation", "white", canvas.ORANGE, canvas.INK)
_OBSERVED = Role("observed", canvas.PALE_BLUE, canvas.BLUE, canvas.INK)
_OBSERVED_NORMAL = Role("observed as usual", "white", canvas.BLUE, canvas.INK)
_MARKED = {
    "target": _EXPLAINS._replace(name="target"),
    "observation": _OBSERVED._replace(name="observation"),
    None: Role("variable", "white", canvas.MUTED, canvas.INK),
}
_BETWEEN = Role("on a path between", "white", canvas.MUTED, canvas.INK)
_ASIDE = Role("other", "white", "#d0d5da", "#8a949d")
_KEYED = (_EXPLAINS, _EXPLAINS_NORMAL, _OBSERVED, _OBSERVED_NORMAL, _BETWEEN, *list(_MARKED.values())[:2])


class Box(NamedTuple):
    role: Role
    name: list[str]  # lines
    state: list[str]

    @property
    def size(self) -> tuple[float, float]:
        widths = [text_width(line) for line in self.name] + [
            text_width(line, bold=True) for line in self.state
        ]
        return max(*widths, 12) + 2 * _PADDING, LINE_HEIGHT * len(widths) + 1.5 * _PADDING


def network(
    found: Explanations | Network,
    *,
    explanation: Explanation | None = None,
    max_observations: int = 12,
    whole: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an explanation on its network, with the observations and the paths between them.

    Faulty and unusual states are filled with colour, and normal ones are white.

    Args:
        found: The result of `explain`; or a network of up to 250 variables, to draw it bare.
        explanation: One of its explanations. By default the best.
        max_observations: The most observations to draw. Those that bear most on the explanation are chosen.
        whole: Fade the rest of the network instead of leaving it out. By default, for up to 12 variables.
        ax: The Matplotlib axes to draw on, which are returned. By default those of a new figure.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.explain(hb.examples.network("asia"), {"xray": "yes", "dysp": "yes"})
        >>> hb.plot.network(found).figure.savefig("explanation.png")
    """
    if isinstance(found, Network):
        (boxes, arcs), footnote = _bare(found), ""
    else:
        explanation = chosen_explanation(found, explanation)
        whole_number("max_observations", max_observations, least=1)
        whole = len(found.network) <= _MAX_SHOWN_WHOLE if whole is None else whole
        boxes, arcs = _choose(found, explanation, max_observations, whole)
        if not boxes:
            return canvas.show_nothing(ax, found.verdict)
        footnote = _footnote(found, boxes)

    graph, sizes = LayeredGraph(list(boxes), arcs), {name: box.size for name, box in boxes.items()}
    rightwards, downwards = (
        graph.place(sizes),
        graph.place({name: size[::-1] for name, size in sizes.items()}),
    )
    runs_down = max(np.divide(downwards.size[::-1], _PAGE)) <= max(*np.divide(rightwards.size, _PAGE), 0.6)
    layout = _transposed(downwards) if runs_down else rightwards

    present = {box.role for box in boxes.values()}
    drawing = _Drawing(canvas.axes_for(ax), layout, [role for role in _KEYED if role in present], footnote)
    for arc, route in sorted(layout.routes.items(), key=lambda item: item[0].strong):
        drawing.arc(np.array(route), np.array([0, 1] if runs_down else [1, 0]), strong=arc.strong)
    for name, box in boxes.items():
        drawing.box(box, layout.centres[name])
    drawing.key()
    return drawing.ax


def _bare(net: Network) -> tuple[dict[str, Box], list[Arc]]:
    if len(net) > MAX_DRAWN:
        raise LimitError(f"A picture holds up to {MAX_DRAWN} variables, and this network has {len(net):,}.")
    boxes = {node.name: _box(net, node.name, _MARKED[node.role], "") for node in net.nodes}
    return boxes, [Arc(parent, child, strong=True) for child in net for parent in net.parents[child]]


def _box(net: Network, name: str, role: Role, state: str) -> Box:
    state_lines = wrapped(state, _LABEL_WIDTH, max_lines=2, bold=True) if state else []
    return Box(role, wrapped(title_of(net, name), _LABEL_WIDTH, max_lines=3), state_lines)


def _choose(
    found: Explanations, explanation: Explanation | None, max_observations: int, whole: bool
) -> tuple[dict[str, Box], list[Arc]]:
    net, causes = found.network, explanation.assignment if explanation else {}
    observed = list(found.evidence)
    if causes and not whole and len(observed) > max_observations:
        with contextlib.suppress(LimitError):  # Ranking them can need more memory than the answer did.
            observed = [finding.variable for finding in strongest_findings(found, explanation, len(observed))]
    observed = observed if whole else observed[:max_observations]
    strong = Trails(net, found.evidence).connecting(causes, observed)
    between = {name for arc in strong for name in arc}

    shown = [name for name in net if whole or name in between or name in causes or name in observed]
    states = found.evidence | causes
    abnormal, boxes = abnormal_among(found, states.keys() & shown), {}
    for name in shown:
        role, state = _BETWEEN if name in between else _ASIDE, states.get(name, "")
        if name in states:
            is_normal = abnormal[name].isdisjoint([state] if isinstance(state, str) else state)
            roles = (_EXPLAINS, _EXPLAINS_NORMAL) if name in causes else (_OBSERVED, _OBSERVED_NORMAL)
            role, state = (
                roles[is_normal],
                "uncertain" if isinstance(state, dict) else state_in_words(net, name, state),
            )
        boxes[name] = _box(net, name, role, state)
    pairs = [(parent, child) for child in boxes for parent in net.parents[child] if parent in boxes]
    strong |= {pair for pair in pairs if all(name in causes for name in pair)}
    return boxes, [Arc(*pair, strong=pair in strong) for pair in pairs]


def _footnote(found: Explanations, boxes: dict[str, Box]) -> str:
    n_observed = sum(name not in boxes for name in found.evidence)
    n_others = len(found.network) - len(boxes) - n_observed
    left_out = [counted(n_observed, "more observation")] * bool(n_observed)
    left_out += [counted(n_others, "other variable")] * bool(n_others)
    return f"Not drawn: {' and '.join(left_out)}." if left_out else ""


def _transposed(layout: GraphLayout) -> GraphLayout:
    return GraphLayout(
        {name: (x, y) for name, (y, x) in layout.centres.items()},
        {arc: [(x, y) for y, x in route] for arc, route in layout.routes.items()},
        (layout.size[1], layout.size[0]),
    )


class _Drawing:
    """Axes whose unit is a point, y downwards. On the user's axes everything shrinks to fit."""

    def __init__(self, ax: Axes, layout: GraphLayout, roles: list[Role], footnote: str) -> None:
        self.ax, self._footnote = ax, footnote
        graph_width, self._bottom = layout.size
        width = max(graph_width, _MIN_WIDTH) + 2 * _MARGIN
        self._key, offset = list[tuple[Role, float]](), 0.0
        for role in roles:
            offset = 0.0 if offset + text_width(role.name) + 19 > width - 2 * _MARGIN else offset
            self._key.append((role, offset))
            offset += text_width(role.name) + 32
        n_lines = sum(offset == 0 for _, offset in self._key) + bool(footnote)
        height = self._bottom + 2 * _MARGIN + LINE_HEIGHT * (1.1 + _KEY_SPACING * n_lines)
        self._left = (graph_width - width) / 2 + _MARGIN
        canvas.resize(ax, width=width, height=height)
        if isinstance(ax.figure, canvas.FittingFigure):
            ax.set_position((0, 0, 1, 1))
            ax.figure.set_layout_engine("none")
        self._scale = float(min(np.divide(canvas.size_of(ax), (width, height))))
        ax.set_axis_off()
        ax.set(xlim=(self._left - _MARGIN, self._left - _MARGIN + width), ylim=(height - _MARGIN, -_MARGIN))
        ax.set_aspect("equal")

    def arc(self, route: np.ndarray, direction: np.ndarray, *, strong: bool) -> None:
        colour, tip = canvas.MUTED if strong else _ASIDE.edge, route[-1].copy()
        base = tip - _ARROW_LENGTH * direction
        route[-2] -= direction * max((route[-2] - base) @ direction, 0)
        route[-1] = base
        points, codes = [route[0], route[1]], [Path.MOVETO, Path.LINETO]
        for start, end, onward in zip(route[1::2], route[2::2], route[3::2], strict=False):
            handle = direction * ((end - start) @ direction) / 2
            points += [start + handle, end - handle, end, onward]
            codes += [Path.CURVE4] * 3 + [Path.LINETO]
        width = self._scale * (1.1 if strong else 0.9)
        self.ax.add_artist(PathPatch(Path(points, codes), fill=False, edgecolor=colour, linewidth=width))
        side = direction[::-1] * _ARROW_WIDTH / 2
        self.ax.add_artist(Polygon([tip, base + side, base - side], facecolor=colour, linewidth=0))

    def box(self, box: Box, centre: tuple[float, float]) -> None:
        self._outline(box.role, centre, box.size)
        lines = [(line, "normal") for line in box.name] + [(line, "bold") for line in box.state]
        for index, (line, weight) in enumerate(lines):
            y = centre[1] + LINE_HEIGHT * (index - (len(lines) - 1) / 2)
            self._write(centre[0], y, line, ha="center", weight=weight, color=box.role.ink)

    def key(self) -> None:
        y = self._bottom + (2 - _KEY_SPACING) * LINE_HEIGHT
        for role, offset in self._key:
            x, y = self._left + offset, y + (offset == 0) * _KEY_SPACING * LINE_HEIGHT
            self._outline(role, (x + 7, y), (14, 10))
            self._write(x + 19, y, role.name, color=canvas.MUTED)
        if self._footnote:
            self._write(self._left, y + _KEY_SPACING * LINE_HEIGHT, self._footnote, color=canvas.MUTED)

    def _outline(self, role: Role, centre: tuple[float, float], size: tuple[float, float]) -> None:
        corner = (centre[0] - size[0] / 2, centre[1] - size[1] / 2)
        width = self._scale * (1.6 if role.edge == canvas.ORANGE else 1.0)
        patch = FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=4", label=role.name)
        patch.set(facecolor=role.fill, edgecolor=role.edge, linewidth=width)
        self.ax.add_artist(patch)

    def _write(self, x: float, y: float, text: str, **style: str) -> None:
        # On the baseline, so that lines with and without descenders are evenly spaced.
        write(self.ax, x, y + 0.35 * FONT_SIZE, text, va="baseline", size=FONT_SIZE * self._scale, **style)
