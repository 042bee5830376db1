"""A message as words and cues, and what each word is known to name."""

import re
from functools import cache

from ..search.knowledge import nouns, understand, vocabulary
from ..search.words import plain
from .words import DATA, PEOPLE, TOPICS, among, words

Token = tuple[str, str]  # Its text, and its kind: "word", or the name of a list in words.toml.

FOND, AGAINST = ("likes", "wants"), ("dislikes", "negations", "not")
OWNS = ("owns", "surely_owns")
_KINDS = ("filler", "gifts", "stops", "fans", "wants", "likes", "dislikes", "negations", *OWNS)
KIND = {entry: kind for kind in (*_KINDS, "retractions", "verdicts") for entry in words(kind)}
KIND |= dict.fromkeys([*DATA["meanings"], *(t for t in TOPICS if " " in t)], "word")
KIND |= dict.fromkeys(DATA["abstains"], "abstains") | dict.fromkeys(".!?;|#\n()", "stops")
KIND |= {",": "comma", "/": "filler", ":": "filler", "+": "filler", "not": "not"}


def tokens_of(text: str) -> list[Token]:
    """The words and marks of tidy text. The words of a known phrase are one token."""
    parts, tokens, at = re.findall(r"\w+|[.!?;|#\n(),/:+]", text), list[Token](), 0
    while at < len(parts):
        phrases = (" ".join(parts[at : at + length]) for length in (4, 3, 2))
        token = next((p for p in phrases if p in KIND or _is_known(p)), parts[at])
        before = tokens[-1][0] if tokens else ""
        at += token.count(" ") + 1
        tokens.append((token, _kind(token, before, "".join(parts[at : at + 1]))))
    return [*tokens, (".", "stops")]


def _kind(token: str, before: str, after: str) -> str:
    if token in ("have", "own") and before in ("to", "should", "could", "must"):
        return "wants"
    if token in ("has", "have") and after == "to":  # "It has to be a hoodie".
        return "filler"
    if KIND.get(token) == "fans" and after in ("her", "him", "them"):  # "Clowns freak her out".
        return "filler"
    if kind := KIND.get(token):
        return kind
    for_children = among(token, frozenset(DATA["ages"])) and is_product(after)  # "Baby books".
    return "filler" if among(token, PEOPLE) and not for_children else "word"


def is_thing(phrase: str) -> bool:
    return any(main.known and not main.themes for main in understand(phrase)[:1])


def is_pastime(phrase: str) -> bool:
    known = any(main.known and main.themes and not main.pet for main in understand(phrase)[:1])
    return known or phrase in words("instruments")


def is_product(word: str) -> bool:
    """Whether one can own it, as a tent or a kayak, but not a dog, a garden or a sweet tooth."""
    if word in DATA["meanings"] or any(topic.pet for topic in understand(word)):
        return False
    pastime = any(topic.themes and topic.known for topic in understand(word))
    return (plain(word) in nouns() and not pastime) or bool(among(word, words("equipment")))


def topic_of(word: str) -> str | None:
    """The interest that a word is known to name: "gardener" and "gardens" name gardening."""
    if word in DATA["meanings"]:
        return str(DATA["meanings"][word])
    if among(word, TOPICS):
        return word
    return _activities().get(_stem(word)) or (word if _is_known(word) else None)


def _is_known(phrase: str) -> bool:
    """Whether search knows it, and it is not as likely to be ordinary talk."""
    worded = phrase.replace(" ", "").isalnum()
    return worded and plain(phrase) in vocabulary() and phrase not in words("everyday")


def _stem(word: str) -> str:
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(ing|ers?|es|s|e)$", "", word))


@cache
def _activities() -> dict[str, str]:
    return {_stem(activity): activity for activity in sorted(words("activities"))}
