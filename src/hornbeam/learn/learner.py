"""One checked request to learn a network. It can run again on other weights, to test its own result."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from hornbeam.checks import is_auto, listed_names, real_number, whole_number
from hornbeam.display import counted, first_few
from hornbeam.errors import InputError, LimitError, errors_at, warn
from hornbeam.inference.blank import BLANK
from hornbeam.learn.arcs import VariableFinder, read_arcs, read_constraints
from hornbeam.learn.em import TablePrior, fit_tables, shares_seen
from hornbeam.learn.opening import cases_and_weights, open_past_cases
from hornbeam.learn.search import ArcConstraints, ParentSet
from hornbeam.learn.shrinkage import shrunk_for_targets
from hornbeam.learn.states import StateTable, states_of_columns, states_of_network, with_best_cuts
from hornbeam.learn.structure import learn_arcs, with_target_penalties
from hornbeam.learn.updating import updated_network
from hornbeam.network.evidence import choose_targets, listed
from hornbeam.network.model import Network, blaming, topological_order
from hornbeam.network.nodes import Node, check_table_size
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.table.sources import Source

DEFAULT_MAX_PARENTS = 5
DEFAULT_BINS = 5

_MAX_ENTRIES = 1 << 24  # in all the tables of given arcs


@dataclass(frozen=True, kw_only=True)
class LearnOptions:
    """The options of `learn_network`, unchecked."""

    required: Any = ()
    forbidden: Any = ()
    tiers: Any = ()
    max_parents: Any = DEFAULT_MAX_PARENTS
    trust: Any = "auto"
    targets: Any = None
    weight: Any = None
    weights: Any = "auto"
    exclude: Any = ()
    categorical_features: Any = None
    n_bins: Any = DEFAULT_BINS

    def settings(self) -> dict[str, Any]:
        """The options that differ from their defaults, as text. A weight for each row is not spelt out."""
        settings = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "weight" and not isinstance(value, str | None):
                value = "a number for each row"
            if str(value) not in (str(field.default), "[]", "None"):
                settings[field.name] = _in_words(value)
        return settings


class Learner:
    """The table as states, with the checked options. It keeps no reference to the user's table.

    Attributes:
        cases: How many cases each row stands for.
        weights: What each row counts for in the learning. These are the cases, but for relative weights.
        given: The network whose tables are to be learnt, or None.
        constraints: The limits on the search for arcs, or None if the arcs are given.
        settings: The options, for a report.
    """

    def __init__(self, table: Any, arcs: Any, options: LearnOptions) -> None:
        if isinstance(options.targets, Iterator):  # They are read more than once.
            options = replace(options, targets=list(options.targets))
        self.given = arcs if isinstance(arcs, Network) else None
        self.settings = options.settings()
        max_parents = whole_number("max_parents", options.max_parents, least=0)
        self._n_bins = whole_number("n_bins", options.n_bins, least=2, most=16)
        self._trust = None
        if not is_auto(options.trust):
            self._trust = real_number("trust", options.trust, low=0, closed="low")
        _refuse_unused_options(arcs, options)

        exclude = listed_names(options.exclude)
        source = open_past_cases(table, exclude=exclude, for_network=self.given is not None)
        weight = source.find(options.weight) if isinstance(options.weight, str) else options.weight
        self.cases, self.weights = cases_and_weights(source, weight, options.weights, exclude)
        self._table = _read_states(source, arcs, options, self.cases)

        self.constraints: ArcConstraints | None = None
        self._parents: list[ParentSet] = []
        self._targets: dict[str, Any] | None = None
        if self.given is not None:
            self.given = _with_targets(self.given, options.targets)
            return
        variables = VariableFinder(self._table.names, source.names)
        self._targets = _targets_by_variable(variables, options.targets)
        if arcs is None:
            self.constraints = read_constraints(
                variables,
                options.required,
                options.forbidden,
                options.tiers,
                max_parents,
                self._target_indices(),
            )
        else:
            self._parents = read_arcs(variables, arcs, "arcs")
            topological_order(variables.names, self._parents)
        self._knows_directions = arcs is not None or self._targets is not None or bool(options.tiers)

    def states(self, weights: np.ndarray) -> StateTable:
        """The table, with its numbers cut into the intervals that suit the rows of these weights."""
        return with_best_cuts(self._table, weights, self._n_bins, self._target_indices())

    def network(self, table: StateTable, weights: np.ndarray, rng: np.random.Generator) -> Network:
        """Learn a network from the rows that `states` gave."""
        rows, weights = _distinct_rows(table.rows, weights)
        if self.given is not None:
            return updated_network(self.given, rows, weights, self._trust, rng)
        # The targets are marked first, so that a mistake in them is refused before the search.
        network = _with_targets(_without_arcs(table, has_targets=bool(self._targets)), self._targets)
        parents, tables, experience = self._graph(table, rows, weights, rng)
        if not self._knows_directions:
            network = _with_usual_states(network, rows, weights)
        return Network(
            replace(
                node,
                parents=[table.names[parent] for parent in parents[variable]],
                table=tables[variable],
                edges=table.edges.get(variable, ()),
                unit=table.units.get(node.name),
                experience=experience[variable].ravel().tolist(),
            )
            for variable, node in enumerate(network.nodes)
        )

    def arc_shares(
        self, n_runs: int, rng: np.random.Generator, n_jobs: int | None
    ) -> dict[tuple[str, str], float]:
        """For each arc, the share of searches on resampled rows that found it, commonest first."""
        table = self.states(self.weights)
        # These searches keep BIC's penalty. Under a target's lower one, most would find a chance arc again.
        shared = (*_distinct_rows(table.rows, self.weights), table.sizes, self.constraints)
        counts = Counter[tuple[int, int]]()
        with progress("Bootstrapping", n_runs) as advance:
            runs = map_tasks(_bootstrap_run, rng.spawn(n_runs), shared=shared, n_jobs=n_jobs, advance=advance)
            for graph in runs:
                counts.update((parent, child) for child, parents in enumerate(graph) for parent in parents)
        ranked = sorted(counts, key=lambda arc: (-counts[arc], arc))
        return {
            (table.names[parent], table.names[child]): counts[parent, child] / n_runs
            for parent, child in ranked
        }

    def _graph(
        self, table: StateTable, rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[ParentSet], list[np.ndarray], list[np.ndarray]]:
        """Each variable's parents, its table, and the cases that each row of that is worth."""
        sizes, constraints, parents = table.sizes, self.constraints, self._parents
        if constraints is None:
            _check_sizes(table, parents)
        else:
            constraints = with_target_penalties(constraints, rows, weights, sizes, self._target_indices())
            parents = learn_arcs(rows, weights, sizes, constraints, rng)
        fitted = fit_tables(sizes, parents, [TablePrior()] * len(parents), rows, weights, rng)
        experience = fitted.experience(shares_seen(rows, weights, parents))
        if constraints is None or not constraints.targets:
            return parents, fitted.split(), experience
        kept, tables = shrunk_for_targets(
            fitted, parents, constraints.targets, weights, rng, required=constraints.required
        )
        for child, cases in enumerate(experience):
            dropped = tuple(axis for axis, parent in enumerate(parents[child]) if parent not in kept[child])
            experience[child] = cases.sum(axis=dropped)
        return kept, tables, experience

    def _target_indices(self) -> list[int]:
        return sorted(self._table.names.index(name) for name in self._targets or ())


