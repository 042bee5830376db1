"""The tool of format, and the two checks that its cards must pass."""

import asyncio
import re
import textwrap
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field

from ..tools import ArgumentError, Context, tool
from .finding import choose, log
from .product import Product
from .search import Offer, delivery, objections
from .search.shipping import total
from .shops import Shops
from .state import FEWEST, MOST, Card, GiftState, LastCards

PRICE_OR_LINK = re.compile(
    r"(?:[$€£¥₹]|\b(?:usd|eur|gbp|cad|aud)) ?\d|\d ?(?:[$€£¥]|(?:usd|eur|gbp|cad|aud)\b|% off)"
    r"|\b(?:dollars|euros|bucks|quid)\b|\d ?(?:dollar|euro)\b"
    r"|://|\bwww\.|\w\.(?:com|net|org|io|co|shop|store)\b|\w\.[a-z]{2,}/",
    re.I,
)


class CardText(BaseModel):
    number: int = Field(description="The gift's number in the state.")
    short_description: str = Field(description="One sentence on what it is and why it suits.")
    call_to_action: str = Field("Buy now", description="Two to four words for the button.")


@tool(idempotent=True)
async def format_gift_cards(ctx: Context[GiftState], cards: list[CardText]) -> str:
    """Make the cards. Titles, prices, links and images are filled in from the catalog.

    Args:
        cards: Three to five different gifts, the best first.
    """
    state, picks = ctx.state, ctx.state.picks
    chosen = [card.number for card in cards]
    if len(chosen) < FEWEST or len(set(chosen) & set(range(1, len(picks) + 1))) < len(chosen):
        expected = f"at least {FEWEST} different numbers from 1 to {len(picks)}"
        raise ArgumentError(f"cards: expected {expected}; received {chosen}.")
    state.today = ctx.now.date()
    state.cards = [_card(state, picks[text.number - 1], text) for text in cards]
    if faults := unmet_criteria(state):
        raise ArgumentError(" ".join(faults))
    _remember(state, [picks[number - 1] for number in chosen])
    return f"{len(cards)} cards made."


def _card(state: GiftState, pick: Offer, text: CardText) -> Card:
    return Card(
        id=pick.product.id,
        shortDescription=_short("short_description", text.short_description, 200),
        callToAction=_short("call_to_action", text.call_to_action or "Buy now", 40),
        shop=pick.shop,
        delivery=delivery(pick.product, state.profile, state.today),
        **_facts(pick.product),
    )


def _facts(product: Product) -> dict[str, Any]:
    return {
        "title": product.title,
        "price": float(product.price),
        "currency": product.currency,
        "imageUrl": product.image_url,
        "purchaseUrl": product.url,
    }


def _short(field: str, text: str, width: int) -> str:
    if not text.strip() or PRICE_OR_LINK.search(text):
        raise ArgumentError(f"{field}: expected words with no price or link; received {text!r}.")
    return textwrap.wrap(" ".join(text.split()), width, max_lines=1, placeholder="…")[0]


def _remember(state: GiftState, picks: list[Offer]) -> None:
    """Note what a follow-up needs. "Cheaper" will mean cheaper than every card, where enough such
    gifts are known; failing that, than the middle card; failing that, than the dearest.
    """
    state.shown = list(dict.fromkeys([*state.shown, *(pick.product.id for pick in picks)]))[-100:]
    totals = (total(pick.product, state.profile, state.today, state.rates) for pick in picks)
    costs = sorted(filter(None, totals))
    unseen = [offer for offer in state.offers if offer.product.id not in state.shown]
    for cost in (costs[0], costs[len(costs) // 2], costs[-1]):
        budget = max(round(cost - Decimal("0.01"), 2), Decimal("0.01"))
        poorer = state.profile.model_copy(update={"budget": budget})
        if len(choose(state.model_copy(update={"profile": poorer}), unseen).picks) >= FEWEST:
            break
    currency = state.profile.currency or picks[0].product.currency
    state.last_cards = LastCards(
        titles=[pick.product.title for pick in picks],
        currency=currency,
        dearest=costs[-1],
        cheaper_budget=budget,
    )


def unmet_criteria(state: GiftState) -> list[str]:
    """Why the run is not done. Empty when it is."""
    if not FEWEST <= len({card.id for card in state.cards}) == len(state.cards) <= MOST:
        return [f"There must be {FEWEST} to {MOST} different cards."]
    if state.profile.budget is None:
        return ["There is no budget."]
    picks = _picks_on_cards(state)
    if len(picks) < len(state.cards):
        return ["A card shows a product that the filter did not pick."]
    return [fault for n, pick, card in picks for fault in _faults(state, n, card, pick.product)]


async def verify_cards(ctx: Context[GiftState]) -> list[str]:
    """Compare each card with the catalog as it is now."""
    state = ctx.state.model_copy(update={"today": ctx.now.date()})
    picks = _picks_on_cards(state)
    products = await asyncio.gather(*(_look_up(ctx.deps, pick) for _, pick, _ in picks))
    return [
        fault
        for (number, _, card), product in zip(picks, products, strict=True)
        for fault in _faults(state, number, card, product)
    ]


def _picks_on_cards(state: GiftState) -> list[tuple[int, Offer, Card]]:
    return [
        (number, pick, card)
        for number, pick in enumerate(state.picks, 1)
        for card in state.cards
        if (card.id, card.shop) == (pick.product.id, pick.shop)
    ]


def _faults(state: GiftState, number: int, card: Card, product: Product | None) -> list[str]:
    if product is None:
        faults = ["is no longer in the catalog"]
    else:
        wrong = [name for name, fact in _facts(product).items() if getattr(card, name) != fact]
        faults = [f"has another {name} in the catalog" for name in wrong]
        faults += objections(product, state.profile, state.today, state.rates)
    if not (card.shortDescription and card.callToAction):
        faults.append("has no text")
    return [f"Gift {number} {fault}: leave it out." for fault in faults]


async def _look_up(shops: Shops, pick: Offer) -> Product | None:
    """Where a shop cannot be asked, its answer to the search is the latest word."""
    if (shop := shops.by_name.get(pick.shop)) is None:
        return None
    if shop.lookup:
        try:
            async with asyncio.timeout(shops.timeout):
                return await shop.lookup(pick.product.id)
        except Exception:
            log.warning("The look-up in %s failed", pick.shop, exc_info=True)
    return pick.product
