"""What else to search for when the interests alone find too few gifts."""

import re
from collections.abc import Iterator, Sequence

from .english.request import read
from .english.tokens import is_thing
from .english.words import LONGEST, TOPICS, among, words
from .search.knowledge import broader, is_familiar, pastimes_of, vocabulary
from .search.words import plain
from .state import GiftState

_LOVES = re.compile(r"\b(loves|likes|adores|lover)\b", re.I)
_PLAYS = re.compile(r"\b(play|learn|practi|drummer|(guitar|bass|pian|violin)ist)", re.I)


def unfamiliar(state: GiftState) -> list[str]:
    """The interests for which search knows no kinds of product. Only these need a model."""
    return [p for p in state.profile.interests if not is_familiar(p)]


def wider_terms(state: GiftState, messages: Sequence[str]) -> list[str]:
    shortfall, said = " ".join(state.advice), " ".join(messages)
    terms = [term for each in state.profile.interests for term in _wider(each, shortfall, said)]
    # Waders in a story are a sign of fishing. Waders that are asked for are not.
    told = [p for text in messages if len(text) <= LONGEST for p in read(text).likes.in_passing]
    signs = [p for p in state.profile.interests if p in told and is_thing(p)]
    return terms + [pastime for sign in signs for pastime in pastimes_of(sign)]


def _wider(interest: str, shortfall: str, said: str) -> Iterator[str]:
    """More general terms: "wallet" for "ostrich wallet", but not "wars" for "star wars"."""
    head = interest.rpartition(" ")[2]
    if head != interest and among(head, TOPICS) and plain(interest) not in vocabulary():
        yield head
    if among(head, words("instruments")):
        # Someone who plays the guitar is glad of other musical gifts. Someone who wants one is not.
        yield from ["music"] if _PLAYS.search(said) else []
    elif "cheapest match" not in shortfall and ("Only" in shortfall or _LOVES.search(said)):
        # If price is not the obstacle and the shop has only two loafers, other shoes will do.
        yield from sorted(broader(plain(interest)) & TOPICS)


def useful_terms(terms: Sequence[str], state: GiftState) -> list[str]:
    """A model's terms, less those that join an unfamiliar interest to another word.

    Search does not know falconry, so "falconry glove" would match every glove in the shop.
    """
    tried = {word for interest in unfamiliar(state) for word in plain(interest).split()}
    parts = {term: set(plain(term).split()) for term in terms if term}
    return [term for term, own in parts.items() if own <= tried or own.isdisjoint(tried)]
