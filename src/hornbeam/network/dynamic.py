"""Dynamic networks: variables that take a state at each step of time, and arcs from earlier steps."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from hornbeam.checks import listed_names, whole_number
from hornbeam.display import counted
from hornbeam.document import Document, Section, TextTable
from hornbeam.errors import InputError, LimitError, suggest
from hornbeam.network.description import variables_section
from hornbeam.network.gates import with_implied_parents
from hornbeam.network.model import Network, blaming
from hornbeam.network.nodes import Node, NoisyMax, with_checked_names

TemporalType = Literal["plate", "contemporal", "anchor", "terminal"]

MAX_ORDER = 1000

_MAX_UNROLLED_VARIABLES = 1_000_000
_MAX_UNROLLED_ENTRIES = 1 << 27
_DELAYED = re.compile(r"(.+)\[t-([1-9][0-9]{0,8})\]", re.DOTALL)
# What a variable of each temporal type may have as a parent in its own step.
_MAY_DEPEND_ON = {
    "contemporal": ("contemporal", "anchor"),
    "anchor": ("contemporal", "anchor"),
    "plate": ("contemporal", "anchor", "plate"),
    "terminal": ("contemporal", "anchor", "plate", "terminal"),
}


class Lagged(NamedTuple):
    """A variable as it was some steps ago."""

    name: str
    lag: int

    def __str__(self) -> str:
        return f"{self.name}[t-{self.lag}]" if self.lag else self.name


@dataclass(frozen=True, eq=False)
class Transition:
    """The table that a variable of a `DynamicNetwork` has after the first step.

    Args:
        variable: The variable's name.
        table: In any form that `Node` takes.
        parents: All of its parents. "pump" is that variable in the same step, "pump[t-1]" in the step
            before, and so on.
        from_step: The step, counted from 0, from which the table holds until the variable's next
            transition. By default the first at which all its parents exist, and at least 1.

    Example:
        >>> import hornbeam as hb
        >>> stays_failed = {"failed": [1, 0], "ok": [0.02, 0.98]}
        >>> hb.Transition("pump", stays_failed, parents=["pump[t-1]"])
        Transition('pump', parents=['pump[t-1]'])
    """

    variable: str
    table: Any
    _: KW_ONLY
    parents: Sequence[str] = ()
    from_step: int | None = None

    def __repr__(self) -> str:
        return f"Transition({self.variable!r}, parents={self.parents!r})"


@dataclass(frozen=True, eq=False, init=False, repr=False)
class DynamicNetwork(Network):
    """A dynamic Bayesian network. `monitor` follows a log on it, and `unroll` suits all other questions.

    Each variable takes a state at every step, unless it is listed as contemporal, anchor or terminal.

    Args:
        nodes: The variables, with their tables at the first step.
        transitions: The tables of later steps. A variable without one keeps its first table.
        contemporal: The variables that have one state for all time, and may be parents at every step.
        anchors: The variables that are parents at the first step only.
        terminals: The variables whose parents are those of the last step.
        n_steps: How many steps `unroll` takes by default.
        name: The network's own name.

    Attributes:
        nodes: The checked nodes of the first step.
        names: The variables' names, in that order.
        states: `{name: its states}`.
        parents: `{name: its parents' names}`, at the first step.
        decisions: Empty, since a dynamic network has none.
        utilities: Empty, since a dynamic network has none.
        transitions: The checked transitions, by rising `from_step`.
        temporal_types: `{name: "plate", "contemporal", "anchor" or "terminal"}`. A plate variable takes a
            state at every step.

    Example:
        >>> import hornbeam as hb
        >>> rain = hb.Node("rain", ["yes", "no"], [0.5, 0.5])
        >>> lasts = hb.Transition("rain", [[0.7, 0.3], [0.3, 0.7]], parents=["rain[t-1]"])
        >>> hb.DynamicNetwork([rain], [lasts]).unroll(3).parents
        {'rain[0]': (), 'rain[1]': ('rain[0]',), 'rain[2]': ('rain[1]',)}
    """

    transitions: tuple[Transition, ...]
    temporal_types: Mapping[str, TemporalType]
    n_steps: int
    _first: Network  # the network of a single step
    _later: dict[str, dict[int, Node]]  # each variable's nodes, by the rising step from which they hold

    def __init__(
        self,
        nodes: Iterable[Node],
        transitions: Iterable[Transition] = (),
        *,
        contemporal: str | Iterable[str] = (),
        anchors: str | Iterable[str] = (),
        terminals: str | Iterable[str] = (),
        n_steps: int = 10,
        name: str = "",
    ) -> None:
        nodes = list(nodes) if isinstance(nodes, Iterator) else nodes
        first = Network(nodes, name=name)
        if others := [*first.decisions, *(utility.name for utility in first.utilities)]:
            raise InputError(f"A dynamic network cannot have decisions or utilities, such as {others[0]!r}.")
        types = _temporal_types(first, {"contemporal": contemporal, "anchor": anchors, "terminal": terminals})
        vars(self).update(
            vars(first),
            temporal_types=type(first.states)(types),  # type: ignore[call-arg]
            n_steps=whole_number("n_steps", n_steps, least=1),
            _first=first,
            _later={name: {} for name in first.names},
        )
        given = [transitions] if isinstance(transitions, Transition) else transitions
        checked = sorted((_checked(self, each) for each in given), key=lambda pair: pair[0])
        for step, node in checked:
            with blaming(node.name):
                if self._later[node.name].setdefault(step, node) is not node:
                    raise InputError(f"it has two transitions from step {step}.")
        vars(self)["transitions"] = tuple(
            Transition(node.name, node.table, parents=node.parents, from_step=step) for step, node in checked
        )
        # A row of NaN that the first step cannot reach may be reached at a later one.
        unset = {node.name: node.table for node in nodes if has_nan(node.table)}
        for step in {0, 1, *(step for step, _ in checked)}:
            _check_parents(self, step)
            later = network_of_step(self, step)  # which refuses a cycle
            holding = [
                node.name for node, own in zip(nodes_at(self, step), first.nodes, strict=True) if node is own
            ]
            if step and (tables := {name: unset[name] for name in holding if name in unset}):
                Network(replace(node, table=tables.get(node.name, node.table)) for node in later.nodes)

    def unroll(self, n_steps: int | None = None) -> Network:
        """An ordinary network over some steps, with variables such as "rain[0]" that keep all their marks.

        Contemporal, anchor and terminal variables keep their names.

        Args:
            n_steps: How many. By default the network's own `n_steps`.
        """
        n_steps = self.n_steps if n_steps is None else whole_number("n_steps", n_steps, least=1)
        return unrolled(self, range(n_steps))

    def do(self, states: Mapping[str, Any]) -> NoReturn:
        """Refused: unroll the network first.

        Args:
            states: `{name: state}`.
        """
        raise not_unrolled()

    @property  # type: ignore[misc]
    def _arrays(self) -> NoReturn:
        """Every question starts from these, so none can take the first step for the whole network."""
        raise not_unrolled()

    def __reduce__(self) -> tuple[Any, ...]:
        return with_temporal_types, (
            self.nodes,
            self.transitions,
            dict(self.temporal_types),
            self.n_steps,
            self.name,
        )

    def _document(self, *, in_full: bool) -> Document:
        named = f"The dynamic network {self.name!r}" if self.name else "The dynamic network"
        outside = [f"{name} ({kind})" for name, kind in self.temporal_types.items() if kind != "plate"]
        answer = [f"{named} has {counted(len(self) - len(outside), 'variable')} at each step."]
        if outside:
            answer.append(f"Outside the steps it has {', '.join(outside)}.")
        sections = [variables_section(self, in_full=in_full)]
        if rows := [(t.variable, str(t.from_step), ", ".join(t.parents)) for t in self.transitions]:
            table = TextTable(("Variable", "From step", "Parents"), rows, (0, 2))
            sections.append(Section("transitions", "The parents at later steps", table=table))
        return Document("dynamic network", named, answer, sections)


def has_nan(table: Any) -> bool:
    """Whether a table, as it was given, leaves a row unset."""
    if isinstance(table, Mapping | list | tuple):
        return any(map(has_nan, table.values() if isinstance(table, Mapping) else table))
    return isinstance(table, np.ndarray | float | np.floating) and bool(np.any(table != table))


def temporal_fields(network: Network) -> dict[str, Any]:
    """What `hornbeam info --json` adds for a dynamic network."""
    if not isinstance(network, DynamicNetwork):
        return {}
    fields = ("variable", "from_step", "parents")
    transitions = [{field: getattr(each, field) for field in fields} for each in network.transitions]
    return {"n_steps": network.n_steps, "temporal_types": network.temporal_types, "transitions": transitions}


def not_unrolled() -> InputError:
    return InputError(
        "The network is dynamic, so this needs a number of steps. Unroll it first, with network.unroll(N) or "
        "`hornbeam convert --steps N`; or give a log to `monitor` or `explain --log`."
    )


def with_temporal_types(
    nodes: Iterable[Node],
    transitions: Iterable[Transition],
    types: Mapping[str, str],
    n_steps: int,
    name: str,
) -> DynamicNetwork:
    """Build a dynamic network from the temporal type of each variable."""
    contemporal, anchors, terminals = (
        [name for name in types if types[name] == kind] for kind in ("contemporal", "anchor", "terminal")
    )
    return DynamicNetwork(
        nodes,
        transitions,
        contemporal=contemporal,
        anchors=anchors,
        terminals=terminals,
        n_steps=n_steps,
        name=name,
    )


def first_step(network: Network) -> Network:
    """The ordinary network of a single step, whose variables have the same names and indices."""
    return as_dynamic(network)._first


def as_dynamic(network: object) -> DynamicNetwork:
    """Refuse anything but a dynamic network."""
    if isinstance(network, DynamicNetwork):
        return network
    if isinstance(network, Network):
        raise InputError(
            "The network has no steps of time. For rows that are separate cases, use posteriors_of_cases "
            "(`hornbeam posteriors --cases`)."
        )
    raise InputError(f"Expected a DynamicNetwork, not {type(network).__name__}. Use read_network for a file.")


def nodes_at(network: DynamicNetwork, step: int) -> list[Node]:
    """Each variable with the parents and the table that it has at a step."""
    return [
        next((later for start, later in reversed(network._later[node.name].items()) if start <= step), node)
        for node in network.nodes
    ]


def lagged(network: Network, parent: str) -> Lagged:
    """Read the name of a parent, such as `pump[t-1]`."""
    if parent not in network.states and (match := _DELAYED.fullmatch(parent)):
        return Lagged(match[1], int(match[2]))
    return Lagged(parent, 0)


def network_of_step(network: DynamicNetwork, step: int, also: Iterable[Lagged] = ()) -> Network:
    """The variables as they are at a step, followed by a root for each parent in an earlier step.

    `also` asks for further such roots.
    """
    nodes = nodes_at(network, step)
    past = [*(lagged(network, parent) for node in nodes for parent in node.parents), *also]
    return Network([*nodes, *(_stand_in(network, each) for each in dict.fromkeys(past) if each.lag)])


def unrolled(network: DynamicNetwork, numbers: range, times: Sequence[str] | None = None) -> Network:
    """The network over steps with these numbers. Any `times` take the numbers' place in the labels."""
    types = network.temporal_types
    check_unrolled_size(network, numbers.stop - numbers.start)

    def name_at(parent: Lagged, step: int) -> str:
        is_plate = types[parent.name] == "plate"
        return f"{parent.name}[{numbers[step - parent.lag]}]" if is_plate else parent.name

    def copy_at(node: Node, step: int) -> Node:
        label = node.label
        if types[node.name] == "plate" and (label or times):
            label = f"{label or node.name}[{(times or numbers)[step]}]"
        parents = [name_at(lagged(network, parent), step) for parent in node.parents]
        name = name_at(Lagged(node.name, 0), step)
        return replace(node, name=name, parents=parents, label=label, position=None)

    nodes = [copy_at(node, 0) for node in network.nodes if types[node.name] in ("contemporal", "anchor")]
    for step in range(len(numbers)):
        nodes += [copy_at(node, step) for node in nodes_at(network, step) if types[node.name] == "plate"]
    nodes += [copy_at(node, len(numbers) - 1) for node in network.nodes if types[node.name] == "terminal"]
    return Network(nodes, name=network.name)


