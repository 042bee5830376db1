"""What a GiftGenius run knows, and what each phase shows its model."""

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
    cards: list[Card] = []

    @property
    def offers(self) -> list[Offer]:
        return [Offer(shop=shop, product=p) for shop, f in self.found.items() for p in f.products]

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for found in self.found.values() for term in found.terms))


def profile_view(state: GiftState) -> dict[str, Any]:
    last = state.last_cards and state.last_cards.model_dump(mode="json")
    return _view(state) | ({"last_cards": last} if last else {})


def search_view(state: GiftState) -> dict[str, Any]:
    return _view(state) | {"terms_tried": state.terms, "shortfall": state.advice}


def format_view(state: GiftState) -> dict[str, Any]:
    gifts = [
        {"number": number} | pick.product.model_dump(include={"title", "description", "category"})
        for number, pick in enumerate(state.picks, 1)
    ]
    return _view(state) | {"gifts": gifts}


def _view(state: GiftState) -> dict[str, Any]:
    profile = state.profile.model_dump(mode="json", exclude_defaults=True)
    return {"profile": profile, "user_messages_in_profile": state.messages_read}
