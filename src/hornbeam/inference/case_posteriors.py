"""`posteriors_of_cases`: the posteriors of every row of a table."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.checks import listed_names
from hornbeam.display import counted, first_few
from hornbeam.errors import HornbeamError, InputError, warn
from hornbeam.inference.arithmetic import retrying_in_logs
from hornbeam.inference.case import Case
from hornbeam.inference.case_columns import CodedColumn
from hornbeam.inference.case_tables import CodedCases, open_cases
from hornbeam.inference.circuits.circuit import Circuit
from hornbeam.inference.circuits.compiler import compile_circuits
from hornbeam.inference.conflicts import impossible_evidence
from hornbeam.inference.decided import decided_network
from hornbeam.inference.engines import Engine, choose_engine_for_cases
from hornbeam.inference.marginals import marginals
from hornbeam.inference.memory import DEFAULT_MEMORY_MB, memory_limit_of
from hornbeam.jit.simd import WIDE, Floats
from hornbeam.network.decision_nodes import chance_variables, require_decisions
from hornbeam.network.evidence import Evidence, likelihood_of, resolve_evidence, variables_named
from hornbeam.network.model import Network, arrays_of
from hornbeam.network.nodes import Node
from hornbeam.parallel.cancellation import Advance, checkpoint
from hornbeam.progress import progress, showing_progress
from hornbeam.tablefile.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

Rows = NDArray[np.intp]

# A pass over the circuit takes as many cases as keep its arrays in the cache, and Ctrl-C prompt.
_INDICATORS_PER_PASS = 1 << 17
_WORK_PER_PASS = 1 << 26
_MAX_FAILURES_NAMED = 3


def posteriors_of_cases(
    network: Network,
    cases: Any,
    *,
    targets: str | Iterable[str] | None = None,
    identifiers: str | Sequence[str] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    verbose: bool = False,
) -> "pl.DataFrame":
    """What `posteriors` gives for each row of a table, as a polars frame.

    An impossible or mistyped row gets blanks, with a warning that says why, and the rest go on.

    Args:
        network: The Bayesian network.
        cases: A pandas or polars frame, a list of mappings, or the path of a table file. Each column is a
            variable and each cell a state. A blank means unobserved.
        targets: The names of the variables wanted. By default all. A sole target's column is hidden from
            the inference, and carried into the result.
        identifiers: Columns that are not evidence, but are carried into the result as text.
        memory_mb: A variable whose exact posterior needs more mebibytes is sampled, with a warning.
        verbose: Show a progress bar on a terminal.

    Returns:
        A row for each case: the identifiers, and then a column "variable=state" for each state, which
        goes by its label if it has one.

    Example:
        >>> import hornbeam as hb
        >>> cases = [{"xray": "yes"}, {"xray": "no", "smoke": "yes"}]
        >>> found = hb.posteriors_of_cases(hb.examples.network("asia"), cases, targets="lung")
        >>> found["lung=yes"].round(3).to_list()
        [0.489, 0.002]
    """
    import polars as pl

    with showing_progress(verbose):
        return pl.concat(list(posterior_batches(network, cases, targets, identifiers, memory_mb)))


def posterior_batches(
    network: Network,
    cases: Any,
    targets: str | Iterable[str] | None,
    identifiers: str | Sequence[str] | None,
    memory_mb: float,
    read_options: ReadOptions | None = None,
) -> Iterator["pl.DataFrame"]:
    """Do what `posteriors_of_cases` does for some rows at a time, so that a file may be larger than memory.

    This call checks the options and the columns, before any batch is asked for.
    """
    import polars as pl

    arrays_of(network)
    prior = Case(network, {}, memory_limit_of(memory_mb))
    carried = list(dict.fromkeys(listed_names(identifiers)))
    wanted, names = posterior_columns(network, targets, carried)
    table = open_cases(network, cases, carried, read_options)
    require_decisions(network, variables_named(network, table.variables), wanted)
    predicted = [] if targets is None else [v for v in wanted if network.names[v] in table.variables]
    if predicted and len(wanted) > 1:  # The column may be a truth to hide, or evidence for the other targets.
        raise InputError(
            f"The table gives {first_few([repr(network.names[v]) for v in predicted])}, which "
            f"{'is' if len(predicted) == 1 else 'are'} among the targets. To predict a column, name it among "
            "the identifiers (--id). To take it as evidence, leave it out of the targets."
        )

    def batches() -> Iterator["pl.DataFrame"]:
        caveats = _Caveats()
        with progress("Finding posteriors", table.n_rows) as advance:
            for coded in table.parts:
                for variable in predicted:  # A sole target's own column is carried along, and is no evidence.
                    coded.identifiers[network.names[variable]] = coded.states.pop(variable)
                found = _PartSolver(prior, coded, wanted, caveats).solve(advance)
                columns = [
                    pl.Series(name, cells, pl.String) for name, cells in coded.identifier_texts().items()
                ]
                for name, probabilities in zip(names, found, strict=True):
                    columns.append(pl.Series(name, probabilities, nan_to_null=caveats.n_failed > 0))
                caveats.n_rows += coded.n_rows
                yield pl.DataFrame(columns)
        for note in caveats.notes():
            warn(note)

    return batches()


def posterior_columns(
    network: Network, targets: str | Iterable[str] | None, carried: Sequence[str]
) -> tuple[list[int], list[str]]:
    """The wanted variables, and the names of their states' columns, which `carried` must not repeat."""
    wanted = chance_variables(network) if targets is None else variables_named(network, targets)
    if not wanted:
        raise InputError("There is no target. Name some variables, or leave `targets` out for all.")
    names = [name for variable in wanted for name in _column_names(network.nodes[variable])]
    if len({*carried, *names}) < len(carried) + len(names):
        twice = next(name for name in names if [*carried, *names].count(name) > 1)
        raise InputError(f"The result would have two columns {twice!r}. Rename one.")
    return wanted, names


