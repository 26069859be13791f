"""`who_benefits`: `why`'s rules for the rows in which a treatment does most, judged by the rows' outcomes."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np

from hornbeam.checks import one_of, probability_level
from hornbeam.display import counted, format_number
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.rules.conditions import Condition, Levels, Range
from hornbeam.rules.covering import RuleLimits
from hornbeam.rules.results import Rule
from hornbeam.rules.why import why
from hornbeam.tablefile.given import is_path, open_table

if TYPE_CHECKING:
    from hornbeam.forest.inspection.effects import AverageEffect

Better = Literal["auto", "higher", "lower"]

_LEAST_SHARE, _LEAST_ROWS = 0.05, 10
_DISTINCT_CUTS = 10  # of a column, since neighbouring thresholds pick nearly the same rows
_MAX_SEARCHED = 250_000  # rows. That places a threshold well, and all rows then judge the rule.


@dataclass(frozen=True, eq=False, repr=False)
class Subgroup:
    """The rows that meet a rule, of those that earlier rules left.

    Attributes:
        effect: The average effect in those rows. Its `low` and `high` are widened as `interval` is.
        difference: That effect less the average effect in the rows that are left after the rule.
        interval: The low and high ends of the interval for `difference`. It allows for the rule having been
            chosen from all those like it.
    """

    effect: "AverageEffect"
    difference: float
    interval: tuple[float, float]
    _rule: Rule = field(compare=False)

    @property
    def text(self) -> str:
        """The conditions in words."""
        return self._rule.text

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that its conditions read."""
        return self._rule.columns

    def mask(self, table: Any) -> np.ndarray:
        """Whether each row meets these conditions, whatever earlier rules say: (rows,).

        Args:
            table: A frame, a mapping or an array. It needs only the subgroup's `columns`.
        """
        return self._rule.mask(table)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON, with text and conditions as in `Rule.to_dict`."""
        return {
            "text": self.text,
            "conditions": self._rule.to_dict()["conditions"],
            "effect": self.effect.to_dict(),
            "difference": self.difference,
            "interval": list(self.interval),
        }

    def __repr__(self) -> str:
        return f"<Subgroup {self.text!r}: effect {format_number(self.effect.mean)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Result, Sequence[Subgroup]):
    """The result of `who_benefits`: a sequence of `Subgroup`, empty if no rows clearly stand out.

    Attributes:
        otherwise: The average effect in the rows that no rule takes.
        better: Which effects were sought: "higher" or "lower".
    """

    _subgroups: tuple[Subgroup, ...]
    otherwise: "AverageEffect"
    better: str

    @overload
    def __getitem__(self, index: int) -> Subgroup: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Subgroup, ...]: ...
    def __getitem__(self, index: int | slice) -> Subgroup | tuple[Subgroup, ...]:
        return self._subgroups[index]

    def __len__(self) -> int:
        return len(self._subgroups)

    def to_dict(self) -> dict[str, Any]:
        """The attributes, with subgroups and notes, as strict JSON."""
        return {
            "better": self.better,
            "subgroups": [subgroup.to_dict() for subgroup in self],
            "otherwise": self.otherwise.to_dict(),
            "notes": list(self._notes()),
        }

    def _notes(self) -> tuple[str, ...]:
        notes = (
            note for effect in (*(each.effect for each in self), self.otherwise) for note in effect.notes
        )
        return tuple(dict.fromkeys(notes))

    def _document(self, *, in_full: bool) -> Document:
        arm = self.otherwise._wording.arm
        section = Section("subgroups", f"Where {'it' if arm is None else arm} does most")
        if self:
            legend = "Each row belongs to the first rule that it meets."
            section = replace(section, table=_subgroups_table(self), legend=legend)
        return Document(
            "effect", "Where the treatment does most", [_headline(self)], [section], self._notes()
        )


def _headline(found: Subgroups) -> str:
    arm = found.otherwise._wording.arm
    of = "" if arm is None else f" of {arm}"
    if not found:
        return f"No simple rule picks out rows with a clearly {found.better} effect{of} than the others."
    n_rows = counted(found[0].effect.n_rows, "row")
    word = "more negative" if found.better == "lower" and found[0].effect.mean < 0 else found.better
    sentence = f"The effect{of} is clearly {word} where {found[0].text} ({n_rows})."
    rest, sign = found.otherwise, 1 if found.better == "higher" else -1
    if not (rest.answerable and sign * found[0].effect.mean > 0 > max(sign * rest.low, sign * rest.high)):
        return sentence
    mean, low, high = map(rest._wording.number, (rest.mean, rest.low, rest.high))
    return (
        f"{sentence} In the {counted(rest.n_rows, 'row')} that no rule picks it goes the other way: "
        f"{mean}{rest._wording.unit} ({100 * rest.level:g}% interval {low} to {high})."
    )


def _subgroups_table(found: Subgroups) -> TextTable:
    wording = found.otherwise._wording

    def with_interval(*figures: float) -> str:
        return "{} ({} to {})".format(*map(wording.number, figures))

    def cells(effect: "AverageEffect") -> list[str]:
        return [f"{effect.n_rows:,}", with_interval(effect.mean, effect.low, effect.high)]

    rows = [
        [each.text, *cells(each.effect), with_interval(each.difference, *each.interval)] for each in found
    ]
    header = [
        "Rule",
        "Rows",
        f"{wording.heading} ({100 * found.otherwise.level:g}% interval)",
        "Difference from the rest",
    ]
    return TextTable(header, [*rows, ["otherwise", *cells(found.otherwise), ""]])


def who_benefits(
    model: Any,
    X: Any,
    *,
    arm: Any = None,
    measure: Any = None,
    y: Any = None,
    treatment: Any = None,
    event: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    better: Better = "auto",
    max_rules: int = 3,
    max_conditions: int = 2,
    level: float = 0.95,
) -> Subgroups:
    """Find a few rules for the rows in which a treatment does most.

    `why` proposes rules for the rows of the strongest estimated effects. A rule, and each condition in it,
    stays only if the doubly robust difference that it makes is clear, allowing for all the rules like it.

    Args:
        model: A fitted `CausalForest`.
        X: The rows to divide: a frame, an array or a table file's path. If they are the fitted ones, the
            model knows their outcomes and weights.
        arm: The arm to compare with the control, if there are several.
        measure: For a censored outcome, "survival" (the default) or "restricted_mean".
        y: The outcomes of other rows, which correct their effects. This and the next four are by default
            the columns of X that `fit` was given by name.
        treatment: Their treatments.
        event: Their events, for a censored outcome.
        sample_weight: Their weights.
        groups: Their groups.
        better: Whether to seek the "higher" effects or the "lower". "auto" follows the average's sign.
        max_rules: The most rules.
        max_conditions: The most conditions in a rule. A range counts as one.
        level: The probability of the intervals.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> rng = np.random.default_rng(0)
        >>> X, treated = {"smokes": rng.choice(["yes", "no"], 500)}, rng.random(500) < 0.5
        >>> y = 3 * treated * (X["smokes"] == "yes") + rng.normal(size=500)
        >>> hb.who_benefits(hb.CausalForest(random_state=0).fit(X, y, treatment=treated), X)[0].text
        'smokes is yes'
    """
    if not hasattr(model, "average_effect"):
        raise InputError(f"who_benefits needs a fitted CausalForest, not {type(model).__name__}.")
    level, X = probability_level("level", level), open_table(X) if is_path(X) else X
    one_of("better", better, get_args(Better))
    averager = model._averager(model._place(arm, measure), X, (y, treatment, event, sample_weight, groups))
    if better == "auto":  # Rows that have counterparts decide.
        better = "higher" if averager.average("overlap", level).mean >= 0 else "lower"
    sign, weights = 1 if better == "higher" else -1, averager.row_weights()
    n_cases = averager.comparison.cases.sum()
    least_share = max(_LEAST_SHARE, _LEAST_ROWS / n_cases)
    is_strong = _upper_cluster(sign * averager.row_effects(), weights / weights.sum(), least_share)
    subgroups, left = [], weights > 0
    # The columns were remarked on in the fit.
    with warnings.catch_warnings(action="ignore", category=HornbeamWarning):
        # Each case is searched once. The effects are no sample, so uneven weights make them no less sure.
        counts = weights * (min(n_cases, _MAX_SEARCHED) / weights.sum())
        limits = RuleLimits(max_rules, max_conditions, min_rows=max(round(least_share * counts.sum()), 1))
        rules = _proposals(model, X, is_strong, counts, limits)
        contrasts = _Contrasts(averager, X, sign, level, _choices_by_column(model))
        for rule in rules:
            rule = contrasts.simplified(rule, left)
            inside = left & rule.mask(X)
            if gain := contrasts.clear_gain(inside, left & ~inside, rule._conditions):
                subgroups.append(Subgroup(contrasts.chosen_effect(inside, rule._conditions), *gain, rule))
                left &= ~inside
        return Subgroups(tuple(subgroups), averager.average(left, level), better)


def _proposals(
    model: Any, X: Any, is_strong: np.ndarray, counts: np.ndarray, limits: RuleLimits
) -> Sequence[Rule]:
    """The rules that `why` finds for the rows of strong effects, over the columns that the model uses."""
    if not is_strong.any():
        return ()
    names = open_table(X).names
    unused = (
        [name for name in names if name not in model.columns_] if set(model.columns_) < set(names) else []
    )
    categories = model.categorical_features
    if set(model.columns_) <= set(names):  # X may have them in other places than the fit had.
        categories = [each.name for each in model._posterior.binner.schema.columns if each.kind == "category"]
        categories += unused  # Otherwise `why` could take one of them for its groups.
    return why(
        X,
        is_strong,
        sample_weight=None if np.allclose(counts, 1) else counts,
        weights="counts",
        exclude=unused,
        categorical_features=categories,
        holdout=0,
        n_jobs=model.n_jobs,
        random_state=0,
        **limits._asdict(),
    )


def _choices_by_column(model: Any) -> dict[str, int]:
    """How many values each column has in the model's bins."""
    binner, choices = model._posterior.binner, dict.fromkeys(model.columns_, 2)
    for feature in binner.features:
        name = binner.schema.columns[feature.column_index].name
        choices[name] = max(choices[name], feature.n_bins - 1)
    return choices


