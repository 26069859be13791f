"""A fitted model in a few labelled phrases, for people to read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hornbeam.display import counted, format_number
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import ForestTerm

_MAX_NAMES_LISTED = 8


def describe(posterior: Posterior, estimator: str, attributes: Mapping[str, Any]) -> dict[str, str]:
    """`attributes` are the estimator's fitted ones."""
    forest, traces = posterior.forest.draws, posterior.traces_by_chain()
    facts = {"model": estimator}
    if posterior.target_name is not None:
        facts["target"] = posterior.target_name
    if arms := attributes.get("arms_"):
        facts["treatment"] = (
            f"{attributes.get('treatment_name_') or 'treatment'} = {arms[-1]}, against {arms[0]}"
        )
    if posterior.exposure_name is not None:
        facts["exposure"] = posterior.exposure_name
    if posterior.classes is not None:
        facts["classes"] = _listed(posterior.classes.tolist())
    facts["columns"] = _listed([column.name for column in posterior.binner.schema.columns])
    facts["trees"] = f"{forest.n_trees:,}, with {forest.leaf_counts().mean():,.1f} leaves on average"
    facts["trees"] += ", beside a linear term" * (posterior.linear is not None)
    facts["draws"] = f"{forest.n_draws:,} in {counted(posterior.n_chains, 'chain')}"
    forests = [term for term in posterior.terms.values() if isinstance(term, ForestTerm)]
    n_trees = {term.predictor: term.draws.n_trees for term in forests}
    facts |= posterior.family.describe(posterior.parameters, n_trees)
    if (intercepts := posterior.intercepts) is not None:
        sd = format_number(abs(intercepts.scale) * intercepts.sd.mean())
        known = f"{len(intercepts.levels):,} known" + (f" of {intercepts.name}" if intercepts.name else "")
        facts["groups"] = f"{known}, whose intercepts have a standard deviation of {sd}"
    rhats = {name: rhat for name, rhat in diagnostics.rhats(traces).items() if math.isfinite(rhat)}
    if "f" in rhats:
        worst, size = diagnostics.worst_trace(rhats), diagnostics.effective_sizes(traces)["f"]
        facts["mixing"] = (
            f"f typically has R-hat {rhats['f']:.2f} and {size:,.0f} effective draws; "
            f"the worst R-hat is {rhats[worst]:.2f}, for {worst.removesuffix('_worst').replace('_', ' ')}"
        )
    return facts


def _listed(names: Sequence[Any]) -> str:
    unlisted = len(names) - _MAX_NAMES_LISTED
    return ", ".join(map(str, names[:_MAX_NAMES_LISTED])) + (
        f" and {unlisted:,} more" if unlisted > 0 else ""
    )
