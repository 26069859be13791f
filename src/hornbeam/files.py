"""Reading and writing files, gzipped or not: bounded on the way in, atomic on the way out."""

import contextlib
import gzip
import io
import math
import os
import secrets
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from hornbeam.checks import file_path
from hornbeam.errors import InputError, LimitError

FilePath = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20

_open_drafts: set[Path] = set()


def display_name(path: FilePath) -> str:
    """What messages call a file that is read."""
    return "standard input" if file_path(path) == "-" else os.fspath(path)


def read_blocks(path: FilePath, size: int, *, limit: float = math.inf) -> Iterator[tuple[bytes, int]]:
    """A file, or standard input for `-`, unpacked if gzipped, in blocks of `size` bytes but for the last.

    With each block comes the number of packed bytes read so far. Either count is refused past `limit`.
    """
    name = display_name(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if os.fspath(path) == "-" else open(path, "rb") as file:
            head = file.read(len(_GZIP_MAGIC))
            packed, n_unpacked = _CountingReader(head, file, name, limit), 0
            stream = gzip.GzipFile(fileobj=packed) if head == _GZIP_MAGIC else io.BufferedReader(packed)
            while block := stream.read(size):
                n_unpacked += len(block)
                _check_size(name, n_unpacked, limit)
                yield block, packed.count
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data are damaged or cut short ({error}).") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror or error}.") from None


def read_bytes(path: FilePath, *, limit: int) -> bytes:
    """All the blocks of `read_blocks`."""
    content = io.BytesIO()  # Joining a list of blocks would hold the content twice.
    content.writelines(block for block, _ in read_blocks(path, _CHUNK_BYTES, limit=limit))
    return content.getvalue()


def read_head(path: FilePath, size: int) -> bytes:
    """The first bytes of a file, unpacked if gzipped."""
    return next((block for block, _ in read_blocks(path, size)), b"")


class _CountingReader(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek. It counts what it delivers."""

    def __init__(self, head: bytes, rest: BinaryIO, name: str, limit: float) -> None:
        self._head, self._rest, self._name, self._limit = io.BytesIO(head), rest, name, limit
        self.count = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        content = self._head.read(size) or self._rest.read(size)
        self.count += len(content)
        _check_size(self._name, self.count, self._limit)  # Padding can go on without unpacking to anything.
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def _check_size(name: str, n_bytes: int, limit: float) -> None:
    if n_bytes > limit:
        raise LimitError(f"{name}: holds more than the limit of {limit:,} bytes.")


def gzipped_if_named(file: BinaryIO, path: FilePath, *, level: int) -> AbstractContextManager[Any]:
    """A stream that writes to `file`, through gzip if the path ends in `.gz`."""
    if not os.fspath(path).lower().endswith(".gz"):
        return contextlib.nullcontext(file)
    # With no name and no time in the header, the same content makes the same bytes.
    return gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=level, mtime=0)


def check_writable(path: FilePath) -> None:
    """Refuse now a path that `atomic_write` would refuse after the work is done."""
    with _refusing_write_errors(path):
        if not _is_stream(path):
            draft = _draft_beside(path)
            draft.touch(exist_ok=False)
            draft.unlink()


@contextlib.contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file whose content replaces `path` only if the block ends well."""
    with _refusing_write_errors(path):
        if _is_stream(path):
            with open(path, "wb") as stream:
                yield stream
            return
        draft, target = _draft_beside(path), Path(path).resolve()
        _open_drafts.add(draft)
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
            _open_drafts.discard(draft)


def discard_drafts() -> None:
    """Remove what unfinished `atomic_write` blocks have written, before an exit that will not unwind them."""
    for draft in list(_open_drafts):
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_stream(path: FilePath) -> bool:
    """Pipes and devices, such as /dev/stdout, are written in place: renaming over one would destroy it."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _draft_beside(path: FilePath) -> Path:
    target = Path(path).resolve()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"{path}: cannot be written: it is a folder.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: cannot be written: it is read-only.")
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")


@contextlib.contextmanager
def _refusing_write_errors(path: FilePath) -> Iterator[None]:
    file_path(path)
    try:
        yield
    except BrokenPipeError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: cannot be written: its folder does not exist.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from None
