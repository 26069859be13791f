"""A posterior's traces and predictions in ArviZ's containers."""

from typing import Any

import numpy as np

from hornbeam.errors import require_extra
from hornbeam.forest.posterior.posterior import Posterior


def to_arviz(
    posterior: Posterior, prediction: np.ndarray | None = None, log_likelihood: np.ndarray | None = None
) -> Any:
    """Export the traces, and any arrays that have a first axis for the rows and a last for the draws."""
    require_extra("arviz", "arviz", purpose="to_arviz")
    import arviz

    variables, dims, coords = posterior.traces_by_chain(), {"f": ["probe"]}, {}
    groups, by_chain = {"posterior": variables}, variables["f"].shape[:2]

    def by_draw(draws: np.ndarray) -> np.ndarray:
        return np.moveaxis(draws, -1, 0).reshape(*by_chain, *draws.shape[:-1])

    if prediction is not None:
        variables["prediction"], dims["prediction"] = by_draw(prediction), ["row"]
        if posterior.classes is not None:
            dims["prediction"].append("class")
            coords["class"] = posterior.classes
    if log_likelihood is not None:
        groups["log_likelihood"], dims["y"] = {"y": by_draw(log_likelihood)}, ["row"]
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=dims, coords=coords)
    return arviz.from_dict(groups, dims=dims, coords=coords)
