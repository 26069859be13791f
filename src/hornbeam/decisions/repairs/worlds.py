"""What is believed of a system during its repair: weighted worlds, each a state for every variable.

A check keeps the worlds that agree with it. A repair changes each world as `twin_network` does, so what was
seen before it still tells of the other parts, and may be worth seeing again. A small network has all its
worlds listed, which is exact. A large one has them drawn, and drawn again when too few are left.
"""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.decisions.repairs.coupling import follow_parents
from hornbeam.decisions.repairs.task import RepairTask, StepsDone
from hornbeam.errors import LimitError
from hornbeam.inference.case import Case
from hornbeam.inference.conflicts import impossible_evidence
from hornbeam.inference.sampling import posterior_draws
from hornbeam.inference.tables import TableElimination, table_bytes
from hornbeam.jit.simd import Floats
from hornbeam.network.evidence import Observations, likelihood_of
from hornbeam.network.interventions import ROUNDING, coupled_rows
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import NoisyMax
from hornbeam.network.sampling import conditional_rows, draw_states
from hornbeam.network.support import Mask

MAX_LISTED = 2**14

_MAX_TABLE_BYTES_UNPRUNED = 2**19
_PRIOR_DRAWS, _UNIFORM_DRAWS = 4, 0.5  # what is added to the counts of a part's former states

JointStates = NDArray[np.unsignedinteger[Any]]  # (variables, worlds)


class Worlds(NamedTuple):
    states: JointStates  # Drawn worlds have a further row for each repair: the state that the part had.
    weights: Floats
    is_exact: bool = False

    def take(self, rows: NDArray[np.intp]) -> "Worlds":
        return self._replace(states=self.states.take(rows, axis=1), weights=self.weights[rows])

    def given(self, variable: int, state: int) -> "Worlds":
        return self.take(np.flatnonzero(self.states[variable] == state))

    def chances(self, variable: int, size: int) -> Floats:
        masses = np.bincount(self.states[variable], self.weights, size)
        return masses / masses.sum()

    def n_effective(self) -> float:
        """The number of draws of equal weight that would tell as much."""
        shares = self.weights / (self.weights.sum() or 1)
        return 1 / float(shares @ shares) if shares.any() else 0.0

    def resampled(self, n_worlds: int, rng: np.random.Generator) -> "Worlds":
        """Draws of equal weight, by systematic resampling, in random order."""
        ends = self.weights.cumsum()
        rows = np.searchsorted(ends[:-1], (np.arange(n_worlds) + rng.random()) * ends[-1] / n_worlds, "right")
        return Worlds(self.states.take(rng.permutation(rows), axis=1), np.ones(n_worlds))


def listed_worlds(case: Case) -> Worlds | None:
    """Every world that the evidence allows, or None if they are too many."""
    arrays = arrays_of(case.network)
    worlds = Worlds(_no_states(case.network, 1), np.ones(1), is_exact=True)
    for variable in arrays.order:
        if len(worlds.weights) * arrays.sizes[variable] > 64 * MAX_LISTED:
            return None
        rows = _rows(case.network, variable, worlds.states)
        if variable in case.observations:
            rows = rows * case.likelihood(variable)
        if np.count_nonzero(rows) > MAX_LISTED:
            return None
        worlds, _ = _branched(worlds, variable, rows)
        if not len(worlds.weights):
            raise impossible_evidence(case)
        worlds.weights[:] /= worlds.weights.max()  # Long evidence must not underflow.
    return worlds


def repaired(task: RepairTask, worlds: Worlds, parts: list[int], done: Collection[int], rng: Any) -> Worlds:
    """The worlds once `parts` are repaired together, after those in `done`. Draws keep their order."""
    network, good = task.case.network, np.array([[task.good_states[part]] for part in parts])
    followers = _followers(network, parts, done)
    if not worlds.is_exact:
        states = np.vstack([worlds.states, worlds.states[parts]])
        _set_parts(network, states, parts, good, followers, rng)
        return worlds._replace(states=states)
    is_faulty = (worlds.states[parts] != good).any(axis=0)
    faulty = np.flatnonzero(is_faulty)
    changed = worlds.take(faulty)
    changed.states[parts] = good
    for variable in followers:
        before = worlds.states.take(faulty, axis=1)
        rows = coupled_rows(
            _rows(network, variable, before), _rows(network, variable, changed.states), before[variable]
        )
        changed, sources = _branched(changed, variable, rows)
        faulty = faulty[sources]
    return _merged(worlds.take(np.flatnonzero(~is_faulty)), changed)


def with_parts_set(
    network: Network,
    before: JointStates,
    settings: Mapping[int, tuple[Mask, int]],
    variables: Iterable[int],
    noise: Mapping[int, Floats],
) -> JointStates:
    """Set each part to a state in the worlds of a mask, and let the other `variables` follow.

    `noise` has a uniform number for each variable and world, so that the same world can meet several repairs.
    """
    before, after, parents = before.astype(np.uint32), before.astype(np.uint32), arrays_of(network).parents
    for variable in variables:
        if parents[variable]:
            _follow(network, variable, before, after, noise[variable])
        if variable in settings:
            where, state = settings[variable]
            after[variable, where] = state
    return after


