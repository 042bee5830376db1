"""Which cards a message points at: "the second", "option 3", "the hammock", "the $15 one"."""

import re
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches

from ..search.knowledge import themes, understand
from ..search.listing import noun_of
from ..search.words import plain
from ..state import Seen
from .dates import DEADLINE
from .numbers import is_limit, numbers
from .words import PEOPLE, among, either, words

# A reference is replaced by a mark that holds the card's place in the list: "@2" is the third.
MARK = re.compile(r"@(\d+)")
NO_SUCH_CARD = "@999"

_CARD = r"(?:one|card|option|gift|idea|item|suggestion|pick|choice|thing|product)"
_PLACES = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "sixth": 6, "top": 1}
_PLACES |= {"1st": 1, "2nd": 2, "3rd": 3, "4th": 4, "5th": 5, "6th": 6}
_RANKS = [*_PLACES, "last", "middle", "cheapest", "dearest", "priciest", "most expensive"]
_ORDINAL = re.compile(
    rf"\b(?P<lead>(?:the|that|at|his|her|their|my|our|a) )?(?P<rank>{either(_RANKS)})\b"
    rf"(?: (?P<count>[2-5])\b)?(?P<noun> {_CARD}s?\b)?"
)
_NUMBERED = re.compile(rf"(?:\b(?:{_CARD}(?<!one) (?:number |#)?|number |no\. ?)|#)(\d+|one)\b")
_BY_PRICE = re.compile(
    r"\b(?:the|that) (?:[$€£]|(?=\d+\.\d\d ))(\d{1,9}(?:\.\d\d)?) (?!budget|limit|mark|range)[a-z]+"
)
_POINTED = re.compile(r"\b(?:the|that|this|those|these) ")
_NOT_A_CARD = words("units", "occasions") | PEOPLE | {"year", "floor", "hand", "grade", "place"}


def marked(text: str, last: Sequence[Seen], cards: Sequence[Seen]) -> str:
    """Tidy text with a mark for each reference. `cards` begins with `last`, which are numbered."""
    text = text.replace("@", " ")
    if not last:  # "I like 2" then names no card, but neither is it a budget.
        return _bare_numbers(_NUMBERED.sub(lambda match: _numbered(match, last), text), last)
    text = DEADLINE.sub(lambda date: date[0].replace(" ", "_"), text)  # "By the 2nd" is no card.
    text = _BY_PRICE.sub(lambda match: _by_price(match, last), text)
    text = _NUMBERED.sub(lambda match: _numbered(match, last), text)
    text = _ORDINAL.sub(lambda match: _ordinal(match, last), text)
    return _bare_numbers(_by_title(text, len(last), cards), last).replace("_", " ")


def _mark(number: int, last: Sequence[Seen]) -> str:
    return f"@{number - 1}" if 1 <= number <= len(last) else NO_SUCH_CARD


def _numbered(match: re.Match[str], last: Sequence[Seen]) -> str:
    number = 1 if match[1] == "one" else int(match[1][:9])
    return _mark(number, last) if number < 10 or not match[0].startswith("gift") else match[0]


def _by_price(match: re.Match[str], last: Sequence[Seen]) -> str:
    gaps = [abs(card.price - Decimal(match[1])) for card in last]
    return f"@{gaps.index(min(gaps))}" if min(gaps) < 1 else NO_SUCH_CARD


def _ordinal(match: re.Match[str], last: Sequence[Seen]) -> str:
    following = re.match(r" ([a-z]+)", match.string[match.end() :])
    pointed = match["lead"] in ("the ", "that ")
    if match["lead"] and not pointed:  # "At first", "her 5th".
        return match[0]
    if following and not match["noun"]:
        goes_on = following[1] in words("glue") or pointed
        if not goes_on or among(following[1], _NOT_A_CARD):  # "Last year", "the first time".
            return match[0]
    by_price = sorted(range(1, len(last) + 1), key=lambda number: last[number - 1].price)
    order = {
        "last": list(range(len(last), 0, -1)),
        "middle": [len(last) // 2 + 1],
        "cheapest": by_price,
    }.get(match["rank"], by_price[::-1])
    if place := _PLACES.get(match["rank"]):
        order = list(range(place, place + 5))
    return " ".join(_mark(number, last) for number in order[: int(match["count"] or 1)])


def _by_title(text: str, recent: int, cards: Sequence[Seen]) -> str:
    """Mark "the" with words of a title after it, and whole titles. The last cards come first."""
    for at, card in enumerate(cards):
        if len(title := re.findall(r"\w+", card.title.lower().replace("'", ""))) > 1:
            text = re.sub(r"\b(?:the )?" + r"\W+".join(title) + r"\b", f"@{at}", text)
    titles = [_names(card.title) for card in cards]
    for pointer in reversed(list(_POINTED.finditer(text))):
        rest = text[pointer.end() :]
        said = list(re.finditer(r"\w+", re.split(r"[^\w ]", rest)[0]))[:5]
        lengths = [_naming([plain(word[0]) for word in said], title) for title in titles]
        pool = lengths[:recent] if any(lengths[:recent]) else lengths
        if longest := max(pool):
            marks = " ".join(f"@{at}" for at, length in enumerate(pool) if length == longest)
            rest = re.sub(r"^ ones?\b", "", rest[said[longest - 1].end() :])
            text = f"{text[: pointer.start()]}{marks}{rest}"
    return text


def _names(title: str) -> set[str]:
    """The words that can name a card: its title's, and synonyms such as "cup" for a mug."""
    things = [topic for topic in understand(noun_of(title)) if not topic.themes]
    return {*plain(title).split(), *(name for thing in things for name in thing.names)}


def _naming(said: list[str], title: set[str]) -> int:
    """How many of the opening words name this title. "The camping trip" names no camping mug."""
    length = next((n for n, word in enumerate(said) if not _is_in(word, title)), len(said))
    while length and said[length - 1] in words("glue", "stops"):
        length -= 1
    telling = [word for word in said[:length] if word not in themes() | words("filler")]
    return length if telling or (length and said[length : length + 1] == ["one"]) else 0


def _is_in(word: str, title: set[str]) -> bool:
    """A long word may be a letter off: "the pasport wallet"."""
    return word in title or (len(word) > 5 and bool(get_close_matches(word, title, cutoff=0.9)))


def _bare_numbers(text: str, last: Sequence[Seen]) -> str:
    """A small number that counts nothing is a card's: "I like 2", "1 and 3"."""
    for number in reversed(numbers(text)):
        before, after = text[: number.start], re.match(r" ([a-z]+)", text[number.end :])
        # "Between 1 and 2" and "what about 3" are no budgets, though "under 5" is one.
        hedged = number.role == "money" and number.value <= len(last) and not is_limit(number, text)
        role = "bare" if hedged or re.fullmatch(r"(is|are|maybe|try|not) ", before) else number.role
        goes_on = words("glue", "stops") - {"of"}  # "2 of the mugs" is a count.
        alone = not after or after[1] in goes_on or before in ("is ", "does ")
        small = number.value < 10 or re.search(r"\b(like|love|take|pick) $", before)
        whole = number.value % 1 == 0 and not number.currencies and not before.endswith("@")
        if role == "bare" and whole and small and alone:
            text = f"{before}{_mark(int(number.value), last)}{text[number.end :]}"
    return text
