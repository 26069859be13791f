"""Draw the README's pictures into docs/images, from data that come with Hornbeam and scikit-learn."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import polars as pl
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_breast_cancer, load_diabetes

import hornbeam as hb
from hornbeam.plot.canvas import detached_axes
from tests.manual import IMAGES, keep_picture

INCHES, DOTS_PER_INCH = 5.0, 130


def frame_of(dataset):
    return pl.DataFrame(dataset.data, schema=list(map(str, dataset.feature_names)))


def explanation(ax):
    """The chest clinic of Lauritzen and Spiegelhalter (1988)."""
    evidence = {"xray": "yes", "dysp": "yes", "smoke": "yes"}
    found = hb.explain(hb.examples.network("asia"), evidence, targets=["tub", "lung", "bronc"])
    hb.plot.network(found, ax=ax)


def effect(ax):
    """The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004)."""
    diabetes = load_diabetes(scaled=False)
    model = hb.BARTRegressor(random_state=0).fit(
        frame_of(diabetes), pl.Series("progression", diabetes.target)
    )
    hb.plot.partial_dependence(model, "bmi", ax=ax)


def rules(ax):
    """The Wisconsin breast cancer data of Wolberg, Street and Mangasarian (1995)."""
    tumours = load_breast_cancer()
    table = frame_of(tumours).with_columns(tumour=tumours.target_names[tumours.target])
    hb.plot.rules(hb.why(table, "tumour", equals="malignant", max_conditions=2), ax=ax)


def page(path):
    """It needs Playwright, and Chromium on the path."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        hb.write_network(hb.examples.network("car"), network := Path(folder, "car.xdsl"))
        command = [sys.executable, "-m", "hornbeam", "serve", network, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": 1200, "height": 720})
            tab.goto(server.stdout.readline().strip() + "#e.engine=dead&e.lights=bright&e.cranking=normal")
            tab.wait_for_selector("#suspects")
            tab.screenshot(path=path)
            server.terminate()


def main():
    matplotlib.rcdefaults()
    for draw in (explanation, effect, rules):
        ax, path = detached_axes(INCHES), IMAGES / f"{draw.__name__}.png"
        draw(ax)
        ax.figure.savefig(path, dpi=DOTS_PER_INCH)
        keep_picture(path)
    page(IMAGES / "serve.png")
    keep_picture(IMAGES / "serve.png")


if __name__ == "__main__":
    main()
