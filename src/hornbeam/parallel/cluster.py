"""Tasks on a Dask cluster, through joblib's back end. `hornbeam.parallel` imports this when it is needed.

Shared data travel as worker plugins. Scattered data would be lost with the worker that held them, but the
scheduler hands a plugin once to every worker, also to one that replaces a dead one.
"""

import contextlib
import functools
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any

import joblib
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.protocol.pickle import dumps
from joblib._dask import DaskDistributedBackend

from hornbeam.errors import HornbeamError, InputError

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 60
_REPORT_SECONDS = 0.25
_MAX_HELD = 2


class _Cargo(WorkerPlugin):
    """Data that a worker holds for as long as a job needs them. Taking them away stops the job's tasks."""

    def __init__(self, content: Any) -> None:
        self.name = f"hornbeam-{uuid.uuid4().hex}"
        self._pickled = dumps(content)  # Opened on the workers only: the scheduler need not load a model.

    def setup(self, worker: Any) -> None:
        self.stop = threading.Event()
        self._opening = threading.Lock()

    def teardown(self, worker: Any) -> None:
        self.stop.set()

    def open(self) -> Any:
        with self._opening:
            if self._pickled:
                self._content, self._pickled = pickle.loads(self._pickled), b""
        return self._content


class _Hold:
    """Keeps the latest large objects on the workers, so that a stream of calls sends each once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._held: dict[int, tuple[Any, str]] = {}  # by identity, which keeping the object keeps unique

    def ship(self, content: Any) -> str:
        name = self._held.pop(id(content))[1] if id(content) in self._held else _ship(self._client, content)
        self._held[id(content)] = content, name
        self._keep_latest(_MAX_HELD)
        return name

    def close(self) -> None:
        self._keep_latest(0)

    def _keep_latest(self, count: int) -> None:
        while len(self._held) > count:
            _unship(self._client, self._held.pop(next(iter(self._held)))[1])


_hold: ContextVar[_Hold | None] = ContextVar("hold", default=None)


class _Backend(DaskDistributedBackend):
    def effective_n_jobs(self, n_jobs: int) -> int:
        """Given 1, as when all workers but one have died, joblib would run the tasks in this process."""
        return max(2, sum(self.client.nthreads().values()))

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        """joblib would wait for ever on a task that the cluster fails, such as one that kills workers."""
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            raise out
        return super().retrieve_result_callback(out)


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}.") from None
    with (
        contextlib.closing(client),
        contextlib.closing(_Hold(client)) as hold,
        joblib.parallel_config(backend=DaskDistributedBackend(client=client)),
    ):
        token = _hold.set(hold)
        try:
            _wait_for_a_worker(client, address)
            yield
        finally:
            _hold.reset(token)


def map_on_cluster(
    backend: DaskDistributedBackend,
    supervised: Callable[..., Any],
    tasks: Iterable[Any],
    shared: tuple[Any, ...],
    advance: Callable[[float], None] | None,
) -> Generator[Any, None, None]:
    """Yield `supervised(stop flags, advance, *shared, task)` for each task, in order."""
    client, hold = backend.client, _hold.get()
    try:
        with contextlib.ExitStack() as stack:
            held = hold.ship(shared[0]) if hold and shared else None
            job = _ship(client, (supervised, shared[1:] if held else shared))
            stack.callback(_unship, client, job)
            if advance is not None:
                client.subscribe_topic(job, lambda event: advance(event[1]))
                stack.callback(_unless_lost, client, client.unsubscribe_topic, job)
            # A task given as an argument would be scattered, and so lost if its worker died.
            calls = (
                functools.partial(_run_on_worker, job, held, advance is not None, task) for task in tasks
            )
            ours = _Backend(client=client, **backend.submit_kwargs)
            run = joblib.Parallel(n_jobs=-1, backend=ours, return_as="generator")
            yield from run(joblib.delayed(call)() for call in calls)
    except KilledWorker:
        raise HornbeamError("Workers kept dying on one task. They may be short of memory.") from None
    except CancelledError:
        raise HornbeamError("The Dask scheduler went away or cancelled the work.") from None


def _wait_for_a_worker(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
    except TimeoutError:
        raise InputError(f"The Dask scheduler at {address!r} has no workers.") from None


def _ship(client: Client, content: Any) -> str:
    cargo = _Cargo(content)
    # A worker that dies just now fails the call, but the others have the plugin, as will its successor.
    with contextlib.suppress(OSError):
        client.register_plugin(cargo)
    return cargo.name


def _unship(client: Client, name: str) -> None:
    _unless_lost(client, client.unregister_worker_plugin, name)


def _unless_lost(client: Client, tidy: Callable[[str], Any], name: str) -> None:
    if client.status == "running":
        with contextlib.suppress(OSError, ValueError):
            tidy(name)


def _run_on_worker(job: str, held: str | None, reports: bool, task: Any) -> Any:
    worker = get_worker()
    cargo = worker.plugins.get(job)
    if cargo is None:
        return None  # The job was abandoned while this task was queued.
    supervised, shared = cargo.open()
    if held is not None:
        shared = (worker.plugins[held].open(), *shared)
    reporter = _Reporter(functools.partial(worker.log_event, job))
    try:
        with joblib.parallel_config(backend="threading", n_jobs=1):
            return supervised((cargo.stop,), reporter.advance if reports else None, *shared, task)
    except BaseException:
        if cargo.stop.is_set():
            return None
        raise
    finally:
        reporter.flush()


class _Reporter:
    """Gathers a task's progress into a few messages a second."""

    def __init__(self, send: Callable[[float], None]) -> None:
        self._send, self._unsent, self._last_sent = send, 0.0, time.monotonic()

    def advance(self, done: float) -> None:
        self._unsent += done
        if time.monotonic() - self._last_sent > _REPORT_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._unsent:
            self._send(self._unsent)
        self._unsent, self._last_sent = 0.0, time.monotonic()
