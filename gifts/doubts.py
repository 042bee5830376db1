"""Products that the shopper named without plainly asking for them.

There are too many ways to say "he has one" for any rule to know them all. So the rules list every
word of a request that is no plain wish, and if search then finds a product of that name, it is
left out and the shopper is told. Missing a good gift is better than offering an unwanted one.
"""

from .search.caveats import quoted
from .search.constraints import Constraints
from .search.knowledge import Want, understand, wants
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
    limits = Constraints(state.profile, state.today, state.rates)
    items = [
        item
        for item in listings
        if any(relevance(item, want) for want in wanted) and "avoid" not in limits.broken_by(item)
    ]
    # A pair comes first, so that "cast iron" is avoided and not all that is cast.
    for word in sorted(state.doubts, key=lambda word: " " not in word):
        if holds(asked_for, [plain(word)]) or _is_interest(word, wanted):
            continue
        rest = [item for item in items if not _names(word, state.doubts[word], item)]
        if 0 < len(rest) < len(items):  # If it names every match, it is what was asked for.
            del state.doubts[word]
            items = rest
            if all(understand(each) != understand(word) for each in state.profile.avoid):
                state.profile.avoid = [*state.profile.avoid, word][:20]
                state.doubted.append(word)


def _is_interest(word: str, wanted: list[Want]) -> bool:
    topics = understand(word)
    if len(topics) != 1:
        return not topics
    (topic,) = topics
    return any(want.topic == topic for want in wanted) or bool(topic.known and topic.themes)


def _names(word: str, likely: bool, item: Listing) -> bool:
    """A mere word counts only as a title's noun: "in the mountains" spares Mountain Socks."""
    main, *details = understand(word)
    if main.known and not details:
        return holds(item.title, main.names | main.kinds) or bool(main.names & item.category.leaf)
    return holds(item.title, [plain(word)]) if likely else plain(word) in item.heads


def notice(state: GiftState) -> list[str]:
    if not state.doubted:
        return []
    return [f"I left out {quoted(state.doubted)}, since I could not tell whether that is wanted."]
