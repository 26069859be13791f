"""Patterns for numbers, dates and times as people write them, and which of those kinds a cell may spell.

The patterns are in polars' syntax, for `parsers.py`. This module does not import polars, because a column of
plain text must be cheap to recognise.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from hornbeam.table.words import BOOLEANS, NO_VALUES

KINDS = ("number", "datetime", "time", "duration", "boolean")  # in the order in which they are tried

GROUPED_BY_A_POINT = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
PADDED_DECIMAL = r"^0[0-9]+\.[0-9]+$"

_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč|Rs\.?)"
)
_MEASURE = (
    r"(?:[kmcμ]?m[23]?|[kmμ]?g|lbs?|oz|ft|mi|m[lL]|ms|min|hrs?|°[CF]?|kWh?|k?Hz|[hkM]?Pa|km/h|mph|[kMG]B)"
)
NUMBER = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<before>{_CURRENCY})? ?(?<late_open>\()?(?<late_sign>[-+])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?<power>[eE][-+]?[0-9]+)?"
    rf"(?: ?(?<after>%|{_CURRENCY}|{_MEASURE})| (?<word>\p{{L}}(?:\p{{L}}|[/23])*))?"
    r"(?<last_sign>-)?(?<close>\))?$"
)
# Typographic signs, with the plain text that stands for each.
SIGNS = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x221E: "inf"}
# The digits that are well formed under each decimal mark.
DIGITS = {
    # Indian numbers have groups of two: 12,34,567.
    ".": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?$",
    ",": r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]+)?$",
}

# A bound or a footnote's mark beside a number: <0.5, 80+, 12.3*, 12.3 (p), 12.3 e. No k or m, which multiply.
QUALIFIER = (
    r"^(?:[<>]=?|[≤≥~≈]) ?|(?: ?(?:\+|[*†‡#]+|[¹²³⁴]\)?|[(\[](?:\p{L}{1,2}|[0-9])[)\]])"
    r"| (?:[0-9]\)|[a-jp-uA-FPR]{1,2}))$"
)

# English, German, French, Spanish, Italian, Portuguese, Dutch and Scandinavian names.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari jan janv ene gen",
    "february februar février febrero febbraio fevereiro februari feb févr fév fev",
    "march märz mars marzo março maart marts mar mär mrz mrt",
    "april avril abril aprile apr avr abr",
    "may mai mayo maggio maio mei maj mag",
    "june juni juin junio giugno junho jun giu",
    "july juli juillet julio luglio julho jul juil lug",
    "august août agosto augustus augusti aug ago",
    "september septembre septiembre settembre setembro sep sept set",
    "october oktober octobre octubre ottobre outubro oct okt ott out",
    "november novembre noviembre novembro nov",
    "december dezember décembre diciembre dicembre dezembro desember dec dez déc dic des",
)
MONTHS = {name: str(month) for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
MONTHS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10", "h1": "1", "h2": "7"}  # A period is its first day.
_QUARTER = "(?:quarter|qtr|quartal|kwartaal|kvartal|trimestre|trim|kv|[qtk])"
_NTH = r"(?:st|nd|rd|th|er|e|o|\.)??"
# These turn other spellings, in lower case, into those of the patterns below. \1 stands for a group.
RESPELLINGS = (
    (r"(^|[0-9]{4}[-/:._ ]?)" + rf"{_QUARTER}\.? ?0?([1-4])\b", r"\1q\2"),
    (rf"\b([1-4]){_NTH} ?{_QUARTER}\.?([-/ ]?[0-9]{{2,4}}$|$)", r"q\1\2"),
    (r"^([0-9]{4})[- ]?s([12])$", r"\1h\2"),
    (r"^(?:week|wk|kw|w) ?([0-9]{1,2})[-/, ]+([0-9]{4})$", r"\2w\1"),
    (r" del? |\bof ", " "),
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})[t:_ ]([0-9]{2}):?([0-9]{2})", r"\1-\2-\3 \4:\5"),
    (r"( [0-9]{2}:[0-9]{2})([0-9]{2})", r"\1:\2"),
    (r"^((?:[a-z]+ )?[a-z]+) +([0-9]{1,2}) ([0-9:]{8}(?: [-+a-z0-9]+)?) ([0-9]{4})$", r"\1 \2 \4 \3"),
)
CLOCK = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)?"
)
_ZONE = r" ?(?:z|utc|[a-z]{1,3}t)? ?(?:(?<east>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?"
# The zone after a time, as its name and its offset.
ZONE_OF_CLOCK = r"[0-9]:[0-9:.,]+ ?(?:[ap]\.?m\.?)? ?(?<name>z|utc|[a-z]{1,3}t)? ?(?<offset>[-+][0-9]{2})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |\p{L}{2}\.?, |\p{L}+(?:tag|dag|di|woch), )"
MOMENT = rf"^{_WEEKDAY}?(?<date>.+?)(?:(?:[t:_]|,? +(?:at |- )?){CLOCK}{_ZONE})?$"
DURATION = (
    r"^(?<sign>[-+])?(?<hour>[0-9]{1,6}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?$"
)
_UNIT_WORD = "years?|months?|weeks?|days?|hours?|count|units?|number|percent|deg.*"
_UNIT = (
    rf"(?i:{_CURRENCY}|{_MEASURE}|{_UNIT_WORD})|.*[%°²³].*|.+/.+|[^A-Zx]{{1,2}}|.?[A-Z][a-z]|[a-z]?[AVWKCFN]"
)
_YEAR = "(?<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?<day>[0-9]{1,2})"
_FULL_YEAR, _PERIOD = "(?<year>(?:1[89]|20)[0-9]{2})", "(?<month>q[1-4]|h[12])"
WEEK = rf"^{_FULL_YEAR}[-/_ ]?(?:week|wk|w|u) ?(?<week>[0-9]{{1,2}})(?:-(?<weekday>[1-7]))?$"
# A clear date can be read in only one way. In an unclear one, the day and the month may be swapped.
MONTH_AND_SHORT_YEAR = r"^(?<month>\p{L}{3,}|q[1-4])\.?(?:-| ?')(?<year>[0-9]{2})(?<day>)$"
CLEAR_DATES = (
    rf"^(?<year>[0-9]{{4}})(?:[-/ ]|[.年년] ?)(?<month>[0-9]{{1,2}}|\p{{L}}+)(?:[-/ ]|[.月월] ?)"
    rf"{_DAY}[.日일]?$",
    rf"^{_DAY}{_NTH}[-/ ]*(?<month>\p{{L}}+)[-/., ]*{_YEAR}$",
    rf"^(?<month>\p{{L}}+)\.?[-/ ]+{_DAY}{_NTH}[-/, ]+{_YEAR}$",
    rf"^{_FULL_YEAR}[-/](?<month>[0-9]{{2}})(?<day>)$",
    rf"^{_FULL_YEAR}(?:[- ]?mm?|[年년] ?)(?<month>[0-9]{{1,2}})[月월]?(?<day>)$",
    rf"^{_FULL_YEAR}[-/ ]?(?<month>\p{{L}}+)\.?(?<day>)$",
    rf"^{_FULL_YEAR}[-/:._ ]*{_PERIOD}(?<day>)$",
    rf"^{_PERIOD}[-/:._ ]*{_YEAR}(?<day>)$",
    rf"^(?<month>0?[1-9]|1[0-2])[-/]{_FULL_YEAR}(?<day>)$",
    r"^(?<month>\p{L}+)[-/., ]*(?<year>[0-9]{4})(?<day>)$",
    MONTH_AND_SHORT_YEAR,
)
# 1.2.10 is a version number, so with points a short year needs two-digit days and months.
UNCLEAR_DATES = (
    rf"^{_DAY}[-/](?<month>[0-9]{{1,2}})[-/]{_YEAR}$",
    rf"^{_DAY}\. ?(?<month>[0-9]{{1,2}})\. ?(?<year>[0-9]{{4}})$",
    r"^(?<day>[0-9]{2})\.(?<month>[0-9]{2})\.(?<year>[0-9]{2})$",
)

DATE_NAME = re.compile(r"(?i:(\b|_)(date|datum|fecha)(\b|_))|Date")

MAX_MARKS = 4  # A column has at most this many different words that stand for a missing value.

_GLANCED_CELLS = 30
_EVIDENT_NUMBER = re.compile(r"[-+(\u2212<>]?[$€£¥]? ?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)? ?[%€)+*]?")
_DIGIT = re.compile(r"\d")
_DIGIT_OR_WORD = re.compile(r"\d|inf|∞|true|false", re.IGNORECASE)


def glance_step(n_cells: int) -> int:
    """The step at which to take a column's cells for `prevailing_kinds`."""
    return n_cells // _GLANCED_CELLS + 1


