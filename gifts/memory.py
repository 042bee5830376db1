"""What a follow-up needs to know of the cards before it."""

from decimal import Decimal
from statistics import median

from .search import Offer
from .search.shipping import total
from .state import GiftState, LastCards, Seen

MOST = 100  # Cards.


def remember(state: GiftState, picks: list[Offer]) -> None:
    """Let the shopper refer to these cards. "Cheaper" will mean a fifth below the middle one."""
    ids = [pick.product.id for pick in picks]
    earlier = [card for card in state.seen if card.id not in ids]
    state.seen = [*earlier, *map(Seen.of, picks)][-MOST:]
    totals = (total(pick.product, state.profile, state.today, state.rates) for pick in picks)
    costs = sorted(filter(None, totals))
    cheaper = median(costs) * Decimal("0.8")
    state.last_cards = LastCards(
        titles=[pick.product.title for pick in picks],
        picks=picks,
        currency=state.profile.currency or picks[0].product.currency,
        dearest=costs[-1],
        cheaper_budget=round(cheaper, 0) if cheaper > 10 else round(cheaper, 2),
    )


def count_as_shown(state: GiftState, *others: Seen) -> None:
    """Have later searches prefer other gifts to the last cards and to these."""
    cards = [*(state.last_cards.cards if state.last_cards else []), *others]
    state.shown = list(dict.fromkeys([*state.shown, *(c.id for c in cards if c.id)]))[-MOST:]
