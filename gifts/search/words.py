"""Text as plain words, so that "Chef's Knives" and "chef knife" compare equal.

Matching folds plurals only. A full stemmer makes "fishing" a fish and "bowling" a bowl, so `stems`
is kept for where matching too much is the safer mistake.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import Stemmer  # type: ignore[import-not-found]

_WORD = re.compile(r"[^\W_]+")
_MARKS = re.compile(r"['’]s\b|['’\u0300-\u036f]")
_ABSENT = re.compile(r"\b\w+-free\b|\b(?:alcohol|nut|gluten|dairy|fragrance) free\b")
_IRREGULAR = {
    **{word: word for word in ("glasses", "shorts", "christmas", "xmas", "lens", "canvas")},
    **{word: word for word in ("atlas", "news", "blues", "series")},
    **{word + "s": word for word in ("movie", "cookie", "hoodie", "beanie", "brownie", "foodie")},
    **{word + "s": word for word in ("plushie", "smoothie", "veggie", "zombie", "ski")},
    "knives": "knife",
    "scarves": "scarf",
    "shelves": "shelf",
    "leaves": "leaf",
    "wolves": "wolf",
    "lenses": "lens",
    "cacti": "cactus",
    "children": "child",
    "childrens": "child",
}


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """Text as lower-case singular words, without accents, idioms or the "nut" in "nut-free"."""
    text = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    if "free" in text:
        text = _ABSENT.sub("", text)
    words = list(map(_singular, _WORD.findall(text)))
    text = f" {' '.join(words)} "
    for word in sorted(_idioms().keys() & words):
        for idiom, meaning in _idioms()[word]:
            text = text.replace(f" {idiom} ", f" {meaning} ")
    return text.strip()


def phrases(listed: str) -> frozenset[str]:
    """The phrases in a data file's comma-separated list."""
    return frozenset(filter(None, map(plain, listed.split(","))))


@cache
def listed(name: str) -> frozenset[str]:
    return phrases(data("words")[name])


def stems(text: str) -> str:
    """As SQLite's porter tokenizer has them."""
    return " ".join(map(_stem, text.split()))


def holds(text: str, wanted: Iterable[str]) -> bool:
    """Whether plain text holds any of the phrases, as whole words."""
    text = f" {text} "
    return any(f" {phrase} " in text for phrase in wanted if phrase in text)


@lru_cache(maxsize=50_000)
def _singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "ches", "shes", "oxes", "atoes")) else word[:-1]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("porter", 0).stemWord(word))  # One must not be shared by threads.


@cache
def _idioms() -> dict[str, list[tuple[str, str]]]:
    """By their first word."""
    found: dict[str, list[tuple[str, str]]] = {}
    for idiom, meaning in data("words")["idioms"].items():
        found.setdefault(idiom.split()[0], []).append((idiom, meaning))
    return found
