"""A shop, what it is asked and what it answers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, ConfigDict

from ..product import Product, Profile

Rates = Mapping[str, Decimal]  # The worth of one unit of each currency, in any common unit.


@dataclass(frozen=True)
class Query:
    """A search that is sent to a shop.

    Attributes:
        profile: The recipient's interests, the budget and the other constraints.
        terms: Words that a model suggests searching for, besides the interests.
        today: The day from which delivery times count.
        rates: The worth of one unit of each currency, in any common unit.
        limit: About how many products are wanted.
    """

    profile: Profile
    terms: list[str] = field(default_factory=list)
    today: date = field(default_factory=date.today)
    rates: Rates = field(default_factory=dict)
    limit: int = 20


@dataclass(frozen=True)
class Shop:
    """A source of products: a name and an async search function.

    Attributes:
        name: The name that cards show.
        search: Returns products for a `Query`. It need not filter them, since `select` does.
        lookup: Returns the current product for an id, or None. Cards are verified with it.
        currencies: The currencies of its prices. Empty if unknown.
        skipped: How many rows of its catalog are not offered.
    """

    name: str
    search: Callable[[Query], Awaitable[Sequence[Product]]]
    lookup: Callable[[str], Awaitable[Product | None]] | None = None
    currencies: frozenset[str] = frozenset()
    skipped: int = 0


def joined(name: str, parts: Sequence[Shop]) -> Shop:
    """One shop with the products of several. Their ids may clash, so each gets a prefix: "2:"."""
    if len(parts) == 1:
        return replace(parts[0], name=name)
    by_prefix = {str(place): part for place, part in enumerate(parts, 1)}

    async def search(query: Query) -> list[Product]:
        answers = await asyncio.gather(*(part.search(query) for part in parts))
        return [
            product.model_copy(update={"id": f"{prefix}:{product.id}"})
            for prefix, products in zip(by_prefix, answers, strict=True)
            for product in products
        ]

    async def lookup(id: str) -> Product | None:
        prefix, _, own = id.partition(":")
        part = by_prefix.get(prefix)
        product = await part.lookup(own) if part and part.lookup else None
        return product.model_copy(update={"id": id}) if product else None

    currencies = frozenset[str]().union(*(part.currencies for part in parts))
    return Shop(name, search, lookup, currencies, sum(part.skipped for part in parts))


class Offer(BaseModel):
    """A product, with the name of the shop that sells it."""

    model_config = ConfigDict(frozen=True)

    shop: str
    product: Product
