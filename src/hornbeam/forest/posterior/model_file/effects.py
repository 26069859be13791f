"""The checks on what a causal forest's file holds besides its terms."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from hornbeam.checks import real_number, whole_number
from hornbeam.forest.families.predictors import MEAN
from hornbeam.forest.families.treatment import DOSE_VARIANCE, MEASURES, PROPENSITY, Treatment
from hornbeam.forest.families.treatment_likelihood import BASELINE
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.validate import require, require_array
from hornbeam.table.cells import Label

_AVERAGES = ("all", "treated", "untreated", "overlap")


def validate_effects(posterior: Posterior, attributes: Mapping[str, Any]) -> None:
    """Raise `InputError` unless the file names its arms and its outcome, and holds each contrast whole."""
    contrasts = (posterior, *posterior.companions)
    families = [cast(Treatment, each.family) for each in contrasts]
    first, arms, classes = families[0], attributes["arms_"], attributes["outcome_classes_"]
    require(_are_labels(arms) and (not arms if first.is_dose else len(arms) > 1), "its arms are malformed")
    has_classes = _are_labels(classes) and len(classes) == 2
    require(has_classes or (classes is None and not first.is_binary), "its outcome's classes are malformed")
    for name in "treatment_name_", *(() if first.measure is None else ("event_",)):
        require(isinstance(attributes[name], str | None), "a column's name is not text")
    for names in attributes.get("design_", {}), attributes.get("named_columns_", {}):  # Format 2 has neither.
        are_text = isinstance(names, dict) and all(isinstance(name, str | None) for name in names.values())
        require(are_text, "a column's name is not text")
    require(_are_labels(attributes.get("screened_out_", ())), "its screened columns are malformed")
    outliers = attributes["outliers_"]
    require(outliers.ndim == 1 and outliers.dtype.kind in "iu", "its outliers are malformed")

    # Each arm has one measure, or else both.
    own_arms = arms[1:] if len(arms) > 2 else [None]
    measures = [first.measure] if len(families) == len(own_arms) else MEASURES
    expected = [(arm, measure, first.horizon, first.is_dose) for arm in own_arms for measure in measures]
    found = [(each.arm, each.measure, each.horizon, each.is_dose) for each in families]
    require(found == expected, "its fits do not match its arms")
    for contrast, family in zip(contrasts, families, strict=True):
        overlap = attributes["overlap_"]
        _validate_contrast(contrast, family, overlap if family.arm is None else overlap[family.arm])


def _validate_contrast(contrast: Posterior, family: Treatment, overlap: Mapping[str, Any]) -> None:
    needed = {MEAN, PROPENSITY, *([BASELINE] if family.predicts_outcomes else [])}
    needed |= {DOSE_VARIANCE} if family.is_dose else set()
    require(needed <= {term.predictor for term in contrast.terms.values()}, "a term is missing")
    # Files of format 2 have no average by overlap.
    allowed = [("all", "overlap")] if family.is_dose else [_AVERAGES, _AVERAGES[:3]]
    require(tuple(overlap) in allowed, "its averages are malformed")
    for among, rows in overlap.items():
        whole_number("n_rows", rows["n_rows"], least=0)
        real_number("unsupported", rows["unsupported"], low=0, high=1 + 1e-9, closed="low high")
        for name in {f"effect_{among}", *({f"corrected_{among}"} & contrast.traces.keys())}:
            require_array(contrast.traces[name], name, np.float64, (contrast.n_draws,))


def _are_labels(labels: Any) -> bool:
    is_tuple = isinstance(labels, tuple) and all(isinstance(label, Label) for label in labels)
    return is_tuple and len(set(labels)) == len(labels)
