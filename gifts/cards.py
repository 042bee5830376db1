"""The format phase's tool, which makes the cards, and the two checks that they must pass."""

import asyncio
import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ..tools import BusinessError, Context, tool
from .finding import caveats_of, current, shop_notices
from .memory import count_as_shown, remember
from .product import Product
from .search import Offer, delivery, objections
from .state import FEWEST, MOST, Card, GiftState, shorten

PRICE_OR_LINK = re.compile(
    r"(?:[$€£¥₹]|\b(?:usd|eur|gbp|cad|aud)) ?\d|\d ?(?:[$€£¥]|(?:usd|eur|gbp|cad|aud)\b|% off)"
    r"|\b(?:dollars|euros|bucks|quid)\b|\d ?(?:dollar|euro)\b"
    r"|://|\bwww\.|\w\.(?:com|net|org|io|co|shop|store)\b|\w\.[a-z]{2,}/",
    re.I,
)
LONGEST_TEXT = 200
_CARD = {
    "type": "object",
    "properties": {
        "number": {"type": "integer"},
        # One over the limit, so that a text which the server had to cut is known by its length.
        "short_description": {"type": "string", "maxLength": LONGEST_TEXT + 1},
    },
    "required": ["number", "short_description"],
}
FORM = {
    "type": "object",
    "properties": {
        "cards": {"type": "array", "items": _CARD, "minItems": FEWEST, "maxItems": MOST}
    },
    "required": ["cards"],
}


class CardText(BaseModel):
    """What the model writes for one card."""

    number: int  # The gift's place among the picks, from 1.
    short_description: str | None = None
    call_to_action: str | None = None  # Not in the form: a small model writes a sentence in it.


async def _format_gift_cards(ctx: Context[GiftState], cards: list[CardText]) -> str:
    """Make the cards. Titles, prices, links and images are filled in from the catalog."""
    state = ctx.state
    state.today = ctx.now.date()
    if len(state.picks) < state.fewest:
        raise BusinessError(f"The filter has not picked {state.fewest} gifts.")
    # Bad text is replaced, not refused: a small model that is asked again repeats its mistake.
    texts = {text.number: text for text in reversed(cards)}
    made = {n: make_card(state, pick, texts.get(n)) for n, pick in enumerate(state.picks, 1)}
    products = await asyncio.gather(*(current(ctx.deps, pick) for pick in state.picks))
    sound = [n for n, card in made.items() if not _faults(state, n, card, products[n - 1])]
    chosen = list(dict.fromkeys(text.number for text in cards if text.number in sound))
    if len(sound) < state.fewest:
        state.picks, state.cards, state.stale = [], [], True
        return "Too few of the gifts are still in the catalog."
    chosen = chosen if len(chosen) >= FEWEST else sound
    state.cards = [made[number] for number in chosen]
    picks = [state.picks[number - 1] for number in chosen]
    state.notices = [*shop_notices(state, ctx.deps), *caveats_of(state, picks)]
    remember(state, picks)
    count_as_shown(state)
    return f"{len(chosen)} cards made."


format_gift_cards = replace(
    tool(_format_gift_cards, name="format_gift_cards", idempotent=True), parameters=FORM
)


def make_card(state: GiftState, pick: Offer, text: CardText | None = None) -> Card:
    """A card with the model's text, or in the catalog's words if there is none that will do."""
    description, button = (text.short_description, text.call_to_action) if text else (None, None)
    return Card(
        id=pick.product.id,
        shortDescription=_usable(description, LONGEST_TEXT) or _catalog_words(pick.product),
        callToAction=_usable(button, 40) or "Buy now",
        shop=pick.shop,
        delivery=delivery(pick.product, state.profile, state.today),
        **catalog_facts(pick.product),
    )


def catalog_facts(product: Product) -> dict[str, Any]:
    """The fields of a card that are copied from the catalog, never written by the model."""
    return {
        "title": product.title,
        "price": float(product.price),
        "currency": product.currency,
        "imageUrl": product.image_url,
        "purchaseUrl": product.url,
    }


def _usable(text: str | None, longest: int) -> str:
    """The model's text, or "" if it is too long or wordless, or holds a price, link or JSON."""
    if not text or len(text) > longest or PRICE_OR_LINK.search(text) or re.search("[{}]", text):
        return ""
    return " ".join(text.split()) if re.search(r"[^\W\d_]", text) else ""


def _catalog_words(product: Product) -> str:
    """The first sentence of the description that names no price or link."""
    sentences = re.split(r"(?<=[.!?])\s+", product.description.strip())
    kind = product.category.rpartition(">")[2].strip()
    others = [f"{product.title}, from the {kind} range." if kind else product.title, "A gift idea."]
    fit = (text for text in [*sentences, *others] if text and not PRICE_OR_LINK.search(text))
    return shorten(next(fit), LONGEST_TEXT)


def unmet_criteria(state: GiftState) -> list[str]:
    """Why the run is not done. Empty when it is."""
    if not state.fewest <= len({card.id for card in state.cards}) == len(state.cards) <= MOST:
        return [f"There must be {state.fewest} to {MOST} different cards."]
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
    products = await asyncio.gather(*(current(ctx.deps, pick) for _, pick, _ in picks))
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
        wrong = [
            name for name, fact in catalog_facts(product).items() if getattr(card, name) != fact
        ]
        faults = [f"has another {name} in the catalog" for name in wrong]
        faults += objections(product, state.profile, state.today, state.rates)
    if not (card.shortDescription and card.callToAction):
        faults.append("has no text")
    return [f"Gift {number} {fault}: leave it out." for fault in faults]
