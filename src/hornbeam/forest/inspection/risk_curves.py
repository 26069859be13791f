"""What reports and importance take from a survival model: typical curves, and its ratios by stage."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.forest.families.curves import HazardDraws
from hornbeam.forest.families.hazards import STAGES
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.inspection.dependence import with_typical_values
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import LINEAR, NEW, ForestTerm, LinearTerm
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.codes import Binned

_LEVEL = 0.9
_NAMES = {1: ["all rows"], 2: ["lower risk", "higher risk"], 3: ["low risk", "middle risk", "high risk"]}


def curves_by_risk(posterior: Posterior, rows: Binned, times: np.ndarray) -> dict[str, np.ndarray]:
    """For each third of the rows by risk, their average curve and interval ends: (times, 3)."""
    family: Any = posterior.family
    curves = posterior.predict(
        family.curves, rows, times, interval_ends(_LEVEL), groups=np.full(rows.n_rows, NEW)
    )
    _, place, counts = np.unique(
        posterior.predict(Forecast.mean, rows), return_inverse=True, return_counts=True
    )
    middles = (np.cumsum(counts) - counts / 2) / rows.n_rows  # Rows of equal risk stay together.
    thirds, third = np.unique((middles * 3).astype(int)[place], return_inverse=True)
    return {name: curves[third == own].mean(axis=0) for own, name in enumerate(_NAMES[len(thirds)])}


def incidence_by_cause(posterior: Posterior, rows: Binned, times: np.ndarray) -> dict[str, np.ndarray]:
    """For each competing cause, the rows' average incidence and that average's interval ends: (times, 3)."""
    family: Any = posterior.family
    hazards = _hazards(posterior, rows)
    return {
        str(cause): 1 - _average_curve(hazards, times, family.chosen(place))[:, [0, 2, 1]]
        for place, cause in enumerate(family.causes)
    }


def _hazards(posterior: Posterior, rows: Binned) -> HazardDraws:
    family: Any = posterior.family
    return family.hazards(Forecast(posterior, rows, groups=NEW - np.arange(rows.n_rows)))


def _average_curve(hazards: HazardDraws, times: np.ndarray, causes: slice) -> np.ndarray:
    """The rows' average chance that none of these causes has struck, and its interval's ends: (times, 3)."""
    draws = np.empty((len(times), hazards.ratios.shape[-1]))
    for time, curve in hazards.curves(times, causes):
        draws[time] = curve.mean(axis=0)
    return np.column_stack([draws.mean(axis=1), draw_quantiles(draws, interval_ends(_LEVEL), (0, 1))])


def with_stages_as_outputs(posterior: Posterior) -> Posterior:
    """The posterior whose f has an output for each of the event's stages, if it has several.

    Each output is the stage's log hazard ratio times the root of its share. The outputs' total variance then
    counts a column whose effect turns round in time, and cancels in the average.
    """
    if STAGES not in posterior.terms:
        return posterior
    family: Any = posterior.family
    shares = np.array(family.shares)
    roots = np.sqrt(shares[shares > 0])
    mixing = {MEAN: roots[None], STAGES: (np.eye(len(shares)) - shares[:, None])[:, shares > 0] * roots}
    terms: dict[str, Any] = {}
    for name, term in posterior.terms.items():
        matrix, mixed = mixing[term.predictor].astype(np.float32), term
        if isinstance(term, ForestTerm):
            values = np.einsum("lo,os->ls", term.draws.values, matrix, order="C")
            name, mixed = MEAN, replace(term, draws=term.draws._replace(values=values))
        elif type(term) is LinearTerm:
            name, mixed = (
                LINEAR,
                replace(term, coefficients=np.einsum("cod,os->csd", term.coefficients, matrix)),
            )
        terms[name] = terms[name].plus(mixed) if name in terms else mixed
    return replace(posterior, terms=terms)


def curves_if_ratio_changes(
    posterior: Posterior, rows: Binned, column: str, times: np.ndarray
) -> dict[Any, np.ndarray]:
    """The rows' average curve with a column set to each of a few values: (times, 3), as `curves_by_risk`.

    It is empty unless the column's log hazard ratio varies more over time than its average does over those
    values. Partial dependence shows only that average.
    """
    if STAGES not in posterior.terms:
        return {}
    family: Any = posterior.family
    hazards = {value: _hazards(posterior, own) for value, own in with_typical_values(posterior, column, rows)}
    shares = np.array(family.shares)
    logs = np.array([np.log(each.ratios).mean(axis=(0, 2)) for each in hazards.values()])
    if logs.var(axis=0) @ shares <= 2 * np.var(logs @ shares):
        return {}
    return {value: _average_curve(each, times, family.chosen()) for value, each in hazards.items()}
