"""Products that the shopper named without plainly asking for them.

There are too many ways to say "he has one" for any rule to know them all. So the rules list every
word of a request that is no plain wish, and if search then finds a product of that name, it is
left out and the shopper is told. Missing a good gift is better than offering an unwanted one.
"""

from .search.caveats import quoted
from .search.knowledge import is_familiar, understand, wants
from .search.listing import Listing
from .search.relevance import relevance
from .search.words import holds, plain
from .state import GiftState

MOST = 100  # Words.


def newest(doubts: dict[str, bool]) -> dict[str, bool]:
    return dict([item for item in doubts.items() if len(item[0]) <= 40][-MOST:])


def avoid_doubted(state: GiftState) -> None:
    """Move each doubt that names a product found to the things to avoid."""
    wanted = wants(state.sought.interests, state.terms)
    asked_for = plain(" ".join([*state.sought.interests, *state.terms, state.profile.colour or ""]))
    listings = (Listing(offer.product) for offer in state.offers if state.doubts)
    items = [item for item in listings if any(relevance(item, want) for want in wanted)]
    for word, likely in list(state.doubts.items()):
        topics = understand(word)[:1]
        is_interest = any(t in (w.topic for w in wanted) or (t.known and t.themes) for t in topics)
        if not topics or is_interest or holds(asked_for, [plain(word)]):
            continue
        # A word that names every match is only another word for what was asked.
        if 0 < sum(_names(word, likely, item) for item in items) < len(items):
            del state.doubts[word]
            if all(understand(each) != understand(word) for each in state.profile.avoid):
                state.profile.avoid = [*state.profile.avoid, word][-20:]
                state.doubted.append(word)


def _names(word: str, likely: bool, item: Listing) -> bool:
    """An unknown word counts only as a title's noun: "in the mountains" spares Mountain Socks."""
    if not (likely or is_familiar(word)):
        return plain(word) in item.heads
    main = understand(word)[0]
    return holds(item.title, main.names | main.kinds) or bool(main.names & item.category.leaf)


def notice(state: GiftState) -> list[str]:
    said = f"I left out {quoted(state.doubted)}" if state.doubted else ""
    return [f"{said}, since I could not tell whether that is wanted."] if said else []