def check_unrolled_size(network: DynamicNetwork, n_steps: int) -> None:
    """Refuse too many steps, before anything is allocated for them."""
    tables = [node.table for node in nodes_at(network, n_steps - 1)]
    n_entries = sum(sum(map(np.size, t.effects)) if isinstance(t, NoisyMax) else t.size for t in tables)
    most = max(1, min(_MAX_UNROLLED_VARIABLES // len(tables), _MAX_UNROLLED_ENTRIES // max(n_entries, 1)))
    if n_steps > most:
        raise LimitError(f"This network can be unrolled over {most:,} steps. `monitor` takes any number.")


def _temporal_types(first: Network, listed: Mapping[TemporalType, Any]) -> dict[str, TemporalType]:
    types: dict[str, TemporalType] = dict.fromkeys(first.names, "plate")
    for kind, names in listed.items():
        for name in (first[each].name for each in listed_names(names)):
            if types[name] not in ("plate", kind):
                raise InputError(f"{name!r} cannot be both {types[name]} and {kind}.")
            types[name] = kind
    return types


def _stand_in(network: Network, parent: Lagged) -> Node:
    """A root with a parent's states and marks."""
    node = network[parent.name]
    uniform = np.full(len(node.states), 1 / len(node.states))
    return replace(node, name=str(parent), label=None, parents=(), table=uniform)


def _checked(network: DynamicNetwork, transition: Transition) -> tuple[int, Node]:
    """The step from which a transition holds, and the variable's node from then on."""
    if not isinstance(transition, Transition):
        raise InputError(
            f"The transitions must be a list of Transitions, not of {type(transition).__name__}."
        )
    node, types = network[transition.variable], network.temporal_types
    with blaming(node.name):
        if types[node.name] != "plate":
            raise InputError(f"it is {types[node.name]}, so it cannot have a transition.")
        node = replace(node, table=transition.table, parents=transition.parents, experience=())
        node = with_checked_names(with_implied_parents(node))
        parents = [lagged(network, parent) for parent in node.parents]
        for parent in parents:
            if parent.name not in types:
                known = [*types, *(f"{name}[t-1]" for name in types if types[name] == "plate")]
                raise InputError(
                    f"its parent '{parent}' is not in the network. {suggest(str(parent), known)}"
                )
            if parent.lag and types[parent.name] != "plate":
                raise InputError(f"its parent {parent.name!r} is {types[parent.name]}, so it has no past.")
            if parent == (node.name, 0):
                raise InputError(f"it is its own parent. For the step before, write '{node.name}[t-1]'.")
        order = max([1, *(parent.lag for parent in parents)])
        step = order if transition.from_step is None else transition.from_step
        if whole_number("its from_step", step, least=order) > MAX_ORDER:
            raise LimitError(f"its transition starts at step {step:,}, past the limit of {MAX_ORDER:,}.")
    return int(step), Network([*(_stand_in(network, parent) for parent in parents), node]).nodes[-1]


def _check_parents(network: DynamicNetwork, step: int) -> None:
    types = network.temporal_types
    for node in nodes_at(network, step):
        own = types[node.name]
        for name, _ in (lagged(network, parent) for parent in node.parents):
            with blaming(node.name):
                if types[name] not in _MAY_DEPEND_ON[own]:
                    raise InputError(f"it is {own}, so its parent {name!r} cannot be {types[name]}.")
                if step and (own, types[name]) == ("plate", "anchor"):
                    raise InputError(
                        f"its parent {name!r} is an anchor, which reaches the first step only. "
                        f"It needs a table without that parent from step {step}."
                    )