def drawn_worlds(
    task: RepairTask, history: StepsDone, guide: Worlds, n_worlds: int, rng: np.random.Generator
) -> tuple[Worlds, bool]:
    """Draws given all that has happened, and whether they had to ignore what repairs have outdated.

    Sampling backward conditions on the latest findings, and sampling forward on the first. Each weights
    its draws by the other findings.
    `guide` has earlier draws, however few, which give the proposal for the repaired parts' former states.
    """
    seed = int(rng.integers(2**63))
    latest = _draws(_latest_case(task, history), n_worlds, seed)
    if all(action.kind == "check" for action, _ in history):
        return latest, False
    worlds = _weighted_by_the_past(task, history, latest, guide, rng)
    if worlds.n_effective() < n_worlds / 8:
        with contextlib.suppress(LimitError):
            worlds = _pooled(worlds, _replayed(task, history, n_worlds, seed + 1, rng))
    if len(worlds.weights):
        return worlds, False
    no_faults = latest.states[[action.variable for action, _ in history if action.kind == "repair"]]
    return latest._replace(states=np.vstack([latest.states, no_faults])), True


def _replayed(
    task: RepairTask, history: StepsDone, n_worlds: int, seed: int, rng: np.random.Generator
) -> Worlds:
    """Draw the system as it was at first, and keep the worlds in which the same things then happen."""
    network, first, changed = task.case.network, dict(task.case.observations), set()
    for action, state in history:
        if action.kind == "repair":
            changed |= {action.variable, *_followers(network, [action.variable], ())}
        elif action.variable not in changed:
            _observe(network, first, action.variable, state)
    worlds, done = _draws(task.case._replace(observations=first), n_worlds, seed), list[int]()
    for action, state in history:
        if action.kind == "repair":
            worlds = repaired(task, worlds, [action.variable], done, rng)
            done.append(action.variable)
        worlds = worlds.given(task.seen_variable(action), state)
    return worlds


def _findings_by_epoch(task: RepairTask, history: StepsDone) -> tuple[list[int], list[Observations]]:
    """The repaired parts in order, with the findings that each repair outdated, and then those that hold."""
    network, current = task.case.network, dict(task.case.observations)
    parts: list[int] = []
    epochs = []
    for action, state in history:
        if action.kind == "repair":
            changed = (action.variable, *_followers(network, [action.variable], parts))
            epochs.append({v: current.pop(v) for v in changed if v in current})
            parts.append(action.variable)
        _observe(network, current, task.seen_variable(action), state)
    return parts, [*epochs, current]


def _observe(network: Network, findings: Observations, variable: int, state: int) -> None:
    """Add a finding. One that contradicts another, with no repair between them, leaves no state possible."""
    earlier = likelihood_of(network, variable, findings.get(variable, state))
    findings[variable] = state if earlier[state] else 0 * earlier


def _latest_case(task: RepairTask, history: StepsDone) -> Case:
    """The system as it is now, with the findings that still hold."""
    network, (parts, epochs) = task.case.network, _findings_by_epoch(task, history)
    nodes = network.nodes
    # To observe a root is to set it, and saves building a network.
    roots = {v: task.good_states[v] for v in parts if not nodes[v].parents and _can_be_good(task, v)}
    if others := {nodes[v].name: nodes[v].states[task.good_states[v]] for v in parts if v not in roots}:
        network = network.do(others)
    return Case(network, dict(sorted((epochs[-1] | roots).items())), task.case.memory_limit)


def _can_be_good(task: RepairTask, root: int) -> bool:
    return bool(_rows(task.case.network, root, _no_states(task.case.network, 1))[0, task.good_states[root]])


def _weighted_by_the_past(
    task: RepairTask, history: StepsDone, latest: Worlds, guide: Worlds, rng: np.random.Generator
) -> Worlds:
    """Weight draws of the latest system by the outdated findings, undoing each repair in turn.

    The coupling of two worlds is symmetric, so undoing a repair is setting the part to a fresh draw.
    """
    network, (parts, epochs) = task.case.network, _findings_by_epoch(task, history)
    states, weights = latest.states.copy(), latest.weights.copy()
    formers = states[parts]
    for n_done, part in reversed(list(enumerate(parts))):
        followers, outdated = _followers(network, [part], parts[:n_done]), epochs[n_done]
        rows = _rows(network, part, states)
        if part in outdated:
            rows = rows * likelihood_of(network, part, outdated[part])
        # The former state is drawn about as often as in the guide, and the weights make up for that.
        usual = np.array([column.mean() for column in rows.T])
        counts = np.bincount(guide.states[len(network) + n_done], guide.weights, len(usual))
        counts = counts * guide.n_effective() / (counts.sum() or 1)
        tilt = (counts + _UNIFORM_DRAWS) / np.where(usual > 0, usual, 1) + _PRIOR_DRAWS / (usual.sum() or 1)
        proposal = (rows.T * tilt[:, None]).T
        formers[n_done] = draw_states(proposal, rng)
        weights *= sum(proposal.T) / tilt[formers[n_done]]
        _set_parts(network, states, [part], formers[n_done], followers, rng)
        for variable in outdated.keys() - {part}:
            weights *= likelihood_of(network, variable, outdated[variable])[states[variable]]
        weights /= weights.max() or 1
    return Worlds(np.vstack([latest.states, formers]), weights).take(np.flatnonzero(weights))


