"""Refusing impossible evidence, with the observations that conflict."""

import math
from collections.abc import Collection

from hornbeam.errors import ImpossibleError
from hornbeam.inference.case import Case
from hornbeam.inference.engines import evidence_fits
from hornbeam.inference.tables import TableElimination
from hornbeam.network.evidence import describe_observation


def checked_elimination(case: Case, queried: Collection[int]) -> TableElimination:
    """Eliminate on whole tables, and refuse the evidence if that shows it to be impossible."""
    elimination = TableElimination(case, queried)
    if elimination.log_mass == -math.inf:
        raise impossible_evidence(case)
    return elimination


def is_proven_impossible(case: Case) -> bool:
    """False also where the evidence is too large to tell.

    That can happen to a part of some evidence that fits, since fewer observations cut fewer loops.
    """
    return evidence_fits(case) and TableElimination(case, ()).log_mass == -math.inf


def impossible_evidence(case: Case) -> ImpossibleError:
    """The refusal of a case's evidence, which names a minimal conflict within it."""
    conflict = _minimal_conflict(case).observations
    *others, last = (describe_observation(case.network, *pair) for pair in conflict.items())
    if others:
        cause = f"{', '.join(others)} and {last} cannot all hold"
    else:
        cause = f"the network gives {last} probability 0"
    error = ImpossibleError(f"The evidence is impossible: {cause}.")
    error.conflict = tuple(case.network.names[variable] for variable in conflict)
    return error


def _minimal_conflict(case: Case) -> Case:
    """Drop observations while the rest stay impossible: first in halves, and at last one at a time."""
    chunk = len(case.observations)
    while chunk > 1:
        chunk = (chunk + 1) // 2
        start = 0
        while start < len(case.observations):
            rest = case.without(list(case.observations)[start : start + chunk])
            if is_proven_impossible(rest):
                case = rest
            else:
                start += chunk
    return case
