"""`XBARTRegressor` and `XBARTClassifier`."""

from hornbeam.forest.estimators.base import ForestClassifier, ForestRegressor
from hornbeam.forest.models.kinds import XBARTClassifierModel, XBARTRegressorModel


class XBARTRegressor(ForestRegressor, XBARTRegressorModel):
    """Accelerated Bayesian additive regression trees (He, Yalov and Hahn 2019), with outcome intervals.

    Choose it for accurate predictions, and for intervals that cover new outcomes.

    Args:
        family: The distribution of the outcome: "normal", "count" or "positive" (zeros allowed). "auto"
            chooses from the data.
        n_trees: Trees of f. "auto" is 25 to 50, rising with the rows, or 30 deep ones.
        n_draws: Sweeps kept. "auto" falls from 70 on small tables to 20 on large ones.
        n_burn: Sweeps discarded first. "auto" is 8.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 1 or, if validation prefers it, 0.1.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3, or 1 for rates.
        max_features: The share of columns that each tree may use. "auto" is 8 + 2 sqrt(p) of p columns.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does so mildly on few rows.
        n_variance_trees: Trees of a second forest, for the variance of normal noise. "auto" keeps 10 if they
            improve held-out intervals.
        calibrate: Validate on held-out rows, to choose what is "auto", to calibrate the distribution of
            outcomes, and to give `held_out_`.
        log_target: Model the logarithm of a positive target. Predictions stay on its own scale.
        drop_outliers: Leave out, with a warning, the few targets that lie alone far beyond all others.
        linear: Add to the trees a slope for each number and an effect for each level, shrunk where useless.
            "auto" does, except on a table of very many columns where validation finds that few matter.
        monotone: By column, 1 if the prediction must never fall as the column rises, or -1 if it must never
            rise. It holds in every draw.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies. "auto" is counts for a frequency table, and otherwise relative.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        memory_mb: MiB for remembering each row's leaves. Less is slower, and gives the same result.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.
        monotone_: The constrained columns' directions, by name.
        monotone_contradicted_: Those of them along which the data clearly go the other way.
        exposure_column_: The column that `fit` was given by name as the exposure, or None.
        outliers_: The positions of the rows that were left out.
        n_variance_trees_: The number of trees of the noise's variance.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> model = hb.XBARTRegressor(random_state=0).fit({"area": area}, [3 * each for each in area])
        >>> model.predict({"area": [100]}).round(-2)
        array([300.])
        >>> model.predict_interval({"area": [50, 100, 120]}, level=0.9).shape
        (3, 2)
    """


class XBARTClassifier(ForestClassifier, XBARTClassifierModel):
    """XBART for two classes or many. Choose it for accurate probabilities.

    Args:
        n_trees: Trees of f. "auto" is 25 to 50, rising with the rows.
        n_draws: Sweeps kept. "auto" falls from 70 on small tables to 20 on large ones.
        n_burn: Sweeps discarded first. "auto" is 8.
        alpha: A node of depth d splits with the prior probability alpha (1 + d)^-beta.
        beta: See `alpha`. A lower one gives deeper trees, and "auto" is 0.5.
        max_depth: The greatest depth of a tree, up to 255.
        min_samples_leaf: The fewest rows in a leaf, whatever their weights. "auto" is 3.
        max_features: The share of columns that each tree may use. "auto" is 8 + 2 sqrt(p) of p columns, or
            with more than two classes at most half, but at least 8.
        sparse: Learn which columns matter, with a Dirichlet prior. "auto" does so mildly on few rows.
        sharpen: Raise the likelihood to a power where that lowers the held-out loss. With more than two
            classes, "auto" then shares the draws among three chains, each with a burn-in of 3.
        ordered: Whether the classes have an order, or a list of them from the lowest. "auto" takes that of an
            ordered categorical or an Enum.
        positive: The class that reasons, pictures and `monotone` are about. Of two classes, it is by default
            the higher or the one that sorts last.
        class_weight: "balanced", or a dict by class. It multiplies the classes' odds.
        calibrate: Validate on held-out rows, to calibrate the probabilities and to give `held_out_`.
        linear: Add to the trees a slope for each number and an effect for each level, shrunk where useless.
            "auto" does, except on a table of very many columns where validation finds that few matter.
        monotone: By column, 1 if the chance of the positive class, or of the highest, must never fall as the
            column rises, or -1 if it must never rise. It holds in every draw.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies. "auto" is counts for a frequency table, and otherwise relative.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        memory_mb: MiB for remembering each row's leaves. Less is slower, and gives the same result.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        classes_: The labels, sorted.
        n_trees_: The number of trees of f.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.
        monotone_: The constrained columns' directions, by name.
        monotone_contradicted_: Those of them along which the data clearly go the other way.

    Example:
        >>> import hornbeam as hb
        >>> area = list(range(30, 130))
        >>> size = ["large" if each > 80 else "small" for each in area]
        >>> model = hb.XBARTClassifier(random_state=0).fit({"area": area}, size)
        >>> model.predict({"area": [50, 120]}).tolist()
        ['small', 'large']
        >>> model.predict_proba({"area": [50, 100, 120]}).shape
        (3, 2)
    """
