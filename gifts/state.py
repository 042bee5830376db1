"""What a GiftGenius run knows, and what each phase shows its model."""

import textwrap
from datetime import date
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel

from .product import Product, Profile
from .search import Offer

FEWEST, MOST = 3, 5  # Cards.
SEARCHES = 3
CENT = Decimal("0.01")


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


class Seen(BaseModel):
    """A card that was shown, with enough to recognise it and to look it up again."""

    title: str
    id: str = ""
    shop: str = ""
    category: str = ""
    price: Decimal = Decimal(0)

    @classmethod
    def of(cls, pick: Offer) -> "Seen":
        facts = pick.product.model_dump(include={"title", "id", "category", "price"})
        return cls(shop=pick.shop, **facts)


class LastCards(BaseModel):
    """What a follow-up refers to."""

    titles: list[str]
    currency: str
    dearest: Decimal
    cheaper_budget: Decimal
    picks: list[Offer] = []  # Runs stored by the first release have only the titles.
    in_focus: Seen | None = None  # The card last spoken of, which "it" means.

    @property
    def cards(self) -> list[Seen]:
        return [*map(Seen.of, self.picks)] or [Seen(title=title) for title in self.titles]


Act = Literal["change", "others", "similar", "agree", "choose", "ask", "close", "unclear"]


class Move(BaseModel):
    """What a follow-up asks for. The acts "change", "others", "similar" and "agree" search."""

    act: Act
    about: list[Seen] = []  # The cards that are asked about, chosen, or to be matched.
    rejected: list[Seen] = []
    owned: list[Seen] = []
    count: int | None = None  # As in "show me 3 more".
    new_person: bool = False
    doubts: dict[str, bool] = {}
    cheaper: bool = False  # Lower prices are wanted, and no amount was given.


class Unsure(BaseModel):
    """A follow-up that waits for the model to say what kind it is."""

    proposed: Profile  # The profile, should the message turn out to change the request.
    change: Move
    cards: list[Seen]  # Those that the rules see it point at.
    cheaper_in_form: bool = False


class Likeness(BaseModel):
    """What "more like this" searches for, in place of the interests."""

    title: str
    kind: str
    wider: list[str]  # Used only to reach three gifts.


class GiftState(BaseModel):
    profile: Profile = Profile()
    messages_read: int = 0  # How many of the user's messages the profile reflects.
    ready: bool = False  # The profile has been saved whole, since the user last changed it.
    question: str = ""  # What code asks next, while the profile is not ready.
    shown: list[str] = []  # The ids on earlier cards.
    seen: list[Seen] = []  # The cards of every round, whoever they were for.
    last_cards: LastCards | None = None
    ruled_out: list[str] = []  # The titles of cards that are not wanted.
    like: Likeness | None = None
    doubts: dict[str, bool] = {}  # Words that may name something unwanted; see doubts.py.
    offered_budget: Decimal | None = None  # What the last reply said would give three gifts.

    # What this run's message asks for.
    said: str = ""  # The follow-up's text.
    pressed: Move | None = None  # By the form or a button, until it is carried out.
    unsure: Unsure | None = None
    reply: str = ""  # Ends the run with no search.
    under_way: bool = False  # A search has begun, so a further message can only change it.
    only_new: bool = False  # No card may be shown again.
    count: int | None = None
    ceiling: Decimal | None = None  # After "cheaper", how far code may raise the budget again.
    doubted: list[str] = []  # The doubts that this run has added to the things to avoid.
    left_out: list[str] = []  # The titles that this message ruled out.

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
    unmatched: list[str] = []  # The interests that have no good match.
    notices: list[str] = []
    plain_cards: bool = False  # The model has failed to write the cards, so code does.
    stale: bool = False  # A shop's search has offered what its look-up does not bear out.
    cards: list[Card] = []

    @property
    def fewest(self) -> int:
        """How many cards make a result. For more or cheaper gifts, even one is worth showing."""
        return 1 if self.only_new or self.ceiling else FEWEST

    @property
    def every_card(self) -> list[Seen]:
        """What a button can name. A run that paused shows its picks, which are not yet `seen`."""
        return [*self.seen, *map(Seen.of, self.picks)]

    @property
    def sought(self) -> Profile:
        """The profile to search for."""
        if not self.like:
            return self.profile
        return self.profile.model_copy(update={"interests": [self.like.kind]})

    @property
    def offers(self) -> list[Offer]:
        return [Offer(shop=shop, product=p) for shop, f in self.found.items() for p in f.products]

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for found in self.found.values() for term in found.terms))


def profile_view(state: GiftState) -> dict[str, Any]:
    profile = state.profile.model_dump(mode="json", exclude_defaults=True)
    return {"profile": profile, "user_messages_in_profile": state.messages_read}


def collect_view(state: GiftState) -> dict[str, Any]:
    titles = [shorten(title, 60) for title in state.last_cards.titles] if state.last_cards else []
    return profile_view(state) | ({"gifts_shown": titles} if titles else {})


def sort_view(state: GiftState) -> dict[str, Any]:
    titles = state.last_cards.titles if state.last_cards else []
    return {"gifts": {number: shorten(title, 60) for number, title in enumerate(titles, 1)}}


def format_view(state: GiftState) -> dict[str, Any]:
    gifts = [
        {"number": number, "title": product.title, "text": shorten(product.description, 100)}
        for number, product in enumerate((pick.product for pick in state.picks), 1)
    ]
    return profile_view(state) | {"gifts": gifts}


def shorten(text: str, width: int) -> str:
    return "".join(textwrap.wrap(" ".join(text.split()), width, max_lines=1, placeholder="…"))
