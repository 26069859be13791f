"""Shorthand for a table: noisy-OR, and the gates of a fault tree. `Network` writes each one out."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from hornbeam.checks import real_number, whole_number
from hornbeam.errors import InputError, LimitError, suggest
from hornbeam.network.nodes import Node, NoisyMax, Probabilities, check_table_size
from hornbeam.network.state_names import ABSENCE_WORDS, NORMAL_WORDS, declared_faults, named_as
from hornbeam.network.support import Mask

_INACTIVE_WORDS = NORMAL_WORDS | ABSENCE_WORDS | {"n", "f", "0", "off", "inactive", "up", "runs", "running"}


@dataclass(frozen=True, eq=False)
class NoisyOr:
    """A table in which each active parent can make the variable active, independently of the others.

    A variable's active states are its `faults`; or else all but its `default`; or else all but the one that
    is named like "no", "false", "off" or "ok". Any other variable must be named in `active`.

    Args:
        strengths: For each parent, the probability that it has the effect by itself: `{parent: p}`, which
            also gives the node its parents, or a list in the order of the parents. In place of p,
            `{state: p}` names the parent's active states.
        leak: The probability of the effect with no parent active.
        active: `{name: its active state or states}`, for any parent or the variable itself.

    Example:
        >>> import hornbeam as hb
        >>> battery = hb.Node("battery", ["ok", "flat"], [0.9, 0.1])
        >>> tank = hb.Node("tank", ["ok", "empty"], [0.9, 0.1])
        >>> engine = hb.Node("engine", ["dead", "runs"], hb.NoisyOr({"battery": 0.9, "tank": 0.5}))
        >>> car = hb.Network([battery, tank, engine])
        >>> round(hb.posteriors(car, {"battery": "flat", "tank": "empty"})["engine"]["dead"], 2)
        0.95
    """

    strengths: Mapping[str, Any] | Sequence[Any]
    _: KW_ONLY
    leak: float = 0.0
    active: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Gate:
    """A table in which the variable is active exactly when enough of its parents are.

    The active states are found as for `NoisyOr`.

    Args:
        needs: "and" for all the parents, "or" for any, or a number k for at least k of them.
        active: `{name: its active state or states}`, for any parent or the variable itself.

    Example:
        >>> import hornbeam as hb
        >>> pumps = [hb.Node(name, ["failed", "ok"], [0.1, 0.9]) for name in "ABC"]
        >>> plant = hb.Network([*pumps, hb.Node("flow", ["lost", "ok"], hb.Gate(2), parents=pumps)])
        >>> round(hb.posteriors(plant)["flow"]["lost"], 3)
        0.028
    """

    needs: Literal["and", "or"] | int
    _: KW_ONLY
    active: Mapping[str, Any] | None = None


def with_implied_parents(node: Node) -> Node:
    """The node with the parents that its noisy-OR names, if it lists none itself."""
    if isinstance(node.table, NoisyOr) and isinstance(node.table.strengths, Mapping) and node.parents == ():
        return replace(node, parents=list(node.table.strengths))
    return node


def with_shorthand_expanded(node: Node, parents: Sequence[Node]) -> Node:
    """The node with a noisy-MAX or a full table in place of any shorthand."""
    shorthand = node.table
    if not isinstance(shorthand, NoisyOr | Gate):
        return node
    kind = type(shorthand).__name__
    if len(node.states) != 2 or not parents:
        raise InputError(f"a {kind} needs a variable of two states, and at least one parent.")
    named, names = shorthand.active or {}, [each.name for each in (*parents, node)]
    if not isinstance(named, Mapping):
        raise InputError(f"`active` must map variables to their active states, not be {named!r}.")
    for name in named:
        if name not in names:
            raise InputError(f"`active` names {name!r}, which is not in its {kind}. {suggest(name, names)}")
    own = _active_states(node, named)
    if own.sum() != 1:
        raise InputError(f"a {kind} needs one active and one inactive state.")

    if isinstance(shorthand, NoisyOr):
        leak = real_number("its leak", shorthand.leak, low=0, high=1, closed="low high")
        strengths = _in_order(shorthand.strengths, names[:-1])
        chances = [_chances(*pair, named) for pair in zip(parents, strengths, strict=True)]
        table = _noisy_or(chances, leak, is_active_first=own[0])
        return replace(
            node, table=table, noisy_or=() if own[0] else (*np.concatenate(chances).tolist(), leak)
        )
    masks = [_active_states(parent, named) for parent in parents]
    needed = _n_needed(shorthand.needs, len(parents))
    if needed == 1:
        return replace(
            node, table=_noisy_or([mask.astype(np.float64) for mask in masks], 0.0, is_active_first=own[0])
        )
    check_table_size([*map(len, masks), 2])
    n_active = functools.reduce(np.add.outer, [mask.astype(np.int8) for mask in masks])
    return replace(node, table=(n_active >= needed)[..., np.newaxis] == own)


def reversed_noisy_or(node: Node) -> NoisyMax | None:
    """The noisy-OR that a checked node's full table came from, with its states the other way round."""
    if not len(node.noisy_or) or isinstance(node.table, NoisyMax):
        return None
    (*sizes, size), numbers = node.table.shape, np.asarray(node.noisy_or, np.float64)
    if size != 2 or numbers.shape != (sum(sizes) + 1,) or not ((numbers >= 0) & (numbers <= 1)).all():
        return None
    *effects, leak = np.split(np.column_stack([numbers, 1 - numbers]), list(accumulate(sizes)))
    noisy = NoisyMax(effects, leak=leak[0])
    return noisy if np.allclose(noisy.to_table()[..., ::-1], node.table, rtol=1e-12, atol=0) else None


