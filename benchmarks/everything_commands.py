"""The rows of `benchmarks.everything` for commands, each a whole process beside a peer's script."""

import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

import hornbeam as hb
from benchmarks.everything_networks import Decisions, Diagnosis, Learning
from benchmarks.everything_rows import Inputs, Row, given, made_once
from benchmarks.everything_tables import Tables

_LOADING = "import pyagrum as gum; gum.setNumberOfThreads(1); network = gum.loadBN('machine.bif')\n"
_TABLE = """
import lightgbm, polars as pl
table = pl.read_csv('table.csv', infer_schema_length=None)
X = table.drop('y', 'treated', 'treated_y').with_columns(pl.col(pl.String).rank('dense')).to_numpy()
"""
SCRIPTS = {
    "pyAgrum: posteriors": _LOADING
    + "engine = gum.LazyPropagation(network); engine.setEvidence({'machine': 'bad'})\n"
    + "print([engine.posterior(name).tolist() for name in network.names()])",
    "pyAgrum: convert": _LOADING + "gum.saveBN(network, 'theirs.xdsl')",
    "pyAgrum: sample": _LOADING + "gum.generateSample(network, 10_000, 'theirs.csv', with_labels=True)",
    "pyAgrum: learn": "import pyagrum as gum; gum.setNumberOfThreads(1)\n"
    "gum.saveBN(gum.BNLearner('learning.csv').useSmoothingPrior().learnBN(), 'theirs.xdsl')",
    "polars: describe": "import polars as pl\n"
    "print(pl.read_csv('table.csv', infer_schema_length=None).describe())",
    "LightGBM: fit": _TABLE
    + "lightgbm.train({'verbose': -1}, lightgbm.Dataset(X, table['y'].to_numpy())).save_model('model.txt')",
    "LightGBM: predict": _TABLE
    + "pl.DataFrame({'y': lightgbm.Booster(model_file='model.txt').predict(X)}).write_csv('theirs.csv')",
}


class Commands(Inputs):
    """The machines, diagrams, logs, cases and tables of the other subjects, in files."""

    @given
    def home(self) -> Path:
        machine, decisions, learning, tables = (
            subject(self.data, self.folder, is_large=self.is_large)
            for subject in (Diagnosis, Decisions, Learning, Tables)
        )
        networks = {"machine.xdsl": machine.network, "machine.bif": machine.network}
        for name, network in (
            networks | {"diagram.xdsl": decisions.diagram, "plant.xdsl": decisions.plant()}
        ).items():
            hb.write_network(network, self.folder / name)
        machine.cases.write_csv(self.folder / "cases.csv")
        machine.truths.select(*machine.observed, *machine.network.targets).write_csv(
            self.folder / "truths.csv"
        )
        decisions.log.write_csv(self.folder / "log.csv")
        learning.cases(0).to_csv(self.folder / "learning.csv", index=False)
        tables.frame.write_csv(self.folder / "table.csv")
        tables.X.assign(dear=tables.is_dear).to_csv(self.folder / "dear.csv", index=False)
        return self.folder

    @made_once
    def fit_if_unfitted(self) -> None:
        if not (self.home / "model.hbm").exists():
            _ours(_FIT, self)
            _script("LightGBM: fit")(self)

    def run(self, *arguments: str) -> None:
        subprocess.run(
            [sys.executable, *arguments],
            cwd=self.home,
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )

    def serve(self) -> None:
        command = [sys.executable, "-m", "hornbeam", "serve", "machine.xdsl", "--no-browser"]
        with subprocess.Popen(
            command, cwd=self.home, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            next(line for line in server.stdout if "http://" in line)
            server.terminate()


def _ours(line: str, inputs: Commands) -> None:
    if "model.hbm" in line and line != _FIT:
        inputs.fit_if_unfitted()
    inputs.run("-m", "hornbeam", *line.split())


@functools.cache  # Rows that share a script share its time.
def _script(name: str) -> Any:
    return lambda inputs: inputs.run("-c", SCRIPTS[name])


def _command(line: str, against: str, note: str = "") -> Row:
    label = f"`hornbeam {line.split()[0]}`{note}"
    return Row(label, functools.partial(_ours, line), against, _script(against.removeprefix("floor, ")))


_FIT = "fit table.csv --target y --exclude treated --exclude treated_y -o model.hbm --jobs 1"
_ONE_QUERY = "floor, pyAgrum: posteriors"
COMMANDS = [
    _command("posteriors machine.xdsl -e machine=bad", "pyAgrum: posteriors"),
    _command("explain machine.xdsl -e machine=bad -e sensor0=bad", _ONE_QUERY),
    _command("explain machine.xdsl --cases cases.csv -o out.csv --jobs 1", _ONE_QUERY, ", 200 cases"),
    _command("validate machine.xdsl truths.csv --jobs 1", _ONE_QUERY),
    _command("plan machine.xdsl --problem machine=bad", _ONE_QUERY),
    _command("sensitivity machine.xdsl -e machine=bad -e sensor0=bad", _ONE_QUERY),
    _command("decide diagram.xdsl", _ONE_QUERY),
    _command("monitor plant.xdsl log.csv -o out.csv", _ONE_QUERY),
    Row("`hornbeam serve`, until it listens", Commands.serve, _ONE_QUERY, _script("pyAgrum: posteriors")),
    _command("info machine.xdsl", _ONE_QUERY, " of a network"),
    _command("convert machine.bif ours.xdsl", "pyAgrum: convert"),
    _command("sample machine.xdsl --rows 10000 -o out.csv", "pyAgrum: sample"),
    _command("learn learning.csv -o learnt.xdsl --jobs 1", "pyAgrum: learn"),
    _command("info table.csv", "polars: describe", " of a table"),
    _command("why dear.csv --outcome dear=true --jobs 1", "floor, polars: describe"),
    _command(_FIT, "LightGBM: fit"),
    _command("predict model.hbm table.csv -o out.csv --jobs 1", "LightGBM: predict"),
    _command(
        "effect table.csv --treatment treated --outcome treated_y --exclude y --jobs 1",
        "floor, LightGBM: fit",
    ),
    _command("demo", "floor, LightGBM: fit"),
]

SUBJECTS = {Commands: COMMANDS}
