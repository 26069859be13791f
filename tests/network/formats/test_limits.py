"""Damaged and outsize files. HORNBEAM_FUZZ_ROUNDS lengthens the run."""

import gzip
import os
import random
import re
import tracemalloc

import pytest

import hornbeam as hb
from hornbeam.errors import LimitError
from hornbeam.network.formats import api, blocks, draft, markup
from hornbeam.network.formats.api import parse_network, read_uai_evidence
from tests.network.formats import samples
from tests.network.formats.samples import GARDEN, SAMPLES

ROUNDS = int(os.environ.get("HORNBEAM_FUZZ_ROUNDS", "250"))
SEEDS = SAMPLES | {
    "xdsl-noisy": samples.NOISY_XDSL,
    "dsc-noisy": samples.NOISY_DSC,
    "dne-functions": samples.FUNCTION_DNE,
}
INSERTS = [
    *'{}()[]<>;,|"\\%#&=:*-\n\0\x1c\xa0²٣',
    *["/*", "//", "0", "-1", "1e999", "1e308", "9" * 5000, "99999999", "nan", "default", "table", "INFINITY"],
]


def mutate(rng, text):
    pieces = re.findall(r"[\w.]+|\s+|.", text)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(pieces) + 1)
        other = rng.randrange(len(pieces) + 1)
        replacement = rng.choice([[], [rng.choice(INSERTS)], pieces[other : other + rng.choice([1, 1, 12])]])
        pieces[at : at + rng.choice([0, 1, 1, 1, 8, 1000])] = replacement
    return "".join(pieces)


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("dialect", SEEDS)
def test_a_mutated_file_loads_or_is_refused(dialect):
    rng, refused = random.Random(dialect), 0
    for _ in range(ROUNDS):
        try:
            parse_network("file", mutate(rng, SEEDS[dialect]), rng.choice([None, dialect.partition("-")[0]]))
        except hb.HornbeamError as error:
            assert str(error).startswith("file")
            refused += 1
    assert 0 < refused < ROUNDS


@pytest.mark.filterwarnings("ignore::hornbeam.HornbeamWarning")
@pytest.mark.parametrize(
    "pack", [str.encode, lambda text: text.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_damaged_bytes_load_or_are_refused(tmp_path, pack):
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS // 5):
        content = bytearray(pack(rng.choice(list(SEEDS.values())).replace("ISO-8859-1", "cp1250")))
        content[rng.randrange(len(content))] = rng.randrange(256)
        (tmp_path / "file").write_bytes(content)
        try:
            hb.read_network(tmp_path / "file")
        except hb.HornbeamError:
            refused += 1
    assert refused


def test_mutated_evidence_loads_or_is_refused(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        (tmp_path / "file").write_bytes(mutate(rng, "2\n2 0 1 1 2\n1 2 0\n").encode())
        try:
            read_uai_evidence(tmp_path / "file", GARDEN)
        except hb.HornbeamError:
            refused += 1
    assert 0 < refused < ROUNDS


def many_parents(count):
    names = [f"v{i}" for i in range(count)]
    declared = "".join(f"variable {name} {{ type discrete[2] {{ a, b }}; }}" for name in [*names, "child"])
    return f"{declared} probability (child | {', '.join(names)}) {{ default 0.5 0.5; }}"


@pytest.mark.parametrize(
    "text",
    [
        many_parents(40),
        many_parents(200),
        "BAYES 1 999999999999 1 1 0 2 0.5 0.5",
        "BAYES 999999999999 2 2 2",
        "bnet a { node b { numstates = 999999999999; }; };",
        'belief network "" node a { type: discrete[999999999999]; }',
        "bnet a {" + " b {" * 100_000,
        "<smile>" + "<a>" * 100_000,
    ],
    ids=lambda text: text[:20],
)
def test_a_small_file_cannot_ask_for_much_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="limit of"):
            parse_network("file", text)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (api, "MAX_BYTES", 500),
        (blocks, "MAX_BLOCK_ITEMS", 6),
        (draft, "MAX_VARIABLES", 2),
        (draft, "MAX_NAMES", 8),
        (draft, "MAX_ENTRIES", 16),
        (markup, "MAX_XML_ITEMS", 20),
    ],
)
def test_each_limit_is_enforced(tmp_path, monkeypatch, module, limit, value):
    (tmp_path / "file").write_bytes(
        gzip.compress((samples.NET if module is blocks else samples.XDSL).encode())
    )
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(LimitError, match=f"limit of {value}"):
        hb.read_network(tmp_path / "file")
