"""What a causal forest says of itself: the average effects, where the effect is greatest, and the caveats."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hornbeam.display import format_number
from hornbeam.document import Document, Result, Section, document_of
from hornbeam.forest.fitting.inputs import NO_COLUMN
from hornbeam.forest.inspection.effects import AverageEffect, averages_table
from hornbeam.forest.models.description import model_section, outlier_notes, row_fields
from hornbeam.forest.models.privacy import withheld_notes
from hornbeam.rules.conditions import listed

if TYPE_CHECKING:
    from hornbeam.rules.subgroups import Better, Subgroups

_MAX_COLUMNS_NAMED = 12
_ASSUMPTION = (
    "This is a cause only if the treatment was given at random, or the table holds everything that "
    "affected both it and the outcome. No other column may be a result of the treatment."
)
_AVERAGES_LEGEND = (
    "What the outcome would be with the treatment, less what it would be without, over these rows."
)
_OVERLAP_LEGEND = (
    "An effect is learnt by comparing treated rows with like untreated ones. Where only one arm has rows, "
    "it is a guess."
)
_NO_ROWS = "A model file holds no rows. To find where the treatment does most, give some to who_benefits."


@dataclass(frozen=True, eq=False, repr=False)
class EffectSummary(Result):
    """A treatment's average effects, its subgroups and its caveats: the result of `CausalForest.summary`.

    It holds what `hornbeam effect` prints, and `hornbeam.write_report` takes it.

    Attributes:
        effects: The average effect among "all", the "treated" and the "untreated".
    """

    effects: dict[str, AverageEffect]
    _better: "Better"
    _model: Any

    @cached_property
    def subgroups(self) -> "Subgroups | None":
        """`who_benefits` on the fitted rows, found on first use. None for a loaded or unpickled model."""
        from hornbeam.rules.subgroups import who_benefits

        source = self._model._fitted_source
        level = self.effects["all"].level
        return None if source is None else who_benefits(self._model, source, better=self._better, level=level)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the effects should know."""
        columns, notes = list(self._model.columns_), list(self.effects["all"].notes)
        if columns != [NO_COLUMN]:
            if len(columns) > _MAX_COLUMNS_NAMED:
                columns[_MAX_COLUMNS_NAMED:] = [f"{len(columns) - _MAX_COLUMNS_NAMED:,} more"]
            notes.append(f"The comparison is between rows that are alike in {listed(columns, 'and')}.")
        notes += [*outlier_notes(self._model), *withheld_notes(self._model.outcome_classes_ or ())]
        return (*notes, _ASSUMPTION)

    def to_dict(self) -> dict[str, Any]:
        """The summary and its notes, as `hornbeam effect --json` gives them."""
        model = self._model
        return {
            "treatment": model.treatment_name_,
            "arms": list(model.arms_),
            "outcome": model.target_name_,
            "outcome_classes": model.outcome_classes_ and list(model.outcome_classes_),
            "columns": list(model.columns_),
            **row_fields(model),
            "effects": {among: effect.to_dict() for among, effect in self.effects.items()},
            **({} if self.subgroups is None else self.subgroups.to_dict()),
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        model, answer = self._model, self._answer()
        sections = [
            Section("averages", "The average effect", (), averages_table(self.effects), _AVERAGES_LEGEND)
        ]
        if self.subgroups is not None:
            of_subgroups = document_of(self.subgroups)
            answer += of_subgroups.answer
            sections += of_subgroups.sections
        else:
            sections.append(Section("no rows", "Where it does most", [_NO_ROWS]))
        sections += [
            Section("overlap", "Are the arms comparable?", legend=_OVERLAP_LEGEND),
            model_section(model.describe()),
        ]
        title = f"The effect of {model.treatment_name_ or 'the treatment'} on {model.target_name_ or 'y'}"
        return Document("effect", title, answer, sections, self.notes, model._saved().parameters)

    def _answer(self) -> list[str]:
        """The effect in all rows if the data allow it, or else in an arm for which they do."""
        found = next((effect for effect in self.effects.values() if effect.answerable), None)
        if found is None:
            return [
                "The data cannot answer: the two arms' rows differ so much that few can be compared.",
                "If a column is a result or a copy of the treatment, exclude it.",
            ]
        model, outcome, unit, points = self._model, self._model.target_name_ or "y", 1, ""
        if model.outcome_classes_:
            counted_class, unit, points = model.outcome_classes_[1], 100, " percentage points"
            outcome = (
                f"the chance of {outcome}"
                if counted_class is True
                else f"the chance that {outcome} is {counted_class}"
            )
        is_clear = not found.low <= 0 <= found.high
        figures = (found.mean, found.low, found.high)
        if is_clear and found.mean < 0:  # "Lowers" carries the sign.
            figures = (-found.mean, -found.high, -found.low)
        mean, low, high = (format_number(unit * figure, 3) for figure in figures)
        if is_clear:
            finding = f"{'lowers' if found.mean < 0 else 'raises'} {outcome} by {mean}{points}"
        else:
            finding = f"has no clear effect on {outcome}: the estimate is {mean}{points}"
        opening = "On average" if found.among == "all" else f"In the {found.among} rows"
        untreated, treated = model.arms_
        treatment = f"{model.treatment_name_ or 'treatment'} = {treated}, rather than {untreated},"
        return [f"{opening}, {treatment} {finding} ({100 * found.level:g}% interval {low} to {high})."]
