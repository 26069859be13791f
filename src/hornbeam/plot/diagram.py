"""What a picture of a network holds and where, for Matplotlib or for a browser to draw."""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from hornbeam.checks import whole_number
from hornbeam.display import counted
from hornbeam.errors import LimitError
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.results import Explanations, abnormal_among
from hornbeam.network.decision_nodes import Decision, arcs_into
from hornbeam.network.labels import state_in_words, title_of
from hornbeam.network.model import Network, arrays_of
from hornbeam.plot import canvas
from hornbeam.plot.canvas import LINE_HEIGHT, text_width, wrapped
from hornbeam.plot.explanations import chosen_explanation, strongest_findings
from hornbeam.plot.layout import Arc, GraphLayout, LayeredGraph
from hornbeam.plot.trails import Trails

MAX_DRAWN = 250

_MAX_SHOWN_WHOLE = 12
_LABEL_WIDTH, _PADDING = 108.0, 6.0
_PAGE = (640.0, 760.0)  # The picture runs in whichever direction fits this better.
_FITS_WELL = 0.8  # A picture that takes at most this share of the page always runs down.
_ARROW_LENGTH, _ARROW_WIDTH = 6.0, 5.0


class Role(NamedTuple):
    """The part that a variable plays in a picture, with its name in the key and its colours."""

    name: str
    fill: str
    edge: str
    ink: str
    shape: Literal["round", "square", "pointed"] = "round"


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
_DECISION = Role("decision", "#eceff2", canvas.INK, canvas.INK, "square")
_UTILITY = Role("utility", "white", canvas.INK, canvas.INK, "pointed")
_KEYED = (
    _EXPLAINS,
    _EXPLAINS_NORMAL,
    _OBSERVED,
    _OBSERVED_NORMAL,
    _BETWEEN,
    _MARKED["target"],
    _MARKED["observation"],
    _DECISION,
    _UTILITY,
)


class Box(NamedTuple):
    role: Role
    name: list[str]  # the lines of the variable's name
    state: list[str]  # the lines of its state, if that is shown

    @property
    def size(self) -> tuple[float, float]:
        widths = [text_width(line) for line in self.name]
        widths += [text_width(line, bold=True) for line in self.state]
        padding = (4 if self.role.shape == "pointed" else 2) * _PADDING
        return max(*widths, 12) + padding, LINE_HEIGHT * len(widths) + 1.5 * _PADDING


