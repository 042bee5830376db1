"""From an interest, in a person's words, to the kinds of product that would suit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from .words import data, listed, phrases, plain

Phrases = frozenset[str]
SECOND = "second "  # Opens a thing to avoid that rules out only the thing itself.
_LONGEST_PHRASE = 4
_MOST_WORDS = 12  # In one interest.
_MOST_WANTS = 12  # Interests, and again terms, in one search.


@dataclass(frozen=True)
class Topic:
    """An entry of interests.toml or things.toml, which say what the fields mean."""

    themes: Phrases = frozenset()  # An interest's names. A thing has none.
    names: Phrases = frozenset()
    hints: Phrases = frozenset()  # Its names and aka.
    kinds: Phrases = frozenset()
    also: Phrases = frozenset()
    named: Phrases = frozenset()
    unless: Phrases = frozenset()
    ingredient: bool = False
    exact: bool = False
    known: bool = True
    edible: bool = False

    @property
    def pet(self) -> bool:
        return not self.hints.isdisjoint(listed("pets"))


@dataclass(frozen=True)
class Want:
    """One interest: in "silver necklace" the topic is necklace, and silver is a detail."""

    label: str
    topic: Topic
    details: tuple[Topic, ...] = ()
    suggested: bool = False  # By a model, not the user.


def wants(interests: Sequence[str], terms: Sequence[str] = ()) -> list[Want]:
    found: dict[tuple[Topic, tuple[Topic, ...]], Want] = {}
    for said, suggested in ((interests, False), (terms, bool(interests))):
        for label in [part for phrase in said for part in separate(phrase)][:_MOST_WANTS]:
            if parts := understand(label):
                want = Want(label, parts[0], parts[1:], suggested)
                found.setdefault((want.topic, want.details), want)
    return list(found.values())


def separate(phrase: str) -> list[str]:
    """Split "tea and hiking" into two interests. A known phrase, "arts and crafts", stays whole."""
    if plain(phrase) in _keys():
        return [phrase.strip()]
    return [part.strip() for part in re.split(r"[,;/]|\s(?:and|or)\s", phrase, flags=re.I)]


@lru_cache(maxsize=1024)
def understand(phrase: str) -> tuple[Topic, ...]:
    """The topics in a phrase, the main one first."""
    words = plain(phrase).split()[:_MOST_WORDS]
    parts = [plain(phrase)] if plain(phrase) in _keys() else list(_parts(words))
    if not parts:
        return ()
    topics = [topic(part) for part in parts]
    # If the last word is unknown, take the whole phrase as a name, like "game of thrones",
    # unless it starts with a known activity (an "-ing" word) or a holiday.
    leads = parts[0].endswith("ing") or parts[0] in listed("holidays")
    if not topics[-1].known and not (topics[0].known and leads):
        whole = words[words.index(parts[0].split()[0]) :]
        return (_literal(" ".join(whole), " ".join(parts)),)
    main = _main(topics, words)
    return (main, *(found for found in topics if found is not main))


def is_familiar(phrase: str) -> bool:
    """Whether the phrase's main topic is an interest or a product that search knows."""
    return any(main.known for main in understand(phrase)[:1])


def has_accessories(phrase: str) -> bool:
    """Whether other products go with it, as a strap does with a guitar."""
    return any(main.known and (main.themes or main.also) for main in understand(phrase)[:1])


def covers(interest: str, phrase: str) -> bool:
    """Whether a search for the interest brings up this other kind, as camping does a tent."""
    names, topics = {plain(phrase), plain(phrase).rpartition(" ")[2]}, understand(interest)[:1]
    kinds = {kind for t in topics for kind in (t.kinds | t.also | t.named) - t.names}
    return interest != phrase and not names.isdisjoint(kinds)


def pastimes_of(phrase: str) -> list[str]:
    """The narrowest interests that a product is surely for: fishing for waders."""
    interests = (key for key, entry in _entries().items() if not entry["thing"])
    kinds = {plain(phrase)} | broader(plain(phrase))
    return [key for key in interests if kinds & _field(key, "kinds")]


def not_again(owned: Sequence[str], interests: Sequence[str]) -> list[str]:
    """What to avoid, given what is owned.

    A guitarist who has a guitar avoids a "second guitar", which leaves straps and picks in.
    A reader who has books is glad of more.
    """
    liked = {topic for phrase in interests for topic in understand(phrase)[:1]}
    avoid = []
    for phrase in owned:
        main = next(iter(understand(phrase)), Topic())
        if main not in liked or len(understand(phrase)) > 1:
            avoid.append(phrase)
        elif not main.exact:
            avoid.append(f"{SECOND}{phrase}" if has_accessories(phrase) else phrase)
    return avoid


