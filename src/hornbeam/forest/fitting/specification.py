"""The options of each kind of model, as the user gave them. A fit checks them.

These classes are the estimators' constructors, whose docstrings describe each option. `defaults.py` says what
"auto" stands for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True, eq=False, repr=False)
class Specification:
    """The options of every model."""

    n_trees: int | str = "auto"
    n_draws: int | str = "auto"
    n_burn: int | str = "auto"
    weights: str = "auto"
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class PredictorSpec(Specification):
    """The options of a model of an outcome, which held-out rows can test."""

    calibrate: bool = True
    linear: bool | str = "auto"
    monotone: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorSpec(PredictorSpec):
    family: str = "auto"
    n_variance_trees: int | str = "auto"
    log_target: bool = False
    drop_outliers: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierSpec(PredictorSpec):
    ordered: Any = "auto"
    positive: Any = None
    class_weight: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class TreeSpec(PredictorSpec):
    """The options of the prior on trees, which XBART and BART share."""

    alpha: float = 0.95
    beta: float | str = "auto"
    max_depth: int = 20
    min_samples_leaf: int | str = "auto"
    sparse: bool | str = "auto"
    memory_mb: float = 256


@dataclass(kw_only=True, eq=False, repr=False)
class XBARTSpec(TreeSpec):
    max_features: float | str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class BARTSpec(TreeSpec):
    n_chains: int | str = "auto"
    thin: int | str = "auto"
    init: str = "xbart"
    moves: Mapping[str, float] | str = "auto"
    leaf_scale: float | str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class XBARTRegressorSpec(XBARTSpec, RegressorSpec):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class XBARTClassifierSpec(XBARTSpec, ClassifierSpec):
    sharpen: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class BARTRegressorSpec(BARTSpec, RegressorSpec):
    noise_scale: float | str = "auto"
    noise_degrees: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class BARTClassifierSpec(BARTSpec, ClassifierSpec):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class CausalSpec(Specification):
    n_chains: int | str = "auto"
    thin: int | str = "auto"
    drop_outliers: bool | str = "auto"


def _hide_fields(kind: type[Specification]) -> None:
    """Keep the constructors that `dataclass` wrote, but stop these classes from counting as dataclasses.

    Dask and other libraries hash and copy a dataclass by its fields alone, which would lose a model's fit.
    """
    if "__dataclass_fields__" in vars(kind):
        del kind.__dataclass_fields__
    for subclass in kind.__subclasses__():
        _hide_fields(subclass)


_hide_fields(Specification)
