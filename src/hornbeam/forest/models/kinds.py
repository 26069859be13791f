"""The six kinds of model. Each joins the methods for one kind of outcome to one specification."""

from collections.abc import Mapping
from typing import Any

from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.fitting import specification as spec
from hornbeam.forest.models.base import ForestModel
from hornbeam.forest.models.causal import CausalModel
from hornbeam.forest.models.classifier import ClassifierModel
from hornbeam.forest.models.description import file_fields
from hornbeam.forest.models.regressor import RegressorModel
from hornbeam.forest.models.survival import SurvivalModel
from hornbeam.forest.posterior.model_file.contents import MALFORMED, read_model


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


def load_model(path: FilePath, kinds: Mapping[str, type[ForestModel]] = MODELS) -> ForestModel:
    """Open a model file as one of these classes. The default ones lack scikit-learn's conventions.

    `read_model` checks all that predicts. The fitted attributes are of any form that a model likes, so they
    are checked by use: a model that cannot give its own summary is refused.
    """
    saved = read_model(path)
    try:
        model: Any = kinds[saved.estimator]._from_saved(saved)
        summary = model.summary()
        # HTML reads all that the plain text does, and has no slow layout of tables.
        summary._repr_html_(), summary.to_dict(), file_fields(model)
    except MALFORMED as error:
        raise InputError(f"{path}: the model file is damaged: a fitted attribute is malformed.") from error
    return model
