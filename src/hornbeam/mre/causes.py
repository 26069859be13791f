"""Telling causes from their consequences, in a network that marks no faults.

The state with the highest factor usually lies next to the symptom, and restates it. A cause is a state that
its own parents do not account for. Its *residual* is its posterior, less the probability that its parents'
posterior predicts for it. That is the whole rise for a root, and 0 for a logic gate.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hornbeam.inference.cache import cache_of, share_plans
from hornbeam.inference.case import Case
from hornbeam.inference.marginals import marginals
from hornbeam.jit.simd import Floats
from hornbeam.mre.single_states import Mask, SingleStates
from hornbeam.network.model import Network, arrays_of, unused_affix, with_tables_of
from hornbeam.network.nodes import Node
from hornbeam.search.scorer import TIE

_DECIDING_FACTOR = 10  # Parents that multiply a state's odds by so much are its cause, and no mere risk.


class _NetworkWithCopies(NamedTuple):
    """A network in which each inner variable has a copy, with the same parents and table and no children."""

    network: Network
    copies: dict[int, int]


def causes_among(case: Case, singles: SingleStates, unusual: Mask, findings: Collection[int]) -> Mask:
    """The unusual items that account for more of some findings than all the items above them together do.

    What an item accounts for is its residual, times the number of the findings that descend from it.
    """
    items, graph = singles.items, case.graph
    n_findings = np.zeros(len(graph.sizes))
    for finding in findings:
        n_findings[list(graph.with_ancestors(graph.parents[finding]))] += 1
    variables = np.array(items.variables, np.intp)[items.groups]
    upstream = [variable for variable in items.variables if n_findings[variable]]
    priors, posteriors = np.exp(singles.log_p)
    residuals = residuals_of(case, singles, upstream)
    weights = np.where(unusual, residuals.clip(min=0), 0) * n_findings[variables]
    by_variable = np.bincount(variables, weights, len(graph.sizes))
    above = np.zeros(len(graph.sizes))
    for variable in upstream:
        above[variable] = by_variable[list(graph.with_ancestors(graph.parents[variable]))].sum()
    # A cause that was observed has no item, so its consequences are known by how expected it makes them.
    predicted = posteriors - residuals
    is_expected = (predicted > residuals) & (
        predicted * (1 - priors) > _DECIDING_FACTOR * priors * (1 - predicted)
    )
    return (weights > above[variables] * (1 + TIE)) & ~is_expected


def residuals_of(case: Case, singles: SingleStates, variables: Collection[int]) -> Floats:
    """The residual of each item of some variables, and 0 for the other items."""
    extended = cache_of(case.network).get("copies", lambda: _shared_copies(case.network))
    copies = [extended.copies[variable] for variable in variables if variable in extended.copies]
    predicted = marginals(case._replace(network=extended.network), copies).probabilities if copies else {}
    priors, posteriors = np.exp(singles.log_p)
    residuals = np.zeros(len(singles.items))
    for variable in variables:
        span = singles.items.span(variable)
        expected = predicted[extended.copies[variable]] if variable in extended.copies else priors[span]
        residuals[span] = np.where(
            abs(posteriors[span] - expected) > TIE * expected, posteriors[span] - expected, 0
        )
    return residuals


def _shared_copies(network: Network) -> _NetworkWithCopies:
    """Networks that differ only in their numbers share the first one's checks and plans."""
    sources, (first, copies) = cache_of(network).plans.get(
        "first copies", lambda: (network.nodes, _with_copies(network))
    )
    changed = {v: node for v, node in enumerate(network.nodes) if node is not sources[v]}
    changed |= {copies[v]: node for v, node in changed.items() if v in copies}
    extended = with_tables_of(first, changed) if changed else first
    share_plans(extended, like=first)
    return _NetworkWithCopies(extended, copies)


def _with_copies(network: Network) -> _NetworkWithCopies:
    arrays, nodes, copies = arrays_of(network), list(network.nodes), {}
    suffix = unused_affix(network)
    for variable, node in enumerate(network.nodes):
        if arrays.parents[variable] and arrays.children[variable]:
            copies[variable] = len(nodes)
            nodes.append(Node(node.name + suffix, node.states, node.table, parents=node.parents))
    return _NetworkWithCopies(Network(nodes), copies)
