"""`why`: check the question, search some rows for rules, and measure the rules on others."""

from collections.abc import Callable, Collection
from typing import Any, Literal

import numpy as np

from hornbeam.checks import one_of, probability_level, random_generator, real_number, whole_number
from hornbeam.errors import InputError
from hornbeam.parallel.tasks import worker_count
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.clusters import (
    block_length,
    column_correlations,
    design_effect,
    intraclass_correlation,
    measured_once,
    subject_column,
)
from hornbeam.rules.conditions import first_matches
from hornbeam.rules.covering import Covering, RuleLimits, Scope
from hornbeam.rules.measuring import FoundRules, measure_rules
from hornbeam.rules.outcome import Outcome, WantedValues, read_outcome
from hornbeam.rules.results import Rules
from hornbeam.rules.weights import RowWeights
from hornbeam.table.cells import column_cells
from hornbeam.table.columns import Table, is_named_as_subject, learn_table
from hornbeam.table.frequencies import weights_are_counts
from hornbeam.table.row_values import read_groups, read_weights, row_values, warn_if_misaligned
from hornbeam.table.sources import Source
from hornbeam.tablefile.given import open_table

_MAX_LIMIT = 2**31 - 1  # Kernels take the limits as machine integers.
_MIN_GROUPS = 5
_MAX_CORRELATION = 0.25  # A column with less varies mostly within groups.
_MAX_CASES = 1e15
_HELD_OUT_SHARE = 1 / 3
# With fewer rows, or fewer of the rarer outcome, holding some out loses too many real rules.
_MIN_ROWS_TO_SPLIT, _MIN_RARER_TO_SPLIT = 2000, 400

_BY_COLUMN = "Rows with the same {!r} are alike, so they count as groups."
_TO_NAME_VALUES = " To let the rules name its values instead, list it among the categorical features."
_BY_BLOCKS = "Neighbouring rows are alike, as one subject's are, so blocks of {} rows count as groups."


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
    sample_weight: Any = None,
    weights: Literal["auto", "relative", "counts"] = "auto",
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
            a group's rows count for less. By default they are the rows that share an identifier or a
            measurement, or neighbouring rows, if those are alike.
        sample_weight: A column's name, or an array, with how much each row counts.
        weights: What that holds: "relative" weights, whose scale changes nothing, or "counts" of cases.
            "auto" is counts for a frequency table, and otherwise relative.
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
    limits = RuleLimits(
        whole_number("max_rules", max_rules, least=1, most=_MAX_LIMIT),
        whole_number("max_conditions", max_conditions, least=1, most=_MAX_LIMIT),
        whole_number("min_rows", min_rows, least=1, most=_MAX_LIMIT),
    )
    level = probability_level("level", level)
    n_threads = worker_count(n_jobs)

    exclude = [exclude] if isinstance(exclude, str) else list(() if exclude is None else exclude)
    roles = [name for name in (outcome, groups, sample_weight) if isinstance(name, str)]
    source = open_table(table, exclude=unread_columns(exclude, roles))
    warn_if_misaligned(table=table, outcome=outcome, groups=groups, sample_weight=sample_weight)
    target = read_outcome(source, outcome, WantedValues(equals, above, at_least, below, at_most))
    row_weights = _read_weights(source, sample_weight, weights, outcome, target)
    mean_copies = row_weights.values.sum() / source.n_rows if row_weights.are_counts else 1.0
    # A rule pays for each level that it could have named, so rare levels do no harm.
    columns = learn_table(
        source, categorical_features=categorical_features, exclude=[*exclude, *roles], mean_copies=mean_copies
    )
    generator, share = random_generator(random_state), _held_out_share(holdout, target, row_weights)

    subject = None
    if groups is None:
        stated = {*source.select(categorical_features), *map(source.find, roles)}
        names = [name for name in source.names if name not in stated]
        cases = row_weights.cases(row_weights.values)
        if subject := subject_column(source, names, columns, target.happened, cases):
            columns = columns.without([subject])

    def search(group_of: np.ndarray | None) -> FoundRules:
        held_out = _hold_out(row_weights, share, group_of, generator)
        return _search(columns, target, row_weights, held_out, group_of, limits, n_threads, generator)

    if groups is not None or subject is not None:
        found = search(_group_codes(source, subject or groups))
        if subject is not None:
            found = found._replace(group_notes=(_BY_COLUMN.format(subject) + _TO_NAME_VALUES,))
    else:
        found = search(None)
        if not row_weights.are_counts:  # A counted row's cases have no order, and share every value.
            found = _with_hidden_groups(found, search, columns, target, np.flatnonzero(row_weights.values))
    settings = {
        "exclude": exclude,
        "groups": _as_setting(groups),
        **(
            {} if sample_weight is None else {"sample_weight": _as_setting(sample_weight), "weights": weights}
        ),
        "categorical_features": categorical_features,
        **limits._asdict(),
        "holdout": holdout,
        "level": level,
        "random_state": random_state,
    }
    return measure_rules(found, columns, target, row_weights, level, settings)


