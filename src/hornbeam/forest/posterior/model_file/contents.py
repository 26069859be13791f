"""What a model file holds, and the checks on it.

Every later version must open the files that this one writes. So a name in a file never changes its meaning,
and a field that is added later needs a default for the files without it.
"""

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam import __version__
from hornbeam.errors import InputError
from hornbeam.files import FilePath
from hornbeam.forest.families.base import Family, Task
from hornbeam.forest.families.drift import Drift
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.families.scoring.held_out import from_stored
from hornbeam.forest.posterior.background import Background
from hornbeam.forest.posterior.draws import ForestDraws, Shapes
from hornbeam.forest.posterior.linear import Basis
from hornbeam.forest.posterior.model_file.container import read_container, write_container
from hornbeam.forest.posterior.model_file.effects import validate_effects
from hornbeam.forest.posterior.model_file.migration import migrated
from hornbeam.forest.posterior.model_file.tagged import UnknownTagError, decode, encode
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import (
    GROUPS,
    LINEAR,
    ForestTerm,
    InterceptsTerm,
    KnownGroupsTerm,
    LinearTerm,
    Term,
)
from hornbeam.forest.posterior.times import can_tell_time
from hornbeam.forest.posterior.validate import require, require_array, validate_draws, validate_linear
from hornbeam.table.binning import Binner
from hornbeam.table.cells import Label

# The task of each estimator, which its family must have too.
_TASKS: dict[str, Task] = {
    "XBARTRegressor": "regression",
    "XBARTClassifier": "classification",
    "BARTRegressor": "regression",
    "BARTClassifier": "classification",
    "SurvivalForest": "survival",
    "CausalForest": "effect",
}

# What reading JSON of the wrong shape can raise.
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)
_KINDS: dict[type, str] = {
    ForestTerm: "forest",
    LinearTerm: "linear",
    KnownGroupsTerm: "known_groups",
    InterceptsTerm: "intercepts",
}
# The terms of f that other code finds by name, and the kind that each must be.
_NAMED_KINDS = {MEAN: ForestTerm, LINEAR: LinearTerm, GROUPS: InterceptsTerm}

# A file's name for each array of a `Background`.
_BACKGROUND_NAMES = ("mean.leaf_shares", "code_shares")


class SavedModel(NamedTuple):
    estimator: str  # the class's name
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # fitted attributes that the posterior does not imply
    metadata: dict[Any, Any]  # the user's
    posterior: Posterior


def write_model(path: FilePath, model: SavedModel) -> None:
    posterior = model.posterior
    binning, edges = _without_edges(posterior.binner)
    for_new_groups = posterior.family_for_new_groups
    description = {
        "written_by": __version__,
        "estimator": model.estimator,
        "parameters": _storable(model.parameters),
        "attributes": _storable(model.attributes),
        "metadata": _encoded(model.metadata, "metadata must hold text, numbers, dates, lists and dicts"),
        "target_name": posterior.target_name,
        "exposure_name": posterior.exposure_name,
        "group_name": posterior.group_name,
        **_own_fields(posterior),
        "family_for_new_groups": for_new_groups and _stored_family(for_new_groups),
        "drift": posterior.drift and encode(vars(posterior.drift)),
        "held_out": posterior.held_out and encode(asdict(posterior.held_out)),
        "n_chains": int(posterior.n_chains),
        "binning": binning,
    }
    arrays = {"edges": edges, **_own_arrays(posterior)}
    if posterior.companions:
        description["companions"] = [_own_fields(companion) for companion in posterior.companions]
    for number, companion in enumerate(posterior.companions, 1):
        arrays |= {f"companion_{number}.{name}": array for name, array in _own_arrays(companion).items()}
    write_container(path, description, arrays)


def _own_fields(posterior: Posterior) -> dict[str, Any]:
    """The part of the description that each companion has for itself."""
    terms = {name: _term_fields(term) for name, term in posterior.terms.items()}
    return {"family": _stored_family(posterior.family), "terms": terms}


def _own_arrays(posterior: Posterior) -> dict[str, np.ndarray]:
    arrays = {"offset": posterior.offset, **posterior.parameters}
    arrays |= zip(_BACKGROUND_NAMES, posterior.background, strict=True)
    arrays |= {f"trace.{name}": trace for name, trace in posterior.traces.items()}
    for name, term in posterior.terms.items():
        arrays |= {f"{name}.{part}": array for part, array in _term_arrays(term).items()}
    return arrays


