import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hornbeam import jit
from hornbeam.jit import kernel

CALLEE = """
from hornbeam.jit import kernel

@kernel
def offset():
    return {}
"""
CALLER = """
from hornbeam.callee import offset
from hornbeam.jit import kernel

@kernel
def shifted(x):
    return x + offset()
"""
CALL = "from hornbeam.caller import shifted as f; print(*map(f, [{}]), sum(f.stats.cache_misses.values()))"


@pytest.fixture
def package(tmp_path):
    """A copy of the compiler policy with two kernels in two files."""
    folder = tmp_path / "hornbeam"
    shutil.copytree(Path(jit.__file__).parent, folder / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def start(package, arguments="1", **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", CALL.format(arguments)]
    return subprocess.Popen(
        command, cwd=package.parent, env=environment | settings, stdout=subprocess.PIPE, text=True
    )


def printed(process):
    return process.communicate()[0].split()


def test_a_second_process_compiles_nothing_until_a_callee_changes(package):
    assert printed(start(package)) == ["2", "1"]
    assert printed(start(package)) == ["2", "0"]
    (package / "callee.py").write_text(CALLEE.format(10))
    assert printed(start(package)) == ["11", "1"]


def test_an_upgrade_may_rename_a_class_that_the_cache_mentions(package):
    source = "\nimport typing\nclass {0}(typing.NamedTuple):\n    x: int\n"
    source += "@kernel\ndef first(one):\n    return one.x\nfirst({0}(1))\n"
    for name in ("Old", "New"):
        (package / "callee.py").write_text(CALLEE.format(1) + source.format(name))
        assert printed(start(package)) == ["2", "1"]


def test_processes_that_compile_at_once_leave_a_sound_cache(package):
    racing = [start(package, argument) for argument in ("1", "1.5", "2j")]
    assert [printed(process)[0] for process in racing] == ["2", "2.5", "(1+2j)"]
    assert printed(start(package, "1, 1.5, 2j"))[:3] == ["2", "2.5", "(1+2j)"]


def test_an_install_with_nowhere_to_cache_still_runs(package):
    # Files in the way of the cache folders stop even root, which permissions do not.
    blocker = package / "__pycache__"
    blocker.touch()
    for _ in range(2):
        assert printed(start(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker))) == ["2", "1"]


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[:100],
    "zeros inside": lambda content: content[:600] + bytes(4096) + content[4696:],
    "one bit": lambda content: content[:-700] + bytes([content[-700] ^ 1]) + content[-699:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_compiled_again(package, damage):
    printed(start(package))
    for file in (package / "__pycache__").glob("*.nbc"):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert printed(start(package)) == ["2", "1"]
    assert printed(start(package)) == ["2", "0"]


@pytest.mark.parametrize("option", ["optsize", "noinline"])
def test_the_decorators_options_reach_llvm(option, monkeypatch):
    monkeypatch.setenv("HORNBEAM_NO_CACHE", "1")
    for is_set in (False, True):
        double = kernel(**{option: is_set})(lambda x: 2 * x)
        assert double(2) == 4
        code = double.inspect_llvm(double.signatures[0])
        (group,) = re.findall(r"^define .*@_ZN\d+tests.* (#\d+) ", code, re.MULTILINE)
        assert (option in re.search(f"^attributes {group} .*", code, re.MULTILINE)[0]) == is_set


HELPED = """
from typing import NamedTuple

import numpy as np

from hornbeam.jit import bundle, kernel

@bundle
class Table(NamedTuple):
    step: int
    values: np.ndarray

@kernel(no_cpython_wrapper=True)
def look_up(table, x):
    step, values = table
    if x < 0:
        raise ValueError("negative")
    return values[x * step]

@kernel
def first(table, x):
    return look_up(table, x) + table.step

@kernel
def second(table, x):
    return -look_up(table, x)
"""
CALL_HELPED = """
import gc
import numpy as np
from hornbeam import callee
table = callee.Table(2, np.arange(9))
for name in ("first", "second")[:{}]:
    print(getattr(callee, name)(table, 3))
try:
    callee.first(table, -1)
except ValueError as error:
    print(error, gc.isenabled())
"""


def test_a_cached_helper_serves_a_kernel_compiled_later(package):
    (package / "callee.py").write_text(HELPED)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    for n_kernels, expected in [(1, "8 negative True"), (2, "8 -6 negative True")]:
        command = [sys.executable, "-B", "-c", CALL_HELPED.format(n_kernels)]
        output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
        assert output.split() == expected.split()
