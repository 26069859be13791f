import pytest

import hornbeam as hb
from hornbeam.errors import LimitError
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.network.nodes import Node
from hornbeam.report.explain import write_explain_report
from tests.plot import samples
from tests.report.conftest import RUN

WRITERS = {"explain": lambda path: write_explain_report(path, FollowUps.of(samples.explanations()), **RUN)}


def test_a_wide_network_fits_a_phone_until_it_is_enlarged(browser, tmp_path):
    states, copies = ["n", "y"], [[0.9, 0.1], [0.2, 0.8]]
    steps = [Node("a rather long step 0", states, [[0.9, 0.1]])]
    for number in (1, 2, 3):
        steps.append(Node(f"a rather long step {number}", states, copies, parents=[steps[-1].name]))
    signs = [Node(f"a rather long sign {j}", states, copies, parents=[steps[-1].name]) for j in range(4)]
    found = hb.explain(hb.Network(steps + signs), {sign.name: "y" for sign in signs})
    write_explain_report(path := tmp_path / "out.html", FollowUps.of(found), **RUN)
    page = browser.new_page(viewport={"width": 360, "height": 800}, offline=True)
    page.set_default_timeout(600_000)
    page.goto(path.as_uri())
    assert page.evaluate("document.images[0].width") < 360
    assert page.is_visible(".zoom input")
    page.check(".zoom input")
    assert page.evaluate("document.images[0].width") > 440
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def explained(tmp_path, evidence, **options):
    found = hb.explain(hb.examples.network("asia"), evidence, **options)
    write_explain_report(tmp_path / "out.html", FollowUps.of(found), **RUN)
    return (tmp_path / "out.html").read_text(encoding="utf-8")


def test_the_answer_states_the_known_figures(tmp_path):
    html = explained(tmp_path, {"dysp": "yes"}, targets=["tub", "lung", "bronc"])
    assert "The best explanation is bronc=yes." in html
    assert "6.139 times as probable" in html and "from 45.0% to 83.4%" in html


def test_certain_and_unlikely_explanations_are_worded_as_such(tmp_path):
    assert "makes this certain: either=yes" in explained(
        tmp_path, {"tub": "yes", "xray": {"yes": 1, "no": 0.5}}
    )
    assert "still unlikely" in explained(tmp_path, {"xray": "yes"}, targets=["tub", "smoke"], min_posterior=0)


def test_labels_explain_names_that_say_little(tmp_path):
    cause = Node("n0", ["s0", "s1"], [0.3, 0.7], label="Power supply")
    network = hb.Network([cause, Node("n1", ["s0", "s1"], [[0.9, 0.1], [0.2, 0.8]], parents=["n0"])])
    write_explain_report(
        path := tmp_path / "out.html", FollowUps.of(hb.explain(network, {"n1": "s0"})), **RUN
    )
    assert "The best explanation is Power supply=s0." in path.read_text(encoding="utf-8")


def test_follow_ups_past_the_memory_limit_are_left_out(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise LimitError("too large")

    assert "What speaks for it" in explained(tmp_path, {"dysp": "yes", "xray": "yes"})
    for question in ("best_likely", "parts", "findings", "next_tests"):
        monkeypatch.setattr(hb.Explanations, question, refuse)
    with pytest.warns(hb.HornbeamWarning, match="Left out"):
        html = explained(tmp_path, {"dysp": "yes", "xray": "yes"})
    assert "The best explanation is" in html and "What speaks for it" not in html


def test_an_empty_answer_gets_a_page(tmp_path):
    assert "No explanation has a Bayes factor above 1" in explained(
        tmp_path, {"smoke": "yes"}, targets=["asia"]
    )