def read_model(path: FilePath) -> SavedModel:
    """The checked contents of a file of any version."""
    description, arrays = read_container(path)
    try:
        estimator = description["estimator"]
        require(estimator in _TASKS, f"its estimator, {str(estimator)[:60]!r}, is unknown")
        posterior = _read_posterior(*migrated(description, arrays))
        for each in (posterior, *posterior.companions):
            _validate_terms(each)
            _validate_posterior(each)
            require(each.family.task == _TASKS[estimator], f"its family does not suit a {estimator}")
            require(each.n_draws == posterior.n_draws, "its fits differ in their numbers of draws")
            _validate_background(each)
        posterior = posterior.with_sorted_classes()
        parameters, attributes = (_readable(description[part]) for part in ("parameters", "attributes"))
        if posterior.family.task == "effect":
            validate_effects(posterior, attributes)
        return SavedModel(estimator, parameters, attributes, dict(decode(description["metadata"])), posterior)
    except InputError as error:
        cause = str(error)[:1].lower() + str(error)[1:].rstrip(".")
    except MALFORMED:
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


def _validate_terms(posterior: Posterior) -> None:
    """Raise `InputError` unless the terms suit the bins and the family, so that all indices are in bounds."""
    family = posterior.family
    require(isinstance(posterior.terms[MEAN], ForestTerm), "the mean forest is missing")
    require(posterior.forest.predictor == MEAN, "the mean forest adds to another predictor")
    for name, term in posterior.terms.items():
        if isinstance(term, ForestTerm):
            validate_draws(term.draws, term.n_bins, posterior.binner.is_category)
            n_outputs, n_draws = term.draws.n_outputs, term.draws.n_draws
        elif isinstance(term, LinearTerm):
            validate_linear(term.basis, term.coefficients)
            _, n_outputs, n_draws = term.coefficients.shape
        else:
            require_array(term.effects, "effects", np.float32, (len(term.levels), None, None))
            require_array(term.sd, "sd", np.float64, term.effects.shape[2:])
            require(all(isinstance(level, Label) for level in term.levels), "a group's name is malformed")
            _, n_outputs, n_draws = term.effects.shape
        require(term.predictor in family.predictors, f"the term {name!r} does not suit the family")
        if name in _NAMED_KINDS or (term.predictor == MEAN and not isinstance(term, KnownGroupsTerm)):
            is_in_place = term.predictor == MEAN and type(term) is _NAMED_KINDS.get(name)
            require(is_in_place, f"the term {name!r} is out of place")
        own_draws = max(n_draws, 1) if term.predictor in family.averaged else posterior.n_draws
        own_outputs = family.n_outputs_of(term.predictor)
        require((n_draws, n_outputs) == (own_draws, own_outputs), f"the term {name!r} has the wrong size")
        require(math.isfinite(term.scale), "a scale is not finite")


def _validate_posterior(posterior: Posterior) -> None:
    """Raise `InputError` unless the parts besides the terms agree with them."""
    family, n_draws = posterior.family, posterior.n_draws
    if posterior.family_for_new_groups is not None:
        is_alike = (
            type(posterior.family_for_new_groups) is type(family) and family.calibrates_new_groups_apart
        )
        require(is_alike, "the family of new groups does not suit the model")
    if (drift := posterior.drift) is not None:
        is_timed = drift.feature is None or can_tell_time(posterior.binner.features[drift.feature])
        require(is_timed and family.task == "regression", "the drift does not suit the model")
    require_array(posterior.offset, "offset", np.float64, (family.n_outputs,))
    require(posterior.n_chains > 0 and n_draws % posterior.n_chains == 0, "the chains differ in length")
    for column in (posterior.target_name, posterior.exposure_name, posterior.group_name):
        require(isinstance(column, str | None), "a column's name is not text")
    for name, draws in posterior.parameters.items():
        require_array(draws, name, np.float64, (n_draws,))
        require(family.has_signed_parameters or np.all(draws >= 0), f"{name} is negative")
    require("f" in posterior.traces, "the trace of f is missing")
    for name, trace in posterior.traces.items():
        fits = trace.dtype == np.float64 and trace.shape[:1] == (n_draws,) and trace.size > 0
        require(fits, f"the trace {name!r} is malformed")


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
    """Encode the values that JSON can hold. Prediction needs no other, such as a generator for a seed."""
    stored = {}
    for name, value in sorted(values.items()):
        with contextlib.suppress(TypeError):
            stored[name] = encode(value)
    return stored


