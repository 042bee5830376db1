"""The numbers in a message, and which of them are money."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from .dates import DEADLINE
from .words import DATA, PEOPLE, TOPICS, among, either, entries, words

# "more" and "less" change an earlier budget. "bare" could be anything: nothing beside it says what.
# "least" is a lowest price.
Role = Literal["money", "more", "less", "least", "age", "other", "bare"]


@dataclass(frozen=True)
class Number:
    """A number in a message, with what it seems to stand for."""

    value: Decimal
    role: Role
    currencies: tuple[str, ...]  # What its mark can mean, the likeliest first.
    start: int
    end: int

    def applied_to(self, budget: Decimal | None) -> Decimal:
        """The budget that this sum sets: "$20 more" builds on the one before."""
        if budget is None or self.role not in ("more", "less"):
            return self.value
        return budget + self.value if self.role == "more" else budget - self.value


MARKS = {
    mark: tuple(codes.split())
    for marks, codes in DATA["currencies"].items()
    for mark in entries(marks)
}
# These codes are also English words, as in "try 50".
MARKS |= {c.lower(): (c,) for codes in MARKS.values() for c in codes if c not in ("TRY", "COP")}

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_SMALL.split())} | {"fourty": 40, "couple": 2}
_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 1000, "grand": 1000, "k": 1000, "千": 1000, "万": 10000}
_DIGIT = either(_SMALL.split()[1:10])
_TO_99 = rf"(?:(?:{either(_TENS.split())}|fourty)(?: {_DIGIT}\b)?|{either(_SMALL.split())})\b"
_TO_999 = (
    rf"(?:(?:(?:a couple(?: of)?|couple|a|{_TO_99}) )?hundred(?: (?:and )?{_TO_99})?|{_TO_99})"
)
_SPELLED = re.compile(
    rf"(?<!\d )\b(?:(?:a|{_TO_999}) (?:thousand|grand)(?: {_TO_999})?|{_TO_999})\b"
)

_MARK = either(MARKS)
_LEADING = either(m for m in MARKS if len(m) <= 3 or "$" in m)
_NUMBER = re.compile(
    rf"(?<![a-z\d])(?:(?P<lead>{_LEADING}) ?)?"
    r"(?P<whole>\d{1,3}(?:,\d\d(?=,\d{3}))?(?:[,.]\d{3}| 000){1,3}(?!\d)|\d{1,12}(?!\d))"
    r"(?:[.,](?P<cents>\d\d?)(?!\d))?"
    rf"(?: ?(?P<scale>{either(_SCALES)})(?![a-z]))?"
    rf"(?:(?: (?!{_LEADING} ?\d))?(?P<trail>{_MARK}(?: {_MARK})?)(?![a-z]))?"
)
_NAMED = re.compile(
    rf"(?:^|[,.] |\b(?:in|meant|it|its|thats|ok) )({_MARK})(?=$|[,.!?]| (?:then|please|not|\.))"
)

_HEDGE = r"(?:(?:about|around|roughly|nearly|almost|only|just|now|like|maybe|under|over) )*"
_TO = r" ?(?:-|to|or|and|/) ?"
_AGE_AFTER = re.compile(
    rf"(?:{_TO}\d+)?[ -]?(?:(?:years?|yrs?|(?P<months>months?|mos?|weeks?))[ -](?:old|of age)s?"
    r"|y/?o|y\.o|(?:st|nd|rd|th) birthday|jahren?|jährige\w*|ans|años|anos|anni|jaar|lat|år|лет"
    r"|года?)\b|[歳才岁살]"
)
_AGE_BEFORE = re.compile(
    rf"\b(?:aged?:?|ages|turn(?:s|ing|ed)?|(?:s?hes|whos|theyre|im)|in (?:his|her|their)"
    rf"(?: early| mid| late)?|(?<!\bit )(?<!that )(?:is|are|am|will be)) {_HEDGE}$"
)
_PERSON_BEFORE = re.compile(rf"\b{either(PEOPLE)}s?(?: [a-z]+(?=,| \())?(?:, ?| ?\(| - | )$")
_BUDGET_BEFORE = re.compile(
    r"\b(?:budgets?|limit|max|maximum|cap|price|range|spend|spending|pay|afford|cost|costing)"
    rf"(?: (?:is|of|to|at|would be|will be|should be|now))*[ :=~-]*{_HEDGE}$"
)
_MONEY_BEFORE = re.compile(
    r"(?:\b(?:under|below|than|(?:more|less) then|over|above|up to|at most|around|about"
    r"|approx\.?|approximately|roughly|between|within|exceed|make (?:it|that)"
    r"|(?:go|stretch|it|up|down) to|say|try|sub|maybe|perhaps|thinking(?: of)?|hoping for"
    r"|(?:i|we) (?:only )?(?:have|got)|ive got|can do) |[<≤~]=? ?)$"
)
_LIMIT_BEFORE = re.compile(
    r"\b(?:under|below|(?:less|more) than|at most|make (?:it|that)|(?:up|down|it) to|max|maximum"
    rf"|budget|limit)(?: is| of)?:? {_HEDGE}$"
)
_MONEY_AFTER = re.compile(
    r" ?(?:max|maximum|tops|budget|limit|at (?:the )?(?:very )?most"
    r"|or (?:less|under|below|so)|and under"
    r"|to spend|ish|each|apiece|per person|total"
    r"|(?:is|would be) (?:my|the|our) (?:budget|limit|max|most))\b"
)
_NO_LIMIT_BEFORE = re.compile(r"\b(?:not|instead of|rather than|spent|paid|lost|weighs) $")
_LEAST_BEFORE = re.compile(
    r"\b(?:at least|minimum(?: of)?|min|starting at"
    r"|(?:nothing|not|no|none|(?:dont|not) \w+ anything) (?:under|below|(?:less|cheaper) than)) $"
)
_LEAST_AFTER = re.compile(r" ?(?:\+|(?:or more|and up|minimum|at least)(?! ?[$€£\d]))")
_NO_LIMIT_AFTER = re.compile(r" (?:(?:is|was) (?:way |a bit )?too|(?:for )?(?:shipping|postage)\b)")
_FLOOR = re.compile(r"\b(?:over|above|more than) $")
_NEGATION = re.compile(r"\b(?:no|not|nothing|never|dont|cant|cannot|wont|without|shouldnt)\b")


def with_digits(text: str) -> str:
    """Tidy text with its numbers in digits: "a hundred and five" is "105"."""
    text = re.sub(r"\b(?:a )?(ten|five)n?e?r\b", r"\1 pounds", text)
    text = _SPELLED.sub(lambda m: m[0] if m[0] == "one" else str(_spelled(m[0])), text)
    return re.sub(r"\bone(?= (?:year|month|week|day|dollar|euro|pound))", "1", text)


def _spelled(phrase: str) -> int:
    total = group = 0
    for word in phrase.split():
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = (group or 1) * 1000, 0
        else:
            group += _VALUES.get(word, 0)
    return total + group


def numbers(text: str) -> list[Number]:
    """Every number of a text that is tidy and `with_digits`, but for those in dates."""
    text = DEADLINE.sub(lambda date: "|" * len(date[0]), text)
    found = list(_each(text))
    for i in range(len(found) - 1):
        low, high = found[i : i + 2]
        in_range = re.fullmatch(_TO, text[low.end : high.start]) and low.value < high.value
        if in_range and {low.role, high.role} in ({"money"}, {"money", "bare"}):
            shared = high.currencies or low.currencies
            found[i : i + 2] = [replace(n, role="money", currencies=shared) for n in (low, high)]
    if len([n for n in found if n.role == "age"]) > 1 and re.search(r", ?\d+\.?$", text):
        found[-1] = replace(found[-1], role="bare")  # "A 16 year old boy, 80".
    return found


def lowest_price(found: list[Number], text: str) -> Decimal | None:
    """The amount in "at least $20", or the start of "$20 to $50"."""
    for low, high in pairwise(found):
        joined = re.fullmatch(r" ?(?:-|to|and) ?", text[low.end : high.start])
        if joined and low.role == high.role == "money" and low.value < high.value:
            return low.value or None
    return next((number.value for number in found if number.role == "least"), None) or None


def is_limit(number: Number, text: str) -> bool:
    """Whether the words beside it call it a limit, as in "under 30" and "30 max"."""
    before = text[max(0, number.start - 40) : number.start]
    return bool(_LIMIT_BEFORE.search(before) or _MONEY_AFTER.match(text, number.end))


def currencies_named(text: str) -> tuple[str, ...]:
    """What the text's currency can mean: one named apart ("in euros"), or that of its last sum."""
    named = [MARKS[mark] for mark in _NAMED.findall(text)]
    sums = [n.currencies for n in numbers(text) if n.role == "money" and n.currencies]
    return (named or sums or [()])[-1]


