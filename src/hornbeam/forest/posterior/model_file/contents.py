"""What a model file holds, and the checks on it.

Every later version must open the files that this one writes. So a name in a file never changes its meaning,
and a field that is added later needs a default for the files without it.
"""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam import __version__
from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.families.base import MEAN, Family, NumericFamily
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.families.survival import Survival
from hornbeam.forest.families.treatment import Treatment
from hornbeam.forest.posterior.background import Background
from hornbeam.forest.posterior.draws import ForestDraws, Shapes
from hornbeam.forest.posterior.held_out import as_stored, from_stored
from hornbeam.forest.posterior.intercepts import KNOWN, Intercepts
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.posterior.model_file.container import read_container, write_container
from hornbeam.forest.posterior.model_file.migration import migrated
from hornbeam.forest.posterior.model_file.tagged import UnknownTagError, decode, encode
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import ForestTerm, LinearTerm, Term
from hornbeam.forest.posterior.validate import require, require_array, validate_draws, validate_linear
from hornbeam.table.binning import Binner
from hornbeam.table.sources import Label

# The families that each can have.
ESTIMATORS: dict[str, type] = {
    "XBARTRegressor": NumericFamily,
    "XBARTClassifier": ClassFamily,
    "BARTRegressor": NumericFamily,
    "BARTClassifier": ClassFamily,
    "SurvivalForest": Survival,
    "CausalForest": Treatment,
}

# What reading JSON of the wrong shape can raise.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)
_KINDS: dict[type, str] = {ForestTerm: "forest", LinearTerm: "linear"}

# A file's name for each array of a `Background`.
_BACKGROUND_NAMES = ("mean.leaf_shares", "code_shares")


class SavedModel(NamedTuple):
    estimator: str  # the class's name
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # fitted attributes that the posterior does not imply
    metadata: dict[Any, Any]  # the user's
    conventions: dict[str, dict[str, str]]  # how the training file spelt its cells; checked when used
    posterior: Posterior


def write_model(path: FilePath, model: SavedModel) -> None:
    posterior = model.posterior
    binning, edges = _without_edges(posterior.binner)
    intercepts = posterior.intercepts
    description = {
        "written_by": __version__,
        "estimator": model.estimator,
        "parameters": _storable(model.parameters),
        "attributes": _storable(model.attributes),
        "metadata": _encoded(model.metadata, "metadata must hold text, numbers, dates, lists and dicts"),
        "target_name": posterior.target_name,
        "exposure_name": posterior.exposure_name,
        "family": _stored_family(posterior.family),
        "terms": {
            name: {"kind": _KINDS[type(term)], "predictor": term.predictor, "scale": float(term.scale)}
            for name, term in posterior.terms.items()
        },
        "intercepts": intercepts
        and {
            "scale": float(intercepts.scale),
            "levels": encode(list(intercepts.levels)),
            "name": intercepts.name,
            "family_for_new": intercepts.family_for_new and _stored_family(intercepts.family_for_new),
        },
        "held_out": posterior.held_out and encode(as_stored(posterior.held_out)),
        "n_chains": int(posterior.n_chains),
        "binning": binning,
        "conventions": model.conventions,
    }
    arrays = {"offset": posterior.offset, "edges": edges, **posterior.parameters}
    arrays |= zip(_BACKGROUND_NAMES, posterior.background, strict=True)
    arrays |= {f"trace.{name}": trace for name, trace in posterior.traces.items()}
    for name, term in posterior.terms.items():
        arrays |= {f"{name}.{part}": array for part, array in _term_arrays(term).items()}
    if intercepts is not None:
        arrays |= {"intercepts.effects": intercepts.effects, "intercepts.sd": intercepts.sd}
    write_container(path, description, arrays)


def read_model(path: FilePath) -> SavedModel:
    """The checked contents of a file of any version."""
    description, arrays = read_container(path)
    try:
        estimator = description["estimator"]
        require(estimator in ESTIMATORS, f"its estimator, {str(estimator)[:60]!r}, is unknown")
        posterior = _read_posterior(migrated(description, arrays), arrays)
        _validate_posterior(posterior)
        require(
            isinstance(posterior.family, ESTIMATORS[estimator]), f"its family does not suit a {estimator}"
        )
        _validate_intercepts(posterior)
        _validate_background(posterior)
        parameters, attributes = (_readable(description[part]) for part in ("parameters", "attributes"))
        metadata, conventions = dict(decode(description["metadata"])), description["conventions"]
        return SavedModel(estimator, parameters, attributes, metadata, conventions, posterior)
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
    family = posterior.family
    require(isinstance(posterior.terms[MEAN], ForestTerm), "the mean forest is missing")
    require(posterior.forest.predictor == MEAN, "the mean forest adds to another predictor")
    for name, term in posterior.terms.items():
        if isinstance(term, ForestTerm):
            validate_draws(term.draws, term.n_bins, posterior.binner.is_category)
            found = term.draws.n_draws, term.draws.n_outputs
        else:
            validate_linear(term.basis, term.coefficients)
            require(term is posterior.linear or term.predictor != MEAN, "a linear term is out of place")
            found = term.coefficients.shape[2], term.coefficients.shape[1]
        require(term.predictor in (*family.predictors, KNOWN), f"the term {name!r} does not suit the family")
        own_draws = max(found[0], 1) if term.predictor in family.averaged else posterior.n_draws
        sizes = (own_draws, family.n_outputs if term.predictor == MEAN else 1)
        require(found == sizes, f"the term {name!r} has the wrong size")
        require(math.isfinite(term.scale), "a scale is not finite")
    n_draws = posterior.n_draws
    require_array(posterior.offset, "offset", np.float64, (family.n_outputs,))
    require(posterior.n_chains > 0 and n_draws % posterior.n_chains == 0, "the chains differ in length")
    for column in (posterior.target_name, posterior.exposure_name):
        require(isinstance(column, str | None), "a column's name is not text")
    for name, draws in posterior.parameters.items():
        require_array(draws, name, np.float64, (n_draws,))
        require(family.has_signed_parameters or np.all(draws >= 0), f"{name} is negative")
    require("f" in posterior.traces, "the trace of f is missing")
    for name, trace in posterior.traces.items():
        fits = trace.dtype == np.float64 and trace.shape[:1] == (n_draws,) and trace.size > 0
        require(fits, f"the trace {name!r} is malformed")


