"""Threads that grow one tree together.

A node takes microseconds, too little to hand out through Python. So every thread runs the same kernel on its
own copy of the forest and of the random stream, with its own share of the rows and of the columns, and they
wait at spinning barriers. They exchange only integer sums, so the result does not depend on their number, nor
on their shares of the rows, which follow their cores' changing speeds.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.forest.samplers.trees import integer
from hornbeam.jit import Out1, bundle, helper, inlined
from hornbeam.jit.atomics import observe, pause, publish, yield_core

# Each thread has its own pair of cache lines among the counters. The others watch only the first line.
_SPACING = 16
_ARRIVED, _CANCELLED, _WAITING, _WAITED = 0, 1, 8, 9
_SPINS_BEFORE_YIELDING = 1000  # some 20 microseconds
_SPINS_PER_YIELD = 20
_STEP = 0.02  # the most by which one `rebalance` lowers a speed
_SLOWEST, _FASTEST = 0.5, 2.0


@bundle
class ThreadGroup(NamedTuple):
    rank: int
    size: int
    counters: Out1[np.int64]  # shared
    speeds: Out1[np.float64]  # (size,): this thread's copy of how many rows each can take, on any scale


def make_group(size: int) -> list[ThreadGroup]:
    counters = np.zeros(size * _SPACING, np.int64)
    return [ThreadGroup(rank, size, counters, np.ones(size)) for rank in range(size)]


@inlined
def share_columns(group: ThreadGroup, length: int) -> tuple[int, int]:
    """Where this thread's part of `range(length)` starts and ends."""
    return length * group.rank // group.size, length * (group.rank + 1) // group.size


@helper(optsize=True)
def share_rows(group: ThreadGroup, length: int) -> tuple[int, int]:
    """Where this thread's part of `range(length)` starts and ends, in proportion to the threads' speeds."""
    before = through = total = 0.0
    for rank in range(group.size):
        if rank == group.rank:
            before, through = total, total + group.speeds[rank]
        total += group.speeds[rank]
    return integer(before / total * length + 0.5), integer(through / total * length + 0.5)


@helper(optsize=True)
def rebalance(group: ThreadGroup) -> None:
    """Wait at a barrier, and move some rows to the threads that have waited longest since the last time."""
    counters, own, all_waits = group.counters, group.rank * _SPACING, 0
    counters[own + _WAITED], counters[own + _WAITING] = counters[own + _WAITING] + 1, 0
    barrier(group)
    for rank in range(group.size):
        all_waits += counters[rank * _SPACING + _WAITED]
    for rank in range(group.size):
        excess = counters[rank * _SPACING + _WAITED] * group.size / all_waits - 1
        speed = group.speeds[rank] * (1 + _STEP * excess)
        group.speeds[rank] = np.minimum(np.maximum(speed, _SLOWEST), _FASTEST)


def cancel(group: ThreadGroup) -> None:
    """Release the threads that are waiting at `entry_barrier`."""
    group.counters[_CANCELLED] = 1


@helper
def entry_barrier(group: ThreadGroup) -> bool:
    """Wait for all threads as a kernel's first step, and say whether they came. None can leave after it."""
    return _wait(group, True)


@helper
def barrier(group: ThreadGroup) -> None:
    """Wait until every thread is here, and see all that they have written."""
    if group.size > 1:
        _wait(group, False)


@helper(noinline=True)
def _wait(group: ThreadGroup, may_leave: bool) -> bool:
    counters, own = group.counters, group.rank * _SPACING
    count, spins = counters[own + _ARRIVED] + 1, 0
    publish(counters, own + _ARRIVED, count)
    for rank in range(group.size):
        while observe(counters, rank * _SPACING + _ARRIVED) < count:
            if spins < _SPINS_BEFORE_YIELDING:
                pause()
                spins += 1
            elif may_leave and observe(counters, _CANCELLED):
                return False
            else:
                yield_core()
                spins += _SPINS_PER_YIELD
    counters[own + _WAITING] += 0 if may_leave else spins
    return True
