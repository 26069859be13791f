import math
import subprocess
import sys

import numpy as np
import pytest

from hornbeam import checks
from hornbeam.errors import InputError


@pytest.mark.parametrize(
    ("check", "taken", "refused", "message"),
    [
        (
            lambda value: checks.whole_number("k", value, least=1, most=1000),
            [1, np.int8(7), 1000],
            [0, 1001, 2.0, True, "2", None],
            "k must be a whole number from 1 to 1,000",
        ),
        (
            lambda value: checks.real_number("mb", value, low=0, closed="high"),
            [1, np.float32(0.5), math.inf],
            [0, math.nan, True, "1"],
            "mb must be a number above 0",
        ),
        (
            lambda value: checks.probability("p", value),
            [0, 0.5, 1],
            [-0.1, 1.1, math.nan, True, None],
            "p must be a probability from 0 to 1",
        ),
        (
            lambda value: checks.probability_level("level", value),
            [0.5],
            [0, 1, 90, math.nan, "0.9"],
            "level must lie between 0 and 1",
        ),
        (
            lambda value: checks.optional_seconds("limit", value),
            [None, 0, 2.5],
            [-1, math.nan, "1"],
            "limit must be None or a number of seconds",
        ),
        (checks.job_count, [None, -1, np.int64(2)], [0, 1.0, True], "n_jobs must be None or a whole number"),
    ],
)
def test_values_come_back_plain_or_are_refused_by_name(check, taken, refused, message):
    assert list(map(check, taken)) == taken
    assert {type(check(value)) for value in taken} <= {int, float, type(None)}
    for value in refused:
        with pytest.raises(InputError, match=f"^{message}"):
            check(value)


def test_help_starts_without_numpy():
    script = "import sys, hornbeam.cli.process as cli; cli.run(['--help']); print('numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "False"
