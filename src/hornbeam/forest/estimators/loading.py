"""`hornbeam.load`."""

from typing import cast, get_args

from hornbeam.files import FilePath
from hornbeam.forest.estimators.bart import BARTClassifier, BARTRegressor
from hornbeam.forest.estimators.causal import CausalForest
from hornbeam.forest.estimators.survival import SurvivalForest
from hornbeam.forest.estimators.xbart import XBARTClassifier, XBARTRegressor
from hornbeam.forest.models.kinds import load_model

_Model = XBARTRegressor | XBARTClassifier | BARTRegressor | BARTClassifier | SurvivalForest | CausalForest
_KINDS = {kind.__name__: kind for kind in get_args(_Model)}


def load(path: FilePath) -> _Model:
    """Open a fitted estimator. The whole file is checked, and none of it runs as code.

    Args:
        path: A file that `save` or `hornbeam fit -o` wrote, in this release or an earlier one.

    Example:
        >>> import hornbeam as hb
        >>> hb.XBARTRegressor(n_trees=5).fit([[1], [2], [3]], [2, 4, 6]).save("model.hbm")
        >>> hb.load("model.hbm").n_trees_
        5
    """
    return cast(_Model, load_model(path, _KINDS))
