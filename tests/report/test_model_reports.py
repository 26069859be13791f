import hornbeam as hb
from hornbeam.report.effect import write_effect_report
from hornbeam.report.fit import write_fit_report
from tests.plot import samples
from tests.plot.samples import FORMULA, SCRIPT
from tests.report.conftest import RUN


def write_fit(path, model):
    write_fit_report(path, model, samples.table(), model.held_out_, target="$y$", level=0.9, **RUN)


def write_effect(path):
    model, X = samples.causal(), samples.table()
    averages, subgroups = {"all": model.average_effect()}, hb.who_benefits(model, X)
    text = {"answer": [SCRIPT], "notes": [FORMULA]}
    write_effect_report(path, model, X, samples.TREATED, averages, subgroups, **text, **RUN)


WRITERS = {
    "regression": lambda path: write_fit(path, samples.regressor()),
    "survival": lambda path: write_fit(path, samples.survival()),
    "effect": write_effect,
    "classes": lambda path: write_fit(path, samples.classifier(3)),
}


def test_an_untested_model_gets_a_page(tmp_path):
    write_fit_report(
        path := tmp_path / "out.html",
        samples.regressor(),
        samples.table(),
        None,
        target="y",
        level=0.9,
        **RUN,
    )
    assert "untested" in path.read_text(encoding="utf-8")
