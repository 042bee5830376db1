"""Turn a catalog file into products."""

import csv
import os
from collections.abc import Iterator
from decimal import Decimal

from ..product import Product, Shipping
from .rows import CatalogError, Skipped


def read_catalog(
    path: str | os.PathLike[str], *, shop_url: str | None = None, currency: str | None = None
) -> Iterator[Product | Skipped]:
    """Stream the products that can be bought, and the rows that were left out."""
    seen = set()
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            for number, row in enumerate(csv.DictReader(file, delimiter="\t", restval=""), 2):
                try:
                    if row["id"] in seen:
                        raise ValueError("repeats an id")
                    seen.add(row["id"])
                    yield _product(row, currency)
                except (ValueError, ArithmeticError) as error:
                    yield Skipped(number, row["title"], str(error))
    except (OSError, UnicodeError, KeyError) as error:
        raise CatalogError(f"Cannot read {path} as a Merchant feed: {error}") from error


def _product(row: dict[str, str], currency: str | None) -> Product:
    if row.get("availability", "in_stock") != "in_stock":
        raise ValueError("sold out")
    amount, _, code = (row.get("sale_price") or row["price"]).partition(" ")
    ways = [way.split(":") for way in row.get("shipping", "").split(",") if way]
    return Product(
        id=row["id"],
        title=row["title"],
        description=row.get("description", ""),
        price=Decimal(amount),
        currency=code or currency or "",
        url=row["link"],
        image_url=row.get("image_link", ""),
        category=row.get("product_type", ""),
        shipping=tuple(Shipping(country=w[0], cost=Decimal(w[3].split()[0])) for w in ways),
    )
