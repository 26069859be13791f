"""The choice of an engine for a query, by the memory that each engine would take.

No other module compares a plan with the memory limit to choose a way to its answer.
"""

from collections.abc import Collection
from enum import Enum, auto

from hornbeam.inference.case import Case
from hornbeam.inference.circuits.compiler import circuits_fit
from hornbeam.inference.memory import memory_advice
from hornbeam.inference.tables import table_bytes

# A larger circuit takes seconds to compile, which only the search over all the targets is worth.
_SMALL_CIRCUIT_BYTES = 2**28
# Times are counted in the bytes of whole tables that an elimination works through meanwhile.
_TIME_TO_COMPILE_A_VARIABLE = 600_000
_TIME_TO_PLAN_A_VARIABLE = 5_000
_FASTER_IN_LANES = 3


class Engine(Enum):
    CIRCUIT = auto()
    TABLES = auto()
    FALLBACK = auto()  # No exact engine fits. `Query` says what each query does then.


class Query(Enum):
    """What is asked about some variables."""

    SEARCH = auto()  # The explanations over them. The fallback is a partial search.
    PARTIAL_SEARCH = auto()  # The same over some of the targets. The fallback is to take fewer.
    EVENTS = auto()  # The masses of a few events over them. The fallback is marginals or sampling.
    MARGINALS = auto()  # The posterior of each. The fallback is smaller groups, and then sampling.
    MOST_PROBABLE = auto()  # Their likeliest states together. The fallback is a local search.


def choose_engine(query: Query, case: Case, variables: Collection[int]) -> Engine:
    """The exact engine that answers a query about some variables within the case's memory limit.

    Plans are cached, so the engine that is chosen does not plan again.
    """
    if query in (Query.MARGINALS, Query.MOST_PROBABLE):
        maximised = variables if query is Query.MOST_PROBABLE else ()
        fits = table_bytes(case, variables, maximised) <= case.memory_limit
        return Engine.TABLES if fits else Engine.FALLBACK
    if query is not Query.SEARCH:
        case = case._replace(memory_limit=min(case.memory_limit, _SMALL_CIRCUIT_BYTES))
    fits = circuits_fit(case, tuple(sorted(variables)), with_prior=query is not Query.EVENTS)
    return Engine.CIRCUIT if fits else Engine.FALLBACK


def choose_engine_for_cases(
    prior: Case, wanted: Collection[int], columns: Collection[int], observed: Collection[int], n_cases: int
) -> Engine:
    """A circuit for all the cases, if it fits and repays compiling; and else tables for each.

    The cases have evidence on some of the `columns`, and a typical one has it on those `observed`.
    """
    variables = {*wanted, *columns}
    n_variables = len(prior.graph.with_ancestors(variables))
    typical = prior._replace(observations=dict.fromkeys(observed, 0))
    each = _TIME_TO_PLAN_A_VARIABLE * n_variables + table_bytes(typical, wanted)
    saved = each - table_bytes(prior, variables) / _FASTER_IN_LANES
    is_repaid = n_cases * saved > _TIME_TO_COMPILE_A_VARIABLE * n_variables
    is_circuit = is_repaid and choose_engine(Query.EVENTS, prior, variables) is Engine.CIRCUIT
    return Engine.CIRCUIT if is_circuit else Engine.TABLES


def one_pass_repays(case: Case, uncut: Case) -> bool:
    """Whether a pass in which no observation cuts a loop fits, and beats a pass without each observation."""
    each = _TIME_TO_PLAN_A_VARIABLE * len(case.graph.with_ancestors(case.observations)) + table_bytes(
        case, ()
    )
    return evidence_fits(uncut) and table_bytes(uncut, ()) <= len(case.observations) * each


def evidence_fits(case: Case) -> bool:
    """Whether the probability of the evidence can be had exactly. No exact query needs less memory."""
    return choose_engine(Query.MARGINALS, case, ()) is Engine.TABLES


def advice_for_evidence(case: Case) -> str:
    """A sentence for a refusal, which names a memory limit under which the evidence fits."""
    return memory_advice(lambda limit: table_bytes(case._replace(memory_limit=limit), ()), case.memory_limit)
