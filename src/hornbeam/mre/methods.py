"""The search methods that `explain` offers, as checked settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hornbeam.checks import is_real, optional_seconds, real_number, whole_number
from hornbeam.errors import InputError

_THRESHOLD = 1 + 1e-8


@dataclass(frozen=True, kw_only=True)
class HierarchicalBeam:
    """Zhu and Yuan's hierarchical beam search, as the `method` of `explain`. It attempts no proof.

    Args:
        width: The most explanations of each size to keep.
        successors: The most extensions to keep of any one explanation.
        pruning: The criteria that refuse to add a state y to an explanation x: 1, if that lowers the
            factor; 2, if y's Bayes factor given x is below `threshold`; 3, if y alone scores as high.
        threshold: The least conditional Bayes factor that passes criterion 2.

    Example:
        >>> import hornbeam as hb
        >>> circuit = hb.examples.network("circuit")
        >>> print(hb.explain(circuit, {"Output": "current"}, method=hb.HierarchicalBeam(width=20)).best)
        B=defective, C=defective
    """

    width: int = 160
    successors: int = 2
    pruning: tuple[int, ...] = (1, 2, 3)
    threshold: float = _THRESHOLD

    def __post_init__(self) -> None:
        _check_beam(self)
        _set(self, "successors", whole_number("successors", self.successors, least=1))


@dataclass(frozen=True, kw_only=True)
class Beam:
    """Plain beam search, as the `method` of `explain`. It attempts no proof.

    Args:
        width: The most explanations of each size to keep.
        pruning: The criteria that refuse to add a state y to an explanation x: 1, if that lowers the
            factor; 2, if y's Bayes factor given x is below `threshold`; 3, if y alone scores as high.
        threshold: The least conditional Bayes factor that passes criterion 2.

    Example:
        >>> import hornbeam as hb
        >>> circuit = hb.examples.network("circuit")
        >>> print(hb.explain(circuit, {"Output": "current"}, method=hb.Beam(width=20)).best)
        B=defective, C=defective
    """

    width: int = 160
    pruning: tuple[int, ...] = ()
    threshold: float = _THRESHOLD

    def __post_init__(self) -> None:
        _check_beam(self)


@dataclass(frozen=True)
class Forward:
    """Hill climbing from each target's best state, as the `method` of `explain`. It attempts no proof.

    Example:
        >>> import hornbeam as hb
        >>> circuit = hb.examples.network("circuit")
        >>> print(hb.explain(circuit, {"Output": "current"}, method=hb.Forward()).best)
        B=defective, C=defective
    """


@dataclass(frozen=True, kw_only=True)
class Tabu:
    """Tabu search from the empty explanation, as the `method` of `explain`. It attempts no proof.

    Args:
        steps: The most moves.
        patience: The most moves in a row without a new best.

    Example:
        >>> import hornbeam as hb
        >>> circuit = hb.examples.network("circuit")
        >>> print(hb.explain(circuit, {"Output": "current"}, method=hb.Tabu(steps=50)).best)
        B=defective, C=defective
    """

    steps: int = 400
    patience: int = 20

    def __post_init__(self) -> None:
        _set(self, "steps", whole_number("steps", self.steps, least=1))
        _set(self, "patience", whole_number("patience", self.patience, least=1))


@dataclass(frozen=True, kw_only=True)
class Exact:
    """Branch and bound until the best explanation is proven, as the `method` of `explain`.

    Args:
        time_limit: Stop after about this many seconds. The result's `optimal` says whether the proof ended.

    Example:
        >>> import hornbeam as hb
        >>> circuit = hb.examples.network("circuit")
        >>> hb.explain(circuit, {"Output": "current"}, method=hb.Exact(time_limit=60)).optimal
        True
    """

    time_limit: float | None = None

    def __post_init__(self) -> None:
        optional_seconds("time_limit", self.time_limit)


Method = HierarchicalBeam | Beam | Forward | Tabu | Exact


def _check_beam(method: HierarchicalBeam | Beam) -> None:
    _set(method, "width", whole_number("width", method.width, least=1))
    criteria = list(method.pruning) if isinstance(method.pruning, Iterable) else None
    if criteria is None or not all(is_real(criterion) and criterion in (1, 2, 3) for criterion in criteria):
        raise InputError(f"pruning must list some of the criteria 1, 2 and 3, not {method.pruning!r}.")
    _set(method, "pruning", tuple(criterion for criterion in (1, 2, 3) if criterion in criteria))
    real_number("threshold", method.threshold, low=0)


def _set(method: Method, name: str, value: Any) -> None:
    """Store a checked value in a frozen method."""
    object.__setattr__(method, name, value)
