import base64
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import LimitError
from hornbeam.mre.follow_ups import FollowUps
from hornbeam.network.nodes import Node
from hornbeam.report.api import check_report
from hornbeam.report.effect import write_effect_report
from hornbeam.report.explain import write_explain_report
from hornbeam.report.fit import write_fit_report
from tests.plot import samples
from tests.plot.samples import FORMULA, SCRIPT

RUN = {"source": "<b>data</b>.csv", "command": "hornbeam why 'a <script>alert(1)</script>.csv'"}


def write_fit(path, model):
    write_fit_report(path, model, samples.table(), model.held_out_, target="$y$", level=0.9, **RUN)


def write_effect(path):
    model, X = samples.causal(), samples.table()
    averages, subgroups = {"all": model.average_effect()}, hb.who_benefits(model, X)
    text = {"answer": [SCRIPT], "notes": [FORMULA]}
    write_effect_report(path, model, X, samples.TREATED, averages, subgroups, **text, **RUN)


WRITERS = {
    "explain": lambda path: write_explain_report(path, FollowUps.of(samples.explanations()), **RUN),
    "why": lambda path: hb.write_report(samples.rules(), path, **RUN),
    "regression": lambda path: write_fit(path, samples.regressor()),
    "survival": lambda path: write_fit(path, samples.survival()),
    "effect": write_effect,
    "classes": lambda path: write_fit(path, samples.classifier(3)),
}


@pytest.fixture(scope="module", params=WRITERS)
def report(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "out.html"
    WRITERS[request.param](path)
    return path


def test_a_report_is_one_file_with_the_answer_first_and_the_command_last(report):
    html = report.read_text(encoding="utf-8")
    assert list(report.parent.iterdir()) == [report]
    assert html.index('class="answer"') < html.index("<img") < html.index("<pre>")
    assert "<script" not in html and "<b>" not in html and "http:" not in html and "https:" not in html


@pytest.mark.parametrize("width", [1280, 360])
def test_a_report_in_a_browser(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.set_default_timeout(600_000)
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.goto(report.as_uri())
    text = page.inner_text("body")
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    images = page.evaluate("[...document.images].map(i => [i.currentSrc, i.naturalWidth, i.width, i.alt])")
    page.close()

    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert not problems and overflow <= 0
    assert all(typed in text for typed in (SCRIPT, FORMULA, *RUN.values()))
    drawn = ""
    for address, natural_width, shown_width, description in images:
        assert description and shown_width >= 0.74 * natural_width > 0
        drawn += "".join(ElementTree.fromstring(base64.b64decode(address.split(",")[1])).itertext())
    assert SCRIPT in drawn and FORMULA in drawn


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


def test_results_with_nothing_to_show_still_get_a_page(tmp_path):
    assert "No explanation has a Bayes factor above 1" in explained(
        tmp_path, {"smoke": "yes"}, targets=["asia"]
    )
    hb.write_report(hb.why({"x": np.arange(100)}, np.arange(100) % 2), path := tmp_path / "why.html")
    assert "Nothing stands out" in path.read_text(encoding="utf-8")
    write_fit_report(path, samples.regressor(), samples.table(), None, target="y", level=0.9, **RUN)
    assert "untested" in path.read_text(encoding="utf-8")


def test_the_same_result_gives_the_same_bytes_and_a_failure_keeps_them(tmp_path, monkeypatch):
    WRITERS["why"](path := tmp_path / "out.html")
    first = path.read_bytes()
    WRITERS["why"](path)
    monkeypatch.setattr(hb.plot, "rules", lambda found, ax: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        WRITERS["why"](path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], first)


def test_the_check_refuses_a_missing_extra_or_folder(tmp_path, monkeypatch):
    with pytest.raises(hb.HornbeamError, match="folder does not exist"):
        check_report(tmp_path / "absent" / "out.html")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(hb.HornbeamError, match=r"pip install .*\[plot\]"):
        check_report(tmp_path / "out.html")
