"""A compiled circuit with its numbers, in plain floats or, where those would underflow, in logs."""

import math
from collections.abc import Iterable

import numpy as np

from hornbeam.inference.arithmetic import Underflow, log_of
from hornbeam.inference.circuits.layout import InputLayout
from hornbeam.inference.circuits.run import (
    MAX_WIDE_SLOTS,
    MIN_SAFE_PRODUCT,
    Program,
    evaluate,
    fold_constants,
)
from hornbeam.inference.circuits.tape import make_tape
from hornbeam.inference.graph import Graph, SplitEvidence
from hornbeam.jit.simd import NARROW, Floats

_SLOWER_IN_LOGS = 20
_SLOWER_PAST_THE_CACHE = 2
_FASTER_WHEN_WIDE = 2


class Circuit:
    """The probability of the evidence and of chosen states of the queried variables, with derivatives.

    There is an indicator for each state of each queried variable, in order. With the indicators of the
    states that x rules out set to 0, the total is P(x, e), and the derivative by the indicator of y is
    P(x less y's variable, y, e). Both are divided by `exp(log_scale)`. A circuit never changes, so
    threads can share it.
    """

    def __init__(self, graph: Graph, layout: InputLayout, evidence: SplitEvidence, logs: bool) -> None:
        self.layout, self.evidence, self.logs = layout, evidence, logs
        self.inputs, self.log_scale, log_min_product = layout.inputs(graph, evidence)
        self.tape = make_tape(layout.schedule, self.inputs)
        self._may_underflow = log_min_product < math.log(MIN_SAFE_PRODUCT)
        self.program = self.program_for((log_of(self.inputs) if logs else self.inputs).reshape(-1, 1))

    @property
    def n_bytes(self) -> int:
        arrays = self.tape.constant_operations, self.tape.operations, self.program.constants, self.inputs
        return sum(array.nbytes for array in arrays)

    def work_for(self, n_queries: int) -> float:
        """The time that so many queries take, counted in multiply-adds on one narrow vector."""
        n_terms = len(self.tape.operations) // 2
        n_vectors = math.ceil(n_queries / NARROW)
        if self.logs:
            return n_terms * n_vectors * _SLOWER_IN_LOGS
        if self.tape.n_slots > MAX_WIDE_SLOTS:
            return n_terms * n_vectors * _SLOWER_PAST_THE_CACHE
        return n_terms * max(1, n_vectors / _FASTER_WHEN_WIDE)

    def program_for(self, inputs: Floats, maximise: bool = False) -> Program:
        """The tape with its constants folded for some inputs, which have 1 or NARROW columns.

        The tape leaves out zeros and ones, so the inputs must have those wherever the circuit's own do.
        """
        tape, watch = self.tape, bool(self._may_underflow) and not self.logs
        constants, first_lane = np.empty(tape.n_constants * NARROW), np.empty(tape.n_constants)
        shared = tape.outputs, constants, first_lane, tape.n_slots, self.logs, watch, maximise
        if not fold_constants(Program(tape.constant_operations, *shared), inputs):
            raise Underflow
        return Program(tape.operations, *shared)

    def log_masses(self, queries: Floats) -> Floats:
        """For each row of indicators, from 0 to 1, the logs of the derivatives and then of the total."""
        masses = self._masses(queries.T, watch=not self.logs).T
        return masses if self.logs else log_of(masses)

    def posteriors(self, likelihoods: Floats, spans: Iterable[slice]) -> Floats:
        """The posteriors of the items in some variables' spans, for each column of (items, cases).

        An impossible case gets NaN.
        """
        is_soft = bool(((likelihoods > 0) & (likelihoods < 1)).any())
        masses = self._masses(likelihoods, watch=self.program.watch or (is_soft and not self.logs))
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.logs:
                joint = np.exp(masses[:-1] + np.log(likelihoods) - masses[-1])
            else:
                joint = masses[:-1] * likelihoods
            # With each variable's own sum in place of the total, a certain state gets exactly 1.
            return np.concatenate([joint[span] / joint[span].sum(axis=0) for span in spans])

    def _masses(self, indicators: Floats, *, watch: bool) -> Floats:
        """The derivatives and then the total, for each column of (items, queries)."""
        n_items, n_queries = indicators.shape
        padded = np.zeros((n_items, NARROW * math.ceil(n_queries / NARROW)))
        padded[:, :n_queries] = indicators
        masses = np.empty((n_items + 1, padded.shape[1]))
        if not evaluate(self.program._replace(watch=watch), padded, masses):
            raise Underflow
        return masses[:, :n_queries]
