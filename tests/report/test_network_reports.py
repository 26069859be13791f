from pathlib import Path

import pytest

import hornbeam as hb
from hornbeam.document import as_text, document_of
from hornbeam.errors import LimitError
from hornbeam.network.nodes import Node
from tests.cli.conftest import cli
from tests.plot import samples
from tests.report.conftest import RUN

__all__ = ["cli"]  # a fixture

WRITERS = {"explain": lambda path: hb.write_report(samples.explanations(), path, **RUN)}


def test_a_wide_network_fits_a_phone_until_it_is_enlarged(browser, tmp_path):
    states, copies = ["n", "y"], [[0.9, 0.1], [0.2, 0.8]]
    steps = [Node("a rather long step 0", states, [[0.9, 0.1]])]
    for number in (1, 2, 3):
        steps.append(Node(f"a rather long step {number}", states, copies, parents=[steps[-1].name]))
    signs = [Node(f"a rather long sign {j}", states, copies, parents=[steps[-1].name]) for j in range(4)]
    found = hb.explain(hb.Network(steps + signs), {sign.name: "y" for sign in signs})
    hb.write_report(found, path := tmp_path / "out.html", **RUN)
    page = browser.new_page(viewport={"width": 360, "height": 800}, offline=True)
    page.set_default_timeout(600_000)
    page.goto(path.as_uri())
    assert page.evaluate("document.querySelector('.wide img').width") < 360
    assert page.is_visible(".zoom input")
    page.check(".zoom input")
    assert page.evaluate("document.querySelector('.wide img').width") > 440
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def explained(tmp_path, evidence, **options):
    found = hb.explain(hb.examples.network("asia"), evidence, **options)
    hb.write_report(found, tmp_path / "out.html", **RUN)
    return (tmp_path / "out.html").read_text(encoding="utf-8")


def test_the_answer_states_the_known_figures(tmp_path):
    html = explained(tmp_path, {"dysp": "yes"}, targets=["tub", "lung", "bronc"])
    assert "The best explanation is bronc=yes." in html
    assert "6.139 times as probable" in html and "from 45.0% to 83.4%" in html


def test_certain_and_unlikely_explanations_are_worded_as_such(tmp_path):
    assert "makes this certain: either=yes" in explained(
        tmp_path, {"tub": "yes", "xray": {"yes": 1, "no": 0.5}}, targets=["either"]
    )
    assert "still unlikely" in explained(tmp_path, {"xray": "yes"}, targets=["tub", "smoke"], min_posterior=0)


def test_labels_explain_names_that_say_little(tmp_path):
    cause = Node("n0", ["s0", "s1"], [0.3, 0.7], label="Power supply")
    network = hb.Network([cause, Node("n1", ["s0", "s1"], [[0.9, 0.1], [0.2, 0.8]], parents=["n0"])])
    hb.write_report(hb.explain(network, {"n1": "s0"}), path := tmp_path / "out.html", **RUN)
    assert "the best explanation is Power supply=s0." in path.read_text(encoding="utf-8")


def test_follow_ups_past_the_memory_limit_are_left_out(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise LimitError("too large")

    assert "For and against" in explained(tmp_path, {"dysp": "yes", "xray": "yes"})
    for question in ("best_likely", "parts", "findings", "next_tests"):
        monkeypatch.setattr(hb.Explanations, question, refuse)
    html = explained(tmp_path, {"dysp": "yes", "xray": "yes"})
    assert "Left out the next tests. too large" in html and "What to check next" not in html
    assert "best explanation is" in html and "For and against" not in html


def test_an_empty_answer_gets_a_page(tmp_path):
    assert "Most likely there is nothing unusual" in explained(tmp_path, {"smoke": "yes"}, targets=["asia"])


@pytest.mark.parametrize(
    ("line", "ask"),
    [
        ("explain asia.bif -e dysp=yes", lambda asia: hb.explain(asia, {"dysp": "yes"})),
        (
            "explain asia.bif -e dysp=yes --test xray --cost xray=5",
            lambda asia: hb.explain(asia, {"dysp": "yes"}).diagnosis(among=["xray"], costs={"xray": 5}),
        ),
        ("posteriors asia.bif -e dysp=yes", lambda asia: hb.posteriors(asia, {"dysp": "yes"})),
        (
            "posteriors asia.bif -e dysp=yes --most-probable",
            lambda asia: hb.most_probable(asia, {"dysp": "yes"}),
        ),
        ("validate asia.bif cases.csv -t lung", lambda asia: hb.validate(asia, "cases.csv", targets="lung")),
        ("learn cases.csv --bootstrap 2", lambda asia: hb.learn_network("cases.csv", n_bootstrap=2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_python_writes_the_report_that_the_command_does(cli, line, ask):
    asia = hb.read_network("asia.bif")
    asia.sample(400, random_state=0).write_csv("cases.csv")
    printed, result = cli(f"{line} --report command.html").out, ask(asia)
    source = "asia.bif on cases.csv" if line.startswith("validate") else line.split()[1]
    hb.write_report(result, "python.html", source=source, command=f"hornbeam {line} --report command.html")
    assert Path("python.html").read_text("utf-8") == Path("command.html").read_text("utf-8")
    assert printed.startswith(as_text(document_of(result)))


def test_every_other_result_gets_a_report_in_which_names_stay_text(tmp_path):
    cause = Node(samples.SCRIPT, ["yes", "no"], [0.3, 0.7])
    sign = Node("sign", ["on", "off"], [[0.9, 0.1], [0.2, 0.8]], parents=[cause.name])
    found = hb.explain(hb.Network([cause, sign]), {"sign": "on"})
    for result in found.best, found.network, hb.explain_cases(found.network, [found.evidence]):
        hb.write_report(result, path := tmp_path / "out.html")
        for html in path.read_text("utf-8"), result._repr_html_():
            assert "&lt;script" in html and "<script" not in html
