"""The checks on what a causal forest's file holds besides its terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.validate import require, require_array
from hornbeam.table.sources import Label


def validate_effects(posterior: Posterior, attributes: Mapping[str, Any]) -> None:
    """Raise `InputError` unless the file names its arms and holds its averages."""
    arms = attributes["arms_"]
    require(isinstance(arms, tuple) and len(arms) == 2, "its arms are malformed")
    require(all(isinstance(arm, Label) for arm in arms), "its arms are malformed")
    for among in attributes["overlap_"]:
        require_array(posterior.traces[f"effect_{among}"], among, np.float64, (posterior.n_draws,))
