"""Find the dates and times in a text, each with every day or minute that its spelling could mean."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from henchmen.checks.words import fold, plain_digits

# English, then German, French, Spanish, Italian, Portuguese, Dutch and Swedish, without accents.
_MONTH_NAMES = (
    "january jan januar janvier janv enero gennaio janeiro januari",
    "february feb februar fevrier fevr febrero febbraio fevereiro februari",
    "march mar marz mars marzo marco maart",
    "april apr avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet julio luglio julho",
    "august aug aout agosto augustus augusti",
    "september sep sept septembre septiembre settembre setembro",
    "october oct oktober okt octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember dez decembre diciembre dicembre dezembro",
)
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_DAY = r"(?P<day>\d{1,2})(?!\d)(?:st|nd|rd|th|er|º|\.(?!\d))?"
_YEAR = r"(?P<year>\d{4}(?!\d)|'?\d\d(?![\d:]|[.,]\d|\s?[ap]\.?m\b))"
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![\d.:]){_DAY}[ /-]?(?:of |de )?{_NAME}(?:(?:,? (?:de |of )?|[/,-])?{_YEAR})?",
        rf"(?<![^\W\d]){_NAME}[ /-](?:the )?{_DAY}(?:(?:,? |[/,-]){_YEAR})?",
        rf"(?<!\d)(?P<year>\d{{4}})[ /-]{_NAME}[ /-]{_DAY}",
    )
]
_NUMERIC = re.compile(r"(?<![\d.])(\d{1,4})(?P<mark>[./-]) ?(\d{1,2})(?P=mark) ?(\d{1,4})(?!\d|\.\d)")
_COMPACT = re.compile(r"(?<!\d)((?:19|20)\d\d)(\d\d)(\d\d)(?!\d)")
_EASTERN = re.compile(r"(?<!\d)(?:(\d{4}) ?[年년] ?)?(\d{1,2}) ?[月월] ?(\d{1,2}) ?[日号일]")
_TIME = re.compile(
    r"(?<![\d:.])(?P<hour>\d{1,2})(?:[:h](?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?(?!\d)"
    r"|(?:\.(?P<dotted>\d\d))?(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?",
    re.IGNORECASE,
)

Day = tuple[int | None, int, int]  # the year may be left out


class Date(NamedTuple):
    start: int
    end: int
    days: frozenset[Day]


class Time(NamedTuple):
    start: int
    end: int
    minutes: int  # since midnight


def find_dates(text: str) -> Iterator[Date]:
    """Two readings of one stretch of text may overlap."""
    text = plain_digits(text).replace("\u00a0", " ").replace("\n", " ")
    for found, spellings in _spellings(text):
        days = frozenset(day for spelling in spellings for day in _days(*spelling))
        if days:
            yield Date(*found.span(), days)


def find_times(text: str) -> Iterator[Time]:
    for found in _TIME.finditer(plain_digits(text)):
        hour, minute = int(found["hour"]), int(found["minute"] or found["dotted"] or 0)
        if found["half"] and hour <= 12:
            hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
        if hour < 24 and minute < 60:
            yield Time(*found.span(), hour * 60 + minute)


def _spellings(text: str) -> Iterator[tuple[re.Match[str], list[tuple[str | None, int, int]]]]:
    for found in _NUMERIC.finditer(text):
        a, b, c = found[1], int(found[3]), found[4]
        year_last = [(c, b, int(a)), (c, int(a), b)] if len(a) <= 2 else []
        year_first = [(a, b, int(c))] if len(c) <= 2 else []
        yield found, [*year_last, *year_first]
    for pattern in (_COMPACT, _EASTERN):
        for found in pattern.finditer(text):
            yield found, [(found[1], int(found[2]), int(found[3]))]
    for pattern in _NAMED:
        at = 0
        while named := pattern.search(text, at):
            month = MONTHS.get(fold(named["name"]))
            # What only looked like a date may have swallowed the start of a real one.
            at = named.end() if month else named.end("name")
            if month:
                yield named, [(named["year"], month, int(named["day"]))]


def _days(year: str | None, month: int, day: int) -> list[Day]:
    digits = (year or "").lstrip("'")
    years: list[int | None] = [None]
    if year:
        years = [1900 + int(digits), 2000 + int(digits)] if len(digits) == 2 else [int(digits)] * (len(digits) == 4)
    return [(each, month, day) for each in years if _exists(2000 if each is None else each, month, day)]


def _exists(year: int, month: int, day: int) -> bool:
    try:
        date(year, month, day)
    except ValueError:
        return False
    return True
