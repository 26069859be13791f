"""A posterior's traces and predictions in ArviZ's containers."""

from typing import Any

import numpy as np

from hornbeam.errors import require_extra
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.table.codes import Binned


def to_arviz(posterior: Posterior, rows: Binned | None, *, n_jobs: int | None) -> Any:
    require_extra("arviz", "arviz", purpose="to_arviz")
    import arviz

    variables, dims, coords = posterior.traces_by_chain(), {"f": ["probe"]}, {}
    if rows is not None:
        draws = np.moveaxis(posterior.predict(Forecast.mean_draws, rows, n_jobs=n_jobs), -1, 0)
        variables["prediction"] = draws.reshape(*variables["f"].shape[:2], *draws.shape[1:])
        dims["prediction"] = ["row"]
        if posterior.classes is not None:
            dims["prediction"].append("class")
            coords["class"] = posterior.classes
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=variables, dims=dims, coords=coords)
    return arviz.from_dict({"posterior": variables}, dims=dims, coords=coords)
