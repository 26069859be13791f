"""`who_benefits`: `why`'s rules for the rows in which a treatment does most, measured in the posterior."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np

from hornbeam.checks import one_of, probability_level
from hornbeam.display import counted, format_number
from hornbeam.document import Document, Result, Section, TextTable
from hornbeam.errors import HornbeamWarning, InputError
from hornbeam.rules.results import Rule
from hornbeam.rules.why import why
from hornbeam.tablefile.given import is_path, open_table

if TYPE_CHECKING:
    from hornbeam.forest.inspection.effects import AverageEffect

Better = Literal["auto", "higher", "lower"]

_LEAST_SHARE, _LEAST_ROWS = 0.05, 10
_MAX_SEARCHED = 250_000  # rows. So many place a threshold well, and all rows then judge the rule.


@dataclass(frozen=True, eq=False, repr=False)
class Subgroup:
    """The rows that meet a rule, of those that earlier rules left.

    Attributes:
        effect: The average effect in those rows.
        difference: That effect less the average effect in the rows that are left after the rule.
        interval: The low and high ends of the interval for `difference`.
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
        """A rule is kept only where the data can answer, so only a result without rules can have a note."""
        return self.otherwise.notes

    def _document(self, *, in_full: bool) -> Document:
        section = Section("subgroups", "Where it does most")
        if self:
            legend = "Each row belongs to the first rule that it meets."
            section = replace(section, table=_subgroups_table(self), legend=legend)
        return Document(
            "effect", "Where the treatment does most", [_headline(self)], [section], self._notes()
        )


def _headline(found: Subgroups) -> str:
    if not found:
        return f"No simple rule picks out rows with a clearly {found.better} effect than the others."
    n_rows = counted(found[0].effect.n_rows, "row")
    word = "more negative" if found.better == "lower" and found[0].effect.mean < 0 else found.better
    return f"The effect is clearly {word} where {found[0].text} ({n_rows})."


def _subgroups_table(found: Subgroups) -> TextTable:
    def with_interval(*figures: float) -> str:
        return "{} ({} to {})".format(*(format_number(figure, 3) for figure in figures))

    def cells(effect: "AverageEffect") -> list[str]:
        return [f"{effect.n_rows:,}", with_interval(effect.mean, effect.low, effect.high)]

    rows = [
        [each.text, *cells(each.effect), with_interval(each.difference, *each.interval)] for each in found
    ]
    header = ["Rule", "Rows", f"Effect ({100 * found.otherwise.level:g}% interval)", "Less the rows below"]
    return TextTable(header, [*rows, ["otherwise", *cells(found.otherwise), ""]])


def who_benefits(
    model: Any,
    X: Any,
    *,
    better: Better = "auto",
    max_rules: int = 3,
    max_conditions: int = 2,
    level: float = 0.95,
) -> Subgroups:
    """Find a few rules for the rows in which a treatment does most.

    `why` proposes rules for the rows of the strongest estimated effects. A rule, and each condition in it,
    stays only if the interval for the difference that it makes excludes 0.

    Args:
        model: A fitted `CausalForest`.
        X: The rows to divide, such as the fitted ones: a frame, an array or a table file's path.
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
    effects = model.predict(X)
    if one_of("better", better, get_args(Better)) == "auto":
        chances = model.predict_propensity(X)  # Rows that have counterparts decide.
        better = "higher" if np.sum(effects * chances * (1 - chances)) >= 0 else "lower"
    sign, min_rows = 1 if better == "higher" else -1, max(_LEAST_ROWS, round(_LEAST_SHARE * len(effects)))
    is_strong, left = _upper_cluster(sign * effects, min_rows), np.ones(len(effects), bool)
    subgroups = []
    # The columns were remarked on in the fit.
    with warnings.catch_warnings(action="ignore", category=HornbeamWarning):
        rules = _proposals(model, X, is_strong, min_rows, max_rules=max_rules, max_conditions=max_conditions)
        contrasts = _Contrasts(model._averager(X, level), X, sign)
        for rule in rules:
            rule = contrasts.simplified(rule, left)
            inside = left & rule.mask(X)
            if found := contrasts.clear_gain(inside, left & ~inside):
                subgroups.append(Subgroup(*found, rule))
                left &= ~inside
        return Subgroups(tuple(subgroups), contrasts.average(left), better)


def _proposals(model: Any, X: Any, is_strong: np.ndarray, min_rows: int, **limits: Any) -> Sequence[Rule]:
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
    searched = min(1.0, _MAX_SEARCHED / len(is_strong))
    return why(
        X,
        is_strong,
        exclude=unused,
        categorical_features=categories,
        min_rows=round(searched * min_rows),
        holdout=1 - searched,
        n_jobs=model.n_jobs,
        random_state=0,
        **limits,
    )


def _upper_cluster(values: np.ndarray, min_rows: int) -> np.ndarray:
    """The rows above the cut that leaves the least variance on its sides (Otsu 1979)."""
    ordered, below = np.sort(values), np.arange(1, len(values))
    above = len(values) - below
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * above)
    between[(np.minimum(below, above) < min_rows) | (np.diff(ordered) <= 0)] = 0
    return values > (ordered[between.argmax()] if between.any() else np.inf)


@dataclass(frozen=True)
class _Contrasts:
    """Compares the average effects of sets of the rows of X."""

    average: "Callable[[np.ndarray], AverageEffect]"
    X: Any
    sign: int  # 1 if higher effects are better, and else -1

    def clear_gain(
        self, rows: np.ndarray, others: np.ndarray
    ) -> "tuple[AverageEffect, float, tuple[float, float]] | None":
        """The effect in `rows`, and its difference from the others', if that is clearly for the better."""
        if not (rows.any() and others.any()):
            return None
        own = self.average(rows)
        gain = own._less(self.average(others))
        if min(self.sign * gain.low, self.sign * gain.high) > 0 and gain.answerable:
            return own, gain.mean, (gain.low, gain.high)
        return None

    def simplified(self, rule: Rule, left: np.ndarray) -> Rule:
        """The rule without the conditions that only follow the estimates' noise."""
        for condition in reversed(rule._conditions):
            others = tuple(each for each in rule._conditions if each is not condition)
            if others:
                inside, wider = left & rule.mask(self.X), replace(rule, _conditions=others)
                rule = rule if self.clear_gain(inside, left & wider.mask(self.X) & ~inside) else wider
        return rule
