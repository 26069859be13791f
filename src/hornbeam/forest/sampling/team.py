"""Threads that grow one tree together.

A node takes microseconds, too little to hand out through Python. So every thread runs the same kernel on its
own copy of the forest and of the random stream, with its own share of the rows and of the columns, and they
meet at spinning barriers. They exchange only integer sums and whole columns' scores, so the result does not
depend on their number.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from hornbeam.forest.sampling.lanes import Call, inlined, native
from hornbeam.jit import kernel

_SPACING = 16  # Each thread's counter has its own pair of cache lines.
_SPINS_BEFORE_YIELDING = 20_000
_COUNTER = ir.IntType(64)


class Team(NamedTuple):
    rank: int
    size: int
    arrivals: np.ndarray  # int64, shared: how many barriers each thread has reached


def form_team(size: int) -> list[Team]:
    arrivals = np.zeros(size * _SPACING, np.int64)
    return [Team(rank, size, arrivals) for rank in range(size)]


@inlined
def share(team: Team, length: int) -> tuple[int, int]:
    """Where this thread's part of `range(length)` starts and ends."""
    return length * team.rank // team.size, length * (team.rank + 1) // team.size


@kernel(_nrt=False, no_cpython_wrapper=True)
def meet(team: Team) -> None:
    """Wait until every thread is here, and see all that they have written."""
    if team.size == 1:
        return
    count = team.arrivals[team.rank * _SPACING] + 1
    _publish(team.arrivals, team.rank * _SPACING, count)
    for rank in range(team.size):
        spins = 0
        while _observe(team.arrivals, rank * _SPACING) < count:
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                _yield_core()


def _emit_publish(call: Call) -> None:
    call.builder.store_atomic(call.scalar(2), call.pointer(0, call.scalar(1), _COUNTER), "release", 8)


def _emit_observe(call: Call) -> Any:
    return call.builder.load_atomic(call.pointer(0, call.scalar(1), _COUNTER), "acquire", 8)


def _emit_yield(call: Call) -> None:
    call.external("SwitchToThread" if sys.platform == "win32" else "sched_yield", ir.IntType(32))


@native(types.none, _emit_publish)
def _publish(counters: np.ndarray, index: int, count: int) -> None:
    counters[index] = count


@native(types.int64, _emit_observe)
def _observe(counters: np.ndarray, index: int) -> int:
    return counters[index]


@native(types.none, _emit_yield)
def _yield_core() -> None:
    time.sleep(0)
