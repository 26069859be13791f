"""Troubleshooting in headless Chromium."""

import threading
from pathlib import Path

import pytest

import hornbeam as hb
from benchmarks import diagnosis, mre_protocol
from hornbeam.display import format_percent
from hornbeam.serve import app
from tests.plot import samples
from tests.shared_data import SHARED

CAR = hb.examples.network("car")


@pytest.fixture
def visit(browser):
    """Open an address in a new tab. No tab may log an error, or ask another address for anything."""
    problems, context = [], browser.new_context()
    context.set_default_timeout(300_000)

    def open_tab(address, width=1280):
        page, home = context.new_page(), address.partition("#")[0]
        page.set_viewport_size({"width": width, "height": 800})
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda problem: problems.append(problem))
        page.on(
            "request", lambda each: each.url.startswith((home, "data:", "blob:")) or problems.append(each.url)
        )
        page.goto(address)
        return settled(page)

    yield open_tab
    context.close()
    assert problems == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def observe(page, network, name, state, place="#matches"):
    if place == "#matches":
        page.fill("#search", network[name].label or name)
    variable, index = network.names.index(name), network.states[name].index(state)
    page.click(f"{place} [data-variable='{variable}'][data-state='{index}']")
    return settled(page)


def shows(page, network, evidence, **options):
    found = hb.explain(network, evidence, **options)
    page.wait_for_function("n => document.querySelectorAll('#findings li').length == n", arg=len(evidence))
    text = settled(page).inner_text(".answer")
    first = found.suspects[0]
    return found.best.in_words in text and format_percent(first.posterior) in page.inner_text("#suspects")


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
        observe(page, network, test, case.truth[test], "#tests")
    assert shows(page, network, evidence, targets=faults) and page.locator("#picture rect").count() > 2
    assert page.evaluate("document.documentElement.scrollWidth") == width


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


def test_targets_a_replacement_and_the_downloads(serve, visit):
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
    for button, expected in ("#case", "engine\ndead\n"), ("#report", "The best explanation is tank=empty"):
        with page.expect_download() as download:
            page.click(button)
        assert expected in Path(download.value.path()).read_text("utf-8")


def test_a_conflict_is_named_and_the_last_answer_stays(serve, visit):
    asia = hb.examples.network("asia")
    page = visit(serve(asia).address + "#e.lung=yes&e.dysp=yes")
    before = page.inner_text("#answer")
    observe(page, asia, "either", "no")
    assert page.locator("#problem button").all_inner_texts() == ["lung=yes \u00d7", "either=no \u00d7"]
    assert page.inner_text("#answer") == before and "lung=yes, dysp=yes" in page.inner_text("#earlier")
    page.click("#problem button")
    assert shows(page, asia, {"dysp": "yes", "either": "no"}) and page.is_hidden("#problem")


def test_a_slow_answer_shows_progress_and_never_replaces_a_newer_one(serve, visit, monkeypatch):
    released, done, quick = threading.Event(), threading.Event(), app.answer_html

    def slow(questions, body):
        is_slow = b"dead" in body and b"lights" not in body
        try:
            return (is_slow and not released.wait(300)) or quick(questions, body)
        finally:
            is_slow and done.set()

    monkeypatch.setattr(app, "answer_html", slow)
    page = visit(serve(CAR).address)
    page.click(f"#matches [data-variable='{CAR.names.index('engine')}']:text-is('dead')")
    page.wait_for_selector("#progress")
    assert page.is_hidden("#answer") and page.locator("#findings li").count() == 1
    observe(page, CAR, "lights", "bright")
    released.set()
    assert done.wait(300) and shows(page, CAR, {"engine": "dead", "lights": "bright"})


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


def test_names_stay_text(serve, visit):
    found = samples.explanations()
    page = visit(serve(found.network).address)
    for finding in (samples.LONG, "$on$"), ("<i>", "$on$"):
        observe(page, found.network, *finding)
    page.reload()
    assert shows(page, found.network, found.evidence)
    assert samples.SCRIPT in page.inner_text("body") and page.locator("body i, body script").count() == 0
