"""Troubleshooting in headless Chromium."""

import html

import pytest

import hornbeam as hb
from benchmarks import diagnosis, mre_protocol
from hornbeam.display import format_percent
from tests.plot import samples
from tests.serve.browsing import observe, plant, recorded, settled, shows
from tests.shared_data import SHARED

CAR = hb.examples.network("car")


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("name", ["Alarm", "Hepar", "Tcc"])
def test_a_whole_run(serve, visit, name, width):
    if name == "Tcc" and not SHARED.exists():
        pytest.skip("no shared data")
    network = mre_protocol.read(SHARED, name)
    faults = diagnosis.faults_of(network, name)
    case, page = next(diagnosis.cases(network, faults, 0)), visit(serve(network, faults).address, width)
    evidence = dict(case.evidence)
    for finding in evidence.items():
        observe(page, network, *finding)
    for _ in range(3):
        assert shows(page, network, evidence, targets=faults)
        test = hb.explain(network, evidence, targets=faults).next_tests()[0].variable
        evidence[test] = case.truth[test]
        observe(page, network, test, case.truth[test], "#tests li:not(.earlier)")
    assert shows(page, network, evidence, targets=faults) and page.locator("#picture rect").count() > 2
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_case_lives_in_the_address(serve, visit):
    page = visit(address := serve(CAR).address)
    one, two = {"engine": "dead"}, {"engine": "dead", "lights": "bright"}
    observe(observe(page, CAR, "engine", "dead"), CAR, "lights", "bright")
    other = observe(visit(address), CAR, "gauge", CAR.states["gauge"][0])
    assert shows(visit(page.url), CAR, two) and other.locator("#findings li").count() == 1
    page.reload()
    assert shows(page, CAR, two)
    page.click("#undo")
    assert shows(page, CAR, one)
    page.go_forward()
    assert shows(page, CAR, two)
    assert shows(observe(page, CAR, "lights", "bright", "#findings"), CAR, one)


def test_guessed_causes_are_not_ticked_and_return_when_the_last_tick_goes(serve, visit):
    asia, evidence = hb.examples.network("asia"), {"xray": "yes"}
    page, box = visit(serve(asia).address + "#e.xray=yes"), f"[data-target='{asia.names.index('tub')}']"
    page.click("summary")
    page.wait_for_selector(box)
    assert page.inner_text("#n-targets") == "guessed" and not page.locator("#targets :checked").count()
    page.check(box)
    assert shows(settled(page), asia, evidence, targets=["tub"]) and page.url.endswith("#e.xray=yes&t=tub")
    page.uncheck(box)
    assert shows(settled(page), asia, evidence) and page.inner_text("#n-targets") == "guessed"


def test_targets_a_replacement_and_the_downloads(serve, visit, tmp_path):
    page, evidence = visit(serve(CAR).address + "#e.engine=dead"), {"engine": "dead"}
    page.click("summary")
    page.click("#no-targets")
    assert "no target" in settled(page).inner_text("#problem")
    page.check(f"[data-target='{CAR.names.index('tank')}']")
    assert shows(settled(page), CAR, evidence, targets=["tank"]) and page.locator("#suspects li").count() == 1
    page.click("[data-replace]")
    good = next(state for state in CAR.states["tank"] if state != "empty")
    chance = hb.posteriors(CAR, evidence, after={"tank": good})["engine"]["dead"]
    assert format_percent(chance) in settled(page).inner_text(".repair")
    for button, name in ("#case", "case.csv"), ("#report", "report.html"):
        with page.expect_download() as download:
            page.click(button)
        download.value.save_as(tmp_path / name)
    assert hb.explain(CAR, evidence).best.assignment != {"tank": "empty"}
    assert hb.explain_cases(CAR, tmp_path / "case.csv")[0].best.assignment == {"tank": "empty"}
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "tank=empty" in report and page.inner_text(".repair p") in html.unescape(report)


