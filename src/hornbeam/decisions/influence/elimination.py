"""Eliminating an influence diagram, from what is never seen back to what is known first.

Chance variables go by expectation and decisions by maximum (Jensen, Jensen and Dittmer 1994). Utilities stay
apart until a decision joins them. Probabilities are logs, so that much evidence cannot underflow.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hornbeam.decisions.influence.diagram import Diagram, Factor, Timing
from hornbeam.errors import InputError, LimitError
from hornbeam.inference.conflicts import impossible_evidence
from hornbeam.inference.plan import order_for_one_pass
from hornbeam.jit.simd import Floats
from hornbeam.network.model import arrays_of
from hornbeam.parallel.cancellation import checkpoint

_BYTES_PER_ENTRY = 32  # a table, its message and their temporaries


class _Logs(NamedTuple):
    """A product of the network's tables, of which some variables have been summed out."""

    factor: Factor
    n_unsummed: float  # of the variables whose tables it holds; infinite with evidence. At 0 it is all ones.


class StrongElimination:
    """The upward pass. Every scope is in the order of elimination.

    Attributes:
        expected_utility: The expected utility of the best policies.
        order: The variables, as they were eliminated.
        rank: Each one's place in that order.
        stages: For the known variables and the decisions, a number that is larger for earlier ones.
        choices: For each decision, the expected utility that depends on it.
        conditionals: Each known variable's distribution, given those that are eliminated after it.
        utilities: Each utility over known variables, with how many variables were eliminated before it came.
    """

    def __init__(self, diagram: Diagram, timing: Timing) -> None:
        graph, evidence = diagram.graph, diagram.evidence
        self.diagram, self.timing = diagram, timing
        self._sizes, n_decisions = graph.sizes, len(diagram.decisions)
        self._forbids = any(table.min() == -np.inf for _, table in diagram.utilities)
        decisions = {*diagram.decisions, *diagram.given}
        relevant = diagram.relevant(timing)
        # Children come first. Then a variable that no evidence descends from needs only its own table.
        children_first = [
            each
            for variable in reversed(arrays_of(diagram.case.network).order)
            if variable in relevant
            for each in (variable, *reversed(graph.chains.get(variable, ())))
        ]
        chance = [variable for variable in children_first if variable not in decisions]
        # A variable of one state would only use up one of an array's axes.
        self._known = {v: 0 for v in chance if graph.sizes[v] == 1} | evidence.states
        families = {variable: graph.family(variable) for variable in chance if graph.sizes[variable] > 1}

        self.stages = {variable: 2 * (n_decisions - place) for variable, place in timing.items()}
        self.stages |= {each: 2 * (n_decisions - place) - 1 for place, each in enumerate(diagram.decisions)}
        scopes = [*families.values(), *(scope for scope, _ in diagram.utilities), *zip(diagram.decisions)]
        free = ([axis for axis in scope if axis not in self._known] for scope in scopes)
        staged = sorted(
            (v for v in children_first if v not in self._known), key=lambda v: self.stages.get(v, 0)
        )
        self.order = order_for_one_pass(free, graph.sizes, staged, self.stages)
        self.rank = {variable: place for place, variable in enumerate(self.order)}

        self.choices: dict[int, Factor] = {}
        self.conditionals: dict[int, Factor] = {}
        self.utilities: list[tuple[int, Factor]] = []
        self.expected_utility, self._n_eliminated = 0.0, 0
        self._logs: dict[int, list[_Logs]] = {variable: [] for variable in self.order}
        self._values: dict[int, dict[tuple[int, ...], Floats]] = {v: {} for v in self.order}
        with np.errstate(divide="ignore", invalid="ignore"):
            for variable, family in families.items():
                logs = np.log(graph.table(variable)).reshape([graph.sizes[axis] for axis in family])
                self._add_logs(self._sliced(family, logs), math.inf if variable in self._known else 1)
            for variable, likelihood in evidence.soft.items():
                self._add_logs(self._sliced((variable,), np.log(likelihood)), math.inf)
            for utility in diagram.utilities:
                self._add_utility(self._sliced(*utility))
            for variable in self.order:
                self._n_eliminated += 1
                (self._maximise if variable in decisions else self._average)(variable)
                checkpoint()
        if self.expected_utility == -math.inf:
            raise InputError("Whatever is chosen, an outcome can occur that a utility forbids.")

    def joined(self, scopes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        """The union of some scopes. It is refused if its table would pass the memory limit."""
        scope = tuple(sorted(set().union(*scopes), key=self.rank.__getitem__))
        n_bytes = _BYTES_PER_ENTRY * math.prod([self._sizes[variable] for variable in scope])
        if n_bytes > self.diagram.case.memory_limit:
            raise LimitError(
                f"The best choices need a table over {len(scope)} variables, which takes at least "
                f"{-(-n_bytes // 2**20):,} MiB. Give what is already known as evidence, let the decisions "
                "know less, or raise memory_mb (--memory-mb)."
            )
        return scope

    def spread(self, factor: Factor, scope: tuple[int, ...]) -> Floats:
        """A factor's values, with an axis for each variable of a larger scope."""
        if factor.scope == scope:
            return factor.values
        return factor.values.reshape([self._sizes[axis] if axis in factor.scope else 1 for axis in scope])

    def weighted(self, probabilities: Floats, utilities: Floats) -> Floats:
        """The product, in which a forbidden outcome that cannot occur counts for nothing."""
        return probabilities * (np.where(probabilities > 0, utilities, 0.0) if self._forbids else utilities)

    def _average(self, variable: int) -> None:
        bucket = self._logs.pop(variable)
        scope, logs = self._sum([each.factor for each in bucket])
        if n_unsummed := sum(each.n_unsummed for each in bucket) - 1:
            top = logs.max(axis=0)
            weights = np.exp(logs - np.where(top > -np.inf, top, 0.0))
            total = weights.sum(axis=0)
            self._add_logs(Factor(scope[1:], top + np.log(total)), n_unsummed)
            weights /= np.maximum(total, 1.0)  # It is less than 1 only where it is 0.
        else:
            weights = np.exp(logs)
        conditional = Factor(scope, weights)
        if variable in self.timing:
            self.conditionals[variable] = conditional
        for utility in map(Factor._make, self._values.pop(variable).items()):
            both = self.joined([scope, utility.scope])
            products = self.weighted(self.spread(conditional, both), self.spread(utility, both))
            self._add_utility(Factor(both[1:], products.sum(axis=0)))

    def _maximise(self, decision: int) -> None:
        # All that depends on the decision is summed out by now, so any one choice stands for all.
        for (scope, logs), n_unsummed in self._logs.pop(decision):
            self._add_logs(Factor(scope[1:], logs[0]), n_unsummed)
        utilities = [*map(Factor._make, self._values.pop(decision).items())]
        choices = self._sum(utilities or [Factor((decision,), np.zeros(self._sizes[decision]))])
        self.choices[decision] = choices
        self._add_utility(Factor(choices.scope[1:], choices.values.max(axis=0)))

    def _sum(self, factors: list[Factor]) -> Factor:
        if len(factors) == 1:
            return factors[0]
        scope = self.joined([factor.scope for factor in factors])
        # The small factors come first, so that few additions are of the full size.
        first, *others = sorted((self.spread(factor, scope) for factor in factors), key=np.size)
        return Factor(scope, sum(others, first))

    def _add_logs(self, factor: Factor, n_unsummed: float) -> None:
        if factor.scope:
            self._logs[factor.scope[0]].append(_Logs(factor, n_unsummed))
        elif factor.values == -np.inf:
            raise impossible_evidence(self.diagram.case)

    def _add_utility(self, factor: Factor) -> None:
        scope, values = factor
        if not scope or scope[0] in self.stages:
            self.utilities.append((self._n_eliminated, factor))
        if scope:
            bucket = self._values[scope[0]]
            bucket[scope] = bucket[scope] + values if scope in bucket else values
        else:
            self.expected_utility += float(values)

    def _sliced(self, axes: tuple[int, ...], table: Floats) -> Factor:
        """A table at the known states, with its other axes in the order of elimination."""
        free = [axis for axis in axes if axis not in self._known]
        if len(free) < len(axes):
            table = np.asarray(table[tuple(self._known.get(axis, slice(None)) for axis in axes)])
        scope = tuple(sorted(free, key=self.rank.__getitem__))
        return Factor(scope, table.transpose([free.index(axis) for axis in scope]))
