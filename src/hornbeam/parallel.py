"""Threads and clusters: ordered results, a stop flag for Ctrl-C, and progress from workers."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from hornbeam.errors import InputError

Result = TypeVar("Result")
Advance = Callable[[float], None]


class _Stopped(BaseException):
    """Unwinds a task whose result nobody waits for any more."""


class _Supervision(NamedTuple):
    stops: tuple[threading.Event, ...] = ()  # one for each enclosing `map_tasks`
    advance: Advance | None = None


_supervision: ContextVar[_Supervision] = ContextVar("supervision", default=_Supervision())  # noqa: B039


def worker_count(n_jobs: int | None) -> int:
    """The number of workers that `n_jobs` means under joblib's rules."""
    import joblib

    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(joblib.effective_n_jobs(n_jobs))


def checkpoint(done: float = 0) -> None:
    """Long tasks call this about every 100 ms: it reports `done` more work, and ends an abandoned task."""
    stops, advance = _supervision.get()
    if any(stop.is_set() for stop in stops):
        raise _Stopped
    if done and advance is not None:
        advance(done)


def map_tasks(
    function: Callable[..., Result],
    tasks: Iterable[Any],
    *,
    shared: tuple[Any, ...] = (),
    n_jobs: int | None,
    advance: Advance | None = None,
) -> Iterator[Result]:
    """Yield `function(*shared, task)` for each task, in order. `advance` receives what tasks tell `checkpoint`."""
    workers, stop = worker_count(n_jobs), threading.Event()
    supervision = _Supervision((*_supervision.get().stops, stop), advance)

    def run(task: Any) -> Result:
        token = _supervision.set(supervision)
        try:
            checkpoint()
            return function(*shared, task)
        finally:
            _supervision.reset(token)

    return map(run, tasks) if workers == 1 else _on_threads(run, tasks, workers, stop)


def _on_threads(
    run: Callable[[Any], Result], tasks: Iterable[Any], workers: int, stop: threading.Event
) -> Iterator[Result]:
    pool, running = ThreadPoolExecutor(workers, "hornbeam"), deque[Future[Result]]()
    try:
        for task in tasks:
            running.append(pool.submit(run, task))
            if len(running) > 2 * workers:
                yield _await(running.popleft())
        while running:
            yield _await(running.popleft())
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _await(future: Future[Result]) -> Result:
    while not wait([future], timeout=0.1).done:
        checkpoint()
    return future.result()
