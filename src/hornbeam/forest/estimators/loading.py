"""`hornbeam.load`."""

from importlib import import_module
from typing import Any

from hornbeam.files import FilePath
from hornbeam.forest.posterior.model_file.contents import read_model

# A file chooses among these and can name no other code.
_MODULE_OF = {
    "XBARTRegressor": "hornbeam.forest.estimators.xbart",
    "XBARTClassifier": "hornbeam.forest.estimators.xbart",
    "BARTRegressor": "hornbeam.forest.estimators.bart",
    "BARTClassifier": "hornbeam.forest.estimators.bart",
}


def load(path: FilePath) -> Any:
    """The fitted estimator that `save` wrote. Loading checks the whole file and runs none of it as code."""
    saved = read_model(path, _MODULE_OF)
    return getattr(import_module(_MODULE_OF[saved.estimator]), saved.estimator)._from_saved(saved)
