"""What Windows does differently, under mocks."""

import builtins
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hornbeam as hb
from hornbeam.display import shell_line


def deny(monkeypatch, owner, function, position, name):
    """Make a function fail for one file, as it does on Windows while Excel has that file open."""
    original = getattr(owner, function)

    def locked(*arguments, **options):
        if str(arguments[position]).endswith(name):
            raise PermissionError(errno.EACCES, "Permission denied", name)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, function, locked)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("sample asia.bif -o", "out.csv"),
        ("fit absent.csv -t price -o", "out.hbm"),
        ("predict absent.hbm absent.csv -o", "out.csv"),
        ("explain asia.bif --cases absent.csv -o", "out.csv"),
        ("why absent.csv --outcome sold=yes --report", "out.html"),
        ("learn absent.csv -o", "out.bif"),
    ],
)
def test_an_output_that_is_open_elsewhere_is_refused_before_the_work(cli, monkeypatch, line, name):
    Path(name).touch()
    deny(monkeypatch, builtins, "open", 0, name)
    assert f"{name}: cannot be written: another program" in cli(line, name).refusal


def test_the_result_is_kept_if_its_file_is_opened_during_the_work(cli, monkeypatch):
    for name in "out.csv.gz", "out-2.csv.gz":
        Path(name).write_text("old")
    deny(monkeypatch, os, "replace", 1, "out.csv.gz")
    assert cli("sample asia.bif --rows 30 -o out.csv.gz").refusal.endswith("out-3.csv.gz.")
    assert hb.read_table("out-3.csv.gz").shape == (30, 8) and not list(Path().glob(".*"))
    assert Path("out.csv.gz").read_text() == Path("out-2.csv.gz").read_text() == "old"


CLOSED_PIPE = """
import errno, io, sys, types
from hornbeam.cli import process

class Closed(io.RawIOBase):
    def writable(self): return True
    def write(self, content): raise OSError(errno.EINVAL, "Invalid argument")

sys.stdout = io.TextIOWrapper(Closed())
process.sys = types.SimpleNamespace(**vars(sys) | {"platform": sys.argv.pop(1)})
process.main()
"""


@pytest.mark.parametrize(
    ("platform", "line", "status"),
    [("win32", "sample asia.bif", 141), ("win32", "info asia.bif", 141), ("linux", "info asia.bif", 2)],
)
def test_an_invalid_write_is_a_closed_pipe_on_windows(cli, platform, line, status):
    done = subprocess.run([sys.executable, "-c", CLOSED_PIPE, platform, *line.split()], capture_output=True)
    assert done.returncode == status and bool(done.stderr) == (status == 2), done.stderr


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("xray=yes", "xray=yes"),
        (r"C:\data\größe.csv", r"C:\data\größe.csv"),
        ("age>65", '"age>65"'),
        ("R&D=a,b", '"R&D=a,b"'),
        ("it's", '"it\'s"'),
        ('5" & up', '"5"" & up"'),
        ("my data\\", '"my data\\\\"'),
        ("", '""'),
    ],
)
def test_suggested_commands_have_the_quotes_of_cmd(monkeypatch, word, quoted):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_line("-e", word) == f"-e {quoted}"
