"""`hornbeam.load`."""

from importlib import import_module
from typing import Any

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.model_file import read_model

# A file chooses among these and can name no other code.
_MODULE_OF = {
    "XBARTRegressor": "hornbeam.forest.xbart",
    "XBARTClassifier": "hornbeam.forest.xbart",
    "BARTRegressor": "hornbeam.forest.bart",
    "BARTClassifier": "hornbeam.forest.bart",
}


def load(path: FilePath) -> Any:
    """The fitted estimator that `save` wrote. Loading checks the whole file and runs none of it as code."""
    saved = read_model(path)
    if saved.estimator not in _MODULE_OF:
        raise InputError(
            f"{path}: holds a {saved.estimator[:60]!r}, which this Hornbeam does not know. A newer one may."
        )
    if saved.estimator.endswith("Classifier") != (saved.posterior.classes is not None):
        raise InputError(f"{path}: the model file is damaged: its link does not suit a {saved.estimator}.")
    return getattr(import_module(_MODULE_OF[saved.estimator]), saved.estimator)._from_saved(saved)
