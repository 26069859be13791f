"""A fitted model in a few labelled phrases, for people to read."""

import math
from collections.abc import Sequence
from typing import Any

from hornbeam.display import counted
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.posterior import Posterior

_MAX_NAMES_LISTED = 8


def describe(posterior: Posterior, estimator: str) -> dict[str, str]:
    forest, traces = posterior.forest.draws, posterior.traces_by_chain()
    facts = {"model": estimator}
    if posterior.target_name is not None:
        facts["target"] = posterior.target_name
    if posterior.exposure_name is not None:
        facts["exposure"] = posterior.exposure_name
    if posterior.classes is not None:
        facts["classes"] = _listed(posterior.classes.tolist())
    facts["columns"] = _listed([column.name for column in posterior.binner.schema.columns])
    facts["trees"] = f"{forest.n_trees:,}, with {forest.leaf_counts().mean():,.1f} leaves on average"
    facts["draws"] = f"{forest.n_draws:,} in {counted(posterior.n_chains, 'chain')}"
    n_trees = {term.predictor: term.draws.n_trees for term in posterior.terms.values()}
    facts |= posterior.family.describe(posterior.parameters, n_trees)
    rhat, ess = diagnostics.rhats(traces)["f"], diagnostics.effective_sizes(traces)["f"]
    if math.isfinite(rhat):
        facts["mixing"] = f"R-hat {rhat:.2f} and {ess:,.0f} effective draws, for a typical row"
    return facts


def _listed(names: Sequence[Any]) -> str:
    unlisted = len(names) - _MAX_NAMES_LISTED
    return ", ".join(map(str, names[:_MAX_NAMES_LISTED])) + (
        f" and {unlisted:,} more" if unlisted > 0 else ""
    )
