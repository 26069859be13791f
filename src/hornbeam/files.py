"""Reading and writing whole files: bounded on the way in, atomic on the way out."""

import contextlib
import gzip
import io
import os
import secrets
import stat
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hornbeam.checks import file_path
from hornbeam.errors import InputError, LimitError

FilePath = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20

_open_drafts: set[Path] = set()


def display_name(path: FilePath) -> str:
    """What messages call a file that is read."""
    return "standard input" if file_path(path) == "-" else os.fspath(path)


def read_bytes(path: FilePath, *, limit: int) -> bytes:
    """A file's content, or standard input's for `-`, unpacked if gzipped. Refused past `limit` bytes."""
    with _refusing_read_errors(path):
        if os.fspath(path) == "-":
            content = _read_at_most(sys.stdin.buffer, limit, path)
        else:
            with open(path, "rb") as file:
                content = _read_at_most(file, limit, path)
        if content.startswith(_GZIP_MAGIC):
            return _read_at_most(gzip.GzipFile(fileobj=io.BytesIO(content)), limit, path)
        return content


def read_head(path: FilePath, size: int) -> bytes:
    """The first bytes of a file, unpacked if gzipped."""
    with _refusing_read_errors(path), open(path, "rb") as file:
        return (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file).read(size)


@contextlib.contextmanager
def _refusing_read_errors(path: FilePath) -> Iterator[None]:
    file_path(path)
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data are damaged or cut short ({error}).") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from None


def _read_at_most(stream: BinaryIO | gzip.GzipFile, limit: int, path: FilePath) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        if content.tell() + len(chunk) > limit:
            raise LimitError(f"{path}: holds more than the limit of {limit:,} bytes.")
        content.write(chunk)
    return content.getvalue()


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
