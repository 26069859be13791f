import datetime as dt
import json
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import safetensors

import hornbeam as hb
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.categorical import Categorical
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.posterior.model_file import container
from hornbeam.forest.posterior.model_file.container import is_model_file, read_container, write_container
from hornbeam.forest.posterior.model_file.migration import migrated
from hornbeam.forest.posterior.model_file.tagged import encode
from tests.forest.made_up import made_up, mixed_table


def regression():
    X = mixed_table(np.random.default_rng(0), 25).with_columns(day=pl.date(2020, pl.col("count") + 1, 3))
    return made_up(Normal(log=True, stretch=1.1), variance=True, X=X, depth=3)


def classification(family="categorical", **fields):
    return made_up(family, depth=2, **fields)


def contents(path):
    description, arrays = read_container(path)
    del description["sha256"]
    return description, {name: array.copy() for name, array in arrays.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hbm"


def test_another_process_predicts_the_same_bits(path, tmp_path):
    fit = regression()
    fit.model.save(path)
    fit.X.write_parquet(tmp_path / "X.parquet")
    script = (
        "import hornbeam as hb, numpy as np, polars as pl\n"
        "model, X = hb.load('model.hbm'), pl.read_parquet('X.parquet')\n"
        "np.save('out.npy', np.column_stack([model.predict(X), model.predict_interval(X)]))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=900)
    expected = np.column_stack([fit.model.predict(fit.X), fit.model.predict_interval(fit.X)])
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)


def test_settings_names_and_metadata_come_back_and_saving_again_gives_the_same_file(path):
    model = classification(
        Categorical(np.arange(3), averages_link=True), target_name="kind of tree \N{DECIDUOUS TREE}"
    ).model
    model.set_params(class_weight={"ash": 2, 3: 0.5}, categorical_features=("a", 1), n_trees=np.int64(7))
    model.acceptance_ = {"grow": float("nan")}
    model.save(path, metadata={"reading": {"separator": ";", "skip": [1, 2]}})
    loaded, first = hb.load(path), path.read_bytes()
    assert type(loaded) is hb.XBARTClassifier and loaded.get_params() == model.get_params()
    assert loaded.metadata_ == {"reading": {"separator": ";", "skip": [1, 2]}}
    assert np.isnan(loaded.acceptance_["grow"]) and loaded.describe() == model.describe()
    assert loaded.feature_names_in_.tolist() == model.feature_names_in_.tolist()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("names", [{"count", "town"}, pl.Series(["count"]), range(2)], ids=type)
def test_categorical_features_of_any_collection_come_back(names, path):
    classification().model.set_params(categorical_features=names).save(path)
    assert set(hb.load(path).categorical_features) == set(names)


def test_the_machines_settings_leave_the_file_alone(path):
    model = classification().model
    model.save(path)
    first = path.read_bytes()
    model.set_params(n_jobs=-1, verbose=True).save(path)
    assert path.read_bytes() == first


def test_the_header_does_not_grow_with_the_bins(path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 100))
    model = made_up(X=X, depth=1).model
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 200 * 100)
    model.save(path)
    np.testing.assert_array_equal(hb.load(path).predict(X), model.predict(X))
    with pytest.raises(hb.HornbeamError, match="limit of 20,000 bytes"):
        model.save(path, metadata={"essay": "x" * 20_000})


def test_a_generator_as_the_seed_does_not_stop_saving(path):
    classification().model.set_params(random_state=np.random.default_rng(0)).save(path)
    assert hb.load(path).random_state is None


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([3, 2**63 + 1], np.uint64),
        np.array([0.1, np.inf], np.float32),
        np.array(["no", "yes"]),
        np.array([b"no", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array(["a", "b"], object),
        np.array([dt.date(2020, 1, 1), dt.date(2020, 1, 2)]),
        np.array([dt.datetime(2020, 1, 1, hour, tzinfo=dt.UTC) for hour in (4, 5)]),
        np.array([Decimal("0.10"), Decimal(2)]),
        np.array([dt.timedelta(0), dt.timedelta(1, 2, 3)]),
    ],
    ids=repr,
)
def test_class_labels_keep_their_type(classes, path):
    classification(Bernoulli(classes)).model.save(path)
    loaded = hb.load(path).classes_
    assert loaded.dtype == classes.dtype and repr(loaded) == repr(classes)


def test_what_cannot_be_stored_is_refused_and_the_old_file_is_kept(path):
    path.write_bytes(b"old")
    with pytest.raises(hb.HornbeamError, match="class labels"):
        classification(Bernoulli(np.array([len, abs]))).model.save(path)
    with pytest.raises(hb.HornbeamError, match="metadata"):
        classification().model.save(path, metadata={"open": open})
    with pytest.raises(hb.HornbeamError, match="metadata must be a dict"):
        classification().model.save(path, metadata="March")
    assert path.read_bytes() == b"old"


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(hb.HornbeamError, match="No space left"):
        classification().model.save(path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_the_file_is_plain_safetensors(path):
    regression().model.save(path)
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["hornbeam"])
        assert description["version"] == 3 and list(description["terms"]) == ["mean", "variance"]
        assert description["family"].items() >= {"name": "normal", "log": True, "stretch": 1.1}.items()
        assert file.get_tensor("mean.shape_of").shape == (12, 4)
    assert is_model_file(path) and not is_model_file(__file__) and not is_model_file(path.parent)


