"""No command destroys a file that it was not asked to, or leaves half of one."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

HORNBEAM = [sys.executable, "-m", "hornbeam"]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_appending_through_standard_output_keeps_the_log(cli, name):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        subprocess.run([*HORNBEAM, "sample", "asia.bif", "--rows=2", "-o", name], stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + cli("sample asia.bif --rows 2").out


def test_standard_input_is_not_replaced(cli):
    Path("in.csv").write_text("dysp\nyes\n")
    with open("in.csv") as cases:
        command = [*HORNBEAM, "explain", "asia.bif", "--cases", "-", "-o", "in.csv"]
        done = subprocess.run(command, stdin=cases, capture_output=True, text=True)
    assert "already uses" in done.stderr and Path("in.csv").read_text() == "dysp\nyes\n"


@pytest.mark.parametrize("flag", ["-o", "--report"])
def test_a_table_is_not_replaced_by_a_model_or_a_report(cli, flag):
    Path("other.csv").write_text("a,b\n")
    assert "is not replaced" in cli(f"fit homes.csv -t price {flag} other.csv").refusal
    assert Path("other.csv").read_text() == "a,b\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_command_leaves_nothing(cli, number):
    before = set(Path().iterdir())
    with subprocess.Popen(
        [*HORNBEAM, "sample", "asia.bif", "--rows=1000000000", "-o", "a.parquet"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # Under nohup it would be ignored.
    ) as process:
        while process.poll() is None and set(Path().iterdir()) == before:
            time.sleep(0.01)
        process.send_signal(number)
    assert (process.returncode, set(Path().iterdir())) == (128 + number, before)
