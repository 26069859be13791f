"""`posteriors`: each variable's marginal distribution given the evidence."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from hornbeam.display import counted
from hornbeam.errors import warn
from hornbeam.inference.case import Case
from hornbeam.inference.compiler import DEFAULT_MEMORY_MB, compiler_of
from hornbeam.inference.sampling import posterior_draws
from hornbeam.jit.simd import Floats
from hornbeam.network.evidence import Evidence, variables_named
from hornbeam.network.interventions import twin_network
from hornbeam.network.model import Network, arrays_of

_DRAWS = 40_000  # for standard errors of at most 0.0025
# Splitting a query ends after so many plans, or once it has worked through the memory limit so many times.
_MAX_PLANS, _MAX_FILLS = 100, 8


class Posteriors(dict[str, dict[str, float]]):
    """The result of `posteriors`: a dict of `{name: {state: probability}}`."""

    _errors: dict[str, dict[str, float]]

    @property
    def standard_errors(self) -> dict[str, dict[str, float]]:
        """The same for the errors of the variables that were sampled. Empty if all are exact."""
        return self._errors


class Marginals(NamedTuple):
    shares: dict[int, Floats]
    errors: dict[int, Floats]  # of those that were sampled
    log_evidence: float


def posteriors(
    network: Network,
    evidence: Evidence | None = None,
    *,
    targets: str | Iterable[str] | None = None,
    after: Mapping[str, Any] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
) -> Posteriors:
    """Each variable's distribution given the evidence: `{name: {state: probability}}`.

    Args:
        network: The Bayesian network.
        evidence: For each observed variable a state, a set of states, or a likelihood for each state.
            Without it the result holds the priors.
        targets: The names of the variables wanted. By default all.
        after: `{name: state}` to set once the evidence has been seen, as by a repair. The result is then for
            a new look at the system, in which all that those states do not affect is as it was.
        memory_mb: A variable whose exact posterior needs more mebibytes is sampled, with a warning.

    Example:
        >>> import hornbeam as hb
        >>> found = hb.posteriors(hb.examples.network("asia"), {"xray": "yes"}, targets=["lung"])
        >>> round(found["lung"]["yes"], 3)
        0.489
    """
    case = Case.of(network, evidence, memory_mb)
    wanted = list(range(len(network))) if targets is None else variables_named(network, targets)
    asked = wanted
    if after:
        twin, later = twin_network(network, after)
        case, asked = case._replace(network=twin), [later[variable] for variable in wanted]
    found = marginals(case, asked)

    def by_name(values: Mapping[int, Floats]) -> dict[str, dict[str, float]]:
        pairs = (
            (network.nodes[v], values[own]) for v, own in zip(wanted, asked, strict=True) if own in values
        )
        return {node.name: dict(zip(node.states, row.tolist(), strict=True)) for node, row in pairs}

    result = Posteriors(by_name(found.shares))
    result._errors = by_name(found.errors)
    if found.errors:
        warn(sampling_note(found.errors))
    return result


def marginals(case: Case, variables: Collection[int]) -> Marginals:
    """Exact in groups that fit the memory limit, as each needs only its own ancestors; else sampled."""
    shares, log_evidence = _exact(case, variables) or _exact(case, []) or ({}, None)
    if log_evidence is not None:
        _add_in_groups(case, variables, shares)
    sizes, errors = arrays_of(case.network).sizes, {}
    shares |= {variable: case.likelihood(variable) for variable in variables if case.is_known(variable)}
    left = [variable for variable in variables if variable not in shares]
    if left or log_evidence is None:
        draws = posterior_draws(case, left, _DRAWS)
        log_evidence = draws.log_evidence
        for variable in left:
            shares[variable], errors[variable] = draws.marginal(variable, sizes[variable])
    return Marginals(shares, errors, log_evidence)


def sampling_note(errors: Mapping[int, Floats]) -> str:
    largest = max(each.max() for each in errors.values())
    return (
        f"Exact inference would pass the memory limit for {counted(len(errors), 'variable')}, "
        f"which took sampling, with standard errors of at most {largest:.2g}."
    )


def _exact(case: Case, variables: Collection[int]) -> tuple[dict[int, Floats], float] | None:
    if not (plan := case.elimination(variables)).fits:
        return None
    log_evidence = case.run(plan)
    return plan.marginals(), log_evidence


def _add_in_groups(case: Case, variables: Collection[int], shares: dict[int, Floats]) -> None:
    graph, allowance = compiler_of(case.network).graph, _MAX_FILLS * case.memory_limit
    waiting, has_failed = [list(variables)], True  # They did not fit together.
    for _ in range(_MAX_PLANS):
        group: list[int] = []
        while waiting and not group:
            group = [variable for variable in waiting.pop() if variable not in shares]
        if not group or allowance <= 0:
            return
        if not has_failed and (plan := case.elimination(group)).fits:
            case.run(plan)
            shares |= plan.marginals()
            allowance -= plan.n_bytes
            continue
        # The others come free with those that are no other's ancestor.
        upstream = graph.with_ancestors(parent for variable in group for parent in graph.parents[variable])
        last, has_failed = [variable for variable in group if variable not in upstream], False
        waiting.append([variable for variable in group if variable in upstream])
        waiting += [last[: len(last) // 2], last[len(last) // 2 :]] if len(last) > 1 else []
