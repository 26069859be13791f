"""The envelope of a model file: safetensors arrays, one JSON description, a version and a checksum."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from hornbeam.errors import InputError, LimitError
from hornbeam.files import FilePath, atomic_write

VERSION = 3
MAX_FILE_BYTES = 1 << 34
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit

_LENGTH_BYTES = 8
_ALIGNMENT = 8
_NO_CHECKSUM = b"0" * 64
# The description is the only entry of the metadata, and these are its first fields in every version.
_SIGNATURE = b'{"__metadata__":{"hornbeam":"{'
_OPENING = re.compile(re.escape(_SIGNATURE) + rb'\\"version\\":(\d{1,9}),\\"sha256\\":\\"([0-9a-f]{64})\\"')
_OPENING_BYTES = 200


def write_container(path: FilePath, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    plain = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    head, body = _head(description, _header(plain)), memoryview(plain)[_header_end(plain) :]
    if len(head) > MAX_HEADER_BYTES:
        raise LimitError(
            f"{path}: the names, levels and metadata pass the limit of {MAX_HEADER_BYTES:,} bytes."
        )
    _check_size(len(head) + len(body), path)
    with atomic_write(path) as file:
        file.write(head.replace(_NO_CHECKSUM, _checksum(head, body), 1))
        file.write(body)


def _head(description: Mapping[str, Any], array_entries: Mapping[str, Any]) -> bytes:
    """The bytes before the arrays. safetensors promises no order in its header; `_OPENING` needs one."""
    text = _compact({"version": VERSION, "sha256": _NO_CHECKSUM.decode(), **description})
    header = _compact({"__metadata__": {"hornbeam": text}, **array_entries}).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header


def _compact(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, separators=(",", ":"), allow_nan=False)


def read_container(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description and the arrays of a file that is whole. What they hold is still to be checked."""
    try:
        with open(path, "rb") as file:
            content = _read_checked(file, path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from None
    try:
        arrays = safetensors.numpy.load(content)
        return json.loads(_header(content)["__metadata__"]["hornbeam"]), arrays
    except (safetensors.SafetensorError, ValueError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{path}: the model file is damaged: its header cannot be read.") from None


def is_model_file(path: FilePath) -> bool:
    """Whether this is a regular file that starts as a model file does."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(_OPENING_BYTES).startswith(_SIGNATURE, _LENGTH_BYTES)
    except OSError:
        return False


def _read_checked(file: BinaryIO, path: FilePath) -> bytes:
    start = file.read(_OPENING_BYTES)
    opening = _OPENING.match(start, _LENGTH_BYTES)
    if opening is None:
        if start.startswith(_SIGNATURE, _LENGTH_BYTES):
            raise InputError(f"{path}: the model file is damaged or cut short.")
        cause = "it is empty" if not start else "`save` or `hornbeam fit -o` did not write it"
        raise InputError(f"{path}: is not a Hornbeam model file: {cause}.")
    if int(opening[1]) > VERSION:
        raise InputError(
            f"{path}: was written by a newer Hornbeam, in format {int(opening[1])}; "
            f"this one reads up to format {VERSION}. Upgrade Hornbeam to load it."
        )
    _check_size(os.fstat(file.fileno()).st_size, path)
    content = start + file.read()
    unsigned = content[: opening.start(2)] + _NO_CHECKSUM
    if _checksum(unsigned, memoryview(content)[len(unsigned) :]) != opening[2]:
        raise InputError(f"{path}: the model file is cut short or altered: its checksum does not match.")
    return content


def _check_size(size: int, path: FilePath) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(f"{path}: the model passes the limit of {MAX_FILE_BYTES:,} bytes.")


def _header_end(content: bytes) -> int:
    return _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")


def _header(content: bytes) -> dict[str, Any]:
    return json.loads(content[_LENGTH_BYTES : _header_end(content)])


def _checksum(start: bytes, rest: memoryview) -> bytes:
    """The SHA-256 of a whole file that has zeros in place of the checksum's own digits."""
    digest = hashlib.sha256(start)
    digest.update(rest)
    return digest.hexdigest().encode()
