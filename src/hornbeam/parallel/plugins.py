"""What runs inside Dask's own processes.

This module travels by value and imports nothing of the package, so a scheduler or a worker that lacks
Hornbeam can still load it. A worker that cannot load a plugin dies as it joins the cluster.

Shared data are worker plugins. Scattered data would be lost with the worker that held them, but the scheduler
hands a plugin once to every worker, also to one that replaces a dead one.
"""

import asyncio
import contextlib
import importlib
import pickle
import threading
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin


class SharedData(WorkerPlugin):
    """Data that a worker holds for as long as a job needs them. Taking them away stops the job's tasks."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled  # Only a task unpickles it, so the scheduler loads no model.

    def setup(self, worker: Any) -> None:
        self.stop, self._loading = threading.Event(), threading.Lock()

    def teardown(self, worker: Any) -> None:
        self.stop.set()

    def load(self) -> Any:
        with self._loading:
            if self._pickled:
                self._content, self._pickled = pickle.loads(self._pickled), b""
        return self._content


class _Lease(SchedulerPlugin):
    """Takes a client's data off the cluster when that client leaves, even if it was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            self._releasing = asyncio.ensure_future(release(self.name, scheduler))


async def hold(name: str, client: str, plugin: bytes, dask_scheduler: Any) -> None:
    """On the scheduler, give a worker plugin to all workers, for as long as the client stays."""
    if client in dask_scheduler.clients:
        dask_scheduler.add_plugin(_Lease(name, client), name=name)
        # The call fails if a worker dies during it. The others have the plugin, and a new worker gets it.
        with contextlib.suppress(OSError):
            await dask_scheduler.register_worker_plugin(None, plugin, name, idempotent=False)


async def release(name: str, dask_scheduler: Any) -> None:
    """On the scheduler, undo `hold`."""
    with contextlib.suppress(OSError, ValueError):
        dask_scheduler.remove_plugin(name)
        await dask_scheduler.unregister_worker_plugin(None, name)
    with contextlib.suppress(AttributeError):  # Dask has no public way to forget a job's reports of progress.
        dask_scheduler._broker._topics.pop(name, None)


def installed_version() -> str | None:
    """The version of Hornbeam in this process, or None."""
    try:
        return str(importlib.import_module("hornbeam").__version__)
    except (ImportError, AttributeError):
        return None
