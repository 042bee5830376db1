"""Interests and dislikes, from what the model reported and what the English rules read.

The model is the better reader of interests. A dislike counts if either of them found it, since a
gift that was ruled out is worse than one that is missed.
"""

from collections.abc import Sequence

from .english.draft import Draft
from .english.words import DATA, PEOPLE, among, tidy, words
from .search.knowledge import understand
from .search.words import holds, plain

MOST = 20  # Phrases in each list.


def wishes(
    interests: Sequence[str], avoid: Sequence[str], draft: Draft, said: str
) -> tuple[list[str], list[str]]:
    """The new interests and things to avoid. `draft` is the rules' reading of `said`."""
    old_interests, old_avoid = draft.saved.get("interests", []), draft.saved.get("avoid", [])
    read_interests, read_avoid = draft.facts["interests"], draft.facts["avoid"]
    liked = [p for p in _distinct(interests) if p in read_interests or not _vague(p, draft)]
    new = _without(liked, old_interests)

    # The rules also take "no idea" and "never without his camera" for dislikes.
    heard = _without([p for p in read_avoid if p not in old_avoid and _known(p)], new)
    kept = [p for p in read_avoid if p in old_avoid]
    reported = _without([p for p in _distinct(avoid) if not _vague(p, draft)], old_avoid)
    # A model often repeats older messages, so only the latest can lift a dislike.
    kept = _without(kept, [p for p in new if holds(plain(said), [plain(p)])])
    avoided = [*kept, *reported, *_without(heard, reported)]

    # With none reported, earlier interests stand, and so does the one that an event implies.
    standing = [p for p in read_interests if p in old_interests or p in DATA["events"].values()]
    # If the model named only what it also rules out, it has misread, and the rules may not have.
    others = read_interests if liked else standing
    return (_without(liked, avoided) or _without(others, avoided))[:MOST], avoided[-MOST:]


def products_among(owned: Sequence[str]) -> list[str]:
    """To own a lantern rules out another. To own "camping gear" or a dog rules out nothing."""
    return [p for p in owned if not all(topic.known and topic.themes for topic in understand(p))]


def _distinct(phrases: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(phrase.lower() for phrase in phrases if phrase))


def _without(phrases: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    """Phrases are compared by meaning, so that "tents" is "tent" and "golf gear" is "golf"."""
    meanings = {understand(phrase) for phrase in unwanted}
    return [phrase for phrase in phrases if understand(phrase) not in meanings]


def _known(phrase: str) -> bool:
    return any(main.known for main in understand(phrase)[:1])


def _vague(phrase: str, draft: Draft) -> bool:
    """Told of no interest, a small model still writes "gift", "birthday" or "sister"."""
    empty = words("filler", "gifts", "occasions") | PEOPLE | {draft.facts.get("occasion") or ""}
    text = tidy(phrase)
    return not understand(phrase) or text in empty or all(among(w, empty) for w in text.split())
