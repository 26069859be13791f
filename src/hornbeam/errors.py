"""Refusals and warnings."""

import contextlib
import difflib
import os
import warnings
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from hornbeam.display import first_few

_MAX_NAMES_LISTED = 8
_MAX_NAME_LENGTH = 60


class HornbeamError(Exception):
    """The base of every refusal. Its message names the file, the place and the cause.

    A refusal of bad input is also a `ValueError`, and one for a missing extra is also an `ImportError`.

    Example:
        >>> import hornbeam as hb
        >>> try:
        ...     hb.explain(hb.examples.network("asia"), {"xray": "yse"})
        ... except hb.HornbeamError as error:
        ...     print(error)
        There is no state 'yse' in 'xray'. Did you mean 'yes'?
    """


class InputError(HornbeamError, ValueError):
    """An argument, a file or its content cannot be used."""


class LimitError(InputError):
    """The input passes a stated limit on size or memory."""


class ImpossibleError(InputError):
    """The evidence has no probability."""

    # Observed variables that are impossible together, but possible once any one of them is left out.
    conflict: tuple[str, ...] = ()


class MissingExtraError(HornbeamError, ImportError):
    """An optional dependency is not installed."""


class HornbeamWarning(UserWarning):
    """A warning that something was assumed or changed, such as a file's encoding.

    Example:
        >>> import warnings
        >>> import hornbeam as hb
        >>> with warnings.catch_warnings(action="ignore", category=hb.HornbeamWarning):
        ...     coin = hb.Network([hb.Node("coin", ["heads", "tails"], [0.5, 0.499])])
    """


def warn(message: str) -> None:
    """Issue a `HornbeamWarning` that points at the first caller outside this package."""
    import inspect

    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HornbeamWarning, stacklevel=level)


@contextlib.contextmanager
def errors_at(place: str | None) -> Iterator[None]:
    """Begin any refusal of input with a place, such as a file's name, if there is one."""
    try:
        yield
    except InputError as error:
        if place is None:
            raise
        raise type(error)(f"{place}: {error}") from None


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = [str(candidate) for candidate in known]
    if not names:
        return "There are none to choose from."
    by_folded: dict[str, list[str]] = {}
    for candidate in names:
        by_folded.setdefault(candidate.casefold(), []).append(candidate)
    folded = str(name).casefold().strip()[:200]
    matches = [folded] if folded in by_folded else difflib.get_close_matches(folded, by_folded, n=3)
    if matches:
        return f"Did you mean {' or '.join(repr(near) for match in matches for near in by_folded[match])}?"
    cut = [name if len(name) <= _MAX_NAME_LENGTH else name[:_MAX_NAME_LENGTH] + "..." for name in names]
    return f"Choose from {first_few(list(map(repr, cut)), _MAX_NAMES_LISTED)}."


def require_extra(extra: str, *modules: str, purpose: str) -> None:
    """Refuse unless an optional extra's modules are installed. The message says how to install them."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}, which is not installed. "
                f'In a clone of Hornbeam, run: pip install ".[{extra}]"'
            )
