"""Depth-first branch and bound, as a kernel that can stop and resume.

A node is an explanation x and the items that its extensions z may still add. Since q(z) <= q(x),
GBF(z) = 1 + (r(z) - 1) / (1 - q(z)) is at most 1 + (R - 1) / (1 - q(x)), where R bounds the update
ratio r = q / p over those z. Every number here is a log unless its name says otherwise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.run import MAX_LANE, Program, run_narrow, store_one_and_zero
from hornbeam.jit import helper, kernel
from hornbeam.jit.simd import NARROW, Floats, log_sum, splat, store
from hornbeam.mre.neighbourhood import other_states, take_logs
from hornbeam.mre.proof.likelihood_bound import log_likelihood_bound
from hornbeam.mre.proof.tables import NONE, WORK, Records, Tables

# The posterior circuit's lanes are P(x, y, e), the greatest likelihood of a full assignment w that agrees
# with x and y, and for these powers m the moments M = E[r(w)^m 1(x, y) | e].
FIRST_MOMENT_LANE = 2
MOMENTS = (3.0, 16.0)
_MOMENT_ROUNDS = 8
_LOST_TO_UNDERFLOW = 1e-280
_ROUNDING = 1e-14
_STEEPEST_LOG_RATIO = 30.0
# Work is counted in multiply-adds of a circuit that take about as long.
_WORK_PER_ITEM = 100

RUNNING, FINISHED, NEEDS_DEPTH, UNDERFLOWED = range(4)

NODE = np.dtype(
    [
        ("scored", np.bool_),
        ("stale", np.bool_),  # `ratio` may fall if it is computed again
        ("branch", np.int32),  # the item whose subtree is being searched
        ("ratio", np.float64),  # R
    ],
    align=True,
)
CHILD = np.dtype(
    [
        ("not_prior", np.float64),  # 1 - p(x, y)
        ("not_posterior", np.float64),  # 1 - q(x, y)
        ("room", np.float64),  # at most 1 - q(z), for any z that holds y and beats the goal
        ("ratio", np.float64),  # at least r(z), for any z that holds y
        ("divergence", np.float64),  # between the prior and posterior of y's variable given x
        ("surprise", np.float64),  # |ln r(y | x)|
    ]
)


class Subject(NamedTuple):
    """What is searched: a case's circuits, targets and constraints."""

    prior: Program
    posterior: Program
    values: Floats  # the circuits' slots
    masses: Floats  # (1 + NARROW, items): the prior, then the posterior circuit's lanes
    firsts: NDArray[np.int32]
    groups: NDArray[np.int32]
    variables: NDArray[np.int32]  # each target's place in `Tables.variables`
    is_root: NDArray[np.bool_]  # each target has no parent
    evidence: float  # P(e) on the posterior circuit's scale
    max_size: int
    min_posterior: float
    work_per_pass: int  # not a log, nor is `max_size`


class Path(NamedTuple):
    """The nodes from the root to the one in hand, by depth."""

    nodes: Records
    children: Records  # (depth, items)
    allowed: NDArray[np.bool_]  # (depth, items)
    counts: NDArray[np.int64]  # see the names below
    tolerance: float  # not a log: what beats the best by less than this share is not sought


DEPTH, N_NODES = range(2)


class Best(NamedTuple):
    score: Floats  # one number: the log factor
    holds: NDArray[np.bool_]  # its items; none until the search has improved on the first score


@kernel(_nrt=False, optsize=True)
def advance(subject: Subject, tables: Tables, path: Path, best: Best, work: int) -> int:
    """Search until the work is done, or something else must happen. Returns which."""
    depth, stop = path.counts[DEPTH], tables.used[WORK] + work
    for number in subject.variables:
        tables.variables[number].state = NONE
    for node in path.nodes[:depth]:
        _set_state(subject, tables, node.branch, True)

    while tables.used[WORK] < stop:
        node = path.nodes[depth]
        if not node.scored:
            if not _run_circuits(subject, tables):
                return UNDERFLOWED
            _score_children(subject, tables, path, best)
        item = _tighten_and_choose(subject, tables, path, best)
        if item != NONE and depth + 1 == len(path.nodes):
            return NEEDS_DEPTH
        if item != NONE:
            node.branch = item
            if _descend(subject, path, item):
                _set_state(subject, tables, item, True)
                depth += 1
            else:
                _forbid(subject, path, item)
        elif depth == 0:
            return FINISHED
        else:
            depth = path.counts[DEPTH] = depth - 1
            _set_state(subject, tables, path.nodes[depth].branch, False)
            _forbid(subject, path, path.nodes[depth].branch)
    return RUNNING


