"""The table of defaults: what each "auto" stands for, and how long each kind of fit and its trials run.

They were chosen on the benchmarks' tuning tables. Each class is only a heading.
The forests and priors that belong to one kind of outcome, such as a variance forest, are with its family.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.forest.families.priors import ForestDefaults, VariancePrior
from hornbeam.forest.samplers.metropolis.sampler import MoveRates
from hornbeam.table.columns import MIN_ROWS

BySize = tuple[
    tuple[int, int], ...
]  # pairs of a number of rows and a value, between which others interpolate


def by_size(table: BySize, n_rows: float) -> int:
    """Interpolate a default in the logarithm of the number of rows."""
    sizes, values = zip(*table, strict=True)
    return round(np.interp(math.log(n_rows), np.log(sizes), values))


class Trees:
    mild_sparsity = 0.5  # a power on Dirichlet column weights, which in full would starve the weak columns
    # A table is wide, so that most columns are presumed useless, with more columns than both of these allow.
    max_narrow_columns, rows_per_narrow_column = 20, 10


def columns_tried(n_columns: int) -> float:
    """How many columns each tree of a sweep tries. That is all of them up to 16."""
    return min(n_columns, 8 + 2 * math.sqrt(n_columns))


class Sweeps:
    """XBART. A larger table supports more trees, which take longer to settle, and its draws differ less."""

    n_trees: BySize = ((500, 25), (5000, 40), (20_000, 50))
    n_deep_trees = 30
    # The power on Dirichlet column weights, in percent. Many rows let a weak column overcome its weight.
    sparsity: BySize = ((2000, 50), (10_000, 100))
    # A small table's draws differ most, and cost little beside its trials.
    n_draws: BySize = ((150, 70), (1000, 40), (10_000, 40), (1_000_000, 20))
    n_burn = 8
    trial_burn: BySize = ((700, 4), (5000, 6))
    trial_draws: BySize = ((2000, 8), (8000, 10))
    side_period = 2  # The forests of the noise and of zeros matter less than f, and are regrown less often.
    outputs_per_size = 3  # For trees and trials, each so many classes count the rows once more.
    beta, deep_beta, class_beta = 1.0, 0.1, 0.5
    min_softmax_columns_tried = 8
    leaf_degrees = 3
    class_forest_variance = 3
    powers, softmax_powers = (2.0,), (7.0, 20.0, 3.0)  # of the likelihood, in the order of their trials
    # A sharpened softmax stays near its start, so it gains more from new starts than from a long chain.
    sharp_chains, sharp_burn = 3, 3
    rows_for_variance_forest = 200  # On fewer, its trees only trade their level with sigma.


class ChainDefaults(NamedTuple):
    n_trees: int
    beta: float
    moves: MoveRates
    leaf_degrees: float  # of the prior on a leaf's variance; infinite if that variance is not sampled
    forest_variance: float  # the scale of that prior, times the number of trees
    max_forest_variance: float = math.inf
    n_chains: int = 4
    n_sweeps: int = 10
    n_burn: int = 200
    n_draws: int = 100
    thin: int = 5


class Chains:
    """BART. A sharp class boundary needs a few deep trees, where rules from the prior seldom fit."""

    numbers = ChainDefaults(80, 1.0, MoveRates(grow_prune=0.6, change=0.4), 3, 1.0, max_forest_variance=3.0)
    logistic = ChainDefaults(25, 0.25, MoveRates(informed=2), 3, 60.0)
    softmax = ChainDefaults(40, 0.25, MoveRates(informed=2), math.inf, 20.0, n_burn=100, n_draws=25, thin=12)
    full_length_rows, min_length = 25_000, 0.2  # Past these rows chains shorten, down to this share.
    trial_chains, trial_sweeps, trial_burn, trial_draws, trial_thin = 2, 6, 30, 10, 12
    # Sigma is still falling if, from the first quarter of the draws to the last, it drops by both of these:
    fall_in_steps = 3  # the root mean square of the change from one draw to the next
    fall_of_target = 0.03  # of the target's standard deviation. Without noise, sigma never stops falling.
    # Chains that have not settled start again with a longer burn-in, until it passes this.
    longest_burn = 5000


class Hazards:
    """The survival forest."""

    forest = ForestDefaults(20, beta=1, max_depth=20, min_leaf=15, leaf_degrees=3, forest_variance=0.08)
    # The trees of one step in time. All the steps share their leaves' variance, which has `step_prior`.
    step = ForestDefaults(1, beta=2, max_depth=4, min_leaf=15, leaf_degrees=math.inf, forest_variance=1)
    step_prior = VariancePrior(1, 0.02, most=2.0)
    # A cause has as many stages as the cube root of its events, within these limits.
    events_per_stage, max_stages = 15, 16
    max_rates, few_stages = 2**24, 4  # A long table has fewer stages, since every row has a rate in each.
    n_burn, n_draws = 10, 80
    trial_burn, trial_draws = 4, 8


class Effects:
    """The causal forest, as chosen on ACIC 2016 and IHDP."""

    propensity = ForestDefaults(
        20, beta=1, max_depth=20, min_leaf=MIN_ROWS, leaf_degrees=1, forest_variance=1
    )
    baseline = ForestDefaults(
        70, beta=1.5, max_depth=20, min_leaf=MIN_ROWS, leaf_degrees=3, forest_variance=0.5
    )
    # Heavy tails let an arm's part grow to any size, and the tiny scale lets it vanish.
    arm = ForestDefaults(
        30, beta=1.5, max_depth=20, min_leaf=MIN_ROWS, leaf_degrees=0.5, forest_variance=1e-4
    )
    # Its leaves can fade likewise, so that even noise costs nothing.
    noise = ForestDefaults(10, beta=2, max_depth=10, min_leaf=20, leaf_degrees=1, forest_variance=0.01)
    linear_degrees = 2
    min_columns_tried = 100
    propensity_burn, propensity_draws = 10, 30
    moves = MoveRates(grow_prune=0.6, change=0.4)
    n_chains, n_draws, thin = 4, 100, 2
    # Sweeps cost a small table little beside the moves, and a large one much.
    n_sweeps: BySize = ((1000, 12), (4000, 6))
    n_burn: BySize = ((1000, 80), (4000, 130))
    # The step at which the noise's trees start, in a chain and in a fold. Until then residuals are misfit.
    noise_start, fold_noise_start = 24, 2
    n_folds = 5
    fold_sweeps: BySize = ((1000, 4), (4000, 3))  # to burn in, and as many to keep. A fold has no moves.
    fold_rows_per_arm = 25_000
    max_rows_split = 20_000  # Each counted row may become one in every fold.
    # The arms' trees get this many sweeps before the baseline's, if that cuts a small table's held-out error.
    arms_head_start, max_rows_to_try, least_gain = 3, 2000, 0.05
    # Chains of trees settle in different modes however long they run. Pooled, they cover well below this.
    most_rhat, least_draws_to_judge = 1.75, 50


class Intercepts:
    # The forest on the columns that are constant within groups. Its variance is a share of the predictor's.
    forest = ForestDefaults(10, beta=2, max_depth=10, min_leaf=MIN_ROWS, leaf_degrees=1, forest_variance=0.03)
    # Intercepts and slopes often leave the mean forest only noise, so its leaves' prior gets a heavy tail and
    # this share of its usual scale.
    leaf_degrees, leaf_scale_share = 1, 0.003


class FamilyChoice:
    share_of_ones = 0.005  # that counts have. Prices are whole numbers too, but are seldom 1.
    skewness, variation = 1.0, 0.7  # Amounts with more of both are tried with a log link first.


class Folds:
    n_folds = 5
    max_held_out = 20_000
    always_fitted = 50_000  # A fold of a larger table fits so many rows, or a fifth of them.
    origins = (0.4, 0.52, 0.64, 0.76, 0.88)  # of forecasts, as shares of the rows
    n_runs = 20  # of neighbouring rows
    max_rows_split = 200_000  # Each counted row may become one in every fold.


class Validation:
    # A comparison may stop after the first of these numbers of held-out rows. Calibration takes the second.
    rows_to_screen, rows_to_test = 100, 2000
    least_explained = 0.25  # of the outcome's variance, for a costly change to be tried
    most_sharpening = 7.0  # in one step, so a high power is tried only where a lower one has paid
    # Weighting by precision is tried where it could divide the variance of an average by so much. A short
    # trial understates this: on a thousand rows, a true factor of 6 shows as 1.5.
    least_weighting_gain = 1.2
