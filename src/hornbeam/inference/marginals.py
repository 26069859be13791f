"""`posteriors`: each variable's marginal distribution given the evidence."""

import numpy as np

from hornbeam.inference.case import Case
from hornbeam.inference.compiler import DEFAULT_MEMORY_MB
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network


def posteriors(
    network: Network, evidence: Evidence | None = None, *, memory_mb: float = DEFAULT_MEMORY_MB
) -> dict[str, dict[str, float]]:
    """Every variable's exact distribution given the evidence: `{name: {state: probability}}`.

    Args:
        network: The Bayesian network.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state.
            Without it the result holds the priors.
        memory_mb: A case whose inference could need more mebibytes is refused before anything is allocated.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.posteriors(hb.examples.network("asia"), {"xray": "yes"})
        >>> round(found["lung"]["yes"], 3)
        0.489
    """
    case = Case.of(network, evidence, memory_mb)
    items = case.items(v for v in range(len(network)) if not case.is_known(v))
    marginals = case.joint_posteriors(items, items.indicators([()]))[0]
    shares = dict(zip(items.variables, np.split(marginals, items.firsts[1:-1]), strict=False))
    distributions = {}
    for variable, node in enumerate(network.nodes):
        share = shares[variable] if variable in shares else case.likelihood(variable)
        distributions[node.name] = dict(zip(node.states, (share / share.sum()).tolist(), strict=True))
    return distributions
