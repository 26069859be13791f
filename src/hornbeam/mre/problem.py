"""One case to explain: its two circuits, and the masses that every Bayes factor is made of.

With p = P(x) and q = P(x | e), the generalized Bayes factor is q (1 - p) / (p (1 - q)). Both can come so
near to 1 that subtraction would leave only noise, so a complement is a sum of masses in its own right.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.mre.conflict import impossible_evidence
from hornbeam.mre.items import Items
from hornbeam.network.circuit.circuit import check_memory, compiler_of
from hornbeam.network.circuit.lanes import Floats
from hornbeam.network.evidence import Likelihoods
from hornbeam.network.model import Network
from hornbeam.parallel import checkpoint
from hornbeam.search.scorer import Entry

# Subtracting a probability up to this from 1 costs at most two digits.
_LOG_SAFE_TO_SUBTRACT = np.log(0.99)


class Odds(NamedTuple):
    """The logs of the probabilities of events and of their complements: [0] prior, [1] posterior."""

    holds: Floats
    fails: Floats

    def log_bayes_factors(self) -> Floats:
        """`-inf` where an event is impossible, or certain without the evidence: it explains nothing."""
        with np.errstate(invalid="ignore"):
            factors = (self.holds[1] - self.holds[0]) + (self.fails[0] - self.fails[1])
        return np.where(np.isnan(factors), -np.inf, factors)


class Surroundings(NamedTuple):
    """The events near each entry x. Write x - Y for x without any state of the target Y."""

    without: Odds  # (2, entries, targets): x - Y
    put: Odds  # (2, entries, items): x - Y with the state y
    given: Odds  # (2, entries, items): x - Y with y, and x - Y with another state of Y


class Problem:
    def __init__(
        self,
        network: Network,
        likelihoods: Likelihoods,
        items: Items,
        memory_limit: float,
        logs: bool,
    ) -> None:
        self.likelihoods, self.items, self.memory_limit, self.logs = likelihoods, items, memory_limit, logs
        self.compiler = compiler = compiler_of(network)
        layouts = [compiler.layout(items.variables, evidence, memory_limit) for evidence in ({}, likelihoods)]
        check_memory(layouts, memory_limit)
        self.prior = compiler.circuit(layouts[0], {}, logs)
        self.posterior = compiler.circuit(layouts[1], likelihoods, logs)

        masses = self._log_masses(self.items.indicators([()]))
        if masses[1, 0, -1] == -np.inf:
            raise impossible_evidence(network, likelihoods, memory_limit)
        self.log_totals = masses[:, :, -1:]
        self.root = self._surroundings([()], masses)

    def work_for(self, n_entries: int) -> float:
        """The work of scoring the neighbours of so many entries, in the units of a `Budget`."""
        return self.prior.work_for(n_entries) + self.posterior.work_for(n_entries)

    @property
    def log_scaled_evidence(self) -> float:
        """ln P(e), on the posterior circuit's scale, where no likelihood is above 1."""
        return self.log_totals.item(1)

    def surroundings(self, entries: list[Entry]) -> Surroundings:
        return self._surroundings(entries, self._log_masses(self.items.indicators(entries)))

    def _log_masses(self, indicators: Floats) -> Floats:
        return np.array([self.prior.log_masses(indicators), self.posterior.log_masses(indicators)])

    def _surroundings(self, entries: list[Entry], masses: Floats) -> Surroundings:
        put = masses[:, :, :-1] - self.log_totals
        without = self.items.sum_over_states(put)
        with np.errstate(divide="ignore", invalid="ignore"):
            not_without = np.log1p(-np.exp(without))
            other_states = self._other_states(put, without[..., self.items.groups])
        for side, row in zip(*(without.max(axis=2) > _LOG_SAFE_TO_SUBTRACT).nonzero(), strict=True):
            not_without[side, row] = self._summed_complements(side, entries[row], other_states[side, row])
        not_put = np.logaddexp(not_without[..., self.items.groups], other_states)
        return Surroundings(Odds(without, not_without), Odds(put, not_put), Odds(put, other_states))

    def _other_states(self, own: Floats, whole: Floats) -> Floats:
        """`whole` less `own`. For the one state that may hold most of it, the sum of the others."""
        share = np.exp(own - whole)
        dominant = ~(share < 0.9)
        summed = self.items.sum_over_states(np.where(dominant, -np.inf, own))[..., self.items.groups]
        return np.where(dominant, summed, whole + np.log1p(-share))

    def _summed_complements(self, side: int, entry: Entry, other_states: Floats) -> Floats:
        """ln P(not (x - Y)) for each target Y, by sums alone."""
        groups = self.items.groups[list(entry)]
        if len(entry) <= 1:
            complements = np.full(len(self.items.variables), other_states[entry[0]] if entry else -np.inf)
            complements[groups] = -np.inf
            return complements
        masses = (self.prior, self.posterior)[side].log_masses(self.items.failures(entry))
        # Summing over Y's states frees Y. The row in which Y itself fails is no failure of x - Y.
        freed = self.items.sum_over_states(masses[:, :-1] - self.log_totals.item(side))
        freed[np.arange(len(entry)), groups] = -np.inf
        return np.logaddexp.reduce(freed, axis=0)


class Constraints(NamedTuple):
    """Which entries count as explanations. Any subset of one that does, does too."""

    allowed: NDArray[np.bool_]  # for each item
    max_size: int
    log_min_posterior: float


@dataclass
class Budget:
    """What a search may still spend. Work, unlike time, stops it at the same place on every run.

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
