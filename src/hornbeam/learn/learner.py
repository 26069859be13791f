"""One checked request to learn. It can run on other weights, for held-out scores or a bootstrap."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.checks import is_auto, listed_names, real_number, whole_number
from hornbeam.display import counted
from hornbeam.errors import InputError, LimitError, warn
from hornbeam.learn.arcs import Variables
from hornbeam.learn.cases import Cases, cases_for, new_cases, open_table, read_weights, some_of
from hornbeam.learn.em import Family, fit_tables
from hornbeam.learn.expectation import BLANK
from hornbeam.learn.search import Limits, Members
from hornbeam.learn.structure import learn_arcs
from hornbeam.learn.updating import updated
from hornbeam.network.evidence import choose_targets
from hornbeam.network.model import Network, blaming
from hornbeam.network.nodes import Node, check_table_size
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress
from hornbeam.tablefile.reading import find_column

MAX_PARENTS = 5

_MAX_ENTRIES = 1 << 24  # in all the tables


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `learn_network`, unchecked."""

    required: Any = ()
    forbidden: Any = ()
    tiers: Any = ()
    max_parents: Any = MAX_PARENTS
    trust: Any = "auto"
    targets: Any = None
    weight: Any = None
    exclude: Any = ()
    categorical_features: Any = None
    n_bins: Any = 5


class Learner:
    def __init__(self, table: Any, arcs: Any, options: Options) -> None:
        self._source = open_table(table, for_network=isinstance(arcs, Network))
        if isinstance(options.targets, Iterator):  # They are read twice.
            options = replace(options, targets=list(options.targets))
        self._arcs, self._options = arcs, options
        names, weight = self._source.names, options.weight
        self._excluded = [find_column(name, names) for name in listed_names(options.exclude)]
        if isinstance(weight, str):
            self._excluded.append(weight := find_column(weight, names))
        self.weights = read_weights(self._source, weight)
        self._max_parents = whole_number("max_parents", options.max_parents, least=0)
        self._n_bins = whole_number("n_bins", options.n_bins, least=2, most=16)
        self._trust = (
            None if is_auto(options.trust) else real_number("trust", options.trust, low=0, closed="low")
        )
        for name in ("required", "forbidden", "tiers") if arcs is not None else ():
            if getattr(options, name) not in ((), []):
                raise InputError(f"{name} guides the search for arcs, and these are given. Leave one out.")
        if self._trust is not None and not isinstance(arcs, Network):
            raise InputError("trust is in a given network's tables. Pass that network as `arcs`.")

    def cases(self, weights: np.ndarray) -> Cases:
        options, source = self._options, self._source
        if isinstance(self._arcs, Network):
            cases = cases_for(self._arcs, source, self._excluded)
            is_hidden = (cases.rows == BLANK).all(axis=0)
            if hidden := [name for name, blank in zip(cases.names, is_hidden, strict=True) if blank]:
                warn(f"The table has no values of {some_of(hidden)}, so that is learnt as hidden.")
            return cases
        targets = [find_column(name, source.names) for name in listed_names(options.targets)]
        categorical = options.categorical_features
        return new_cases(
            source,
            weights,
            exclude=self._excluded,
            categorical=categorical,
            targets=targets,
            n_bins=self._n_bins,
            keeps_constants=self._arcs is not None,
        )

    def network(self, cases: Cases, weights: np.ndarray, rng: np.random.Generator) -> Network:
        rows, weights = _distinct(cases.rows, weights)
        if isinstance(self._arcs, Network):
            return updated(_marked(self._arcs, self._options.targets), rows, weights, self._trust, rng)
        variables, targets = Variables(cases.names, self._source.names), self._options.targets
        if targets is not None:
            states = (
                targets.values()
                if isinstance(targets, Mapping)
                else [None] * len(targets := listed_names(targets))
            )
            targets = {
                cases.names[variables.find(name)]: each for name, each in zip(targets, states, strict=True)
            }
        # So that a mistake in the targets is refused before the search.
        network = _marked(_without_arcs(cases, "observation" if targets else None), targets)
        if self._arcs is None:
            parents = learn_arcs(rows, weights, cases.sizes, self._limits(cases), rng)
        else:
            variables.parents_first(parents := variables.parents(self._arcs, "arcs"), "arcs")
            _check_sizes(cases, parents)
        fit = fit_tables(cases.sizes, parents, [Family()] * len(parents), rows, weights, rng)
        if self._arcs is None and targets is None and not self._options.tiers:
            network = _with_usual_states(network, rows, weights)
        return Network(
            replace(node, parents=[cases.names[parent] for parent in own], table=table)
            for node, own, table in zip(network.nodes, parents, fit.inference.split(fit.tables), strict=True)
        )

    def arc_shares(
        self, cases: Cases, n_runs: int, rng: np.random.Generator, n_jobs: int | None
    ) -> dict[tuple[str, str], float]:
        shared, counts = (
            (*_distinct(cases.rows, self.weights), cases.sizes, self._limits(cases)),
            Counter[Any](),
        )
        with progress("Bootstrapping", n_runs) as advance:
            for parents in map_tasks(
                _bootstrap_run, rng.spawn(n_runs), shared=shared, n_jobs=n_jobs, advance=advance
            ):
                counts.update((parent, child) for child, own in enumerate(parents) for parent in own)
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return {
            (cases.names[parent], cases.names[child]): count / n_runs for (parent, child), count in ranked
        }

    def _limits(self, cases: Cases) -> Limits:
        options, variables = self._options, Variables(cases.names, self._source.names)
        return variables.limits(options.required, options.forbidden, options.tiers, self._max_parents)


