"""Files of earlier format versions, rewritten in the present one."""

from collections.abc import Collection
from typing import Any

from hornbeam.forest.posterior.validate import require


def migrated(description: dict[str, Any], arrays: Collection[str]) -> dict[str, Any]:
    """The arrays need no change. The result is still to be checked."""
    return _from_version_1(description, arrays) if description["version"] == 1 else description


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
