"""Telling a network file's format from how it begins."""

import re

_COMMENTS = r"(?:\s++|//[^\n]*+|/\*.*?\*/|[%#][^\n]*+)*+"
_DOCTYPE = r"<!DOCTYPE[^\[>]*+(?:\[(?:<!--.*?-->|[^\]])*+\]\s*+)?>"
_PROLOG = rf"(?:\s++|<\?.*?>|<!--.*?-->|{_DOCTYPE})*+<(?:[\w.-]++:)?"
_NAME = r'(?:"[^"\n]*+"|[^{}\n",;]*+)'
_OPENINGS = {
    "xdsl": rf"{_PROLOG}smile[\s>/]",
    "xmlbif": rf"{_PROLOG}bif[\s>/]",
    "uai": rf"{_COMMENTS}(?:bayes|markov)\b{_COMMENTS}[0-9]++(?:\s{_COMMENTS}[0-9]++){{3}}",
    "dne": rf"{_COMMENTS}bnet\s++{_NAME}{_COMMENTS}\{{",
    "dsc": rf'{_COMMENTS}(?:[a-z]++[ \t]++network\b[ \t]*+(?:"[^"\n]*+")?(?:{_COMMENTS}\w++){{0,3}}{_COMMENTS}\{{'
    rf"|node\s++{_NAME}{_COMMENTS}\{{{_COMMENTS}\w++\s*+:)",
    "bif": rf"{_COMMENTS}(?:(?:network|variable)\b[ \t]*+{_NAME}{_COMMENTS}\{{|probability\s*+\([^{{}}]*+\{{)",
    "net": rf"{_COMMENTS}(?:net|(?:discrete\s++|continuous\s++)?(?:node|class|decision|utility)\s++{_NAME})"
    rf"{_COMMENTS}\{{",
}
FORMATS = tuple(_OPENINGS)

# Files that people take for the ones above, with the way to one that is.
_LOOKALIKES = {
    r"\s*+net\s++\w++\s*+\{": "GeNIe's old DSL format. Save it from GeNIe as XDSL",
    rf"{_PROLOG}analysisnotebook\b": "MSBNx's XBN format. Save it as DSC",
    rf"{_PROLOG}probmodelxml\b": "OpenMarkov's PGMX format. Export it as XMLBIF",
}


def detect_format(content: str) -> str | None:
    return next((name for name, opening in _OPENINGS.items() if _begins(content, opening)), None)


def describe_lookalike(content: str) -> str | None:
    return next((advice for opening, advice in _LOOKALIKES.items() if _begins(content, opening)), None)


def _begins(content: str, opening: str) -> bool:
    return re.match(opening, content, re.IGNORECASE | re.DOTALL) is not None
