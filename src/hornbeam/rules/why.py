"""`why`: check the question, search some rows for rules, and measure the rules on others."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.checks import probability_level, random_generator, real_number, whole_number
from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.parallel.tasks import worker_count
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.clusters import block_length, design_effect, intraclass_correlation
from hornbeam.rules.conditions import Condition, first_matches
from hornbeam.rules.covering import Covering, Limits
from hornbeam.rules.intervals import Proportion, rate_interval, ratio_interval, risk_ratio
from hornbeam.rules.outcome import Outcome, Question, read_outcome
from hornbeam.rules.results import Group, Rule, Rules
from hornbeam.table.columns import Table, learn_table, sorted_levels
from hornbeam.table.labels import blank_rows, level_codes
from hornbeam.table.sources import Labels, Source, column_cells
from hornbeam.tablefile.given import open_table

_MAX_LIMIT = 2**31 - 1  # Kernels take the limits as machine integers.
_MIN_GROUPS = 5
_HELD_OUT_SHARE = 1 / 3
# With fewer rows, or fewer of the rarer outcome, holding some out loses too many real rules.
_MIN_ROWS_TO_SPLIT, _MIN_RARER_TO_SPLIT = 2000, 400


class _Found(NamedTuple):
    rules: list[tuple[Condition, ...]]
    costs: list[float]
    giveaways: list[Condition]
    rule_of: np.ndarray  # each row's first matching rule; "otherwise" is the last
    held_out: np.ndarray
    groups: np.ndarray | None
    correlation: float  # of the outcome within a group
    block_length: int = 0  # if the groups are blocks of neighbouring rows


def why(
    table: Any,
    outcome: Any,
    *,
    equals: Any = None,
    above: Any = None,
    below: Any = None,
    at_least: Any = None,
    at_most: Any = None,
    exclude: Collection[str] = (),
    groups: Any = None,
    categorical_features: Any = None,
    max_rules: int = 5,
    max_conditions: int = 3,
    min_rows: int = 5,
    holdout: float | Literal["auto"] = "auto",
    level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Rules:
    """Find the few rules over a table's columns under which an outcome is most clearly more frequent.

    Args:
        table: A polars or pandas frame, a mapping of columns, an array of (rows, columns), or a table
            file's path. A file may be larger than memory.
        outcome: A column's name, or an array with a value for each row. Rows where it is blank are left out.
        equals: The value to explain, or a list of them. For a boolean or 0/1 outcome the default is true.
        above: Explain the values strictly above this number or date.
        below: Explain those strictly below this. A lower and an upper limit give the values between.
        at_least: As `above`, with the limit itself included.
        at_most: As `below`, with the limit itself included.
        exclude: Columns that rules may not use.
        groups: A column's name, or an array, with each row's subject or site. Whole groups are held out, and
            a group's rows count for less. Without it, neighbouring rows that are alike stand in for groups.
        categorical_features: Columns of numbers that are really categories: names, positions or a mask.
        max_rules: The most rules.
        max_conditions: The most conditions in a rule. A range counts as one.
        min_rows: The fewest searched rows that a rule may cover, or leave.
        holdout: The share of rows that the search never sees, and that measure the rules. "auto" is a third
            given 2,000 rows, with 400 both with and without the outcome, and otherwise 0.
        level: The probability that each interval is meant to cover.
        n_jobs: Threads, as in joblib. They help from about 100,000 rows, and never change the result.
        random_state: A seed or a NumPy generator, which chooses the held-out rows.

    Returns:
        A sequence of `Rule` that apply in order, like `if` and `elif`. It is empty if nothing beats chance.

    Example:
        >>> import hornbeam as hb
        >>> table = {"plan": ["basic"] * 50 + ["pro"] * 50, "churn": [True] * 30 + [False] * 65 + [True] * 5}
        >>> rule = hb.why(table, "churn")[0]
        >>> rule.text, rule.rate, rule.rate_outside
        ('plan is basic', 0.6, 0.1)
    """
    limits = Limits(
        whole_number("max_rules", max_rules, least=1, most=_MAX_LIMIT),
        whole_number("max_conditions", max_conditions, least=1, most=_MAX_LIMIT),
        whole_number("min_rows", min_rows, least=1, most=_MAX_LIMIT),
    )
    level = probability_level("level", level)
    n_threads = worker_count(n_jobs)

    exclude = [exclude] if isinstance(exclude, str) else list(() if exclude is None else exclude)
    roles = [name for name in (outcome, groups) if isinstance(name, str)]
    source = open_table(table, exclude=[name for name in exclude if name not in roles])
    target = read_outcome(source, outcome, Question(equals, above, at_least, below, at_most))
    # A rule pays for each level that it could have named, so rare levels do no harm.
    columns = learn_table(source, categorical_features=categorical_features, exclude=[*exclude, *roles])
    generator, happened = random_generator(random_state), target.happened[target.known]

    def search(group_of: np.ndarray | None) -> _Found:
        held_out = _hold_out(target, holdout, group_of, generator)
        searched, correlation, effect = target.known & ~held_out, 0.0, 1.0
        if group_of is not None:
            correlation = intraclass_correlation(happened, group_of[target.known])
            effect = design_effect(target.happened[searched], group_of[searched], correlation)
        hits, misses = (searched & target.happened).nonzero()[0], (searched & ~target.happened).nonzero()[0]
        rows = BinnedRows(columns, hits, misses, limits.min_rows, n_threads)
        covering = Covering(rows, limits, n_threads, effect)
        rules, costs = covering.find_rules()
        rule_of = first_matches(rules, columns) % (len(rules) + 1)
        return _Found(rules, costs, covering.find_giveaways(), rule_of, held_out, group_of, correlation)

    found = search(None if groups is None else _read_groups(source, groups))
    if groups is None:
        rule_of = found.rule_of[target.known]
        rates = np.bincount(rule_of, happened) / np.bincount(rule_of).clip(min=1)
        if length := block_length(happened, happened - rates[rule_of]):
            found = search(np.arange(source.n_rows) // length)._replace(block_length=length)
    settings = {
        "exclude": exclude,
        "groups": groups if groups is None or isinstance(groups, str) else "given for each row",
        "categorical_features": categorical_features,
        **limits._asdict(),
        "holdout": holdout,
        "level": level,
        "random_state": random_state,
    }
    return _measure(found, columns, target, level, settings)


def _read_groups(source: Source, groups: Any) -> np.ndarray:
    cells = source.cells(groups) if isinstance(groups, str) else column_cells(groups)
    # Labels' own codes come in no fixed order.
    values = level_codes(cells, sorted_levels(cells)) if isinstance(cells, Labels) else cells.values
    if len(values) != source.n_rows:
        raise InputError(f"groups has {len(values):,} values, but the table has {source.n_rows:,} rows.")
    if (blanks := blank_rows(cells)).any():
        raise InputError(f"The group of row {blanks.argmax()} (from 0) is blank.")
    names, group_of = np.unique(values, return_inverse=True)
    if len(names) < _MIN_GROUPS:
        raise InputError(
            f"There are only {len(names)} groups, and rules across them need at least {_MIN_GROUPS}."
        )
    return group_of


def _hold_out(
    target: Outcome, holdout: Any, groups: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Mark the rows to keep from the search: whole groups, if there are any."""
    known, n_hits = target.known.nonzero()[0], np.count_nonzero(target.happened)
    rarer = min(n_hits, len(known) - n_hits)
    usual = _HELD_OUT_SHARE * (len(known) >= _MIN_ROWS_TO_SPLIT and rarer >= _MIN_RARER_TO_SPLIT)
    holdout = 0 if holdout is False else holdout
    share = real_number("holdout", holdout, low=0, high=1, closed="low", auto=usual)
    if groups is not None:
        return (
            target.known & (generator.permutation(groups.max() + 1) < int(share * (groups.max() + 1)))[groups]
        )
    held_out = np.zeros(len(target.known), dtype=bool)
    held_out[generator.choice(known, int(share * len(known)), replace=False, shuffle=False)] = True
    return held_out


