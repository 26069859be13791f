"""`explain_cases`: an explanation for each row of a table."""

import itertools
import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hornbeam.checks import job_count, listed_names
from hornbeam.errors import HornbeamError, InputError
from hornbeam.inference.case_tables import TARGETS_COLUMN, CaseTable, open_cases
from hornbeam.inference.decided import decided_network
from hornbeam.mre.api import Explainer, Found, check_options
from hornbeam.mre.case_results import RESULT_COLUMNS, CaseResult, CaseResults, FailedCase
from hornbeam.mre.question import ExplainOptions
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network
from hornbeam.parallel.cancellation import Advance, checkpoint
from hornbeam.parallel.tasks import map_tasks, worker_count
from hornbeam.progress import progress, showing_progress
from hornbeam.tablefile.options import ReadOptions

_MAX_CASES_PER_TASK = 16
_TASKS_PER_THREAD = 4  # The cases that are left would make at least so many tasks.


class _Row(NamedTuple):
    evidence: Evidence
    targets: str | None  # its own, as JSON


def explain_cases(
    network: Network,
    cases: Any,
    *,
    identifiers: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> CaseResults:
    """Explain each row of a table. An impossible or mistyped row gets a `FailedCase`, and the rest go on.

    Args:
        network: The Bayesian network.
        cases: A pandas or polars frame, a list of mappings, or the path of a table file. Each column is a
            variable and each cell a state. A blank means unobserved.
        identifiers: Columns that are not evidence, but are carried into the results as text.
        n_jobs: Threads, as in joblib. Under joblib's Dask back end the cases go to the cluster.
        verbose: Show a progress bar on a terminal.
        **options: Those of `explain`: `targets`, `k`, `max_size`, `min_posterior`, `method`, `faults_only`,
            `skip_implied` and `memory_mb`.

    Returns:
        A sequence with an `Explanations` or a `FailedCase` for each row.

    Example:
        >>> import hornbeam as hb
        >>> cases = [{"dysp": "yes"}, {"xray": "yes"}, {"xray": "yse"}]
        >>> results = hb.explain_cases(hb.examples.network("asia"), cases, targets=["tub", "lung", "bronc"])
        >>> results[1].best.assignment
        {'lung': 'yes'}
        >>> list(results.errors)
        [2]
    """
    with showing_progress(verbose):
        batches = list(explain_batches(network, cases, options, identifiers=identifiers, n_jobs=n_jobs))
    names = batches[0].identifiers
    return CaseResults(
        {name: [cell for batch in batches for cell in batch.identifiers[name]] for name in names},
        tuple(itertools.chain.from_iterable(batches)),
    )


def explain_batches(
    network: Network,
    cases: Any,
    options: dict[str, Any],
    *,
    identifiers: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    read_options: ReadOptions | None = None,
) -> Generator[CaseResults, None, None]:
    """Do what `explain_cases` does for some rows at a time, so that a file may be larger than memory.

    This call checks the options and the columns, before any batch is asked for. There is at least one batch.
    """
    options = check_options(network, **options)
    job_count(n_jobs)
    names = list(dict.fromkeys(listed_names(identifiers)))
    for name in names:
        if name in RESULT_COLUMNS:
            raise InputError(f"The results have their own column {name!r}. Rename that identifier.")
    table = open_cases(network, cases, names, read_options)
    return (results for _, results in explain_table(network, table, options, n_jobs))


def explain_table(
    network: Network,
    table: CaseTable,
    options: dict[str, Any],
    n_jobs: int | None,
    hidden: Sequence[str] = (),
) -> Iterator[tuple[list[Evidence], CaseResults]]:
    """For each batch, the evidence of its rows, and their results without the `hidden` variables."""
    with progress("Explaining cases", table.n_rows) as advance:
        for evidence, identifiers in table.batches:
            own_targets = (
                identifiers.get(TARGETS_COLUMN) if options["targets"] is None and not hidden else None
            )
            shown = evidence
            if hidden:
                shown = [{name: case[name] for name in case if name not in hidden} for case in evidence]
            rows = list(map(_Row, shown, own_targets or itertools.repeat(None)))
            yield evidence, CaseResults(identifiers, _explain_batch(network, rows, options, n_jobs, advance))


def _explain_batch(
    network: Network, cases: list[_Row], options: dict[str, Any], n_jobs: int | None, advance: Advance
) -> tuple[CaseResult, ...]:
    """Explain equal cases once. Cases that observe the same variables share a plan, so they go together."""
    keys = [(_key(case.evidence, row), case.targets) for row, case in enumerate(cases)]
    distinct = dict(zip(keys, cases, strict=True))
    advance(len(cases) - len(distinct))
    order = sorted(distinct, key=lambda key: tuple(distinct[key].evidence))
    tasks = list(_shrinking_tasks([distinct[key] for key in order], worker_count(n_jobs)))
    # A hard case takes a hundred times as long as most, and must not hold up the other threads.
    done = map_tasks(
        _explain_task, tasks, shared=(network, options), n_jobs=n_jobs, advance=advance, ahead=len(tasks)
    )
    results = {
        key: result
        if isinstance(result, FailedCase)
        else Explanations(decided_network(network, distinct[key].evidence), *result)
        for key, result in zip(order, itertools.chain.from_iterable(done), strict=True)
    }
    return tuple(results[key] for key in keys)


def _shrinking_tasks(cases: list[_Row], n_threads: int) -> Iterator[list[_Row]]:
    """Large tasks share their set-up among many cases, and small last ones let the threads end together."""
    start = 0
    while start < len(cases):
        size = max(1, min(_MAX_CASES_PER_TASK, (len(cases) - start) // (_TASKS_PER_THREAD * n_threads)))
        yield cases[start : start + size]
        start += size


def _key(case: Evidence, row: int) -> object:
    """A key that equal cases share. Sets and likelihoods have no hash, so such a case's key is its row."""
    return (*case, *case.values()) if {*map(type, case.values())} <= {str} else row


def _explain_task(
    network: Network, options: dict[str, Any], cases: Iterable[_Row]
) -> list[Found | FailedCase]:
    """Explain a few cases. The results lack the network, which a cluster would send back with each task."""
    results: list[Found | FailedCase] = []
    shared = ExplainOptions._make(options[name] for name in ExplainOptions._fields)
    usual = Explainer(network, options["targets"], shared)
    for case in cases:
        try:
            explainer = usual
            if case.targets is not None:
                explainer = Explainer(network, _parsed_targets(case.targets), shared)
            results.append(explainer.explain(case.evidence)[1])
        except HornbeamError as error:
            results.append(FailedCase(str(error)))
        checkpoint(1)
    return results


def _parsed_targets(cell: str) -> Any:
    try:
        targets = json.loads(cell)
    except (ValueError, RecursionError):
        targets = None
    if not isinstance(targets, list | dict):
        example = '["battery", "tank"] or {"battery": ["flat"], "tank": null}'
        raise InputError(f"The {TARGETS_COLUMN} must be JSON such as {example}, not {cell[:60]!r}.")
    return targets
