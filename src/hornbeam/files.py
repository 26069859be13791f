"""Reading and writing files, gzipped or not. A read has a size limit, and a write is atomic."""

import codecs
import contextlib
import gzip
import io
import itertools
import math
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from hornbeam.checks import file_path
from hornbeam.errors import InputError, LimitError, warn

FilePath = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20
_LOCKED = "another program, such as Excel, may have it open"

_open_drafts: set[Path] = set()


def display_name(path: FilePath) -> str:
    """What messages call a file that is read."""
    return "standard input" if file_path(path) == "-" else os.fspath(path)


def read_blocks(path: FilePath, size: int, *, limit: float = math.inf) -> Iterator[tuple[bytes, int]]:
    """Read a file, or standard input for `-`, in blocks of `size` bytes. A gzipped file is unpacked.

    With each block comes the number of packed bytes read so far. The file is refused if its packed or its
    unpacked size passes `limit`.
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
    """A file's whole content, read as by `read_blocks`."""
    content = io.BytesIO()  # Joining a list of blocks would hold the content twice.
    content.writelines(block for block, _ in read_blocks(path, _CHUNK_BYTES, limit=limit))
    return content.getvalue()


def read_head(path: FilePath, size: int) -> bytes:
    """The first bytes of a file, unpacked if gzipped."""
    return next((block for block, _ in read_blocks(path, size)), b"")


def read_text(path: FilePath, *, limit: int, encoding: str | None = None) -> str:
    """A whole text file. Unless `encoding` is given it is detected, with a warning if that is not Unicode."""
    decoder = TextDecoder(display_name(path), encoding)
    text = "".join(decoder.texts([read_bytes(path, limit=limit)]))
    if decoder.is_guess:
        warn(f"{display_name(path)}: {decoder.notice('encoding (--encoding)')}")
    return text


class TextDecoder:
    """Decodes blocks of bytes. If `encoding` is None, the first block that is not plain ASCII decides it."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.encoding, self.is_guess, self._name = encoding, False, name

    def texts(self, blocks: Iterable[bytes]) -> Iterator[str]:
        decoder, n_lines = None, 0
        try:
            for block in blocks:
                if self.encoding is None and not (block.isascii() and b"\0" not in block):
                    import chardet

                    era = chardet.EncodingEra.MODERN_WEB
                    found = chardet.detect(block, encoding_era=era, max_bytes=len(block))["encoding"]
                    self.encoding = codecs.lookup(found if found not in (None, "ascii") else "utf-8").name
                    self.is_guess = not self.encoding.startswith("utf")
                if self.encoding and decoder is None:
                    # This call refuses codecs such as hex, which give no text.
                    b" ".decode(self.encoding, "ignore")
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                text = decoder.decode(block) if decoder else block.decode()
                yield text if n_lines else text.removeprefix("\ufeff")
                n_lines += text.count("\n")
            yield decoder.decode(b"", final=True) if decoder else ""
        except LookupError:
            raise InputError(f"{self._name}: there is no text encoding called {self.encoding!r}.") from None
        except UnicodeError as error:
            n_lines += getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(f"{self._name}, line {n_lines + 1}: is not {self.encoding} text.") from None

    def notice(self, option: str) -> str:
        return f"The text is not UTF-8 and is read as {self.encoding}; {option} chooses another."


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
        _check_size(self._name, self.count, self._limit)  # Endless padding would unpack to nothing.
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


def holds_data(path: FilePath) -> bool:
    """Whether `atomic_write` would replace anything."""
    return os.path.isfile(path) and not _is_stream(path) and os.path.getsize(path) > 0


def check_writable(path: FilePath) -> None:
    """Refuse now a path that `atomic_write` would refuse after the work is done."""
    with _refusing_write_errors(path):
        if not _is_stream(path):
            draft = _draft_beside(path)
            draft.touch(exist_ok=False)
            draft.unlink()
            try:
                with contextlib.suppress(FileNotFoundError):
                    open(path, "r+b").close()
            except PermissionError:  # Windows locks a file that Excel has open, and `os.access` cannot tell.
                raise InputError(f"{path}: cannot be written: {_LOCKED}. Close it first.") from None


@contextlib.contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file whose content replaces `path` only if the block ends well."""
    with _refusing_write_errors(path):
        if _is_stream(path):
            descriptor = _descriptor_of(path)
            sys.stdout.flush()
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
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
            _replace(draft, target, path)
        finally:
            draft.unlink(missing_ok=True)
            _open_drafts.discard(draft)


def _replace(draft: Path, target: Path, path: FilePath) -> None:
    """Put a finished draft in place. If the target is locked, the work is kept under another name."""
    try:
        os.replace(draft, target)
    except PermissionError:
        stem, dot, suffixes = target.name.partition(".")
        names = (target.with_name(f"{stem}-{number}{dot}{suffixes}") for number in itertools.count(2))
        os.rename(draft, spare := next(name for name in names if not os.path.lexists(name)))
        raise InputError(f"{path}: cannot be replaced: {_LOCKED}. The result is in {spare}.") from None


def discard_drafts() -> None:
    """Remove what unfinished `atomic_write` blocks have written, before an exit that will not unwind them."""
    for draft in list(_open_drafts):
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_stream(path: FilePath) -> bool:
    """Whether the path is a pipe or a device. Those are written in place: a rename would destroy them."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or _descriptor_of(path) is not None


def is_standard_output(path: FilePath | None) -> bool:
    return path is None or os.fspath(path) == "-" or _descriptor_of(path) == 1


def _descriptor_of(path: FilePath) -> int | None:
    """The open file descriptor that a path such as /dev/stdout stands for, or None.

    Opening the path again would erase what the shell's `>>` had kept.
    """
    with contextlib.suppress(OSError):
        numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", os.fspath(path))
        for descriptor in [int(numbered[1])] if numbered else [1, 2]:
            if os.path.samestat(os.stat(path), os.fstat(descriptor)) and os.fspath(path) != os.devnull:
                return descriptor
    return None


def _draft_beside(path: FilePath) -> Path:
    """A new, hidden name in the folder of `path`, for the file while it is being written."""
    target = Path(path).resolve()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"{path}: cannot be written: it is a folder.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: cannot be written: it is read-only.")
    return target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")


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
