"""Say which observations make the evidence impossible."""

import numpy as np

from hornbeam.errors import InputError, LimitError
from hornbeam.network.circuit.circuit import with_enough_range
from hornbeam.network.circuit.compiler import compiler_of
from hornbeam.network.evidence import Likelihoods, describe_observation
from hornbeam.network.model import Network


def impossible_evidence(network: Network, likelihoods: Likelihoods, memory_limit: float) -> InputError:
    """The refusal for evidence of probability 0. It names a set that is possible without any one member."""
    compiler = compiler_of(network)

    def is_impossible(variables: list[int]) -> bool:
        some = {variable: likelihoods[variable] for variable in variables}

        def log_probability(logs: bool) -> float:
            return compiler.circuits((), [some], memory_limit, logs)[0].log_masses(np.empty((1, 0))).item()

        try:
            return with_enough_range(log_probability) == -np.inf
        except LimitError:  # Fewer observations cut fewer loops.
            return False

    conflict = list(likelihoods)
    chunk = len(conflict)
    while chunk > 1:
        chunk, start = (chunk + 1) // 2, 0
        while start < len(conflict):
            rest = conflict[:start] + conflict[start + chunk :]
            conflict, start = (rest, start) if rest and is_impossible(rest) else (conflict, start + chunk)
    named = [describe_observation(network, variable, likelihoods[variable]) for variable in conflict]
    if len(named) == 1:
        return InputError(f"The evidence is impossible: the network gives {named[0]} probability 0.")
    return InputError(f"The evidence is impossible: {', '.join(named[:-1])} and {named[-1]} cannot all hold.")
