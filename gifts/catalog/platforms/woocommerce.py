"""WooCommerce's product export."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from ..rows import Cells, Row
from ..stock import unlisted
from ..values import count, flag, listed
from .base import GROUP, NO_PARENT, Platform, file_under, inherit, slug, whole

# An escaped line break, or a shortcode such as [vc_row].
WORDPRESS_MARKUP = re.compile(r"\\n|\[/?(?=\w*_|caption|gallery)[^][]*+]")
TYPES = ("simple", "variable", "variation", "grouped", "external")


class WooCommerce(Platform):
    """A variation names its parent by SKU or as id:123, and may precede it."""

    name = "WooCommerce export"
    ignored = "tax_status low_stock_amount sold_individually attribute_* meta_* swatches_*"

    @classmethod
    def fits(cls, first: Cells) -> bool:
        if "price" not in first:
            return "regular_price" in first and "type" in first
        # A translated export, whose owner has mapped its regular price as "price".
        others = {"sale_price", "parent", "published"} & first.keys()
        return first["type"].startswith(TYPES) and "id" in first and bool(others)

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        parents: dict[str, str] = {}
        early = []
        for row in rows:
            cells, key = row.cells, ""
            cells["id"] = whole(cells["id"])
            if _is(row, "variable"):
                key = str(row.number)
                names = (cells["id"] and f"id:{cells['id']}", cells["sku"])
                parents.update((name, key) for name in names if name)
            elif _is(row, "variation") and not (key := parents.get(cells["parent"], "")):
                early.append(row)
                continue
            yield key, row
        for row in early:
            parent = row.cells["parent"]
            yield parents.get(parent) or parents.get(f"id:{parent}", ""), row

    def variants(self, rows: list[Row]) -> list[Row]:
        rows = [self._row(row) for row in rows]
        parent = next((row for row in rows if _is(row, "variable")), None)
        if parent and len(rows) > 1:
            rows = [self._variation(row, parent) for row in rows]
        elif parent:
            rows[0].fault = rows[0].fault or "a variable product with no variations in the file"
        elif _is(rows[0], "variation"):
            rows[0].fault = NO_PARENT
        elif _is(rows[0], "grouped"):
            rows[0].fault = GROUP
        for row in rows:
            row.cells["type"] = ""  # Here it is no category.
        return rows

    def _row(self, row: Row) -> Row:
        cells = row.cells
        for field in ("description", "short_description"):
            cells[field] = WORDPRESS_MARKUP.sub(" ", cells[field])
        states = {-1.0: "draft", 0.0: "private", 2.0: "pending"}
        if (published := count(cells["published"])) in states:
            cells["status"] = states[published]
        file_under(cells, listed(cells["product_type"]))
        by_name = f"product/{quote(slug(cells['title']))}/"
        cells["page"] = f"?p={quote(cells['id'])}" if cells["id"] else by_name
        return row

    def _variation(self, row: Row, parent: Row) -> Row:
        head = parent.cells
        cells = inherit(row.cells, head)
        for field in ("id", "sku", "page", "description"):
            cells[field] = head[field]
        if cells["quantity"].lower() == "parent":
            cells["quantity"], cells["backorders"] = head["quantity"], head["backorders"]
        fault = row.fault or (parent.fault and f"its parent, row {parent.number}, cannot be read")
        fault = fault or unlisted(head) or ("sold out" * (flag(head["availability"]) is False))
        return Row(row.number, cells, fault, for_sale=row is not parent)


def _is(row: Row, kind: str) -> bool:
    return kind in row.cells["type"].lower()  # It is a list: "variation, virtual".
