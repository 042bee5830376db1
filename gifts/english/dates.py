"""The day by which a gift is needed."""

import re
from contextlib import suppress
from datetime import date, timedelta

from .words import either, words

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
WEEKDAYS = "mon tue wed thu fri sat sun".split()  # noqa: SIM905
FEASTS = {"christmas eve": (12, 24), "christmas": (12, 25), "new year": (12, 31)}
FEASTS |= {"valentine": (2, 14), "halloween": (10, 31)}
DAYS_AWAY = {"today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
DAYS_AWAY |= {"next week": 7, "next month": 30}
LENGTHS = {"day": 1, "week": 7, "fortnight": 14, "month": 30}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?<![$€£\d.])(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (?:19|20)\d\d\b)?"
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_DUE = r"(?:by|before|until|till|due|in time for)"
_EVENT = r"(?:is|its|birthday|party|wedding|anniversary|needed|need it|arrives?|delivered)"
# "On the 12th" is a day only if no noun follows, as one does in "on the 12th floor".
_NO_NOUN = rf"(?! (?!{either(words('filler', 'stops', 'likes', 'dislikes'))}\b)[a-z])"
DUE = re.compile(r"\b(by|before|until|due|needed|arrives?|delivered)\b", re.I)

# A weekday or a feast needs a cue, since "plays golf on Sunday" sets no deadline.
DEADLINE = re.compile(
    rf"\b(?:\d{{4}}-\d\d-\d\d|{_DAY}(?: of)? {_MONTH}{_YEAR}|{_MONTH}\.? (?:the )?{_DAY}{_YEAR}"
    rf"|(?:{_DUE}|on) \d\d?[/.]\d\d?(?:[/.]\d{{2,4}})?"
    rf"|(?:{_DUE}|on) the \d\d?(?:st|nd|rd|th)(?! of| {_MONTH}){_NO_NOUN}"
    rf"|(?:{_DUE}|for|this|next|{_EVENT}(?: on)?)(?: this| next| the)? (?:{_WEEKDAY}|weekend)"
    rf"(?!,? (?:the )?{_DAY}(?: of)? {_MONTH}|,? {_MONTH})"
    rf"|{_DUE} (?:{'|'.join(FEASTS)})s?(?: day)?|end of (?:the |this )?(?:week|month)|this week"
    rf"|(?:in|within) (?:\d{{1,3}}|a|a couple of|a few) (?:{'|'.join(LENGTHS)})s?"
    rf"|{'|'.join(DAYS_AWAY)})\b"
)


def day_meant(text: str, today: date) -> date | None:
    """The day that a tidy phrase names. Where it could be either of two, the sooner."""
    numbers = [int(digits) for digits in re.findall(r"\d{1,4}", text)]
    if re.search(r"\d{4}-\d\d-\d\d", text):
        return _soonest([(numbers[1], numbers[2])], today, numbers[0])
    if (month := re.search(rf"\b{_MONTH}", text)) and numbers:
        return _soonest([(MONTHS.index(month[0][:3]) + 1, numbers[0])], today, *numbers[1:2])
    if re.search(r"\d[/.]\d", text):
        first, second = numbers[:2]
        return _soonest([(first, second), (second, first)], today, *numbers[2:3])
    if re.search(r"\d(st|nd|rd|th)", text):
        return _soonest([(month, numbers[0]) for month in range(1, 13)], today)
    if feast := re.search("|".join(FEASTS), text):
        return _soonest([FEASTS[feast[0]]], today)
    days = _days_away(text, today, numbers)
    return None if days is None else today + timedelta(days)


def _days_away(text: str, today: date, numbers: list[int]) -> int | None:
    if near := re.search("|".join(DAYS_AWAY), text):
        return DAYS_AWAY[near[0]]
    text = re.sub("(end of (the |this )?|this )week$", "sunday", text.replace("weekend", "sat"))
    if weekday := re.search(rf"\b{_WEEKDAY}\b", text):
        days = (WEEKDAYS.index(weekday[0][:3]) - today.weekday()) % 7
        return days or (0 if "this" in text else 7)
    if re.search("end of .*month", text):
        following = (today.replace(day=28) + timedelta(4)).replace(day=1)
        return (following - today).days - 1
    if length := re.search(rf"\b({'|'.join(LENGTHS)})s?\b", text):
        count = numbers[0] if numbers else 3 if "few" in text else 2 if "couple" in text else 1
        return count * LENGTHS[length[1]]
    return None


def _soonest(days: list[tuple[int, int]], today: date, year: int | None = None) -> date | None:
    years = [today.year, today.year + 1] if year is None else [year + 2000 * (year < 100)]
    found = []
    for each in years:
        for month, day in days:
            with suppress(ValueError):  # There is no 31 June, and no month 25.
                found.append(date(each, month, day))
    return min((day for day in found if day >= today), default=None)
