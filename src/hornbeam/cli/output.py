"""Results on standard output. Nothing here reads markup, so users' names stay as typed."""

import json
import math
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hornbeam.display import counted
from hornbeam.document import Document, as_text, paragraph
from hornbeam.files import is_standard_output
from hornbeam.progress import hiding_progress


def show(document: Document) -> None:
    """Print a document, wrapped and with bold titles on a terminal."""
    print(as_text(document, width=_width(), bold_titles=_takes_styles()))


def say(text: str = "", *, heading: bool = False) -> None:
    """Print a paragraph, wrapped on a terminal."""
    print(paragraph(text, _width(), bold=heading and _takes_styles()))


def show_json(result: Any) -> None:
    print(json_text(result, indent=2))


def write_rows(
    batches: Iterable[Any],
    output: str | None,
    *,
    as_json: bool,
    noun: str,
    to_frame: Callable[[Any], Any] = lambda frame: frame,
    summary: Callable[[], Mapping[str, Any]] = dict,
) -> None:
    """Stream rows to standard output, or write them to a file and say so.

    A batch has `to_dicts` for JSON. `noun` names a row, and `summary` adds to the JSON that follows a file.
    """
    from hornbeam.tablefile.writing import check_output, write_batches

    check_output(output)
    to_file = not is_standard_output(output)
    with _rows_kept_whole(output):
        if as_json and not to_file:
            _show_json_list(f"{noun}s", (row for batch in batches for row in batch.to_dicts()))
            return
        n_rows = write_batches(map(to_frame, batches), output)
    if as_json:
        show_json({"output": output, "n_rows": n_rows, **summary()})
    elif to_file:
        say(f"Wrote {counted(n_rows, noun)} to {output}.")


def _show_json_list(key: str, items: Iterable[Any]) -> None:
    """Print `{key: [...]}` an item a line, without holding the list."""
    separator = ""
    for item in items:
        print(separator or f"{{{json_text(key)}: [", json_text(item), sep="\n", end="")
        separator = ","
    print("\n]}" if separator else json_text({key: []}))


def json_text(result: Any, indent: int | None = None) -> str:
    """Strict JSON: a number that it cannot hold is null, and a date is its text."""
    return json.dumps(_plain(result), indent=indent, allow_nan=False, default=str)


def _rows_kept_whole(output: str | None) -> AbstractContextManager[None]:
    """Hide progress while rows stream to the terminal, where a bar would tear them."""
    return hiding_progress() if is_standard_output(output) and sys.stdout.isatty() else nullcontext()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _takes_styles() -> bool:
    if not sys.stdout.isatty():
        return False
    from rich.console import Console

    console = Console()
    return console.color_system is not None and not console.legacy_windows


def _width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
