import itertools
import signal
import subprocess
import sys
import threading
import time

import joblib
import pytest

from hornbeam.errors import InputError
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks, worker_count


def test_n_jobs_follows_joblib(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    for n_jobs in (None, 1, 3, -1, -2, -100):
        assert worker_count(n_jobs) == joblib.effective_n_jobs(n_jobs)
    with joblib.parallel_config(n_jobs=3):
        assert (worker_count(None), worker_count(2)) == (3, 2)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert worker_count(-1) == 1


@pytest.mark.parametrize("n_jobs", [0, 1.5, True, "all"])
def test_other_values_of_n_jobs_are_refused(n_jobs):
    with pytest.raises(InputError, match="n_jobs"):
        map_tasks(abs, [], n_jobs=n_jobs)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_come_in_order_with_progress_and_from_an_endless_stream(n_jobs):
    def power(base, exponent):
        time.sleep(0.01 * (exponent == 0))
        checkpoint(0.5)
        return base**exponent

    reports, tasks = [], itertools.count()
    results = map_tasks(power, tasks, shared=(2,), n_jobs=n_jobs, advance=reports.append)
    assert list(itertools.islice(results, 10)) == [2**k for k in range(10)]
    assert 5 <= sum(reports) <= next(tasks) / 2 <= 8


def test_tasks_run_side_by_side():
    barrier = threading.Barrier(2, timeout=300)
    assert sorted(map_tasks(lambda task: barrier.wait(), "ab", n_jobs=2)) == [0, 1]


def test_tasks_may_run_far_ahead_of_a_slow_one():
    last_has_run = threading.Event()

    def run(task):
        if task == 49:
            last_has_run.set()
        return task > 0 or last_has_run.wait(60)

    assert all(map_tasks(run, range(50), n_jobs=2, ahead=50))


def test_an_error_stops_the_other_tasks_and_their_own_tasks():
    started, ended = threading.Event(), threading.Event()

    def endless(task):
        try:
            started.set()
            while True:
                checkpoint()
                time.sleep(0.001)
        finally:
            ended.set()

    def work(fails):
        if fails and started.wait(300):
            raise KeyError
        return list(map_tasks(endless, [0], n_jobs=1))

    with pytest.raises(KeyError):
        list(map_tasks(work, [True, False], n_jobs=2))
    assert ended.wait(300)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_process_whose_tasks_never_would():
    script = """
import signal, sys
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks
def endless(task):
    print(task, flush=True)
    while True:
        checkpoint()
signal.signal(signal.SIGINT, signal.default_int_handler)
assert "joblib" not in sys.modules
list(map_tasks(endless, range(9), n_jobs=2))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=300)[1]
        finally:
            process.kill()
