"""`validate`: how often the diagnosis is right, on cases whose faults are known."""

import bisect
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

from hornbeam.checks import listed_names
from hornbeam.display import counted, format_percent
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import HornbeamError, InputError
from hornbeam.inference.case_tables import open_cases
from hornbeam.mre.api import check_options
from hornbeam.mre.case_results import CaseCaveats, CaseResult, FailedCase
from hornbeam.mre.cases import explain_table
from hornbeam.mre.results import Explanations
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import Evidence, Targets, allowed_states, choose_targets, resolve_assignment
from hornbeam.network.model import Network
from hornbeam.progress import showing_progress
from hornbeam.tablefile.options import ReadOptions

_EDGES = (0.0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)  # of the ranges of posteriors in the calibration table


@dataclass(frozen=True, repr=False)
class Validation(Result):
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
        notes: The caveats, as sentences. Their wording may change.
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
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        errors = {str(row): error for row, error in self.errors.items()}
        return asdict(self) | {"errors": errors, "notes": list(self.notes)}

    def _document(self, *, in_full: bool) -> Document:
        answer = [f"{counted(self.n_cases, 'case')}, {self.n_faulty:,} with a fault."]
        sections = [_scores_section(self), _calibration_section(self)]
        return Document("validation", "How often the diagnosis is right", answer, sections, self.notes)


def _scores_section(found: Validation) -> Section:
    n_suspects = sum(each["n_suspects"] for each in found.calibration) / found.n_cases
    shares = {"With a fault: the answer was wholly true": found.answer_right}
    # Among fewer suspects, the true one could not fail to be first, or in the first three.
    if n_suspects > 1:
        shares["With a fault: the first suspect was true"] = found.first_suspect_right
    if n_suspects > 3:
        shares["With a fault: one of the first three was"] = found.first_three_right
    shares["With none: a suspect was above 50%"] = found.false_alarms
    rows = [(label, format_percent(share)) for label, share in shares.items() if share is not None]
    if found.brier is not None:
        rows.append(("Brier score; that of the priors", f"{found.brier:.4f}; {found.prior_brier:.4f}"))
    return Section("scores", "How often it is right", table=TextTable(("Check", "Result"), rows))


def _calibration_section(found: Validation) -> Section:
    rows = [
        (
            f"{each['low']:.0%} to {each['high']:.0%}",
            f"{each['n_suspects']:,}",
            format_percent(each["posterior"]),
            format_percent(each["observed"]),
        )
        for each in found.calibration
    ]
    table = TextTable(("Posterior", "Suspects", "Mean posterior", "Were true"), rows)
    sentence = "The last two columns agree if the posteriors are calibrated."
    return Section("calibration", "Are its probabilities right?", [sentence], table)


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
        return validate_table(
            network, cases, {"targets": targets, **options}, identifiers=identifiers, n_jobs=n_jobs
        )


def validate_table(
    network: Network,
    cases: Any,
    options: dict[str, Any],
    *,
    identifiers: str | Iterable[str] | None = None,
    n_jobs: int | None = None,
    read_options: ReadOptions | None = None,
) -> Validation:
    """Do what `validate` does, with options for reading a file."""
    options = check_options(network, **options)
    table = open_cases(network, cases, listed_names(identifiers), read_options)
    chosen = choose_targets(network, options["targets"])
    targets = [
        network.names[v] for v in allowed_states(network, chosen, {}, faults_only=options["faults_only"])
    ]
    if missing := [name for name in targets if name not in table.variables]:
        if chosen is not None or len(missing) == len(targets):
            raise InputError(
                f"The cases have no column for the target {missing[0]!r}, so its truth is unknown."
            )
        targets = options["targets"] = [name for name in targets if name not in missing]
    if len(targets) == len(table.variables):
        raise InputError("Every column is a target, so there is no evidence. Name fewer targets.")

    tally = _Tally(network, targets)
    for rows, results in explain_table(network, table, options, n_jobs, hidden=targets):
        for row, result in zip(rows, results, strict=True):
            tally.add(row, result)
    return tally.result()


@dataclass
class _Rate:
    """The share of some cases that were hits."""

    n_hits: int = 0
    n_cases: int = 0

    def add(self, is_hit: bool | None) -> None:
        """Count a case, unless a blank truth leaves it open."""
        if is_hit is not None:
            self.n_hits += is_hit
            self.n_cases += 1

    def share(self) -> float | None:
        return self.n_hits / self.n_cases if self.n_cases else None


