"""New tables for a given network. A noisy-MAX is learnt as hidden effects and a chain of their maxima."""

from dataclasses import replace

import numpy as np

from hornbeam.errors import InputError, LimitError
from hornbeam.inference.blank import BLANK
from hornbeam.inference.case import Case
from hornbeam.inference.engines import evidence_fits
from hornbeam.inference.memory import DEFAULT_MEMORY_MB, memory_limit_of
from hornbeam.inference.rows import RowInference, log_probabilities_of_rows
from hornbeam.inference.tables import TableElimination
from hornbeam.learn.em import TablePrior, fit_tables, seen_variables, shares_seen
from hornbeam.learn.shrinkage import shrunk_for_targets
from hornbeam.network.decision_nodes import require_decisions
from hornbeam.network.evidence import Observations, variables_named
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import NoisyMax

_MIN_TRUST = 0.01  # cases, for a row of a table that the network itself hardly ever reaches
_AUTO_TRUST = 2.0  # cases for each row of a table that the cases cannot judge
_SOFTENING = 0.01  # This share of uniform is added to a given table, so that EM can move its zeros.


class _ExpandedNetwork:
    """A network's variables, followed by hidden ones inside its noisy-MAX nodes. All have plain tables."""

    def __init__(self, network: Network) -> None:
        arrays = arrays_of(network)
        self.network = network
        self.sizes, self.parents = list(arrays.sizes), list(arrays.parents)
        # A noisy-MAX becomes a copy of the last link of its chain.
        self.tables = [
            np.eye(size) if isinstance(table, NoisyMax) else table
            for table, size in zip(arrays.tables, arrays.sizes, strict=True)
        ]
        self._noisy_parts: dict[int, list[int]] = {}  # each noisy-MAX's hidden effects, and then its leak
        self.effects: set[int] = set()
        self.deterministic: set[int] = set()
        for variable, table in enumerate(arrays.tables):
            if isinstance(table, NoisyMax):
                self._expand(variable, table)

    def inference(self, rows: np.ndarray) -> RowInference:
        return RowInference(self.sizes, self.parents, rows)

    def flat_tables(self) -> np.ndarray:
        return np.concatenate([table.ravel() for table in self.tables])

    def given_experience(self) -> dict[int, np.ndarray]:
        """The cases that each row of a table is worth, where its node has a number for every row."""
        experience: dict[int, np.ndarray] = {}
        for variable, node in enumerate(self.network.nodes):
            own = self._tables_of(variable)
            ends = np.cumsum([self.tables[each][..., 0].size for each in own])
            if len(node.experience) == ends[-1]:
                experience |= dict(zip(own, np.split(np.array(node.experience), ends[:-1]), strict=True))
        return experience

    def with_tables(self, tables: list[np.ndarray], experience: list[np.ndarray]) -> Network:
        """The network with new tables, in which each noisy-MAX is put together again."""
        nodes = []
        for variable, node in enumerate(self.network.nodes):
            own = self._tables_of(variable)
            *effects, last = (tables[each] for each in own)
            table = NoisyMax(effects, leak=last) if variable in self._noisy_parts else last
            cases = np.concatenate([experience[each] for each in own], axis=None)
            nodes.append(replace(node, table=table, experience=cases.tolist()))
        return Network([*nodes, *self.network.utilities], name=self.network.name)

    def _tables_of(self, variable: int) -> list[int]:
        """The variables that hold a node's numbers."""
        return self._noisy_parts.get(variable, [variable])

    def _expand(self, variable: int, noisy: NoisyMax) -> None:
        states = np.arange(self.sizes[variable])
        more_severe = np.eye(len(states))[np.minimum.outer(states, states)]
        link = leak = self._add((), noisy.leak)
        effects = []
        for parent, table in zip(self.parents[variable], noisy.effects, strict=True):
            effect = self._add((parent,), table)
            link = self._add((link, effect), more_severe)
            effects.append(effect)
            self.deterministic.add(link)
        self.effects.update(effects)
        self._noisy_parts[variable] = [*effects, leak]
        self.parents[variable] = (link,)
        self.deterministic.add(variable)

    def _add(self, parents: tuple[int, ...], table: np.ndarray) -> int:
        self.sizes.append(table.shape[-1])
        self.parents.append(parents)
        self.tables.append(table)
        return len(self.sizes) - 1


