"""What a model file holds, and the checks on it. docs/model-files.md describes the format."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from hornbeam import __version__
from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.posterior import Calibration, Link, Posterior
from hornbeam.forest.trees.background import Background
from hornbeam.forest.trees.container import read_container, write_container
from hornbeam.forest.trees.draws import ForestDraws, Shapes
from hornbeam.forest.trees.tagged import decode, encode
from hornbeam.forest.trees.validate import require, require_array, validate_draws
from hornbeam.table.binning import Binner

# What reading JSON of the wrong shape can raise.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)


class SavedModel(NamedTuple):
    estimator: str  # the class's name
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # fitted attributes that the posterior does not imply
    posterior: Posterior
    background: Background


def write_model(path: FilePath, model: SavedModel) -> None:
    posterior = model.posterior
    try:
        classes = encode(posterior.classes)
    except TypeError as error:
        raise InputError(f"{path}: the class labels must be text, numbers or dates: {error}.") from None
    description = {
        "written_by": __version__,
        "estimator": model.estimator,
        "parameters": _storable(model.parameters),
        "attributes": _storable(model.attributes),
        "target_name": posterior.target_name,
        "link": posterior.link,
        "scale": float(posterior.scale),
        "n_chains": int(posterior.n_chains),
        "calibration": {name: float(factor) for name, factor in posterior.calibration._asdict().items()},
        "classes": classes,
        "averages_link": bool(posterior.averages_link),
        "binning": posterior.binner.to_json(),
    }
    arrays = {
        "offset": posterior.offset,
        **model.background._asdict(),
        **_forest_arrays("mean", posterior.mean),
    }
    arrays |= {f"trace.{name}": trace for name, trace in posterior.traces.items()}
    if posterior.sigma is not None:
        arrays["sigma"] = posterior.sigma
    if posterior.variance is not None:
        arrays |= _forest_arrays("variance", posterior.variance)
    write_container(path, description, arrays)


def read_model(path: FilePath) -> SavedModel:
    description, arrays = read_container(path)
    try:
        posterior = _read_posterior(description, arrays)
        validate_posterior(posterior)
        background = Background(*(arrays[name] for name in Background._fields))
        _validate_background(background, posterior)
        parameters, attributes = (
            {name: decode(value) for name, value in description[part].items()}
            for part in ("parameters", "attributes")
        )
        return SavedModel(str(description["estimator"]), parameters, attributes, posterior, background)
    except InputError as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path}: the model file is damaged: {cause[:1].lower()}{cause[1:]}.") from None
    except _MALFORMED:
        raise InputError(f"{path}: the model file is damaged: a part is missing or malformed.") from None


def validate_posterior(posterior: Posterior) -> None:
    """Raise `InputError` unless the parts agree, so that no prediction can index out of bounds."""
    n_bins, is_category = posterior.binner.n_bins, posterior.binner.is_category
    validate_draws(posterior.mean, n_bins, is_category)
    n_draws, n_outputs, classes = posterior.n_draws, posterior.mean.n_outputs, posterior.classes
    require(posterior.link in get_args(Link), "the link is unknown")
    require_array(posterior.offset, "offset", np.float64, (n_outputs,))
    for factor in (posterior.scale, *posterior.calibration):
        require(math.isfinite(factor) and factor >= 0, "a scale is negative or not finite")
    require(posterior.n_chains > 0 and n_draws % posterior.n_chains == 0, "the chains differ in length")
    require(isinstance(posterior.target_name, str | None), "the target's name is not text")
    for name, trace in posterior.traces.items():
        require(
            trace.dtype == np.float64 and trace.shape[:1] == (n_draws,), f"the trace {name!r} is malformed"
        )
    if posterior.link in ("identity", "log"):
        require(n_outputs == 1 and classes is None, "a regression has classes")
        sigma = np.empty(0) if posterior.sigma is None else posterior.sigma
        require_array(sigma, "sigma", np.float64, (n_draws,))
        require(np.all(sigma >= 0), "sigma is negative")
    else:
        n_classes = n_outputs if posterior.link == "softmax" else 2
        require(isinstance(classes, np.ndarray) and classes.shape == (n_classes,), "the classes do not fit")
        require(posterior.link == "softmax" or n_outputs == 1, "two classes need one output")
    if posterior.variance is not None:
        validate_draws(posterior.variance, n_bins, is_category)
        sizes = (posterior.variance.n_draws, posterior.variance.n_outputs)
        require(sizes == (n_draws, 1), "the variance forest does not match the mean forest")


def _validate_background(background: Background, posterior: Posterior) -> None:
    shapes, n_bins = posterior.mean.shapes, posterior.binner.n_bins
    lengths = ((len(shapes.kind) + len(shapes.start) - 1) // 2, int(n_bins.sum()))
    for name, shares, length in zip(Background._fields, background, lengths, strict=True):
        require_array(shares, name, np.float32, (length,))
        require(np.all((shares >= 0) & (shares <= 1)), f"the array {name!r} holds a share outside 0 to 1")
    require(all(shares.any() for shares in background.shares_by_feature(n_bins)), "a column has no rows")


def _storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what JSON cannot hold, such as a generator for `random_state`. Prediction needs none."""
    stored = {}
    for name, value in values.items():
        try:
            stored[name] = encode(value)
        except TypeError:
            continue
    return stored


def _forest_arrays(prefix: str, forest: ForestDraws) -> dict[str, np.ndarray]:
    arrays = {**forest.shapes._asdict(), "shape_of": forest.shape_of, "values": forest.values}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _read_forest(prefix: str, arrays: Mapping[str, np.ndarray]) -> ForestDraws:
    shapes = Shapes(*(arrays[f"{prefix}.{name}"] for name in Shapes._fields))
    return ForestDraws(shapes, arrays[f"{prefix}.shape_of"], arrays[f"{prefix}.values"])


def _read_posterior(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Posterior:
    traces = sorted(name for name in arrays if name.startswith("trace."))
    return Posterior(
        binner=Binner.from_json(description["binning"]),
        mean=_read_forest("mean", arrays),
        link=description["link"],
        offset=arrays["offset"],
        scale=float(description["scale"]),
        n_chains=int(description["n_chains"]),
        sigma=arrays.get("sigma"),
        variance=_read_forest("variance", arrays) if "variance.values" in arrays else None,
        calibration=Calibration(*(float(description["calibration"][name]) for name in Calibration._fields)),
        classes=decode(description["classes"]),
        averages_link=bool(description["averages_link"]),
        target_name=description["target_name"],
        traces={name.removeprefix("trace."): arrays[name] for name in traces},
    )
