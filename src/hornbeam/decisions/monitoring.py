"""`monitor` and `explain_log`: what a log says about a dynamic network, at each step and in hindsight."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from hornbeam.checks import listed_names, whole_number
from hornbeam.decisions.logs import BATCH_ROWS, Log, LogPart
from hornbeam.display import first_few
from hornbeam.errors import InputError, errors_at
from hornbeam.inference.case_posteriors import column_likelihoods, posterior_columns
from hornbeam.inference.filtering import Filter
from hornbeam.inference.memory import DEFAULT_MEMORY_MB, memory_limit_of
from hornbeam.network.dynamic import DynamicNetwork, check_unrolled_size, first_step, unrolled
from hornbeam.network.evidence import (
    Observations,
    describe_observation,
    label_evidence,
    likelihood_of,
    listed,
    resolve_evidence,
)
from hornbeam.network.formats.text import is_number
from hornbeam.network.histories import at_all_steps
from hornbeam.network.model import Network
from hornbeam.progress import progress, showing_progress

if TYPE_CHECKING:
    from hornbeam.mre.results import Explanations


def monitor(
    network: DynamicNetwork,
    log: Any,
    *,
    targets: str | Iterable[str] | None = None,
    step: str | None = None,
    identifiers: str | Sequence[str] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    verbose: bool = False,
) -> pl.DataFrame:
    """The exact posteriors at each step of a log, given that step and those before it, as a polars frame.

    A gap in the log, and a row that is mistyped or impossible, are refused.

    Args:
        network: The dynamic network.
        log: A row for each step: a pandas or polars frame, an iterable of mappings, or the path of a table
            file. Each column is a variable and each cell a state. A blank means unobserved.
        targets: The names of the variables wanted. By default all.
        step: The column that numbers or times the rows, which must be evenly spaced. By default one named
            like step, timestamp, time or date, or else one of dates, if it is no variable or identifier.
        identifiers: Columns that are not evidence, but are carried into the result as text.
        memory_mb: A network whose step needs more mebibytes is refused.
        verbose: Show progress on a terminal.

    Returns:
        A row for each step: the log's column of steps or times, or else "step", from 0; the identifiers; and
        a column "variable=state" for each state. A terminal variable's are as if the log ended there.

    Example:
        >>> import hornbeam as hb
        >>> rain = hb.Node("rain", ["yes", "no"], [0.5, 0.5])
        >>> umbrella = hb.Node("umbrella", ["yes", "no"], [[0.9, 0.1], [0.2, 0.8]], parents=["rain"])
        >>> lasts = hb.Transition("rain", [[0.7, 0.3], [0.3, 0.7]], parents=["rain[t-1]"])
        >>> weather = hb.DynamicNetwork([rain, umbrella], [lasts])
        >>> found = hb.monitor(weather, [{"umbrella": "yes"}, {"umbrella": "yes"}, {}])
        >>> found["rain=yes"].round(3).to_list()
        [0.818, 0.883, 0.653]
    """
    batches = monitor_batches(
        network, log, targets=targets, step=step, identifiers=identifiers, memory_mb=memory_mb
    )
    with showing_progress(verbose):
        return pl.concat(list(batches))


def monitor_batches(
    network: DynamicNetwork,
    log: Any,
    *,
    targets: str | Iterable[str] | None = None,
    step: str | None = None,
    identifiers: str | Sequence[str] | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    batch_rows: int = BATCH_ROWS,
) -> Iterator[pl.DataFrame]:
    """What `monitor` gives, as a frame for some rows at a time, so that memory does not grow with the log.

    Args:
        network: The dynamic network.
        log: As for `monitor`. An iterable may be endless.
        targets: As for `monitor`.
        step: As for `monitor`.
        identifiers: As for `monitor`.
        memory_mb: As for `monitor`.
        batch_rows: The most rows in a frame. With 1, each row of an iterable is answered as it arrives.

    Example:
        >>> import itertools
        >>> import hornbeam as hb
        >>> pump = hb.Node("pump", ["failed", "ok"], [0, 1])
        >>> wears = hb.Transition("pump", [[1, 0], [0.5, 0.5]], parents=["pump[t-1]"])
        >>> rows = hb.monitor_batches(hb.DynamicNetwork([pump], [wears]), itertools.repeat({}), batch_rows=1)
        >>> [next(rows)["pump=failed"].item() for _ in range(3)]
        [0.0, 0.5, 0.75]
    """
    batch_rows = whole_number("batch_rows", batch_rows, least=1)
    return filter_log(
        network, Log(network, log, step, listed_names(identifiers), None, batch_rows), targets, memory_mb
    )


def filter_log(
    network: DynamicNetwork, log: Log, targets: str | Iterable[str] | None, memory_mb: float
) -> Iterator[pl.DataFrame]:
    """The posteriors of each part of a log. This call checks the options, before any part is asked for."""
    first, memory_limit = first_step(network), memory_limit_of(memory_mb)
    wanted, names = posterior_columns(first, targets, log.identifiers)

    def batches() -> Iterator[pl.DataFrame]:
        belief = None
        with progress("Monitoring", None) as advance:
            for part in log:
                cases = part.cases
                belief = belief or Filter(
                    network, wanted, range(len(first)) if log.may_grow else cases.states, memory_limit
                )
                likelihoods = {
                    variable: column_likelihoods(first, variable, column).T[column.codes]
                    for variable, column in cases.states.items()
                }
                found = belief.advance(likelihoods, cases.n_rows)
                if len(found) < cases.n_rows:
                    with errors_at(log.file_name):
                        raise _impossible_row(first, part, len(found))
                advance(cases.n_rows)
                yield pl.DataFrame([*part.carried, *map(pl.Series, names, np.ascontiguousarray(found.T))])

    return batches()


def explain_log(
    network: DynamicNetwork,
    log: Any,
    *,
    step: str | None = None,
    identifiers: str | Sequence[str] | None = None,
    **options: Any,
) -> "Explanations":
    """Explain a whole log, on the network unrolled over its steps: which part failed, and when.

    Args:
        network: The dynamic network.
        log: As for `monitor`. The answer counts steps as the log does, or else from 0.
        step: As for `monitor`.
        identifiers: Columns that are not evidence.
        **options: Those of `explain`. A target named without a step stands for all its steps.

    Example:
        >>> import hornbeam as hb
        >>> pump = hb.Node("pump", ["failed", "ok"], [0.01, 0.99], faults=["failed"])
        >>> flow = hb.Node("flow", ["low", "full"], [[0.95, 0.05], [0.05, 0.95]], parents=["pump"])
        >>> wears = hb.Transition("pump", [[1, 0], [0.01, 0.99]], parents=["pump[t-1]"])
        >>> log = {"flow": ["full", "full", "full", "low", "low", "low"]}
        >>> hb.explain_log(hb.DynamicNetwork([pump, flow], [wears]), log).onsets
        [pump[5]=failed: began at step 3 (90.0%)]
    """
    from hornbeam.mre.api import explain

    whole, evidence = as_evidence(network, Log(network, log, step, listed_names(identifiers)))
    if (targets := options.get("targets")) is not None:
        named = targets if isinstance(targets, Mapping) else dict.fromkeys(listed(targets))
        options["targets"] = at_all_steps(network, whole, named)
    return explain(whole, evidence, **options)


def as_evidence(network: DynamicNetwork, log: Log) -> tuple[Network, dict[str, Any]]:
    """The network unrolled over a log's steps, and the log as evidence on it."""
    first = first_step(network)
    rows: list[Observations] = []
    times: list[Any] = []
    for part in log:
        check_unrolled_size(network, len(rows) + part.cases.n_rows)
        with errors_at(log.file_name):
            rows += [_observations(first, part, row) for row in range(part.cases.n_rows)]
        carried = {column.name: column for column in part.carried}
        times += zip(*(carried[name] for name in log.time_columns), strict=True)
    with errors_at(log.file_name):
        if not rows:
            raise InputError("The log has no rows, so there is nothing to explain.")
    numbers, labels = range(len(rows)), None
    if log.steps and log.steps.counts_steps:
        numbers = range(times[0][0], times[0][0] + len(rows))
    elif times:  # A bare number would read as a step, so it gets its column's name: "day 3".
        texts = (" ".join(str(cell) for cell in time if cell is not None) for time in times)
        name = log.time_columns[-1].replace("[", "(").replace("]", ")")  # Brackets enclose a label's time.
        labels = [f"{name} {text}" if is_number(text) else text for text in texts]
        labels = [label or str(number) for number, label in enumerate(labels)]
    evidence: dict[str, Any] = {}
    unchanging: Observations = {}
    for row, (number, observations) in enumerate(zip(numbers, rows, strict=True)):
        for variable, observation in observations.items():
            name = first.names[variable]
            if network.temporal_types[name] == "plate":
                evidence[f"{name}[{number}]"] = label_evidence(first, {variable: observation})[name]
                continue
            likelihood = likelihood_of(first, variable, observation) * unchanging.get(variable, 1)
            with errors_at(log.file_name):
                if not likelihood.any():
                    raise InputError(
                        f"Data row {row + 1:,} changes {name!r}, which has one state for all time."
                    )
            unchanging[variable] = likelihood / likelihood.max()
    return unrolled(network, numbers, labels), evidence | label_evidence(first, unchanging)


def _observations(first: Network, part: LogPart, row: int) -> Observations:
    (evidence,) = part.cases.evidence(first, slice(row, row + 1))
    try:
        return resolve_evidence(first, evidence)
    except InputError as error:
        raise InputError(f"Data row {part.first_row + row + 1:,}: {error}") from None


def _impossible_row(first: Network, part: LogPart, row: int) -> InputError:
    """The refusal of a row that no state fits. A mistyped cell raises its own."""
    findings = [describe_observation(first, *pair) for pair in _observations(first, part, row).items()]
    shown = first_few(findings, 8)
    given = " after the rows before it" if part.first_row + row else ""
    return InputError(
        f"Data row {part.first_row + row + 1:,} is impossible{given}: the network gives {shown} a "
        "probability of 0. Correct or blank it, or let the network's tables allow it."
    )
