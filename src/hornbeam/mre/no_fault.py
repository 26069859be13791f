"""The probability that none of the possible faults is present."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.engines import evidence_fits
from hornbeam.inference.events import N_JOINT_DRAWS
from hornbeam.inference.sampling import posterior_draws
from hornbeam.inference.tables import TableElimination
from hornbeam.mre.faults import Faults
from hornbeam.mre.problem import Problem


class NoFault(NamedTuple):
    probability: float
    is_sampled: bool = False


def no_fault_of(case: Case, faults: Faults, problem: Problem | None, log_evidence: float) -> NoFault:
    """P(no fault | evidence), from the problem over all the unobserved targets, if there is one."""
    unknown = []
    for variable, is_fault in faults.states.items():
        if not isinstance(state := case.observations.get(variable), int):
            unknown.append(variable)
        elif is_fault[state]:
            return NoFault(0.0)
    if problem is not None and set(problem.items.variables).issuperset(unknown):
        indicators = np.where(faults.is_fault, 0.0, 1.0)
        log_mass = problem.posterior.log_masses(indicators[np.newaxis]).item(0, -1)
        return NoFault(min(math.exp(log_mass - problem.log_scaled_evidence), 1.0))

    observations = dict(case.observations)
    for variable in unknown:
        likelihood = np.where(faults.states[variable], 0.0, observations.get(variable, 1.0))
        if not likelihood.any():
            return NoFault(0.0)
        is_one_state = np.count_nonzero(likelihood) == 1 and likelihood.max() == 1
        observations[variable] = int(likelihood.argmax()) if is_one_state else likelihood
    faultless = case._replace(observations=dict(sorted(observations.items())))
    if evidence_fits(case) and evidence_fits(faultless):
        return NoFault(min(math.exp(TableElimination(faultless, ()).log_mass - log_evidence), 1.0))

    draws = posterior_draws(case, unknown, N_JOINT_DRAWS)
    has_fault = np.zeros(len(draws.weights), np.bool_)
    for variable in unknown:
        has_fault |= faults.states[variable][draws.states[variable]]
    return NoFault(min(float(draws.weights[~has_fault].sum()), 1.0), is_sampled=True)
