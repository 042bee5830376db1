"""Picking the gifts."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from ..product import Profile
from .constraints import objections
from .shop import Offer, Rates


@dataclass(frozen=True)
class Selection:
    picks: list[Offer]  # At most five, best first.
    advice: list[str]  # What to relax; empty when there are three picks or more.


def select(
    offers: Iterable[Offer],
    profile: Profile,
    today: date,
    rates: Rates,
    terms: Sequence[str] = (),
    shown: Collection[str] = (),
) -> Selection:
    words = [word.lower() for word in (*profile.interests, *terms)]
    fit = {
        o.product.title: o
        for o in offers
        if any(word in f"{o.product.title} {o.product.category}".lower() for word in words)
        and not objections(o.product, profile, today, rates)
    }
    picks = sorted(fit.values(), key=lambda offer: offer.product.id in shown)[:5]
    return Selection(picks, [] if len(picks) >= 3 else ["Too few products match."])
