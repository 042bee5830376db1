"""The export of Square's item library."""

import re
from collections.abc import Iterable, Iterator

from ..rows import Cells, Row
from ..values import count, flag, listed
from .base import Platform, file_under, inherit

CATEGORY_ID = re.compile(r" \([A-Z0-9]{24}\)")  # Added where two categories have one name.


class Square(Platform):
    """One row for each variation, under its item's name, with stock for each location."""

    name = "Square export"
    marks = ("token item_name", "item_name variation_name")
    columns = """
        id token
        public_name customer_facing_name
        product_type categories category reporting_category
        handle permalink
        visibility square_online_item_visibility
        sale_price online_sale_price
        archived archived
        sellable sellable
        adult contains_alcohol
        enabled_at enabled_*
        quantity_at current_quantity*
    """
    repeated = ("enabled_at", "quantity_at")
    ignored = """stockable stock_alert_* default_unit_cost *_enabled modifier_set_* tax_* option_*
        variation_name"""

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        return ((row.cells["title"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        head = rows[0].cells
        head["title"] = head["public_name"] or head["title"]
        file_under(head, listed(CATEGORY_ID.sub("", head["product_type"])))
        if "://" in head["handle"]:  # More often it is only the last part of the address.
            head["link"] = head["handle"]
        for row in rows:
            cells = inherit(row.cells, head, "visibility", "archived", "handle", "link")
            cells["id"], cells["product_type"] = head["id"], head["product_type"]
            if cells["price"].lower() == "variable":
                row.fault = row.fault or "its price is set at the till"
            _read_state(cells)
        return rows


def _read_state(cells: Cells) -> None:
    """It is in stock if any location that sells it has some. An empty count is not tracked."""
    enabled = {place: flag(value) for place, value in _by_location(cells["enabled_at"])}
    counts = [
        amount
        for place, value in _by_location(cells["quantity_at"])
        if enabled.get(place) is not False and (amount := count(value)) is not None
    ]
    if counts:
        cells["quantity"] = str(max(counts))
    nowhere = set(enabled.values()) == {False}
    if flag(cells["archived"]):
        cells["status"] = "archived"
    elif (
        nowhere or flag(cells["sellable"]) is False or cells["visibility"].lower() == "unavailable"
    ):
        cells["status"] = "not for sale"


def _by_location(cell: str) -> Iterator[tuple[str, str]]:
    return (line.partition("\t")[::2] for line in cell.splitlines())
