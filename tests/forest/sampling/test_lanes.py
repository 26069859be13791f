import numpy as np
import pytest

from hornbeam.forest.sampling import lanes
from hornbeam.jit import kernel


@kernel
def _exp_and_log(x, powers, logs):
    for at in range(0, len(x), lanes.LANES):
        lanes.store(powers, at, lanes.exp(0.0 - lanes.load(x, at)))
        lanes.store(logs, at, lanes.log(lanes.load(x, at)))


def test_exp_and_log_keep_their_stated_error():
    x = np.concatenate(
        [np.geomspace(1e-30, 1e30, 4000), np.linspace(0.01, 41, 4000), np.linspace(0.6, 1.5, 4000)]
    )
    x = x.astype(np.float32)
    powers, logs = np.empty((2, len(x)), np.float32)
    _exp_and_log(x, powers, logs)
    x = x.astype(float)
    near = x <= 41
    assert np.all(np.abs(powers[near] / np.exp(-x[near]) - 1) <= 3e-7 + 1e-7 * x[near])
    assert powers[x > 42] == pytest.approx(2.0**-60, rel=1e-6, abs=0)
    assert np.all(np.abs(logs - np.log(x)) <= 3e-7 * np.abs(np.log(x)))


@kernel
def _every_operation(cells, source, out):
    for stride in range(1, 6):
        loaded = lanes.load_cells(source, 1, stride, 7)
        chosen = lanes.where_positive(loaded, lanes.sqrt(loaded * loaded), lanes.positions() / 4)
        bounded = lanes.smaller(lanes.larger(chosen - 3, lanes.filled(-2.5)), 60)
        lanes.store(out, 10 * stride, bounded)
        out[10 * stride + 8], out[10 * stride + 9] = lanes.largest(bounded), lanes.summed(bounded)
    lanes.add_2(cells, (0, 2, 2), source, 0)
    lanes.add_4(cells, (4, 5), source, 3)
    lanes.add_8(cells, (10,), source, 5)
    lanes.subtract_8(cells, (12,), source, 9)
    lanes.copy_8(cells, (20,), source, 11)
    lanes.clear_8(cells, 26)
    lanes.add_counts_8(cells, 32, source, -3)
    lanes.store_pair(cells, 42, lanes.load_pair(source, 0) + lanes.load_pair(cells, 44))


def test_compiled_operations_match_their_python_bodies():
    source = np.random.default_rng(0).integers(-99, 99, 64).astype(np.int32)
    source[0] = 5
    results = []
    for function in (_every_operation, getattr(_every_operation, "py_func", _every_operation)):
        results.append((np.arange(48, dtype=np.int32), np.zeros(60, np.float32)))
        function(results[-1][0], source, results[-1][1])
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0][1], results[1][1])
