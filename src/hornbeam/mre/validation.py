"""`validate`: how often the diagnosis is right, on cases whose faults are known."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from hornbeam.checks import listed_names
from hornbeam.display import counted, format_percent, html_table, text_table
from hornbeam.errors import HornbeamError, InputError
from hornbeam.mre.api import check_options
from hornbeam.mre.case_results import CaseResult, FailedCase
from hornbeam.mre.case_tables import open_cases
from hornbeam.mre.cases import explain_rows, reusable
from hornbeam.mre.results import Explanations
from hornbeam.network.evidence import Evidence, Targets, allowed_states, choose_targets, resolve_assignment
from hornbeam.network.model import Network
from hornbeam.progress import showing_progress
from hornbeam.tablefile.options import ReadOptions

_EDGES = (0.0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_CALIBRATION_HEADER = ("Posterior", "Suspects", "Mean posterior", "Were true")


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`. A share is None where no case could show it.

    Attributes:
        n_cases: The rows that were explained.
        n_faulty: Those of them with a known fault. The next three are shares of these.
        answer_right: How often the best explanation named a fault, and all its states were true.
        first_suspect_right: How often the first suspect was true.
        first_three_right: How often one of the first three was.
        false_alarms: Of the cases known to have no fault, the share with a suspect above 50%.
        brier: The mean squared error of the suspects' posteriors.
        prior_brier: The same for their priors, which ignore the evidence.
        calibration: For each range of posteriors: low, high, n_suspects, their mean posterior, and the share
            that were true as observed.
        errors: The message of each row that could not be explained, by its position from 0.
    """

    n_cases: int
    n_faulty: int
    answer_right: float | None
    first_suspect_right: float | None
    first_three_right: float | None
    false_alarms: float | None
    brier: float | None
    prior_brier: float | None
    calibration: list[dict[str, float]]
    errors: dict[int, str]

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return asdict(self) | {"errors": {str(row): error for row, error in self.errors.items()}}

    def __repr__(self) -> str:
        scores, calibration = validation_tables(self)
        return text_table(*scores) + "\n\n" + text_table(*calibration)

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in validation_tables(self))


def validation_tables(found: Validation) -> list[tuple[tuple[str, ...], list[tuple[str, ...]], str]]:
    # Among so few suspects, the true one cannot fail to be first, or in the first three.
    n_suspects = sum(each["n_suspects"] for each in found.calibration) / found.n_cases
    shares = {
        "With a fault: the answer was wholly true": found.answer_right,
        "With a fault: the first suspect was true": found.first_suspect_right if n_suspects > 1 else None,
        "With a fault: one of the first three was": found.first_three_right if n_suspects > 3 else None,
        "With none: a suspect was above 50%": found.false_alarms,
    }
    scores: list[tuple[str, ...]] = [
        (label, format_percent(share)) for label, share in shares.items() if share is not None
    ]
    if found.brier is not None:
        scores.append(("Brier score; that of the priors", f"{found.brier:.4f}; {found.prior_brier:.4f}"))
    ranges: list[tuple[str, ...]] = [
        (
            f"{each['low']:.0%} to {each['high']:.0%}",
            f"{each['n_suspects']:,}",
            *(format_percent(each[key]) for key in ("posterior", "observed")),
        )
        for each in found.calibration
    ]
    failed = f" {counted(len(found.errors), 'row')} could not be explained." * bool(found.errors)
    return [
        (
            ("Check", "Result"),
            scores,
            f"{counted(found.n_cases, 'case')}, {found.n_faulty:,} with a fault.{failed}",
        ),
        (_CALIBRATION_HEADER, ranges, "The last two columns agree if the posteriors are calibrated."),
    ]