def _upper_cluster(values: np.ndarray, shares: np.ndarray, least_share: float) -> np.ndarray:
    """The rows above the cut that leaves the least variance on its sides (Otsu 1979)."""
    order = np.argsort(values, kind="stable")
    ordered, shares = values[order], shares[order]
    centred = (ordered - np.sum(shares * ordered)) / (np.ptp(ordered) or 1)
    below = np.cumsum(shares)[:-1]
    is_allowed = (np.minimum(below, 1 - below) >= least_share - 1e-9) & (np.diff(ordered) > 0)
    if not is_allowed.any():
        return np.zeros(len(values), bool)
    between = np.cumsum(shares * centred)[:-1][is_allowed] ** 2 / (below * (1 - below))[is_allowed]
    return values > ordered[:-1][is_allowed][between.argmax()]


@dataclass(frozen=True)
class _Contrasts:
    """Compares the average effects of sets of the rows of X."""

    averager: Any
    X: Any
    sign: int  # 1 if higher effects are better, and else -1
    level: float
    n_values: dict[str, int]  # of each column

    def clear_gain(
        self, rows: np.ndarray, others: np.ndarray, chosen: Sequence[Condition]
    ) -> tuple[float, tuple[float, float]] | None:
        """How much the effect in `rows` differs from the others', if that is clearly for the better.

        The rows that chose the conditions also judge them, so the interval holds for all like them at once.
        """
        if not (rows.any() and others.any()):
            return None
        gain = self.averager.estimate(rows).less(self.averager.estimate(others))
        if not gain.is_answerable or gain.is_corrected != self.averager.has_outcomes:
            return None
        low, high = self._interval(gain, chosen)
        return (gain.centre, (low, high)) if min(self.sign * low, self.sign * high) > 0 else None

    def chosen_effect(self, rows: np.ndarray, chosen: Sequence[Condition]) -> "AverageEffect":
        """The average effect in rows that were chosen for it, with an interval that allows for that."""
        effect, estimate = self.averager.average(rows, self.level), self.averager.estimate(rows)
        if not estimate.is_corrected:
            return effect
        most = 1 if effect._wording.in_points and not effect._wording.is_dose else math.inf
        low, high = self._interval(estimate, chosen)
        return replace(effect, low=max(low, -most), high=min(high, most))

    def _interval(self, estimate: Any, chosen: Sequence[Condition]) -> list[float]:
        """The interval under Bonferroni's correction for the number of conditions like those chosen."""
        tail = (1 - self.level) / 2
        if estimate.is_corrected:  # The model's own averages are shrunk instead.
            tail /= max(math.prod(map(self._n_like, chosen)) / math.factorial(len(chosen)), 1)
        return list(map(float, estimate.quantiles(np.array([tail, 1 - tail]))))

    def simplified(self, rule: Rule, left: np.ndarray) -> Rule:
        """The rule without the conditions that only follow the estimates' noise."""
        for condition in reversed(rule._conditions):
            others = tuple(each for each in rule._conditions if each is not condition)
            if others:
                inside, wider = left & rule.mask(self.X), replace(rule, _conditions=others)
                rest = left & wider.mask(self.X) & ~inside
                rule = rule if self.clear_gain(inside, rest, [condition]) else wider
        return rule

    def _n_like(self, condition: Condition) -> int:
        """How many conditions of this form there were to choose from, counting one and its opposite once."""
        n_values = self.n_values.get(condition.subject.name, _DISTINCT_CUTS + 1)
        if isinstance(condition, Levels):
            n_sets = math.comb(n_values, min(len(condition.codes), n_values))
            return len(self.n_values) * (1 if n_values == 2 else n_sets)
        n_cuts = min(n_values - 1, _DISTINCT_CUTS)
        has_two_ends = isinstance(condition, Range) and None not in (condition.lower, condition.upper)
        return len(self.n_values) * (max(math.comb(n_cuts, 2), 1) if has_two_ends else n_cuts)
