"""The same text gives the same columns, notices and refusals in a file as in a frame."""

import datetime as dt
import json
import random
import re
import warnings

import pandas as pd
import polars as pl
import pytest

from hornbeam.errors import InputError
from hornbeam.table import readings
from hornbeam.table.columns import Schema, learn_table
from hornbeam.table.origin import Origin
from hornbeam.table.words import TEXT_BLANKS
from hornbeam.tablefile.given import open_table
from hornbeam.tablefile.options import ReadOptions
from hornbeam.tablefile.origin import FileOrigin
from hornbeam.tablefile.reading import read_batches


def day(rng, n_days=900):
    return dt.datetime(2021, 1, 1) + dt.timedelta(days=rng.randrange(n_days), minutes=rng.randrange(1440))


WRITERS = [
    lambda rng: str(rng.randrange(4)),
    lambda rng: str(rng.randrange(-500, 5000)),
    lambda rng: f"{rng.uniform(0, 90):.2f}",
    lambda rng: f"{rng.uniform(0, 90):.2f}".replace(".", ","),
    lambda rng: f"{rng.uniform(1, 90):.3f}",
    lambda rng: f"{rng.randrange(1000, 90_000):,}",
    lambda rng: f"${rng.uniform(0, 9000):,.2f}",
    lambda rng: f"{rng.randrange(100)}%",
    lambda rng: f"{rng.randrange(100)} kg",
    lambda rng: f"{rng.randrange(2000):05}",
    lambda rng: f"{10**17 + rng.randrange(5)}",
    lambda rng: f"{rng.randrange(1, 3)},{rng.randrange(3, 6)}",
    lambda rng: f"{day(rng):%Y-%m-%d}",
    lambda rng: f"{day(rng):%d/%m/%Y}",
    lambda rng: f"{day(rng, 12):%m/%d/%Y}",
    lambda rng: f"{day(rng, 12):%d.%m.%Y}",
    lambda rng: f"{day(rng):%y-%m-%d}",
    lambda rng: f"{day(rng):%d %b %Y %H:%M}",
    lambda rng: f"{day(rng):%Y%m%d}",
    lambda rng: f"{day(rng):%H:%M}",
    lambda rng: f"{rng.randrange(60)}:30:00",
    lambda rng: rng.choice(["true", "FALSE"]),
    lambda rng: rng.choice(["EU", "AS", "NA", "OC"]),
    lambda rng: rng.choice(["Zürich", "Zu\u0308rich", "San\xa0José", "San José", "bern", "Bern"]),
    lambda rng: f"customer {rng.randrange(10**6)}",
]
ODD_CELLS = [None, None, "NA", "n/a", "-", "?", "#DIV/0!", "4O", "3+", " 7 ", "1,5", "2.5", "5 €", "x", "0"]


def generated(rng):
    n_rows, columns = rng.choice([3, 8, 40, 150]), {}
    for name in "id", "sale date", "x":
        write = rng.choice(WRITERS)
        columns[name] = cells = [write(rng) for _ in range(n_rows)]
        for _ in range(rng.choice([0, 0, 1, 1, n_rows // 3])):
            cells[rng.randrange(1, n_rows)] = rng.choice(ODD_CELLS)
    return pl.DataFrame({"key": "0.5", **columns})  # A number in each row marks it as data.


def has_few_whole_numbers(column):
    """The one difference: a frame could have held these as numbers, so its text marks them as codes."""
    texts = set(column.drop_nulls().str.strip_chars()) - TEXT_BLANKS
    return len(texts) <= 20 and all(re.fullmatch(r"-?\d+", text) for text in texts)


def outcome(read):
    """What was read or else the refusal, and the notices, with a file's places put as a frame's are."""

    def as_for_a_frame(message):
        message = re.sub(r"^.*, (line \d+): column ('.*?')", r"Column \2: \1", str(message))
        return re.sub(r"line (\d+)", lambda line: f"row {int(line[1]) - 2} (from 0)", message)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = read()
            values = [list(map(c.to_python, table.values(c.name))) for c in table.schema.columns]
        except InputError as error:
            return as_for_a_frame(error), None
    notices = {as_for_a_frame(each.message) for each in caught}
    # A frame has types of its own, so only there is it worth a notice that text is parsed.
    return (table.schema, values), {notice for notice in notices if "holds text that is read" not in notice}


@pytest.fixture(autouse=True)
def same_remedies(monkeypatch):
    """A file's remedies are its reading options, which a frame lacks."""
    for origin in Origin, FileOrigin:
        monkeypatch.setattr(origin, "remedy", lambda self, problem, column: f" [{problem}]")


@pytest.mark.parametrize("seed", range(4))
def test_generated_columns_are_learnt_alike(saved, seed):
    rng, n_refused, n_noticed = random.Random(seed), 0, 0
    for _ in range(40):
        frame = pl.DataFrame([column for column in generated(rng) if not has_few_whole_numbers(column)])
        path = saved(frame.write_csv(separator="\t"))
        options = ReadOptions(separator="\t", header_row=1)
        in_file = outcome(lambda: learn_table(open_table(path, options)))  # noqa: B023
        for given in frame, pd.DataFrame(frame.to_dict(as_series=False)):
            assert outcome(lambda: learn_table(given)) == in_file  # noqa: B023
        n_refused, n_noticed = n_refused + (in_file[1] is None), n_noticed + bool(in_file[1])
    assert n_refused >= 5 and n_noticed >= 5


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@pytest.mark.parametrize("seed", range(2))
def test_a_stored_schema_reads_a_row_alone_as_it_did_among_many(saved, seed):
    rng, n_compared = random.Random(seed), 0
    for _ in range(40):
        frame = generated(rng)
        try:
            table = learn_table(frame)
        except InputError:
            continue
        schema = Schema.from_json(json.loads(json.dumps(table.schema.to_json())))
        row = rng.randrange(frame.height)
        (batch,) = read_batches(saved(frame[row].write_csv(separator="\t")), schema=schema)
        for alone in schema.read(frame[row]), schema.read(batch.frame):
            for column in schema.columns:
                expected = column.to_python(table.values(column.name)[row])
                assert column.to_python(alone.values(column.name)[0]) == expected
        n_compared += 1
    assert n_compared >= 10


@pytest.mark.parametrize("kind", ["number", "datetime", "time", "duration"])
def test_parsing_each_distinct_text_once_changes_nothing(monkeypatch, kind):
    rng = random.Random(0)
    texts = pl.Series([*(write(rng) for write in WRITERS), *ODD_CELLS] * 3)
    expected = readings.read_as(kind, texts).values
    monkeypatch.setattr(readings, "_MIN_ROWS_TO_DEDUPLICATE", 1)
    assert readings.read_as(kind, texts).values.equals(expected) and expected.to_series().count()
