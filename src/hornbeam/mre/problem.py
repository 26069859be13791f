"""One case to explain: its two circuits, and the masses that every Bayes factor is made of.

With p = P(x) and q = P(x | e), the generalized Bayes factor is q (1 - p) / (p (1 - q)). Both can come so
near to 1 that subtraction would leave only noise, so a complement is a sum of masses in its own right.
"""

import math
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.inference.arithmetic import Underflow
from hornbeam.inference.cache import cache_of
from hornbeam.inference.case import Case
from hornbeam.inference.circuits.compiler import compile_circuits
from hornbeam.inference.conflicts import impossible_evidence
from hornbeam.inference.items import Items
from hornbeam.jit.simd import NARROW
from hornbeam.mre.neighbourhood import Neighbourhood, fill_neighbourhood
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.search.scorer import Entry

# Kernels return after this much work, about 40 ms, so that Ctrl-C and time limits act at once.
WORK_PER_SLICE = 20_000_000
_BYTES_PER_SUCCESSOR = 64


class Problem:
    """A case's circuits over the targets' items, and `root`, the neighbourhood of the empty explanation."""

    def __init__(self, case: Case, items: Items, logs: bool) -> None:
        self.items, self.logs = items, logs
        # The most entries whose successors fit the memory limit.
        self.max_beam_width = max(NARROW, case.memory_limit / (_BYTES_PER_SUCCESSOR * max(len(items), 1)))
        self.cache = cache_of(case.network)
        self.prior, self.posterior = compile_circuits(case, items.variables, logs, with_prior=True)
        self.programs = self.prior.program, self.posterior.program
        self.log_totals = np.array([math.nan, math.nan])
        self.root = self.neighbourhood(())
        # This is ln P(e) on the posterior circuit's scale, where no likelihood is above 1.
        self.log_scaled_evidence: float = self.log_totals.item(1)
        if self.log_scaled_evidence == -math.inf:
            raise impossible_evidence(case)

    def work_for(self, n_entries: int) -> float:
        """The work of scoring the neighbours of so many entries, in the units of a `Budget`."""
        return self.prior.work_for(n_entries) + self.posterior.work_for(n_entries)

    def neighbourhood(self, entry: Entry) -> Neighbourhood:
        """Score all the explanations that are one move away from an entry."""
        items, found = self.items, self.empty_neighbourhood(1)
        chosen = self.chosen(entry)
        if not fill_neighbourhood(self.programs, items.firsts, items.groups, chosen, self.log_totals, found):
            raise Underflow
        return found

    def empty_neighbourhood(self, n_entries: int) -> Neighbourhood:
        logs = np.empty((4, 2, n_entries, len(self.items)))
        return Neighbourhood(logs[0], logs[1], logs[2], logs[3, 0], logs[3, 1])

    def chosen(self, entry: Entry) -> NDArray[np.int32]:
        """An entry as one row, which has each target's item, or -1."""
        chosen = np.full((1, len(self.items.variables)), -1, np.int32)
        for item in entry:
            chosen[0, self.items.groups[item]] = item
        return chosen


@dataclass
class Budget:
    """The work and time that a search has left. Work, unlike time, stops it at the same place on every run.

    A unit of work is a multiply-add on one narrow vector, or whatever takes as long.
    """

    work: float = math.inf
    deadline: float = math.inf  # by `time.monotonic`
    refused: bool = False

    def grant(self, work: float) -> bool:
        """Take some work from the budget, unless it has run out."""
        checkpoint()
        self.refused = self.work <= 0 or time.monotonic() >= self.deadline
        self.work -= work
        return not self.refused
