"""The document: what a result says, apart from how it is shown.

Every result builds one `Document`. The terminal, `repr`, notebooks, reports and the page all render that,
and frames and JSON take their caveats from its notes.
"""

import html
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hornbeam.display import printable

UNWRAPPED_TABLE_WIDTH = 200
# These classes keep Jupyter's MathJax off names such as `$x_1$`.
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already worded. A table without a header lists labels and their values."""

    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    text_columns: Collection[int] = (0,)  # The other columns hold figures, and are set to the right.


@dataclass(frozen=True)
class Section:
    """One topic of a document. A section with no sentences and no table is shown only if it gets pictures."""

    key: str  # A report finds the section's pictures by its key, and the page finds its place.
    title: str
    sentences: Sequence[str] = ()  # findings, which every medium shows
    table: TextTable | None = None
    legend: str = ""  # how to read the section, for reports, whose readers may not know the method


@dataclass(frozen=True)
class Document:
    """The answer in sentences, the sections that support it, and its caveats."""

    kind: str  # A report chooses the pictures by the kind.
    title: str
    answer: Sequence[str]  # paragraphs, of which the first is the headline
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # the options that repeat the result


class Result:
    """The base of every result. A subclass builds its document, and is then shown everywhere."""

    def _document(self, *, in_full: bool) -> Document:
        """Build the document. Only `in_full` may it include what takes further work, such as next tests."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(document_of(self, in_full=False))

    def _repr_html_(self) -> str:
        return as_html(document_of(self, in_full=False))


def document_of(result: Any, *, in_full: bool = True) -> Document:
    """The document of a result or a model. Commands and reports show it in full, and `repr` does not."""
    return result._document(in_full=in_full)


def as_text(document: Document, *, width: int | None = None, bold_titles: bool = False) -> str:
    """Render a document as plain text. Paragraphs are wrapped only if a width is given."""
    blocks = [[paragraph(text, width) for text in document.answer]]
    for title, section in _worded_sections(document):
        lines = [] if title is None else [paragraph(title, width, bold=bold_titles)]
        lines += [paragraph(text, width) for text in section.sentences]
        if section.table is not None:
            lines.append(table_as_text(section.table, width or UNWRAPPED_TABLE_WIDTH))
        blocks.append(lines)
    blocks.append([paragraph(text, width) for text in document.notes])
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def paragraph(text: str, width: int | None, *, bold: bool = False) -> str:
    """Users' text as a terminal can show it, wrapped if a width is given."""
    text = printable(text)
    if width is not None:
        text = textwrap.fill(text, width, break_on_hyphens=False, break_long_words=False)
    return f"\x1b[1m{text}\x1b[0m" if bold else text


def as_html(document: Document) -> str:
    """Render a document as a fragment of HTML, for a notebook."""

    def paragraphs(texts: Sequence[str], tag: str = "p") -> list[str]:
        return [f"<{tag} {_NO_MATH}>{_escaped(text)}</{tag}>" for text in texts]

    parts = paragraphs(document.answer)
    for title, section in _worded_sections(document):
        if title is not None:
            parts += paragraphs([title], "h4")
        parts += paragraphs(section.sentences)
        if section.table is not None:
            parts.append(_table_as_html(section.table))
    return "".join(parts + paragraphs(document.notes))


def table_as_text(table: TextTable, width: int) -> str:
    """Lay out a table in columns, wrapping its cells to fit the width."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    layout = Table(box=None, padding=(0, 0, 0, 2), show_header=table.header is not None)
    n_columns = len(table.header) if table.header is not None else max(map(len, table.rows), default=0)
    for index in range(n_columns):
        layout.add_column(
            Text("" if table.header is None else printable(table.header[index])),
            justify="left" if index in table.text_columns else "right",
            overflow="fold",
        )
    for row in table.rows:
        layout.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=width, color_system=None, force_jupyter=False, force_terminal=False)
    with console.capture() as capture:
        console.print(layout)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _worded_sections(document: Document) -> Iterator[tuple[str | None, Section]]:
    """The sections that say something without pictures, with their titles. A lone section needs no title."""
    sections = [section for section in document.sections if section.sentences or section.table is not None]
    for section in sections:
        yield (section.title if len(sections) > 1 else None), section


def _table_as_html(table: TextTable) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if index in table.text_columns else "right" for index in range(len(cells)))
        shown = (
            f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    head = "" if table.header is None else f"<thead>{row('th', table.header)}</thead>"
    body = "".join(row("td", cells) for cells in table.rows)
    return f"<table {_NO_MATH}>{head}<tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