def _measure(found: _Found, table: Table, target: Outcome, level: float, settings: dict[str, Any]) -> Rules:
    """Count each rule's rows in the whole table, and compare its rate with the later rules' rows."""
    n_groups, held_out = len(found.rules) + 1, found.held_out
    cells = found.rule_of * 4 + held_out * 2 + target.happened
    # By rule (with "otherwise" last), by searched or held out, and by miss or hit.
    counts = np.bincount(cells[target.known], minlength=4 * n_groups).reshape(n_groups, 2, 2)
    whole = counts.sum(axis=1)
    measured = counts[:, 1] if held_out.any() else whole
    total = _proportion(whole)
    # Rows that chose a rule for its high rate overstate it.
    costs = [0.0] * n_groups if held_out.any() else [*found.costs, 0.0]

    def independent(first: int, end: int) -> Proportion:
        """The measured rows of some rules, as the number of independent rows that they are worth."""
        own, effect = _proportion(measured[first:end]), 1.0
        if found.groups is not None:
            rows = (
                (held_out if held_out.any() else target.known)
                & (first <= found.rule_of)
                & (found.rule_of < end)
            )
            effect = design_effect(target.happened[rows], found.groups[rows], found.correlation)
        return Proportion(own.hits / effect, own.rows / effect)

    def group(index: int) -> Group:
        own, inside = _proportion(whole[index : index + 1]), independent(index, index + 1)
        return Group(
            int(own.rows),
            int(own.hits),
            own.hits / total.hits,
            inside.rate,
            rate_interval(inside, level, costs[index]),
        )

    def rule(index: int) -> Rule:
        inside, outside = independent(index, index + 1), independent(index + 1, n_groups)
        return Rule(
            **vars(group(index)),
            _conditions=found.rules[index],
            rate_outside=outside.rate,
            risk_ratio=risk_ratio(inside, outside),
            interval=ratio_interval(inside, outside, level, costs[index]),
            _outcome=target.text,
            _level=level,
            _is_first=index == 0,
            _schema=table.schema,
        )

    rules = [rule(index) for index in range(len(found.rules))]
    n_held_out = int(np.count_nonzero(held_out))
    return Rules(
        _rules=tuple(rules),
        otherwise=group(n_groups - 1),
        outcome=target.text,
        n_rows=int(total.rows),
        n_outcomes=int(total.hits),
        n_held_out=n_held_out,
        level=level,
        giveaways=tuple(condition.subject.name for condition in found.giveaways),
        notes=_notes(found, rules, total.rate, n_held_out, table.n_rows - int(total.rows)),
        _settings=settings,
    )


