"""A variable with its conditional distribution, and the checks that one variable needs."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.checks import real_number, switch
from hornbeam.errors import InputError, LimitError, suggest

Probabilities = NDArray[np.float64]

MAX_TABLE_ENTRIES = 1 << 25
MAX_TABLE_PARENTS = 60  # NumPy arrays have at most 64 axes.
ROW_TOLERANCE = 0.01 + 1e-12  # Thirds typed as 0.33 are on the line, and pass.


@dataclass(frozen=True, eq=False)
class NoisyMax:
    """A table of independent causes, of which the most severe outcome wins: with two states, a noisy-OR.

    The child's states run from the most severe to the last, which means absent. The table stays factorised,
    so it can have dozens of parents.

    Args:
        effects: For each parent, (its states, the child's states): the distribution of the outcome that it
            causes by itself. Each parent needs an inactive state, whose row is 0, ..., 0, 1.
        leak: The distribution of the outcome with every parent inactive. By default always absent.

    Example:
        >>> import hornbeam as hb
        >>> flat_battery, empty_tank = [[0.9, 0.1], [0, 1]], [[0.5, 0.5], [0, 1]]
        >>> stalls = hb.NoisyMax([flat_battery, empty_tank])
        >>> stalls.to_table()[0, 0]  # with both causes
        array([0.95, 0.05])
    """

    effects: Sequence[Any]
    _: KW_ONLY
    leak: Any = None

    def to_table(self) -> Probabilities:
        """The full table, with axes (parent 1, ..., parent K, child)."""
        effects = [np.asarray(effect, dtype=np.float64) for effect in self.effects]
        size = len(self.leak) if self.leak is not None else effects[0].shape[1]
        check_table_size([*map(len, effects), size])
        table = _absent(size) if self.leak is None else np.array(self.leak, dtype=np.float64)
        for effect in effects:
            # Sums of products only: differences of cumulative sums would lose small numbers and zeros.
            so_far = table[..., np.newaxis, :]
            table = so_far * (effect + _milder(effect)) + _milder(so_far) * effect
        return table


@dataclass(frozen=True, eq=False)
class Node:
    """A variable, its states and its distribution given its parents. `Network` checks it.

    Args:
        name: The variable's name.
        states: The names of its states.
        table: An array of (parent 1, ..., parent K, this variable); or the same as a list of rows, the last
            parent changing fastest; or a mapping from a parent's state, or a tuple of the parents' states,
            to a row; or a `NoisyOr`, a `Gate` or a `NoisyMax`.
        parents: Names or nodes.
        label: A display label, which is accepted wherever the name is.
        state_labels: Such a label, or None, for each state.
        role: "target", which `explain` uses by default, or "observation", a candidate for the next test.
        faults: The states that `explain` uses for this variable, and lists as suspects.
        default: The normal state. With no `faults`, the others are unusual. It is never assumed as evidence.
        ranked: False keeps an observation out of the suggested tests.
        mandatory: GeNIe's mark of an observation that must be made first. It is only written back.
        cost: What observing it costs, in any unit. Tests are ranked by what they tell for their cost.
        repair_cost: What repairing or replacing it costs, in the same unit, for `plan_repair`. It is
            `math.inf` for a fault that is not to be repaired.
        position: (x, y) in a drawing, y downwards.
        edges: The numbers between and around the states, if each stands for an interval that its name does
            not spell. Evidence may then be a number.
        unit: The unit of its intervals, if their names lack it. Evidence in another unit is refused.
        experience: For each row of a learnt table, how many cases it is worth, its prior included. An update
            adds the new cases to those. The rows of a noisy-MAX are each parent's effects, and then the leak.
        noisy_or: Left by `Network` where a `NoisyOr` became a full table: the strength of each state of
            each parent, and then the leak. It is ignored unless it gives `table`.

    Example:
        >>> import hornbeam as hb
        >>> battery = hb.Node("battery", ["flat", "ok"], [0.05, 0.95], role="target", faults=["flat"])
        >>> rows = {"flat": [0.9, 0.1], "ok": [0.01, 0.99]}
        >>> lights = hb.Node("lights", ["off", "on"], rows, parents=["battery"])
        >>> hb.Network([battery, lights]).faults
        {'battery': ('flat',)}
    """

    name: str
    states: Sequence[str]
    table: Any
    _: KW_ONLY
    parents: Sequence[str] = ()
    label: str | None = None
    state_labels: Sequence[str | None] = ()
    role: Literal["target", "observation"] | None = None
    faults: Sequence[str] = ()
    default: str | None = None
    ranked: bool = True
    mandatory: bool = False
    cost: float | None = None
    repair_cost: float | None = None
    position: tuple[float, float] | None = None
    edges: Sequence[float] = ()
    unit: str | None = None
    experience: Sequence[float] = ()
    noisy_or: Sequence[float] = ()

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.states!r}, parents={self.parents!r})"


def with_checked_names(node: Node) -> Node:
    """The node with its lists of names as tuples of text, and its marks checked against its states."""
    if not isinstance(node.name, str) or not node.name:
        raise InputError("its name must be text, and not empty.")
    states = checked_names(node.states, "states")
    if not states:
        raise InputError("it has no states.")
    faults, known = checked_names(node.faults, "fault states"), set(states)
    default = None if node.default is None else str(node.default)
    for state in (*faults, default):
        if state is not None and state not in known:
            raise InputError(f"the marked state {state!r} is not one of its states. {suggest(state, states)}")
    if node.role not in (None, "target", "observation"):
        raise InputError(f"its role must be 'target', 'observation' or None, not {node.role!r}.")
    if len(node.state_labels) not in (0, len(states)):
        raise InputError(f"it has {len(states)} states but {len(node.state_labels)} state labels.")
    return replace(
        node,
        states=states,
        parents=checked_names(node.parents, "parents"),
        label=node.label if node.label and node.label != node.name else None,
        state_labels=tuple(node.state_labels) if any(node.state_labels) else (),
        faults=faults,
        default=default,
        ranked=switch("ranked", node.ranked),
        mandatory=switch("mandatory", node.mandatory),
        cost=_non_negative("its cost", node.cost),
        repair_cost=_non_negative("its repair cost", node.repair_cost, may_be_infinite=True),
        position=None if node.position is None else (float(node.position[0]), float(node.position[1])),
        edges=_edges(node.edges, len(states)),
        unit=str(node.unit) if node.unit else None,
        experience=_experience(node.experience),
    )


class CheckedTable(NamedTuple):
    node: Node  # with a read-only, renormalised table
    error: float  # how far from 1 its worst row summed
    is_unset: NDArray[np.bool_] | None = None  # which rows were NaN and are now uniform, if any were


def with_checked_table(node: Node, parents: Sequence[Node]) -> CheckedTable:
    if isinstance(node.table, NoisyMax):
        noisy, error = _checked_noisy_max(node.table, len(node.states), parents)
        return CheckedTable(replace(node, table=noisy), error)
    shape = (*(len(parent.states) for parent in parents), len(node.states))
    check_table_size(shape)
    rows = rows_in_order(node.table, parents) if isinstance(node.table, Mapping) else node.table
    rows = _as_rows(rows, shape, "table")
    is_unset: Any = np.isnan(rows).all(axis=1) if parents and np.isnan(rows[:, 0]).any() else None
    if is_unset is not None:
        rows[is_unset] = 1 / shape[-1]
    table, error = _renormalised(rows, shape, parents, "table")
    return CheckedTable(replace(node, table=table), error, is_unset)


def are_edges(numbers: Sequence[float], n_states: int) -> bool:
    """Whether some numbers can be a variable's `edges`."""
    pairs = list(pairwise(numbers))
    return len(pairs) == n_states and (all(a < b for a, b in pairs) or all(a > b for a, b in pairs))


def check_table_size(shape: Sequence[int]) -> None:
    """Refuse a full table that is too large, before anything is allocated for it."""
    if len(shape) - 1 > MAX_TABLE_PARENTS or math.prod(shape) > MAX_TABLE_ENTRIES:
        raise LimitError(
            f"a full table over its {len(shape) - 1:,} parents would pass the limit of "
            f"{MAX_TABLE_ENTRIES:,} entries or {MAX_TABLE_PARENTS} parents."
        )


def describe_row(row: int, parents: Sequence[Node]) -> str:
    """The parents' states in a row of a table, such as `smoke=yes, age=old`."""
    indices = map(int, np.unravel_index(row, [len(parent.states) for parent in parents]))
    return ", ".join(f"{parent.name}={parent.states[i]}" for parent, i in zip(parents, indices, strict=True))


def checked_names(names: Iterable[object], kind: str) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable) or isinstance(names, set | frozenset):
        raise InputError(f"its {kind} must be a list of names, not {names!r}.")
    texts = tuple(name.name if isinstance(name, Node) else str(name) for name in names)
    if len(set(texts)) < len(texts):
        raise InputError(f"its {kind} list {Counter(texts).most_common(1)[0][0]!r} more than once.")
    return texts


