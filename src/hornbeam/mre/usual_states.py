"""Which states of a variable are usual, where nobody has marked its faults.

The prior alone misleads where faults are common: the top event of a large fault tree can hold in most cases.
So a state is normal if its name says so, or if it is what the variable does while its causes are normal.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.inference.cache import cache_of
from hornbeam.jit.simd import Floats
from hornbeam.mre.single_states import Mask
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import Node, NoisyMax
from hornbeam.network.state_names import ABSENCE_WORDS, NORMAL_WORDS, declared_faults, named_as
from hornbeam.search.scorer import TIE

CLEAR_MAJORITY = 2 / 3  # A smaller majority does not outweigh a name such as `absent`.


def guessed_normal_states(network: Network, variable: int) -> Mask:
    """The states that marks, names or the tables show to be normal. There may be none."""
    return _guesses(network).normal[variable]


def unusual_states(network: Network, variable: int, prior: Floats) -> Mask:
    """The states that neither are normal nor hold in most cases.

    Where no state is either, the variable is a choice, as among diseases, and each state is worth reporting.
    """
    is_normal = guessed_normal_states(network, variable)
    is_usual = is_normal | (prior > 0.5 + TIE)
    # The only alternative to a normal state is not usual, however common.
    return ~(is_normal if is_usual.all() and is_normal.any() else is_usual)


def has_no_clear_normal_state(network: Network, variable: int) -> bool:
    """Whether a variable's normal state is too doubtful a guess to keep out of an answer about it."""
    return variable in _guesses(network).doubtful


class _Guesses(NamedTuple):
    normal: dict[int, Mask]
    doubtful: set[int]


def _guesses(network: Network) -> _Guesses:
    return cache_of(network).get("normal states", lambda: _guess_normal_states(network))


def _guess_normal_states(network: Network) -> _Guesses:
    """Each variable's normal states, found from the roots down, with its parents taken as independent."""
    arrays, guesses = arrays_of(network), _Guesses({}, set())
    without_faults: dict[int, Floats] = {}
    names = cache_of(network).plans.get("named states", lambda: list(map(_named_states, network.nodes)))
    for variable in arrays.order:
        of_parents = [without_faults[parent] for parent in arrays.parents[variable]]
        chances, (normal, absent) = _distribution(network.nodes[variable], of_parents), names[variable]
        if normal is None:
            normal = chances > CLEAR_MAJORITY + TIE
            if not normal.any():
                normal = absent
                # An absence that is not the likeliest state may be the fault, as in `power=no`. And the
                # likeliest of several unnamed states may be only the commonest disease.
                is_outnumbered = absent.any() and chances[absent].max() < chances.max() - TIE
                if is_outnumbered or (len(chances) > 2 and not absent.any()):
                    guesses.doubtful.add(variable)
        guesses.normal[variable] = normal
        # With TIE added, a normal state of probability 0 still gives the children a distribution.
        kept = (chances + TIE) * normal if normal.any() else chances
        without_faults[variable] = kept / kept.sum()
    return guesses


def _named_states(node: Node) -> tuple[Mask | None, Mask]:
    """The states that marks or names settle as normal, if they do, and those that are named as absent."""
    declared, absent = declared_faults(node), named_as(node, ABSENCE_WORDS)
    if declared is not None:
        return ~declared, absent
    normal = named_as(node, NORMAL_WORDS)
    return (normal if normal.any() else None), absent


def _distribution(node: Node, of_parents: list[Floats]) -> Floats:
    """The distribution of a variable whose parents are independent."""
    table = node.table
    if isinstance(table, NoisyMax):
        links = [chances @ effect for chances, effect in zip(of_parents, table.effects, strict=True)]
        links += [] if table.leak is None else [table.leak]
        at_most = np.cumsum(np.fliplr(links), axis=1).prod(axis=0)  # by rising severity
        return np.diff(at_most, prepend=0)[::-1]
    for chances in of_parents:
        table = chances @ table.reshape(len(chances), -1)
    return table