class Arrow(NamedTuple):
    points: np.ndarray  # a line, and then for each bend a cubic curve and another line
    head: np.ndarray  # (3, 2)
    is_strong: bool

    @property
    def colour(self) -> str:
        return canvas.MUTED if self.is_strong else _ASIDE.edge

    @property
    def path(self) -> str:
        """The arrow's line as the data of an SVG path."""
        commands = ["M", "L", *["C", "", "", "L"] * (len(self.points) // 4)]
        return " ".join(
            f"{each}{x:.1f},{y:.1f}" for each, (x, y) in zip(commands, self.points.tolist(), strict=True)
        )


class Diagram(NamedTuple):
    """The boxes and arrows of a picture. Coordinates are in points, with y downwards."""

    boxes: dict[str, Box]
    layout: GraphLayout
    runs_down: bool
    footnote: str

    @property
    def key(self) -> list[Role]:
        return [role for role in _KEYED if any(box.role == role for box in self.boxes.values())]

    def arrows(self) -> Iterator[Arrow]:
        """The arrows, with the strong ones last so that they lie on top."""
        direction = np.array([0, 1] if self.runs_down else [1, 0])
        for arc, given in sorted(self.layout.routes.items(), key=lambda item: item[0].strong):
            route, tip = np.array(given), np.array(given[-1])
            base, side = tip - _ARROW_LENGTH * direction, direction[::-1] * _ARROW_WIDTH / 2
            route[-2] -= direction * max((route[-2] - base) @ direction, 0)
            route[-1] = base
            points = [route[0], route[1]]
            for start, end, onward in zip(route[1::2], route[2::2], route[3::2], strict=False):
                handle = direction * ((end - start) @ direction) / 2
                points += [start + handle, end - handle, end, onward]
            yield Arrow(np.array(points), np.array([tip, base + side, base - side]), arc.strong)


def diagram_of(
    found: Explanations | Network,
    explanation: Explanation | None = None,
    max_observations: int = 12,
    whole: bool | None = None,
) -> Diagram | None:
    """Lay out a network, or an explanation on its network. It is None if there is nothing to draw."""
    if isinstance(found, Network):
        arrays_of(found)  # which refuses a dynamic network, whose arcs between steps would be missing
        boxes, arcs = _bare_network(found)
        footnote = ""
    else:
        explanation = chosen_explanation(found, explanation)
        whole_number("max_observations", max_observations, least=1)
        whole = len(found.network) <= _MAX_SHOWN_WHOLE if whole is None else whole
        boxes, arcs = _around_explanation(found, explanation, max_observations, whole)
        if not boxes:
            return None
        footnote = _footnote(found, boxes)

    graph, sizes = LayeredGraph(list(boxes), arcs), {name: box.size for name, box in boxes.items()}
    layout, runs_down = _transposed(graph.place({name: size[::-1] for name, size in sizes.items()})), True
    if (fit := max(np.divide(layout.size, _PAGE))) > _FITS_WELL:
        rightwards = graph.place(sizes)
        if max(np.divide(rightwards.size, _PAGE)) < fit:
            layout, runs_down = rightwards, False
    return Diagram(boxes, layout, runs_down, footnote)


def _bare_network(net: Network) -> tuple[dict[str, Box], list[Arc]]:
    if len(net) > MAX_DRAWN:
        raise LimitError(f"A picture holds up to {MAX_DRAWN} variables, and this network has {len(net):,}.")
    boxes, arcs = {}, []
    for node in net.nodes:
        is_decision = isinstance(node, Decision)
        boxes[node.name] = _box(net, node.name, _DECISION if is_decision else _MARKED[node.role], "")
        arcs += [Arc(parent, node.name, strong=not is_decision) for parent in arcs_into(node)]
    for utility in net.utilities:
        boxes[utility.name] = Box(
            _UTILITY, wrapped(utility.label or utility.name, _LABEL_WIDTH, max_lines=3), []
        )
        arcs += [Arc(parent, utility.name, strong=True) for parent in utility.parents]
    return boxes, arcs


def _box(net: Network, name: str, role: Role, state: str) -> Box:
    state_lines = wrapped(state, _LABEL_WIDTH, max_lines=2, bold=True) if state else []
    return Box(role, wrapped(title_of(net, name), _LABEL_WIDTH, max_lines=3), state_lines)


def _around_explanation(
    found: Explanations, explanation: Explanation | None, max_observations: int, whole: bool
) -> tuple[dict[str, Box], list[Arc]]:
    """The boxes and arcs of an explanation, its strongest findings, and the paths between."""
    net = found.network
    causes = explanation.assignment if explanation else {}
    observed = list(found.evidence)
    if causes and not whole and len(observed) > max_observations:
        with contextlib.suppress(LimitError):  # Ranking them can need more memory than the answer did.
            observed = [finding.variable for finding in strongest_findings(found, explanation, len(observed))]
    if not whole:
        observed = observed[:max_observations]
    strong = Trails(net, found.evidence).connecting(causes, observed)
    between = {name for arc in strong for name in arc}

    shown = [name for name in net if whole or name in between or name in causes or name in observed]
    states = found.evidence | causes
    abnormal, boxes = abnormal_among(found, states.keys() & shown), {}
    for name in shown:
        if name not in states:
            boxes[name] = _box(net, name, _BETWEEN if name in between else _ASIDE, "")
            continue
        state = states[name]
        is_normal = abnormal[name].isdisjoint([state] if isinstance(state, str) else state)
        if name in causes:
            role = _EXPLAINS_NORMAL if is_normal else _EXPLAINS
        else:
            role = _OBSERVED_NORMAL if is_normal else _OBSERVED
        text = "uncertain" if isinstance(state, dict) else state_in_words(net, name, state)
        boxes[name] = _box(net, name, role, text)
    pairs = [(parent, child) for child in boxes for parent in net.parents[child] if parent in boxes]
    strong |= {pair for pair in pairs if all(name in causes for name in pair)}
    return boxes, [Arc(*pair, strong=pair in strong) for pair in pairs]


def _footnote(found: Explanations, boxes: dict[str, Box]) -> str:
    n_observed = sum(name not in boxes for name in found.evidence)
    n_others = len(found.network) - len(boxes) - n_observed
    left_out = []
    if n_observed:
        left_out.append(counted(n_observed, "more observation"))
    if n_others:
        left_out.append(counted(n_others, "other variable"))
    return f"Not drawn: {' and '.join(left_out)}." if left_out else ""


def _transposed(layout: GraphLayout) -> GraphLayout:
    return GraphLayout(
        {name: (x, y) for name, (y, x) in layout.centres.items()},
        {arc: [(x, y) for y, x in route] for arc, route in layout.routes.items()},
        (layout.size[1], layout.size[0]),
    )
