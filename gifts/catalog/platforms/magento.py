"""The product export of Magento 2 (Adobe Commerce) and of Magento 1."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from ..rows import Cells, Row
from ..values import flag
from .base import GROUP, Platform, family, file_under, levels, refused, slug, whole

UNPRICED = {"grouped": GROUP, "bundle": "a bundle, whose price depends on what is chosen"}


class Magento(Platform):
    """A configurable product lists the SKUs of its variations, which may come before it.

    A product's further rows repeat its SKU or, in Magento 1, leave it empty.
    """

    name = "Magento export"
    marks = ("sku attribute_set_code", "sku store_view_code", "sku product_online",
             "sku configurable_variations", "sku attribute_set type",
             "sku url_key is_in_stock")  # fmt: skip
    columns = """
        kind product_type type
        store store_view_code store
        online product_online status
        product_type categories
        subcategory category
        sale_starts special_price_from_date special_from_date
        sale_ends special_price_to_date special_to_date
        handle url_key
        page url_path
        image_link base_image image small_image thumbnail_image thumbnail
        quantity qty
        backorders allow_backorders
        tracker manage_stock
        default_tracker use_config_manage_stock
        variations configurable_variations
        older_variations super_products_sku
    """
    ignored = """use_config_* *_qty *qty_inc* is_qty_decimal notify_* map_* msrp* cost minimal_price
        gift_* bundle_* deferred_stock_update stock_status_changed_* hide_from_product_page
        tier_price_* group_price_* media_* custom_* price_type price_view *_label"""

    def __init__(self) -> None:
        super().__init__()
        self._parents: dict[str, dict[str, None]] = {}  # By a variation's SKU. It may have several.

    def look_ahead(self, rows: Iterable[Row]) -> None:
        shown: dict[str, bool] = {}
        for sku, row in _by_sku(rows):
            cells = row.cells
            if not _store_view(cells):
                shown.setdefault(sku, not (_disabled(cells) or _invisible(cells)))
            listed = re.findall(r"(?:^|[|,])\s*sku=([^,|]+)", cells["variations"])
            for child in filter(
                None, map(str.strip, [*listed, *cells["older_variations"].split(",")])
            ):
                if shown.get(sku):  # Otherwise the variation may still be on sale by itself.
                    self._parents.setdefault(child, {})[sku] = None

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        for sku, row in _by_sku(rows):
            row.cells["owner"] = sku
            for key in self._parents.get(sku, [sku]):
                row.cells["product"] = key
                yield key, row

    def variants(self, rows: list[Row]) -> list[Row]:
        mains: dict[str, Row] = {}  # By SKU: the row that describes it for all store views.
        for row in sorted(rows, key=lambda row: bool(_store_view(row.cells))):
            mains.setdefault(row.cells["owner"], row)
        for row in rows:
            if row is not mains[row.cells["owner"]] and (view := _store_view(row.cells)):
                row.fault = row.fault or f"only for the store view {view[:40]!r}"
        head = mains.pop(rows[0].cells["product"])
        variants = list(mains.values())
        _describe(head.cells, [row.cells["subcategory"] for row in rows if not row.fault])
        for row in (head, *variants):
            _read_offer(row.cells)
        if reason := _refusal(head.cells, variants):
            return refused(rows, reason)
        if "older_variations" in head.cells and head.cells["price"] and "subcategory" in head.cells:
            for row in variants:  # In Magento 1 the product has the price, and not its variations.
                for field in ("price", "sale_price", "sale_starts", "sale_ends"):
                    row.cells[field] = head.cells[field]
        return family(head, rows, variants)


def _by_sku(rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
    sku = ""
    for row in rows:
        if row.cells["sku"] or (row.cells["title"] and not _store_view(row.cells)):
            sku = row.cells["sku"]
        yield sku, row


def _store_view(cells: Cells) -> str:
    return "" if cells["store"] == "admin" else cells["store"]


def _disabled(cells: Cells) -> bool:
    return whole(cells["online"]).lower() in ("2", "disabled") or flag(cells["online"]) is False


def _invisible(cells: Cells) -> bool:
    return whole(cells["visibility"]).lower() in ("1", "not visible individually")


def _describe(cells: Cells, subcategories: list[str]) -> None:
    """Fill in the product's link and category."""
    cells["hidden"] = "yes" * _invisible(cells)
    cells["handle"] = cells["handle"] or slug(cells["title"])
    cells["page"] = quote(cells["page"] or f"{cells['handle']}.html")
    # A path begins at the root, "Default Category", which shoppers never see.
    paths = map(levels, re.split(r"\||(?<!\\),(?! )", cells["product_type"]))
    below = [path[1:] if path[1:] or path == ["Default Category"] else path for path in paths]
    named = (" > ".join(path) for path in (*below, *map(levels, subcategories)))
    file_under(cells, (path.replace("\\,", ",") for path in named))


def _read_offer(cells: Cells) -> None:
    cells["status"], cells["visibility"] = "disabled" if _disabled(cells) else cells["online"], ""
    image = cells["image_link"].removesuffix("no_selection")
    is_path = image and "://" not in image
    cells["image_link"] = f"media/catalog/product/{image.lstrip('/')}" if is_path else image
    cells["sale_ends"] = cells["sale_ends"].removesuffix(" 00:00:00")  # The last day counts.
    if flag(cells["tracker"]) is False and not flag(cells["default_tracker"]):
        cells["availability"] = cells["quantity"] = ""  # Unmanaged stock never runs out.


def _refusal(head: Cells, variants: list[Row]) -> str:
    kind = head["kind"].lower()
    if _disabled(head) or head["hidden"]:
        return "disabled" if _disabled(head) else "not visible individually"
    if kind == "configurable" and not variants:
        return "a configurable product with no variations in the file"
    return "sold out" if flag(head["availability"]) is False else UNPRICED.get(kind, "")
