"""Where the chosen gifts fall short of the request, in words for the shopper."""

from collections.abc import Collection, Iterator, Sequence

from ..product import Product
from .constraints import Constraints
from .knowledge import wants
from .ranking import Match, Preference, judge
from .relevance import SURE
from .shipping import money
from .shop import Query
from .words import holds, plain

_CHILD = 12  # Below this age, the shopper is told when the catalog gives no ages.


def caveats(products: Sequence[Product], query: Query, shown: Collection[str]) -> list[str]:
    """One sentence for each shortfall: weak matches, repeats, and preferences that gave way."""
    limits = Constraints(query.profile, query.today, query.rates)
    wanted = wants(query.profile.interests, query.terms)
    judged = {product.title: judge(product, wanted, limits) for product in products}
    matches = [match for match in judged.values() if match]

    def these(titles: list[str], one: str, several: str) -> Iterator[str]:
        if titles:
            subject = "These" if 1 < len(titles) == len(judged) else quoted(titles)
            yield f"{subject} {one if len(titles) == 1 else several}."

    weak = [title for title, match in judged.items() if not match or _is_weak(match)]
    repeated = [product.title for product in products if product.id in shown]
    childish = [match.product.title for match in matches if match.childish]
    notes = [
        *these(childish, "is made for children", "are made for children"),
        *these(weak, "is only a weak match", "are only weak matches"),
        *these(repeated, "was shown before", "were shown before"),
    ]
    profile = query.profile
    if profile.lowest_price:
        less = f"less than {money(profile.lowest_price, profile.currency or '').strip()}"
        notes += these(_lacking("lowest_price", matches), f"costs {less}", f"cost {less}")
    colour = f"not listed in {profile.colour}"
    notes += these(_lacking("colour", matches), f"is {colour}", f"are {colour}")
    if profile.occasion and len(_lacking("occasion", matches)) == len(matches):
        notes.append(
            f"I found nothing made for the occasion ({profile.occasion}), so I did not use it."
        )
    if limits.age is not None and limits.age < _CHILD:
        unmarked = [match.product.title for match in matches if not match.item.stated_ages]
        check = "no age in the catalog, so please check"
        notes += these(unmarked, f"has {check}", f"have {check}")
    return notes


def _is_weak(match: Match) -> bool:
    """A doubtful match is not called weak if both its title and its category name the interest."""
    item, labels = match.item, [plain(label) for label in match.scores if label]
    return match.score < SURE and not (
        holds(item.title, labels) and holds(item.category.text, labels)
    )


def _lacking(preference: Preference, matches: Sequence[Match]) -> list[str]:
    return [match.product.title for match in matches if preference in match.lacks]


def quoted(titles: Sequence[str]) -> str:
    """As in “Mug”, “Tent” and “Stove”."""
    *others, last = [f"“{title}”" for title in titles]
    return f"{', '.join(others)} and {last}" if others else last
