"""Cooperative cancellation of running tasks, and their reports of progress.

Kernel modules import this one, so it imports nothing else of the package.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Advance = Callable[[float], None]


class _Cancelled(BaseException):
    """Unwinds a task whose result nobody waits for any more."""


class Supervision(NamedTuple):
    """How a running task is told to stop, and where it reports its progress."""

    stops: tuple[threading.Event, ...]  # one for each enclosing call of `map_tasks`
    advance: Advance | None


_supervision: ContextVar[Supervision | None] = ContextVar("supervision", default=None)


def supervision() -> Supervision | None:
    """The stop flags and the progress callback of the task that is running, if any."""
    return _supervision.get()


def checkpoint(done: float = 0) -> None:
    """Report `done` more work, and end the task if it is abandoned. Long tasks call this every 100 ms."""
    current = _supervision.get()
    if current is None:
        return
    if any(stop.is_set() for stop in current.stops):
        raise _Cancelled
    if done and current.advance is not None:
        current.advance(done)


def supervised(
    function: Callable[..., Result],
    stops: tuple[threading.Event, ...],
    advance: Advance | None,
    *arguments: Any,
) -> Result:
    """Call a task's function, whose `checkpoint` then heeds `stops` and reports to `advance`."""
    token = _supervision.set(Supervision(stops, advance))
    try:
        checkpoint()
        return function(*arguments)
    finally:
        _supervision.reset(token)
