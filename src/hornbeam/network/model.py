"""The network: checked once when it is built, and unchanged after that."""

import contextlib
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from hornbeam.checks import random_stream, whole_number
from hornbeam.display import counted
from hornbeam.document import Document, Result
from hornbeam.errors import InputError, LimitError, suggest, warn
from hornbeam.network.adapters import nodes_from_pgmpy, nodes_from_pyagrum
from hornbeam.network.decision_nodes import (
    Decision,
    Utility,
    arcs_into,
    awaited_decisions,
    chance_variables,
    checked_utility,
    require_decisions,
)
from hornbeam.network.description import network_document
from hornbeam.network.gates import with_implied_parents, with_shorthand_expanded
from hornbeam.network.intervals import Intervals
from hornbeam.network.names import NameIndex
from hornbeam.network.nodes import (
    Node,
    NoisyMax,
    Probabilities,
    describe_row,
    with_checked_names,
    with_checked_table,
)
from hornbeam.network.sampling import sample_batches
from hornbeam.network.support import Mask, possible_rows

if TYPE_CHECKING:
    import polars as pl

_MAX_CELLS_SAMPLED = 2 * 10**8
_QUIET_ROW_ERROR = 1e-5


class Arrays(NamedTuple):
    """A network by variable index, which is the position in `Network.nodes`."""

    sizes: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]
    children: tuple[tuple[int, ...], ...]
    order: tuple[int, ...]  # with parents before their children
    tables: tuple[Probabilities | NoisyMax, ...]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Network(Result):
    """A discrete Bayesian network, which cannot be changed and can be pickled and shared between threads.

    `network[name]` is the `Node` with that name or label, and iterating gives the names. A row that sums to
    within 0.01 of 1 is renormalised, with a warning past 1e-5. A row of NaN becomes uniform if its
    parents' states cannot occur together. Other rows, unknown parents and cycles are refused.

    Args:
        nodes: The variables, in any order. With `Decision` and `Utility` nodes it is an influence diagram.
        name: The network's own name.

    Attributes:
        nodes: The checked nodes, in the order given. Each `table` is a read-only array with all its axes,
            or a `NoisyMax` of such arrays.
        names: The variables' names, in that order.
        states: `{name: its states}`.
        parents: `{name: its parents' names}`. A decision has none, but `knows` some.
        decisions: The names of the variables that are decisions, earlier ones first.
        utilities: The checked `Utility` nodes, which are no variables and not among `nodes`.

    Example:
        >>> import hornbeam as hb
        >>> rain = hb.Node("rain", ["yes", "no"], [0.2, 0.8])
        >>> grass = hb.Node("grass", ["wet", "dry"], [[0.9, 0.1], [0.1, 0.9]], parents=["rain"])
        >>> garden = hb.Network([rain, grass], name="garden")
        >>> garden.parents
        {'rain': (), 'grass': ('rain',)}
        >>> garden["grass"].table.shape
        (2, 2)
    """

    name: str
    nodes: tuple[Node, ...]
    names: tuple[str, ...]
    states: Mapping[str, tuple[str, ...]]
    parents: Mapping[str, tuple[str, ...]]
    decisions: tuple[str, ...]
    utilities: tuple[Utility, ...]
    _arrays: Arrays
    _variables: NameIndex
    _states: tuple[NameIndex, ...]
    _known_indices: dict[tuple[str, str], tuple[int, int]]  # what `exact_indices` has looked up

    def __init__(self, nodes: Iterable[Node | Utility], *, name: str = "") -> None:
        given = list(nodes)
        named = _named_nodes(node for node in given if not isinstance(node, Utility))
        utilities = [node for node in given if isinstance(node, Utility)]
        index = {node.name: i for i, node in enumerate(named)}
        parents = tuple(_parent_indices(node, index, utilities) for node in named)
        children = _children(parents)
        order = _order_of(named, index)
        checked = _checked_tables(named, parents, order)
        sizes, tables = tuple(len(node.states) for node in checked), tuple(node.table for node in checked)
        vars(self).update(
            name=name,
            nodes=checked,
            names=tuple(index),
            states=_ReadOnlyDict({node.name: node.states for node in checked}),
            parents=_ReadOnlyDict({node.name: node.parents for node in checked}),
            decisions=tuple(named[v].name for v in order if isinstance(named[v], Decision)),
            utilities=_checked_utilities(utilities, checked),
            _arrays=Arrays(sizes, parents, children, order, tables),
            _variables=NameIndex(tuple(index), [node.label for node in checked], "the network", "variable"),
            _states=tuple(
                NameIndex(n.states, n.state_labels, repr(n.name), "state", n.edges, n.unit) for n in checked
            ),
            _known_indices={},
        )

    @staticmethod
    def from_pgmpy(model: Any) -> "Network":
        """Copy a network from pgmpy. Names and states become text.

        Args:
            model: A `DiscreteBayesianNetwork` with a table for every variable.
        """
        return Network(nodes_from_pgmpy(model), name=str(getattr(model, "name", None) or ""))

    @staticmethod
    def from_pyagrum(model: Any) -> "Network":
        """Copy a network from pyAgrum. Descriptions become labels.

        Args:
            model: A `BayesNet` or an `InfluenceDiagram`.
        """
        name = model.propertyWithDefault("name", "") if hasattr(model, "propertyWithDefault") else ""
        return Network(nodes_from_pyagrum(model), name=name)

    @property
    def targets(self) -> tuple[str, ...]:
        """The variables marked as targets of diagnosis."""
        return tuple(node.name for node in self.nodes if node.role == "target")

    @property
    def observations(self) -> tuple[str, ...]:
        """The variables marked as observations."""
        return tuple(node.name for node in self.nodes if node.role == "observation")

    @property
    def faults(self) -> dict[str, tuple[str, ...]]:
        """The states marked as faults, for each variable that has any."""
        return {node.name: tuple(node.faults) for node in self.nodes if node.faults}

    def do(self, states: Mapping[str, Any]) -> "Network":
        """The network in which some variables are set from outside, as by a repair: Pearl's do-operator.

        They lose their parents, so unlike evidence they say nothing of their causes.

        Args:
            states: `{name: state}`.
        """
        nodes = list(self.nodes)
        for variable, state in by_variable(self, states, "intervention").items():
            chosen = state_index(self, variable, state)
            row = [float(place == chosen) for place in range(len(nodes[variable].states))]
            marks = {field.name: getattr(nodes[variable], field.name) for field in fields(Node)}
            # A decision that is set becomes a chance node.
            nodes[variable] = replace(Node(**marks), parents=(), table=row, experience=())
        return Network([*nodes, *self.utilities], name=self.name)

    def unroll(self, n_steps: int | None = None) -> "Network":
        """Refused, except by a `DynamicNetwork`.

        Args:
            n_steps: How many steps.
        """
        raise InputError("The network has no steps of time, so it cannot be unrolled.")

    def sample(
        self, n_rows: int, *, decisions: Mapping[str, Any] | None = None, random_state: Any = None
    ) -> "pl.DataFrame":
        """Independent cases, as a polars frame with a column of states for each variable.

        Args:
            n_rows: How many. The frame may hold up to 200 million cells.
            decisions: `{name: choice}` for each decision on which some variable depends.
            random_state: A seed, or a NumPy generator.
        """
        import polars as pl

        n_rows = whole_number("n_rows", n_rows, least=1)
        if n_rows * len(self) > _MAX_CELLS_SAMPLED:
            most = _MAX_CELLS_SAMPLED // len(self)
            raise LimitError(
                f"A frame can hold {most:,} of these cases. `hornbeam sample` writes any number."
            )
        return pl.concat(sample_in_batches(self, n_rows, random_state, decisions))

    def __getitem__(self, name: str) -> Node:
        """The node with this name or display label."""
        return self.nodes[self._variables.find(name)]

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, ((*self.nodes, *self.utilities), self.name)

    def _document(self, *, in_full: bool) -> Document:
        return network_document(self, in_full=in_full)


