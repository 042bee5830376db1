"""Etsy's download of the listings that are for sale."""

from collections.abc import Iterable, Iterator
from urllib.parse import quote

from ..offers import made_up_id
from ..rows import Row
from .base import Platform, whole


class Etsy(Platform):
    """One row for each listing. Few downloads have the listing's id, which its link needs."""

    name = "Etsy listings"
    marks = ("image1 currency_code", "image1 materials", "variation_1_type variation_1_values")
    columns = """
        listing listing_id
        materials materials
    """
    ignored = "variation_*"

    def keyed(self, rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
        skus = {""}
        for row in rows:
            cells = row.cells
            if listing := whole(cells["listing"]):
                cells["id"] = listing
                cells["link"] = cells["link"] or f"https://www.etsy.com/listing/{quote(listing)}"
            elif cells["sku"] in skus:  # Listings may share one.
                cells["id"] = cells["id"] or made_up_id(cells)
            skus.add(cells["sku"])
            cells["tags"] = f"{cells['tags']},{cells['materials']}".replace("_", " ")
            yield "", row
