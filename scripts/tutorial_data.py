"""Write the tutorials' invented tables into docs/tutorials/data. The truth behind each is in this file."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import hornbeam as hb

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "tutorials" / "data"


def repairs(rng: np.random.Generator, n_rows: int = 1500) -> str:
    """Cars of the example network, most with a symptom, and with the slower tests often skipped."""
    cars = hb.examples.network("car").sample(20 * n_rows, random_state=0)
    cars = cars.filter(
        (pl.col("engine") == "dead") | (pl.col("lights") == "dim") | pl.Series(rng.random(len(cars)) < 0.02)
    )
    cars = cars.head(n_rows)
    volts = np.where(cars["voltage"] == "low", rng.normal(10.8, 0.5, n_rows), rng.normal(12.6, 0.15, n_rows))
    cars = cars.with_columns(volts=volts.round(1))
    skipped = (
        pl.when(pl.Series(rng.random(n_rows) > 0.4)).then(name) for name in ("volts", "spark", "pressure")
    )
    faults = "battery", "alternator", "starter", "tank", "pump", "plugs"
    return cars.select("engine", "cranking", "lights", "gauge", *skipped, *faults).write_csv()


def flats(rng: np.random.Generator, n_rows: int = 1200) -> str:
    """As a German spreadsheet saves it, with a title, units, blanks, a price typed in cents and a total."""
    rates = {"Centre": 5200, "Harbour": 4400, "Hillside": 3700, "Station": 2900, "Mills": 2500}
    district, area = rng.choice(list(rates), n_rows), rng.lognormal(4.25, 0.35, n_rows).round(1)
    built, floor = rng.integers(1900, 2024, n_rows), rng.integers(0, 7, n_rows)
    lift = (rng.random(n_rows) < np.where(built > 1970, 0.8, 0.2)) & (floor > 0)
    period = 1 - 0.2 * np.exp(-(((built - 1968) / 18) ** 2))
    stairs = 1 + floor * np.where(lift, 0.02, -0.025)
    price = area * np.array([rates[each] for each in district]) * period * stairs
    price = (price * rng.lognormal(0, 0.09, n_rows)).round(-3)
    price[416] *= 100

    def german(number: float, digits: int) -> str:
        return f"{number:,.{digits}f}".translate(str.maketrans(",.", ".,"))

    lines = ["Flats sold in 2025;;;;;;", "", "id;district;area;built;floor;lift;price"]
    for row in range(n_rows):
        cells = f"F{row + 1:04}", district[row], f"{german(area[row], 1)} m²"
        others = "n/a" if rng.random() < 0.08 else built[row], floor[row], "yes" if lift[row] else "no"
        lines.append(";".join(map(str, (*cells, *others, f"{german(price[row], 0)} €"))))
    return "\n".join([*lines, f"Total;;;;;;{german(price.sum(), 0)} €", ""])


def coaching(rng: np.random.Generator, n_rows: int = 2000) -> str:
    """Coaching lowers pressure by 8 in smokers and by 2 in others, and went mostly to those at most risk."""
    age, bmi = rng.integers(30, 80, n_rows), rng.normal(27, 4, n_rows).round(1)
    smokes = rng.random(n_rows) < 0.3
    before = (100 + 0.4 * age + 0.6 * bmi + 4 * smokes + rng.normal(0, 9, n_rows)).round()
    coached = rng.random(n_rows) < expit((before - 142) / 12 + (age - 55) / 40)
    after = 22 + 0.8 * before + 0.1 * age - coached * np.where(smokes, 8, 2) + rng.normal(0, 6, n_rows)
    columns = {
        "age": age,
        "bmi": bmi,
        "smokes": np.where(smokes, "yes", "no"),
        "baseline": before.astype(int),
    }
    return pl.DataFrame(
        columns | {"coached": np.where(coached, "yes", "no"), "pressure": after.round().astype(int)}
    ).write_csv()


if __name__ == "__main__":
    for make in repairs, flats, coaching:
        (FOLDER / f"{make.__name__}.csv").write_text(make(np.random.default_rng(0)), "utf-8")
