"""Clustered rows, such as one subject's, and how much less they tell than independent rows do."""

from collections.abc import Collection, Sequence

import numpy as np

from hornbeam.rules.conditions import Condition
from hornbeam.table.columns import Table, is_named_as_subject
from hornbeam.table.folds import AUTOCORRELATION_ERRORS, neighbours_are_alike
from hornbeam.table.row_values import read_groups, row_values
from hornbeam.table.sources import Source

_MIN_CHANGES = 30  # A table that is sorted by its outcome has a few long runs, and no subjects.
_MAX_ROWS_EXAMINED = 200_000
_MAX_LAG, _ROWS_PER_LAG = 2000, 10
_BLOCK_PER_EFFECT = 4  # Blocks that are this many times as long as a subject's rows split few subjects.
_MIN_SUBJECTS = 20  # Fewer shops or machines are better named in a rule than treated as a sample.
_ODD_SUBJECTS = 5  # If only this many subjects stand out, they are the finding.
_MAX_PAIRS = 20_000
_CUT_SHARES = (0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995)


def design_effect(happened: np.ndarray, groups: np.ndarray, correlation: float, cases: np.ndarray) -> float:
    """The variance of the rate, over its variance with independent cases. `cases` counts each row's.

    It is the larger of two estimates: the groups' observed spread, and Kish's formula from their sizes.
    """
    sizes, hits = np.bincount(groups, cases), np.bincount(groups, cases * happened)
    if (n_groups := np.count_nonzero(sizes)) == 0:
        return 1.0
    total = sizes.sum()
    rate, expected = hits.sum() / total, 1 + max(np.sum(sizes**2) / total - 1, 0) * correlation
    if n_groups == 1 or rate in (0, 1):
        return float(expected)
    shown = np.sum((hits - rate * sizes) ** 2) / (total * rate * (1 - rate)) * n_groups / (n_groups - 1)
    return float(max(shown, expected))


def intraclass_correlation(happened: np.ndarray, groups: np.ndarray, cases: np.ndarray) -> float:
    """The correlation between the outcomes of two cases of one group."""
    sizes = np.bincount(groups, cases)
    centred = happened - np.sum(cases * happened) / sizes.sum()
    squares = np.sum(cases * centred**2)
    products = np.sum(np.bincount(groups, cases * centred) ** 2) - squares
    scale = np.sum(sizes * (sizes - 1)) * squares / sizes.sum()
    return float(np.clip(products / scale, 0, 1)) if scale > 0 else 0.0


def subject_column(
    source: Source, names: Collection[str], table: Table, happened: np.ndarray, cases: np.ndarray
) -> str | None:
    """The identifier among `names` whose rows are clustered, or None. Of several, the strongest is taken.

    Its rows must be alike both in the outcome and in another column. A rule on that column could then take
    a few subjects' luck for the evidence of all their rows.
    """
    effects = {}
    for name in filter(is_named_as_subject, names):
        if name in table.names and table.schema.columns[table.names.index(name)].kind != "category":
            continue
        groups, subjects = read_groups(row_values(name, "groups", source))
        if (
            _MIN_SUBJECTS <= len(subjects) < len(groups)
            and _outcomes_are_alike(happened, groups, cases)
            and _has_subject_level_column(table.without([name]), groups)
        ):
            correlation = intraclass_correlation(happened, groups, cases)
            effects[name] = design_effect(happened, groups, correlation, cases)
    return max(effects, key=effects.__getitem__, default=None)


def _outcomes_are_alike(happened: np.ndarray, groups: np.ndarray, cases: np.ndarray) -> bool:
    """Whether the intraclass correlation is clearly positive, even without the few highest groups."""
    sizes, hits = np.bincount(groups, cases), np.bincount(groups, cases * happened)
    excess = (hits - sizes * hits.sum() / sizes.sum()) / np.sqrt(sizes.clip(min=1))
    usual = np.argsort(excess, kind="stable")[:-_ODD_SUBJECTS]
    sizes, hits = sizes[usual], hits[usual]
    if not 0 < hits.sum() < sizes.sum():
        return False
    rate = hits.sum() / sizes.sum()
    # This sums the products of residuals over the pairs of cases within each group.
    products = np.sum((hits - rate * sizes) ** 2 - hits * (1 - rate) ** 2 - (sizes - hits) * rate**2)
    standard_error = rate * (1 - rate) * np.sqrt(2 * np.sum(sizes * (sizes - 1).clip(min=0)))
    return bool(products > AUTOCORRELATION_ERRORS * standard_error > 0)


def _has_subject_level_column(table: Table, groups: np.ndarray) -> bool:
    """Whether, in some column, two rows of one group differ less than half as much as two of any groups."""
    pairs = _pairs_within(groups)
    for index, column in enumerate(table.schema.columns):
        first, second = table.values(index)[pairs]
        is_known = np.isfinite(first) & np.isfinite(second)
        first, second = first[is_known], second[is_known]
        gaps = np.abs([first - second, first - np.roll(second, 1)])
        within, between = (gaps > 0 if column.kind == "category" else gaps).sum(axis=1)
        if 2 * within < between:
            return True
    return False


