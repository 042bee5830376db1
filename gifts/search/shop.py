"""A shop, what it is asked and what it answers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, ConfigDict

from ..product import Product, Profile

Rates = Mapping[str, Decimal]  # The worth of one unit of each currency, in any common unit.


@dataclass(frozen=True)
class Query:
    profile: Profile
    terms: list[str] = field(default_factory=list)  # A model's words, on top of the interests.
    today: date = field(default_factory=date.today)
    rates: Rates = field(default_factory=dict)
    limit: int = 20


@dataclass(frozen=True)
class Shop:
    """Any async search is a shop. It need not filter: `select` judges all that it returns."""

    name: str
    search: Callable[[Query], Awaitable[Sequence[Product]]]
    lookup: Callable[[str], Awaitable[Product | None]] | None = None
    currencies: frozenset[str] = frozenset()  # Empty if unknown.
    skipped: int = 0  # Rows of its catalog that are not offered.


class Offer(BaseModel):
    model_config = ConfigDict(frozen=True)

    shop: str
    product: Product
