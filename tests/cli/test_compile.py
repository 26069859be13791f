import subprocess
import sys
from pathlib import Path

import hornbeam as hb
from benchmarks.data import network_file
from hornbeam.cli import small_jobs
from tests.shared_data import SHARED

# A kernel's signatures grow whether it is compiled or read from the cache, so a warm cache hides nothing.
NEW_SIGNATURES = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from hornbeam.cli.process import run
from hornbeam.cli.small_jobs import SMALL_JOBS

def signatures():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {f"{each.__name__}{signature}" for each in kernels for signature in each.signatures}

for job in SMALL_JOBS.values():
    job()
before = signatures()
statuses = [run(line.split()) for line in sys.argv[1:]]
print(max(statuses), len(before) > 30, *signatures() - before)
"""


def test_the_small_jobs_leave_the_commands_nothing_to_compile(cli):
    hb.write_network(hb.read_network(network_file(SHARED, "alarm.bif")), "alarm.bif")
    small = "--trees 5 --draws 8 --burn 4 --exclude code"
    lines = [
        f"fit homes.csv -t price {small} -o model.hbm --report fit.html",
        "predict model.hbm homes.csv --interval 0.9 --reasons 2",
        f"fit homes.csv -t price {small} --sampler bart --weight area",
        f"fit homes.csv -t sold {small} --sampler bart",
        f"fit homes.csv -t place {small} --sampler bart",
        f"fit homes.csv -t place {small}",
        "why homes.csv --outcome price>300",
        "explain asia.bif -e dysp=yes",
        "explain alarm.bif -e BP=LOW -e HRBP=HIGH",
        "posteriors asia.bif -e dysp=yes",
    ]
    done = subprocess.run([sys.executable, "-c", NEW_SIGNATURES, *lines], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 True", done.stderr


def test_compile_fills_the_folder_that_it_names(cli, monkeypatch):
    script = (
        "from hornbeam.cli import process, small_jobs\n"
        "small_jobs.SMALL_JOBS = {'why': None}\n"
        "process.run(['compile'])"
    )
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder := Path("kernels").resolve()))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert str(folder) in "".join(done.stdout.split()), done.stderr
    assert any(folder.rglob("bitsets.*.nbc"))


def test_a_failed_job_is_reported(cli, monkeypatch):
    monkeypatch.setattr(small_jobs, "SMALL_JOBS", {"nothing": None})
    assert "Compiling nothing failed: KeyError" in cli("compile").refusal


def test_compiling_with_no_cache_is_refused(cli, monkeypatch):
    monkeypatch.setenv("HORNBEAM_NO_CACHE", "1")
    assert "cannot be kept" in cli("compile").refusal
