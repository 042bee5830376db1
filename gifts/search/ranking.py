"""Judging products, and putting those that fit in a varied order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ..product import Product, Profile
from .constraints import Constraint, Constraints
from .knowledge import Want
from .listing import Listing
from .relevance import relevance
from .shipping import best_route, total
from .words import holds, listed, plain

ENOUGH = 3
TERMS = ""  # However many terms a model adds, they count as one interest, under this label.


@dataclass(eq=False)
class Match:
    """A product that is relevant, though it may break constraints."""

    item: Listing
    scores: dict[str, float]  # For each interest or term that it suits.
    broken: dict[Constraint, str]
    cost: Decimal  # Delivered; in the budget's currency, unless there is no rate.
    doubts: int  # Reasons to prefer an equal match.

    @property
    def product(self) -> Product:
        return self.item.product

    @property
    def score(self) -> float:
        return max(self.scores.values())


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
    doubts = _may_be_late(product, limits) + _for_another_day(item, profile)
    return Match(item, scores, limits.broken_by(item), cost, doubts)


def _may_be_late(product: Product, limits: Constraints) -> bool:
    way = best_route(product.shipping, limits.profile, limits.today)
    return bool(limits.profile.needed_by and way and way.days is None)


def _for_another_day(item: Listing, profile: Profile) -> bool:
    holidays = listed("holidays").intersection(item.name.split())
    said = [profile.occasion or "", *profile.interests]
    return bool(holidays) and not holds(plain(" ".join(said)), holidays)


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
    """Best first, where each pick makes more of its interest and kind worth less."""
    left = list(matches)
    interests, kinds = Counter[str](), Counter[str]()

    def worth(match: Match) -> tuple[float, Decimal, str]:
        score, label = max((s * 0.8 ** interests[key], key) for key, s in match.scores.items())
        score *= 0.9 ** kinds[_kind(match)] * 0.8**match.doubts
        # Among equals, the gift that makes the most of the budget.
        return score + 0.03 * (len(match.scores) - 1), match.cost, label

    while left:
        best = max(left, key=worth)
        left.remove(best)
        interests[worth(best)[2]] += 1
        kinds[_kind(best)] += 1
        yield best


def _kind(match: Match) -> str:
    return match.item.kind or match.item.category.text or match.item.title
