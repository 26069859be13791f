"""The reports that do not yet come from a document."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from hornbeam import document
from hornbeam.files import FilePath
from hornbeam.report import page
from hornbeam.report.page import HALF as HALF
from hornbeam.report.page import Picture as Picture


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Collection[int] = (0,)  # The others hold figures.


class Section(NamedTuple):
    title: str
    text: str = ""
    pictures: Sequence[Picture] = ()
    table: Table | None = None


class Page(NamedTuple):
    title: str
    source: str
    answer: Sequence[str]  # paragraphs, the first of which is set large
    notes: Sequence[str]
    sections: Sequence[Section]
    command: str
    settings: Mapping[str, Any]


def write_page(path: FilePath, given: Page) -> None:
    sections = [
        document.Section(
            each.title, each.title, (), each.table and document.TextTable(*each.table), each.text
        )
        for each in given.sections
    ]
    whole = document.Document("", given.title, given.answer, sections, given.notes, given.settings)
    pictures = {each.title: each.pictures for each in given.sections}
    page.write_page(path, whole, pictures, source=given.source, command=given.command)
