"""The six kinds of model. Each joins the methods for one kind of outcome to one specification."""

from hornbeam.files import FilePath
from hornbeam.forest.fitting import specification as spec
from hornbeam.forest.models.base import ForestModel
from hornbeam.forest.models.causal import CausalModel
from hornbeam.forest.models.classifier import ClassifierModel
from hornbeam.forest.models.regressor import RegressorModel
from hornbeam.forest.models.survival import SurvivalModel
from hornbeam.forest.posterior.model_file.contents import read_model


class XBARTRegressorModel(RegressorModel, spec.XBARTRegressorSpec):
    _estimator = "XBARTRegressor"


class XBARTClassifierModel(ClassifierModel, spec.XBARTClassifierSpec):
    _estimator = "XBARTClassifier"


class BARTRegressorModel(RegressorModel, spec.BARTRegressorSpec):
    _estimator = "BARTRegressor"


class BARTClassifierModel(ClassifierModel, spec.BARTClassifierSpec):
    _estimator = "BARTClassifier"


# A file chooses among these, and can name no other code.
MODELS: dict[str, type[ForestModel]] = {
    kind._estimator: kind
    for kind in (
        XBARTRegressorModel,
        XBARTClassifierModel,
        BARTRegressorModel,
        BARTClassifierModel,
        SurvivalModel,
        CausalModel,
    )
}


def load_model(path: FilePath) -> ForestModel:
    """Open a model file as `hornbeam.load` does, but without scikit-learn's conventions."""
    saved = read_model(path)
    return MODELS[saved.estimator]._from_saved(saved)
