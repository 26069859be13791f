import io
import itertools
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch

import hornbeam as hb
from hornbeam.network.nodes import Node
from hornbeam.plot.canvas import detached_axes, text_width, wrapped
from tests.plot import samples
from tests.plot.samples import BROKEN, FORMULA, SCRIPT
from tests.shared_data import SHARED, needs_shared

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")

# Each picture, and a name that it must show as typed.
PICTURES = {
    "network": (lambda **ax: hb.plot.network(samples.explanations(), **ax), BROKEN),
    "probabilities": (lambda **ax: hb.plot.probabilities(samples.explanations(), **ax), FORMULA),
    "findings": (lambda **ax: hb.plot.findings(samples.explanations(), **ax), "<i>=$on$"),
    "rules": (lambda **ax: hb.plot.rules(samples.rules(), **ax), FORMULA),
    "importance": (lambda **ax: hb.plot.importance(samples.regressor(), **ax), FORMULA),
    "pairs": (lambda **ax: hb.plot.importance(samples.classifier(2), pairs=True, **ax), FORMULA),
    "levels": (
        lambda **ax: hb.plot.partial_dependence(samples.regressor(), FORMULA, individual=True, **ax),
        "$a$",
    ),
    "dates": (lambda **ax: hb.plot.partial_dependence(samples.classifier(2), "day", **ax), "_high"),
    "classes": (lambda **ax: hb.plot.partial_dependence(samples.classifier(3), SCRIPT, **ax), "$low$"),
    "class levels": (lambda **ax: hb.plot.partial_dependence(samples.classifier(3), FORMULA, **ax), "_high"),
    "predictions": (
        lambda **ax: hb.plot.predictions(samples.regressor(), samples.table(), samples.outcome(), **ax),
        "y",
    ),
    "calibration": (
        lambda **ax: hb.plot.calibration(samples.classifier(2), samples.table(), samples.labels(2), **ax),
        "_high",
    ),
    "trace": (lambda **ax: hb.plot.trace(samples.classifier(3), **ax), "draw"),
}


