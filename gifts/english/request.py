"""Everything that one message says about a gift."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from ..search.knowledge import is_familiar, nouns, themes, understand
from ..search.words import listed, plain
from .dates import DEADLINE
from .likes import Likes, likes
from .numbers import Number, currencies_named, lowest_price, numbers, with_digits
from .tokens import is_thing
from .words import (
    DATA,
    PEOPLE,
    TOPICS,
    among,
    boldly_respelled,
    either,
    entries,
    mentioned,
    tidy,
    words,
)

_PERSON = re.compile(
    rf"\b(?P<lead>for (?:(?:my|our|an?|the|his|her) )?(?:\S+ ){{0,3}}?|from (?:\w+ )?)??"
    rf"(?:{either(PEOPLE)}s |(?:{either(DATA['ages'])}) )?(?P<who>{either(PEOPLE)})s?\b"
    r"(?! (?:and i|of(?! mine| ours)|day|shower)\b)"
)
REPORTS = r"(\w+ )?(says?|said|thinks?|told|tells|reckons|suggest\w+|mention\w+|got|gave|bought)\b"
# What follows a person who speaks of another, or gives to them: "mom got him".
_OF_ANOTHER = re.compile(
    rf" (?:{REPORTS}|wants? to (?:get|give|buy))(?: me| that)? (?:(?P<clearly>him"
    rf"|(?:her|them) (?:an?|the|some|one)|(?:his|her|their) {either(PEOPLE)})|s?hes?|her)\b"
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
    lowest_price: Decimal | None
    colour: str | None

    @property
    def names_currency(self) -> bool:
        return bool(currencies_named(self.text))

    def says(self, name: str) -> bool:
        """Whether the message holds a phrase from this word list."""
        return bool(mentioned(words(name), self.text))


def read(message: str, *, asked_budget: bool = False, asked_interests: bool = False) -> Reading:
    text = with_digits(tidy(_absences_spelled_out(message)))
    found = numbers(text)
    of_recipient = _PERSON.sub(_unless_bystander, text)
    relationship = _relationship(of_recipient)
    budget, age = _budget(found, text, asked_budget), _age(found, of_recipient, relationship)
    rest = _without(text, [n for n in found if n.role not in ("bare", "other") or n.currencies])
    rest = re.sub(r"\b\d+(?= [a-z])", "#", DEADLINE.sub("|", rest))  # A count: "has 3 tents".
    rest = re.sub(r"\b\d+(st|nd|rd|th|s)?\b", "|", rest)
    country, rest = _country(rest)
    occasion, rest = _occasion(rest)
    liking = likes(rest, asked_interests)
    if not any(map(is_familiar, [*liking.liked, *liking.disliked, *liking.owned])):
        # Only a last resort, and only in a short message, since it may alter a real word.
        liking = likes(boldly_respelled(rest), asked_interests) if len(rest) < 100 else liking
    return Reading(
        text,
        liking,
        relationship,
        age,
        _gender(relationship, text),
        occasion,
        _deadline(text),
        country,
        budget,
        lowest_price(found, text),
        _colour(text, liking),
    )


def _absences_spelled_out(message: str) -> str:
    """Rewrite "a non-leather belt" or "a leather-free belt" as "a belt. no leather"."""
    for match in re.finditer(r"(?i)\bnon-(\w+)|\b(\w+)-free\b", message):
        if is_thing(absent := match[1] or match[2]):
            message = f"{message.replace(match[0], '')}. no {absent}"
    return message


def _colour(text: str, liking: Likes) -> str | None:
    """A colour that is wished for. "Green tea" and "red wine" name none."""
    for colour in mentioned(listed("colours") - {"dark"}, plain(text)):
        unwanted = [*liking.disliked, *liking.retracted, *liking.owned]
        if liking.doubts.get(colour) or mentioned([colour], " ".join(unwanted)):
            continue
        beside = re.findall(rf"\b{colour}(?: \w+)?", plain(text))
        if any(phrase in nouns() | themes() or phrase in DATA["meanings"] for phrase in beside):
            continue
        described = any(_is_coloured(phrase, colour) for phrase in (*liking.liked, *beside))
        cued = (
            rf"(^|[,.] |\b(in|colou?r( is)?|something|anything|be|ideally|preferably) ){colour}\b"
        )
        if colour in liking.liked or described or re.search(rf"{cued}(?! [a-z]+ing\b)", text):
            return colour
    return None


def _is_coloured(phrase: str, colour: str) -> bool:
    first, _, rest = phrase.partition(" ")
    food = any(topic.ingredient or topic.names & {"coffee", "tea"} for topic in understand(rest))
    return first == colour and (rest == "one" or is_familiar(rest)) and not food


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


def _age(found: list[Number], text: str, relationship: str | None) -> int | None:
    ages = [n for n in found if n.role == "age"]
    others = r"\b(im|i am|(has|have|with) an?) $"  # The shopper's own, or a child's that they have.
    theirs = [n for n in ages if not re.search(others, text[max(0, n.start - 20) : n.start])]
    if theirs:
        return int(theirs[0].value)
    text = re.sub(r"baby shower|\b(has|had|having|with|expecting) (a|her|his|\d+) \w+", "", text)
    for stage in mentioned(DATA["ages"], text):
        # It must describe the recipient: "my teenage son", but not "my wife, who teaches children".
        describes = rf"\b{stage} {relationship}|\b(is|s?hes) (\w+ )?an? (\w+ )?{stage}\b"
        if relationship in (None, stage) or re.search(describes, text):
            return int(DATA["ages"][stage])
    return None


def _unless_bystander(person: re.Match[str]) -> str:
    """Blank out a person who only gives or tells, as in "my wife says he likes golf"."""
    other = _OF_ANOTHER.match(person.string, person.end())
    if not other or (person["lead"] or "").startswith("for") or _OCCASION.search(other[0]):
        return person[0]
    genders = {_gender(person["who"], ""), _gender(None, other[0])}
    return " " * len(person[0]) if other["clearly"] or genders == {"female", "male"} else person[0]


def _relationship(text: str) -> str | None:
    """The person after "for", or else the first who is not giving the gift."""
    text = re.sub(r"\bwith (?:his|her|their) \w+", "", text)  # "She bakes with her toddler".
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
