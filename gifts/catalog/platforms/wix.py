"""Wix Stores' product export: the older one, with handleId, and the newer, with MEDIA rows."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from ..rows import Cells, Row
from .base import NO_PARENT, Platform, family, file_under, refused, slug

MEDIA = "https://static.wixstatic.com/media/"
GUESSED_LINKS = (
    "Wix exports no links, so they are made from the products' names. "
    "The link of a product that was renamed, or given its own address, will be wrong."
)


class Wix(Platform):
    """A variant has its own price in the newer export, and a surcharge in the older."""

    name = "Wix export"
    marks = ("handle_id field_type", "handle field_type", "handle_id name discount_mode")
    columns = """
        id handle_id handle
        kind field_type
        description plain_description
        image_link product_image_url media
        product_type collection primary_category_slug category_slugs
        surcharge surcharge
        discount discount_value
        discount_mode discount_mode
        backorders pre_order_enabled
    """
    ignored = """cost strikethrough_price pre_order_* base_unit* total_units* ribbon
        product_option_* additional_info_* modifier_* custom_text_*"""

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        return ((row.cells["id"], row) for row in rows)

    def variants(self, rows: list[Row]) -> list[Row]:
        head = next((row for row in rows if row.cells["kind"].lower() in ("product", "")), None)
        if head is None:
            return refused(rows, NO_PARENT)
        cells = head.cells
        cells["image_link"] = _image(next(filter(None, (r.cells["image_link"] for r in rows)), ""))
        file_under(cells, cells["product_type"].split(";"))
        cells["handle"] = slug(cells["title"])
        cells["page"] = f"product-page/{quote(cells['handle'])}"
        if not cells["link"]:
            self.warnings.add(GUESSED_LINKS)
        _read_discount(cells)
        variants = [row for row in rows if row.cells["kind"].lower() == "variant"]
        for row in variants:
            row.cells["image_link"] = _image(row.cells["image_link"])
            row.cells["discount"] = cells["discount"]
        return family(head, rows, variants, "price", "discount_percent", "quantity", "backorders")


def _read_discount(cells: Cells) -> None:
    if cells["discount_mode"].lower() == "percent":
        cells["discount_percent"], cells["discount"] = cells["discount"], ""


def _image(media: str) -> str:
    """The first image, which an export gives as an id in Wix's own media library."""
    first = re.sub(r"^wix:image://v1/([^/#]+).*", r"\1", media.partition(";")[0].strip())
    return first if not first or "/" in first else MEDIA + first
