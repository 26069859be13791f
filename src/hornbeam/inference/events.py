"""The probabilities of events, each of which gives states to a few variables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.inference.arithmetic import log_of, retrying_in_logs
from hornbeam.inference.case import Case
from hornbeam.inference.circuits.compiler import compile_circuits
from hornbeam.inference.conflicts import impossible_evidence
from hornbeam.inference.engines import Engine, Query, choose_engine, one_pass_repays
from hornbeam.inference.items import Items
from hornbeam.inference.marginals import marginals
from hornbeam.inference.sampling import posterior_draws
from hornbeam.inference.tables import TableElimination
from hornbeam.jit.simd import Floats

Event = Mapping[int, int]  # a state for each of some variables

N_JOINT_DRAWS = 20_000
_MAX_SAFE_LOG_ODDS = 600  # Past this, a marginal probability may have underflowed.


class LogOdds(NamedTuple):
    """ln P(x | e) / P(not x | e), for an event x and the evidence e."""

    value: float
    is_sampled: bool


class JointPosteriors(NamedTuple):
    """The posterior of each item together with each pattern of some events that hold."""

    table: Floats  # (patterns, items). In row r, event j holds if bit j of r is set, and else it fails.
    is_sampled: bool


def log_masses_for_and_against(case: Case, event: Event, given: Event) -> tuple[float, float]:
    """ln P(event, given, e) and ln P(not event, given, e), less one constant. A circuit must fit."""
    items = case.items([*event, *given])
    queries = items.event_and_complement(items.entry(event)) * items.indicators([items.entry(given)])
    totals = log_masses_of(case, items, queries)[:, -1]
    return totals[0], np.logaddexp.reduce(totals[1:])


def log_odds(case: Case, event: Event) -> LogOdds:
    """The posterior log odds of an event. Those of a single state come sooner from its marginal."""
    if len(event) == 1:
        ((variable, state),) = event.items()
        found = marginals(case, event)
        logs = log_of(found.probabilities[variable])
        value = float(logs[state] - np.logaddexp.reduce(np.delete(logs, state)))
        odds = LogOdds(value, is_sampled=variable in found.standard_errors)
        is_exact = not odds.is_sampled and abs(value) < _MAX_SAFE_LOG_ODDS
        if is_exact or choose_engine(Query.EVENTS, case, event) is not Engine.CIRCUIT:
            return odds
    log_for, log_against = log_masses_for_and_against(case, event, {})
    return LogOdds(float(log_for - log_against), is_sampled=False)


def log_odds_by_observation(case: Case, event: Event) -> tuple[LogOdds, dict[int, tuple[LogOdds, LogOdds]]]:
    """An event's prior log odds; and for each observation, those without it and those given it alone."""
    seen = {variable: case.likelihood(variable) for variable in case.observations}
    ones = {variable: np.ones(case.graph.sizes[variable]) for variable in sorted({*seen, *event})}
    unknown = case._replace(observations=dict(ones))
    if not one_pass_repays(case, unknown):
        return log_odds(case.without_evidence(), event), {
            v: (log_odds(case.without([v]), event), log_odds(case._replace(observations={v: each}), event))
            for v, each in case.observations.items()
        }

    def odds_of(log_masses: Floats) -> LogOdds:
        log_for, log_against = np.logaddexp.reduce(log_masses, axis=1).tolist()
        return LogOdds(log_for - log_against, is_sampled=False)

    posterior, prior = (_log_masses_by_state(case, event, each) for each in (ones | seen, ones))
    return odds_of(prior[min(event)]), {
        v: (odds_of(posterior[v]), odds_of(prior[v] + log_of(likelihood))) for v, likelihood in seen.items()
    }


def joint_posteriors(case: Case, items: Items, events: Sequence[Event]) -> JointPosteriors:
    """The joint posterior of each item and some events, each of one state of a variable of the items."""
    if choose_engine(Query.EVENTS, case, items.variables) is Engine.CIRCUIT:
        return JointPosteriors(_exact_joint(case, items, events), is_sampled=False)
    return JointPosteriors(_sampled_joint(case, items, events), is_sampled=True)


def log_masses_of(case: Case, items: Items, queries: Floats) -> Floats:
    """For each row of indicators of the items, the logs of a circuit's derivatives and then of its total."""

    def evaluate(logs: bool) -> Floats:
        (circuit,) = compile_circuits(case, items.variables, logs, with_prior=False)
        return circuit.log_masses(queries)

    return retrying_in_logs(evaluate)


def _log_masses_by_state(case: Case, event: Event, likelihoods: dict[int, Floats]) -> dict[int, Floats]:
    """For each variable, ln P(event or not, each of its states, the other likelihoods), as (2, states).

    These are the derivatives by its likelihood, so one pass serves all the variables.
    """
    items = case.items(event)
    passes = []
    for indicators in items.event_and_complement(items.entry(event)):
        held = {variable: indicators[items.span(variable)] for variable in event}
        evidence = likelihoods | {variable: likelihoods[variable] * held[variable] for variable in event}
        masses = TableElimination(case._replace(observations=dict(evidence)), ()).log_likelihood_derivatives()
        passes.append(masses | {variable: masses[variable] + log_of(held[variable]) for variable in event})
    holds, *fails = passes
    return {v: np.array([holds[v], np.logaddexp.reduce([each[v] for each in fails])]) for v in likelihoods}


def _exact_joint(case: Case, items: Items, events: Sequence[Event]) -> Floats:
    # At first a row only requires the events of its set bits.
    queries = items.indicators([()])
    for indicators in items.indicators([items.entry(event) for event in events]):
        queries = np.vstack([queries, queries * indicators])
    masses = log_masses_of(case, items, queries)
    log_evidence = masses[0, -1]
    if log_evidence == -np.inf:
        raise impossible_evidence(case)
    joint = np.exp(np.where(queries > 0, masses[:, :-1] - log_evidence, -np.inf))
    # Inclusion and exclusion then rules out the other events.
    for bit in range(len(events)):
        pairs = joint.reshape(-1, 2, 1 << bit, len(items))
        pairs[:, 0] -= pairs[:, 1]
    return joint.clip(min=0)


def _sampled_joint(case: Case, items: Items, events: Sequence[Event]) -> Floats:
    draws = posterior_draws(case, items.variables, N_JOINT_DRAWS)
    patterns = np.zeros(len(draws.weights), np.int64)
    for bit, event in enumerate(events):
        ((variable, state),) = event.items()
        patterns += (draws.states[variable] == state) << bit
    tables = []
    for variable in items.variables:
        size = case.graph.sizes[variable]
        cells = np.bincount(patterns * size + draws.states[variable], draws.weights, size << len(events))
        tables.append(cells.reshape(-1, size))
    return np.hstack(tables)