@helper
def _set_state(subject: Subject, tables: Tables, item: int, holds: bool) -> None:
    variable = tables.variables[subject.variables[subject.groups[item]]]
    variable.state = item - variable.first_item if holds else NONE


@helper(optsize=True)
def _descend(subject: Subject, path: Path, item: int) -> bool:
    """Go down to the node that adds an item, unless it could add nothing more."""
    depth, any_left = path.counts[DEPTH], False
    for other in range(len(subject.groups)):
        left = path.allowed[depth, other] & (subject.groups[other] != subject.groups[item])
        path.allowed[depth + 1, other] = left
        any_left |= left
    if any_left:
        node = path.nodes[depth + 1]
        node.scored, node.ratio = False, min(path.nodes[depth].ratio, path.children[depth, item].ratio)
        path.counts[DEPTH] += 1
    return any_left


@helper
def _forbid(subject: Subject, path: Path, item: int) -> None:
    depth, group = path.counts[DEPTH], subject.groups[item]
    path.allowed[depth, item] = False
    if subject.is_root[group] or not _has_allowed(subject, path, group):
        path.nodes[depth].stale = True


@helper(optsize=True)
def _has_allowed(subject: Subject, path: Path, group: int) -> bool:
    found = False
    for item in range(subject.firsts[group], subject.firsts[group + 1]):
        found |= path.allowed[path.counts[DEPTH], item]
    return found


@helper(optsize=True)
def _run_circuits(subject: Subject, tables: Tables) -> bool:
    """Fill `subject.masses` for the x in hand, as the circuits give them. False on underflow."""
    values, n_items, logs = subject.values, len(subject.groups), subject.prior.logs
    one, nothing = (0.0, -np.inf) if logs else (1.0, 0.0)
    for number in subject.variables:
        variable = tables.variables[number]
        for state in range(variable.n_states):
            possible = variable.state == NONE or variable.state == state
            store(values, (variable.first_item + state) * NARROW, splat(one if possible else nothing, NARROW))
    store_one_and_zero(subject.prior, values, n_items * NARROW, NARROW)
    safe = run_narrow(subject.prior, values)
    for item in range(n_items):
        subject.masses[0, item] = values[subject.prior.outputs[item] * NARROW]
    safe &= run_narrow(subject.posterior, values)
    for item in range(n_items):
        for index in range(NARROW):
            subject.masses[1 + index, item] = values[subject.posterior.outputs[item] * NARROW + index]
    tables.used[WORK] += subject.work_per_pass
    return safe


@helper(optsize=True)
def _score_children(subject: Subject, tables: Tables, path: Path, best: Best) -> None:
    """Score x with each allowed item y, and note what bounds the extensions that hold y."""
    depth, masses = path.counts[DEPTH], subject.masses
    not_prior = not_posterior = -np.inf
    if depth:
        origin = path.children[depth - 1, path.nodes[depth - 1].branch]
        not_prior, not_posterior = origin.not_prior, origin.not_posterior
    for group in range(len(subject.variables)):
        if not _has_allowed(subject, path, group):
            continue
        first, end = subject.firsts[group], subject.firsts[group + 1]
        prior = take_logs(masses[0][first:end], subject.prior.logs, 0.0)
        posterior = take_logs(masses[1][first:end], subject.prior.logs, subject.evidence)
        divergence = 0.0
        for item in range(first, end):
            p, q, child = masses[0, item], masses[1, item], path.children[depth, item]
            if p > -np.inf:
                child.surprise = min(abs(q - posterior - p + prior), _STEEPEST_LOG_RATIO)
                divergence += abs(np.exp(q - posterior) - np.exp(p - prior)) * child.surprise
        for item in range(first, end):
            if not path.allowed[depth, item]:
                continue
            p, q, child = masses[0, item], masses[1, item], path.children[depth, item]
            other_priors = other_states(masses[0][first:end], item - first, prior)
            if q == -np.inf or q < subject.min_posterior or other_priors == -np.inf:
                path.allowed[depth, item] = False
                continue
            child.divergence = divergence
            child.not_prior = log_sum(not_prior, other_priors)
            child.not_posterior = log_sum(
                not_posterior, other_states(masses[1][first:end], item - first, posterior)
            )
            score = q - p + child.not_prior - child.not_posterior
            if score > best.score[0]:
                _record(path, best, item, score)
            path.allowed[depth, item] = depth + 1 < subject.max_size and _bound_child(
                subject, path, best, item
            )
        tables.used[WORK] += _WORK_PER_ITEM * (end - first)
    path.nodes[depth].scored = path.nodes[depth].stale = True
    path.counts[N_NODES] += 1