def _pooled(*samples: Worlds) -> Worlds:
    """Samples of the same distribution as one, in which each counts by its effective size."""
    weights = [each.weights * each.n_effective() / (each.weights.sum() or 1) for each in samples]
    return Worlds(np.hstack([each.states for each in samples]), np.concatenate(weights))


def _draws(case: Case, n_worlds: int, seed: int) -> Worlds:
    variables = range(len(case.network))
    if table_bytes(case.without_evidence(), variables) <= min(case.memory_limit, _MAX_TABLE_BYTES_UNPRUNED):
        # With a likelihood for every variable, all findings share one elimination plan, which is cached.
        sizes = arrays_of(case.network).sizes
        soft: Observations = {
            v: case.likelihood(v) if v in case.observations else np.ones(sizes[v]) for v in variables
        }
        elimination = TableElimination(case._replace(observations=soft), ())
        if elimination.log_mass == -np.inf:
            raise impossible_evidence(case)
        states, weights = elimination.draw(n_worlds, np.random.default_rng(seed)), np.ones(n_worlds)
    else:
        states, weights, _ = posterior_draws(case, variables, n_worlds, seed=seed)
    kind = _no_states(case.network, 0).dtype
    return Worlds(np.array([states[variable] for variable in variables], kind), weights)


def _no_states(network: Network, n_worlds: int) -> JointStates:
    return np.zeros((len(network), n_worlds), np.min_scalar_type(max(arrays_of(network).sizes)))


def _followers(network: Network, parts: list[int], done: Collection[int]) -> list[int]:
    """The variables that parts can change, parents first. A repaired variable follows no parent."""
    arrays, reached, followers, fixed = arrays_of(network), set(parts), [], {*parts, *done}
    for variable in arrays.order:
        if variable not in fixed and not reached.isdisjoint(arrays.parents[variable]):
            reached.add(variable)
            followers.append(variable)
    return followers


def _rows(network: Network, variable: int, states: JointStates) -> Floats:
    arrays = arrays_of(network)
    parents: list[Any] = [states[parent] for parent in arrays.parents[variable]]
    return conditional_rows(arrays.tables[variable], parents, states.shape[1])


def _set_parts(
    network: Network,
    states: JointStates,
    parts: list[int],
    new: Any,
    followers: Iterable[int],
    rng: np.random.Generator,
) -> None:
    changed = np.flatnonzero((states[parts] != new).any(axis=0))
    if not len(changed):
        return
    before = states.take(changed, axis=1).astype(np.uint32)
    states[parts] = new
    after = states.take(changed, axis=1).astype(np.uint32)
    for variable in followers:
        _follow(network, variable, before, after, rng.random(len(changed)))
        states[variable][changed] = after[variable]


def _follow(network: Network, variable: int, before: JointStates, after: JointStates, noise: Floats) -> None:
    """Lay out a variable's table for `follow_parents`, which takes states of 32 bits."""
    arrays = arrays_of(network)
    table, parents = arrays.tables[variable], arrays.parents[variable]
    is_noisy = isinstance(table, NoisyMax)
    rows = np.vstack([*table.effects, table.leak]) if isinstance(table, NoisyMax) else table
    members, sizes = np.array([parents, [arrays.sizes[parent] for parent in parents]], np.int64)
    rows = rows.reshape(-1, arrays.sizes[variable])
    follow_parents(rows, is_noisy, members, sizes, variable, before, after, noise, ROUNDING)


def _branched(worlds: Worlds, variable: int, rows: Floats) -> tuple[Worlds, NDArray[np.intp]]:
    """A copy of each world for each state that its row allows, and the world that each copy came from."""
    sources, states = np.nonzero(rows)
    copies = worlds.take(sources)
    copies.states[variable] = states
    copies.weights[:] *= rows[sources, states]
    return copies, sources


def _merged(*lists: Worlds) -> Worlds:
    """One list of worlds, with each world once."""
    states = np.hstack([each.states for each in lists])
    firsts, groups = distinct_columns(states)
    weights: Any = np.bincount(groups, np.concatenate([each.weights for each in lists]))
    return Worlds(states.take(firsts, axis=1), weights, is_exact=True)


def distinct_columns(table: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The place of each distinct column of a table, and for each column which of those it equals."""
    order = np.lexsort(table)
    ordered = table.take(order, axis=1)
    is_first = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    groups = np.empty(len(order), np.intp)
    groups[order] = is_first.cumsum() - 1
    return order[is_first], groups