def drawn_text(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    return [text.text or "" for text in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def lengths(bars):
    return [bar.get_width() for bar in bars]


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_uses_the_given_axes_and_shows_names_as_typed(name):
    draw, typed = PICTURES[name]
    figure, ax = pyplot.subplots(figsize=(6, 4))
    assert draw(ax=ax) is ax
    assert (pyplot.get_fignums(), figure.get_size_inches().tolist()) == ([figure.number], [6, 4])
    assert any(typed in text for text in drawn_text(ax))


@pytest.mark.parametrize("phone", [False, True])
@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_of_its_own_size_cuts_off_no_text_and_keeps_ticks_apart(name, phone):
    ax = PICTURES[name][0](ax=detached_axes(3.5) if phone else None)
    ax.figure.draw_without_rendering()
    page = ax.figure.bbox.padded(1)
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    for text in [*ax.texts, *legend, ax.xaxis.label, ax.yaxis.label]:
        if text.get_text():
            assert all(page.contains(*corner) for corner in text.get_window_extent().corners()), text
    if ax.axison:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert boxes and not any(left.overlaps(right) for left, right in itertools.pairwise(boxes))


def test_bars_are_as_long_as_the_figures():
    found, rules = samples.explanations(), samples.rules()
    priors, posteriors = hb.plot.probabilities(found).containers
    assert lengths(priors) == pytest.approx([each.prior for each in found])
    assert lengths(posteriors) == pytest.approx([each.posterior for each in found])
    factors = [finding.bayes_factor for finding in found.findings()]
    assert lengths(hb.plot.findings(found).containers[0]) == pytest.approx(np.log10(factors))
    ax, groups = hb.plot.rules(rules), [*rules, rules.otherwise]
    assert lengths(ax.containers[0]) == pytest.approx([group.rate for group in groups])
    whiskers = np.array(ax.collections[-1].get_segments())[..., 0]
    assert whiskers == pytest.approx(np.array([group.rate_interval for group in groups]))


def test_forest_pictures_hold_the_models_figures():
    model, X, y = samples.regressor(), samples.table(), samples.outcome()
    assert lengths(hb.plot.importance(model, max_columns=2).containers[0]) == pytest.approx(
        model.importance().mean[:2]
    )
    dependence = model.partial_dependence(SCRIPT)
    curve = hb.plot.partial_dependence(model, SCRIPT).lines[0].get_xydata()
    assert curve == pytest.approx(np.c_[dependence.grid, dependence.mean])
    assert hb.plot.trace(model).lines[0].get_ydata() == pytest.approx(model.sigma_draws_)

    _, inside, outside = hb.plot.predictions(model, X[:200], y[:200], level=0.5).collections
    low, high = model.predict_interval(X[:200], level=0.5).T
    missed = (y[:200] < low) | (y[:200] > high)
    assert sorted(outside.get_offsets()[:, 1]) == pytest.approx(sorted(y[:200][missed]))
    assert sorted(inside.get_offsets()[:, 0]) == pytest.approx(sorted(model.predict(X[:200])[~missed]))
    coverage = dict(hb.plot.calibration(model, X[:200], y[:200]).lines[1].get_xydata())
    assert coverage[0.5] == pytest.approx(1 - missed.mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_of_one_bin_is_the_average(n_classes):
    model, X, y = samples.classifier(n_classes), samples.table()[:30], samples.labels(n_classes)[:30]
    chances = model.predict_proba(X)
    if n_classes == 2:
        expected = chances[:, 1].mean(), np.mean(y == model.classes_[1])
    else:
        expected = chances.max(axis=1).mean(), np.mean(y == model.predict(X))
    assert hb.plot.calibration(model, X, y).lines[1].get_xydata()[0] == pytest.approx(expected)


def roles(ax):
    """The role of the box round each line of text."""
    boxes = [patch for patch in ax.get_children() if isinstance(patch, FancyBboxPatch)]
    return {
        text.get_text(): box.get_label()
        for text, box in itertools.product(ax.texts, boxes)
        if box.get_bbox().contains(*text.get_position())
    }


def test_the_network_marks_each_variables_role():
    found = hb.explain(hb.examples.network("asia"), {"xray": "yes"}, targets=["tub", "lung", "bronc"])
    whole = roles(hb.plot.network(found))
    expected = {"lung": "explanation", "either": "on a path between", "xray": "observed", "tub": "other"}
    assert expected.items() <= whole.items()
    ax = hb.plot.network(found, explanation=found[1], whole=False)
    assert set(roles(ax)) == {"tub", "either", "xray", "yes"}
    assert ax.texts[-1].get_text() == "Not drawn: 5 other variables."


def test_faulty_and_normal_states_are_drawn_differently():
    evidence = {"engine": "dead", "lights": "bright"}
    found = hb.explain(hb.examples.network("car"), evidence, min_posterior=0, faults_only=False)
    drawn = roles(hb.plot.network(found))
    assert (drawn["tank"], drawn["battery"]) == ("explanation", "normal, in the explanation")
    assert (drawn["engine"], drawn["lights"]) == ("observed", "observed as usual")


def test_a_bare_network_shows_its_marks():
    drawn = roles(hb.plot.network(hb.examples.network("circuit")))
    assert (drawn["A"], drawn["Output"]) == ("target", "variable")


def test_a_display_label_is_shown_if_it_says_more_than_the_name():
    fault = Node("F1", ["on", "off"], [[0.1, 0.9]], label="Fuse")
    lamp = Node("lamp_out", ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=["F1"], label="Lamp out")
    found = hb.explain(hb.Network([fault, lamp]), {"lamp_out": "on"})
    assert {"Fuse", "lamp_out"} <= set(roles(hb.plot.network(found)))


@needs_shared
@pytest.mark.parametrize("name", ["alarm", "hepar2"])
def test_large_networks_fit_a_page_with_every_leaf_observed(name):
    network = hb.read_network(SHARED / "networks" / f"{name}.bif")
    inner = {parent for parents in network.parents.values() for parent in parents}
    evidence = {leaf: network.states[leaf][0] for leaf in network if leaf not in inner}
    found = hb.explain(network, evidence, max_size=5, method=hb.HierarchicalBeam())
    ax = hb.plot.network(found)
    assert max(ax.figure.get_size_inches()) < 13
    assert {round(text.get_fontsize(), 6) for text in ax.texts} == {9.5}
    assert all(roles(ax)[variable] == "explanation" for variable in found.best.assignment)


def test_empty_results_say_so():
    found = hb.explain(hb.examples.network("asia"), {"smoke": "yes"}, targets=["asia"])
    assert found.verdict in drawn_text(hb.plot.probabilities(found))
    assert found.verdict in drawn_text(hb.plot.findings(found))
    assert roles(hb.plot.network(found))["smoke"] == "observed"
    nothing = hb.why({"x": np.arange(100)}, np.arange(100) % 2)
    assert "Nothing stands out (100 rows)" in drawn_text(hb.plot.rules(nothing))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: hb.plot.rules(samples.explanations()), "result of hornbeam.why"),
        (lambda: hb.plot.network("asia"), "result of hornbeam.explain"),
        (lambda: hb.plot.network(samples.explanations(), explanation=1), "such as found"),
        (lambda: hb.plot.rules(samples.rules(), ax=pyplot.subplots(2)[1]), "one Matplotlib Axes"),
        (lambda: hb.plot.importance(hb.XBARTRegressor()), "not been fitted"),
        (lambda: hb.plot.importance(samples.regressor(), max_columns=0), "max_columns must"),
        (lambda: hb.plot.trace(samples.regressor(), of="sigm"), "Did you mean 'sigma'"),
        (lambda: hb.plot.predictions(samples.classifier(2), None, None), "use calibration"),
        (lambda: hb.plot.predictions(samples.regressor(), samples.table(), [1]), "each of the 600 rows"),
        (lambda: hb.plot.calibration(samples.classifier(2), samples.table(), samples.labels(3)), "classes"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(hb.HornbeamError, match=message):
        draw()


def test_wrapping_loses_nothing_unless_it_says_so():
    text = "Contract is Month-to-month and InternetService is Fiber_optic " + "W" * 40
    lines = wrapped(text, 100, max_lines=20)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(map(text_width, lines)) <= 100
    assert wrapped(text, 100, max_lines=2)[-1].endswith("\N{HORIZONTAL ELLIPSIS}")


def test_without_matplotlib_the_message_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import hornbeam; hornbeam.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=600)
    assert 'pip install ".[plot]"' in result.stderr
