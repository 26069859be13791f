"""Files that were altered and given a new checksum, of every estimator."""

import contextlib
import copy
import os
from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.forest.models.description import file_fields
from hornbeam.forest.posterior.model_file.container import VERSION, read_container, write_container
from tests.released_models.make import answers

ODD_VALUES = [None, "x", -1, [], {"dict": []}]


def places(value, path):
    """The path to every part of some JSON, but only to the first items of a list."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


def altered(description, path, value):
    """A copy with one part replaced, or removed if the value is `...`."""
    owner = description = copy.deepcopy(description)
    for key in path[:-1]:
        owner = owner[key]
    if value is ...:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    return description


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "original", sorted(Path(__file__).parent.glob(f"format_{VERSION}/*.hbm")), ids=lambda path: path.stem
)
def test_an_altered_file_is_refused_on_loading_or_else_works(original, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    description, arrays = read_container(original)
    del description["sha256"]
    rng, n_refused = np.random.default_rng(0), 0
    changes = [(("attributes", name), -1) for name in description["attributes"]]
    for part in "attributes", "family", "held_out", "parameters":
        paths = list(places(description[part], (part,)))
        changes += [(paths[rng.integers(len(paths))], value) for value in [..., *ODD_VALUES]]
    for path, value in changes:
        write_container(tmp_path / "model.hbm", altered(description, path, value), arrays)
        try:
            model = hb.load(tmp_path / "model.hbm")
        except hb.HornbeamError as error:
            assert "model.hbm: the model file is damaged" in str(error)
            n_refused += 1
            continue
        with contextlib.suppress(hb.HornbeamError):
            assert repr(model.summary()) and file_fields(model) and answers(model)
    assert 0 < n_refused < len(changes)