@helper(optsize=True)
def _record(path: Path, best: Best, item: int, score: float) -> None:
    best.score[0] = score
    for other in range(len(best.holds)):
        best.holds[other] = other == item
    for node in path.nodes[: path.counts[DEPTH]]:
        best.holds[node.branch] = True


@helper(optsize=True)
def _bound_child(subject: Subject, path: Path, best: Best, item: int) -> bool:
    """Set a child's `ratio` and `room`. False if no extension that holds it can beat the goal.

    To beat G an extension needs r >= L = 1 + (G - 1)(1 - q), and by Jensen's inequality q r^m <= M.
    So q <= M / L^m, which raises L in turn.
    """
    child, lanes, logs = path.children[path.counts[DEPTH], item], subject.masses[1:, item], subject.prior.logs
    child.ratio = (lanes[MAX_LANE] if logs else np.log(lanes[MAX_LANE])) - subject.evidence
    child.room = child.not_posterior
    reach = _less_one(min(child.ratio, path.nodes[path.counts[DEPTH]].ratio) + _slack(subject))
    goal, posterior = _goal(path, best), lanes[0]
    if reach - child.room <= goal:
        return False
    for at in range(FIRST_MOMENT_LANE, NARROW):
        moment = lanes[at] if logs else np.log(lanes[at] + _LOST_TO_UNDERFLOW)
        lanes[at] = moment - (1 + MOMENTS[at - FIRST_MOMENT_LANE]) * (subject.evidence - _slack(subject))
    for _ in range(_MOMENT_ROUNDS):
        needed, before = log_sum(0.0, goal + child.room), posterior
        for at in range(FIRST_MOMENT_LANE, NARROW):
            posterior = min(posterior, lanes[at] - MOMENTS[at - FIRST_MOMENT_LANE] * needed)
        if posterior >= min(before, 0.0):
            break
        child.room = max(child.room, np.log(-np.expm1(posterior)))
    return posterior >= subject.min_posterior


@helper(optsize=True)
def _tighten_and_choose(subject: Subject, tables: Tables, path: Path, best: Best) -> int:
    """Forbid items and lower R in turn until neither changes. Returns the item to branch on, or NONE."""
    depth, goal = path.counts[DEPTH], _goal(path, best)
    node, children = path.nodes[depth], path.children[depth]
    while True:
        chosen, reach = NONE, _less_one(node.ratio + _slack(subject))
        for item in range(len(children)):
            if not path.allowed[depth, item]:
                continue
            child = children[item]
            own_reach = reach if child.ratio >= node.ratio else _less_one(child.ratio + _slack(subject))
            if own_reach - child.room <= goal:
                _forbid(subject, path, item)
            elif (
                chosen == NONE
                or child.divergence > children[chosen].divergence
                or (
                    child.divergence == children[chosen].divergence
                    and child.surprise > children[chosen].surprise
                )
            ):
                chosen = item
        tables.used[WORK] += 2 * len(children)
        if chosen == NONE or not node.stale:
            return chosen
        node.stale = False
        node.ratio = min(node.ratio, log_likelihood_bound(tables, path.allowed[depth]) - subject.evidence)


@helper
def _goal(path: Path, best: Best) -> float:
    """G - 1, for the factor G that an explanation must pass to be sought."""
    return _less_one(best.score[0] + np.log1p(path.tolerance))


@helper
def _less_one(value: float) -> float:
    return value + np.log(-np.expm1(-value)) if value > 0 else -np.inf


@helper
def _slack(subject: Subject) -> float:
    """More than rounding can have taken from a ratio."""
    return _ROUNDING * (10 - subject.evidence)


@kernel(_nrt=False, nogil=False, optsize=True)  # Too short to be worth handing the GIL over.
def fill_lanes(
    cells: Floats, starts: NDArray[np.int64], is_likelihood: NDArray[np.bool_], logs: bool, inputs: Floats
) -> None:
    """Fill `inputs` (cells, NARROW) with the posterior circuit's inputs for each of its lanes."""
    for table in range(len(is_likelihood)):
        for cell in range(starts[table], starts[table + 1]):
            value = np.log(cells[cell]) if logs else cells[cell]
            store(inputs, cell * NARROW, splat(value, NARROW))
            if is_likelihood[table]:
                for at in range(FIRST_MOMENT_LANE, NARROW):
                    power = 1 + MOMENTS[at - FIRST_MOMENT_LANE]
                    inputs[cell, at] = value * power if logs else value**power
            elif cells[cell] > 0:
                inputs[cell, MAX_LANE] = 0.0 if logs else 1.0