def _validate_intercepts(posterior: Posterior) -> None:
    if (intercepts := posterior.intercepts) is None:
        return
    shape, family = (len(intercepts.levels), posterior.family.n_outputs, posterior.n_draws), posterior.family
    require_array(intercepts.effects, "effects", np.float32, shape)
    require_array(intercepts.sd, "sd", np.float64, shape[2:])
    require(math.isfinite(intercepts.scale), "a scale is not finite")
    are_labels = all(isinstance(level, Label) for level in intercepts.levels)
    require(are_labels and isinstance(intercepts.name, str | None), "a group's name is malformed")
    if intercepts.family_for_new is not None:
        is_alike = type(intercepts.family_for_new) is type(family) and isinstance(family, NumericFamily)
        require(is_alike, "the family of new groups does not suit the model")


def _validate_background(posterior: Posterior) -> None:
    background, shapes, n_bins = posterior.background, posterior.forest.draws.shapes, posterior.binner.n_bins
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


def _term_arrays(term: Term) -> dict[str, np.ndarray]:
    if isinstance(term, LinearTerm):
        return {"slot": term.basis.slot, "value": term.basis.value, "coefficients": term.coefficients}
    return {**term.draws.shapes._asdict(), "shape_of": term.draws.shape_of, "values": term.draws.values}


def _read_term(
    name: str, stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray], binner: Binner
) -> Term:
    require(stored["kind"] in _KINDS.values(), f"the term {name!r} is of an unknown kind")
    if stored["kind"] == "linear":
        basis = Basis(
            np.append(0, np.cumsum(binner.n_bins, dtype=np.int64)),
            arrays[f"{name}.slot"],
            arrays[f"{name}.value"],
        )
        return LinearTerm(stored["predictor"], float(stored["scale"]), basis, arrays[f"{name}.coefficients"])
    shapes = Shapes(*(arrays[f"{name}.{field}"] for field in Shapes._fields))
    draws = ForestDraws(shapes, arrays[f"{name}.shape_of"], arrays[f"{name}.values"])
    return ForestTerm(stored["predictor"], float(stored["scale"]), draws, binner.n_bins)


def _stored_family(family: Family) -> dict[str, Any]:
    rule = "To be saved, class labels must be text, numbers or dates"
    return {"name": family.name, **{name: _encoded(value, rule) for name, value in vars(family).items()}}


def _read_intercepts(stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Intercepts:
    return Intercepts(
        float(stored["scale"]),
        tuple(decode(stored["levels"])),
        arrays["intercepts.effects"],
        arrays["intercepts.sd"],
        stored["name"],
        _read_family(stored["family_for_new"]) if stored["family_for_new"] else None,
    )


def _read_family(stored: Mapping[str, Any]) -> Family:
    """A setting that this version does not know could change the predictions, so it is refused."""
    known, settings = families_of(Family), dict(stored)
    name = settings.pop("name")
    require(name in known, f"its family, {str(name)[:60]!r}, is unknown")
    return known[name](**{setting: decode(value) for setting, value in settings.items()})


def _read_posterior(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Posterior:
    binner, family = (
        _read_binner(description["binning"], arrays["edges"]),
        _read_family(description["family"]),
    )
    traces = sorted(name for name in arrays if name.startswith("trace."))
    return Posterior(
        binner,
        family,
        {name: _read_term(name, stored, arrays, binner) for name, stored in description["terms"].items()},
        arrays["offset"],
        parameters={name: arrays[name] for name in family.parameters},
        traces={name.removeprefix("trace."): arrays[name] for name in traces},
        n_chains=int(description["n_chains"]),
        target_name=description["target_name"],
        exposure_name=description["exposure_name"],
        background=Background(*(arrays[name] for name in _BACKGROUND_NAMES)),
        held_out=description["held_out"] and from_stored(decode(description["held_out"])),
        intercepts=_read_intercepts(description["intercepts"], arrays) if description["intercepts"] else None,
    )