def prevailing_kinds(cells: Iterable[str]) -> list[str] | None:
    """The kinds that over a third of some cells may spell, apart from blanks and a few marks for them.

    None if the cells show nothing: they are blanks, or one word.
    """
    texts = Counter(text for text in cells if text.lower() not in NO_VALUES)
    marks = [text for text in texts if not _DIGIT_OR_WORD.search(text)]
    if len(marks) == len(texts):
        return None if len(marks) < 2 else []
    if len(marks) <= MAX_MARKS:
        texts = Counter({text: count for text, count in texts.items() if text not in marks})
    counts = Counter[str]()
    # A word after a number is its unit only if there is no other word: "1 bed" and "2 beds" are text.
    words = {text: found["word"] for text in texts if (found := _match_number(text)) and found["word"]}
    words = {text: word for text, word in words.items() if "number" in kinds_of(text)}
    has_one_word = len(set(words.values())) == 1
    for text, count in texts.items():
        bare = _compiled(QUALIFIER).sub("", text)
        if has_one_word or text not in words or bare != text:
            counts.update(dict.fromkeys(kinds_of(text) or kinds_of(bare), count))
    return [kind for kind in KINDS if 3 * counts[kind] > texts.total()]


@functools.lru_cache(maxsize=1 << 10)
def kinds_of(cell: str) -> list[str]:
    """The kinds that one cell may spell. A parser may still fail on it, as on 30 February."""
    text = _plain(cell).lower()
    respelt = functools.reduce(lambda each, rule: _compiled(rule[0]).sub(rule[1], each), RESPELLINGS, text)
    moment = _compiled(MOMENT).match(respelt)
    is_date = moment and _is_date(moment["date"])
    matches = {
        "number": not is_date and (_match_number(cell) or "inf" in text[:4]),  # In 1998 Jan, Jan is no unit.
        "datetime": is_date,
        "time": _compiled(f"^{CLOCK}$").match(text),
        "duration": text.count(":") == 2 and _compiled(DURATION).match(text),
        "boolean": text in BOOLEANS,
    }
    return [kind for kind, match in matches.items() if match]