def _with_hidden_groups(
    found: FoundRules,
    search: Callable[[np.ndarray], FoundRules],
    table: Table,
    outcome: Outcome,
    rows: np.ndarray,
) -> FoundRules:
    """Search again if what the rules leave unexplained in `rows` shows that they come in groups."""
    if length := block_length(outcome.happened[rows], found.rule_of[rows]):
        return search(np.arange(table.n_rows) // length)._replace(group_notes=(_BY_BLOCKS.format(length),))
    if name := measured_once(table, found.rules, outcome.happened, rows):
        groups = np.unique(table.values(name), return_inverse=True, equal_nan=False)[1]
        return search(groups)._replace(group_notes=(_BY_COLUMN.format(name),))
    return found


def unread_columns(exclude: Collection[str], roles: Collection[str | None]) -> list[str]:
    """The excluded columns that need not be read. An identifier is read, as it may give the groups."""
    return [name for name in exclude if name not in roles and not is_named_as_subject(str(name))]


def _as_setting(given: Any) -> str | None:
    return given if given is None or isinstance(given, str) else "given for each row"


def _read_weights(source: Source, given: Any, kind: Any, column: Any, outcome: Outcome) -> RowWeights:
    """`column` is the outcome as it was given."""
    one_of("weights", kind, ("auto", "relative", "counts"))
    if given is None:
        return RowWeights(outcome.known)
    name = source.find(given) if isinstance(given, str) else given
    values = read_weights(
        row_values(name, "The weight" if isinstance(given, str) else "sample_weight", source)
    )
    outcomes = source.cells(column) if isinstance(column, str) else column_cells(column)
    # An excluded column may be all that tells two rows of a frequency table apart.
    roles = {source.find(role) for role in (given, column) if isinstance(role, str)}
    others = (source.cells(name) for name in source.names if name not in roles)
    are_relative = not weights_are_counts(kind, values, outcomes[0], others)
    values = values * outcome.known
    if not (values[outcome.happened].any() and values[~outcome.happened].any()):
        rows = "every" if values[outcome.happened].any() else "no"
        raise InputError(f"There is nothing to explain: {outcome.text} in {rows} row that has a weight.")
    if are_relative:
        values /= values.max()
    elif not 1 <= values.sum() <= _MAX_CASES:
        raise InputError(
            f"The weights sum to {values.sum():.3g}. Counts must sum to between 1 and {_MAX_CASES:g}."
        )
    return (
        RowWeights(values > 0) if np.all((values == 0) | (values == 1)) else RowWeights(values, are_relative)
    )


def _group_codes(source: Source, groups: Any) -> np.ndarray:
    given = source.find(groups) if isinstance(groups, str) else groups
    codes, names = read_groups(row_values(given, "groups", source))
    if len(names) < _MIN_GROUPS:
        raise InputError(
            f"There are only {len(names)} groups, and rules across them need at least {_MIN_GROUPS}."
        )
    return codes


def _held_out_share(holdout: Any, outcome: Outcome, weights: RowWeights) -> float:
    if holdout is False:
        return 0.0
    cases = weights.cases(weights.values)
    n_rows, n_hits = cases.sum(), cases[outcome.happened].sum()
    is_large = n_rows >= _MIN_ROWS_TO_SPLIT and min(n_hits, n_rows - n_hits) >= _MIN_RARER_TO_SPLIT
    usual = _HELD_OUT_SHARE if is_large else 0.0
    return real_number("holdout", holdout, low=0, high=1, closed="low", auto=usual)


def _hold_out(
    weights: RowWeights, share: float, groups: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """The weight of each row that the search must not see: of whole groups, whole rows or counted cases."""
    values = weights.values
    if groups is not None:
        n_groups = groups.max() + 1
        return values * (generator.permutation(n_groups) < int(share * n_groups))[groups]
    if weights.are_counts:
        fractions, whole = np.modf(values)
        return generator.binomial(whole.astype(np.int64), share) + fractions * (
            generator.random(len(values)) < share
        )
    known = values.nonzero()[0]
    held_out = np.zeros(len(values), dtype=bool)
    held_out[generator.choice(known, int(share * len(known)), replace=False, shuffle=False)] = True
    return values * held_out


def _search(
    table: Table,
    outcome: Outcome,
    weights: RowWeights,
    held_out: np.ndarray,
    groups: np.ndarray | None,
    limits: RuleLimits,
    n_threads: int,
    generator: np.random.Generator,
) -> FoundRules:
    """Find rules in the weight that is not held out, and apply them to all rows."""
    searched = weights.values ^ held_out if held_out.dtype == np.bool_ else weights.values - held_out
    (rows, per_row, effect), correlation = weights.copies(searched, generator), 0.0
    scopes = [Scope(effect)]
    if groups is not None:
        correlation = intraclass_correlation(outcome.happened, groups, weights.cases(weights.values))
        of_groups = design_effect(outcome.happened, groups, correlation, weights.cases(searched))
        effect *= min(per_row, 1)  # A sample of the cases has smaller groups.
        scopes = [Scope(max(1.0, effect * of_groups))]
        if of_groups > 1 and not weights.are_counts:  # The cases of a counted row agree in every column.
            # A group's luck falls on both sides of a condition that varies within it (Moulton's factor).
            alike = column_correlations(table, groups)
            if (varies := alike < _MAX_CORRELATION).any():
                within = 1 + (of_groups - 1) * alike[varies].max()
                scopes.append(Scope(max(1.0, effect * within), varies))
    limits = limits._replace(min_rows=max(1, round(limits.min_rows * per_row)))
    is_hit = outcome.happened[rows]
    binned = BinnedRows(table, rows[is_hit], rows[~is_hit], limits.min_rows, n_threads)
    covering = Covering(binned, limits, n_threads, scopes)
    rules, costs = covering.find_rules()
    rule_of = first_matches(rules, table, otherwise=len(rules))
    return FoundRules(rules, costs, covering.find_giveaways(), rule_of, held_out, groups, correlation)
