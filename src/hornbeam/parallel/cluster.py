"""Tasks on a Dask cluster, through its `Client`. `hornbeam.parallel.tasks` imports this when it is needed.

Shared data travel as worker plugins. Scattered data would be lost with the worker that held them, but the
scheduler hands a plugin once to every worker, also to one that replaces a dead one.
"""

import contextlib
import functools
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.protocol.pickle import dumps

from hornbeam.errors import HornbeamError, InputError
from hornbeam.parallel.cancellation import Advance, supervised

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 60
_REPORT_SECONDS = 0.25
_MAX_CACHED = 2


class Cluster:
    """A Dask client. With `caches`, a job's first shared object stays on the workers for later jobs."""

    def __init__(self, client: Client, submit_options: Mapping[str, Any], *, caches: bool = False) -> None:
        self.client, self._submit_options, self._caches = client, submit_options, caches
        # Each object and its plugin's name, by the object's id. Holding the object keeps that id unique.
        self._cache: dict[int, tuple[Any, str]] = {}

    @contextlib.contextmanager
    def job(
        self, function: Callable[..., Any], shared: tuple[Any, ...], advance: Advance | None
    ) -> Iterator[Callable[[Any], Future]]:
        """Yield `submit(task)`, which runs `function(*shared, task)`. Leaving the block stops the tasks."""
        cached = self._broadcast_once(shared[0]) if self._caches and shared else None
        job = self._broadcast((function, shared[1:] if cached else shared))

        def submit(task: Any) -> Future:
            if self.client.status != "running":
                raise CancelledError
            # Dask would search a task given as an argument for keys and calls.
            call = functools.partial(_run_on_worker, job, cached, advance is not None, task)
            return self.client.submit(call, **{"pure": False, **self._submit_options})

        try:
            if advance is not None:
                self.client.subscribe_topic(job, lambda event: advance(event[1]))
            yield submit
        except KilledWorker:
            raise HornbeamError("Workers kept dying on one task. They may be short of memory.") from None
        except CancelledError:
            raise HornbeamError("The Dask scheduler went away or cancelled the work.") from None
        finally:
            self._clean_up(self.client.unsubscribe_topic, job)
            self._clean_up(self.client.unregister_worker_plugin, job)

    def trim_cache(self, size: int) -> None:
        """Remove the oldest cached objects from the workers, until at most `size` are left."""
        while len(self._cache) > size:
            self._clean_up(self.client.unregister_worker_plugin, self._cache.pop(next(iter(self._cache)))[1])

    def _broadcast(self, content: Any) -> str:
        """Send an object to every worker, and return the name of the plugin that holds it."""
        plugin = _SharedData(content)
        # The call fails if a worker dies during it. The others have the plugin, and a new worker gets it.
        with contextlib.suppress(OSError):
            self.client.register_plugin(plugin)
        return plugin.name

    def _broadcast_once(self, content: Any) -> str:
        """Like `_broadcast`, unless the workers still hold this object."""
        name = self._cache.pop(id(content))[1] if id(content) in self._cache else self._broadcast(content)
        self._cache[id(content)] = content, name
        self.trim_cache(_MAX_CACHED)
        return name

    def _clean_up(self, remove: Callable[[str], Any], name: str) -> None:
        if self.client.status == "running":
            with contextlib.suppress(OSError, ValueError):
                remove(name)


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler and wait for a worker. Leaving the block removes the cached objects."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}.") from None
    with contextlib.closing(client):
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from None
        cluster = Cluster(client, {}, caches=True)
        try:
            yield cluster
        finally:
            cluster.trim_cache(0)


def cluster_of(backend: Any) -> Cluster | None:
    """The cluster behind a joblib back end, if that is Dask's."""
    client = getattr(backend, "client", None)
    return Cluster(client, getattr(backend, "submit_kwargs", {})) if isinstance(client, Client) else None


class _SharedData(WorkerPlugin):
    """Data that a worker holds for as long as a job needs them. Taking them away stops the job's tasks."""

    def __init__(self, content: Any) -> None:
        self.name = f"hornbeam-{uuid.uuid4().hex}"
        self._pickled = dumps(content)  # Only workers unpickle it, so the scheduler loads no model.

    def setup(self, worker: Any) -> None:
        self.stop, self._loading = threading.Event(), threading.Lock()

    def teardown(self, worker: Any) -> None:
        self.stop.set()

    def load(self) -> Any:
        with self._loading:
            if self._pickled:
                self._content, self._pickled = pickle.loads(self._pickled), b""
        return self._content


def _run_on_worker(job: str, cached: str | None, reports: bool, task: Any) -> Any:
    worker = get_worker()
    plugin = worker.plugins.get(job)
    if plugin is None:
        return None  # The job was abandoned while this task was queued.
    function, shared = plugin.load()
    if cached is not None:
        shared = (worker.plugins[cached].load(), *shared)
    reporter = _Reporter(functools.partial(worker.log_event, job))
    try:
        return supervised(function, (plugin.stop,), reporter.advance if reports else None, *shared, task)
    except BaseException:
        if plugin.stop.is_set():
            return None
        raise
    finally:
        reporter.flush()


class _Reporter:
    """Batches a task's progress into a few messages a second."""

    def __init__(self, send: Advance) -> None:
        self._send, self._unsent, self._last_sent = send, 0.0, time.monotonic()

    def advance(self, done: float) -> None:
        self._unsent += done
        if time.monotonic() - self._last_sent > _REPORT_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._unsent:
            self._send(self._unsent)
        self._unsent, self._last_sent = 0.0, time.monotonic()
