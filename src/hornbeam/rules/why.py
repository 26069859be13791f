"""`why`: check the question, search some rows for rules, and measure the rules on others."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from hornbeam.checks import probability_level, random_generator, real_number, whole_number
from hornbeam.errors import InputError
from hornbeam.parallel.tasks import worker_count
from hornbeam.rules.binning import BinnedRows
from hornbeam.rules.clusters import block_length, design_effect, intraclass_correlation
from hornbeam.rules.conditions import first_matches
from hornbeam.rules.covering import Covering, RuleLimits
from hornbeam.rules.measuring import FoundRules, measure_rules
from hornbeam.rules.outcome import Outcome, WantedValues, read_outcome
from hornbeam.rules.results import Rules
from hornbeam.table.columns import Table, learn_table
from hornbeam.table.row_values import read_groups, row_values, warn_if_misaligned
from hornbeam.table.sources import Source
from hornbeam.tablefile.given import open_table

_MAX_LIMIT = 2**31 - 1  # Kernels take the limits as machine integers.
_MIN_GROUPS = 5
_HELD_OUT_SHARE = 1 / 3
# With fewer rows, or fewer of the rarer outcome, holding some out loses too many real rules.
_MIN_ROWS_TO_SPLIT, _MIN_RARER_TO_SPLIT = 2000, 400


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
    limits = RuleLimits(
        whole_number("max_rules", max_rules, least=1, most=_MAX_LIMIT),
        whole_number("max_conditions", max_conditions, least=1, most=_MAX_LIMIT),
        whole_number("min_rows", min_rows, least=1, most=_MAX_LIMIT),
    )
    level = probability_level("level", level)
    n_threads = worker_count(n_jobs)

    exclude = [exclude] if isinstance(exclude, str) else list(() if exclude is None else exclude)
    roles = [name for name in (outcome, groups) if isinstance(name, str)]
    source = open_table(table, exclude=[name for name in exclude if name not in roles])
    warn_if_misaligned(table=table, outcome=outcome, groups=groups)
    target = read_outcome(source, outcome, WantedValues(equals, above, at_least, below, at_most))
    # A rule pays for each level that it could have named, so rare levels do no harm.
    columns = learn_table(source, categorical_features=categorical_features, exclude=[*exclude, *roles])
    generator, share = random_generator(random_state), _held_out_share(holdout, target)

    def search(group_of: np.ndarray | None) -> FoundRules:
        held_out = _hold_out(target, share, group_of, generator)
        return _search(columns, target, held_out, group_of, limits, n_threads)

    if groups is not None:
        found = search(_group_codes(source, groups))
    else:
        found = search(None)
        length = block_length(target.happened[target.known], found.rule_of[target.known])
        if length is not None:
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
    return measure_rules(found, columns, target, level, settings)


def _group_codes(source: Source, groups: Any) -> np.ndarray:
    given = source.find(groups) if isinstance(groups, str) else groups
    codes, names = read_groups(row_values(given, "groups", source))
    if len(names) < _MIN_GROUPS:
        raise InputError(
            f"There are only {len(names)} groups, and rules across them need at least {_MIN_GROUPS}."
        )
    return codes


def _held_out_share(holdout: Any, outcome: Outcome) -> float:
    if holdout is False:
        return 0.0
    n_rows, n_hits = np.count_nonzero(outcome.known), np.count_nonzero(outcome.happened)
    is_large = n_rows >= _MIN_ROWS_TO_SPLIT and min(n_hits, n_rows - n_hits) >= _MIN_RARER_TO_SPLIT
    usual = _HELD_OUT_SHARE if is_large else 0.0
    return real_number("holdout", holdout, low=0, high=1, closed="low", auto=usual)


def _hold_out(
    outcome: Outcome, share: float, groups: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Mark the rows that the search must not see. With groups, whole groups are marked."""
    if groups is not None:
        n_groups = groups.max() + 1
        is_held_out = generator.permutation(n_groups) < int(share * n_groups)
        return outcome.known & is_held_out[groups]
    known = outcome.known.nonzero()[0]
    held_out = np.zeros(len(outcome.known), dtype=bool)
    held_out[generator.choice(known, int(share * len(known)), replace=False, shuffle=False)] = True
    return held_out


def _search(
    table: Table,
    outcome: Outcome,
    held_out: np.ndarray,
    groups: np.ndarray | None,
    limits: RuleLimits,
    n_threads: int,
) -> FoundRules:
    """Find rules in the rows that are not held out, and apply them to all rows."""
    searched = outcome.known & ~held_out
    correlation, effect = 0.0, 1.0
    if groups is not None:
        correlation = intraclass_correlation(outcome.happened[outcome.known], groups[outcome.known])
        effect = design_effect(outcome.happened[searched], groups[searched], correlation)
    hits, misses = (searched & outcome.happened).nonzero()[0], (searched & ~outcome.happened).nonzero()[0]
    covering = Covering(
        BinnedRows(table, hits, misses, limits.min_rows, n_threads), limits, n_threads, effect
    )
    rules, costs = covering.find_rules()
    rule_of = first_matches(rules, table, otherwise=len(rules))
    return FoundRules(rules, costs, covering.find_giveaways(), rule_of, held_out, groups, correlation)