def log_probabilities(network: Network, rows: np.ndarray) -> np.ndarray:
    """The log probability of each row of state indices given its decisions, with its blanks summed out."""
    _require_decisions(network, rows)
    model = _ExpandedNetwork(network)
    try:
        logs = log_probabilities_of_rows(model.sizes, model.parents, model.tables, rows)
    except LimitError:  # No one plan suits all the rows, but each may have its own.
        distinct, places = np.unique(rows, axis=0, return_inverse=True)
        logs = np.array([_log_probability(network, row) for row in distinct.tolist()])[places.ravel()]
    for decision in variables_named(network, network.decisions):  # Its table is no part of the model.
        logs += np.log(model.sizes[decision]) * (rows[:, decision] != BLANK)
    return logs


def _log_probability(network: Network, row: list[int]) -> float:
    observed: Observations = {variable: state for variable, state in enumerate(row) if state != BLANK}
    case = Case(network, observed, memory_limit_of(DEFAULT_MEMORY_MB))
    if not evidence_fits(case):
        raise LimitError(
            f"The network is too densely connected: summing out one row's blanks would take over "
            f"{DEFAULT_MEMORY_MB:,} MiB. Use fewer arcs, or rows with fewer blanks."
        ) from None
    return TableElimination(case, ()).log_mass


def _require_decisions(network: Network, rows: np.ndarray) -> None:
    """Refuse a row that observes what depends on a decision, but leaves that blank."""
    for decision in variables_named(network, network.decisions):
        observed = np.flatnonzero((rows[rows[:, decision] == BLANK] != BLANK).any(axis=0)).tolist()
        try:
            require_decisions(network, set(range(len(network))) - {decision}, observed)
        except InputError as error:
            raise InputError(f"Some cases lack a decision. {error}") from None


def updated_network(
    network: Network, rows: np.ndarray, weights: np.ndarray, trust: float | None, rng: np.random.Generator
) -> Network:
    """Learn new tables, with the given ones worth `trust` cases.

    With None, each row of a table is worth its node's `experience`. Without that, the new cases judge it.
    """
    _require_decisions(network, rows)
    model = _ExpandedNetwork(network)
    priors = _table_priors(model, seen_variables(rows, len(model.sizes)), trust)
    fitted = fit_tables(model.sizes, model.parents, priors, rows, weights, rng)
    targets = [variable for variable, node in enumerate(network.nodes) if node.role == "target"]
    # The counts would undo the tempering of a network that was learnt for its targets, so temper it again.
    # That cannot be done if any entry is 0, as in a noisy-MAX, because its likelihood ratio is infinite.
    if targets and (fitted.counts + fitted.pseudo_counts).all():
        _, tables = shrunk_for_targets(fitted, model.parents, targets, weights, rng, required=None)
    else:
        tables = fitted.split()
    return model.with_tables(tables, fitted.experience(shares_seen(rows, weights, model.parents)))


def _table_priors(model: _ExpandedNetwork, is_seen: np.ndarray, trust: float | None) -> list[TablePrior]:
    joints = _family_joints(model) if trust else []
    experience = model.given_experience() if trust is None else {}
    priors = []
    for variable, table in enumerate(model.tables):
        is_effect = variable in model.effects
        if variable in model.deterministic:
            prior = TablePrior(table, table, has_hard_zeros=True)
        elif trust:
            prior = TablePrior(table, trust * joints[variable] + _MIN_TRUST * table, has_hard_zeros=is_effect)
        elif variable in experience:
            cases = experience[variable].reshape(*table.shape[:-1], 1)
            prior = TablePrior(table, cases * table, has_hard_zeros=is_effect)
        elif is_effect:
            prior = TablePrior(table, _AUTO_TRUST * table, has_hard_zeros=True)
        elif not is_seen[[variable, *model.parents[variable]]].all():
            # Only the given table says what a hidden variable's states mean.
            prior = TablePrior(table, _AUTO_TRUST * (table + _SOFTENING / table.shape[-1]))
        else:
            prior = TablePrior(None if trust == 0 else table)
        priors.append(prior)
    return priors


def _family_joints(model: _ExpandedNetwork) -> list[np.ndarray]:
    """For each table, the joint distribution of its variable and that variable's parents."""
    inference = model.inference(np.full((1, len(model.network)), BLANK, np.int16))
    counts, _ = inference.expected_counts(model.flat_tables(), np.ones(1))
    return inference.split(counts)
