"""What a model file holds, and the checks on it.

Every later version must open the files that this one writes. So a name in a file never changes its meaning,
and a field that is added later needs a default for the files without it.
"""

import contextlib
import math
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from hornbeam import __version__
from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.posterior.background import Background
from hornbeam.forest.posterior.draws import ForestDraws, Shapes
from hornbeam.forest.posterior.model_file.container import read_container, write_container
from hornbeam.forest.posterior.model_file.tagged import UnknownTagError, decode, encode
from hornbeam.forest.posterior.posterior import Calibration, Link, Posterior
from hornbeam.forest.posterior.validate import require, require_array, validate_draws
from hornbeam.table.binning import Binner

# What reading JSON of the wrong shape can raise.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)


# A file's name for each array of a `Background`.
_BACKGROUND_NAMES = ("mean.leaf_shares", "code_shares")


class SavedModel(NamedTuple):
    estimator: str  # the class's name
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # fitted attributes that the posterior does not imply
    metadata: dict[Any, Any]  # the user's
    conventions: dict[str, dict[str, str]]  # how the training file spelt its cells; checked when used
    posterior: Posterior
    background: Background


def write_model(path: FilePath, model: SavedModel) -> None:
    posterior = model.posterior
    binning, edges = _without_edges(posterior.binner)
    description = {
        "written_by": __version__,
        "estimator": model.estimator,
        "parameters": _storable(model.parameters),
        "attributes": _storable(model.attributes),
        "metadata": _encoded(model.metadata, "metadata must hold text, numbers, dates, lists and dicts"),
        "target_name": posterior.target_name,
        "link": posterior.link,
        "scale": float(posterior.scale),
        "n_chains": int(posterior.n_chains),
        "calibration": {name: float(factor) for name, factor in posterior.calibration._asdict().items()},
        "classes": _encoded(posterior.classes, "To be saved, class labels must be text, numbers or dates"),
        "averages_link": bool(posterior.averages_link),
        "binning": binning,
        "conventions": model.conventions,
    }
    arrays = {"offset": posterior.offset, "edges": edges, **_forest_arrays("mean", posterior.mean)}
    arrays |= zip(_BACKGROUND_NAMES, model.background, strict=True)
    arrays |= {f"trace.{name}": trace for name, trace in posterior.traces.items()}
    if posterior.sigma is not None:
        arrays["sigma"] = posterior.sigma
    if posterior.variance is not None:
        arrays |= _forest_arrays("variance", posterior.variance)
    write_container(path, description, arrays)


def read_model(path: FilePath, estimators: Collection[str]) -> SavedModel:
    """The checked contents of a file that holds one of these `estimators`."""
    description, arrays = read_container(path)
    try:
        estimator = description["estimator"]
        require(estimator in estimators, f"its estimator, {str(estimator)[:60]!r}, is unknown")
        posterior = _read_posterior(description, arrays)
        _validate_posterior(posterior)
        is_classifier = posterior.classes is not None
        require(estimator.endswith("Classifier") == is_classifier, f"its link does not suit a {estimator}")
        background = Background(*(arrays[name] for name in _BACKGROUND_NAMES))
        _validate_background(background, posterior)
        parameters, attributes = (_readable(description[part]) for part in ("parameters", "attributes"))
        metadata, conventions = dict(decode(description["metadata"])), description["conventions"]
        return SavedModel(estimator, parameters, attributes, metadata, conventions, posterior, background)
    except InputError as error:
        cause = str(error)[:1].lower() + str(error)[1:].rstrip(".")
    except _MALFORMED:
        cause = "a part is missing or malformed"
    writer = _release(description.get("written_by"))
    if writer > _release(__version__):
        raise InputError(
            f"{path}: was written by a newer Hornbeam, {'.'.join(map(str, writer))}, and this one cannot "
            f"read it: {cause}. Upgrade Hornbeam to load it."
        )
    raise InputError(f"{path}: the model file is damaged: {cause}.")


def _release(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", str(version))[:3]]


def _validate_posterior(posterior: Posterior) -> None:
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
    require("f" in posterior.traces, "the trace of f is missing")
    for name, trace in posterior.traces.items():
        fits = trace.dtype == np.float64 and trace.shape[:1] == (n_draws,) and trace.size > 0
        require(fits, f"the trace {name!r} is malformed")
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
    for name, shares, length in zip(_BACKGROUND_NAMES, background, lengths, strict=True):
        require_array(shares, name, np.float32, (length,))
        require(np.all((shares >= 0) & (shares <= 1)), f"the array {name!r} holds a share outside 0 to 1")
    require(all(shares.any() for shares in background.shares_by_feature(n_bins)), "a column has no rows")


def _encoded(value: Any, rule: str) -> Any:
    try:
        return encode(value)
    except TypeError as error:
        raise InputError(f"{rule}: {error}.") from None


def _storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what JSON cannot hold, such as a generator for `random_state`. Prediction needs none."""
    stored = {}
    for name, value in sorted(values.items()):
        with contextlib.suppress(TypeError):
            stored[name] = encode(value)
    return stored


def _readable(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out values of a type that only a later version knows."""
    values = {}
    for name, value in stored.items():
        with contextlib.suppress(UnknownTagError):
            values[name] = decode(value)
    return values


def _without_edges(binner: Binner) -> tuple[dict[str, Any], np.ndarray]:
    """As JSON, the edges of 20,000 columns would pass safetensors' limit for a header."""
    binning = binner.to_json()
    for feature in binning["features"]:
        feature["n_edges"] = len(feature.pop("edges"))
    return binning, np.concatenate([feature.edges for feature in binner.features])


def _read_binner(binning: Mapping[str, Any], edges: np.ndarray) -> Binner:
    counts = [feature["n_edges"] for feature in binning["features"]]
    require(min(counts) >= 0, "a count of edges is negative")
    require_array(edges, "edges", np.float64, (sum(counts),))
    parts = np.split(edges, np.cumsum(counts)[:-1])
    features = [{**feature, "edges": part} for feature, part in zip(binning["features"], parts, strict=True)]
    return Binner.from_json({**binning, "features": features})


def _forest_arrays(prefix: str, forest: ForestDraws) -> dict[str, np.ndarray]:
    arrays = {**forest.shapes._asdict(), "shape_of": forest.shape_of, "values": forest.values}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _read_forest(prefix: str, arrays: Mapping[str, np.ndarray]) -> ForestDraws:
    shapes = Shapes(*(arrays[f"{prefix}.{name}"] for name in Shapes._fields))
    return ForestDraws(shapes, arrays[f"{prefix}.shape_of"], arrays[f"{prefix}.values"])


def _read_posterior(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Posterior:
    traces = sorted(name for name in arrays if name.startswith("trace."))
    return Posterior(
        binner=_read_binner(description["binning"], arrays["edges"]),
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
