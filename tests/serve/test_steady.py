"""Nothing on the page moves under the pointer, and the keyboard keeps its place."""

import threading

import pytest

import hornbeam as hb
from hornbeam.serve import app
from tests.serve.browsing import observe, plant, recorded, settled, shows

CAR = hb.examples.network("car")
PLANT = plant()
CASE = "#e.gauge0=low&e.gauge1=low&e.gauge2=low"
WIDTHS = [1280, 900, 360]
CONTROLS = {
    "a match": "#matches li:nth-child(2) button",
    "the first check": "#tests li:first-child button",
    "the third check": "#tests li:nth-child(3) button:last-child",
    "clear": "#findings li:first-child [data-clear]",
    "a finding's state": "#findings li:first-child [aria-pressed=true]",
    "a what-if": "#suspects li:nth-child(2) [data-replace]",
}


def centre(page, selector):
    """The middle of a control, once it is in view."""
    if selector.startswith("#matches"):
        page.focus("#search")
    control = page.locator(selector).first
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def under(page, point):
    """What the button at a point does."""
    return page.evaluate(
        "([x, y]) => ({...document.elementFromPoint(x, y).closest('button')?.dataset})", point
    )


@pytest.mark.parametrize("width", WIDTHS)
def test_a_double_click_does_what_one_click_does_and_the_button_stays_put(serve, visit, width):
    address = serve(PLANT).address + CASE + "".join(f"&r=part{n}" for n in range(6))
    for name, selector in CONTROLS.items():
        page = visit(address, width)
        before, point = page.url, centre(page, selector)
        button = under(page, point)
        page.mouse.click(*point)
        once = settled(page).evaluate("location.href")
        assert once != before and button and under(page, point) == button, name
        # The answer has been drawn by now, as it is between the clicks of a real double click.
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert settled(page).evaluate("location.href") == once, name
        page.close()


@pytest.fixture
def held(monkeypatch):
    """Hold back the answers that lack a finding about the lights, while the event is not set."""
    released, quick = threading.Event(), app.answer_html
    released.set()

    def slow(questions, body):
        assert b"lights" in body or released.wait(300)
        return quick(questions, body)

    monkeypatch.setattr(app, "answer_html", slow)
    yield released
    released.set()


def test_a_slow_answer_never_replaces_a_newer_one(serve, visit, held):
    page = visit(serve(CAR).address)
    held.clear()
    page.click(f"#matches [data-variable='{CAR.names.index('engine')}']:text-is('dead')")
    page.wait_for_selector("#progress")
    observe(page, CAR, "lights", "bright")
    held.set()
    page.wait_for_timeout(200)
    assert shows(page, CAR, {"engine": "dead", "lights": "bright"}) and page.is_hidden("#progress")


def test_a_slow_answer_keeps_the_page_the_focus_and_the_scroll(serve, visit, held):
    page = visit(serve(PLANT).address + CASE)
    place = (
        "[scrollY, {...document.activeElement.dataset}, document.activeElement.getBoundingClientRect().top]"
    )
    page.evaluate("scrollTo(0, 150)")
    page.focus("#tests li:nth-child(2) button")
    before, text = page.evaluate(place), page.inner_text("#answer")
    held.clear()
    page.keyboard.press("Enter")
    page.wait_for_selector("#progress")
    assert page.evaluate(place) == before and page.inner_text("#answer") == text
    held.set()
    assert len(recorded(page)) == 4 and page.evaluate(place) == before and before[0] == 150


def test_a_late_answer_leaves_the_check_that_is_pointed_at(serve, visit, held):
    page = visit(serve(PLANT).address + CASE)
    held.clear()
    page.click("#tests li:first-child button")
    page.mouse.move(*(point := centre(page, "#tests li:nth-child(2) button")))
    button = under(page, point)
    held.set()
    assert under(settled(page), point) == button


def test_the_checks_are_a_few_keys_away(serve, visit):
    page, in_checks = visit(serve(PLANT).address + CASE), "document.activeElement.closest('#tests li')"
    for keys in ["Tab"] * 11, ["c"], ["Tab", "Tab", "Enter"]:
        page.reload()
        settled(page)
        for key in keys:
            page.keyboard.press(key)
        assert page.evaluate(f"{in_checks} == document.querySelector('#tests li')"), keys


def test_on_a_phone_the_first_tap_after_a_search_counts(serve, visit):
    page = visit(serve(PLANT).address + CASE, 360)
    page.tap("#search")
    page.keyboard.type("gauge17")
    page.tap("#matches button")
    settled(page).tap("#search")
    page.touchscreen.tap(*centre(page, "#tests button"))
    assert len(recorded(page)) == 5
