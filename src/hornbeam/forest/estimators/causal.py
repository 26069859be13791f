"""`CausalForest`."""

from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.models.causal import CausalModel


class CausalForest(ForestEstimator, CausalModel):
    """The effect of a treatment on an outcome, on average and for each row: a Bayesian causal forest.

    The treatment is two arms or more, or a dose. The outcome is a number, one of two classes, or a censored
    duration. Averages are doubly robust, and so need not equal the mean of the rows' effects.

    It assumes that the columns hold everything that affected both the treatment and the outcome, and nothing
    that the treatment changed. Importance, partial dependence and SHAP values are those of the effect.

    Args:
        n_trees: Trees of each arm's own part of the outcome. "auto" is 30.
        n_chains: Independent chains, which can run side by side. "auto" is 4.
        n_draws: Draws kept from each chain. "auto" is 100.
        n_burn: Iterations discarded from the start of each chain. "auto" is 80 to 130, by the rows.
        thin: Iterations for each kept draw. "auto" is 2.
        drop_outliers: Leave out, with a warning, the few outcomes that lie alone far beyond all others.
            With "auto", only those that are codes for a blank, such as 9999.
            By default they are kept, since they may be the effect.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies. "auto" is counts for a frequency table, and otherwise relative.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        treatment_name_: The name of the column or the Series that was given as `treatment`, or None.
        arms_: Its values, with the control first. A dose has none.
        outcome_classes_: An outcome's two values, or None. Effects are on the probability of the second.
        event_: A censored outcome's event in words, such as "status is dead", or None.
        design_: Which of "weight" and "groups" the fit had, each with its column's name or None.
        named_columns_: By argument, the columns in which `average_effect` looks for other rows' outcomes,
            treatments and so on. It is empty unless `fit` was given all of those by name.
        screened_out_: The columns of a wide table that predicted nothing, and were left out of the fit.
        overlap_: For "all", "treated", "untreated" and "overlap": n_rows, and the share of them that is
            unsupported, having hardly any counterparts. With several arms, such a dict for each, by its name.
        outliers_: The positions of the rows that were left out.
        n_trees_: The number of trees of the effect. It counts both arms, where `n_trees` counts one.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> rng = np.random.default_rng(0)
        >>> age = rng.uniform(20, 80, 500)
        >>> treated = rng.random(500) < age / 100
        >>> pressure = 100 + age / 2 - 8 * treated + rng.normal(size=500)
        >>> model = hb.CausalForest(random_state=0).fit({"age": age}, pressure, treatment=treated)
        >>> round(model.average_effect().mean)
        -8
    """
