import json
from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.posterior.model_file.container import VERSION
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
        order = None if model.class_order_ is None else model.class_order_.tolist()
        assert order == (["low", "middle", "high"] if path.stem == "ordinal" else None)
    held = facts(model)
    assert {name: held[name] for name in expected["facts"]} == expected["facts"]
    found = answers(model)
    if path.parent.name == "format_1" and hasattr(model, "classes_"):
        # That release took NumPy's default quantiles of the same draws: see the changelog's upgrade step.
        found["interval"] = np.moveaxis(np.quantile(found["draws"], [0.05, 0.95], axis=-1), 0, -1)
    for name, values in expected["answers"].items():
        # Leaves are float32, and another CPU may round their sums differently.
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=name)