def _non_negative(name: str, value: Any, *, may_be_infinite: bool = False) -> float | None:
    closed = "low high" if may_be_infinite else "low"
    return None if value is None else real_number(name, value, low=0, closed=closed)


def _experience(cases: Any) -> tuple[float, ...]:
    with contextlib.suppress(TypeError, ValueError):
        numbers = tuple(map(float, cases))
        if math.isfinite(sum(numbers)) and min(numbers, default=1) > 0:
            return numbers
    raise InputError("its experience must be a positive number of cases for each row of its table.")


def _edges(edges: Any, n_states: int) -> tuple[float, ...]:
    with contextlib.suppress(TypeError, ValueError):
        numbers = tuple(map(float, edges))
        if not numbers or are_edges(numbers, n_states):
            return numbers
    raise InputError(f"its edges must be {n_states + 1} numbers in rising or falling order, not {edges!r}.")


def rows_in_order(rows: Mapping[Any, Any], parents: Sequence[Node]) -> list[Any]:
    """List the rows of a table that is keyed by the parents' states, with the last parent fastest."""
    indices = [{state: i for i, state in enumerate(parent.states)} for parent in parents]
    by_position = {}
    for key, row in rows.items():
        states = [str(state) for state in (key if isinstance(key, tuple) else (key,))]
        if len(states) != len(parents):
            raise InputError(f"the row {key!r} must name one state for each of its {len(parents)} parents.")
        position = 0
        for state, parent, index in zip(states, parents, indices, strict=True):
            if state not in index:
                raise InputError(
                    f"its parent {parent.name!r} has no state {state!r}. {suggest(state, index)}"
                )
            position = position * len(index) + index[state]
        if position in by_position:
            raise InputError(f"its table has two rows for {key!r}.")
        by_position[position] = row
    for position in range(math.prod(map(len, indices))):
        if position not in by_position:
            raise InputError(f"its table has no row for {describe_row(position, parents) or '()'}.")
    return [by_position[position] for position in range(len(by_position))]


