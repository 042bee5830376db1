"""What a GiftGenius run knows, and what each phase shows its model."""

import textwrap
from datetime import date
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from .product import Product, Profile
from .search import Offer

FEWEST, MOST = 3, 5  # Cards.
SEARCHES = 3


class Card(BaseModel):
    """A gift that can be bought. The model writes `shortDescription` and `callToAction`."""

    id: str
    title: str
    shortDescription: str
    price: float
    currency: str
    imageUrl: str
    purchaseUrl: str
    callToAction: str
    shop: str
    delivery: str


class Found(BaseModel):
    """What one shop has answered for the present profile."""

    products: list[Product] = []
    terms: list[str] = []
    problem: str | None = None  # Why its last search gave nothing.


class LastCards(BaseModel):
    """What a follow-up refers to."""

    titles: list[str]
    currency: str
    dearest: Decimal
    cheaper_budget: Decimal


class GiftState(BaseModel):
    profile: Profile = Profile()
    messages_read: int = 0  # How many of the user's messages the profile reflects.
    ready: bool = False  # The profile has been saved whole, since the user last changed it.
    question: str = ""  # What code asks next, while the profile is not ready.
    shown: list[str] = []  # The ids on earlier cards.
    last_cards: LastCards | None = None

    # Copied from the deps and the clock, which guards cannot see.
    search_tools: list[str] = []
    rates: dict[str, Decimal] = {}
    sample: bool = False
    today: date = date.min

    asked: list[str] = []  # The shops searched in this visit.
    found: dict[str, Found] = {}
    rounds: int = 0  # Of searching and filtering.
    filtered: bool = False
    picks: list[Offer] = []
    advice: list[str] = []
    notices: list[str] = []
    plain_cards: bool = False  # The model has failed to write the cards, so code does.
    cards: list[Card] = []

    @property
    def offers(self) -> list[Offer]:
        return [Offer(shop=shop, product=p) for shop, f in self.found.items() for p in f.products]

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for found in self.found.values() for term in found.terms))


def profile_view(state: GiftState) -> dict[str, Any]:
    profile = state.profile.model_dump(mode="json", exclude_defaults=True)
    return {"profile": profile, "user_messages_in_profile": state.messages_read}


def format_view(state: GiftState) -> dict[str, Any]:
    gifts = [
        {"number": number, "title": product.title, "text": shorten(product.description, 100)}
        for number, product in enumerate((pick.product for pick in state.picks), 1)
    ]
    return profile_view(state) | {"gifts": gifts}


def shorten(text: str, width: int) -> str:
    return "".join(textwrap.wrap(" ".join(text.split()), width, max_lines=1, placeholder="…"))
