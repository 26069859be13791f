import gzip
import io
import os
import subprocess
import sys

import pytest

from hornbeam.errors import InputError, LimitError
from hornbeam.files import TextDecoder, atomic_write, check_writable, discard_drafts, read_bytes, read_head

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, signals and pipes")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    return tmp_path / "old"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_unpacks_and_stops_at_the_limit(old, pack):
    old.write_bytes(pack(b"ab" * 500))
    assert (read_bytes(old, limit=1000), read_head(old, 3)) == (b"ab" * 500, b"aba")
    with pytest.raises(LimitError, match="999 bytes"):
        read_bytes(old, limit=999)


def test_padding_that_unpacks_to_nothing_counts_against_the_limit(old):
    old.write_bytes(gzip.compress(b"") * 100)
    assert (read_bytes(old, limit=2000), read_head(old, 3)) == (b"", b"")
    with pytest.raises(LimitError, match="1,999 bytes"):
        read_bytes(old, limit=1999)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_is_read_as_a_file_is(pack, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(b"ab" * 500) * 2)))
    with pytest.raises(LimitError, match=r"^standard input: holds more"):
        read_bytes("-", limit=1999)
    sys.stdin.buffer.seek(0)
    assert read_bytes("-", limit=2000) == b"ab" * 1000


def test_unreadable_files_are_refused(old):
    old.write_bytes(gzip.compress(b"ab" * 500)[:-9])
    for path, message in [
        (old, "cut short"),
        (old.parent / "none", "cannot be read"),
        (old.parent, "be read"),
    ]:
        with pytest.raises(InputError, match=message):
            read_bytes(path, limit=10_000)


def decoded(content, encoding=None):
    return "".join(TextDecoder("file", encoding).texts([content]))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize(
    "text", ["name,price\ncafé,3 €\n", "day,temperature °C\n1,20\n", "by\nMalmö\nGöteborg\nVästerås\n"]
)
def test_western_text_is_decoded(text, encoding):
    assert decoded(text.encode(encoding)) == text


def test_other_scripts_are_detected_or_named():
    japanese = "名前,値段\n東京,1\n大阪,2\n"
    assert decoded(japanese.encode("shift_jis")) == japanese
    assert decoded("Łódź".encode("cp1250"), "cp1250") == "Łódź"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "file, line 2: is not utf-8"), ("x", "no text encoding"), ("idna", "file")],
)
def test_a_wrong_encoding_is_refused(encoding, message):
    with pytest.raises(InputError, match=message):
        decoded(b"a\ncaf\xe9.", encoding)


@posix_only
def test_a_write_keeps_the_mode_and_follows_a_link(old):
    old.chmod(0o600)
    (old.parent / "link").symlink_to(old)
    with atomic_write(old.parent / "link") as file:
        file.write(b"new")
    assert (contents(old.parent), old.stat().st_mode & 0o777) == ({"old": b"new", "link": b"new"}, 0o600)


def test_an_interrupted_write_leaves_only_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), atomic_write(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(old.parent) == {"old": b"old"}


@posix_only
def test_drafts_can_be_discarded_before_a_hard_exit(old):
    with pytest.raises(InputError), atomic_write(old):
        discard_drafts()
        assert contents(old.parent) == {"old": b"old"}


def write_in_a_process(path, before="", during=""):
    script = (
        f"import os, resource, signal, sys\nfrom hornbeam.files import TextDecoder, atomic_write\n{before}\n"
        f"with atomic_write(sys.argv[1]) as file:\n file.write(bytes(100_000)); file.flush(); {during}"
    )
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)


@posix_only
def test_a_full_disk_leaves_only_the_old_file(old):
    """A limit on file size fails the write part way through, as a full disk does."""
    run = write_in_a_process(old, before="resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))")
    assert f"InputError: {old}: cannot be written" in run.stderr
    assert contents(old.parent) == {"old": b"old"}


@posix_only
def test_a_kill_leaves_the_old_file_whole(old):
    assert write_in_a_process(old, during="os.kill(os.getpid(), signal.SIGKILL)").returncode == -9
    assert old.read_bytes() == b"old"


@posix_only
def test_a_pipe_is_written_in_place(old):
    assert write_in_a_process("/dev/stdout").stdout == "\0" * 100_000


def test_unwritable_paths_are_refused_beforehand(old):
    check_writable(old.parent / "new")
    for path, message in [
        (old.parent, "is a folder"),
        (old.parent / "none" / "new", "folder does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            check_writable(path)
    assert contents(old.parent) == {"old": b"old"}


@pytest.mark.parametrize("not_a_path", [io.BytesIO(), 1, None])
def test_only_paths_are_read_and_written(not_a_path):
    for use in check_writable, lambda path: read_bytes(path, limit=10):
        with pytest.raises(InputError, match="Expected a file's path"):
            use(not_a_path)
