"""What a pass over a catalog came to, and what its owner should be warned of."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from ..product import Product
from .lookalikes import KINDS, described
from .platforms import Platform
from .rows import Row, Skipped
from .stock import WITHHELD, understood
from .values import line

HOME_PAGE = re.compile(r"[^/]+//[^/?]+/?(index\.\w+)?(\?(utm_[^&]*&?)*+)?(#\w*)?")
WATCHED = [field for field in KINDS if not field.endswith("price") and field != "availability"]


class Report:
    """Totals that are kept up while a catalog is read.

    Attributes:
        size: The rows that were understood: those offered, and those that the shop withholds.
            Selling out leaves it as it was, while a file that is cut off or garbled lowers it.
        valid_until: The time at which a sale or a listing first begins or ends.
        image_hosts: How many products have their image at each origin.
        warnings: Whole sentences, filled in by `close`.
    """

    def __init__(self, shop_url: str) -> None:
        self.products = self.skipped = self.size = 0
        self.valid_until = math.inf
        self.image_hosts: Counter[str] = Counter()
        self.warnings: list[str] = []
        self._shop_url, self._home_links = shop_url, 0
        self._first_skip = ""
        self._unclear: dict[str, str] = {}  # By field: its first value that was not understood.

    def add(self, product: Product, rows: list[Row]) -> None:
        self.products += 1
        self.size += len(rows)
        self._home_links += product.url == self._shop_url or bool(HOME_PAGE.fullmatch(product.url))
        if product.image_url:
            self.image_hosts["/".join(product.image_url.split("/", 3)[:3])] += 1
        if product.valid_until:
            self.valid_until = min(self.valid_until, product.valid_until.timestamp())
        for row in rows:
            for field in WATCHED:
                if (text := row.cells.get(field)) and not understood(field, text[:40]):
                    self._unclear.setdefault(field, f"{text[:40]!r} in row {row.number}")

    def skip(self, skipped: Skipped) -> None:
        self.skipped += 1
        self.size += skipped.reason in WITHHELD
        self._first_skip = self._first_skip or f" (row {skipped.row}: {skipped.reason})"

    @property
    def emptiness(self) -> str:
        """What is wrong with a file that yields no product, to follow its name. Else empty."""
        return "" if self.products else f"has no product that can be bought{self._first_skip}"

    def close(self, unread: Mapping[str, str], platform: Platform) -> None:
        unread = {name: kind for name, kind in unread.items() if not platform.ignores(name)}
        self.warnings = [*map(line, self._warnings(unread)), *sorted(platform.warnings)]

    def _warnings(self, unread: Mapping[str, str]) -> Iterator[str]:
        if not self.products:
            yield f"The file {self.emptiness}."
        if unread:
            yield (
                f"These columns are not read: {described(unread)}. "
                "To have one read, name its field with --column FIELD=HEADER."
            )
        for field, example in self._unclear.items():
            yield f"Rows are offered whose {field} value is not understood, such as {example}."
        if self._home_links:
            some = f"{self._home_links:,} of {self.products:,} products link"
            yield (
                f"{'Every product links' if self._home_links == self.products else some} only to "
                "the shop's home page. Add a link column, or give --shop-url a pattern such as "
                "https://shop.example.com/p/{sku}."
            )
        if self.products and not self.image_hosts:
            yield "No product has an image."
