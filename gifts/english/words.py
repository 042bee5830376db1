"""The word lists, and text made regular enough to look words up in them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

DATA: dict[str, Any] = tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))


def entries(text: str) -> list[str]:
    return [entry.replace("_", " ") for entry in text.split()]


@cache
def words(*lists: str) -> frozenset[str]:
    return frozenset(entry for name in lists for entry in entries(DATA[name]))


def either(phrases: Iterable[str]) -> str:
    """A pattern for any of the phrases, the longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(phrases, key=lambda p: (-len(p), p))))})"


def mentioned(phrases: Iterable[str], text: str) -> list[str]:
    """The phrases that tidy text holds as whole words, in its order."""
    spaced = " " + re.sub(r"\W+", " ", text) + " "
    found = [(spaced.find(f" {phrase} "), -len(phrase), phrase) for phrase in phrases]
    return [phrase for at, _, phrase in sorted(found) if at >= 0]


def among(word: str, known: frozenset[str]) -> str | None:
    """The entry that is this word or its singular."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return next((form for form in forms if form in known), None)


LONGEST = 4000  # Characters that are read of one message.
PEOPLE = words("female", "male", "anyone")
TOPICS = words("activities", "topics", "instruments")
# These cues of a dislike also occur in wishes: "she has no tent yet", "lost without his camera".
WEAK_CUES = {"no", "nothing", "without", "enough", "except", "neither", "nor", "besides"}


def tidy(text: str) -> str:
    """Lower case, with no apostrophes, hyphens between words, slang or slips of the finger."""
    text = re.sub(r"(?<=\d)[\u00a0\u202f'’](?=\d{3})", "", text)
    text = unicodedata.normalize("NFKC", re.sub("['’‘`´]", "", text)).lower()
    text = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", re.sub("[–—]", "-", text))
    text = re.sub(r"\bw/(o\b)?", lambda m: "without" if m[1] else "with ", text)
    text = re.sub(r"[^\S\n]+", " ", text.replace("&", " and ").replace("b day", "birthday"))
    return re.sub(r"[^\W\d_]+", lambda word: _respell(word[0]), text).strip()


def _respell(word: str) -> str:
    """Mend a letter that was dropped, doubled or swapped. Any other change may be a real word."""
    if word in DATA["spellings"]:
        return str(DATA["spellings"][word])
    if not 5 <= len(word) <= 20 or among(word, _known()):
        return word
    return _slips().get(word, word)


def boldly_respelled(text: str) -> str:
    """Tidy text with each unknown word replaced by a known one that sounds like it, if any does."""
    return re.sub(r"[a-z]{4,20}", lambda word: _sounding_like(word[0]), text)


def _sounding_like(word: str) -> str:
    if among(word, _known()):
        return word
    alike = _by_sound().get(_sound(word), [])
    # Short words that differ in a vowel are often both real, as "boats" and "boots" are.
    alike = [each for each in alike if len(word) > 5 or {*each} == {*word}]
    return next(iter(get_close_matches(word, alike, 1, 0.75)), word)


def _sound(word: str) -> str:
    """The first letter and the consonants, each once."""
    return word[0] + "".join(sorted({*re.sub("c(?=[eiy])", "s", word[1:])} - {*"aeiouy"}))


@cache
def _by_sound() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word in sorted(TOPICS | words("gifts") | {f"{topic}s" for topic in TOPICS}):
        found.setdefault(_sound(word), []).append(word)
    return found


@cache
def _known() -> frozenset[str]:
    lists = [name for name, value in DATA.items() if isinstance(value, str)]
    return frozenset(" ".join([*words(*lists), *DATA["meanings"]]).split())


@cache
def _slips() -> dict[str, str]:
    plurals = {
        topic + "s" for topic in TOPICS - words("activities") if not topic.endswith(("s", "y"))
    }
    common = words("likes", "occasions", "seasons") | {"budget", "dollars", "tomorrow", "cheaper"}
    common |= {word for word in DATA["meanings"] if len(word) > 8}
    slips = {}
    for word in sorted(w for w in TOPICS | PEOPLE | plurals | common if " " not in w):
        if word.endswith("ing") and len(word) > 5:
            slips[word[:-1]] = word
        for i in range(1, len(word)):
            head, letter, tail = word[:i], word[i], word[i + 1 :]
            slips[head + letter * 2 + tail] = word
            if len(word) > 5 and tail:
                slips[head + tail[0] + letter + tail[1:]] = word
            if (len(word) > 6 and tail) or (len(word) > 5 and head.endswith(letter)):
                slips[head + tail] = word
    return slips