def arrays_of(network: Network) -> Arrays:
    """The network's structure and tables by index. Anything but a network is refused."""
    if not isinstance(network, Network):
        raise InputError(
            f"Expected a Network, not {type(network).__name__}. "
            "Use read_network, Network.from_pgmpy or Network.from_pyagrum."
        )
    return network._arrays


def with_tables_of(network: Network, others: Mapping[int, Node]) -> Network:
    """The network with the tables of other nodes for some variables. Only those tables are checked.

    They must have the same form: a noisy-MAX for a noisy-MAX, and no row of NaN.
    """
    nodes, arrays = list(network.nodes), network._arrays
    for variable, other in others.items():
        node = replace(nodes[variable], table=other.table, noisy_or=other.noisy_or)
        nodes[variable] = with_checked_table(node, [nodes[v] for v in arrays.parents[variable]]).node
    changed = Network.__new__(Network)
    vars(changed).update(
        {field.name: getattr(network, field.name) for field in fields(Network)},
        nodes=tuple(nodes),
        _arrays=arrays._replace(tables=tuple(node.table for node in nodes)),
    )
    return changed


def sample_in_batches(
    network: Network, n_rows: int, random_state: Any, decisions: Mapping[str, Any] | None = None
) -> Iterator["pl.DataFrame"]:
    """Do what `Network.sample` does for some rows at a time, so that there may be any number."""
    given = by_variable(network, {} if decisions is None else decisions, "decisions")
    if others := [network.names[v] for v in given if not isinstance(network.nodes[v], Decision)]:
        raise InputError(f"{others[0]!r} is no decision, and only decisions can be given for a sample.")
    if network.decisions:
        require_decisions(network, given, chance_variables(network))
        network = with_decisions_made(network, {v: state_index(network, v, given[v]) for v in given})
    return sample_batches(network.nodes, network._arrays.order, n_rows, random_stream(random_state))