def test_both_released_records_of_spelling_become_one():
    columns = [{"name": "a", "kind": "number", "spelling": [",", "€"]}, {"name": "b", "kind": "number"}]
    old = {"version": 2, "terms": {}, "intercepts": None, "binning": {"schema": {"columns": columns}}}
    old["family"] = {"name": "normal"}
    new, _ = migrated(old | {"conventions": {"day": {"order": "day first", "blanks": "-9\nx"}}}, {})
    assert new["binning"]["schema"]["spellings"] == {
        "a": {"notation": ",", "unit": "€", "blanks": []},
        "b": {"notation": ".", "unit": None, "blanks": []},
        "day": {"notation": "day first", "unit": None, "blanks": ["-9", "x"]},
    }


@pytest.mark.parametrize(
    ("classes", "is_ordered"),
    [(["low", "high"], True), (["high", "low"], False), (["flu", "(rare 1)"], False)],
)
def test_released_classes_that_are_not_sorted_were_ordered(classes, is_ordered):
    old = {"version": 2, "terms": {}, "intercepts": None, "binning": {"schema": {"columns": []}}}
    old |= {"conventions": {}, "held_out": None, "parameters": {"ordered": "auto"}}
    new, _ = migrated(old | {"family": {"name": "bernoulli", "classes": encode(np.array(classes))}}, {})
    assert ("order" in new["family"]) == is_ordered


def test_any_cut_changed_byte_or_addition_is_refused(path):
    classification().model.save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in [*range(130), *rng.integers(len(whole), size=150), len(whole) - 1]:
        flipped = bytes([whole[at] ^ 1 << rng.integers(8)])
        for content in (whole[:at], whole[:at] + flipped + whole[at + 1 :], whole + flipped):
            path.write_bytes(content)
            with pytest.raises(hb.HornbeamError, match=r"model\.hbm"):
                hb.load(path)


def test_each_refusal_names_its_cause(path, monkeypatch):
    def refusal(target=path):
        with pytest.raises(hb.HornbeamError) as caught:
            hb.load(target)
        return str(caught.value)

    assert "No such file" in refusal() and "not a Hornbeam model" in refusal(__file__)
    classification().model.save(path)
    description, arrays = contents(path)
    with monkeypatch.context() as patch:
        patch.setattr(container, "MAX_FILE_BYTES", 1000)
        assert "limit" in refusal()
    path.write_bytes(path.read_bytes()[:-9])
    assert "cut short" in refusal()
    write_container(path, description | {"version": 4}, arrays)
    assert "newer Hornbeam" in refusal()
    write_container(path, description | {"estimator": "os.system"}, arrays)
    assert "damaged: its estimator, 'os.system', is unknown" in refusal()
    for later in (
        {"estimator": "LaterForest"},
        {"family": {"name": "later"}},
        {"family": description["family"] | {"later_setting": 1}},
        {"terms": description["terms"] | {"other": {"kind": "later"}}},
    ):
        write_container(path, description | later | {"written_by": "12.0.1"}, arrays)
        assert "newer Hornbeam, 12.0.1" in refusal() and "damaged" not in refusal()


def test_later_additions_are_ignored_and_cannot_replace_methods(path):
    fit = classification()
    fit.model.save(path)
    description, arrays = contents(path)
    description["parameters"]["new_option"] = 1
    description["attributes"]["new_"] = {"new_type": 1}
    del description["parameters"]["alpha"]
    description["attributes"] |= {"predict": 1, "_fitted_posterior": 1, "classes_": 1, "__class__": 1}
    write_container(path, description | {"new_field": 1}, arrays | {"new_array": np.ones(3)})
    np.testing.assert_array_equal(hb.load(path).predict(fit.X), fit.model.predict(fit.X))


ODD_VALUES = [None, -1, 0, 2, 10**400, 1e308, "", "bernoulli", "date", [], [[]], {}, {"array": []}, True]


def mutate_description(rng, value):
    if not isinstance(value, dict | list) or not value:
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]
    key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutate_description(rng, value[key] if rng.random() < 0.85 else None)
    return value


def mutate_arrays(rng, arrays):
    name = rng.choice(sorted(arrays))
    array = arrays.pop(name)
    if rng.random() < 0.3:
        changes = [array[:-1], array[:0], array[None], array.astype(np.float16), array[::-1], array.T]
        arrays[name] = changes[rng.integers(len(changes))]
    elif rng.random() < 0.95:
        values = (
            [np.nan, np.inf, -1, 0, 1e30] if array.dtype.kind == "f" else [-1, 0, 1, 2, 3, 300, 2**31 - 1]
        )
        array.ravel()[rng.integers(array.size)] = np.array(rng.choice(values)).astype(array.dtype)
        arrays[name] = array


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [regression, classification])
def test_damage_behind_a_valid_checksum_is_refused_or_harmless(make, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    fit, rng, refused = make(), np.random.default_rng(0), 0
    fit.model.save(original := path.with_name("original.hbm"))
    n_trials = int(os.environ.get("HORNBEAM_FUZZ_TRIALS", 250))
    for _ in range(n_trials):
        description, arrays = contents(original)
        if rng.random() < 0.5:
            mutate_arrays(rng, arrays)
        else:
            mutate_description(rng, description)
        write_container(path, description, arrays)
        try:
            model = hb.load(path)
            assert len(model.predict(fit.X)) == len(model.predict_interval(fit.X)) == len(fit.X)
            assert len(model.trees_to_frame(draws=0)) >= 4
            assert len(model.shap_values(fit.X[:1], level=None).values) == 1
            model.save(path)
        except hb.HornbeamError:
            refused += 1
    assert 0.3 * n_trials < refused < n_trials
