"""A learnt network accepts its own table, and gives none of its rows away."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
COLUMNS = {
    "float32": np.float32([0.1, 0.2, 0.7])[np.digitize(X, [-1, 1])],
    "many float32": X.round(1).astype(np.float32),
    "cut": pd.cut(X * 20, 6),
    "cut with labels": pd.qcut(X, 3, labels=["low", "mid", "high"]),
    "other": np.where(X > 1, "(other)", np.where(X > 0, "a", "b")),
    "other among many": [f"l{n % 80}" if n < 240 else "(other)" for n in range(300)],
    "rare": ["Ann", "Bob", "Bob", *np.where(X > 0, "a", "b")[3:]],
    "rare counts": [17, 2, *(X[2:] > 0).astype(int) * 3],
    "units": [f"{100 + 30 * x:.1f} m²".replace(".", ",") for x in X],
    "few units": [f"{50 + 20 * (x > 0)} m²" for x in X],
    "money": ["missing", *(f"${3000 + 800 * x:,.2f}" for x in X[1:])],
    "percent": [f"{50 + 10 * x:.0f}%" for x in X],
}


@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_job_reads_the_table_as_it_was_learnt(kind, suffix, tmp_path):
    """A root's table is its shares of the rows, so those show whether each row is read back as it was."""
    frame = pd.DataFrame({"x": COLUMNS[kind]})
    hb.write_network(hb.learn_network(frame), path := tmp_path / f"n.{suffix}")
    network = hb.read_network(path)
    found = hb.posteriors_of_cases(network, frame).to_numpy()
    smoothing = len(network["x"].table) / 300  # The prior adds about one case to each state.
    np.testing.assert_allclose(found.mean(axis=0), network["x"].table, atol=smoothing)
    assert np.exp(hb.log_likelihood(network, frame[1:])) == pytest.approx(found[1:] @ network["x"].table)
    for row in range(1, 20):
        assert list(hb.posteriors(network, {"x": frame["x"][row]})["x"].values()) == list(found[row])
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert np.array_equal(hb.posteriors_of_cases(network, tmp_path / "t.csv").to_numpy(), found)


def test_one_column_shows_how_another_is_written(tmp_path):
    lines = [f"{100 + 30 * x:.1f} m²;{5 + x:.3f}".replace(".", ",", 1) for x in X]
    (tmp_path / "t.csv").write_text("\n".join(["area;price", *lines]), "utf-8")
    network = hb.learn_network(tmp_path / "t.csv")
    assert float(network.states["price"][-1].split()[0]) > 1000
    typed = hb.log_likelihood(network, hb.read_table(tmp_path / "t.csv"))
    assert np.array_equal(hb.log_likelihood(network, tmp_path / "t.csv"), typed)


def test_ordered_levels_keep_their_order():
    frame = pd.DataFrame({name: COLUMNS[name] for name in ("cut", "cut with labels")})
    assert hb.learn_network(frame).states == {
        name: tuple(map(str, frame[name].cat.categories)) for name in frame
    }
    texts = {"age": ["5-9", "10-14", "<5", "15+"] * 5}
    assert hb.learn_network(texts).states["age"] == ("<5", "5-9", "10-14", "15+")


def test_an_unseen_count_is_the_nearest():
    network = hb.learn_network({"n": [0, 1, 4] * 5})
    assert network.states["n"] == ("0", "1", "4")
    assert hb.posteriors_of_cases(network, {"n": [2, 3, 6, -1]})["n=4"].to_list() == [0, 1, 1, None]
    with pytest.raises(hb.HornbeamError, match="no state 7"):
        hb.learn_network({"n": [0, 1, 4] * 5}, targets={"n": 7})


