"""Running a `ThreadGroup`, on as many threads as the machine really has cores for.

Threads that synchronise every few microseconds crawl if one of them must share its core: each barrier then
waits for the system's scheduler. A group's size never changes its result. So the pool watches how much of the
time its threads ran, halves itself when they were kept waiting, and tries again later.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hornbeam.forest.samplers.thread_group import ThreadGroup, cancel, make_group

_WATCHED_SECONDS = 0.05  # a few ticks of the coarsest thread clock
_MIN_SHARE_RUN = 0.7
_FIRST_REST, _LONGEST_REST = 0.1, 10.0  # seconds
_FIRST_PACE = 1 / 16


class ThreadPool:
    """The calling thread and its helpers. `pace` is the share of a full job that is safe to give it."""

    def __init__(self, max_size: int) -> None:
        self.size = self.max_size = max_size
        self.pace = _FIRST_PACE if max_size > 1 else 1.0
        # New threads tend to start on the caller's core, so these last as long as the pool.
        self._helpers = ThreadPoolExecutor(max(1, max_size - 1), "hornbeam")
        self._group = make_group(max_size)
        self._watched = self._ran = self._rests_until = 0.0
        self._rest = _FIRST_REST

    def resize(self) -> int:
        """Form the group for the next job, and return its size."""
        if len(self._group) != self.size:
            self._group = make_group(self.size)
        return self.size

    def run(self, job: Callable[[ThreadGroup], None]) -> None:
        """Run `job` on all of the group's threads at once. Its kernel must start with `entry_barrier`."""
        group, start = self._group, time.perf_counter()
        try:
            helping = [self._helpers.submit(_run_timed, job, member) for member in group[1:]]
            ran = [_run_timed(job, group[0]), *(helper.result() for helper in helping)]
        except BaseException:
            cancel(group[0])  # After Ctrl-C, helpers may be waiting for a caller that will never come.
            raise
        self._adapt(time.perf_counter() - start, min(ran))

    def _adapt(self, seconds: float, min_run: float) -> None:
        now = time.perf_counter()
        self.pace = min(1.0, 2 * self.pace)
        self._watched, self._ran = self._watched + seconds, self._ran + min_run
        if self._watched < _WATCHED_SECONDS:
            return
        if self.size > 1 and self._ran < _MIN_SHARE_RUN * self._watched:
            self.size //= 2
            self._rests_until, self._rest = now + self._rest, min(2 * self._rest, _LONGEST_REST)
        elif self.size == self.max_size:
            self._rest = _FIRST_REST
        elif now >= self._rests_until:
            self.size, self.pace = min(2 * self.size, self.max_size), _FIRST_PACE
        self._watched = self._ran = 0.0


def _run_timed(job: Callable[[ThreadGroup], None], member: ThreadGroup) -> float:
    """Run a thread's part of a job, and return the seconds for which the thread had a core."""
    start = time.thread_time()
    try:
        job(member)
    except BaseException:
        cancel(member)
        raise
    return time.thread_time() - start
