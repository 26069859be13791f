import pytest

import hornbeam as hb
from tests.network.helpers import assert_same_tables, probability, random_network


def test_pgmpy_tables_are_matched_by_state_name():
    models = pytest.importorskip("pgmpy.models")
    from pgmpy.factors.discrete import TabularCPD

    model = models.DiscreteBayesianNetwork([("a", "c"), (7, "c")])
    model.add_cpds(TabularCPD("a", 2, [[0.3], [0.7]], state_names={"a": [True, False]}))
    with pytest.raises(hb.HornbeamError, match="'c' has no TabularCPD"):
        hb.Network.from_pgmpy(model)
    first = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    names = {"c": ["x", "y"], 7: [0, 1, 2], "a": [False, True]}
    model.add_cpds(
        TabularCPD(7, 3, [[0.2], [0.3], [0.5]]),
        TabularCPD("c", 2, [first, [1 - p for p in first]], [7, "a"], [3, 2], state_names=names),
    )
    network = hb.Network.from_pgmpy(model)
    assert network.states == {"a": ("True", "False"), "c": ("x", "y"), "7": ("0", "1", "2")}
    assert network["c"].table[:, :, 0].tolist() == [[0.2, 0.1], [0.4, 0.3], [0.6, 0.5]]


def test_pyagrum_infers_what_its_copy_does():
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(1)
    model = gum.fastBN("a{x|y|z}->c[4]<-b;d[1,3]->c->e<-a")
    inference = gum.LazyPropagation(model)
    inference.setEvidence({"e": "1"})
    network = hb.Network.from_pyagrum(model)
    ours = [probability(network, a=state, e="1") / probability(network, e="1") for state in "xyz"]
    assert ours == pytest.approx(inference.posterior("a").tolist(), rel=1e-12)


def test_pyagrum_reads_our_bif(tmp_path):
    gum = pytest.importorskip("pyagrum")
    network, path = random_network(3), str(tmp_path / "ours.bif")
    hb.write_network(network, path)
    assert_same_tables(network, hb.Network.from_pyagrum(gum.loadBN(path)), 1e-7)


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl", "uai"])
def test_we_read_pyagrums_files(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    gum.initRandom(2)
    model = gum.fastBN("a{x|y|z}->c[4]<-b;d[1,3]->c->e<-a")
    gum.saveBN(model, str(tmp_path / f"theirs.{suffix}"))
    assert_same_tables(hb.Network.from_pyagrum(model), hb.read_network(tmp_path / f"theirs.{suffix}"), 1e-6)


def test_pgmpy_reads_our_files_and_we_read_its(tmp_path):
    readwrite = pytest.importorskip("pgmpy.readwrite")
    network, path = random_network(3), str(tmp_path / "network")
    hb.write_network(network, path, format="bif")
    model = readwrite.BIFReader(path).get_model()
    assert_same_tables(network, hb.Network.from_pgmpy(model), 1e-15)
    for name, atol in {"BIF": 1e-15, "XMLBIF": 1e-15, "XDSL": 1e-15, "NET": 1e-3}.items():
        getattr(readwrite, f"{name}Writer")(model).write(path)
        assert_same_tables(network, hb.read_network(path), atol)
    asia = hb.examples.network("asia")
    hb.write_network(asia, path, format="xdsl")
    assert_same_tables(asia, hb.Network.from_pgmpy(readwrite.XDSLReader(path).get_model()))


def test_other_objects_are_refused():
    for copy in (hb.Network.from_pgmpy, hb.Network.from_pyagrum):
        with pytest.raises(hb.HornbeamError, match="not str"):
            copy("alarm.bif")