@functools.lru_cache(maxsize=1 << 12)
def cell_type(cell: str | None) -> str | None:
    """One of "number", "moment" and "word", or None for a blank."""
    if cell is None or cell.lower() in NO_VALUES:
        return None
    if len(cell) > 50 or not _DIGIT.search(cell):
        return "word"
    if _EVIDENT_NUMBER.fullmatch(cell):
        return "moment" if cell.count(".") == 2 and "datetime" in kinds_of(cell) else "number"
    kinds = kinds_of(cell)
    return "word" if not kinds else "number" if "number" in kinds else "moment"


def is_figure(cell: str | None) -> bool:
    return cell_type(cell) in ("number", "moment")


def is_unit(text: str) -> bool:
    """Whether a cell under a header may be its column's unit."""
    return _compiled(_UNIT).fullmatch(text) is not None


def is_currency(text: str) -> bool:
    return _compiled(_CURRENCY).fullmatch(text) is not None


def _plain(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).strip().translate(SIGNS)


def _match_number(cell: str) -> re.Match[str] | None:
    return _compiled(NUMBER).match(_plain(cell))


def _is_date(text: str) -> bool:
    if _compiled(WEEK).match(text):
        return True
    found = (_compiled(pattern).match(text) for pattern in (*CLEAR_DATES, *UNCLEAR_DATES))
    return any(each and (each["month"].isdigit() or each["month"] in MONTHS) for each in found)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Translate a pattern for Python's `re`, which names groups otherwise and has no Unicode classes."""
    for theirs, ours in ("(?<", "(?P<"), (r"\p{L}", r"[^\W\d_]"), (r"\p{Sc}", "[$¢-¥֏؋৳฿៛\u20a0-\u20c0]"):
        pattern = pattern.replace(theirs, ours)
    return re.compile(pattern)
