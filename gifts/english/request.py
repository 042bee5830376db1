"""Everything that one message says about a gift."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from .dates import DEADLINE
from .likes import Likes, likes
from .numbers import Number, currencies_named, numbers, with_digits
from .words import DATA, PEOPLE, TOPICS, among, either, entries, mentioned, tidy, words

_PERSON = re.compile(
    rf"\b(?P<lead>for (?:(?:my|our|an?|the|his|her) )?(?:\S+ ){{0,3}}?|from (?:\w+ )?)??"
    rf"(?:{either(PEOPLE)}s |(?:{either(DATA['ages'])}) )?(?P<who>{either(PEOPLE)})s?\b"
    r"(?! (?:and i|of(?! mine| ours)|day|shower)\b)"
)
_OCCASION = re.compile(rf"\b{either(words('occasions', 'seasons'))}s?\b")
_DUE_TODAY = re.compile(r"(?:^|[,.] ?|\b(?:by|for|is|its|it|due|needed|arrives?|delivered) )$")
_NOT_DELIVERY = {"interested", "interest", "made", "trip", "going", "travel", "travels", "been"}
_NOT_DELIVERY |= {"traveling", "travelling", "holiday", "vacation", "went", "born", "go", "goes"}


@dataclass(frozen=True)
class Reading:
    """The facts that the rules found in one message."""

    text: str  # Tidied.
    likes: Likes
    relationship: str | None
    age: int | None
    gender: str | None
    occasion: str | None
    needed_by: str | None  # In the message's words, since the day depends on when it is read.
    country: str | None
    budget: Number | None

    @property
    def names_currency(self) -> bool:
        return bool(currencies_named(self.text))

    def says(self, name: str) -> bool:
        """Whether the message holds a phrase from this word list."""
        return bool(mentioned(words(name), self.text))


def read(message: str, *, asked_budget: bool = False, asked_interests: bool = False) -> Reading:
    text = with_digits(tidy(message))
    found = numbers(text)
    budget, age = _budget(found, text, asked_budget), _age(found, text)
    relationship = _relationship(text)
    rest = _without(text, [n for n in found if n.role not in ("bare", "other") or n.currencies])
    rest = re.sub(r"\b\d+(st|nd|rd|th|s)?\b", "|", DEADLINE.sub("|", rest))
    country, rest = _country(rest)
    occasion, rest = _occasion(rest)
    return Reading(
        text,
        likes(rest, asked_interests),
        relationship,
        age,
        _gender(relationship, text),
        occasion,
        _deadline(text),
        country,
        budget,
    )


def _without(text: str, found: list[Number]) -> str:
    for number in reversed(found):
        text = text[: number.start] + "|".ljust(number.end - number.start) + text[number.end :]
    return text


def _deadline(text: str) -> str | None:
    """The first date, other than a birth or the "today" of a story: "I saw her today"."""
    for date in DEADLINE.finditer(text):
        before = text[max(0, date.start() - 30) : date.start()]
        story = date[0] in ("today", "tonight") and not _DUE_TODAY.search(before)
        if not story and not re.search(r"\bborn (on )?(the )?$", before):
            return date[0]
    return None


def _budget(found: list[Number], text: str, asked: bool) -> Number | None:
    """The last sum of money. A bare number will do where it can hardly be anything else."""
    money = [n for n in found if n.role in ("money", "more", "less")]
    bare = [n for n in found if n.role == "bare"]
    if not money and bare:
        last = bare[-1]
        alone = re.search(r"(^|[,.;-] ?)$", text[: last.start]) and len(text) - last.end < 2
        not_an_age = any(n.role == "age" for n in found) or last.value >= 115
        if asked or (alone and not_an_age) or re.search(r"\d ?(-|to) ?$", text[: last.start]):
            return last
    return money[-1] if money and money[-1].value else None


def _age(found: list[Number], text: str) -> int | None:
    ages = [n for n in found if n.role == "age"]
    theirs = [n for n in ages if not re.search(r"\b(im|i am) $", text[: n.start])]
    if theirs:
        return int(theirs[0].value)
    stage = mentioned(
        DATA["ages"], re.sub(r"baby shower|\b(has|had|having|with) (a|\d+) \w+", "", text)
    )
    return DATA["ages"][stage[0]] if stage else None


def _relationship(text: str) -> str | None:
    """The person after "for", or else the first who is not giving the gift."""
    people = [(match["lead"] or "", match["who"]) for match in _PERSON.finditer(text)]
    ranked = sorted(people, key=lambda p: (not p[0].startswith("for"), p[0].startswith("from")))
    day = re.search(r"\b(mother|father)s day", text)
    return ranked[0][1] if ranked else day[1] if day else None


def _gender(relationship: str | None, text: str) -> str | None:
    for gender in ("female", "male"):
        if relationship in words(gender):
            return gender
    pronouns = mentioned(["she", "shes", "her", "female", "he", "hes", "him", "his", "male"], text)
    if not pronouns:
        return None
    return "female" if pronouns[0] in ("she", "shes", "her", "female") else "male"


def _occasion(text: str) -> tuple[str | None, str]:
    """The occasion, and the text without it. "Loves Halloween" names an interest instead."""
    occasions = []

    def take(match: re.Match[str]) -> str:
        before = f" {text[max(0, match.start() - 30) : match.start()]}"
        liked = before.endswith(tuple(f" {cue} " for cue in words("likes")))
        after = re.findall(r"^ (\w+)", text[match.end() : match.end() + 30])
        describes = any(among(word, TOPICS | words("fans", "festive")) for word in after)
        if among(match[0], words("seasons")) and (describes or liked):
            return match[0]
        occasions.append(match[0])
        return "|"

    rest = _OCCASION.sub(take, text)
    return (occasions[0] if occasions else None), rest


def _country(text: str) -> tuple[str | None, str]:
    """Where the gift goes, and the text without it."""
    for start, place in _places(text):
        if code := _countries().get(place):
            return code, f"{text[:start]}|{text[start + len(place) :]}"
    return None, text


def country_named(name: str) -> str | None:
    """The ISO code for a country's English name, or for the code itself."""
    code = name.upper()
    return _countries().get(tidy(name)) or (code if code in _countries().values() else None)


def _places(text: str) -> Iterator[tuple[int, str]]:
    """The words after "in" or "to", and the clauses that could be a name alone."""
    for match in re.finditer(r"(?:\b(\w+) )?\b(?:in|to) (the )?(?=([^\W\d][\w ]{0,40}))", text):
        name = match[3].split()
        if match[1] not in _NOT_DELIVERY and (name[0] != "us" or match[2]):
            yield from ((match.end(), " ".join(name[:length])) for length in (4, 3, 2, 1))
    for match in re.finditer(r"(?:^|[,.] ?)([a-z]+(?: [a-z]+)?)(?=[,.]|$)", text):
        yield match.start(1), match[1]


@cache
def _countries() -> dict[str, str]:
    """ISO codes, by tidy English name."""
    from babel import Locale

    names = {tidy(name): code for code, name in Locale("en").territories.items() if code.isalpha()}
    for ambiguous in ("georgia", "jersey", "jordan", "chad"):  # A state, a shirt, two people.
        del names[ambiguous]
    return names | {
        name: code for code, text in DATA["countries"].items() for name in entries(text)
    }
