"""A table file's bytes and lines, a block at a time."""

import os
from collections.abc import Iterator

from hornbeam.errors import LimitError
from hornbeam.files import FilePath, TextDecoder, display_name, read_blocks

BLOCK_BYTES = 1 << 22
MAX_LINE_LENGTH = 1 << 24
# Compression shrinks real tables 3 to 50 times. A small file may have any ratio.
MAX_PACKING = 200
FREELY_UNPACKED_BYTES = 1 << 26


def is_regular_file(path: FilePath) -> bool:
    """Whether the path is a file on disk. A pipe can be read only once, and only in order."""
    return os.fspath(path) != "-" and os.path.isfile(path)


def check_packing(name: str, packed: int, unpacked: int) -> None:
    """Refuse a decompression bomb."""
    if unpacked > max(FREELY_UNPACKED_BYTES, MAX_PACKING * packed):
        raise LimitError(
            f"{name}: unpacks to more than the limit of {MAX_PACKING} times its size. "
            "If it really is a table, save it without compression."
        )


def byte_blocks(path: FilePath) -> Iterator[bytes]:
    """A file's content in blocks, unpacked if it is gzipped."""
    unpacked = 0
    for block, packed in read_blocks(path, BLOCK_BYTES):
        unpacked += len(block)
        check_packing(display_name(path), packed, unpacked)
        yield block


class LineBlocks:
    """A file's text in blocks of whole lines. Every line ends in "\\n", whatever the file had."""

    def __init__(self, blocks: Iterator[bytes], name: str, encoding: str | None) -> None:
        self.decoder = TextDecoder(name, encoding)
        self._name = name
        self._lines_read = 0
        self._blocks = self._whole_lines(self.decoder.texts(blocks))
        self._put_back = ""

    def take(self) -> str:
        """The next lines, or "" at the end."""
        text, self._put_back = self._put_back, ""
        return text or next(self._blocks, "")

    def put_back(self, text: str) -> None:
        self._put_back = text

    def _whole_lines(self, texts: Iterator[str]) -> Iterator[str]:
        unfinished, after_return = "", False
        for text in filter(None, texts):
            fresh = text.removeprefix("\n") if after_return else text  # A block can end inside "\r\n".
            after_return = text.endswith("\r")
            if "\r" in fresh:
                fresh = fresh.replace("\r\n", "\n").replace("\r", "\n")
            fresh = unfinished + fresh.replace("\0", "")
            end = fresh.rfind("\n") + 1
            lines, unfinished = fresh[:end], fresh[end:]
            self._lines_read += lines.count("\n")
            if len(unfinished) > MAX_LINE_LENGTH:
                raise LimitError(
                    f"{self._name}, line {self._lines_read + 1}: is longer than the limit of "
                    f"{MAX_LINE_LENGTH:,} characters."
                )
            if lines:
                yield lines
        if unfinished:
            yield unfinished + "\n"
