"""Tasks on a Dask cluster, through its `Client`. `hornbeam.parallel.tasks` imports this when it is needed."""

import contextlib
import functools
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker
from distributed.protocol.pickle import dumps

from hornbeam import __version__
from hornbeam.errors import HornbeamError, InputError
from hornbeam.parallel import plugins
from hornbeam.parallel.cancellation import Advance, supervised

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 60
_REPORT_SECONDS = 0.25
_MAX_CACHED = 2
_INSTALL = f"Install Hornbeam {__version__} on every worker."

cloudpickle.register_pickle_by_value(plugins)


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
            call = dumps(_Call(job, cached, advance is not None, task))
            return self.client.submit(pickle.loads, call, **{"pure": False, **self._submit_options})

        try:
            if advance is not None:
                self.client.subscribe_topic(job, lambda event: advance(event[1]))
            yield submit
        except KilledWorker:
            raise HornbeamError("Workers kept dying on one task. They may be short of memory.") from None
        except ImportError as error:  # A worker may have joined since the check.
            _check_workers(self.client)
            raise HornbeamError(f"A Dask worker cannot load the work: {error}. {_INSTALL}") from None
        except CancelledError:
            raise HornbeamError("The Dask scheduler went away or cancelled the work.") from None
        finally:
            self._clean_up(self.client.unsubscribe_topic, job)
            self._clean_up(self._release, job)

    def trim_cache(self, size: int) -> None:
        """Remove the oldest cached objects from the workers, until at most `size` are left."""
        while len(self._cache) > size:
            self._clean_up(self._release, self._cache.pop(next(iter(self._cache)))[1])

    def _broadcast(self, content: Any) -> str:
        """Send an object to every worker, and return the name of the plugin that holds it."""
        name, plugin = f"hornbeam-{uuid.uuid4().hex}", dumps(plugins.SharedData(dumps(content)))
        self.client.run_on_scheduler(plugins.hold, name, self.client.id, plugin)
        return name

    def _broadcast_once(self, content: Any) -> str:
        """Like `_broadcast`, unless the workers still hold this object."""
        name = self._cache.pop(id(content))[1] if id(content) in self._cache else self._broadcast(content)
        self._cache[id(content)] = content, name
        self.trim_cache(_MAX_CACHED)
        return name

    def _release(self, name: str) -> None:
        self.client.run_on_scheduler(plugins.release, name)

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
        _check_workers(client)
        cluster = Cluster(client, {}, caches=True)
        try:
            yield cluster
        finally:
            cluster.trim_cache(0)


def cluster_of(backend: Any) -> Cluster | None:
    """The cluster behind a joblib back end, if that is Dask's."""
    client = getattr(backend, "client", None)
    return Cluster(client, getattr(backend, "submit_kwargs", {})) if isinstance(client, Client) else None


def _check_workers(client: Client) -> None:
    """Refuse a cluster in which some worker lacks this version of Hornbeam."""
    for address, version in client.run(plugins.installed_version, on_error="ignore").items():
        if version != __version__:
            found = "lacks Hornbeam" if version is None else f"has Hornbeam {version}"
            raise HornbeamError(f"The Dask worker at {address} {found}. {_INSTALL}")


class _Call:
    """A task that runs when it is unpickled.

    Dask then sees only `pickle.loads` and bytes. It would search any other argument for keys, and a worker
    that lacks Hornbeam would die on receiving one of Hornbeam's functions.
    """

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_on_worker, self._arguments


def _run_on_worker(job: str, cached: str | None, reports: bool, task: Any) -> Any:
    worker = get_worker()
    plugin = worker.plugins.get(job)
    if plugin is None:
        raise CancelledError  # The job was abandoned, or its client was cut off, while this task was queued.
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
        if not plugin.stop.is_set():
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
