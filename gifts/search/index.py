"""A catalog file as a shop."""

from collections.abc import Callable
from pathlib import Path

from ..product import Product
from .constraints import objections
from .shop import Query, Shop


def open_catalog(
    path: str | Path,
    *,
    shop_url: str | None = None,
    currency: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Shop:
    from ..catalog import read_catalog

    rows = read_catalog(Path(path), shop_url=shop_url, currency=currency)
    products = {row.id: row for row in rows if isinstance(row, Product)}

    async def search(query: Query) -> list[Product]:
        words = [word.lower() for word in (*query.profile.interests, *query.terms)]
        return [
            p
            for p in products.values()
            if any(word in f"{p.title} {p.category}".lower() for word in words)
            and not objections(p, query.profile, query.today, query.rates)
        ][: query.limit]

    async def lookup(id: str) -> Product | None:
        return products.get(id)

    return Shop(Path(path).stem, search, lookup, frozenset(p.currency for p in products.values()))
