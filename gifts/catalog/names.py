"""The many names that shops give a column, brought down to one field each."""

import re
from functools import lru_cache
from unicodedata import normalize

from .prices import is_currency

# Each field, then its other names; a field may go on in a second line. Where a file has several
# of them, the first with a value wins.
FIELDS = """
    id product_id item_id offer_id guid
    sku variant_sku product_code item_number code
    title name product_name product_title item_name item_title product item
    description body_html body product_description long_description summary content details desc
    description rich_text_description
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
    image_link main_image image_1 image_url_1 image_0_url
    variant_image variant_image_url
    product_type category categories
    google_product_category product_category google_shopping_google_product_category
    google_product_category standardized_product_type standard_product_type fb_product_category
    type custom_product_type
    tags keywords product_tags_0
    brand vendor brands manufacturer
    gtin barcode barcodes variant_barcode variant_barcodes ean upc isbn gtin_upc_ean_or_isbn
    gender google_shopping_gender
    age_group google_shopping_age_group
    adult adults_only adult_only
    availability in_stock is_in_stock available is_available stock_status availability_status
    sold_out out_of_stock
    quantity stock qty inventory inventory_quantity variant_inventory_qty stock_quantity stock_qty
    quantity variant_inventory_quantity quantity_to_sell_on_facebook quantity_to_sell_on_fb
    tracker variant_inventory_tracker inventory_tracker
    backorders backorders_allowed variant_inventory_policy continue_selling_when_out_of_stock
    backorders inventory_policy
    status
    published published_on_online_store active is_active visible enabled
    hidden draft
    visibility visibility_in_catalog visibility_in_catalogue catalog_visibility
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
# A column of such a name may hold a discount that the price already has, so it must be mapped.
ONLY_MAPPED = ("discount", "discount_percent")
AMOUNTS = ("price", "regular_price", "sale_price", "shipping", "shipping_cost")


def plain(name: str) -> str:
    """'In stock?', 'inStock' and 'IN_STOCK' are all 'in_stock'."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def bare(name: str) -> str:
    """A name in the form in which names are compared: 'In stock?' is 'instock'."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name)).lower()


def ranked(table: str) -> list[tuple[str, str]]:
    """The (name, field) pairs of a table such as FIELDS, the preferred names first."""
    lines = map(str.split, table.splitlines())
    return [(name.replace("_", ""), names[0]) for names in lines for name in names]


# Two apart, so that "Price (EUR)" can rank between "price" and its next name.
NAMES = {name: (field, 2 * rank) for rank, (name, field) in [*enumerate(ranked(FIELDS))][::-1]}


@lru_cache(maxsize=4096)
def field_of(name: str) -> tuple[str, int, str] | None:
    """A column's field, its rank among that field's names, and what its name adds."""
    name = normalize("NFKC", name).strip().removeprefix("g:").removeprefix("G:")
    base, note = _parts(name)
    field, rank = _known(plain(base).removesuffix("_in"))
    if field in AMOUNTS and is_currency(note):
        return "shipping_cost" if field == "shipping" else field, rank + 1, note
    if field == "shipping" and "(" in name:
        return field, rank, ":".join(map(plain, note.split(":")))
    if field in ("price", "delivery_days") and re.match("inc|each|days", note.lower()):
        return field, rank + 1, ""
    field, rank = _known(name)
    return (field, rank, "") if field and "%" not in name else None


def currency_in(name: str) -> str:
    """The currency that a name such as "Preis (EUR)" ends in, if any."""
    note = _parts(name.strip())[1]
    return note if is_currency(note) else ""


def _parts(name: str) -> tuple[str, str]:
    base, _, note = name.rstrip(")]").replace("[", "(").partition("(")
    if not note:
        base, _, note = name.replace("_", " ").rpartition(" ")
    return base, note


def _known(name: str) -> tuple[str, int]:
    return NAMES.get(bare(name), ("", 0))
