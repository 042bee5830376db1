"""Turn a catalog file into products, and account for every row."""

import codecs
import logging
import marshal
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

from ..product import Product
from .columns import Columns
from .files import READERS, kind_of, reading
from .offers import Incomplete, Options, offer
from .platforms import fitting
from .prices import is_code
from .report import Report
from .rows import CatalogError, Cells, Row, Skipped
from .values import line, prose, web_address

log = logging.getLogger("phasegate.gifts")


def read_catalog(
    path: str | os.PathLike[str],
    *,
    shop_url: str | None = None,
    currency: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Iterator[Product | Skipped]:
    """Stream the products that can be bought, and the rows that were left out.

    `CatalogError` can come at any point. What may have been misread is logged at the end.

    Args:
        path: A feed or an export.
        shop_url: The shop's address, for a file with no links.
        currency: A code such as USD, for a file with no currency.
        columns: The header of the column that holds each field, as in `{"price": "Preis"}`.
        encoding: The file's encoding, if it is not UTF-8.
    """
    catalog = Catalog(
        path, shop_url=shop_url, currency=currency, columns=columns, encoding=encoding
    )
    for entry in catalog:
        yield entry.product if isinstance(entry, Listing) else entry
    for warning in catalog.report.warnings:
        log.warning("%s: %s", line(str(path)), warning)


@dataclass(frozen=True)
class Listing:
    """A product, with the rows of the file that it came from."""

    product: Product
    rows: list[int]  # Its own, and those of the variants and images that were folded into it.


class Catalog:
    """One pass over a file. `format` is known once the pass has begun, and `report` at its end.

    It takes the arguments of `read_catalog`, and the `name` that errors call the file by.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        shop_url: str | None = None,
        currency: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        name: str = "",
    ) -> None:
        self.format, self.name = "", name or str(path)
        self._path = Path(path)
        self._options = _options((shop_url or "").strip(), (currency or "").strip())
        self._columns, self._encoding = Columns(columns or {}), _encoding(encoding or "utf-8")
        self.report = Report(self._options.shop_url)
        self._first_rows: dict[str, int] = {}  # By product id.
        self._lack = ""

    def __iter__(self) -> Iterator[Listing | Skipped]:
        with reading(self.name, self._encoding):
            kind = kind_of(self._path, self._encoding)
            rows = self._rows(kind)
            if not (first := next(rows, None)):
                raise CatalogError("has no products in it")
            platform = (self._columns.platform or fitting(first.cells))()
            self.format = f"{platform.name} ({kind})"
            platform.look_ahead(self._rows(kind))
            for group in _groups(platform.keyed(chain([first], rows))):
                yield from self._fold(platform.variants(group))
            self._columns.require(self._columns.seen)
            if self._lack and not self._first_rows:
                raise CatalogError(f"has {self._lack}")
            self.report.close(self._columns.unread, platform)

    def _rows(self, kind: str) -> Iterator[Row]:
        return READERS[kind](self._path, self._columns, self._encoding)

    def _fold(self, rows: list[Row]) -> Iterator[Listing | Skipped]:
        """One product at its cheapest purchasable price, and the rows that are no part of it."""
        offers, reasons = self._offers(rows)
        if offers:
            best = min(offers, key=lambda product: product.price)
            kept = [row for row, reason in zip(rows, reasons, strict=True) if not reason]
            if (earlier := self._first_rows.get(best.id)) is None:
                self._first_rows[best.id] = kept[0].number
                self.report.add(best, kept)
                yield Listing(best, sorted({row.number for row in kept}))
            else:
                reasons = [reason or f"repeats the id of row {earlier}" for reason in reasons]
        else:
            reasons = [reason or next(filter(None, reasons), "no price") for reason in reasons]
        for row, reason in zip(rows, reasons, strict=True):
            if reason:
                skipped = Skipped(row.number, prose(row.cells["title"]), line(reason))
                self.report.skip(skipped)
                yield skipped

    def _offers(self, rows: list[Row]) -> tuple[list[Product], list[str]]:
        """What can be bought, and for each row why it cannot, if it cannot."""
        offers: list[Product] = []
        reasons = [row.fault for row in rows]
        for index, row in enumerate(rows):
            if row.fault or not row.for_sale:
                continue
            try:
                product = offer(row.cells, self._options)
                if offers and product.currency != offers[0].currency:
                    raise ValueError(f"in {product.currency}, unlike the product's other variants")
                offers.append(product)
            except ValueError as error:
                reasons[index] = str(error)
                if isinstance(error, Incomplete):
                    self._lack = max(self._lack, str(error), key=len)
        return offers, reasons


def _options(shop_url: str, currency: str) -> Options:
    url = shop_url and web_address(shop_url if "://" in shop_url else f"https://{shop_url}")
    if shop_url and not (url and re.match(r"[^/]+//[^/:]+(:\d+)?(/|\?|$)", url)):
        raise CatalogError(
            f"--shop-url takes an address like https://shop.example, not {shop_url!r}"
        )
    if currency and not is_code(currency.upper()):
        raise CatalogError(f"--currency takes a code like USD or EUR, not {currency!r}")
    return Options(url, currency.upper())


def _encoding(name: str) -> str:
    """The encoding's name, or nothing for UTF-8, which needs none."""
    try:
        b"1234".decode(name, "ignore")  # Unlike a look-up, this refuses codecs such as base64.
    except (LookupError, ValueError):
        raise CatalogError(f"--encoding takes a name like cp1252 or utf-16, not {name!r}") from None
    return "" if codecs.lookup(name).name == "utf-8" else name


def _groups(keyed: Iterable[tuple[str, Row]]) -> Iterator[list[Row]]:
    """Group rows by product. Variants can lie anywhere, so they wait on disk until the end."""
    # An empty name is a temporary database. The iterator may be advanced from any thread.
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE rows (product INTEGER, number INTEGER, row BLOB)")
        spool.execute("CREATE INDEX in_order ON rows (product, number)")
        places: dict[str, int] = {}
        for key, row in keyed:
            if key:
                place = places.setdefault(key, len(places))
                values = (place, row.number, marshal.dumps((dict(row.cells), row.fault)))
                spool.execute("INSERT INTO rows VALUES (?, ?, ?)", values)
            else:
                yield [row]
        waiting = spool.execute("SELECT * FROM rows ORDER BY product, number")
        for _, group in groupby(waiting, key=lambda found: found[0]):
            rows = ((number, *marshal.loads(row)) for _, number, row in group)
            yield [Row(number, Cells(cells), fault) for number, cells, fault in rows]
