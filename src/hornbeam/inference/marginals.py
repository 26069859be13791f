"""The marginal posteriors of some variables: exact as far as memory allows, and otherwise sampled."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from hornbeam.display import counted
from hornbeam.inference.case import Case
from hornbeam.inference.conflicts import checked_elimination
from hornbeam.inference.engines import Engine, Query, choose_engine, evidence_fits
from hornbeam.inference.sampling import posterior_draws
from hornbeam.inference.tables import table_bytes
from hornbeam.jit.simd import Floats

_N_DRAWS = 40_000  # So many give standard errors of at most 0.0025.
# Splitting a query ends after so many plans, or once it has worked through the memory limit so many times.
_MAX_PLANS = 100
_MAX_MEMORY_FILLS = 8


class Marginals(NamedTuple):
    probabilities: dict[int, Floats]  # for each variable that was asked for
    standard_errors: dict[int, Floats]  # for each variable that was sampled
    log_evidence: float


def marginals(case: Case, variables: Collection[int]) -> Marginals:
    """Answer all the variables together if they fit, or else in groups, and sample those that are left."""
    if choose_engine(Query.MARGINALS, case, variables) is Engine.TABLES:
        elimination = checked_elimination(case, variables)
        return Marginals(elimination.marginals(), {}, elimination.log_mass)

    probabilities = {v: case.likelihood(v) for v in variables if case.is_known(v)}
    log_evidence = None
    if evidence_fits(case):
        log_evidence = checked_elimination(case, ()).log_mass
        _add_in_groups(case, variables, probabilities)

    standard_errors = {}
    left = [variable for variable in variables if variable not in probabilities]
    if left or log_evidence is None:
        draws = posterior_draws(case, left, _N_DRAWS)
        log_evidence = draws.log_evidence
        for variable in left:
            size = case.graph.sizes[variable]
            probabilities[variable], standard_errors[variable] = draws.marginal(variable, size)
    return Marginals(probabilities, standard_errors, log_evidence)


def sampling_note(standard_errors: Mapping[int, Floats]) -> str:
    """The caveat of a result for which some marginals were sampled."""
    largest = max(errors.max() for errors in standard_errors.values())
    return (
        f"Exact inference would pass the memory limit for {counted(len(standard_errors), 'variable')}, "
        f"which took sampling, with standard errors of at most {largest:.2g}."
    )


def _add_in_groups(case: Case, variables: Collection[int], probabilities: dict[int, Floats]) -> None:
    """Add the posteriors of groups of the variables that fit, since each needs only its own ancestors."""
    bytes_allowed = _MAX_MEMORY_FILLS * case.memory_limit
    unknown = [variable for variable in variables if variable not in probabilities]

    def with_free_ones(group: list[int]) -> set[int]:
        return case.graph.with_ancestors([*group, *case.observations]).intersection(unknown)

    probabilities |= checked_elimination(case, with_free_ones([])).marginals()
    waiting = _split(case, [variable for variable in unknown if variable not in probabilities])
    n_plans = 1
    while waiting and n_plans < _MAX_PLANS and bytes_allowed > 0:
        group = [variable for variable in waiting.pop() if variable not in probabilities]
        if not group:
            continue
        n_plans += 1
        queried = with_free_ones(group)
        if choose_engine(Query.MARGINALS, case, queried) is Engine.TABLES:
            probabilities |= checked_elimination(case, queried).marginals()
            bytes_allowed -= table_bytes(case, queried)
        else:
            waiting += _split(case, group)


def _split(case: Case, group: list[int]) -> list[list[int]]:
    """Split a group that does not fit. The last part is to be tried first.

    The members that are no other's ancestor are halved. Their ancestors wait, since they may come for free.
    """
    graph = case.graph
    ancestors = graph.with_ancestors(parent for variable in group for parent in graph.parents[variable])
    lowest = [variable for variable in group if variable not in ancestors]
    parts = [[variable for variable in group if variable in ancestors]]
    if len(lowest) > 1:
        parts += [lowest[: len(lowest) // 2], lowest[len(lowest) // 2 :]]
    return parts
