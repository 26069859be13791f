"""Files of earlier format versions, rewritten in the present one."""

from collections.abc import Collection
from typing import Any

import numpy as np

from hornbeam.forest.posterior.model_file.tagged import decode, encode
from hornbeam.forest.posterior.validate import require


def migrated(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A file's description and arrays as this version writes them. They are still to be checked."""
    if description["version"] == 1:
        description = _from_version_1(description, arrays)
    if description["version"] <= 2:
        description = _from_version_2(description)
        arrays = {name.replace("intercepts.", "groups.", 1): array for name, array in arrays.items()}
    return description, arrays


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """Version 2 kept intercepts apart from the terms, and a file's spelling apart from the schema."""
    terms, intercepts = dict(old["terms"]), old["intercepts"] or {}
    if intercepts:
        scale, levels = intercepts["scale"], intercepts["levels"]
        terms["groups"] = {"kind": "intercepts", "predictor": "mean", "scale": scale, "levels": levels}
    if "known_groups" in terms:
        terms["known_groups"] = terms.pop("known_groups") | {"kind": "known_groups", "predictor": "mean"}
    return old | {
        "terms": terms,
        "family": old["family"] | _class_order(old),
        "group_name": intercepts.get("name"),
        "family_for_new_groups": intercepts.get("family_for_new"),
        "binning": old["binning"] | {"schema": old["binning"]["schema"] | {"spellings": _spellings(old)}},
    }


def _class_order(old: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had no field for an order. It listed ordered classes from the lowest, and sorted others."""
    if "classes" not in old["family"]:
        return {}
    classes, held_out = decode(old["family"]["classes"]), decode(old["held_out"])
    named = classes[[not str(label).startswith("(rare ") for label in classes]]  # A stand-in kept its place.
    is_ordered = (
        old["family"]["name"] == "ordinal"
        or old["parameters"].get("ordered", "auto") not in ("auto", False)
        or (held_out is not None and "ranked_probability_score" in held_out["scores"])
        or np.any(named[1:] < named[:-1])
    )
    return {"order": encode(tuple(range(len(classes))))} if is_ordered else {}


def _spellings(old: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Join the two old records of how text was written: each column's for a frame, and one for a file."""
    columns = old["binning"]["schema"]["columns"]
    of_frame = {column["name"]: column["spelling"] for column in columns if "spelling" in column}
    if any(notation == "," for notation, _ in of_frame.values()):
        # A frame's columns did not share their decimal mark, so one that showed none had the point.
        for name in (column["name"] for column in columns if column["kind"] == "number"):
            notation, unit = of_frame.get(name, ("", ""))
            of_frame[name] = notation or ".", unit
    spellings: dict[str, dict[str, Any]] = {
        name: {"notation": notation or None, "unit": unit or None, "blanks": []}
        for name, (notation, unit) in of_frame.items()
    }
    for name, ways in old["conventions"].items():
        known = spellings.get(name, {})
        spellings[name] = {
            "notation": ways.get("decimal") or ways.get("order") or known.get("notation"),
            "unit": ways.get("unit") or known.get("unit"),
            "blanks": ways.get("blanks", "").splitlines(),
        }
    return spellings


def _from_version_1(old: dict[str, Any], arrays: Collection[str]) -> dict[str, Any]:
    """Version 1 named a link, and had a mean forest and perhaps a variance forest."""
    link, calibration = old["link"], old["calibration"]
    require(calibration["noise"] == calibration["spread"], "its two calibration factors differ")
    families = {
        "identity": {"name": "normal", "log": False, "stretch": calibration["noise"]},
        "log": {"name": "normal", "log": True, "stretch": calibration["noise"]},
        "logit": {"name": "bernoulli", "classes": old["classes"]},
        "softmax": {"name": "categorical", "classes": old["classes"], "averages_link": old["averages_link"]},
    }
    require(link in families, "the link is unknown")
    terms = {"mean": {"kind": "forest", "predictor": "mean", "scale": old["scale"]}}
    if "variance.values" in arrays:
        terms["variance"] = {"kind": "forest", "predictor": "variance", "scale": 1.0}
    return (
        old
        | {"family": families[link], "terms": terms}
        | dict.fromkeys(["exposure_name", "held_out", "intercepts"])
    )
