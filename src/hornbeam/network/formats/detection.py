"""Telling a network file's format from how it begins."""

import re

_GAP = r"(?>\s++|//[^\n]*+|/\*.*?\*/|[%#][^\n]*+)*+"  # space, and the comments of any format
_DOCTYPE = r"<!DOCTYPE[^\[>]*+(?:\[(?><!--.*?(?:-->|\Z)|[^\]])*+\]\s*+)?>"
_PROLOG = rf"(?>\s++|<\?.*?>|<!--.*?-->|{_DOCTYPE})*+<(?:[\w.-]++:)?"
_NAMED_BLOCK = rf'(?:"[^"\n]*+"|[^{{}}\n",;]*+){_GAP}\{{'
_DSC_TITLE = r'[a-z]++[^\S\n]++network\b[^\S\n]*+(?:"[^"\n]*+")?'
_NET_KIND = r"(?:discrete\s++|continuous\s++)?(?:node|class|decision|utility)"
_OPENINGS = {
    "xdsl": rf"{_PROLOG}smile[\s>/]",
    "xmlbif": rf"{_PROLOG}bif[\s>/]",
    "uai": rf"{_GAP}(?:bayes|markov)(?:\b{_GAP}[0-9]++){{4}}",
    "dne": rf"{_GAP}bnet\s++{_NAMED_BLOCK}",
    "dsc": rf"{_GAP}(?:{_DSC_TITLE}(?:{_GAP}\w++){{0,3}}{_GAP}\{{|node\s++{_NAMED_BLOCK}{_GAP}\w++\s*+:)",
    "bif": rf"{_GAP}(?:(?:network|variable)\b[^\S\n]*+{_NAMED_BLOCK}|probability\s*+\([^{{}}]*+\{{)",
    "net": rf"{_GAP}(?:net{_GAP}\{{|{_NET_KIND}\s++{_NAMED_BLOCK})",
}
FORMATS = tuple(_OPENINGS)

# People mistake these formats for those above. Each has advice on how to get a file that can be read.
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