def _proportion(counts: np.ndarray) -> Proportion:
    """From rows of (misses, hits)."""
    misses, hits = map(sum, zip(*counts.tolist(), strict=True))
    return Proportion(hits, misses + hits)


def _notes(found: _Found, rules: list[Rule], rate: float, n_held_out: int, n_blank: int) -> tuple[str, ...]:
    notes = [
        f"Column {condition.subject.name!r} may give the outcome away: that {condition} all but settles it. "
        "If it is a result of the outcome or a copy of it, exclude it."
        for condition in found.giveaways
    ]
    if found.block_length:
        notes.append(
            f"Neighbouring rows are alike, as one subject's are, so blocks of {found.block_length} rows "
            "count as groups."
        )
    if n_blank:
        notes.append(f"The outcome is blank in {counted(n_blank, 'row')}, left out here.")
    if not rules:
        return tuple(notes)
    if len(rules) > 1:
        notes.append(
            "Each rule takes rows that earlier rules left, and is compared with the rows left after it."
        )
    notes += [
        f"Rule {number} has a lower rate than the whole table: it stands out only from the rows after it."
        for number, rule in enumerate(rules, 1)
        if number > 1 and rule.confirmed and rule.rate < rate
    ]
    if n_held_out:
        notes.append(
            f"Rates and ratios come from {counted(n_held_out, 'row')} that the search never saw. "
            "Counts and shares are of all rows."
        )
    else:
        notes.append(
            "The rows that chose the rules also measured them, so rates and ratios lean high. "
            "The intervals reach lower to allow for that."
        )
    notes += [
        f"Those rows do not confirm rule {number}: its interval does not lie above 1."
        for number, rule in enumerate(rules, 1)
        if not rule.confirmed
    ]
    return (*notes, "These are associations, which need not be causes.")