def _checked_noisy_max(noisy: NoisyMax, size: int, parents: Sequence[Node]) -> tuple[NoisyMax, float]:
    if len(noisy.effects) != len(parents):
        raise InputError(f"it has {len(parents)} parents but {len(noisy.effects)} noisy-MAX effects.")
    leak = _as_rows(_absent(size) if noisy.leak is None else noisy.leak, (size,), "leak")
    leak, worst = _renormalised(leak, (size,), (), "leak")
    effects = []
    for parent, rows in zip(parents, noisy.effects, strict=True):
        shape, kind = (len(parent.states), size), "noisy-MAX effect"
        effect, error = _renormalised(_as_rows(rows, shape, kind), shape, [parent], kind)
        if effect[:, :-1].any(axis=1).all():
            raise InputError(
                f"its parent {parent.name!r} has no inactive state, with the row 0, ..., 0, 1. "
                "The states of a noisy-MAX run from the most severe to absent."
            )
        effects.append(effect)
        worst = max(worst, error)
    return NoisyMax(tuple(effects), leak=leak), worst


def _as_rows(values: Any, shape: tuple[int, ...], kind: str) -> Probabilities:
    """A copy of a table, as (rows, states)."""
    try:
        table = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"its {kind} must hold numbers, in rows of equal length.") from None
    n_rows, size = math.prod(shape[:-1]), shape[-1]
    if table.shape not in (shape, (n_rows, size), (n_rows * size,)):
        raise InputError(
            f"its {kind} has shape {table.shape}, but needs {shape}: one row of {size} "
            "probabilities for each combination of its parents' states."
        )
    return table.reshape(n_rows, size)


def _renormalised(
    rows: Probabilities, shape: tuple[int, ...], parents: Sequence[Node], kind: str
) -> tuple[Probabilities, float]:
    """Check a table's rows, and return it read-only with how far from 1 its worst row summed."""
    size = shape[-1]

    def refuse(row: Any, cause: str) -> InputError:
        where = f"the row for {describe_row(int(row), parents)} in its {kind}" if parents else f"its {kind}"
        return InputError(f"{where} {cause}.")

    valid = (rows >= 0) & (rows < 1e300)
    if not valid.all():
        raise refuse(valid.argmin() // size, f"holds {rows.flat[valid.argmin()]:g}, which is no probability")
    sums = rows.sum(axis=1)
    errors = np.abs(sums - 1)
    worst = float(errors.max())
    if worst > ROW_TOLERANCE:
        row = (errors > ROW_TOLERANCE).argmax()
        raise refuse(row, f"sums to {sums[row]:.6g}, more than 0.01 from 1")
    # Rows that are right to rounding stay as they are, so that saving and loading changes no bit.
    rows /= np.where(errors > size * 2.0**-52, sums, 1.0)[:, np.newaxis]
    if rows.base is not None:
        rows.base.flags.writeable = False
    rows.flags.writeable = False
    return rows.reshape(shape), worst


def _absent(size: int) -> Probabilities:
    """The distribution of an outcome that is certainly absent."""
    row = np.zeros(size)
    row[-1] = 1
    return row


def _milder(rows: Probabilities) -> Probabilities:
    """For each outcome, the probability of all the milder outcomes, which come after it."""
    after = np.zeros_like(rows)
    after[..., :-1] = np.cumsum(rows[..., :0:-1], axis=-1)[..., ::-1]
    return after
