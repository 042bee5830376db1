"""Answers to questions about cards. Code writes them from the catalog, so none is made up."""

import re
from collections.abc import Sequence

from .english.dates import DEADLINE
from .english.follow_up import DELIVERY
from .english.request import read
from .english.tokens import is_product
from .english.words import tidy
from .product import Product, Profile
from .search import delivery
from .search.constraints import Constraints
from .search.listing import Listing
from .search.shipping import money
from .search.words import plain
from .state import GiftState, Seen, shorten

CANNOT_TELL = "I can't tell. I know only what the catalog says of each gift; the shop can say more."
_PRICE = re.compile(r"\b(how much (is|are|for|was|were)|costs?|prices?|cheapest|expensive)\b")
_AGE = re.compile(r"\b(ok|okay|safe|suit\w*|right|good|fine|appropriate|too (old|young)) for\b")


def answer(
    question: str, cards: Sequence[Seen], products: Sequence[Product | None], state: GiftState
) -> str:
    """What the catalog says in answer. With no card named, the question is about the last ones."""
    text, age = tidy(question), read(plain(question)).age  # Plain, so that "kids" is "kid".
    if not cards and any(map(is_product, re.findall(r"\bthe (\w+)", text))):
        return CANNOT_TELL  # It is about a product that is on no card.
    if not cards:
        products = [pick.product for pick in state.last_cards.picks] if state.last_cards else []
    lines = [
        f"I can't tell: I can no longer find “{card.title}”."
        for card, product in zip(cards, products, strict=False)
        if product is None
    ]
    ending = ""
    for product in filter(None, products):
        if DELIVERY.search(text) or any(d[0].startswith("by") for d in DEADLINE.finditer(text)):
            lines.append(f"“{product.title}”: {_delivery(product, question, state)}.")
        elif _PRICE.search(text):
            lines.append(f"“{product.title}” costs {money(product.price, product.currency)}.")
        elif age is not None and _AGE.search(text):
            lines.append(_for_age(product, age, state))
        elif cards:
            lines.append(_all_that_is_known(product))
            ending = " Beyond that, I can't tell."
    return " ".join(lines) + ending or CANNOT_TELL


def _delivery(product: Product, question: str, state: GiftState) -> str:
    country = read(question).country or state.profile.country
    return delivery(product, state.profile.model_copy(update={"country": country}), state.today)


def _for_age(product: Product, age: int, state: GiftState) -> str:
    item = Listing(product)
    limits = Constraints(Profile(age=age, currency=product.currency), state.today, {})
    suits = "age" not in limits.broken_by(item)
    if suits and item.stated_ages:
        return f"The catalog lists “{product.title}” for that age."
    if not suits and (item.stated_ages or limits.is_unfit(item)):
        return f"I would not give “{product.title}” at that age."
    return f"I can't tell: the catalog gives no age for “{product.title}”."


def _all_that_is_known(product: Product) -> str:
    price = money(product.price, product.currency)
    stock = "is in stock" if product.in_stock else "is sold out"
    said = f" The catalog says: “{shorten(product.description, 400)}”" * bool(product.description)
    return f"“{product.title}” costs {price} and {stock}.{said}"
