"""What a regressor, a classifier or a survival forest says of itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hornbeam.document import Document, Result, Section
from hornbeam.forest.families.scoring.held_out import (
    DEFAULT_LEVEL,
    HeldOut,
    scores_section,
    shows_signal,
    verdict,
)
from hornbeam.forest.families.scoring.ranking import ranking_section
from hornbeam.forest.inspection.importance import SobolIndices
from hornbeam.forest.inspection.results import DEPENDENCE_LEGEND, IMPORTANCE_LEGEND, Importance
from hornbeam.forest.models.description import (
    class_fields,
    constraint_notes,
    model_section,
    outlier_notes,
    row_fields,
)
from hornbeam.forest.models.privacy import withheld_notes
from hornbeam.rules.conditions import listed
from hornbeam.table.codes import Binned

_MAX_NAMED, _MIN_IMPORTANCE = 3, 0.01
_NO_ROWS = (
    "A saved model holds no rows, so this report leaves out which columns matter and how. For those, report "
    "model.summary(X) with your table."
)
_IMPORTANCE_LEGEND = (
    f"{IMPORTANCE_LEGEND} Columns whose effects cancel, as a start and an end do, share a bar."
)
_CURVES_LEGEND = (
    "The average curve in each third of the rows, by risk. Rows of equal risk stay together. A band is the "
    "90% interval of a typical row."
)
_CAUSES_LEGEND = (
    "The share of the rows that each cause strikes first, with the 90% interval of that share. At any time, "
    "the shares add up to the chance that some cause has struck."
)
_TRACE_LEGEND = (
    "The model averages many draws. Lines that drift, or chains that keep apart, mean that more draws would "
    "change it."
)


@dataclass(frozen=True, eq=False, repr=False)
class ModelSummary(Result):
    """A model's held-out scores, its description and its caveats: the result of `summary`.

    It prints what `hornbeam fit` prints, and `hornbeam.write_report` takes it.

    Attributes:
        held_out: The scores that it shows, or None.
        level: The level of the intervals whose coverage and width it shows.
    """

    held_out: HeldOut | None
    level: float
    _model: Any  # without the labels of very rare classes
    _rows: Binned | None  # to average over

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the model should know."""
        model = self._model
        return (
            *constraint_notes(model._saved()),
            *model._posterior.family.notes(),
            *(self.held_out.notes if self.held_out else ()),
            *outlier_notes(model),
            *withheld_notes(model.classes_.tolist() if hasattr(model, "classes_") else ()),
        )

    def to_dict(self) -> dict[str, Any]:
        """The summary and its notes, as `hornbeam fit --json` gives them."""
        model, posterior = self._model, self._model._posterior
        is_ordinal = isinstance(getattr(model, "ordered", None), list) or model.family_ == "ordinal"
        return {
            "task": "ordinal" if is_ordinal else posterior.family.task,
            "estimator": model._estimator,
            "family": model.family_,
            "target": model.target_name_,
            **class_fields(posterior.family),
            "columns": list(model.columns_),
            "n_groups": len(model.group_effects_),
            **row_fields(model),
            "held_out": self.held_out and self.held_out.to_dict(level=self.level),
            "notes": list(self.notes),
        }

    @property
    def _target(self) -> str:
        return self._model.target_name_ or "y"

    @cached_property
    def _importance(self) -> Importance | None:
        """Importance over the rows. None without rows, or where it would only divide up noise."""
        if self._rows is None or (self.held_out is not None and not shows_signal(self.held_out)):
            return None
        indices = SobolIndices(self._model._posterior, self._rows)
        return indices.of_columns_joined(DEFAULT_LEVEL, self._model.n_jobs)

    def _leading_columns(self) -> dict[str, float]:
        """The columns that matter, the most first, with their shares. Those that cancel have one entry."""
        if (found := self._importance) is None:
            return {}
        shares = zip(found.names, found.mean, strict=True)
        return {name: share for name, share in shares if share >= _MIN_IMPORTANCE}

    def _document(self, *, in_full: bool) -> Document:
        model, sections = self._model, []
        if self.held_out is not None:
            answer = verdict(self.held_out, self._target, self.level, getattr(model, "event_", None))
            if self.held_out.ranking is not None:
                sections.append(ranking_section(self.held_out.ranking))
            sections.append(scores_section(self.held_out, self.level))
        elif model.held_out_ is None and model.calibrate:
            answer = [f"The model of {self._target} is untested: the table had too few rows to hold any out."]
        else:
            answer = [f"The model of {self._target} is untested here: no held-out scores were asked for."]
        if in_full and (leading := list(self._leading_columns())[:_MAX_NAMED]):
            answer.append(f"Its predictions depend most on {listed(leading, 'and')}.")
        elif in_full and self._rows is None:
            answer.append(_NO_ROWS)
        sections += [
            Section("curves", "Survival over time", legend=_CURVES_LEGEND),
            Section("causes", "The competing causes", legend=_CAUSES_LEGEND),
            Section("importance", "Which columns matter", legend=_IMPORTANCE_LEGEND),
            Section("dependence", "How they act", legend=DEPENDENCE_LEGEND),
            model_section(model.describe()),
            Section("trace", "The sampler", legend=_TRACE_LEGEND),
        ]
        settings = model._saved().parameters
        return Document("model", f"Predicting {self._target}", answer, sections, self.notes, settings)
