"""Shopify's product export, with its older or its current headers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import quote

from ..rows import Cells, Row
from ..stock import unlisted
from .base import Platform, inherit

NO_STOCK = (
    "Stock is tracked, but the file has no quantities, so sold-out products are offered. "
    "Shopify leaves them out for a shop with several locations."
)


class Shopify(Platform):
    """A product's first row describes it. Later rows add variants or images."""

    name = "Shopify export"
    ignored = "*compare_at_price* cost_per_item *unit_price_* google_shopping_* *metafields*"

    @classmethod
    def fits(cls, first: Cells) -> bool:
        return "handle" in first and "link" not in first

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        return ((row.cells["handle"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        head = next((row for row in rows if row.cells["title"]), rows[0])
        if not head.cells["handle"]:
            return [replace(head, fault=head.fault or "no handle")]
        fault = head.fault and f"its product's row, {head.number}, cannot be read"
        return [self._variant(row, head.cells, fault) for row in rows]

    def _variant(self, row: Row, head: Cells, fault: str) -> Row:
        cells = inherit(row.cells, head, "type")
        cells["id"], cells["page"] = head["handle"], f"products/{quote(head['handle'], '')}"
        cells["image_link"] = head["image_link"] or cells["image_link"]
        if cells["tracker"] and "quantity" not in cells:
            self.warnings.add(NO_STOCK)
        if "tracker" in cells and not cells["tracker"]:  # Untracked stock never runs out.
            cells["quantity"] = ""
        for_sale = any(cells[field] for field in ("price", "sku", "option1_value"))
        return Row(row.number, cells, row.fault or fault or unlisted(head), for_sale)