def with_decisions_made(network: Network, choices: Mapping[int, int]) -> Network:
    """An ordinary network, in which some decisions are certain roots, without what depends on the others."""
    awaited = awaited_decisions(network, choices)
    if len(awaited) == len(network):
        require_decisions(network, choices, awaited)
    made = network.do({network.names[v]: network.nodes[v].states[state] for v, state in choices.items()})
    return Network((node for v, node in enumerate(made.nodes) if v not in awaited), name=network.name)


def variable_index(network: Network, name: object) -> int:
    """The index of the variable with this name or display label."""
    arrays_of(network)  # In a dynamic network, "flow[1]" needs unrolling, and is no slip for "flow".
    return network._variables.find(name)


def state_index(network: Network, variable: int, state: object) -> int:
    """The index of the state with this name or display label. A number is a name, never a position."""
    return network._states[variable].find(state)


def by_variable(network: Network, values: Mapping[str, Any], kind: str) -> dict[int, Any]:
    """Key a user's mapping by the indices of its variables, in order. `kind` names it in refusals."""
    if not hasattr(values, "items"):
        raise InputError(f"The {kind} must map variables to states, such as {{'name': 'state'}}.")
    named = {}
    for name, value in values.items():
        variable = variable_index(network, name)
        if variable in named:
            raise InputError(f"{network.names[variable]!r} is named twice in the {kind}, once as {name!r}.")
        named[variable] = value
    return dict(sorted(named.items()))


def exact_indices(network: Network, states: Mapping[str, Any]) -> list[tuple[int, int]] | None:
    """The index of each variable and of its state, or None unless all are given by their exact names."""
    known = network._known_indices
    try:
        for name, state in filterfalse(known.__contains__, states.items()):
            variable = network._variables.exact[name]
            known[name, state] = variable, network._states[variable].exact[state]
        return list(map(known.__getitem__, states.items()))
    except (KeyError, TypeError):
        return None


def intervals_of_variable(network: Network, variable: int) -> Intervals | None:
    """The numbers that a variable's states stand for, if they are intervals."""
    return network._states[variable].intervals


def unused_affix(network: Network) -> str:
    """Text to add to a name for a new variable. No name of the network's is as long as the result."""
    return "'" * max(map(len, network.names))


def has_state(network: Network, variable: int, state: object) -> bool:
    return state in network._states[variable]


@contextlib.contextmanager
def blaming(variable: str) -> Iterator[None]:
    """Name a variable in any refusal, and leave it in `error.variable` for a reader to add the line."""
    try:
        yield
    except InputError as error:
        named = type(error)(f"Variable {variable!r}: {error}")
        vars(named)["variable"] = variable
        raise named from None


