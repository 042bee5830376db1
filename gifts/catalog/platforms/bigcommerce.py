"""BigCommerce's product exports: the current one, and the older Bulk Edit and default templates."""

import re
from collections.abc import Iterable, Iterator

from ..rows import Cells, Row
from ..values import above_zero, flag
from .base import NO_PARENT, Platform, family, file_under, levels, refused, whole

# How the Bulk Edit template writes a variant's price: "[FIXED]12", "[ADD]4" or "[REMOVE]10%".
PRICE_RULE = re.compile(r"\[(fixed|add|remove)]\s*(.*)", re.I)
# One choice in "[RB]Size=Small,[CS]Color=Red:#ff0000".
CHOICE = re.compile(r"\[\w+]([^=\[]+)=([^:\[]*?)\s*(?::|,\s*(?=\[)|$)")


class BigCommerce(Platform):
    """A product's row is followed by those of its variants (or SKUs), rules and images."""

    name = "BigCommerce export"
    marks = ("item name inventory_tracking", "item name is_visible", "item name image_url_import",
             "item name variant_image_url", "item name internal_image_url_export",
             "item_type product_code_sku", "item_type product_name product_visible",
             "item_type product_name track_inventory", "calculated_price product_visible",
             "calculated_price product_inventoried")  # fmt: skip
    columns = """
        kind item item_type
        sku product_code_sku product_sku
        price price calculated_price
        brand brand_name
        product_type category_string category category_details
        published is_visible product_visible
        hidden product_not_visible
        purchasable allow_purchases
        tracker inventory_tracking track_inventory product_inventoried
        quantity current_stock current_stock_level stock_level
        image_link internal_image_url_export image_url_import product_image_url_1 product_image_url
        image_link product_image_path_1 product_image_file_1 product_images images
        is_thumbnail image_is_thumbnail
        tags search_keywords
        gtin upc_ean product_upc_ean global_trade_number
    """
    # "Availability" is free text about shipping, and the retail price is the one struck through.
    ignored = """type product_type availability product_availability retail_price cost_price
        low_stock* fixed_shipping_* *_purchase_quantity show_product_condition gps_*"""

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        key = ""
        for row in rows:
            if _kind(row) == "product":
                key = str(row.number)
            yield key, row

    def variants(self, rows: list[Row]) -> list[Row]:
        head, cells = rows[0], rows[0].cells
        if _kind(head) != "product":
            return refused(rows, NO_PARENT)
        variants = [row for row in rows if _kind(row) in ("variant", "sku")]
        rules = [row.cells for row in rows if _kind(row) == "rule"]
        cells["id"], cells["image_link"] = whole(cells["id"]), _image(rows)
        file_under(cells, _categories(cells["product_type"]))
        for row in variants:
            _price_variant(row.cells, cells, rules)
            row.cells["image_link"] = ""
        tracker = cells["tracker"].lower()
        untracked = tracker == "none" or flag(tracker) is False
        for row in (head, *variants):
            if untracked or tracker in ("product", "by product"):
                row.cells["quantity"] = "" if untracked else cells["quantity"]
            if flag(row.cells["purchasable"]) is False:
                row.cells["status"] = "not for sale"
        return family(head, rows, variants)


def _kind(row: Row) -> str:
    return row.cells["kind"].lower() or "product"


def _price_variant(cells: Cells, head: Cells, rules: list[Cells]) -> None:
    """Start from the product's price, then apply the variant's own and the rules that match it."""
    steps = [Cells(cells), *(rule for rule in rules if _applies(rule, cells))]
    cells["price"] = head["price"]
    if not above_zero(cells["sale_price"]):
        cells["sale_price"] = head["sale_price"]
    for step in steps:
        match = PRICE_RULE.fullmatch(step["price"])
        how, amount = (match[1].lower(), match[2]) if match else ("fixed", step["price"])
        if how != "fixed":
            cells["surcharge"] += f"-{amount}\n" if how == "remove" else f"{amount}\n"
        elif above_zero(amount):
            cells.update(price=amount, sale_price=step["sale_price"], surcharge="")
        if False in (flag(step["purchasable"]), flag(step["published"])):
            cells["purchasable"] = "no"


def _applies(rule: Cells, variant: Cells) -> bool:
    """A rule names a SKU, or else choices: one or more for each option that it depends on."""
    if rule["sku"]:
        return rule["sku"] == variant["sku"]
    wanted, chosen = (set(CHOICE.findall(cells["title"])) for cells in (rule, variant))
    return bool(wanted) and {name for name, _ in wanted} == {name for name, _ in wanted & chosen}


def _image(rows: list[Row]) -> str:
    """The thumbnail, or else the first image."""
    ordered = sorted(rows, key=lambda row: not flag(row.cells["is_thumbnail"]))
    text = next(filter(None, (row.cells["image_link"] for row in ordered)), "")
    if address := re.search(r"https?://[^|,]+", text):  # It may follow "Product Image URL: ".
        return address[0]
    # A bare file name is that of an upload, which the shop does not serve.
    return f"product_images/{text}" if re.fullmatch(r"\w/\d+/\S+", text) else ""


def _categories(text: str) -> Iterator[str]:
    paths = re.findall(r"Category Path: ([^|]+)", text) or text.split(";")
    return (" > ".join(levels(path)) for path in paths)
