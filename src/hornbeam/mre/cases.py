"""`explain_cases`: an explanation for each row of a table."""

import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from hornbeam.checks import job_count, listed_names
from hornbeam.errors import HornbeamError, InputError
from hornbeam.mre.api import check_options, explain
from hornbeam.mre.case_results import RESULT_COLUMNS, CaseResult, CaseResults, FailedCase
from hornbeam.mre.case_tables import CaseTable, Row, open_cases
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import Evidence
from hornbeam.network.model import Network, arrays_of
from hornbeam.parallel.cancellation import Advance, checkpoint
from hornbeam.parallel.tasks import map_tasks, worker_count
from hornbeam.progress import progress, showing_progress
from hornbeam.tablefile.options import ReadOptions

_BATCH_ROWS = 1024
_MAX_CASES_PER_TASK = 16
_TASKS_PER_THREAD = 32  # So that the threads finish together.
_BYTES_READ_AHEAD = 2**25  # A table that ends within these gets a progress bar that knows its total.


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
    """As `explain_cases`, some rows at a time, for files larger than memory. There is always one batch.

    Options and columns are checked by this call, before the first batch is asked for.
    """
    arrays_of(network)
    options = reusable(options)
    check_options(network, **options)
    job_count(n_jobs)
    names = list(dict.fromkeys(listed_names(identifiers)))
    for name in set(names) & RESULT_COLUMNS.keys():
        raise InputError(f"The results have their own column {name!r}. Rename that identifier.")
    table = open_cases(network, cases, names, read_options)
    batches = explain_rows(network, table, options, n_jobs)
    return (CaseResults(table.identifiers(rows), results) for rows, results in batches)


def reusable(options: dict[str, Any]) -> dict[str, Any]:
    """With any iterator of targets as a list, since every row reads them."""
    targets = options.get("targets")
    return options | {"targets": list(targets)} if isinstance(targets, Iterator) else options


def explain_rows(
    network: Network,
    table: CaseTable,
    options: dict[str, Any],
    n_jobs: int | None,
    select: Callable[[Evidence], Evidence] = dict,
) -> Iterator[tuple[list[Row], tuple[CaseResult, ...]]]:
    """Batches of rows, at least one, with the results for what `select` keeps of their evidence."""
    rows, total = _counted(table.rows)
    with progress("Explaining cases", total) as advance:
        batch = list(itertools.islice(rows, _BATCH_ROWS))
        while True:
            cases = [select(table.evidence(row)) for row in batch]
            yield batch, _explain_all(network, cases, options, n_jobs, advance)
            if not (batch := list(itertools.islice(rows, _BATCH_ROWS))):
                return


def _counted(rows: Iterator[Row]) -> tuple[Iterator[Row], int | None]:
    """The same rows, and their number if they are few enough to hold."""
    ahead, n_bytes = [], 0
    for row in rows:
        ahead.append(row)
        n_bytes += sum(map(sys.getsizeof, row)) + sys.getsizeof(row)
        if n_bytes > _BYTES_READ_AHEAD:
            return itertools.chain(ahead, rows), None
    return iter(ahead), len(ahead)


def _explain_all(
    network: Network, cases: list[Evidence], options: dict[str, Any], n_jobs: int | None, advance: Advance
) -> tuple[CaseResult, ...]:
    """Equal cases are explained once, and cases that observe the same variables follow each other."""
    keys = [_key(case, row) for row, case in enumerate(cases)]
    distinct = dict(zip(keys, cases, strict=True))
    advance(len(cases) - len(distinct))
    order = sorted(distinct, key=lambda key: tuple(distinct[key]))
    size = max(1, min(_MAX_CASES_PER_TASK, len(order) // (_TASKS_PER_THREAD * worker_count(n_jobs))))
    tasks = [[distinct[key] for key in order[start : start + size]] for start in range(0, len(order), size)]
    # A hard case takes a hundred times as long as most, and must not hold up the other threads.
    done = map_tasks(
        _explain_some, tasks, shared=(network, options), n_jobs=n_jobs, advance=advance, ahead=len(tasks)
    )
    results = {
        key: replace(result, network=network) if isinstance(result, Explanations) else result
        for key, result in zip(order, itertools.chain.from_iterable(done), strict=True)
    }
    return tuple(results[key] for key in keys)


def _key(case: Evidence, row: int) -> object:
    """Equal for equal cases of plain states. Sets and likelihoods have no hash, so their row stands in."""
    return (*case, *case.values()) if {*map(type, case.values())} <= {str} else row


def _explain_some(network: Network, options: dict[str, Any], cases: Iterable[Evidence]) -> list[CaseResult]:
    """The results come without the network, which a cluster would otherwise send back with each task."""
    results: list[CaseResult] = []
    for case in cases:
        try:
            found = explain(network, case, **options)
            results.append(replace(found, network=cast(Network, None)))
        except HornbeamError as error:
            results.append(FailedCase(str(error)))
        checkpoint(1)
    return results