def _in_words(value: Any) -> str:
    """An option's value without Python's quotes, such as `tank=empty, pump` or `(age, sex), (flu)`."""
    if isinstance(value, Mapping):
        return ", ".join(
            str(name) if states is None else f"{name}={' or '.join(map(str, listed(states)))}"
            for name, states in value.items()
        )
    if isinstance(value, list | tuple):
        return ", ".join(
            f"({_in_words(item)})" if isinstance(item, list | tuple) else str(item) for item in value
        )
    return str(value)


def _refuse_unused_options(arcs: Any, options: LearnOptions) -> None:
    if arcs is not None:
        for name in "required", "forbidden", "tiers":
            if getattr(options, name) not in ((), []):
                raise InputError(f"{name} guides the search for arcs, and these are given. Leave one out.")
    if not is_auto(options.trust) and not isinstance(arcs, Network):
        raise InputError("trust applies only when updating a given network. Pass that network as `arcs`.")


def _read_states(source: Source, arcs: Any, options: LearnOptions, cases: np.ndarray) -> StateTable:
    """Read the columns as variables. A refusal names the file, if the table came from one."""
    with errors_at(None if source.file is None else source.file.name):
        exclude = source.select(listed_names(options.exclude))
        if isinstance(options.weight, str):
            exclude.add(source.find(options.weight))
        if not isinstance(arcs, Network):
            targets = [source.find(name) for name in listed_names(options.targets)]
            faults = options.targets if isinstance(options.targets, Mapping) else {}
            return states_of_columns(
                source,
                cases,
                exclude=exclude,
                categorical=options.categorical_features,
                kept_if_constant=targets if arcs is None else source.positions,
                faults={source.find(name): listed(states) for name, states in faults.items()},
            )
        table = states_of_network(arcs, source, exclude)
    is_hidden = (table.rows == BLANK).all(axis=0)
    if hidden := [repr(table.names[variable]) for variable in np.flatnonzero(is_hidden)]:
        warn(f"The table has no values of {first_few(hidden)}, so that is learnt as hidden.")
    return table


