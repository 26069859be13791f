"""New tables for a given network. A noisy-MAX is learnt as hidden effects, and a chain of their maxima."""

from dataclasses import replace

import numpy as np

from hornbeam.learn.buckets import RowInference
from hornbeam.learn.em import Family, fit_tables
from hornbeam.learn.expectation import BLANK
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import NoisyMax

_LEAST_TRUST = 0.01  # cases, for a row that the network itself hardly ever reaches
_AUTO_TRUST = 2.0  # cases for each row, where the cases cannot judge the table
_SOFTENING = 0.01  # of a given table, so that EM can move its zeros and nothing becomes impossible


class Expanded:
    """A network's variables, followed by those inside its noisy-MAX nodes. All have plain tables."""

    def __init__(self, network: Network) -> None:
        arrays = arrays_of(network)
        self.network, self.sizes, self.parents = network, list(arrays.sizes), list(arrays.parents)
        self.tables = [np.empty(0) if isinstance(table, NoisyMax) else table for table in arrays.tables]
        self.parts: dict[int, list[int]] = {}  # of a noisy-MAX: its leak, and then its effects
        self.maxima: set[int] = set()
        for variable, noisy in enumerate(arrays.tables):
            if isinstance(noisy, NoisyMax):
                states = np.arange(arrays.sizes[variable])
                worse = np.eye(len(states))[np.minimum.outer(states, states)]
                parts = self.parts[variable] = [so_far := self._add((), noisy.leak)]
                for parent, effect in zip(arrays.parents[variable], noisy.effects, strict=True):
                    parts.append(self._add((parent,), effect))
                    self.maxima.add(so_far := self._add((so_far, parts[-1]), worse))
                self.parents[variable], self.tables[variable] = (so_far,), np.eye(len(states))
                self.maxima.add(variable)

    def _add(self, parents: tuple[int, ...], table: np.ndarray) -> int:
        self.sizes.append(table.shape[-1])
        self.parents.append(parents)
        self.tables.append(table)
        return len(self.sizes) - 1

    def inference(self, rows: np.ndarray) -> tuple[RowInference, np.ndarray]:
        return RowInference(self.sizes, self.parents, rows), np.concatenate([t.ravel() for t in self.tables])

    def with_tables(self, tables: list[np.ndarray]) -> Network:
        nodes = []
        for variable, node in enumerate(self.network.nodes):
            leak, *effects = (tables[part] for part in self.parts.get(variable, [variable]))
            nodes.append(
                replace(node, table=NoisyMax(effects, leak=leak) if variable in self.parts else leak)
            )
        return Network(nodes, name=self.network.name)


def updated(
    network: Network, rows: np.ndarray, weights: np.ndarray, trust: float | None, rng: np.random.Generator
) -> Network:
    """The prior is what `trust` of the network's own cases would count. With None it is learnt."""
    model, expected = Expanded(network), None
    if trust:
        inference, tables = model.inference(np.full((1, len(network)), BLANK, np.int16))
        expected = inference.split(inference.expected_counts(tables, np.array([trust]))[0])
    is_seen = np.pad((rows != BLANK).any(axis=0), (0, len(model.sizes) - len(network)))
    effects, families = {part for parts in model.parts.values() for part in parts[1:]}, []
    for variable, table in enumerate(model.tables):
        if variable in model.maxima:
            families.append(Family(table, table, has_hard_zeros=True))
        elif expected is not None:
            families.append(Family(table, expected[variable] + _LEAST_TRUST * table, variable in effects))
        elif variable in effects:
            families.append(Family(table, _AUTO_TRUST * table, has_hard_zeros=True))
        elif not is_seen[[variable, *model.parents[variable]]].all():
            # Only the given table says what a hidden variable's states mean.
            families.append(Family(table, _AUTO_TRUST * (table + _SOFTENING / table.shape[-1])))
        else:
            families.append(Family(None if trust == 0 else table))
    fit = fit_tables(model.sizes, model.parents, families, rows, weights, rng)
    return model.with_tables(fit.inference.split(fit.tables))