def test_a_conflict_is_named_and_the_last_answer_stays(serve, visit):
    asia = hb.examples.network("asia")
    page = visit(serve(asia).address + "#e.lung=yes&e.dysp=yes")
    before = page.inner_text("#answer")
    observe(page, asia, "either", "no")
    assert page.locator("#problem button").all_inner_texts() == ["lung=yes \u00d7", "either=no \u00d7"]
    assert page.inner_text("#answer") == before and "lung=yes, dysp=yes" in page.inner_text("#earlier")
    page.click("#problem button")
    assert shows(page, asia, {"dysp": "yes", "either": "no"}) and page.is_hidden("#problem")


def test_by_keyboard_on_a_thousand_variables(serve, visit):
    nodes = [
        hb.Node(f"part{n}", ["bad", "ok"], [0.01, 0.99], role="target", faults=["bad"]) for n in range(500)
    ]
    rows = [[0.9, 0.1], [0.001, 0.999]]
    nodes += [
        hb.Node(f"s{n}", ["off", "on"], rows, parents=[f"part{n}"], label=f"Lämp {n}") for n in range(500)
    ]
    page = visit(serve(network := hb.Network(nodes)).address)
    for key in "/", *"lamp 77", "Enter", "ArrowRight", "ArrowLeft", "Enter":
        page.keyboard.press(key)
    assert shows(page, network, {"s77": "off"}) and page.evaluate("document.activeElement.id") == "search"
    page.keyboard.press("Control+z")
    page.wait_for_selector("#observed", state="hidden")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("engine dead", {"engine": "dead"}),
        ("Engine=Dead", {"engine": "dead"}),
        ("dead engine", {"engine": "dead"}),
        ("oil normal", {"oil": "normal"}),
        ("oil leak", {"oil_leak": "yes"}),
        ("oil leak no", {"oil_leak": "no"}),
        ("dead", {"dead_cells": "none"}),
        ("volts 11.5", {"volts": "2 - 12"}),
        ("volts 12", {"volts": "12 - inf"}),
        ("volts 0", {"volts": "<2"}),
    ],
)
def test_a_state_may_be_typed_with_its_variable(serve, visit, typed, expected):
    states = {
        "oil_leak": ["yes", "not checked", "no"],
        "oil": ["abnormal", "leak", "normal"],
        "engine": ["runs", "dead"],
        "dead_cells": ["none", "some"],
        "volts": ["12 - inf", "<2", "2 - 12"],
    }
    nodes = [hb.Node(name, each, [1 / len(each)] * len(each)) for name, each in states.items()]
    page = visit(serve(hb.Network(nodes), {"oil": None}).address)
    page.fill("#search", typed)
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert recorded(page) == expected


def test_a_new_search_starts_at_the_top_of_its_matches(serve, visit):
    page = visit(serve(plant()).address)
    page.eval_on_selector("#matches", "list => list.scrollTop = 900")
    page.fill("#search", "e")
    assert page.eval_on_selector("#matches", "list => list.scrollHeight > 900 && list.scrollTop") == 0


def test_a_case_comes_back_after_a_restart(serve, browser):
    guard, page = serve(CAR), browser.new_page()
    page.goto(guard.address + "#e.engine=dead&t=tank&t=plugs")
    settled(page)
    old_token, guard._token = guard._token, "another"
    observe(page, CAR, "lights", "bright")
    assert "paste this tab's address" in page.inner_text("#problem") and page.is_visible("#answer")
    page.reload()
    assert "Paste the old address" in page.inner_text("body")
    old_address = page.url
    page.goto(guard.address.replace(old_token, "another"))
    settled(page).fill("#search", old_address)
    page.click("#reopen")
    assert shows(page, CAR, {"engine": "dead", "lights": "bright"}, targets=["tank", "plugs"])
    page.close()


def test_names_stay_text(serve, visit):
    found = samples.explanations()
    page = visit(serve(found.network).address)
    for finding in (samples.LONG, "$on$"), ("<i>", "$on$"):
        observe(page, found.network, *finding)
    page.reload()
    assert shows(page, found.network, found.evidence)
    assert samples.SCRIPT in page.inner_text("body") and page.locator("body i, body script").count() == 0