def _readable(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Decode the stored values, leaving out those of a type that only a later version knows."""
    values = {}
    for name, value in stored.items():
        with contextlib.suppress(UnknownTagError):
            values[name] = decode(value)
    return values


def _without_edges(binner: Binner) -> tuple[dict[str, Any], np.ndarray]:
    """The bins as JSON, and their edges as one array. In JSON, 20,000 columns' would overfill the header."""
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


def _term_fields(term: Term) -> dict[str, Any]:
    fields = {"kind": _KINDS[type(term)], "predictor": term.predictor, "scale": float(term.scale)}
    return fields | {"levels": encode(list(term.levels))} if isinstance(term, InterceptsTerm) else fields


def _term_arrays(term: Term) -> dict[str, np.ndarray]:
    if isinstance(term, InterceptsTerm):
        return {"effects": term.effects, "sd": term.sd}
    if isinstance(term, LinearTerm):
        return {"slot": term.basis.slot, "value": term.basis.value, "coefficients": term.coefficients}
    return {**term.draws.shapes._asdict(), "shape_of": term.draws.shape_of, "values": term.draws.values}


def _read_term(
    name: str, stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray], binner: Binner
) -> Term:
    require(stored["kind"] in _KINDS.values(), f"the term {name!r} is of an unknown kind")
    kind, predictor, scale = stored["kind"], stored["predictor"], float(stored["scale"])
    if kind == "intercepts":
        levels = tuple(decode(stored["levels"]))
        return InterceptsTerm(predictor, scale, levels, arrays[f"{name}.effects"], arrays[f"{name}.sd"])
    if kind == "forest":
        shapes = Shapes(*(arrays[f"{name}.{field}"] for field in Shapes._fields))
        draws = ForestDraws(shapes, arrays[f"{name}.shape_of"], arrays[f"{name}.values"])
        return ForestTerm(predictor, scale, draws, binner.n_bins)
    start = np.append(0, np.cumsum(binner.n_bins, dtype=np.int64))
    basis = Basis(start, arrays[f"{name}.slot"], arrays[f"{name}.value"])
    linear = LinearTerm if kind == "linear" else KnownGroupsTerm
    return linear(predictor, scale, basis, arrays[f"{name}.coefficients"])


def _stored_family(family: Family) -> dict[str, Any]:
    rule = "To be saved, class labels must be text, numbers or dates"
    return {"name": family.name, **{name: _encoded(value, rule) for name, value in vars(family).items()}}


def _read_family(stored: Mapping[str, Any]) -> Family:
    """A setting that this version does not know could change the predictions, so it is refused."""
    known, settings = families_of(Family), dict(stored)
    name = settings.pop("name")
    require(name in known, f"its family, {str(name)[:60]!r}, is unknown")
    return known[name](**{setting: decode(value) for setting, value in settings.items()})


def _read_posterior(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Posterior:
    binner, companions = _read_binner(description["binning"], arrays["edges"]), []
    for number, stored in enumerate(description.get("companions", ()), 1):
        prefix = f"companion_{number}."
        own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        fields = {**description, "family": stored["family"], "terms": stored["terms"]}
        companions.append(_read_fit(fields, own, binner))
    return replace(_read_fit(description, arrays, binner), companions=tuple(companions))


def _read_fit(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], binner: Binner) -> Posterior:
    family, for_new_groups = _read_family(description["family"]), description["family_for_new_groups"]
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
        group_name=description["group_name"],
        family_for_new_groups=_read_family(for_new_groups) if for_new_groups else None,
        drift=Drift(**decode(description["drift"])) if description.get("drift") else None,
        held_out=from_stored(decode(description["held_out"])) if description["held_out"] else None,
        training_shares=Background(*(arrays[name] for name in _BACKGROUND_NAMES)),
    )