def _each(text: str) -> Iterator[Number]:
    for match in _NUMBER.finditer(text):
        value = Decimal(re.sub(r"\D", "", match["whole"]) + "." + (match["cents"] or ""))
        if match["scale"]:
            value = Decimal(int(value * _SCALES[match["scale"]]))
        marks = re.findall(_MARK, f"{match['lead'] or ''} {match['trail'] or ''}")
        currencies = min((MARKS[mark] for mark in marks), key=len, default=())
        start, end = match.span()
        before, after = text[max(0, start - 60) : start], text[end : end + 40]
        role = _kind_of_money(before, after) if marks else _role(value, before, after)
        if value >= 10**10:  # A telephone or card number, perhaps.
            role = "other"
        if role == "age" and re.match(r"[ -]?(months?|mos?|weeks?)\b", after):
            value = value // (52 if "week" in after[:6] else 12)
        if age := _AGE_AFTER.match(after):
            end += age.end() if role == "age" and "birthday" not in age[0] else 0
        yield Number(value, role, currencies, start, end)


def _role(value: Decimal, before: str, after: str) -> Role:
    """What a number with no currency is. The surer cues come first."""
    if _MONEY_AFTER.match(after) or _BUDGET_BEFORE.search(before):
        return _kind_of_money(before, after)
    could_be_age = value < 115
    if could_be_age and (_AGE_AFTER.match(after) or _is_birthday(before, after)):
        return "age"
    if could_be_age and _AGE_BEFORE.search(before):
        return "age" if not _counts(after) or re.match(r"s\b| months", after) else "other"
    if re.match(r"[ -]?(years?|yrs?)\b", after):
        return "age" if could_be_age and _PERSON_BEFORE.search(before) else "other"
    if _counts(after) or re.search(r"(\b(in|since|size|number|grade|year|top|runs?)|#) ?$", before):
        return "other"
    if _MONEY_BEFORE.search(before) or _kind_of_money(before, after) in ("more", "less", "least"):
        return _kind_of_money(before, after)
    if could_be_age and _PERSON_BEFORE.search(before):
        return "age"
    return "other" if _NO_LIMIT_BEFORE.search(before) else "bare"


