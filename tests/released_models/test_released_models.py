import dataclasses
import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.drift import Drift
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.posterior.model_file.container import VERSION, read_container
from hornbeam.forest.posterior.model_file.contents import read_model
from hornbeam.forest.posterior.terms import Term
from hornbeam.table.cells import Kind
from hornbeam.table.spelling import Spelling
from tests.released_models.make import answers, facts

FOLDER = Path(__file__).parent
ESTIMATORS = [
    "XBARTRegressor",
    "BARTRegressor",
    "XBARTClassifier",
    "BARTClassifier",
    "CausalForest",
    "SurvivalForest",
]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_has_a_model_of_each_estimator(version):
    assert {path.stem for path in FOLDER.glob(f"format_{version}/*.hbm")} >= set(
        ESTIMATORS[: 4 if version == 1 else None]
    )


def never_set(kind, instances):
    """The fields of a dataclass that hold their defaults in all of the instances."""
    own = [each for each in instances if type(each) is kind]
    return [
        f"{kind.__name__}.{field.name}"
        for field in dataclasses.fields(kind)
        if all(np.array_equal(getattr(each, field.name), field.default) for each in own)
    ]


def test_todays_version_has_a_model_with_each_kind_of_content():
    """After adding a field, a family or a kind of term, give `make.py` a model that uses it."""
    paths = list(FOLDER.glob(f"format_{VERSION}/*.hbm"))
    models = [read_model(path) for path in paths]
    fits = [fit for model in models for fit in (model.posterior, *model.posterior.companions)]
    scores = [fit.held_out for fit in fits if fit.held_out]
    scores += [each.known_groups for each in scores if each.known_groups]
    parts = [*(fit.family for fit in fits), *(fit.drift for fit in fits), *scores]
    families = [kind for kind in families_of(Family).values() if kind.__module__.startswith("hornbeam.")]
    unset = [name for kind in (*families, Drift, HeldOut) for name in never_set(kind, parts)]
    assert unset == ["Normal.stretch"]  # Only files of version 1 have a stretch.
    assert {each.split for each in scores} == set(get_args(Split))
    assert {type(term) for fit in fits for term in fit.terms.values()} >= set(get_args(Term))

    schemas = [fit.binner.schema for fit in fits]
    assert {column.kind for schema in schemas for column in schema.columns} == set(get_args(Kind))
    assert {schema.named for schema in schemas} == {True, False}
    spellings = [spelling for schema in schemas for spelling in schema.spellings.values()]
    assert [name for name in Spelling._fields if not any(getattr(s, name) for s in spellings)] == [
        "common_mark"
    ]

    holders = [*(read_container(path)[0] for path in paths), *(model.attributes for model in models)]
    filled = {name for each in holders for name, value in each.items() if np.size(value) and np.any(value)}
    assert {name for each in holders for name in each} == filled


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.hbm")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_model_opens_whole(path):
    model, expected = hb.load(path), json.loads(path.with_suffix(".json").read_text())
    if classes := expected["facts"]["classes"]:
        # An earlier release listed ordered classes from the lowest, so the answers are compared by label.
        for name in ("mean", "draws", "interval"):
            expected["answers"][name] = np.take(expected["answers"][name], np.argsort(classes), axis=1)
        expected["facts"]["classes"] = sorted(classes)
        expected["facts"].setdefault("order", ["low", "middle", "high"] if path.stem == "ordinal" else None)
    held = facts(model)
    assert {name: held[name] for name in expected["facts"]} == expected["facts"]
    found = answers(model)
    if path.parent.name == "format_1" and hasattr(model, "classes_"):
        # That release took NumPy's default quantiles of the same draws: see the changelog's upgrade step.
        found["interval"] = np.moveaxis(np.quantile(found["draws"], [0.05, 0.95], axis=-1), 0, -1)
    for name, values in expected["answers"].items():
        # Leaves are float32, and another CPU may round their sums differently.
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=name)