@dataclass
class _CalibrationBin:
    """Sums over the suspects whose posteriors lie in one range."""

    n_suspects: int = 0
    n_true: int = 0
    posteriors: float = 0.0
    squared_errors: float = 0.0
    prior_squared_errors: float = 0.0

    def add(self, suspect: Suspect, is_true: bool) -> None:
        self.n_suspects += 1
        self.n_true += is_true
        self.posteriors += suspect.posterior
        self.squared_errors += (suspect.posterior - is_true) ** 2
        self.prior_squared_errors += (suspect.prior - is_true) ** 2


class _Tally:
    """The running counts of a validation."""

    def __init__(self, network: Network, targets: list[str]) -> None:
        self._network, self._targets = network, targets
        self._n_cases = self._n_faulty = 0
        self._errors: dict[int, str] = {}
        self._caveats = CaseCaveats()
        self._answers, self._first_suspects, self._first_threes = _Rate(), _Rate(), _Rate()
        self._false_alarms = _Rate()
        self._bins = [_CalibrationBin() for _ in _EDGES[1:]]

    def add(self, row: Evidence, result: CaseResult) -> None:
        """Compare the result of the next row with the truth in that row's targets."""
        network = self._network
        try:
            states = resolve_assignment(network, {n: row[n] for n in self._targets if n in row}, "truth")
        except HornbeamError as error:
            result = FailedCase(str(error))
        self._caveats.add(result)
        if isinstance(result, FailedCase):
            self._errors[self._n_cases + len(self._errors)] = result.error
        else:
            self._score(result, {network.names[v]: network.nodes[v].states[s] for v, s in states.items()})

    def result(self) -> Validation:
        if not self._n_cases:
            cause = f" The first: {self._errors[0]}" if self._errors else ""
            raise InputError(f"There is no case that could be explained.{cause}")
        calibration = [
            {
                "low": low,
                "high": high,
                "n_suspects": each.n_suspects,
                "posterior": each.posteriors / each.n_suspects,
                "observed": each.n_true / each.n_suspects,
            }
            for (low, high), each in zip(pairwise(_EDGES), self._bins, strict=True)
            if each.n_suspects
        ]
        brier = prior_brier = None
        if n_suspects := sum(each.n_suspects for each in self._bins):
            brier = sum(each.squared_errors for each in self._bins) / n_suspects
            prior_brier = sum(each.prior_squared_errors for each in self._bins) / n_suspects
        return Validation(
            n_cases=self._n_cases,
            n_faulty=self._n_faulty,
            answer_right=self._answers.share(),
            first_suspect_right=self._first_suspects.share(),
            first_three_right=self._first_threes.share(),
            false_alarms=self._false_alarms.share(),
            brier=brier,
            prior_brier=prior_brier,
            calibration=calibration,
            errors=self._errors,
            notes=self._caveats.notes(),
        )

    def _score(self, found: Explanations, truth: Mapping[str, str]) -> None:
        def holds(name: str, state: str) -> bool | None:
            return truth[name] == state if name in truth else None

        suspects = found.suspects
        are_true = [holds(each.variable, each.state) for each in suspects]
        self._n_cases += 1
        if any(are_true):
            self._n_faulty += 1
            answer = found.best.assignment if found.best else {}
            names_a_fault = any(answer.get(each.variable) == each.state for each in suspects)
            self._answers.add(_all_known([names_a_fault, *(holds(*pair) for pair in answer.items())]))
            self._first_suspects.add(are_true[0])
            self._first_threes.add(_any_known(are_true[:3]))
        elif suspects and None not in are_true:
            self._false_alarms.add(suspects[0].posterior > 0.5)
        for suspect, is_true in zip(suspects, are_true, strict=True):
            if is_true is not None:
                self._bins[bisect.bisect_right(_EDGES[1:-1], suspect.posterior)].add(suspect, is_true)


def _all_known(values: list[bool | None]) -> bool | None:
    """Whether all are true, or None if that depends on the unknown ones."""
    if False in values:
        return False
    return None if None in values else True


def _any_known(values: list[bool | None]) -> bool | None:
    """Whether any is true, or None if that depends on the unknown ones."""
    if True in values:
        return True
    return None if None in values else False