def validate(
    network: Network,
    cases: Any,
    *,
    targets: Targets = None,
    identifiers: str | Iterable[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> Validation:
    """Diagnose cases whose faults are known, without looking at those, and count how often that is right.

    Args:
        network: The Bayesian network.
        cases: A table as for `explain_cases`. The targets' columns hold the truth, and the others evidence.
            A case does not count toward a share that a blank truth leaves open.
        targets: As for `explain`. By default those of its default targets that have a column.
        identifiers: Columns to ignore.
        n_jobs: Threads, as in joblib.
        verbose: Show a progress bar on a terminal.
        **options: Those of `explain`: `k`, `max_size`, `min_posterior`, `method`, `faults_only`,
            `skip_implied` and `memory_mb`.

    Example:
        >>> import hornbeam as hb
        >>> car = hb.examples.network("car")
        >>> hb.validate(car, car.sample(300, random_state=0)).first_suspect_right > 0.8
        True
    """
    with showing_progress(verbose):
        return validate_table(network, cases, {"targets": targets, **options}, identifiers, n_jobs, None)


def validate_table(
    network: Network,
    cases: Any,
    options: dict[str, Any],
    identifiers: str | Iterable[str] | None,
    n_jobs: int | None,
    read_options: ReadOptions | None,
) -> Validation:
    options = reusable(options)
    check_options(network, **options)
    names = listed_names(identifiers)
    table, chosen = (
        open_cases(network, cases, names, read_options),
        choose_targets(network, options["targets"]),
    )
    wanted = allowed_states(network, chosen, {}, faults_only=options.get("faults_only", "auto"))
    hidden = [network.names[variable] for variable in wanted]
    if missing := [name for name in hidden if name not in table.variables]:
        if chosen is not None or len(missing) == len(hidden):
            raise InputError(
                f"The cases have no column for the target {missing[0]!r}, so its truth is unknown."
            )
        hidden = [name for name in hidden if name not in missing]
        options |= {"targets": hidden}
    if len(hidden) == len(table.variables):
        raise InputError("Every column is a target, so there is no evidence. Name fewer targets.")

    def without_truth(evidence: Evidence) -> Evidence:
        return {name: value for name, value in evidence.items() if name not in hidden}

    def outcomes() -> Iterator[tuple[Evidence, CaseResult]]:
        for rows, results in explain_rows(network, table, options, n_jobs, without_truth):
            yield from zip(map(table.evidence, rows), results, strict=True)

    tally = _Tally()
    for row, (evidence, result) in enumerate(outcomes()):
        try:
            truth = resolve_assignment(network, {n: evidence[n] for n in hidden if n in evidence}, "truth")
        except HornbeamError as error:
            result = FailedCase(str(error))
        if isinstance(result, FailedCase):
            tally.errors[row] = result.error
        else:
            tally.add(result, {network.names[v]: network.nodes[v].states[s] for v, s in truth.items()})
    return tally.result()


@dataclass
class _Tally:
    n_cases: int = 0
    n_faulty: int = 0
    errors: dict[int, str] = field(default_factory=dict)
    # For each of the four shares, its hits and its cases.
    shares: np.ndarray = field(default_factory=lambda: np.zeros((4, 2)))
    # For each range, the count and the sums of the posterior, the truth and the two squared errors.
    ranges: np.ndarray = field(default_factory=lambda: np.zeros((len(_EDGES) - 1, 5)))

    def add(self, found: Explanations, truth: Mapping[str, str]) -> None:
        def holds(name: str, state: str) -> bool | None:
            return truth[name] == state if name in truth else None

        suspects = found.suspects
        verdicts = [holds(each.variable, each.state) for each in suspects]
        self.n_cases, self.n_faulty = self.n_cases + 1, self.n_faulty + any(verdicts)
        results: list[bool | None] = [None] * len(self.shares)
        if any(verdicts):
            named = found.best.assignment.items() if found.best else {}.items()
            parts = [holds(*pair) for pair in named]
            parts.append(any((each.variable, each.state) in named for each in suspects))
            results[0] = False if False in parts else None if None in parts else True
            results[1:3] = verdicts[0], any(verdicts[:3]) or (None if None in verdicts[:3] else False)
        elif suspects and None not in verdicts:
            results[3] = suspects[0].posterior > 0.5
        self.shares += [(bool(result), result is not None) for result in results]
        for each, is_true in zip(suspects, verdicts, strict=True):
            if is_true is not None:
                errors = (each.posterior - is_true) ** 2, (each.prior - is_true) ** 2
                self.ranges[np.digitize(each.posterior, _EDGES[1:-1])] += 1, each.posterior, is_true, *errors

    def result(self) -> Validation:
        if not self.n_cases:
            cause = f" The first: {next(iter(self.errors.values()))}" if self.errors else ""
            raise InputError(f"There is no case that could be explained.{cause}")
        answer, first, three, alarms = (hits / n if n else None for hits, n in self.shares.tolist())
        total, *_, squares, prior_squares = self.ranges.sum(axis=0).tolist()
        calibration = [
            {"low": low, "high": high, "n_suspects": int(n), "posterior": posterior / n, "observed": true / n}
            for low, high, (n, posterior, true, *_) in zip(
                _EDGES, _EDGES[1:], self.ranges.tolist(), strict=False
            )
            if n
        ]
        brier, prior_brier = (squares / total, prior_squares / total) if total else (None, None)
        return Validation(
            self.n_cases,
            self.n_faulty,
            answer,
            first,
            three,
            alarms,
            brier,
            prior_brier,
            calibration,
            self.errors,
        )
