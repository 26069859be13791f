"""XML as a tree of elements that know their lines, without namespaces and in lower case."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, XMLParser

from hornbeam.errors import InputError, LimitError
from hornbeam.network.formats.limits import MAX_NESTING, MAX_XML_ITEMS
from hornbeam.network.formats.text import Text

# The text is decoded already. XMLBIF 0.2 also spells its declaration in capitals, which XML forbids.
_DECLARATION = re.compile(r"\A\s*+<\?xml\s[^>]*+>", re.IGNORECASE)


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    text: Text
    children: list["Element"] = field(default_factory=list)

    def __str__(self) -> str:
        return str(self.text)

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def first(self, *tags: str) -> "Element | None":
        return next((child for child in self.children if child.tag in tags), None)

    def only(self, tag: str) -> "Element":
        found = self.all(tag)
        if len(found) != 1:
            raise self.text.error(f"<{self.tag}> needs one <{tag}>, but has {len(found)}.")
        return found[0]

    def text_of(self, tag: str) -> str:
        return str(self.first(tag) or "")

    def descendants(self) -> Iterator["Element"]:
        waiting = self.children[::-1]
        while waiting:
            element = waiting.pop()
            yield element
            waiting += element.children[::-1]


def parse(source: str, content: str) -> Element:
    """Parse XML into its root element. A DOCTYPE is allowed and never fetched; entities are refused."""
    # The parser gathers a whole tag before it reports it, so items are counted first, a little high.
    if content.count("<") - content.count("</") + content.count("=") > MAX_XML_ITEMS:
        raise LimitError(f"{source}: passes the limit of {MAX_XML_ITEMS:,} XML elements and attributes.")
    builder = _TreeBuilder(source)
    parser = XMLParser(target=builder)
    expat = builder.expat = parser.parser
    # ElementTree's own handlers would only respell each name, and pass it on.
    expat.StartElementHandler, expat.EndElementHandler = builder.start, builder.end
    expat.ordered_attributes = False
    expat.specified_attributes = True  # Defaults in a DOCTYPE would be copied into every element.
    try:
        parser.feed(_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), content))
        parser.close()
    except DefusedXmlException:
        raise builder.here().error(
            "declares XML entities, which are not read. Write their text in place."
        ) from None
    except ParseError as error:
        cause = ErrorString(error.code) or "undefined entity"
        raise InputError(f"{source}, line {error.position[0]}: is not well-formed XML: {cause}.") from None
    return builder.document.children[0]


class _TreeBuilder:
    def __init__(self, source: str) -> None:
        self.expat: Any = None
        self.document = Element("", {}, Text.of(source, ""))
        self._open: list[tuple[Element, list[str]]] = [(self.document, [])]

    def here(self) -> Text:
        return Text(self.document.text.source, "", 0, 0, self.expat.CurrentLineNumber)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > MAX_NESTING:
            raise self.here().error(f"elements nest deeper than the limit of {MAX_NESTING}.", LimitError)
        if attributes:
            attributes = {_local(key): value for key, value in attributes.items()}
        element = Element(_local(tag), attributes, self.here(), [])
        self._open[-1][0].children.append(element)
        self._open.append((element, []))

    def data(self, piece: str) -> None:
        self._open[-1][1].append(piece)

    def end(self, tag: str) -> None:
        element, pieces = self._open.pop()
        if pieces and not element.children:
            element.text.content = "".join(pieces)
            element.text.end = len(element.text.content)

    def close(self) -> None:
        pass


def _local(name: str) -> str:
    return name.rpartition("}")[2].lower()
