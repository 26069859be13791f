"""Text, notebooks, frames and JSON all carry a result's caveats."""

import pytest

import hornbeam as hb
from hornbeam.inference import engines

ASIA, CAR = hb.examples.network("asia"), hb.examples.network("car")
EVIDENCE = {"dysp": "yes", "xray": "yes"}
CAVEATS = [
    ("marks no faults", {}),
    ("not proven", {"method": hb.Forward()}),
    ("sampl", {"memory_mb": 1e-9}),
]


@pytest.mark.parametrize(("caveat", "options"), CAVEATS)
def test_explanations(caveat, options):
    found = hb.explain(ASIA, EVIDENCE, **options)
    for text in repr(found), found._repr_html_(), found.to_frame()["notes"][0], str(found.to_dict()["notes"]):
        assert caveat in text


@pytest.mark.parametrize(("caveat", "options"), CAVEATS)
def test_tables_of_cases_and_validation(caveat, options):
    results = hb.explain_cases(ASIA, [EVIDENCE], **options)
    for text in repr(results), results.to_frame()["notes"][0], str(results.to_dicts()[0]["notes"]):
        assert caveat in text
    truth = dict.fromkeys(["asia", "tub", "smoke", "lung", "bronc", "either"], "yes")
    validation = hb.validate(ASIA, [EVIDENCE | truth], **options)
    assert caveat in repr(validation) and caveat in str(validation.to_dict()["notes"])


def test_an_exact_and_proven_answer_about_marked_faults_has_none():
    found = hb.explain(CAR, {"engine": "dead"})
    assert found.diagnosis().notes == () and found.to_frame()["notes"].is_null().all()
    assert hb.posteriors(CAR).notes == hb.most_probable(CAR).notes == ()


def test_sampled_posteriors():
    with pytest.warns(hb.HornbeamWarning, match="had to be sampled"):
        found = hb.posteriors(ASIA, EVIDENCE, targets="lung", memory_mb=1e-9)
    frame = found.to_frame()
    assert frame["standard_error"].to_list() == list(found.standard_errors["lung"].values())
    assert frame["probability"].to_list() == list(found["lung"].values())
    assert all(
        "had to be sampled" in text for text in (repr(found), frame["notes"][0], found.to_dict()["notes"][0])
    )


def test_most_probable_states_from_a_local_search():
    causes = [hb.Node(f"c{n}", ["a", "b"], [0.3, 0.7]) for n in range(6)]
    noisy = hb.NoisyMax([[[0.5, 0.5], [0, 1]]] * 6)
    network = hb.Network([*causes, hb.Node("sign", ["on", "off"], noisy, parents=causes)])
    found = hb.most_probable(network, memory_mb=1e-3)
    assert not found.optimal and "not proven" in repr(found) and "not proven" in found.to_dict()["notes"][0]


def test_sampled_follow_up_questions(monkeypatch):
    monkeypatch.setattr(engines, "_SMALL_CIRCUIT_BYTES", 1)
    diagnosis = hb.explain(CAR, {"engine": "dead"}).diagnosis()
    assert "next tests are estimates" in repr(diagnosis)
    assert diagnosis.to_dict()["next_tests"][0]["sampled"] and "estimates" in diagnosis.to_dict()["notes"][0]
    diagnosis = hb.explain(ASIA, EVIDENCE, memory_mb=1e-9).diagnosis()
    assert diagnosis.findings[0].sampled and "observations are estimates" in repr(diagnosis)