class _ReadOnlyDict(dict[str, Any]):
    """A dict that refuses changes. Unlike a mapping proxy, it prints, pickles and goes to JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Network cannot be changed. Build another from its nodes.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _rebuild(nodes: Sequence[Node | Utility], name: str) -> Network:
    return Network(nodes, name=name)


def _named_nodes(nodes: Iterable[Node]) -> list[Node]:
    named: dict[str, Node] = {}
    for node in nodes:
        if not isinstance(node, Node):
            raise InputError(f"A Network is built from a list of Nodes, not from {type(node).__name__}.")
        with blaming(node.name):
            checked = with_checked_names(with_implied_parents(node))
            if node.name in named:
                raise InputError("it is defined twice.")
        named[node.name] = checked
    if not named:
        raise InputError("The network has no variables.")
    return list(named.values())


def _parent_indices(node: Node, index: Mapping[str, int], utilities: Sequence[Utility]) -> tuple[int, ...]:
    for parent in arcs_into(node):
        if parent not in index:
            with blaming(node.name):
                if any(utility.name == parent for utility in utilities):
                    raise InputError(f"it depends on the utility {parent!r}, as only a utility may.")
                raise InputError(f"its parent {parent!r} is not in the network. {suggest(parent, index)}")
    return tuple(index[parent] for parent in node.parents)


def _checked_utilities(utilities: Sequence[Utility], nodes: Sequence[Node]) -> tuple[Utility, ...]:
    """Check the utilities, and put each before those that weigh it."""
    variables, names = {node.name: node for node in nodes}, Counter(each.name for each in utilities)
    checked = []
    for utility in utilities:
        with blaming(utility.name):
            checked.append(checked_utility(utility, variables, names))
    return tuple(checked[i] for i in _order_of(checked, {name: i for i, name in enumerate(names)}))


def _children(parents: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
    children: list[list[int]] = [[] for _ in parents]
    for child, its_parents in enumerate(parents):
        for parent in its_parents:
            children[parent].append(child)
    return tuple(map(tuple, children))


def _order_of(nodes: Sequence[Node | Utility], index: Mapping[str, int]) -> tuple[int, ...]:
    parents = [[index[name] for name in arcs_into(node) if name in index] for node in nodes]
    return topological_order([node.name for node in nodes], parents)


def topological_order(
    names: Sequence[str], parents: Sequence[Sequence[int]], kind: str = "arcs"
) -> tuple[int, ...]:
    """The order with parents first that is nearest to the given one. `kind` names the arcs of a cycle."""
    children = _children(parents)
    unplaced_parents = [len(its_parents) for its_parents in parents]
    ready = [variable for variable, count in enumerate(unplaced_parents) if count == 0]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for child in children[order[-1]]:
            unplaced_parents[child] -= 1
            if unplaced_parents[child] == 0:
                heapq.heappush(ready, child)
    if len(order) == len(parents):
        return tuple(order)
    # Each unplaced variable has an unplaced parent, so a walk up through those parents finds a cycle.
    steps: dict[int, int] = {}
    variable = next(variable for variable, count in enumerate(unplaced_parents) if count)
    while variable not in steps:
        steps[variable] = len(steps)
        variable = next(parent for parent in parents[variable] if unplaced_parents[parent])
    cycle = [names[member] for member in [variable, *reversed(list(steps)[steps[variable] :])]]
    shown = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-9:]]
    raise InputError(f"The {kind} form a cycle: {' -> '.join(shown)}.")


def _checked_tables(
    nodes: Sequence[Node], parents: Sequence[Sequence[int]], order: Sequence[int]
) -> tuple[Node, ...]:
    """Check and renormalise every table, with one warning for those that were clearly off."""
    checked, loose, unset = [], [], []
    for node, its_parents in zip(nodes, parents, strict=True):
        with blaming(node.name):
            parent_nodes = [nodes[parent] for parent in its_parents]
            found = with_checked_table(with_shorthand_expanded(node, parent_nodes), parent_nodes)
        checked.append(found.node)
        unset.append(found.is_unset)
        if found.error > _QUIET_ROW_ERROR:
            loose.append((found.error, node.name))
    for variable in order:
        if (is_unset := unset[variable]) is not None:
            with blaming(nodes[variable].name):
                _check_unset_rows(checked, parents, variable, is_unset)
    if loose:
        error, name = max(loose)
        warn(
            f"Renormalised the rows of {counted(len(loose), 'table')} that did not sum to 1. "
            f"The furthest, in {name!r}, was off by {error:.2g}."
        )
    return tuple(checked)


def _check_unset_rows(
    nodes: Sequence[Node], parents: Sequence[Sequence[int]], variable: int, is_unset: Mask
) -> None:
    """Refuse a row of NaN that a case could need."""
    remedy = "Give it probabilities. In bnlearn, fit with method='bayes' or replace.unidentifiable=TRUE."
    try:
        is_needed = is_unset & possible_rows(nodes, parents, variable)
    except LimitError:
        raise LimitError(
            f"its table has a row of NaN, and its ancestors are too many to tell if that can occur. {remedy}"
        ) from None
    if is_needed.any():
        row = describe_row(int(is_needed.argmax()), [nodes[parent] for parent in parents[variable]])
        raise InputError(f"the row for {row} in its table is NaN, but that can occur. {remedy}")
