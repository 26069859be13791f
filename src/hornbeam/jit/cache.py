"""Compiled kernels on disk. This builds on Numba's cache classes, which are not a public interface."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (hornbeam[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Numba's cache, also made stale by a change to any module that the kernel's module imports."""

    def __init__(self, source: Callable[..., Any]) -> None:
        super().__init__(source)
        digest = _digest_with_imports(Path(source.__code__.co_filename))
        stamp = f"{digest} {numba.__version__} {numba.config.BOUNDSCHECK}".encode()
        self._cache_file = _CacheFiles(Path(self.cache_path, self._impl.filename_base), stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # On a full disk, the next process compiles again. This one must still give its result.
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def cache_for(source: Callable[..., Any]) -> KernelCache | None:
    """A function's cache. None if caching is off, or if no folder can be written to."""
    with contextlib.suppress(RuntimeError, OSError):
        return None if os.environ.get("HORNBEAM_NO_CACHE") else KernelCache(source)
    return None


def cache_folder() -> Path | None:
    """The folder under which this process keeps its kernels, if it can."""
    if (cache := cache_for(cache_folder)) is None:
        return None
    folder = Path(cache.cache_path)  # Each package has a folder of its own.
    return folder.parents[1] if folder.name == "__pycache__" else folder.parent


class _CacheFiles:
    """Keeps one file for each signature. It starts with a checksum of the stamp and the content.

    So a stale or damaged file is never unpickled or run. Numba's own files have no
    checksum, and share an index that two processes compiling at once can corrupt.
    """

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self._stem, self._stamp = stem, stamp

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(content):
            return None
        stored_key, compiled = pickle.loads(content)
        return compiled if stored_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        content, path = dumps((key, compiled)), self._path(key)
        draft = path.with_suffix(f".{secrets.token_hex(8)}.part")
        try:
            draft.write_bytes(self._checksum(content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + content).digest()


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("Compiling for this machine; later runs start at once.", file=sys.stderr)


@functools.cache
def _digest_with_imports(path: Path) -> str:
    """A digest of a source file, and of every file of this package that it imports, directly or not."""
    reached, waiting = set(), [path]
    while waiting:
        module = waiting.pop()
        if module not in reached:
            reached.add(module)
            waiting.extend(_read_module(module)[1])
    return hashlib.sha256(b"".join(sorted(_read_module(module)[0] for module in reached))).hexdigest()


@functools.cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """A source file's digest, and the files of this package that it imports at its top level."""
    source = path.read_bytes()
    imported = []
    for package, names in _IMPORT.findall(source.decode()):
        base = _SOURCE_ROOT.joinpath(*package.split("."))
        stems = (
            [base / name for name in ["__init__", *re.findall(r"\w+", names)]] if base.is_dir() else [base]
        )
        imported += [file for stem in stems if (file := stem.with_suffix(".py")).is_file()]
    return hashlib.sha256(source).digest(), imported
