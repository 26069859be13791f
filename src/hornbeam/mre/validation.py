"""`validate`: how often the diagnosis is right, on cases whose faults are known."""

import bisect
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

from hornbeam.checks import listed_names
from hornbeam.display import counted, format_percent
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import HornbeamError, InputError
from hornbeam.inference.case_tables import open_cases
from hornbeam.mre.alarms import alarm_curve
from hornbeam.mre.api import check_options
from hornbeam.mre.case_results import CaseCaveats, CaseResult, FailedCase
from hornbeam.mre.cases import explain_table
from hornbeam.mre.explanation import Explanation
from hornbeam.mre.results import Explanations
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
        n_faulty: Those of them with a known fault.
        n_healthy: Those known to have none.
        hits: Of the faulty cases, the share in which the answer named a fault. It does so unless `no_fault`
            is over a half, or the evidence favours no fault.
        false_alarms: Of the healthy cases, the share in which it did.
        answer_right: Of the faulty cases, the share in which it did, and all its states were true.
        best_right: The same for `best`, even where that was offered only as "if something is wrong".
        first_suspect_right: Of the faulty cases, the share in which the first suspect was true.
        first_three_right: The share in which one of the first three was.
        curve: The hits and false_alarms of an alarm that is raised where 1 - `no_fault` reaches a threshold,
            for up to 200 thresholds. It is empty without cases of both kinds.
        auc: The area under that curve.
        brier: The mean squared error of the suspects' posteriors.
        prior_brier: The same for their priors, which ignore the evidence.
        calibration: For each range of posteriors: low, high, n_suspects, their mean posterior, and the share
            that were true as observed.
        no_fault_calibration: For each range of `no_fault`: low, high, n_cases, its mean as posterior, and the
            share that had no fault as observed.
        errors: The message of each row that could not be explained, by its position from 0.
        notes: The caveats, as sentences. Their wording may change.
    """

    n_cases: int
    n_faulty: int
    n_healthy: int
    hits: float | None
    false_alarms: float | None
    answer_right: float | None
    best_right: float | None
    first_suspect_right: float | None
    first_three_right: float | None
    curve: list[dict[str, float]]
    auc: float | None
    brier: float | None
    prior_brier: float | None
    calibration: list[dict[str, float]]
    no_fault_calibration: list[dict[str, float]]
    errors: dict[int, str]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        errors = {str(row): error for row, error in self.errors.items()}
        return asdict(self) | {"errors": errors, "notes": list(self.notes)}

    def _document(self, *, in_full: bool) -> Document:
        answer = [f"{counted(self.n_cases, 'case')}, {self.n_faulty:,} with a fault."]
        sections = [_scores_section(self)]
        if self.hits is not None and self.false_alarms is not None:
            answer.append(
                f"The answer named a fault in {format_percent(self.hits)} of those, and in "
                f"{format_percent(self.false_alarms)} of the {self.n_healthy:,} with none."
            )
            legend = (
                "The curve shows what raising an alarm at another probability of a fault would give. "
                "The dot is the answer's own point."
            )
            sections.append(Section("curve", "Hits against false alarms", legend=legend))
        sections.append(
            _calibration_section("calibration", "Are its probabilities right?", "Suspects", self.calibration)
        )
        if self.curve and _suspects_per_case(self) > 1:  # With one suspect, it would mirror the other table.
            title = "Is its probability of no fault right?"
            sections.append(_calibration_section("no fault", title, "Cases", self.no_fault_calibration))
        return Document("validation", "How often the diagnosis is right", answer, sections, self.notes)


def _suspects_per_case(found: Validation) -> float:
    return sum(each["n_suspects"] for each in found.calibration) / found.n_cases


def _scores_section(found: Validation) -> Section:
    n_suspects = _suspects_per_case(found)
    shares = {}
    if found.n_healthy:
        shares["With no fault: the answer named a fault (false alarms)"] = found.false_alarms
        shares["With a fault: the answer named one (hits)"] = found.hits
    # Among fewer suspects, the true one could not fail to be named, first, or in the first three.
    if n_suspects > 1 or not found.n_healthy:
        shares["With a fault: the answer was wholly true"] = found.answer_right
    if n_suspects > 1:
        if found.best_right != found.answer_right:
            shares["Told that there is a fault: the best explanation was wholly true"] = found.best_right
        shares["Told that there is a fault: the first suspect was true"] = found.first_suspect_right
    if n_suspects > 3:
        shares["Told that there is a fault: one of the first three was"] = found.first_three_right
    rows = [(label, format_percent(share)) for label, share in shares.items() if share is not None]
    if found.auc is not None:
        rows.append(("AUC of the probability of a fault", f"{found.auc:.3f}"))
    if found.brier is not None:
        rows.append(("Brier score", f"{found.brier:.4f}"))
        rows.append(("Brier score of the priors", f"{found.prior_brier:.4f}"))
    return Section("scores", "How often it is right", table=TextTable(("Check", "Result"), rows))


def _calibration_section(key: str, title: str, unit: str, ranges: list[dict[str, float]]) -> Section:
    rows = [
        (
            f"{each['low']:.0%} to {each['high']:.0%}",
            f"{each[f'n_{unit.lower()}']:,}",
            format_percent(each["posterior"]),
            format_percent(each["observed"]),
        )
        for each in ranges
    ]
    table = TextTable(("Posterior", unit, "Mean posterior", "Were true"), rows)
    sentence = "The last two columns agree if the posteriors are calibrated."
    return Section(key, title, [sentence], table)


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
    found = tally.result()
    if not missing:
        return found
    note = (
        f"The table holds the truth of {len(targets):,} of the {len(targets) + len(missing):,} default "
        "targets. The figures are for explaining with only those, which may give other answers."
    )
    return replace(found, notes=(*found.notes, note))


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


class _Calibration:
    """Sums over some probabilities and their outcomes, for each range of the probabilities."""

    def __init__(self) -> None:
        self._rates = [_Rate() for _ in _EDGES[1:]]
        self._sums = [0.0] * len(self._rates)
        self._squared_errors = 0.0

    def add(self, probability: float, is_true: bool) -> None:
        place = bisect.bisect_right(_EDGES[1:-1], probability)
        self._rates[place].add(is_true)
        self._sums[place] += probability
        self._squared_errors += (probability - is_true) ** 2

    def ranges(self, count_name: str) -> list[dict[str, float]]:
        return [
            {
                "low": low,
                "high": high,
                count_name: rate.n_cases,
                "posterior": total / rate.n_cases,
                "observed": rate.n_hits / rate.n_cases,
            }
            for (low, high), rate, total in zip(pairwise(_EDGES), self._rates, self._sums, strict=True)
            if rate.n_cases
        ]

    def brier(self) -> float | None:
        count = sum(rate.n_cases for rate in self._rates)
        return self._squared_errors / count if count else None


class _Tally:
    """The running counts of a validation."""

    def __init__(self, network: Network, targets: list[str]) -> None:
        self._network, self._targets = network, targets
        self._n_cases = self._n_confirmed = 0
        self._errors: dict[int, str] = {}
        self._caveats = CaseCaveats()
        self._hits, self._false_alarms = _Rate(), _Rate()
        self._answers, self._bests, self._first_suspects, self._first_threes = (
            _Rate(),
            _Rate(),
            _Rate(),
            _Rate(),
        )
        self._posteriors, self._priors, self._no_fault = _Calibration(), _Calibration(), _Calibration()
        # Each case's probability of a fault, by whether it had one
        self._fault_chances = {True: array("d"), False: array("d")}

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
        notes = list(self._caveats.notes())
        if self._n_confirmed:
            notes.append(
                f"In {counted(self._n_confirmed, 'case')} a marked fault that is no target was observed, "
                "so there was nothing to find. Only the calibration of the suspects counts those."
            )
        curve = alarm_curve(self._fault_chances[True], self._fault_chances[False])
        return Validation(
            n_cases=self._n_cases,
            n_faulty=self._hits.n_cases,
            n_healthy=self._false_alarms.n_cases,
            hits=self._hits.share(),
            false_alarms=self._false_alarms.share(),
            answer_right=self._answers.share(),
            best_right=self._bests.share(),
            first_suspect_right=self._first_suspects.share(),
            first_three_right=self._first_threes.share(),
            curve=curve.points,
            auc=curve.auc,
            brier=self._posteriors.brier(),
            prior_brier=self._priors.brier(),
            calibration=self._posteriors.ranges("n_suspects"),
            no_fault_calibration=self._no_fault.ranges("n_cases"),
            errors=self._errors,
            notes=tuple(notes),
        )

    def _score(self, found: Explanations, truth: Mapping[str, str]) -> None:
        def holds(name: str, state: str) -> bool | None:
            return truth[name] == state if name in truth else None

        suspects = found.suspects
        are_true = [holds(each.variable, each.state) for each in suspects]
        self._n_cases += 1
        for suspect, is_true in zip(suspects, are_true, strict=True):
            if is_true is not None:
                self._posteriors.add(suspect.posterior, is_true)
                self._priors.add(suspect.prior, is_true)
        if found.confirmed:
            self._n_confirmed += 1
            return
        is_faulty = _any_known(are_true)
        if is_faulty is None or not suspects:
            return

        def names_a_fault(explanation: Explanation | None) -> bool:
            states = explanation.assignment if explanation else {}
            return any(states.get(each.variable) == each.state for each in suspects)

        def is_right(explanation: Explanation | None) -> bool | None:
            states = explanation.assignment if explanation else {}
            return _all_known([names_a_fault(explanation), *(holds(*pair) for pair in states.items())])

        is_alarm = names_a_fault(found.answer)
        self._fault_chances[is_faulty].append(1 - found.no_fault)
        # With a blank truth a case can be known faulty but never known healthy, so it would bias the shares.
        if None not in are_true:
            self._no_fault.add(found.no_fault, not is_faulty)
        if not is_faulty:
            self._false_alarms.add(is_alarm)
            return
        self._hits.add(is_alarm)
        self._answers.add(is_right(found.answer))
        self._bests.add(is_right(found.best))
        self._first_suspects.add(are_true[0])
        self._first_threes.add(_any_known(are_true[:3]))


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
