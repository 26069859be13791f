"""`SurvivalForest`."""

from typing import ClassVar

from hornbeam.forest.estimators.base import ForestEstimator
from hornbeam.forest.models.survival import SurvivalModel


class SurvivalForest(ForestEstimator, SurvivalModel):
    """A forest for the time until an event, where some rows' events have not happened yet.

    The columns multiply a baseline hazard, whose shape is free, by factors that may change with time. So
    curves may cross. Times may be tied, rows may enter late, and several causes may compete.

    Args:
        n_trees: Trees of the log hazard ratio, besides those that let it change with time. "auto" is 20.
        n_draws: Sweeps kept. "auto" is 80.
        n_burn: Sweeps discarded first. "auto" is 10.
        calibrate: Validate on held-out rows, to give `held_out_`.
        linear: Add to the trees a slope for each number and an effect for each level, as in Cox's model.
        monotone: By column, 1 if the hazard must never fall as the column rises, or -1 if it must never rise.
        weights: What `sample_weight` holds: "relative" weights, whose scale changes nothing, or "counts" of
            copies. "auto" is counts for a frequency table, and otherwise relative.
        categorical_features: Names, positions or a mask of the columns whose numbers are category codes.
        n_jobs: Threads, as in joblib. They never change the result.
        random_state: A seed, or a NumPy generator.
        verbose: Show a progress bar on a terminal.

    Attributes:
        n_trees_: The number of trees of f, which is the log hazard ratio averaged over time.
        n_features_in_: The number of columns given to `fit`.
        feature_names_in_: Their names, if they had any.
        metadata_: What was passed to `save`, after `load`.
        event_: What counted as the event, such as "churn is Yes", if its column had a name; or None.
        monotone_: The constrained columns' directions, by name.
        monotone_contradicted_: Those of them along which the data clearly go the other way.

    Example:
        >>> import numpy as np
        >>> import hornbeam as hb
        >>> load = np.tile([1.0, 4.0], 500)
        >>> life = np.random.default_rng(0).exponential(8 / load)
        >>> model = hb.SurvivalForest(random_state=0).fit({"load": load}, life.clip(max=10), event=life < 10)
        >>> model.predict_survival({"load": [1, 4]}, [2]).round(1).tolist()
        [[0.8], [0.4]]
    """

    __metadata_request__score: ClassVar = {"groups": True}