def _main(topics: list[Topic], words: list[str]) -> Topic:
    """The main topic: boots in "boots for hiking", but hiking in "hiking boots".

    In "reading glasses" it is glasses, which the entry for reading lists under `unless`.
    """
    if "for" in words[1:] and topics[0].known and not topics[-1].pet:
        return topics[0]
    interests = [t for t in topics if t.known and t.themes and t.unless.isdisjoint(words)]
    # Prefer a topic's own name to a synonym (`aka`): "film photography" is photography.
    return min(interests, key=lambda found: found.names.isdisjoint(words), default=topics[-1])


@lru_cache(maxsize=1024)
def topic(phrase: str) -> Topic:
    if phrase in _keys():
        return _expand(_keys()[phrase])
    if phrase in nouns():
        one = frozenset([phrase])
        return Topic(names=one, hints=one, kinds=one, named=broader(phrase))
    return _literal(phrase)


@cache
def nouns() -> Phrases:
    """Every kind of product that is known by name."""
    kinds = set(listed("nouns"))
    for key, entry in _entries().items():
        kinds |= _field(key, "kinds") | _field(key, "also") | _field(key, "named")
        if entry["thing"]:
            kinds |= _names(key)
    return frozenset(kinds - {key for key, entry in _entries().items() if not entry["thing"]})


@cache
def themes() -> Phrases:
    """The names of every known interest."""
    return frozenset().union(*(_names(k) for k, entry in _entries().items() if not entry["thing"]))


@cache
def vocabulary() -> Phrases:
    """What names an interest or a product even with no context. One word of an aka may not."""
    kinds = (_field(key, name) for key in _entries() for name in ("names", "kinds", "also"))
    return frozenset(_entries()).union(*kinds, (key for key in _keys() if " " in key))


def _literal(*names: str) -> Topic:
    said = frozenset(names)
    return Topic(themes=said, names=said, hints=said, known=False)


def _parts(words: list[str]) -> Iterator[str]:
    """The longest known phrases, and the other words that matter, in order."""
    while words:
        starts = (" ".join(words[:size]) for size in range(_LONGEST_PHRASE, 1, -1))
        part = next((start for start in starts if _is_one_idea(start)), words[0])
        words = words[part.count(" ") + 1 :]
        if part not in listed("filler"):
            yield part


def _is_one_idea(phrase: str) -> bool:
    """Whether a phrase must stay whole: "sleeping bag" must, but "red wine" is just wine."""
    return phrase in _keys() or (phrase in nouns() and phrase.split()[-1] not in broader(phrase))


@cache
def _expand(key: str) -> Topic:
    entry, names = _entries()[key], _names(key)
    kinds, also, named = (_widen(_field(key, name)) for name in ("kinds", "also", "named"))
    hints, unless = names | _field(key, "aka"), _field(key, "unless")
    if entry["thing"]:
        flags = entry.get("ingredient", False), entry.get("exact", False)
        named |= broader(key)
        return Topic(frozenset(), names, hints, kinds | names, also, named, unless, *flags)
    # An interest takes in all that suits a narrower one.
    for inner in map(_expand, _field(key, "kinds") & _entries().keys()):
        if inner.themes:
            names, hints = names | inner.names, hints | inner.hints
            also, named = also | inner.also, named | inner.named
    return Topic(names, names, hints, kinds, also, named, unless, edible="edible" in entry)


def broader(kind: str) -> Phrases:
    """The more general kinds that a kind belongs to, such as chair for armchair."""
    things = (key for key, entry in _entries().items() if entry["thing"])
    return frozenset(key for key in things if kind in _field(key, "kinds"))


def _widen(kinds: Phrases) -> Phrases:
    """The kinds, and the narrower kinds of those that have entries."""
    known = kinds & _entries().keys()
    return kinds.union(*(_names(key) | _widen(_field(key, "kinds")) for key in known))


def _names(key: str) -> Phrases:
    return _field(key, "names") | {key}


@cache
def _field(key: str, name: str) -> Phrases:
    return phrases(_entries()[key].get(name, ""))


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return {
        plain(key): {**entry, "thing": file == "things"}
        for file in ("interests", "things")
        for key, entry in data(file).items()
    }


@cache
def _keys() -> dict[str, str]:
    """Map each phrase to its entry. On a clash an entry's key wins, then `names`, then `aka`."""
    others = {
        phrase: key
        for name in ("aka", "names")
        for key in _entries()
        for phrase in _field(key, name)
    }
    return others | {key: key for key in _entries()}
