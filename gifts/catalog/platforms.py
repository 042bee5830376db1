"""What Shopify's and WooCommerce's exports mean, put in the terms of a Merchant feed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import quote

from .offers import unlisted
from .rows import Cells, Row
from .values import count, flag, listed

# An escaped line break, or a shortcode such as [vc_row].
WORDPRESS_MARKUP = re.compile(r"\\n|\[/?(?=\w*_|caption|gallery)[^][]*+]")
# What a variant takes from its product where it says nothing itself.
INHERITED = ("description", "short_description", "product_type", "google_product_category", "tags",
             "brand", "gender", "age_group", "adult", "image_link", "currency")  # fmt: skip


class Merchant:
    """The Google Merchant feed format, which the other formats build on."""

    name = "Google Merchant feed"

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        """Each row with a key that its variants share; empty if it stands alone."""
        return ((row.cells["item_group_id"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        """The rows of one product, each made complete."""
        return rows


class Plain(Merchant):
    """A plain list of products, which differs from a Merchant feed only in its column names."""

    name = "product list"


class Shopify(Merchant):
    """Shopify's export. A product's first row describes it; later rows add variants or images."""

    name = "Shopify export"

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        return ((row.cells["handle"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        head = next((row for row in rows if row.cells["title"]), rows[0])
        if not head.cells["handle"]:
            return [replace(head, fault=head.fault or "no handle")]
        fault = head.fault and f"its product's row, {head.number}, cannot be read"
        return [self._variant(row, head.cells, fault) for row in rows]

    def _variant(self, row: Row, head: Cells, fault: str) -> Row:
        cells = _inherit(row.cells, head, "type")
        cells["id"], cells["page"] = head["handle"], f"products/{quote(head['handle'], '')}"
        cells["image_link"] = head["image_link"] or cells["image_link"]
        if "tracker" in cells and not cells["tracker"]:  # Untracked stock never runs out.
            cells["quantity"] = ""
        for_sale = any(cells[field] for field in ("price", "sku", "option1_value"))
        return Row(row.number, cells, row.fault or fault or unlisted(head), for_sale)


class WooCommerce(Merchant):
    """WooCommerce's export. A variation names its parent by SKU or id:123, and may precede it."""

    name = "WooCommerce export"

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        parents: dict[str, str] = {}
        early = []
        for row in rows:
            cells, key = row.cells, ""
            cells["id"] = re.sub(r"\.0+$", "", cells["id"])  # A spreadsheet took it for an amount.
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
            rows[0].fault = "a variation whose parent is not in the file"
        elif _is(rows[0], "grouped"):
            rows[0].fault = "a group of products that are sold one by one"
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
        categories = sorted(listed(cells["product_type"]), key=lambda path: -path.count(">"))
        cells["product_type"] = categories[0] if categories else ""
        cells["tags"] = ",".join([cells["tags"], *(c.replace(",", "\\,") for c in categories[1:])])
        slug = re.sub(r"\W+", "-", cells["title"].lower()).strip("-")
        cells["page"] = f"?p={quote(cells['id'])}" if cells["id"] else f"product/{quote(slug)}/"
        return row

    def _variation(self, row: Row, parent: Row) -> Row:
        head = parent.cells
        cells = _inherit(row.cells, head)
        for field in ("id", "sku", "page", "description"):
            cells[field] = head[field]
        if cells["quantity"].lower() == "parent":
            cells["quantity"], cells["backorders"] = head["quantity"], head["backorders"]
        fault = row.fault or (parent.fault and f"its parent, row {parent.number}, cannot be read")
        fault = fault or unlisted(head) or ("sold out" * (flag(head["availability"]) is False))
        return Row(row.number, cells, fault, for_sale=row is not parent)


def platform_of(first: Cells) -> Merchant:
    if "regular_price" in first and "type" in first and "price" not in first:
        return WooCommerce()
    if "handle" in first and "link" not in first:
        return Shopify()
    return Merchant() if {"id", "link", "image_link", "availability"} <= first.keys() else Plain()


def _is(row: Row, kind: str) -> bool:
    return kind in row.cells["type"].lower()  # It is a list: "variation, virtual".


def _inherit(cells: Cells, head: Cells, *also: str) -> Cells:
    if cells is not head:
        cells.update({field: cells[field] or head[field] for field in (*INHERITED, *also)})
        cells["title"] = head["title"]
    return cells
