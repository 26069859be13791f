"""A posterior's traces and predictions in ArviZ's containers."""

from typing import Any

import numpy as np

from hornbeam.errors import require_extra
from hornbeam.forest.posterior.blocks import Summary
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.table.codes import Binned


def to_arviz(
    posterior: Posterior,
    rows: Binned | None,
    y: np.ndarray | None,
    exposure: np.ndarray,
    *,
    n_jobs: int | None,
) -> Any:
    require_extra("arviz", "arviz", purpose="to_arviz")
    import arviz

    variables, dims, coords = posterior.traces_by_chain(), {"f": ["probe"]}, {}
    groups, by_chain = {"posterior": variables}, variables["f"].shape[:2]

    def by_draw(summary: Summary, *by_row: np.ndarray) -> np.ndarray:
        assert rows is not None
        draws = posterior.predict(summary, rows, exposure=exposure, by_row=by_row, n_jobs=n_jobs)
        return np.moveaxis(draws, -1, 0).reshape(*by_chain, *draws.shape[:-1])

    if rows is not None:
        variables["prediction"], dims["prediction"] = by_draw(Forecast.mean_draws), ["row"]
        if posterior.classes is not None:
            dims["prediction"].append("class")
            coords["class"] = posterior.classes
    if y is not None:
        groups["log_likelihood"], dims["y"] = {"y": by_draw(Forecast.log_likelihood, y)}, ["row"]
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=dims, coords=coords)
    return arviz.from_dict(groups, dims=dims, coords=coords)
