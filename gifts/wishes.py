"""Interests and dislikes, from what the model reported and what the English rules read.

The model is the better reader of interests. A dislike counts if either of them found it, since
offering an unwanted gift is worse than missing a good one.
"""

from collections.abc import Sequence

from .english.draft import Draft
from .english.words import DATA, PEOPLE, WEAK_CUES, among, mentioned, tidy, words
from .search.knowledge import is_familiar, not_again, understand
from .search.listing import noun_of
from .search.words import holds, plain

MOST = 20  # Phrases in each list.


def wishes(
    interests: Sequence[str], avoid: Sequence[str], draft: Draft, said: str
) -> tuple[list[str], list[str]]:
    """The new interests and things to avoid. `draft` is the rules' reading of `said`."""
    old, read = draft.saved.get("interests", []), draft.facts["interests"]
    liked = [p for p in _distinct(interests) if p in read or not _vague(p, draft)]
    if draft.new_person:  # A model keeps the interests of the person before.
        liked = [p for p in liked if p not in old or named_in(said, [p])]
    reported = [p for p in _distinct(avoid) if not _vague(p, draft)]
    avoided = _avoided(reported, _without(liked, old), draft, said)

    # The rules' interests stand in if the model's are all ruled out, or if it has missed an answer.
    if not liked and (old or not draft.saved) and not draft.new_person:
        read = [p for p in read if p in old or p in DATA["events"].values()]
    elif not liked:
        read = [p for p in read if is_familiar(p)]
    return (_without(liked, avoided) or _without(read, avoided))[:MOST], avoided[-MOST:]


def _avoided(reported: list[str], newly_liked: list[str], draft: Draft, said: str) -> list[str]:
    heard = [phrase for phrase in _distinct(draft.disliked) if is_familiar(phrase)]
    if not mentioned(words("dislikes", "surely_owns") - WEAK_CUES, tidy(said)):
        wished = _without(newly_liked, draft.avoided_before)
        heard = [p for p in _without(heard, wished) if not _part_of(p, wished)]
    # A model often repeats older messages, so a dislike is lifted only if the latest names it.
    named = named_in(said, newly_liked)
    kept = _without(draft.avoided_before, _without(named, [*reported, *heard]))
    return [*kept, *_without(reported, kept), *_without(heard, [*kept, *reported])]


def products_among(owned: Sequence[str], interests: Sequence[str]) -> list[str]:
    """What to avoid of the things owned: "lantern" counts, but "camping gear" and "dog" do not."""
    products = [p for p in owned if not all(t.known and t.themes for t in understand(p))]
    return not_again(products, interests)


def without_titles(phrases: Sequence[str], titles: Sequence[str], said: str) -> list[str]:
    """A model's phrases, less the cards' titles that it has copied.

    A title counts only if the message names that product, and then by its noun: "lantern".
    """
    nouns = {plain(title): noun_of(title) for title in titles}
    copied = [(phrase, nouns.get(plain(phrase))) for phrase in phrases]
    return [noun or phrase for phrase, noun in copied if not noun or _part_of(noun, [said])]


def without_colour(interests: Sequence[str], colour: str | None) -> list[str]:
    """The interests, less a colour that the profile holds apart. Alone, it is the interest."""
    rest = [phrase.removeprefix(f"{colour} ") for phrase in interests if phrase != colour]
    return list(dict.fromkeys(rest or interests))


def named_in(text: str, phrases: Sequence[str]) -> list[str]:
    """The phrases that the text holds, word for word."""
    return [phrase for phrase in phrases if _part_of(phrase, [text])]


def _distinct(phrases: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(phrase.lower() for phrase in phrases if phrase))


def _without(phrases: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    """Phrases are compared by meaning, so that "tents" is "tent" and "golf gear" is "golf"."""
    meanings = {understand(phrase) for phrase in unwanted}
    return [phrase for phrase in phrases if understand(phrase) not in meanings]


def _part_of(phrase: str, texts: Sequence[str]) -> bool:
    return any(holds(plain(text), [plain(phrase)]) for text in texts)


def _vague(phrase: str, draft: Draft) -> bool:
    """Whether it names no real interest. A small model writes "gift" or "sister" if it has none."""
    empty = words("filler", "gifts", "occasions") | PEOPLE | {draft.facts.get("occasion") or ""}
    text = tidy(phrase)
    return not understand(phrase) or text in empty or all(among(w, empty) for w in text.split())
