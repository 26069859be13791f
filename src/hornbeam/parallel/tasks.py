"""Mapping a function over tasks, on threads or a cluster, with the results in order."""

import contextlib
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from hornbeam.checks import job_count
from hornbeam.errors import require_extra
from hornbeam.parallel.cancellation import Advance, checkpoint, supervised, supervision

if TYPE_CHECKING:
    from hornbeam.parallel.cluster import Cluster

Value = TypeVar("Value")

_POLL_SECONDS = 0.1
_connected: ContextVar["Cluster | None"] = ContextVar("connected", default=None)


def worker_count(n_jobs: int | None) -> int:
    """The number of threads on this machine that `n_jobs` means under joblib's rules."""
    n_jobs = job_count(n_jobs)
    if n_jobs is None:
        # Until joblib is imported, nobody can have set a default with `parallel_config`.
        configured = _active_backend()[1] if "joblib" in sys.modules else None
        n_jobs = configured or 1
    if n_jobs > 0:
        return n_jobs
    import joblib

    # joblib's worker processes each get their share of the cores through this variable.
    cap = os.environ.get("NUMBA_NUM_THREADS", "")
    cores = min(joblib.cpu_count(), int(cap)) if cap.isdecimal() else joblib.cpu_count()
    return max(1, cores + 1 + n_jobs)


def map_tasks(
    function: Callable[..., Value],
    tasks: Iterable[Any],
    *,
    shared: tuple[Any, ...] = (),
    n_jobs: int | None,
    advance: Advance | None = None,
    ahead: int = 0,
) -> Generator[Value, None, None]:
    """Yield `function(*shared, task)` for each task, in order. Tasks' `checkpoint` calls `advance`.

    Tasks run on threads or, under `on_cluster` or joblib's Dask back end and unless `n_jobs` is 1, on the
    cluster. There each worker receives `shared` once, and `on_cluster` keeps its first item for later calls.

    Each thread runs only a few tasks ahead of the reader, so a stream of any length needs little memory. But
    one slow task can then leave the other threads idle. If results are small, `ahead` lets more tasks run.
    """
    if job_count(n_jobs) != 1 and supervision() is None and (cluster := _active_cluster()):
        return _on_workers(cluster, function, tasks, shared, advance, ahead)
    run = functools.partial(function, *shared)
    return map_on_threads(run, tasks, n_jobs=n_jobs, advance=advance, ahead=ahead)


def map_on_threads(
    function: Callable[[Any], Value],
    tasks: Iterable[Any],
    *,
    n_jobs: int | None,
    advance: Advance | None = None,
    ahead: int = 0,
) -> Generator[Value, None, None]:
    """Like `map_tasks`, but always in this process, so tasks may write into the caller's arrays."""
    workers, outer, stop = worker_count(n_jobs), supervision(), threading.Event()
    run = functools.partial(supervised, function, (*(outer.stops if outer else ()), stop), advance)
    return (run(task) for task in tasks) if workers == 1 else _on_threads(run, tasks, workers, ahead, stop)


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside the block, `map_tasks` uses the Dask scheduler at `address`. With None it stays here."""
    if address is None:
        yield
        return
    require_extra("dask", "distributed", purpose="Running on a cluster")
    from hornbeam.parallel.cluster import connect

    with connect(address) as cluster:
        token = _connected.set(cluster)
        try:
            yield
        finally:
            _connected.reset(token)


def _active_cluster() -> "Cluster | None":
    """The cluster of `on_cluster`, or else that of `joblib.parallel_config(backend="dask")`, or None."""
    if _connected.get() is None and "distributed" in sys.modules and "joblib" in sys.modules:
        from hornbeam.parallel.cluster import cluster_of

        return cluster_of(_active_backend()[0])
    return _connected.get()


def _active_backend() -> tuple[Any, int | None]:
    from joblib.parallel import get_active_backend

    return get_active_backend()


def _on_threads(
    run: Callable[[Any], Value], tasks: Iterable[Any], workers: int, ahead: int, stop: threading.Event
) -> Generator[Value, None, None]:
    pool = ThreadPoolExecutor(workers, "hornbeam")
    try:
        yield from _in_order(lambda task: pool.submit(run, task), tasks, 2 * workers + ahead)
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _on_workers(
    cluster: "Cluster",
    function: Callable[..., Value],
    tasks: Iterable[Any],
    shared: tuple[Any, ...],
    advance: Advance | None,
    ahead: int,
) -> Generator[Value, None, None]:
    n_threads = max(2, sum(cluster.client.nthreads().values()))  # Some workers may not have started yet.
    with cluster.job(function, shared, advance) as submit:
        yield from _in_order(submit, tasks, 2 * n_threads + ahead)


def _in_order(submit: Callable[[Any], Future[Value]], tasks: Iterable[Any], window: int) -> Iterator[Value]:
    """Yield the results in order, with at most `window` tasks unread. `submit` may return Dask's futures."""
    running = deque[Future[Value]]()
    for task in tasks:
        running.append(submit(task))
        if len(running) > window:
            yield _result_of(running.popleft())
    while running:
        yield _result_of(running.popleft())


def _result_of(future: Future[Value]) -> Value:
    """Wait for a result in short spells, since on Windows a lock does not wake for Ctrl-C."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)
        checkpoint()
    return future.result()
