"""On real worker processes, over loopback."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.errors import InputError
from hornbeam.forest.posterior import posterior
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.parallel.tasks import map_tasks, on_cluster
from tests.cli.conftest import cli, homes
from tests.forest.made_up import made_up

distributed = pytest.importorskip("distributed")

__all__ = ["cli"]  # a fixture

PATIENCE = 120
CASES = pl.DataFrame(
    list(itertools.product(["yes", "no", None], repeat=3)), schema=["xray", "dysp", "smoke"], orient="row"
)


@pytest.fixture
def client(tmp_path_factory):
    """A new cluster for each test, since Dask does not always replace a worker that an earlier one killed."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50, "memory_limit": 0}
    settings = {
        "distributed.scheduler.allowed-failures": 1,
        "temporary-directory": tmp_path_factory.mktemp("dask"),
    }
    with (
        pytest.importorskip("dask").config.set(settings),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2, timeout=PATIENCE)
    return client.scheduler.address


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Witness:
    """Notes in a file each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)


def report(witness, offset, task):
    time.sleep(0.02)
    checkpoint(1)
    nested = list(map_tasks(lambda _: os.getpid(), "ab", n_jobs=None))
    return offset + task, *nested


def fail(task):
    raise InputError(f"no good: {task}")


def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)


def run_until_stopped(folder, task):
    if task == 0:
        return wait_until(Path(folder, "started").exists)
    try:
        Path(folder, "started").touch()
        wait_until(checkpoint)
    finally:
        Path(folder, "ended").touch()


def test_shared_data_reach_each_worker_once_and_progress_comes_back(address, client, tmp_path):
    witness, reports = Witness(tmp_path / "log"), []
    with on_cluster(address):
        for offset in (0, 100):
            results = list(
                map_tasks(report, range(20), shared=(witness, offset), n_jobs=-1, advance=reports.append)
            )
            assert [result[0] for result in results] == list(range(offset, offset + 20))
            assert all(result[1] == result[2] != os.getpid() for result in results)
        assert next(map_tasks(report, [0], shared=(witness, 0), n_jobs=1))[1] == os.getpid()
    receivers = witness.log.read_text().split()
    assert len(receivers) == len(set(receivers)) == 2 and str(os.getpid()) not in receivers
    assert 20 <= sum(reports) <= 40  # The last reports may arrive after the results.
    assert not left_behind(client)


def test_a_refusal_comes_back_as_itself(address):
    with on_cluster(address), pytest.raises(InputError, match="no good: 7"):
        list(map_tasks(fail, [7], n_jobs=None))


def test_abandoned_tasks_stop(address, tmp_path):
    with on_cluster(address):
        results = map_tasks(run_until_stopped, [0, 1], shared=(tmp_path,), n_jobs=None)
        next(results)
        results.close()
        wait_until((tmp_path / "ended").exists)


def test_an_endless_stream_is_read_only_a_little_ahead(address):
    tasks = itertools.count()
    with on_cluster(address), contextlib.closing(map_tasks(abs, tasks, n_jobs=None)) as results:
        assert list(itertools.islice(results, 30)) == list(range(30))
    assert next(tasks) == 30 + 2 * 2  # Two tasks for each of the cluster's threads.


def test_tasks_that_look_like_dask_graphs_arrive_as_they_are(address):
    tasks = [(abs, -1), [(abs, -2)], {"a": (abs, -3)}]
    with on_cluster(address):
        assert list(map_tasks(repr, tasks, n_jobs=None)) == list(map(repr, tasks))


def test_joblib_finds_the_current_client(address):
    with distributed.Client(address), joblib.parallel_config(backend="dask"):
        assert next(map_tasks(report, [0], shared=(None, 0), n_jobs=None))[1] != os.getpid()
    assert next(map_tasks(report, [0], shared=(None, 0), n_jobs=None))[1] == os.getpid()


def test_a_lost_scheduler_is_refused_and_does_not_hang(address, client):
    with on_cluster(address), pytest.raises(hb.HornbeamError, match="went away"):
        for result in map_tasks(abs, itertools.count(), n_jobs=None):
            if result == 0:
                client.cluster.close()


def arm(marker):
    """Make the first worker to start a task kill itself at that task's end, before it can answer."""
    from hornbeam.parallel import cluster

    flush = cluster._Reporter.flush

    def flush_or_die(self):
        try:
            os.remove(marker)
        except FileNotFoundError:
            return flush(self)
        die()

    cluster._Reporter.flush = flush_or_die


def predictions(n_jobs):
    fit = made_up(variance=True)
    X = pl.concat([fit.X] * 10)
    model = fit.model.set_params(n_jobs=n_jobs)
    return np.column_stack([model.predict_interval(X), model.predict(X), model.shap_values(X).values])


def chains(n_jobs):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = hb.BARTRegressor(n_trees=10, n_chains=3, n_burn=5, n_draws=8, n_jobs=n_jobs, random_state=0)
    return model.fit(X, X[:, 0] ** 2).predict_draws(X)