def _distinct(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted, so that neither the order of the rows nor counting them by weights changes anything."""
    rows = np.ascontiguousarray(rows[weights > 0])
    keys, place = np.unique(rows.view(f"V{2 * rows.shape[1]}")[:, 0], return_inverse=True)
    return keys.view(np.int16).reshape(len(keys), -1), np.bincount(place, weights[weights > 0])


def _bootstrap_run(
    rows: np.ndarray, weights: np.ndarray, sizes: Sequence[int], limits: Limits, rng: np.random.Generator
) -> list[Members]:
    drawn = rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    parents = learn_arcs(rows[drawn > 0], drawn[drawn > 0], sizes, limits, rng)
    checkpoint(1)
    return parents


def _without_arcs(cases: Cases, role: Any) -> Network:
    pairs = zip(cases.names, cases.states, strict=True)
    return Network(
        Node(name, states, np.full(len(states), 1 / len(states)), role=role) for name, states in pairs
    )


def _with_usual_states(network: Network, rows: np.ndarray, weights: np.ndarray) -> Network:
    """Nothing has said which way the arcs go. With these marks, `explain` lets any variable be a cause."""
    commonest = (int(np.bincount(column + 1, weights, 2)[1:].argmax()) for column in rows.T)
    return Network(
        replace(node, default=node.states[state])
        for node, state in zip(network.nodes, commonest, strict=True)
    )


def _marked(network: Network, targets: Any) -> Network:
    """Named targets take the place of any marked ones."""
    if (chosen := choose_targets(network, targets)) is None:
        return network
    nodes = [replace(node, role=None, faults=()) if node.role == "target" else node for node in network.nodes]
    for variable, mask in chosen.items():
        node = network.nodes[variable]
        faults = node.faults if mask is None else np.array(node.states, object)[mask].tolist()
        nodes[variable] = replace(node, role="target", faults=faults)
    return Network(nodes, name=network.name)


def _check_sizes(cases: Cases, parents: Sequence[Members]) -> None:
    sizes, total = cases.sizes, 0
    for variable, own in enumerate(parents):
        with blaming(cases.names[variable]):
            check_table_size(shape := [sizes[member] for member in (*own, variable)])
            if (total := total + math.prod(shape)) > _MAX_ENTRIES:
                raise LimitError(
                    f"with its {counted(len(own), 'parent')}, the tables pass {_MAX_ENTRIES:,} entries."
                )
