"""`validate`: how often the diagnosis is right, on cases whose faults are known."""

import bisect
from array import array
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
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
from hornbeam.mre.no_fault import no_fault_of
from hornbeam.mre.results import Explanations
from hornbeam.mre.suspects import Suspect
from hornbeam.network.evidence import Evidence, Targets, allowed_states, choose_targets, resolve_assignment
from hornbeam.network.model import Network
from hornbeam.progress import showing_progress
from hornbeam.tablefile.options import ReadOptions

_EDGES = (0.0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)  # of the ranges of posteriors in the calibration table
_RESULTS_KEPT = 1024  # Equal cases of a batch share one result.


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
        brier: The mean squared error of the suspects' posteriors. If every case has a fault, this and the
            next two take each probability given that there is a fault.
        prior_brier: The same for their priors, which ignore the evidence.
        calibration: For each range of posteriors: low, high, n_suspects, their mean posterior, and the share
            that were true as observed.
        no_fault_calibration: For each range of `no_fault`: low, high, n_cases, its mean as posterior, and the
            share that had no fault as observed. It is empty if every case has a fault.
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
    _n_suspects: int  # the most in a case

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        errors = {str(row): error for row, error in self.errors.items()}
        fields = {name: value for name, value in asdict(self).items() if not name.startswith("_")}
        return fields | {"errors": errors, "notes": list(self.notes)}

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
        if self.calibration:
            title = "Are its probabilities right?"
            sections.append(_calibration_section("calibration", title, "Suspects", self.calibration))
        if self.curve and self._n_suspects > 1:  # With one suspect, it would mirror the other table.
            title = "Is its probability of no fault right?"
            sections.append(_calibration_section("no fault", title, "Cases", self.no_fault_calibration))
        return Document("validation", "How often the diagnosis is right", answer, sections, self.notes)


def _scores_section(found: Validation) -> Section:
    n_suspects = found._n_suspects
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
            An answer or a suspect is right only if the table shows it to be, and a case is healthy only if
            none of its truths is blank.
        targets: As for `explain`. If some default targets have no column, only the others' faults count.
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
    recorded = [name for name in targets if name in table.variables]
    missing = [name for name in targets if name not in recorded]
    if missing and (chosen is not None or not recorded):
        raise InputError(f"The cases have no column for the target {missing[0]!r}, so its truth is unknown.")
    if len(recorded) == len(table.variables):
        raise InputError("Every column is a target, so there is no evidence. Name fewer targets.")

    tally = _Tally(network, recorded, len(missing))
    for rows, results in explain_table(network, table, options, n_jobs, hidden=recorded):
        for row, result in zip(rows, results, strict=True):
            tally.add(row, result)
    return tally.result()


