"""Networks to and from files."""

import os
import re
from importlib import import_module
from typing import Literal

from hornbeam.checks import file_path
from hornbeam.decoding import decode_text
from hornbeam.errors import InputError, suggest
from hornbeam.files import FilePath, atomic_write, gzipped_if_named, read_bytes, read_head
from hornbeam.network.formats.detection import FORMATS, describe_lookalike, detect_format
from hornbeam.network.formats.limits import MAX_BYTES
from hornbeam.network.model import Network, arrays_of

_HEAD_BYTES = 1 << 16
_WRITTEN_FORMATS = ("bif", "xdsl")


def read_network(path: FilePath, *, format: str | None = None, encoding: str | None = None) -> Network:
    """Read a BIF, XMLBIF, NET, XDSL, DNE, DSC or UAI file, gzipped or not.

    The format and the encoding are told from the content, unless given.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no network format {format!r}. {suggest(format, FORMATS)}")
    content = _read_text(path, encoding)
    return parse_network(os.fspath(path), content, format)


def parse_network(source: str, content: str, format: str | None = None) -> Network:
    """The network in a text. `source` names it in refusals."""
    format = format or detect_format(content)
    if format is None:
        if lookalike := describe_lookalike(content):
            raise InputError(f"{source}: is in {lookalike}.")
        cause = "is not a network in BIF, XMLBIF, NET, XDSL, DNE, DSC or UAI format"
        raise InputError(f"{source}: {cause if content.strip() else 'is empty'}.")
    return import_module(f"hornbeam.network.formats.{format}").read(source, content)


def network_format(path: FilePath) -> str | None:
    """The format that a file's first 64 kB show, or None if they are not the start of a network."""
    # The keywords are ASCII, so no encoding need be known. UTF-16 only puts zero bytes between them.
    head = read_head(path, _HEAD_BYTES).replace(b"\0", b"").decode("ascii", "replace")
    return detect_format(_unix_lines(head.replace("\ufffd", " ")))


def read_uai_evidence(path: FilePath, network: Network) -> list[dict[str, str]]:
    """The cases in a UAI evidence file, usually one, each as `{variable: state}`.

    The file's numbers are positions in `network.names` and in each variable's states, from 0.
    """
    from hornbeam.network.formats.uai import read_cases

    arrays_of(network)
    content = _read_text(path, None)
    return read_cases(os.fspath(path), content, network)


def write_network(network: Network, path: FilePath, *, format: Literal["bif", "xdsl"] | None = None) -> None:
    """Write BIF or XDSL, by default as the path ends: `.bif` or `.xdsl`, with or without `.gz`."""
    from hornbeam.network.formats import writing

    arrays_of(network)
    name = file_path(path).lower()
    chosen = format or name.removesuffix(".gz").rpartition(".")[2]
    if chosen not in _WRITTEN_FORMATS:
        raise InputError(
            f"{path}: networks are written as BIF or XDSL only. End the name with .bif or .xdsl."
        )
    lines = writing.bif_lines(network) if chosen == "bif" else writing.xdsl_lines(network)
    with atomic_write(path) as file, gzipped_if_named(file, path, level=9) as stream:
        for line in lines:
            stream.write(f"{line}\n".encode(errors="replace"))


def _read_text(path: FilePath, encoding: str | None) -> str:
    content = read_bytes(path, limit=MAX_BYTES)
    return _unix_lines(decode_text(content, path, encoding=encoding or _declared_encoding(content))[0])


def _declared_encoding(content: bytes) -> str | None:
    """What an XML file declares, where its bytes leave doubt.

    Editors change the bytes and not the declaration, and GeNIe calls every Windows code page ISO-8859-1.
    """
    match = re.match(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.-]{1,40})""", content, re.IGNORECASE)
    if match is None or re.fullmatch(rb"utf.*|.*ascii|iso-8859-1|latin-?1", match[1], re.IGNORECASE):
        return None
    try:
        content.decode("utf-8")
    except UnicodeDecodeError:
        return match[1].decode()
    return None


def _unix_lines(content: str) -> str:
    """Also without the end-of-file mark of DOS."""
    return content.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