@pytest.mark.parametrize("dtype", [object, "category"])
def test_no_level_or_amount_of_under_three_rows_is_kept(dtype, tmp_path):
    frame = pd.DataFrame({"who": pd.Series(["Eve", *COLUMNS["rare"]], dtype=dtype)[1:], "n": 0})
    frame["n"] = [98765, 98765, *[0, 1] * 149]
    network = hb.learn_network(frame)
    assert network.states == {"who": ("a", "b", "(other)"), "n": ("0", "1")}
    hb.write_network(network, tmp_path / "n.bif")
    assert not any(
        word in (tmp_path / "n.bif").read_text() + str(network.to_dict()) for word in ("Bob", "98765")
    )


@pytest.mark.parametrize("seed", range(20))
def test_every_interval_has_three_rows(seed):
    x = np.random.default_rng(seed).lognormal(size=100 + 10 * seed)
    table = pl.DataFrame({"x": x, "twin": x})
    assert hb.posteriors_of_cases(hb.learn_network(table, n_bins=16), table).to_numpy().sum(axis=0).min() >= 3


def test_rare_amounts_among_zeros_share_an_interval():
    network = hb.learn_network({"refund": [48213.17, 912.4, 7730.05, 15999.99, 301.2] + [0] * 1995})
    low, high = network.states["refund"]
    assert high.endswith("00 or more") and hb.posteriors(network, {"refund": 500})["refund"][low] == 0


def test_a_fault_that_is_named_is_kept_however_rare():
    table = {"part": ["cracked", *["ok"] * 20], "code": [5, *[0, 1] * 10]}
    network = hb.learn_network(table, targets={"part": "cracked", "code": 5})
    assert network.faults == {"part": ("cracked",), "code": ("5",)}


@pytest.mark.parametrize(
    ("column", "near", "far"),
    [
        ([0, 1, 2] * 5, [3], [4, 900]),
        ([0, 1] * 5, [0.9], [2, 9]),
        ([2019, 2020, 2021] * 5, [2018, 2022], [21, 9999]),
        ([-1, 0, 1] * 5, [-2], [-99]),
        ([0.3, 0.1 + 0.2] * 5, [0.3], [1.0]),
        ([0, 1, 2] * 5 + [37], [37], [900]),
    ],
)
def test_a_number_far_outside_a_few_amounts_is_refused(column, near, far):
    network = hb.learn_network({"n": column})
    assert 37 not in network["n"].edges
    with pytest.warns(hb.HornbeamWarning, match="No state holds that number"):
        found = hb.posteriors_of_cases(network, {"n": near + far})
    assert found[:, 0].is_null().to_list() == [False] * len(near) + [True] * len(far)


def test_an_unknown_level_in_evidence_is_pooled_with_a_warning():
    network = hb.learn_network({"town": ["Leeds", "York"] * 5 + ["Hull"]})
    with pytest.warns(hb.HornbeamWarning, match=r"counts as '\(other\)'"):
        assert hb.posteriors(network, {"town": "Bath"})["town"]["(other)"] == 1
    with pytest.raises(hb.HornbeamError, match="Did you mean 'Leeds'"):
        hb.posteriors(network, {"town": "Leds"})


def test_a_level_that_stands_for_many_cases_is_no_identifier():
    table = {"town": [f"t{n}" for n in range(40)], "cases": [200] * 40}
    assert len(hb.learn_network(table, weight="cases").states["town"]) == 40


@pytest.mark.parametrize("suffix", ["bif", "xdsl"])
@pytest.mark.parametrize(
    ("kind", "other"), [("units", "150 ft²"), ("few units", "70 ft²"), ("money", "€3000")]
)
def test_a_number_in_another_unit_is_refused(kind, other, suffix, tmp_path):
    hb.write_network(hb.learn_network({"x": COLUMNS[kind]}, []), tmp_path / f"n.{suffix}")
    network = hb.read_network(tmp_path / f"n.{suffix}")
    with pytest.raises(hb.HornbeamError, match=r"Give a number in (m2|\$)"):
        hb.posteriors(network, {"x": other})
    with pytest.raises(hb.HornbeamError, match="data row 1"):
        hb.log_likelihood(network, {"x": [other]})
