import base64
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.report.api import check_report
from tests.plot import samples
from tests.plot.samples import FORMULA, SCRIPT
from tests.report import test_model_reports, test_network_reports
from tests.report.conftest import RUN

WRITERS = {
    "why": lambda path: hb.write_report(samples.rules(), path, **RUN),
    **test_network_reports.WRITERS,
    **test_model_reports.WRITERS,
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


def test_results_with_nothing_to_show_still_get_a_page(tmp_path):
    hb.write_report(hb.why({"x": np.arange(100)}, np.arange(100) % 2), path := tmp_path / "why.html")
    assert "Nothing stands out" in path.read_text(encoding="utf-8")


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


def test_short_words_are_not_broken_beside_long_cells(browser, tmp_path):
    cases = [{"id": f"{n:06}", "xray": "yes" if n else "a mistake " * 20} for n in range(3)]
    found = hb.explain_cases(hb.examples.network("asia"), cases, identifiers="id")
    hb.write_report(found, tmp_path / "cases.html")
    page = browser.new_page(viewport={"width": 1000, "height": 800})
    page.goto((tmp_path / "cases.html").as_uri())
    n_lines = """cell => {
      const text = document.createRange();
      text.selectNodeContents(cell);
      return text.getClientRects().length;
    }"""
    assert page.locator("td:text-is('000001')").evaluate(n_lines) == 1
    page.close()
