"""A checkout's kernels, and a built package's, on a copy of `jit` with two kernels."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hornbeam import display, errors, jit
from hornbeam.jit import libraries, targets
from hornbeam.jit.compiler.linking import link

CALLEE = """
from hornbeam.jit import kernel

@kernel
def offset() -> int:
    return {}
"""
CALLER = """
from hornbeam.callee import offset
from hornbeam.jit import kernel

@kernel
def shifted(x: int | float) -> float:
    return x + offset()
"""
CALL = "import sys; from hornbeam.caller import shifted as f; print(*map(f, [{}]), 'numba' in sys.modules)"
only_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86-64")


def make_package(root):
    folder = root / "hornbeam"
    ignored = shutil.ignore_patterns("__pycache__", "built")
    shutil.copytree(Path(jit.__file__).parent, folder / "jit", ignore=ignored)
    for module in display, errors:
        shutil.copy(module.__file__, folder)
    (folder / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


@pytest.fixture
def package(tmp_path):
    return make_package(tmp_path)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder = make_package(tmp_path_factory.mktemp("portable"))
    command = [sys.executable, "-B", "-m", "hornbeam.jit.compiler.build", "made", "portable"]
    subprocess.run(command, cwd=folder.parent, check=True)
    (folder.parent / "made").rename(folder / "jit" / "built")
    return folder


@pytest.fixture
def built(portable, tmp_path):
    return shutil.copytree(portable, tmp_path / "hornbeam")


def start(package, script=None, **settings):
    environment = {name: value for name, value in os.environ.items() if name != "HORNBEAM_KERNELS"}
    command = [sys.executable, "-B", "-c", script or CALL.format(1)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=package.parent, env=environment | settings, **output)


def printed(process):
    return process.communicate()[0].splitlines()[-1]


def test_a_second_process_compiles_nothing_until_a_callee_changes(package):
    assert printed(start(package)) == "2.0 True"
    assert printed(start(package)) == "2.0 False"
    (package / "callee.py").write_text(CALLEE.format(10))
    assert printed(start(package)) == "11.0 True"
    assert len(list((package / "__pycache__").iterdir())) == 1


def test_processes_that_compile_at_once_leave_a_sound_cache(package):
    racing = [start(package, CALL.format(argument)) for argument in ("1", "1", "1.5")]
    assert [printed(process).split()[0] for process in racing] == ["2.0", "2.0", "2.5"]
    assert printed(start(package, CALL.format("1, 1.5"))) == "2.0 2.5 False"


def test_a_built_package_needs_no_compiler_and_writes_nothing(built):
    before = sorted(built.rglob("*"))
    absent = "import sys; sys.modules.update(dict.fromkeys(['llvmlite', 'ziglang']))\n"
    assert printed(start(built, absent + CALL.format("1, 1.5"))) == "2.0 2.5 False"
    assert sorted(built.rglob("*")) == before


@only_x86
def test_the_quickest_build_that_fits_is_chosen_unless_one_is_named(built):
    script = CALL.format(1) + "; from hornbeam.jit import libraries; print(libraries.target().name)"
    present = set(targets.named(targets.NATIVE).extensions)
    best = next(name for name, (_, needed) in targets.PORTABLE["x86_64"].items() if set(needed) <= present)
    assert printed(start(built, script)) == best
    assert printed(start(built, script, HORNBEAM_KERNELS="x86-64")) == "x86-64"
    assert "holds only: avx512, avx2, x86-64" in printed(start(built, HORNBEAM_KERNELS="sse9"))


@only_x86
def test_a_build_for_another_cpu_is_refused_at_import(built):
    manifest = built / "jit" / "built" / libraries.MANIFEST
    *fields, extensions = json.loads(manifest.read_text())[-1]
    manifest.write_text(json.dumps([[*fields, [*extensions, "avx9"]]]))
    refusal = printed(start(built, "import hornbeam.callee"))
    assert "HornbeamError: Hornbeam was built for another CPU: this one lacks avx9" in refusal


def test_a_library_for_another_system_is_refused(built):
    for library in (built / "jit" / "built").glob(f"*{libraries.target().suffix}"):
        library.write_bytes(b"not for this machine")
    assert "HornbeamError: The kernels for" in printed(start(built))


@only_x86
def test_the_cpu_is_read_as_llvm_reads_it(tmp_path):
    host = targets.named(targets.NATIVE)
    link([], host, path := tmp_path / f"runtime{host.suffix}")
    assert libraries.extensions_present(libraries.load(path)) == set(host.extensions)


@pytest.mark.parametrize(("saved", "best"), [(0xE7, "avx512"), (0x07, "avx2"), (0x03, "x86-64")])
def test_registers_that_the_system_does_not_save_are_not_used(saved, best):
    present = targets.extensions_present(lambda leaf: [2**32 - 1] * 4, lambda: saved)
    fitting = [name for name, (_, needed) in targets.PORTABLE["x86_64"].items() if set(needed) <= present]
    assert fitting[0] == best


def test_a_leaf_that_the_cpu_lacks_is_not_read():
    present = targets.extensions_present(lambda leaf: [1, *[2**32 - 1] * 3], lambda: 0xE7)
    assert "avx" in present and not {"avx2", "lzcnt"} & present
