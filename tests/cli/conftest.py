import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.cli.process import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pl.read_csv(self.out.encode())

    @property
    def refusal(self):
        errors = [line for line in self.err.splitlines() if not line.startswith("Note: ")]
        assert self.status == 2 and len(errors) == 1, self.err
        return errors[0]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command, given as one string, in a folder with asia.bif, circuit.xdsl and homes.csv."""
    monkeypatch.chdir(tmp_path)
    hb.write_network(hb.examples.network("asia"), "asia.bif")
    hb.write_network(hb.examples.network("circuit"), "circuit.xdsl")
    homes().write_csv("homes.csv")

    def command(line, *more):
        capfd.readouterr()
        return Outcome(run([*line.split(), *more]), *capfd.readouterr())

    return command


def homes(n_rows=600):
    """price = 100 + 2 area + 50 by the sea + noise of standard deviation 5; homes by the sea mostly sell."""
    rng = np.random.default_rng(0)
    area, place = rng.uniform(30, 130, n_rows).round(1), rng.choice(["sea", "town", "[red]hill"], n_rows)
    return pl.DataFrame(
        {
            "code": [f"{row:05d}" for row in range(n_rows)],
            "area": area,
            "place": place,
            "price": (100 + 2 * area + 50 * (place == "sea") + rng.normal(0, 5, n_rows)).round(2),
            "sold": np.where(rng.random(n_rows) < np.where(place == "sea", 0.9, 0.1), "yes", "no"),
        }
    )
