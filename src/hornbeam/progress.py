"""Progress bars. They appear only if standard error is a terminal and a caller has asked for them."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_QUIET_SECONDS = 1.0
_wanted: ContextVar[bool] = ContextVar("progress_wanted", default=False)


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    """Let the work inside this block show its progress."""
    token = _wanted.set(wanted or _wanted.get())
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def hiding_progress() -> Iterator[None]:
    """Keep the work inside this block from showing its progress."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which any thread may call. Work done within a second shows no bar."""
    if not (_wanted.get() and sys.stderr is not None and sys.stderr.isatty()):
        yield _ignore
        return
    bar = _LateBar(description, total)
    token = _wanted.set(False)  # Only the outermost piece of work draws.
    try:
        yield bar.advance
    finally:
        _wanted.reset(token)
        bar.close()


def _ignore(amount: float) -> None:
    pass


class _LateBar:
    """A bar that appears only once the work has taken `_QUIET_SECONDS`."""

    def __init__(self, description: str, total: float | None) -> None:
        self._description, self._total = description, total
        self._start, self._done = time.monotonic(), 0.0
        self._lock = threading.Lock()
        self._display: Any = None

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            if self._display is None and time.monotonic() - self._start > _QUIET_SECONDS:
                self._open()
            if self._display is not None:
                self._display.update(self._task, completed=self._done)

    def _open(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._task = self._display.add_task(self._description, total=self._total, completed=int(self._done))
        self._display.start()

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
