"""The probabilities of the explanations near a few given ones, and of their complements, as logs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.circuits.run import Program, evaluate
from hornbeam.jit import Array1, Array2, Out1, Out2, Out3, bundle, helper, kernel
from hornbeam.jit.simd import NARROW, Floats, log_sum

Ints = NDArray[np.int32]

# Subtracting a probability up to this from 1 costs at most two digits.
_SAFE_TO_SUBTRACT = 0.99


@bundle
class Neighbourhood(NamedTuple):
    """Log probabilities and log Bayes factors of the explanations one move from each entry x.

    For an item y, x' is x without any state of y's variable. A first axis of 2 is prior, then posterior.
    """

    log_p: Out3[np.float64]  # (2, entries, items): P(x', y)
    log_p_others: Out3[np.float64]  # (2, entries, items): P(x', not y)
    log_not_p: Out3[np.float64]  # (2, entries, items): 1 - P(x', y)
    put: Out2[
        np.float64
    ]  # (entries, items): the factor of x' with y; -inf if it is impossible or x' implies y
    drop: Out2[np.float64]  # (entries, items): the factor of x'; -inf if it is impossible or certain a priori


@kernel(allocates=True, optsize=True)
def fill_neighbourhood(
    circuits: tuple[Program, Program],
    firsts: Array1[np.int32],
    groups: Array1[np.int32],
    chosen: Array2[np.int32],
    log_totals: Out1[np.float64],
    found: Neighbourhood,
) -> bool:
    """Fill `found` for `chosen` (entries, targets), which holds items, or -1. False on underflow.

    `log_totals` are the circuits' totals with nothing chosen. Where NaN, they are set from the first entry.
    """
    n_entries, n_items = len(chosen), len(groups)
    # Below, `without` is ln P(x') for one target, and `not_without` is ln(1 - P(x')) for each target.
    not_without = np.empty(len(firsts) - 1, np.float64)
    safe = True
    for side in range(2):
        program = circuits[side]
        masses, no_underflow = _masses(program, firsts, chosen, np.int64(-1))
        safe &= no_underflow
        if np.isnan(log_totals[side]):
            log_totals[side] = masses[n_items, 0] if program.logs else np.log(masses[n_items, 0])
        for entry in range(n_entries):
            log_p, likeliest = found.log_p[side, entry], -np.inf
            for item in range(n_items):
                log_p[item] = masses[item, entry]
            for group in range(len(not_without)):
                first, end = firsts[group], firsts[group + 1]
                without = take_logs(log_p[first:end], program.logs, log_totals[side])
                likeliest = max(likeliest, without)
                not_without[group] = np.log1p(-np.exp(min(without, 0.0)))
                for item in range(first, end):
                    found.log_p_others[side, entry, item] = other_states(
                        log_p[first:end], item - first, without
                    )
                    # `drop` gathers the prior log odds of x', and then the posterior's less those.
                    found.drop[entry, item] = without - found.drop[entry, item] if side else without
            if likeliest > np.log(_SAFE_TO_SUBTRACT):
                failures, no_underflow = _masses(program, firsts, chosen, entry)
                safe &= no_underflow
                _sum_failures(failures, program.logs, firsts, chosen[entry], log_totals[side], not_without)
            for item in range(n_items):
                found.log_not_p[side, entry, item] = log_sum(
                    not_without[groups[item]], found.log_p_others[side, entry, item]
                )
                found.drop[entry, item] -= not_without[groups[item]]
    for entry in range(n_entries):
        for item in range(n_items):
            odds = found.log_p[1, entry, item] - found.log_not_p[1, entry, item]
            possible = odds > -np.inf and found.log_p_others[0, entry, item] > -np.inf
            prior_odds = found.log_p[0, entry, item] - found.log_not_p[0, entry, item]
            found.put[entry, item] = odds - prior_odds if possible else -np.inf
            if np.isnan(found.drop[entry, item]):
                found.drop[entry, item] = -np.inf
    return safe


@helper(allocates=True, optsize=True)
def _masses(program: Program, firsts: Ints, chosen: Ints, failing: Any) -> tuple[Floats, bool]:
    """A circuit's results for each entry or, given one `failing` entry, for the ways in which it fails.

    `failing` is -1 for the former. The ways to fail are disjoint: in query j, the entry's j-th member is
    the first that does not hold. The second result is False on underflow.
    """
    n_queries = len(chosen)
    if failing >= 0:
        n_queries = 0
        for item in chosen[failing]:
            n_queries += int(item >= 0)
    indicators = np.empty((firsts[-1], n_queries + -n_queries % NARROW), np.float64)
    for query in range(indicators.shape[1]):
        place = 0
        for group in range(len(firsts) - 1):
            member = chosen[failing if failing >= 0 else min(query, n_queries - 1), group]
            free = member < 0 or (failing >= 0 and place > query)
            negated = failing >= 0 and place == query
            for item in range(firsts[group], firsts[group + 1]):
                indicators[item, query] = 1.0 if free or (item == member) != negated else 0.0
            place += int(member >= 0)
    masses = np.empty((firsts[-1] + 1, indicators.shape[1]), np.float64)
    return masses, evaluate(program, indicators, masses)


@helper(optsize=True)
def _sum_failures(
    failures: Floats, logs: bool, firsts: Ints, members: Ints, scale: float, totals: Floats
) -> None:
    """Fill `totals` with ln(1 - P(x')) for each target, by sums alone. Summing over its states frees it."""
    for group in range(len(totals)):
        total, query = -np.inf if logs else 0.0, 0
        for failed in range(len(members)):
            if members[failed] >= 0:
                if failed != group:
                    for item in range(firsts[group], firsts[group + 1]):
                        mass = failures[item, query]
                        total = log_sum(total, mass) if logs else total + mass
                query += 1
        totals[group] = (total if logs else np.log(total)) - scale


@helper(optsize=True)
def take_logs(masses: Floats, logs: bool, scale: float) -> float:
    """Turn one variable's masses into log probabilities. Returns the log of their sum."""
    total = -np.inf if logs else 0.0
    for state in range(len(masses)):
        total = log_sum(total, masses[state]) if logs else total + masses[state]
        masses[state] = (masses[state] if logs else np.log(masses[state])) - scale
    return (total if logs else np.log(total)) - scale


@helper(optsize=True)
def other_states(log_masses: Floats, own: int, log_total: float) -> float:
    """The log of the total less one state's mass. If that state has most of it, the others are summed."""
    if len(log_masses) == 2:
        return log_masses[1 - own]
    share = np.exp(log_masses[own] - log_total)
    if share < 0.9:
        return log_total + np.log1p(-share)
    others = -np.inf
    for state in range(len(log_masses)):
        if state != own:
            others = log_sum(others, log_masses[state])
    return others