def cases(n_jobs):
    return hb.explain_cases(hb.examples.network("asia"), CASES, n_jobs=n_jobs).to_frame().write_csv()


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@pytest.mark.parametrize("work", [predictions, chains, cases])
def test_results_equal_the_local_ones_though_a_worker_is_killed(work, address, client, tmp_path, monkeypatch):
    monkeypatch.setattr(posterior, "_NUMBERS_PER_TASK", 1)
    local, marker = work(1), tmp_path / "armed"
    marker.touch()
    client.run(arm, marker)
    with joblib.parallel_config(backend="dask", client=client):
        remote = work(None)
    np.testing.assert_array_equal(remote, local)
    assert not marker.exists()


@pytest.mark.parametrize(
    "line",
    [
        "predict model.hbm homes.csv --interval 0.8 --reasons 2 -o out",
        "explain asia.bif --cases cases.csv -o out",
    ],
)
def test_the_command_line_writes_the_same_file_with_a_scheduler(line, address, client, cli, monkeypatch):
    monkeypatch.setattr(posterior, "_NUMBERS_PER_TASK", 1)
    CASES.write_csv("cases.csv")
    made_up(X=homes().select("area", "place")).model.save("model.hbm")
    assert cli(line).status == 0
    local, finished = Path("out").read_bytes(), tasks_finished(client)
    Path("out").unlink()
    assert cli(line, "--scheduler", address).status == 0
    assert Path("out").read_bytes() == local and tasks_finished(client) > finished


def test_the_command_line_runs_chains_on_a_scheduler(address, client, cli):
    line = "fit homes.csv --target price --sampler bart --trees 5 --draws 4 --burn 2 --no-evaluate -o"
    assert cli(line, "local.hbm").status == cli(line, "remote.hbm", "--scheduler", address).status == 0
    assert Path("remote.hbm").read_bytes() == Path("local.hbm").read_bytes()
    assert tasks_finished(client) > 0


def tasks_finished(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_task_that_kills_every_worker_is_refused_and_does_not_hang(address):
    with on_cluster(address), pytest.raises(hb.HornbeamError, match="kept dying"):
        list(map_tasks(die, [0], n_jobs=None))


def test_a_malformed_address_is_refused():
    with pytest.raises(InputError, match="Cannot reach"), on_cluster("nonsense://127.0.0.1"):
        pass


@pytest.mark.parametrize(
    "line",
    [
        "effect homes.csv --treatment sold --outcome price",
        "fit homes.csv -t price --group place --monotone area=1 --sampler bart --trees 5 --draws 4",
        "fit homes.csv -t place --class town,sea,[red]hill --sampler bart --trees 5 --draws 4",
    ],
)
def test_other_models_are_the_same_on_a_scheduler(address, client, cli, line):
    assert cli(line, "-o", "local.hbm", "-j1").status == 0
    assert cli(line, "-o", "remote.hbm", "--scheduler", address).status == 0
    assert Path("remote.hbm").read_bytes() == Path("local.hbm").read_bytes() and tasks_finished(client) > 0


def left_behind(client):
    scheduler = client.run_on_scheduler(
        lambda dask_scheduler: [*dask_scheduler.plugins, *dask_scheduler.worker_plugins]
    )
    workers = client.run(lambda dask_worker: list(dask_worker.plugins), on_error="ignore")
    return "hornbeam" in str([scheduler, workers])


STUCK = """
import sys
from hornbeam.parallel.tasks import map_tasks, on_cluster
from tests.parallel.test_cluster import run_until_stopped
with on_cluster(sys.argv[1]):
    list(map_tasks(run_until_stopped, [1], shared=(sys.argv[2],), n_jobs=None))
"""


def test_a_killed_run_leaves_nothing_behind_and_its_tasks_stop(address, client, tmp_path):
    with subprocess.Popen([sys.executable, "-c", STUCK, address, tmp_path]) as run:
        try:
            wait_until((tmp_path / "started").exists)
            assert left_behind(client)
        finally:
            run.kill()
    wait_until(lambda: (tmp_path / "ended").exists() and not left_behind(client))


PLAIN_WORKER = """
import asyncio, sys
sys.modules["hornbeam"] = None
from distributed import Worker
async def main():
    async with Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as worker:
        await worker.finished()
asyncio.run(main())
"""


def test_a_worker_without_hornbeam_can_join_and_is_named(address, client, cli):
    with contextlib.ExitStack() as stack:
        with on_cluster(address):
            assert next(map_tasks(report, [0], shared=(None, 5), n_jobs=None))[0] == 5
            worker = stack.enter_context(subprocess.Popen([sys.executable, "-c", PLAIN_WORKER, address]))
            stack.callback(worker.kill)
            client.wait_for_workers(3, timeout=PATIENCE)  # It was given the cached object as it joined.
            with pytest.raises(hb.HornbeamError, match="lacks Hornbeam"):
                list(map_tasks(time.sleep, [0.05] * 1000, n_jobs=None))
        line = "fit homes.csv --target price --sampler bart --scheduler"
        assert (done := cli(line, address)).status == 2 and "Error: The Dask worker at tcp://" in done.err
        assert worker.poll() is None and not left_behind(client)
