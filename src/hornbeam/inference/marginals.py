"""The marginal posteriors of some variables: exact as far as memory allows, and otherwise sampled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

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


@dataclass
class Marginals:
    variables: Collection[int]  # those that were asked for
    first_states: Sequence[int]  # where each variable starts in `of_states`
    of_states: Floats  # the posteriors, in a list of all the graph's states
    standard_errors: dict[int, Floats]  # for each variable that was sampled
    log_evidence: float
    took_logs: bool = False  # If so, a posterior of 0 may be one that is too small for a float.

    @cached_property
    def probabilities(self) -> dict[int, Floats]:
        """The posterior of each variable that was asked for."""
        return {v: self.of_states[self.first_states[v] : self.first_states[v + 1]] for v in self.variables}


def marginals(case: Case, variables: Collection[int]) -> Marginals:
    """Answer all the variables together if they fit, or else in groups, and sample those that are left."""
    firsts = case.graph.first_states
    if choose_engine(Query.MARGINALS, case, variables) is Engine.TABLES:
        elimination = checked_elimination(case, variables)
        return Marginals(
            variables, firsts, elimination.marginals(), {}, elimination.log_mass, elimination.took_logs
        )

    found = Marginals(variables, firsts, np.zeros(firsts[-1]), {}, 0.0)
    left = [variable for variable in variables if not case.is_known(variable)]
    for variable in set(variables).difference(left):
        found.probabilities[variable][:] = case.likelihood(variable)
    if is_evidence_exact := evidence_fits(case):
        left = _answer_in_groups(case, left, found)
    if left or not is_evidence_exact:
        draws = posterior_draws(case, left, _N_DRAWS)
        found.log_evidence = draws.log_evidence
        for variable in left:
            shares, found.standard_errors[variable] = draws.marginal(variable, case.graph.sizes[variable])
            found.probabilities[variable][:] = shares
    return found


def sampling_note(standard_errors: Mapping[int, Floats]) -> str:
    """The caveat of a result for which some marginals were sampled."""
    largest = max(errors.max() for errors in standard_errors.values())
    return (
        f"Exact inference would pass the memory limit for {counted(len(standard_errors), 'variable')}, "
        f"which had to be sampled, with standard errors of at most {largest:.2g}."
    )


def _answer_in_groups(case: Case, variables: list[int], found: Marginals) -> list[int]:
    """Fill in groups of the variables that fit, since each needs only its ancestors. Returns the others."""
    left = set(variables)

    def answer(group: list[int]) -> float | None:
        """Answer the group and whatever takes part anyway. Returns the bytes, or None if it does not fit."""
        queried = case.graph.with_ancestors([*group, *case.observations]) & left
        if choose_engine(Query.MARGINALS, case, queried) is not Engine.TABLES:
            return None
        elimination = checked_elimination(case, queried)
        np.maximum(found.of_states, elimination.marginals(), out=found.of_states)
        found.log_evidence = elimination.log_mass
        found.took_logs |= elimination.took_logs
        left.difference_update(queried)
        return table_bytes(case, queried)

    answer([])
    waiting = _split(case, [variable for variable in variables if variable in left])
    n_plans, bytes_allowed = 1, _MAX_MEMORY_FILLS * case.memory_limit
    while waiting and n_plans < _MAX_PLANS and bytes_allowed > 0:
        if group := [variable for variable in waiting.pop() if variable in left]:
            n_plans += 1
            if (n_bytes := answer(group)) is None:
                waiting += _split(case, group)
            else:
                bytes_allowed -= n_bytes
    return [variable for variable in variables if variable in left]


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