def _pairs_within(groups: np.ndarray) -> np.ndarray:
    """A sample of the pairs of successive rows of one group, as (first or second, pair)."""
    order = np.argsort(groups, kind="stable")
    places = np.flatnonzero(np.diff(groups[order]) == 0)
    places = np.random.default_rng(0).permutation(places)[:_MAX_PAIRS]
    return order[[places, places + 1]]


def column_correlations(table: Table, groups: np.ndarray) -> np.ndarray:
    """For each column, the largest correlation between two rows of one group in meeting a condition on it."""
    pairs, largest = _pairs_within(groups), np.zeros(len(table.schema.columns))
    if not pairs.size:
        return largest
    for index, column in enumerate(table.schema.columns):
        values = table.values(index)[pairs]
        if column.kind == "category":
            either = np.bincount(values.ravel())
            both = np.bincount(values[0][values[0] == values[1]], minlength=len(either))
        else:
            known = values[~np.isnan(values)]
            cuts = np.quantile(known, _CUT_SHARES, method="lower") if len(known) else ()
            meets = np.array(
                [np.isnan(values), *(values <= cut for cut in cuts), *(values < cut for cut in cuts)]
            )
            either, both = meets.sum(axis=(1, 2)), meets.all(axis=1).sum(axis=1)
        share = either / pairs.size
        largest[index] = np.max((2 * both / pairs.size - share**2) / (share * (1 - share) + 1e-12), initial=0)
    return largest


def measured_once(
    table: Table, rules: Sequence[Sequence[Condition]], happened: np.ndarray, rows: np.ndarray
) -> str | None:
    """The ordered column in the rules that was measured once for each subject, as an income is; or None.

    Rows with one value of it are alike beyond what the rules on other columns explain. Rows with the next
    value do not share that, as they would if the column itself mattered.
    """
    rows, scores = rows[:_MAX_ROWS_EXAMINED], {}
    values = {each.subject: table.values(each.subject.name)[rows] for rule in rules for each in rule}
    masks = [np.logical_and.reduce([each.holds(values[each.subject]) for each in rule]) for rule in rules]
    for column, own in values.items():
        is_known = ~np.isnan(own)
        distinct = np.unique(own := own[is_known])
        if column.kind == "category" or not _MIN_SUBJECTS <= len(distinct) <= len(own) / 2:
            continue
        rule_of = np.full(len(rows), len(rules))
        for index in reversed(range(len(rules))):
            if all(each.subject != column for each in rules[index]):
                rule_of[masks[index]] = index
        groups, residuals = np.searchsorted(distinct, own), _residuals(happened[rows], rule_of)[is_known]
        sizes, sums = np.bincount(groups), np.bincount(groups, residuals)
        # These sum the products of residuals over pairs of rows: within each value, and with the next value.
        within = (sums**2 - np.bincount(groups, residuals**2)) / sizes
        between = sums[1:] * sums[:-1] / np.sqrt(sizes[1:] * sizes[:-1])
        standard_error = within.std(ddof=1) / np.sqrt(len(within))
        if within.mean() > max(AUTOCORRELATION_ERRORS * standard_error, 2 * between.mean()):
            scores[column.name] = within.sum()
    return max(scores, key=scores.__getitem__, default=None)


def _residuals(happened: np.ndarray, rule_of: np.ndarray) -> np.ndarray:
    return happened - (np.bincount(rule_of, happened) / np.bincount(rule_of).clip(min=1))[rule_of]


def block_length(happened: np.ndarray, rule_of: np.ndarray) -> int | None:
    """How many neighbouring rows to take as a group, or None if the rules' residuals are independent.

    Only autocorrelation that fades with distance counts, since sorting by a column makes far rows alike too.
    """
    residuals, happened = _residuals(happened, rule_of)[:_MAX_ROWS_EXAMINED], happened[:_MAX_ROWS_EXAMINED]
    if np.count_nonzero(np.diff(happened)) < _MIN_CHANGES or not neighbours_are_alike(residuals):
        return None
    n_rows = len(residuals)
    n_lags, standard_error = min(_MAX_LAG, n_rows // _ROWS_PER_LAG), 1 / np.sqrt(n_rows)
    products = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * n_rows)) ** 2)[1 : n_lags + 1]
    autocorrelations = products / np.sum(residuals**2)
    autocorrelations -= max(autocorrelations[n_lags // 2 :].mean(), 0)
    if autocorrelations[0] <= AUTOCORRELATION_ERRORS * standard_error:
        return None
    n_near = np.argmax(np.append(autocorrelations, 0) <= standard_error)
    effect = 1 + 2 * autocorrelations[:n_near].sum()
    return min(round(_BLOCK_PER_EFFECT * effect), n_lags)
