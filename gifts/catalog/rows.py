"""A catalog's rows, with the many names that shops give a column brought down to one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

from .prices import is_currency


class CatalogError(ValueError):
    """The error for a file that cannot be read as a catalog. Its one line names the cause."""


@dataclass(frozen=True)
class Skipped:
    """A row of a catalog that is not offered.

    Attributes:
        row: Its number, as a spreadsheet shows it.
        title: The product's title, if the row has one.
        reason: Why it is left out, such as "sold out".
    """

    row: int
    title: str
    reason: str


class Cells(dict[str, str]):
    """Text by field. A column that the file lacks reads as an empty cell."""

    def __missing__(self, field: str) -> str:
        return ""


@dataclass
class Row:
    """One row of a catalog, with its cells under standard field names."""

    number: int
    cells: Cells
    fault: str = ""  # Why it cannot be offered, when that is known before it is priced.
    for_sale: bool = True  # False for a row that only describes others: an image, a parent.


# Each field, then its other names. Where a file has several, the first with a value wins.
FIELDS = """
    id product_id item_id offer_id guid
    sku variant_sku product_code item_number code
    title name product_name product_title item_name item_title product item
    description body_html body product_description long_description summary content details desc
    short_description
    price variant_price unit_price selling_price retail_price product_price
    regular_price list_price
    sale_price special_price discount_price discounted_price
    sale_price_effective_date
    sale_starts date_sale_price_starts
    sale_ends date_sale_price_ends
    currency currency_code price_currency
    link url product_url product_link purchase_url permalink buy_url page_url external_url
    image_link image_url image image_src product_image_url images photo picture img thumbnail
    variant_image variant_image_url
    product_type category categories
    google_product_category product_category google_shopping_google_product_category
    type
    tags keywords
    brand vendor brands manufacturer
    gtin barcode variant_barcode variant_barcodes ean upc isbn gtin_upc_ean_or_isbn
    gender google_shopping_gender
    age_group google_shopping_age_group
    adult adults_only adult_only
    availability in_stock instock available is_available stock_status availability_status
    sold_out out_of_stock
    quantity stock qty inventory inventory_quantity variant_inventory_qty stock_quantity stock_qty
    tracker variant_inventory_tracker inventory_tracker
    backorders backorders_allowed variant_inventory_policy continue_selling_when_out_of_stock
    status
    published published_on_online_store active is_active visible enabled
    hidden draft
    visibility visibility_in_catalog catalog_visibility
    expiration_date
    item_group_id group_id parent_id parent_sku
    handle url_handle
    parent
    option1_value
    shipping
    ships_to shipping_countries shipping_country delivery_countries
    shipping_cost shipping_price delivery_cost postage
    delivery_days shipping_days delivery_time shipping_time
    max_handling_time
"""
AMOUNTS = ("price", "regular_price", "sale_price", "shipping", "shipping_cost")
NAMES = {
    name.replace("_", ""): (line.split()[0], rank)
    for line in FIELDS.splitlines()
    for rank, name in enumerate(line.split())
}


def plain(name: str) -> str:
    """'In stock?', 'inStock' and 'IN_STOCK' are all 'in_stock'."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


class Header:
    """Which column holds which field."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.columns = sorted(
            (found[1], index, found[0], found[2])
            for index, name in enumerate(names)
            if (found := _field(name))
        )
        self.fields = {field for _, _, field, _ in self.columns}
        self._blank = dict.fromkeys(self.fields, "")

    def cells(self, values: Sequence[str]) -> Cells:
        cells, length = Cells(self._blank), len(values)
        for _, index, field, note in self.columns:
            if index >= length or not (value := values[index].strip()):
                continue
            if field == "shipping":  # It may repeat, each time in another layout.
                cells[field] += f"{note}\t{' '.join(value.split())}\n"
            elif not cells[field]:
                cells[field] = f"{value} {note}" if note and value[-1].isdigit() else value
        return cells


header_of = lru_cache(maxsize=256)(Header)


def _field(name: str) -> tuple[str, int, str] | None:
    """A column's field, its rank among that field's names, and what its name adds."""
    name = normalize("NFKC", name).strip().removeprefix("g:").removeprefix("G:")
    base, _, note = name.rstrip(")]").replace("[", "(").partition("(")
    if not note:
        base, _, note = name.replace("_", " ").rpartition(" ")
    field, rank = _known(plain(base).removesuffix("_in"))
    if field in AMOUNTS and is_currency(note):
        return "shipping_cost" if field == "shipping" else field, rank + 1, note
    if field == "shipping" and "(" in name:
        return field, rank, ":".join(map(plain, note.split(":")))
    if field in ("price", "delivery_days") and re.match("inc|each|days", note.lower()):
        return field, rank + 1, ""
    field, rank = _known(name)
    return (field, rank, "") if field and "%" not in name else None


def _known(name: str) -> tuple[str, int]:
    return NAMES.get(plain(name).replace("_", ""), ("", 0))
