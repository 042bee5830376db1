"""Judging products, and putting those that fit in a varied order."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal

from ..product import Product, Profile
from .ages import GROWN_UP
from .constraints import Constraint, Constraints
from .knowledge import Want, nouns
from .listing import Listing
from .relevance import relevance
from .shipping import best_route, convert, total
from .words import holds, listed, plain

ENOUGH = 3
TERMS = ""  # However many terms a model adds, they count as one interest, under this label.

# Unlike a constraint, a preference gives way when too few gifts have it. The reply then says so.
Preference = Literal["lowest_price", "colour", "occasion"]


@dataclass(eq=False)
class Match:
    """A product that is relevant, though it may break constraints."""

    item: Listing
    scores: dict[str, float]  # For each interest or term that it suits.
    broken: dict[Constraint, str]
    cost: Decimal  # Delivered; in the budget's currency, unless there is no rate.
    may_be_late: bool
    lacks: frozenset[Preference]
    childish: bool  # It is a child's, and nothing says whether the recipient is one.

    @property
    def product(self) -> Product:
        return self.item.product

    @property
    def score(self) -> float:
        return max(self.scores.values())

    @cached_property
    def kind(self) -> str:
        """The kind of product, for variety. If the title names none, its category decides."""
        item = self.item
        filed = min(item.category.leaf & nouns(), key=len, default=item.category.text)
        return item.kind or filed or item.title

    @cached_property
    def band(self) -> int:
        """The price band. Prices within about a quarter of each other share one."""
        return round(4 * math.log1p(self.cost))


def judge(product: Product, wanted: Sequence[Want], limits: Constraints) -> Match | None:
    item, profile = Listing(product), limits.profile
    scores: dict[str, float] = {}
    for want in wanted:
        if score := relevance(item, want):
            label = TERMS if want.suggested else want.label
            scores[label] = max(score, scores.get(label, 0))
    if not scores:
        return None
    cost = total(product, profile, limits.today, limits.rates) or product.price
    if _for_another_day(item, profile, wanted) or _for_another_gender(item, limits):
        scores = {label: 0.6 * score for label, score in scores.items()}  # Only to make up three.
    late, lacks = _may_be_late(product, limits), frozenset(_lacks(item, limits))
    return Match(item, scores, limits.broken_by(item), cost, late, lacks, _childish(item, limits))


def preferred_words(profile: Profile) -> list[str]:
    return [word for word in (profile.occasion, profile.colour) if word]


def _lacks(item: Listing, limits: Constraints) -> Iterator[Preference]:
    profile, product = limits.profile, item.product

    def mentions(word: str) -> bool:
        return holds(f"{item.labels} | {item.description}", [plain(word)])

    if profile.lowest_price:  # Shipping does not make a gift any finer.
        currency = profile.currency or product.currency
        price = convert(product.price, product.currency, currency, limits.rates)
        if price is not None and price < profile.lowest_price:
            yield "lowest_price"
    if profile.colour and not mentions(profile.colour):
        yield "colour"
    if profile.occasion and not mentions(profile.occasion):
        yield "occasion"


def _childish(item: Listing, limits: Constraints) -> bool:
    return limits.age is None and item.ages[1] < GROWN_UP and not limits.may_be_a_child


def _may_be_late(product: Product, limits: Constraints) -> bool:
    way = best_route(product.shipping, limits.profile, limits.today)
    return bool(limits.profile.needed_by and way and way.days is None)


def _for_another_day(item: Listing, profile: Profile, wanted: Sequence[Want]) -> bool:
    holidays = listed("holidays").intersection(item.name.split())
    said = plain(" ".join([profile.occasion or "", *profile.interests]))
    meant = holds(said, holidays) or any(want.topic.names & holidays for want in wanted)
    return bool(holidays) and not meant


def _for_another_gender(item: Listing, limits: Constraints) -> bool:
    """Whether it is seldom meant for this gender. That lowers its score but does not ban it."""
    return bool(limits.gender) and holds(item.title, listed(f"seldom_{limits.gender}"))


def distinct(matches: Iterable[Match]) -> list[Match]:
    """The cheapest of each set of duplicates, cheapest first."""
    seen: set[str] = set()
    kept = []
    for match in sorted(matches, key=lambda match: (match.cost, match.product.id)):
        if seen.isdisjoint(match.item.identities):
            kept.append(match)
        seen |= match.item.identities
    return kept


def varied(matches: Iterable[Match]) -> Iterator[Match]:
    """Yield the best first. Each pick lowers the score of others of its interest, kind or price."""
    left = list(matches)
    interests, kinds, prices = Counter[str](), Counter[str](), Counter[int]()

    def worth(match: Match) -> tuple[float, Decimal, str]:
        score, label = max((s * 0.8 ** interests[key], key) for key, s in match.scores.items())
        score *= 0.9 ** kinds[match.kind] * 0.96 ** prices[match.band] * 0.8**match.may_be_late
        score *= 0.8 ** (len(match.lacks) + match.childish)
        return score + 0.03 * (len(match.scores) - 1), match.cost, label

    while left:
        best = max(left, key=worth)
        left.remove(best)
        interests[worth(best)[2]] += 1
        kinds[best.kind] += 1
        prices[best.band] += 1
        yield best
