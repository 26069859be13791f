"""The process around a command: refusals, warnings, signals and closed pipes."""

import contextlib
import errno
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

from hornbeam.display import printable
from hornbeam.errors import HornbeamError, HornbeamWarning
from hornbeam.files import discard_drafts
from hornbeam.progress import showing_progress

_REFUSED, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141
_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SECONDS_TO_UNWIND = 0.4
_SHOW_CURSOR = b"\x1b[?25h"


def main() -> NoReturn:
    """Run the `hornbeam` command and exit."""
    _exit_soon_after_interrupt()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool reserves a gigabyte.
    # Typer's parser would otherwise search every package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    gc.set_threshold(300_000)  # Imports make many objects and no garbage; collecting slows a short run.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        _exit_now(_INTERRUPTED)
    except OSError as error:
        if _is_closed_pipe(error):
            _exit_now(_PIPE_CLOSED)
        _tell("Error", f"{error.filename or 'The output'}: {error.strerror or error}.")
        _exit_now(_REFUSED)
    if status in (_INTERRUPTED, _PIPE_CLOSED):
        _exit_now(status)
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    from hornbeam.cli.app import app_for

    told: set[str] = set()

    def show_warning(message: Warning | str, *where: object, **more: object) -> None:
        if str(message) not in told:
            told.add(str(message))
            _tell("Note", message)

    with warnings.catch_warnings(), showing_progress():
        warnings.simplefilter("always", HornbeamWarning)
        warnings.showwarning = show_warning
        try:
            app_for(arguments)(list(arguments), prog_name="hornbeam", obj=["hornbeam", *arguments])
        except SystemExit as stop:
            # Typer and Rich both turn a closed pipe into an exit of their own.
            return _PIPE_CLOSED if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
        except HornbeamError as error:
            _tell("Error", error)
            return _REFUSED
        except MemoryError:
            _tell("Error", "This machine has too little free memory for the job.")
            return _REFUSED
    return 0


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument, which unlike others names no file."""
    is_invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def _exit_soon_after_interrupt() -> None:
    """Make sure that the process ends soon after Ctrl-C or a signal to end.

    Python handles a signal only between bytecodes, and one call into polars can take seconds. The
    wake-up socket receives the signal at once, so a thread can end a process that is slow to unwind.
    """
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.detach(), warn_on_full_buffer=False)

    for ending in _ENDING:
        if signal.getsignal(ending) == signal.SIG_DFL:  # Under nohup, SIGHUP must stay ignored.
            signal.signal(ending, lambda number, _: _exit_now(128 + number))

    def watch() -> None:
        while (number := listener.recv(1)[0]) not in (signal.SIGINT, *_ENDING):
            pass
        time.sleep(_SECONDS_TO_UNWIND if number == signal.SIGINT else 0)
        _exit_now(128 + number)

    threading.Thread(target=watch, daemon=True).start()


def _exit_now(status: int) -> NoReturn:
    """Leave without waiting for worker threads, and without flushing into a pipe that may be closed."""
    discard_drafts()
    with contextlib.suppress(OSError):
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR)
    os._exit(status)
