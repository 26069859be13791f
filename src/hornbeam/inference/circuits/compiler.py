"""Compile a case's circuits within its memory limit, reusing the layouts of earlier cases."""

from collections.abc import Hashable

from hornbeam.errors import LimitError
from hornbeam.inference.blank import BLANK
from hornbeam.inference.cache import NetworkCache, cache_of
from hornbeam.inference.case import Case
from hornbeam.inference.circuits.circuit import Circuit
from hornbeam.inference.circuits.layout import InputLayout, make_layout
from hornbeam.inference.circuits.scheduler import TooLarge
from hornbeam.inference.graph import Graph, SplitEvidence
from hornbeam.inference.memory import memory_advice

# Planning takes longer than a search on a circuit of this size, so cases with blanks share one such layout.
_MAX_SHARED_BYTES = 2**21
_MAX_BLANKS_PER_OBSERVATION = 2

_Filling = tuple[InputLayout, SplitEvidence]  # a layout, and the evidence to fill it with


def compile_circuits(case: Case, queried: tuple[int, ...], logs: bool, *, with_prior: bool) -> list[Circuit]:
    """The prior's circuit, if it is wanted, and the posterior's. None is built unless all fit the limit."""
    fillings = _layouts(case, queried, with_prior)
    if fillings is None:
        raise LimitError(
            memory_advice(lambda limit: _bytes_needed(case, queried, with_prior, limit), case.memory_limit)
        )
    cache = cache_of(case.network)
    return [_circuit(cache, layout, evidence, logs) for layout, evidence in fillings]


def circuits_fit(case: Case, queried: tuple[int, ...], *, with_prior: bool) -> bool:
    """Whether `compile_circuits` would stay within the case's memory limit."""
    return _layouts(case, queried, with_prior) is not None


def _evidence_of_circuits(graph: Graph, case: Case, with_prior: bool) -> list[SplitEvidence]:
    posterior = graph.split_evidence(case.observations)
    return [SplitEvidence({}, {}), posterior] if with_prior else [posterior]


def _layouts(case: Case, queried: tuple[int, ...], with_prior: bool) -> list[_Filling] | None:
    """The layout of each circuit, or None if together the circuits could pass the memory limit."""
    cache, limit = cache_of(case.network), case.memory_limit
    try:
        fillings = [
            _shared_layout(cache, queried, evidence, limit) or _own_layout(cache, queried, evidence, limit)
            for evidence in _evidence_of_circuits(cache.graph, case, with_prior)
        ]
    except TooLarge:
        return None
    return fillings if sum(layout.schedule.n_bytes for layout, _ in fillings) <= limit else None


def _bytes_needed(case: Case, queried: tuple[int, ...], with_prior: bool, memory_limit: float) -> float:
    """The size of the circuits as a new process would plan them, which has nothing in its cache."""
    graph = case.graph
    try:
        return sum(
            make_layout(graph, queried, evidence, memory_limit).schedule.n_bytes
            for evidence in _evidence_of_circuits(graph, case, with_prior)
        )
    except TooLarge as error:
        return float(error.args[0])


def _own_layout(
    cache: NetworkCache, queried: tuple[int, ...], evidence: SplitEvidence, memory_limit: float
) -> _Filling:
    layout = cache.plans.get(
        _key("own layout", queried, evidence),
        lambda: make_layout(cache.graph, queried, evidence, memory_limit),
        lambda layout: layout.n_bytes,
    )
    return layout, evidence


def _shared_layout(
    cache: NetworkCache, queried: tuple[int, ...], evidence: SplitEvidence, memory_limit: float
) -> _Filling | None:
    """The layout that treats every blank leaf as observed, or None where that would cost too much.

    The rows of a table mostly differ in which leaves are blank, so they can share this layout. The choice
    depends on the case alone, so a result does not depend on the other cases.
    """
    leaves = cache.graph.leaves
    if not evidence.states or not (unseen := leaves.difference(evidence.states)):
        return None
    blanks = unseen.difference(queried, evidence.soft)
    if not 0 < len(blanks) <= _MAX_BLANKS_PER_OBSERVATION * (len(leaves) - len(unseen)):
        return None
    states = evidence.states | dict.fromkeys(blanks, BLANK)
    padded = SplitEvidence({variable: states[variable] for variable in sorted(states)}, evidence.soft)
    layout = cache.plans.get(
        _key("shared layout", queried, padded),
        lambda: _small_layout(cache.graph, queried, padded),
        lambda layout: layout.n_bytes if layout else 0,
    )
    return (layout, padded) if layout and 2 * layout.schedule.n_bytes <= memory_limit else None


def _small_layout(graph: Graph, queried: tuple[int, ...], evidence: SplitEvidence) -> InputLayout | None:
    try:
        layout = make_layout(graph, queried, evidence, _MAX_SHARED_BYTES)
    except TooLarge:
        return None
    return layout if layout.schedule.n_bytes <= _MAX_SHARED_BYTES else None


def _key(kind: str, queried: tuple[int, ...], evidence: SplitEvidence) -> Hashable:
    return kind, queried, tuple(evidence.states), tuple(evidence.soft)


def _circuit(cache: NetworkCache, layout: InputLayout, evidence: SplitEvidence, logs: bool) -> Circuit:
    """Fill a layout. Only a circuit without evidence is the same for every case, so only that is kept."""

    def make() -> Circuit:
        return Circuit(cache.graph, layout, evidence, logs)

    if evidence.states or evidence.soft:
        return make()
    return cache.get(("prior circuit", layout, logs), make, lambda prior: prior.n_bytes)