def _is_birthday(before: str, after: str) -> bool:
    """As in "for her 70th"."""
    return bool(re.match(r"(st|nd|rd|th)($|[,.:;!])", after) and re.search(r"(s|her) $", before))


def _counts(after: str) -> bool:
    following = re.match(r"[ -]?(?:more )?(of us|[a-z]+)|[%\":]", after)
    return bool(following and (not following[1] or among(following[1], _COUNTED)))


_COUNTED = words("units") | PEOPLE | (TOPICS - words("activities"))


def _kind_of_money(before: str, after: str) -> Role:
    clause = re.split(r"[,.;!?]", before)[-1]
    if _NO_LIMIT_BEFORE.search(before) or _NO_LIMIT_AFTER.match(after):
        return "other"
    above = _FLOOR.search(clause) and not _NEGATION.search(clause)
    if above or _LEAST_BEFORE.search(before) or _LEAST_AFTER.match(after):
        return "least"
    if re.match(r" (less|cheaper|lower)\b", after) or re.search(
        r"(lower|cut|reduce).* by $", clause
    ):
        return "less"
    if re.match(r" (more|extra|higher)\b(?! or)", after) or re.search(
        r"\b(add|another|extra|(raise|increase|up|bump)\b.* by) $", clause
    ):
        return "more"
    return "money"