def _active_states(node: Node, named: Mapping[str, Any]) -> Mask:
    if node.name in named:
        chosen = named[node.name]
        states = chosen if isinstance(chosen, list | tuple | set | frozenset) else [chosen]
        return np.isin(range(len(node.states)), [_position(node, state) for state in states])
    if (declared := declared_faults(node)) is not None:
        return declared
    is_inactive = named_as(node, _INACTIVE_WORDS)
    if is_inactive.sum() == 1:
        return ~is_inactive
    raise InputError(
        f"nothing says which states of {node.name!r} are active. Name them, as in "
        f"active={ {node.name: node.states[0]} }, or mark its faults."
    )


def _position(node: Node, state: object) -> int:
    if str(state) not in node.states:
        raise InputError(f"{node.name!r} has no state {state!r}. {suggest(state, node.states)}")
    return node.states.index(str(state))


def _n_needed(needs: Any, n_parents: int) -> int:
    if not isinstance(needs, str):
        return whole_number("the number of parents that its Gate needs", needs, least=1, most=n_parents)
    if needs.lower() not in ("and", "or"):
        raise InputError(f"a Gate needs 'and', 'or' or a number of parents, not {needs!r}.")
    return n_parents if needs.lower() == "and" else 1


def _in_order(strengths: Any, parents: Sequence[str]) -> list[Any]:
    """The strength of each parent."""
    if isinstance(strengths, Mapping):
        by_name = {key.name if isinstance(key, Node) else str(key): each for key, each in strengths.items()}
        if set(by_name) == set(parents):
            return [by_name[parent] for parent in parents]
    elif isinstance(strengths, list | tuple | np.ndarray) and len(strengths) == len(parents):
        return list(strengths)
    raise InputError(f"its NoisyOr needs one strength for each of its parents: {', '.join(parents)}.")


def _chances(parent: Node, strength: Any, named: Mapping[str, Any]) -> Probabilities:
    """For each state of a parent, the probability that it has the effect by itself."""

    def checked(value: Any) -> float:
        return real_number(f"the strength of {parent.name!r}", value, low=0, high=1, closed="low high")

    if not isinstance(strength, Mapping):
        return np.where(_active_states(parent, named), checked(strength), 0.0)
    chances = np.zeros(len(parent.states))
    for state, value in strength.items():
        chances[_position(parent, state)] = checked(value)
    return chances


def _noisy_or(
    chances: Sequence[Probabilities], leak: float, *, is_active_first: bool
) -> NoisyMax | Probabilities:
    """A noisy-MAX has its absent state last, so the other order of the states takes a full table."""
    noisy = NoisyMax([np.column_stack([each, 1 - each]) for each in chances], leak=[leak, 1 - leak])
    try:
        return noisy if is_active_first else noisy.to_table()[..., ::-1]
    except LimitError as error:
        raise LimitError(f"{error} List its active state first, and no full table is needed.") from None
