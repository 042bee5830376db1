"""Picking the gifts from what the shops offer."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import islice

from ..product import Product, Profile
from .advice import advise, enough_budget
from .constraints import Constraints
from .knowledge import Want, topic, wants
from .listing import noun_of
from .ranking import ENOUGH, TERMS, Match, distinct, judge, varied
from .relevance import LIKELY, SURE
from .shop import Offer, Query, Rates

MOST = 5
OF_A_KIND = 2  # The most cards of one kind, unless that kind was asked for.


@dataclass(frozen=True)
class Selection:
    """The result of `select`: the chosen gifts, and advice if there are too few.

    Attributes:
        picks: At most five offers, best first.
        advice: What the user could relax. Empty when there are three picks or more.
        enough_budget: The budget that would give three gifts, if the advice names one.
        unmatched: The interests for which no product is a good match that fits.
    """

    picks: list[Offer]
    advice: list[str]
    enough_budget: Decimal | None = None
    unmatched: list[str] = field(default_factory=list)


def select(
    offers: Iterable[Offer],
    profile: Profile,
    today: date,
    rates: Rates,
    terms: Sequence[str] = (),
    shown: Collection[str] = (),
    *,
    widened: bool = False,
) -> Selection:
    """Choose up to five varied gifts that suit the profile and break none of its constraints.

    Args:
        offers: The products to choose from.
        profile: The interests and the constraints.
        today: The day from which delivery times count.
        rates: The worth of one unit of each currency, in any common unit.
        terms: Words to match besides the interests.
        shown: The ids of products that the user has seen. They are used only to reach three gifts.
        widened: True if `terms` were added because too few gifts were found. Products that match
            only a term are then also used only to reach three.
    """
    offers = list(offers)
    limits = Constraints(_with_currency(profile, offers), today, rates)
    wanted = wants(profile.interests, terms)
    judged = {match: offer for offer in offers if (match := judge(offer.product, wanted, limits))}
    # Who loves books is taken for an adult. Who loves what only children's goods match is not.
    if sum(match.score >= SURE and not match.childish for match in judged) >= ENOUGH:
        judged = {match: offer for match, offer in judged.items() if not match.childish}
    old = {name for m in judged if m.product.id in shown for name in m.item.identities}
    fitting = distinct(match for match in judged if not match.broken)
    fresh = [match for match in fitting if not match.item.identities & old]
    direct = [match for match in fresh if not widened or match.scores.keys() != {TERMS}]
    # An occasion only ranks, since few products name one.
    preferred = {match for match in fitting if match.lacks <= {"occasion"}}
    if any(match.score >= SURE for match in fitting if match not in preferred):
        # For a red scarf, a blue scarf is better than a red blanket.
        preferred = {match for match in preferred if match.score >= SURE}
    best = _worthy([match for match in direct if match in preferred])
    picks = _pick([], _of_several_kinds(best, wanted), MOST)
    # The rest are taken only to reach three, from ever wider pools.
    for pool in (direct, fresh, fitting):
        picks = _fill(picks, [match for match in pool if match in preferred])
    for pool in (direct, fresh, fitting):
        picks = _fill(picks, pool)

    matched = {label for m in fitting for label, score in m.scores.items() if score >= SURE}
    unmatched = [want.label for want in wanted if not (want.suggested or want.label in matched)]
    offered = [judged[match] for match in picks]
    if len(picks) >= ENOUGH:
        return Selection(offered, [], None, unmatched)
    advice = advise(list(judged), picks, wanted, limits)
    return Selection(offered, advice, enough_budget(list(judged), picks), unmatched)


def shortlist(products: Iterable[Product], query: Query) -> list[Product]:
    """Cut a shop's long answer to its best products, and the cheapest misses for the advice."""
    wanted = wants(query.profile.interests, query.terms)
    limits = Constraints(query.profile, query.today, query.rates)
    sorts: dict[tuple[object, ...], list[Match]] = {(): []}
    for match in filter(None, (judge(product, wanted, limits) for product in products)):
        sort = (match.score >= SURE, *match.broken) if match.broken else ()
        sorts.setdefault(sort, []).append(match)
    best = islice(varied(distinct(sorts.pop(()))), query.limit)
    misses = (miss for sort in sorts.values() for miss in distinct(sort)[:ENOUGH])
    return [match.product for match in (*best, *islice(misses, query.limit))]


def _pick(picks: list[Match], matches: Iterable[Match], most: int) -> list[Match]:
    """Add matches, in their order, until there are `most`."""
    picks = list(picks)
    for match in matches if len(picks) < most else ():
        if all(match.product.id != pick.product.id for pick in picks):  # Cards go by id.
            picks.append(match)
        if len(picks) == most:
            break
    return picks


def _fill(picks: list[Match], pool: list[Match]) -> list[Match]:
    return _pick(_pick(picks, varied(_worthy(pool)), ENOUGH), varied(pool), ENOUGH)


def _of_several_kinds(matches: list[Match], wanted: Sequence[Want]) -> Iterator[Match]:
    """The best first, without a third lantern. Books differ enough, and so do kinds asked for."""
    asked_for = {name for want in wanted for name in want.topic.hints}
    kinds = Counter[str]()
    for match in varied(matches):
        noun = noun_of(match.product.title)
        kind = match.item.kind or noun
        kinds[kind] += 1
        named = kind in asked_for or noun in asked_for
        if kinds[kind] <= OF_A_KIND or named or topic(kind).exact:
            yield match


def _worthy(matches: list[Match]) -> list[Match]:
    """The sure matches, and the best likely one for each interest that has none."""
    worthy = [match for match in matches if match.score >= SURE]
    covered = {TERMS}.union(*(match.scores for match in worthy))
    for match in sorted(matches, key=lambda match: (match.may_be_late, -match.score, -match.cost)):
        if match.score >= LIKELY and not covered.issuperset(match.scores):
            worthy.append(match)
            covered.update(match.scores)
    return worthy


def _with_currency(profile: Profile, offers: list[Offer]) -> Profile:
    """Give a budget that has no currency the one that most of the offers use."""
    if profile.currency or not offers:
        return profile
    commonest = Counter(offer.product.currency for offer in offers).most_common(1)[0][0]
    return profile.model_copy(update={"currency": commonest})