def _column_names(node: Node) -> list[str]:
    """States go by their labels, so that a network from XDSL has `churn=1`, and not `churn=State1`."""
    labelled = [label or state for state, label in zip_longest(node.states, node.state_labels)]
    states = labelled if len(set(labelled)) == len(labelled) else node.states
    return [f"{node.name}={state}" for state in states]


@dataclass
class _Caveats:
    """The rows so far that failed or were sampled."""

    n_rows: int = 0
    n_failed: int = 0
    failures: list[str] = field(default_factory=list)  # the first few
    sampling_errors: list[float] = field(default_factory=list)  # the largest of each sampled row

    def notes(self) -> list[str]:
        notes = []
        if self.n_failed:
            notes.append(
                f"The posteriors are blank in {counted(self.n_failed, 'case')}. {' '.join(self.failures)}"
            )
        if self.sampling_errors:
            notes.append(
                f"{counted(len(self.sampling_errors), 'case')} would pass the memory limit and had to be "
                f"sampled, with standard errors of at most {max(self.sampling_errors):.2g}."
            )
        return notes


class _PartSolver:
    """Finds the posteriors of some rows: on one circuit, a case in each lane; or else case by case."""

    def __init__(self, prior: Case, cases: CodedCases, wanted: Sequence[int], caveats: _Caveats) -> None:
        self._prior, self._cases, self._wanted, self._caveats = prior, cases, wanted, caveats
        self._errors: dict[int, str] = {}

    def solve(self, advance: Advance) -> Floats:
        """The posteriors as (the wanted variables' states, rows), with NaN for a row that failed."""
        sizes, columns = self._prior.graph.sizes, self._cases.states
        found = np.full((sum(sizes[variable] for variable in self._wanted), self._cases.n_rows), np.nan)
        rows = self._decided_rows()
        advance(self._cases.n_rows - len(rows))
        observed = [v for v, column in columns.items() if len(rows) and column.codes[rows[0]] >= 0]
        if choose_engine_for_cases(self._prior, self._wanted, columns, observed, len(rows)) is Engine.CIRCUIT:
            self._solve_together(rows, found, advance)
        else:
            self._solve_each(rows, found, advance)
        failed, caveats = np.flatnonzero(np.isnan(found[0])), self._caveats
        caveats.n_failed += len(failed)
        for row in failed[: _MAX_FAILURES_NAMED - len(caveats.failures)].tolist():
            caveats.failures.append(f"Data row {caveats.n_rows + row + 1:,}: {self._cause(row)}")
        return found

    def _decided_rows(self) -> Rows:
        """The rows that give each decision they need. To the engines a decision is a root of even chances."""
        network, columns, rows = self._prior.network, self._cases.states, np.arange(self._cases.n_rows)
        if not network.decisions:
            return rows
        is_decided = np.zeros(len(rows), np.bool_)
        for alike in self._alike(rows, columns.keys() & variables_named(network, network.decisions)):
            choices = {
                name: cell for name, cell in self._evidence(alike[0]).items() if name in network.decisions
            }
            with contextlib.suppress(HornbeamError):
                left = decided_network(network, choices, self._wanted_names()).states
                is_decided[alike] = True
                for variable, column in columns.items():
                    if network.names[variable] not in left:
                        is_blank = np.array([value is None for value in column.values])
                        is_decided[alike] &= is_blank[column.codes[alike]]
        return rows[is_decided]

    def _solve_together(self, rows: Rows, found: Floats, advance: Advance) -> None:
        """The evidence enters through the indicators, so cases with different blanks share a circuit."""
        columns = self._cases.states
        items = self._prior.items([*self._wanted, *columns])
        spans = {variable: items.span(variable) for variable in items.variables}
        likelihoods = {v: column_likelihoods(self._prior.network, v, column) for v, column in columns.items()}
        chosen = [spans[variable] for variable in self._wanted]

        @functools.cache
        def circuit(logs: bool) -> Circuit:
            return compile_circuits(self._prior, items.variables, logs, with_prior=False)[0]

        def posteriors(indicators: Floats) -> Floats:
            return retrying_in_logs(lambda logs: circuit(logs).posteriors(indicators, chosen))

        work = retrying_in_logs(circuit).work_for(WIDE) + 1
        step = WIDE * max(1, int(min(_INDICATORS_PER_PASS / len(items) / WIDE, _WORK_PER_PASS / work)))
        for start in range(0, len(rows), step):
            some = (
                slice(start, start + step) if len(rows) == self._cases.n_rows else rows[start : start + step]
            )
            indicators = np.ones((len(items), len(rows[start : start + step])))
            for variable, column in columns.items():
                likelihoods[variable].take(column.codes[some], 1, indicators[spans[variable]], "wrap")
            found[:, some] = posteriors(indicators)
            advance(indicators.shape[1])
            checkpoint()

    def _solve_each(self, rows: Rows, found: Floats, advance: Advance) -> None:
        """Each case's own evidence cuts loops, and spares the variables that are not its ancestors."""
        firsts = self._prior.graph.first_states
        states = np.array([state for v in self._wanted for state in range(firsts[v], firsts[v + 1])])
        for alike in self._alike(rows, self._cases.states):
            try:
                result = marginals(self._case(self._evidence(alike[0])), self._wanted)
            except HornbeamError as error:
                self._errors |= dict.fromkeys(alike.tolist(), str(error))
            else:
                found[:, alike] = result.of_states[states, None]
                if result.standard_errors:
                    largest = max(map(np.max, result.standard_errors.values()))
                    self._caveats.sampling_errors += [largest] * len(alike)
            advance(len(alike))

    def _alike(self, rows: Rows, variables: Iterable[int]) -> list[Rows]:
        """Group the rows that have the same cells for some variables."""
        groups = np.zeros(len(rows), np.intp)
        for column in (self._cases.states[variable] for variable in variables):
            _, groups = np.unique(groups * (len(column.values) + 1) + column.codes[rows], return_inverse=True)
        order = np.argsort(groups, kind="stable")
        return np.split(rows[order], np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) else []

    def _wanted_names(self) -> list[str]:
        return [self._prior.network.names[variable] for variable in self._wanted]

    def _evidence(self, row: int) -> Evidence:
        return self._cases.evidence(self._prior.network, slice(row, row + 1))[0]

    def _case(self, evidence: Evidence) -> Case:
        return self._prior._replace(observations=resolve_evidence(self._prior.network, evidence))

    def _cause(self, row: int) -> str:
        try:
            evidence = self._evidence(row)
            decided_network(self._prior.network, evidence, self._wanted_names())
            return self._errors.get(row) or str(impossible_evidence(self._case(evidence)))
        except HornbeamError as error:
            return str(error)


def column_likelihoods(network: Network, variable: int, column: CodedColumn) -> Floats:
    """The likelihoods of a column's values, as (states, values). A mistyped value rules out every state."""
    table = np.ones((len(network.nodes[variable].states), len(column.values)))
    for code, value in enumerate(column.values):
        try:
            if value is not None:
                for observation in resolve_evidence(network, {network.names[variable]: value}).values():
                    table[:, code] = likelihood_of(network, variable, observation)
        except InputError:
            table[:, code] = 0.0
    return table
