"""Held-out scores of a learnt network, which is learnt again without some cases and tested on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.display import counted, format_number, format_percent
from hornbeam.document import Document, Result, document_of
from hornbeam.inference.blank import BLANK
from hornbeam.learn.learner import Learner
from hornbeam.learn.states import StateTable
from hornbeam.learn.updating import log_probabilities
from hornbeam.mre.validation import Validation, validate
from hornbeam.network.model import Network
from hornbeam.table.folds import split_counts

_N_FOLDS = 5  # One of them is held out.
_MIN_CASES = 20
_MAX_CASES_DIAGNOSED = 2000


@dataclass(frozen=True, repr=False)
class HeldOutScores(Result):
    """How a network that is learnt from four fifths of the cases does on the rest.

    Attributes:
        n_cases: How many cases were held out.
        log_likelihood: Their mean log likelihood. Higher is better.
        without_arcs: The same for a network with no arcs.
        validation: How often the diagnosis of up to 2,000 of them was right, or None without targets.
    """

    n_cases: float
    log_likelihood: float
    without_arcs: float
    validation: Validation | None

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON."""
        return vars(self) | {"validation": None if self.validation is None else self.validation.to_dict()}

    def _document(self, *, in_full: bool) -> Document:
        answer = [
            f"On {counted(round(self.n_cases), 'held-out case')}, the network's log likelihood is "
            f"{format_number(self.log_likelihood)} a case, against {format_number(self.without_arcs)} with "
            "no arcs. Higher is better."
        ]
        title = "A learnt network on held-out cases"
        if self.validation is None:
            return Document("held-out scores", title, answer)
        diagnosis = document_of(self.validation)
        scores, *others = diagnosis.sections
        scores = replace(scores, title="Diagnosis of the held-out cases", sentences=diagnosis.answer[:1])
        answer = [*_diagnosis_sentences(self.validation), *answer]
        return Document("held-out scores", title, answer, [scores, *others], diagnosis.notes)


def _diagnosis_sentences(found: Validation) -> list[str]:
    """Whether the evidence helped at all, and the hits and false alarms of the answer itself."""
    sentences = []
    if found.brier is not None and found.prior_brier is not None and found.brier > found.prior_brier - 1e-12:
        sentences.append("On held-out cases, it predicts the targets no better than ignoring the evidence.")
    if found.hits is not None and found.false_alarms is not None:
        sentences.append(
            f"Its answer named a fault in {format_percent(found.hits)} of "
            f"{counted(found.n_faulty, 'held-out case')} that had one, and in "
            f"{format_percent(found.false_alarms)} of {found.n_healthy:,} that had none."
        )
    return sentences


def held_out_scores(learner: Learner, rng: np.random.Generator, n_jobs: int | None) -> HeldOutScores | None:
    """Score a learner on held-out cases. The result is None if there are too few cases to hold any out.

    A row that stands for many cases gives some to each side. The held-out cases have no say in which of the
    candidate cuts of a number are kept.
    """
    held_cases = split_counts(learner.cases, _N_FOLDS, rng)[:, 0]
    held = held_cases * (learner.weights / learner.cases.clip(min=1))
    fitted, n_cases = learner.weights - held, float(held_cases.sum())
    if learner.cases.sum() < _MIN_CASES or not (held.any() and fitted.any()):
        return None
    table = learner.states(fitted)
    network = learner.network(table, fitted, rng)
    rows, held = table.rows[held > 0], held[held > 0]
    # Decisions are left out of both log likelihoods.
    outcomes = np.where(np.isin(network.names, network.decisions), BLANK, rows)
    return HeldOutScores(
        n_cases=n_cases,
        log_likelihood=float(np.average(log_probabilities(network, rows), weights=held)),
        without_arcs=float(
            np.average(_log_probabilities_without_arcs(table, fitted, outcomes), weights=held)
        ),
        validation=_validation(network, _sample_of_cases(rows, held, rng), n_jobs),
    )


def _log_probabilities_without_arcs(table: StateTable, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The log probability of each of `rows` under independent variables, with their shares in `table`."""
    logs = np.zeros(len(rows))
    for variable, size in enumerate(table.sizes):
        counts = np.bincount(table.rows[:, variable] + 1, weights, size + 1)[1:] + 0.5
        logs += np.append(np.log(counts / counts.sum()), 0)[rows[:, variable]]  # A blank adds the 0.
    return logs


def _sample_of_cases(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows that each stand for one case, and are few enough to diagnose quickly."""
    is_weighted = bool(np.any(weights != 1))
    if not is_weighted and len(rows) <= _MAX_CASES_DIAGNOSED:
        return rows
    size = min(_MAX_CASES_DIAGNOSED, max(1, round(weights.sum())))
    return rng.choice(rows, size, replace=is_weighted, p=weights / weights.sum())


def _validation(network: Network, rows: np.ndarray, n_jobs: int | None) -> Validation | None:
    """Validate the diagnosis, if the rows hold both some targets and some evidence."""
    columns = {
        node.name: np.array([*node.states, None], object)[states]
        for node, states in zip(network.nodes, rows.T, strict=True)
        if np.any(states != BLANK)
    }
    if not 0 < len(columns.keys() & network.targets) < len(columns):
        return None
    return validate(network, columns, n_jobs=n_jobs)