@dataclass
class _Rate:
    """The share of some cases that were hits."""

    n_hits: int = 0
    n_cases: int = 0

    def add(self, is_hit: bool) -> None:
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
    """The running counts of a validation. Only faults of the `recorded` targets count."""

    def __init__(self, network: Network, recorded: Collection[str], n_unrecorded: int) -> None:
        self._network, self._recorded, self._n_unrecorded = network, dict.fromkeys(recorded), n_unrecorded
        self._n_cases = self._n_confirmed = self._n_suspects = 0
        self._errors: dict[int, str] = {}
        self._caveats = CaseCaveats()
        self._hits, self._false_alarms = _Rate(), _Rate()
        self._answers, self._bests = _Rate(), _Rate()
        self._first_suspects, self._first_threes = _Rate(), _Rate()
        self._posteriors, self._priors, self._no_fault = _Calibration(), _Calibration(), _Calibration()
        # Cases that were chosen for having a fault agree only with the probabilities given a fault.
        self._are_all_faulty = True
        self._posteriors_if_faulty, self._priors_if_faulty = _Calibration(), _Calibration()
        self._prior_no_fault: dict[Network, float] = {}  # Each set of decisions has its own network.
        self._posterior_no_fault = lru_cache(_RESULTS_KEPT)(self._no_recorded_fault)
        # Each case's probability of a fault, by whether it had one
        self._fault_chances = {True: array("d"), False: array("d")}

    def add(self, row: Evidence, result: CaseResult) -> None:
        """Compare the result of the next row with the truth in that row's targets."""
        network = self._network
        try:
            states = resolve_assignment(network, {n: row[n] for n in self._recorded if n in row}, "truth")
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
        if self._n_unrecorded:
            notes.append(
                f"The table holds the truth of {len(self._recorded):,} of the "
                f"{len(self._recorded) + self._n_unrecorded:,} default targets. Each case was explained with "
                "them all, but only a fault of those counts as present, as an alarm or as right."
            )
        posteriors, priors, no_fault = self._posteriors, self._priors, self._no_fault
        if self._are_all_faulty:
            posteriors, priors, no_fault = self._posteriors_if_faulty, self._priors_if_faulty, _Calibration()
            if any(self._prior_no_fault.values()):
                notes.append(
                    "Every case has a fault, so each probability was scored given that there is one."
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
            brier=posteriors.brier(),
            prior_brier=priors.brier(),
            calibration=posteriors.ranges("n_suspects"),
            no_fault_calibration=no_fault.ranges("n_cases"),
            errors=self._errors,
            notes=tuple(notes),
            _n_suspects=self._n_suspects,
        )

    def _score(self, found: Explanations, truth: Mapping[str, str]) -> None:
        suspects = [each for each in found.suspects if each.variable in self._recorded]
        known = [(each, truth[each.variable] == each.state) for each in suspects if each.variable in truth]
        is_faulty, is_complete = any(is_true for _, is_true in known), len(known) == len(suspects)
        self._n_cases += 1
        self._n_suspects = max(self._n_suspects, len(found.suspects))
        for suspect, is_true in known:
            self._posteriors.add(suspect.posterior, is_true)
            self._priors.add(suspect.prior, is_true)
        if known and not is_faulty:
            self._are_all_faulty = False
        # Given a fault, a sole suspect is certain. And a log that fills in only what failed has no false one.
        if self._are_all_faulty and is_complete and len(known) > 1:
            self._calibrate_given_a_fault(found, known)
        if found.confirmed:
            self._n_confirmed += 1
        elif is_faulty or (is_complete and suspects):
            no_fault = self._posterior_no_fault(found) if self._n_unrecorded else found.no_fault
            self._fault_chances[is_faulty].append(1 - no_fault)
            # With a blank truth a case can be known faulty but never known healthy, which would bias this.
            if is_complete:
                self._no_fault.add(no_fault, not is_faulty)
            if is_faulty:
                self._score_faulty(found, suspects, truth)
            else:
                self._false_alarms.add(_names_one(found.answer, suspects))

    def _score_faulty(self, found: Explanations, suspects: list[Suspect], truth: Mapping[str, str]) -> None:
        """An unknown truth counts against an answer. Else a log of only what failed would show no mistake."""
        self._hits.add(_names_one(found.answer, suspects))
        for rate, each in ((self._answers, found.answer), (self._bests, found.best)):
            is_true = each is not None and each.assignment.items() <= truth.items()
            rate.add(is_true and _names_one(each, suspects))
        are_true = [truth.get(each.variable) == each.state for each in found.suspects[:3]]
        self._first_suspects.add(are_true[0])
        self._first_threes.add(any(are_true))

    def _calibrate_given_a_fault(self, found: Explanations, known: list[tuple[Suspect, bool]]) -> None:
        if found.network not in self._prior_no_fault:
            self._prior_no_fault[found.network] = self._no_recorded_fault(found, is_prior=True)
        before, after = 1 - self._prior_no_fault[found.network], 1 - self._posterior_no_fault(found)
        for suspect, is_true in known:
            self._posteriors_if_faulty.add(_share(suspect.posterior, after), is_true)
            self._priors_if_faulty.add(_share(suspect.prior, before), is_true)

    def _no_recorded_fault(self, found: Explanations, *, is_prior: bool = False) -> float:
        """The probability that none of the recorded targets has a fault."""
        faults, names, case = found._answer.faults, found.network.names, found._question().case
        states = {
            variable: mask for variable, mask in faults.states.items() if names[variable] in self._recorded
        }
        if is_prior:
            return no_fault_of(case.without_evidence(), faults._replace(states=states), None, 0.0).probability
        if len(states) == len(faults.states):
            return found.no_fault
        return no_fault_of(case, faults._replace(states=states), None, found.log_evidence).probability


def _names_one(explanation: Explanation | None, suspects: list[Suspect]) -> bool:
    states = explanation.assignment if explanation else {}
    return any(states.get(each.variable) == each.state for each in suspects)


def _share(part: float, whole: float) -> float:
    """The probability of an event given one that it implies, which rounding may have made the smaller."""
    return part / max(whole, part) if part else 0.0