def _targets_by_variable(variables: VariableFinder, targets: Any) -> dict[str, Any] | None:
    """The targets under their variables' own names, each with any faults that were named for it."""
    if targets is None:
        return None
    faults = targets if isinstance(targets, Mapping) else dict.fromkeys(listed_names(targets))
    return {variables.names[variables.find(name)]: states for name, states in faults.items()}


def _distinct_rows(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows with their total weights.

    They are sorted, so that neither the order of the rows nor counting them by weights changes the result.
    """
    rows, weights = np.ascontiguousarray(rows[weights > 0]), weights[weights > 0]
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    distinct, inverse = np.unique(as_bytes, return_inverse=True)
    return distinct.view(np.int16).reshape(len(distinct), -1), np.bincount(inverse, weights)


def _bootstrap_run(
    rows: np.ndarray,
    weights: np.ndarray,
    sizes: Sequence[int],
    constraints: ArcConstraints,
    rng: np.random.Generator,
) -> list[ParentSet]:
    drawn = rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    parents = learn_arcs(rows[drawn > 0], drawn[drawn > 0], sizes, constraints, rng)
    checkpoint(1)
    return parents


def _without_arcs(table: StateTable, *, has_targets: bool) -> Network:
    """A network of the table's variables. Beside targets, every other variable is an observation."""
    return Network(
        Node(name, states, np.full(len(states), 1 / len(states)), role="observation" if has_targets else None)
        for name, states in zip(table.names, table.states, strict=True)
    )


def _with_usual_states(network: Network, rows: np.ndarray, weights: np.ndarray) -> Network:
    """Mark each variable's commonest state as its default.

    With these marks `explain` lets any variable be a cause, which suits arcs that may point either way.
    """
    commonest = (int(np.bincount(column + 1, weights, 2)[1:].argmax()) for column in rows.T)
    return Network(
        replace(node, default=node.states[state])
        for node, state in zip(network.nodes, commonest, strict=True)
    )


def _with_targets(network: Network, targets: Any) -> Network:
    """Mark the named targets and their faults, in place of any that are marked."""
    chosen = choose_targets(network, targets)
    if chosen is None:
        return network
    nodes = [replace(node, role=None, faults=()) if node.role == "target" else node for node in network.nodes]
    for variable, mask in chosen.items():
        node = network.nodes[variable]
        faults = node.faults if mask is None else np.array(node.states, object)[mask].tolist()
        nodes[variable] = replace(node, role="target", faults=faults)
    return Network([*nodes, *network.utilities], name=network.name)


def _check_sizes(table: StateTable, parents: Sequence[ParentSet]) -> None:
    """Refuse given arcs whose tables would be too large."""
    sizes, n_entries = table.sizes, 0
    for variable, its_parents in enumerate(parents):
        shape = [sizes[member] for member in (*its_parents, variable)]
        n_entries += math.prod(shape)
        with blaming(table.names[variable]):
            check_table_size(shape)
            if n_entries > _MAX_ENTRIES:
                n_parents = counted(len(its_parents), "parent")
                raise LimitError(f"with its {n_parents}, the tables pass {_MAX_ENTRIES:,} entries.")
