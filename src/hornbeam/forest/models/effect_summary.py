"""What a causal forest says of itself: the average effects, where the effect is greatest, and the caveats."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from hornbeam.display import format_number
from hornbeam.document import Document, Result, Section, document_of
from hornbeam.errors import InputError
from hornbeam.forest.fitting.defaults import Effects
from hornbeam.forest.fitting.inputs import NO_COLUMN
from hornbeam.forest.inspection.effects import CURVE_SLOPES, AverageEffect, Wording, averages_table
from hornbeam.forest.models.description import model_section, outlier_notes, row_fields
from hornbeam.forest.models.privacy import withheld_notes
from hornbeam.forest.posterior.diagnostics import rhat
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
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
_DOSE_LEGEND = (
    "The slope of a straight line through similar rows' doses and outcomes, averaged over the rows."
)
_OVERLAP_LEGEND = (
    "An effect is learnt by comparing treated rows with similar untreated ones. Where only one arm has rows, "
    "it is a guess."
)
_DOSE_NOTE = (
    "The effect is the slope of a straight line through the doses that were given. It need not hold at other "
    "doses."
)
_OVERLAP_NOTE = (
    "The overlap average counts most the rows that could well have had either treatment. It is not the "
    "effect in all rows."
)
_NO_ROWS = "A model file holds no rows. To find where the treatment does most, give some to who_benefits."
_OPENINGS = {"all": "On average", "overlap": "In the rows that overlap"}


@dataclass(frozen=True, eq=False, repr=False)
class ContrastSummary:
    """One arm against the control, or a dose, in one measure: an item of `EffectSummary.contrasts`.

    Attributes:
        arm: The arm, or None for a dose.
        measure: For a censored outcome, "survival" or "restricted_mean". Otherwise None.
        effects: The average effect among "all", the "treated" and the "untreated", and by "overlap".
    """

    arm: Any
    measure: str | None
    effects: dict[str, AverageEffect]
    _better: "Better"
    _model: Any
    _place: int

    @cached_property
    def subgroups(self) -> "Subgroups | None":
        """`who_benefits` on the fitted rows. None without those, or if no average can be answered."""
        from hornbeam.rules.subgroups import who_benefits

        source, level = self._model._fitted_source, self.effects["all"].level
        if source is None or self._answered is None:
            return None
        return who_benefits(
            self._model, source, arm=self.arm, measure=self.measure, better=self._better, level=level
        )

    def to_dict(self) -> dict[str, Any]:
        """The attributes, with those of the subgroups, as strict JSON."""
        found = {} if self.subgroups is None else self.subgroups.to_dict()
        found.pop("notes", None)
        if self._answered is None and self._model._fitted_source is not None:
            found = {"better": None, "subgroups": [], "otherwise": self.effects["all"].to_dict()}
        effects = {among: effect.to_dict() for among, effect in self.effects.items()}
        return {"arm": self.arm, "measure": self.measure, "effects": effects, **found}

    def __repr__(self) -> str:
        return f"<{self._sentence()}>"

    @property
    def _wording(self) -> Wording:
        return self.effects["all"]._wording

    @property
    def _answered(self) -> AverageEffect | None:
        """The effect in all rows if the data allow it, or else the first for which they do."""
        return next((effect for effect in self.effects.values() if effect.answerable), None)

    @property
    def _shown(self) -> dict[str, AverageEffect]:
        """The averages for people to read. That by overlap is only for where all rows have none."""
        is_needed = not self.effects["all"].answerable
        return {among: effect for among, effect in self.effects.items() if among != "overlap" or is_needed}

    def _sentence(self) -> str:
        found, wording = self._answered, self._wording
        if found is None:
            if wording.is_dose:
                return "The data cannot answer: the columns nearly determine each row's dose."
            of = "" if wording.arm is None else f" for {wording.cause}"
            return f"The data cannot answer{of}: the two arms' rows differ so much that few can be compared."
        is_clear = not found.low <= 0 <= found.high
        figures = (found.mean, found.low, found.high)
        if is_clear and found.mean < 0:  # "Lowers" carries the sign.
            figures = (-found.mean, -found.high, -found.low)
        mean, low, high = map(wording.number, figures)
        if is_clear:
            finding = f"{'lowers' if found.mean < 0 else 'raises'} {wording.outcome} by {mean}{wording.unit}"
        else:
            finding = f"has no clear effect on {wording.outcome}: the estimate is {mean}{wording.unit}"
        opening = _OPENINGS.get(found.among, f"In the {found.among} rows")
        cause = wording.cause if wording.is_dose else f"{wording.cause},"
        return f"{opening}, {cause} {finding} ({100 * found.level:g}% interval {low} to {high})."


@dataclass(frozen=True, eq=False, repr=False)
class EffectSummary(Result):
    """A treatment's average effects, its subgroups and its caveats: the result of `CausalForest.summary`.

    It holds what `hornbeam effect` prints, and `hornbeam.write_report` takes it.

    Attributes:
        contrasts: For each arm but the control, and each measure of a censored outcome: its `arm`, `measure`,
            `effects` and `subgroups`.
    """

    contrasts: tuple[ContrastSummary, ...]
    _model: Any

    @classmethod
    def _of(cls, model: Any, level: float, better: "Better") -> Self:
        contrasts = []
        for place, posterior in enumerate(model._contrasts):
            family = posterior.family
            arm = None if family.is_dose else model.arms_[1] if family.arm is None else family.arm
            effects = {among: model._standard_average(place, among, level) for among in model._overlap(place)}
            contrasts.append(ContrastSummary(arm, family.measure, effects, better, model, place))
        return cls(tuple(contrasts), model)

    @property
    def effects(self) -> dict[str, AverageEffect]:
        """The first contrast's averages, by the rows that they are among. Refused with several arms."""
        return self._only.effects

    @property
    def subgroups(self) -> "Subgroups | None":
        """The first contrast's subgroups, found on first use. None for a loaded or unpickled model."""
        return self._only.subgroups

    @property
    def _only(self) -> ContrastSummary:
        if len(self._model.arms_) > 2:
            raise InputError(
                "This model has several arms. Each has its effects and subgroups in `contrasts`."
            )
        return self.contrasts[0]

    @property
    def _main(self) -> list[ContrastSummary]:
        """Each arm's contrast in the first measure. Only those have their subgroups shown."""
        return [each for each in self.contrasts if each.measure == self.contrasts[0].measure]

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the effects should know."""
        model, notes = self._model, []
        for each in self._main:
            of = "" if each._wording.arm is None else f"{each._wording.arm}: "
            shown = dict.fromkeys([each.effects["all"], each._answered or each.effects["all"]])
            notes += [of + note for effect in shown for note in effect.notes]
        if any("overlap" in each._shown and each.effects["overlap"].answerable for each in self._main):
            notes.append(_OVERLAP_NOTE)
        if any(each._answered is None for each in self._main):
            notes.append("If a column is a result or a copy of the treatment, exclude it.")
        if not model.arms_:
            notes.append(_DOSE_NOTE)
        if model.horizon_ is not None:
            event = f" ({model.event_})" if model.event_ else ""
            notes.append(
                f"Survival is time without the event{event}. Its mean counts time only up to "
                f"{format_number(model.horizon_, 6)}: it is the restricted mean. Censored rows are "
                "taken to fare as did similar rows that were still followed."
            )
        screened_out = set(getattr(model, "screened_out_", ()))
        if (columns := [name for name in model.columns_ if name not in screened_out]) != [NO_COLUMN]:
            if len(columns) > _MAX_COLUMNS_NAMED:
                columns[_MAX_COLUMNS_NAMED:] = [f"{len(columns) - _MAX_COLUMNS_NAMED:,} more"]
            notes.append(f"The comparison is between rows that are alike in {listed(columns, 'and')}.")
        if screened_out:
            notes.append(
                f"Screening left out {len(screened_out):,} of the {len(model.columns_):,} columns, which "
                "showed no link to the treatment, the outcome or the effect."
            )
        design = getattr(model, "design_", {})
        if "weight" in design:
            notes.append(f"Rows are weighted by {design['weight'] or 'sample_weight'}.")
        if "groups" in design:
            notes.append(f"The intervals allow for rows that share their {design['groups'] or 'group'}.")
        notes += [*outlier_notes(model), *withheld_notes(model.outcome_classes_ or ())]
        return (*leading_notes(model), *notes, _ASSUMPTION)

    def to_dict(self) -> dict[str, Any]:
        """The summary and its notes, as `hornbeam effect --json` gives them."""
        model = self._model
        return {
            "treatment": model.treatment_name_,
            "arms": list(model.arms_),
            "outcome": model.target_name_,
            "outcome_classes": model.outcome_classes_ and list(model.outcome_classes_),
            "horizon": model.horizon_,
            "columns": list(model.columns_),
            **row_fields(model),
            **(self.contrasts[0].to_dict() if len(model.arms_) <= 2 else {}),
            **({"contrasts": [each.to_dict() for each in self.contrasts]} if len(self.contrasts) > 1 else {}),
            "notes": list(self.notes),
        }

    def _document(self, *, in_full: bool) -> Document:
        model, first = self._model, leading_notes(self._model)
        answer, sections = [*first, *dict.fromkeys(each._sentence() for each in self.contrasts)], []
        legend = _AVERAGES_LEGEND if model.arms_ else _DOSE_LEGEND
        for each in self.contrasts:
            of = "" if each._wording.arm is None else f" of {each._wording.arm}"
            on = "" if each.measure is None else f" on {each._wording.outcome}"
            table = averages_table(each._shown)
            sections.append(
                Section(f"averages {each._place}", f"The average effect{of}{on}", (), table, legend)
            )
        for each in self._main:
            if each.subgroups is not None:
                found = document_of(each.subgroups)
                answer += found.answer
                sections += [replace(own, key=f"subgroups {each._place}") for own in found.sections]
        if model._fitted_source is None:
            sections.append(Section("no rows", "Where it does most", [_NO_ROWS]))
        if model.arms_:
            sections.append(Section("overlap", "Are the arms comparable?", legend=_OVERLAP_LEGEND))
        sections.append(model_section(model.describe()))
        title = f"The effect of {model.treatment_name_ or 'the treatment'} on {model.target_name_ or 'y'}"
        return Document(
            "effect", title, answer, sections, self.notes[len(first) :], model._saved().parameters
        )


def leading_notes(model: Any) -> list[str]:
    """What a reader must know before any average."""
    return [
        *_chain_notes(model),
        *(note for each in range(len(model._contrasts)) for note in _curve_notes(model, each)),
    ]


def _curve_notes(model: Any, place: int) -> list[str]:
    traces, wording = model._contrasts[place].traces, model._wording(place)
    if not traces.keys() >= set(CURVE_SLOPES):
        return []
    below, above = (
        "{}{} (95% interval {} to {})".format(
            wording.number(traces[name].mean()),
            wording.unit,
            *map(wording.number, draw_quantiles(traces[name], interval_ends(0.95))),
        )
        for name in CURVE_SLOPES
    )
    return [
        f"The response is curved, so no one slope describes it: {wording.cause} changes {wording.outcome} by "
        f"{below} at doses below the mean of similar rows, and by {above} at doses above it."
    ]


def _chain_notes(model: Any) -> list[str]:
    """A note if the chains disagree about the average effect. The folds' brief fits may then be wrong too."""
    whole = model._posterior
    draws = [each.traces["effect_all"].reshape(whole.n_chains, -1) for each in model._contrasts]
    if whole.n_chains == 1 or draws[0].shape[1] < Effects.least_draws_to_judge:
        return []
    worst = max((value for value in map(rhat, draws) if value > Effects.most_rhat), default=None)
    if worst is None:
        return []
    return [
        f"The chains disagree (R-hat {worst:.2f}), so do not rely on these effects. Some chains may have "
        "missed an interaction of several columns: if you know of one, add it as a column."
    ]
