"""The parts of a model's description that every kind of model shares."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from hornbeam.display import counted, first_few, format_number
from hornbeam.document import Document, Section, TextTable, document_of
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.classes import ClassFamily
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.model_file.contents import SavedModel
from hornbeam.forest.posterior.posterior import Posterior

_MAX_NAMES_LISTED, _MAX_LEVELS_LISTED = 8, 6
_FORBIDDEN = {1: "fall", -1: "rise"}

_MIXING: WeakKeyDictionary[Posterior, tuple[dict[str, float], dict[str, float]]] = WeakKeyDictionary()


def describe(model: SavedModel) -> dict[str, str]:
    """A model in a few labelled phrases."""
    posterior, attributes, forest = model.posterior, model.attributes, model.posterior.forest.draws
    facts = {"model": model.estimator}
    if posterior.target_name is not None:
        facts["target"] = posterior.target_name
    if (arms := attributes.get("arms_")) is not None:
        name, compared = attributes["treatment_name_"] or "treatment", first_few(arms[1:], _MAX_NAMES_LISTED)
        facts["treatment"] = f"{name} = {compared}, against {arms[0]}" if arms else f"{name}, as a dose"
    if event := attributes.get("event_"):
        facts["event"] = event
    if posterior.exposure_name is not None:
        facts["exposure"] = posterior.exposure_name
    if isinstance(family := posterior.family, ClassFamily):
        facts["classes"] = first_few(class_fields(family)["classes"], _MAX_NAMES_LISTED)
        facts["classes"] += "" if family.order is None else ", from the lowest"
        if family.toward is not None:
            facts["reasons"] = f"are for {_subject(model)}"
    facts["columns"] = first_few(
        [column.name for column in posterior.binner.schema.columns], _MAX_NAMES_LISTED
    )
    if directions := attributes.get("monotone_"):
        moves = (f"never {_FORBIDDEN[sign]}s as {name} rises" for name, sign in directions.items())
        facts["monotone"] = f"{_subject(model)} {', and '.join(moves)}"
    facts["trees"] = f"{forest.n_trees:,}, with {forest.leaf_counts().mean():,.1f} leaves on average"
    if posterior.linear is not None:
        facts["trees"] += ", beside a linear term"
    facts["draws"] = f"{forest.n_draws:,} in {counted(posterior.n_chains, 'chain')}"
    facts |= posterior.family.describe(posterior.parameters, posterior.n_trees_by_predictor())
    if (intercepts := posterior.intercepts) is not None:
        sd = format_number(abs(intercepts.scale) * intercepts.sd.mean())
        column = f" of {posterior.group_name}" if posterior.group_name else ""
        facts["groups"] = (
            f"{len(intercepts.levels):,} known{column}, whose intercepts have a standard deviation of {sd}"
        )
    every_rhat, sizes = _mixing(posterior)
    rhats = {name: rhat for name, rhat in every_rhat.items() if math.isfinite(rhat)}
    if "f" in rhats:
        worst, size = diagnostics.worst_trace(rhats), sizes["f"]
        facts["mixing"] = (
            f"f typically has R-hat {rhats['f']:.2f} and {size:,.0f} effective draws; "
            f"the worst R-hat is {rhats[worst]:.2f}, for {worst.removesuffix('_worst').replace('_', ' ')}"
        )
    return facts


def _mixing(posterior: Posterior) -> tuple[dict[str, float], dict[str, float]]:
    """The R-hats and the effective sizes. They take longer than loading a file, so they are kept."""
    if posterior not in _MIXING:
        traces = posterior.traces_by_chain()
        _MIXING[posterior] = diagnostics.rhats(traces), diagnostics.effective_sizes(traces)
    rhats, sizes = _MIXING[posterior]
    return dict(rhats), dict(sizes)


def model_section(facts: Mapping[str, str]) -> Section:
    rows = [(label.capitalize(), text) for label, text in facts.items()]
    return Section("model", "The model", table=TextTable(None, rows, text_columns=(0, 1)))


def file_document(model: Any) -> Document:
    """A model's document with a table of its columns, as `hornbeam info` gives it."""
    document, columns = document_of(model, in_full=False), model._posterior.binner.schema.columns
    rows = [(column.name, column.kind, first_few(column.levels, _MAX_LEVELS_LISTED)) for column in columns]
    section = Section("columns", "Its columns", table=TextTable(("Column", "Type", "Levels"), rows, range(3)))
    return replace(document, sections=[*document.sections, section])


def file_fields(model: Any) -> dict[str, Any]:
    """What a model file holds, as `hornbeam info --json` gives it."""
    posterior = model._posterior
    rhats, sizes = _mixing(posterior)
    return {
        "estimator": model._estimator,
        "family": posterior.family.name,
        "target": posterior.target_name,
        **class_fields(posterior.family),
        "columns": [
            {"name": column.name, "type": column.kind, "levels": column.levels}
            for column in posterior.binner.schema.columns
        ],
        "parameters": model._saved().parameters,
        "held_out": posterior.held_out and posterior.held_out.to_dict(),
        "rhat": rhats,
        "ess": sizes,
        "notes": list(model.summary().notes),
    }


def class_fields(family: Family) -> dict[str, Any]:
    """A model's classes for JSON, in their order if they have one, and the class that it is about."""
    if not isinstance(family, ClassFamily):
        return {"classes": None, "positive": None}
    labels = family.classes.tolist()
    return {
        "classes": [labels[place] for place in family.from_lowest],
        "positive": None if family.focus is None else labels[family.focus],
    }


def constraint_notes(model: SavedModel) -> list[str]:
    """A note for each `monotone` constraint that the data contradict."""
    remedy, family = "Check its direction", model.posterior.family
    if isinstance(family, ClassFamily) and family.name == "bernoulli" and family.positive is None:
        remedy += ", or name the class that you mean with --target COLUMN=VALUE, or `positive` in Python"
    return [
        f"By monotone, {_subject(model)} never {_FORBIDDEN[sign]}s as {name!r} rises. In the data it clearly "
        f"does {_FORBIDDEN[sign]}, which the model cannot follow. {remedy}."
        for name, sign in model.attributes.get("monotone_", {}).items()
        if name in model.attributes.get("monotone_contradicted_", ())
    ]


def _subject(model: SavedModel) -> str:
    """What rises with f."""
    family, target = model.posterior.family, model.posterior.target_name or "y"
    if family.subject is not None:
        return f"the chance that {target} is {family.subject}"
    return "the risk" if family.task == "survival" else f"the mean of {target}"


def outlier_notes(model: Any) -> list[str]:
    if n_outliers := len(getattr(model, "outliers_", ())):
        return [f"The fit left out {counted(n_outliers, 'row')} whose target is far beyond all others."]
    return []


def row_fields(model: Any) -> dict[str, Any]:
    """The rows of the fit, for JSON. Outliers count from 1, as a file's rows do. A file keeps no counts."""
    return {
        "n_rows": model._n_rows,
        "n_rows_dropped": model._n_rows_dropped,
        "outliers": [int(row) + 1 for row in getattr(model, "outliers_", ())],
    }
