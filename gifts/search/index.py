"""A catalog file as a shop: its SQLite index, built once for each version of the file."""

import asyncio
import hashlib
import math
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from platformdirs import user_cache_path

from ..product import Product
from .listing import MOST_TEXT, Listing
from .retrieval import SHIPPING, Index
from .shop import Query, Shop

Progress = Callable[[int], None]
_BATCH = 1000
_ABANDONED = 3600  # Seconds without a write, after which a half-built index has no builder.

_BEGIN = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE products (id TEXT, json TEXT);
CREATE TABLE summary (skipped, valid_until);
CREATE TEMP TABLE staged (
    product, currency, price, shipping, gender, youngest, oldest, kind, category, labels, about
);
"""
# Offers are numbered by currency and price, so a budget is a range of row ids. FTS5 reads such a
# range in order and stops early, however many products match.
_FINISH = """
CREATE INDEX by_id ON products (id);
CREATE TABLE routes (shipping TEXT UNIQUE);
INSERT INTO routes SELECT DISTINCT shipping FROM staged;
CREATE TABLE offers AS
    SELECT product, currency, price, routes.rowid AS route, gender, youngest, oldest
    FROM staged JOIN routes USING (shipping) ORDER BY currency, price, product;
CREATE INDEX by_price ON offers (currency, price);
CREATE TABLE currencies AS
    SELECT currency, min(rowid) AS first, max(rowid) AS last FROM offers GROUP BY currency;
CREATE VIRTUAL TABLE words USING fts5 (
    kind, category, labels, about, content = '', columnsize = 0, tokenize = 'porter unicode61'
);
INSERT INTO words (rowid, kind, category, labels, about)
    SELECT offers.rowid, kind, category, labels, about
    FROM offers CROSS JOIN staged ON staged.rowid = offers.product ORDER BY offers.rowid;
INSERT INTO words (words) VALUES ('optimize');
"""


def open_catalog(
    path: str | os.PathLike[str],
    *,
    shop_url: str | None = None,
    currency: str | None = None,
    progress: Progress | None = None,
) -> Shop:
    """Open a catalog file as a `Shop`, building its search index if there is no current one.

    It blocks while it builds, and calls `progress` with the number of products so far.
    """
    path = Path(path)
    target = _place(path, shop_url, currency)
    index = None
    with suppress(sqlite3.DatabaseError):  # Absent or damaged.
        index = Index(target)
    if index is None or index.valid_until < time.time():
        _build(target, _Reading(path, shop_url, currency), progress)
        index = Index(target)

    async def search(query: Query) -> list[Product]:
        return await asyncio.to_thread(index.search, query)

    async def lookup(id: str) -> Product | None:
        return await asyncio.to_thread(index.lookup, id)

    return Shop(path.stem, search, lookup, frozenset(index.currencies), index.skipped)


def _place(path: Path, *options: str | None) -> Path:
    """The index's path. It depends on our code too, as a new release may read files differently."""
    gifts = Path(__file__).parents[1]
    code = [gifts / "product.py", *gifts.glob("catalog/*.*"), *gifts.glob("search/*.*")]
    try:
        stats = [file.stat() for file in (path, *sorted(code))]
    except OSError as error:
        raise _error(f"Cannot read {path}: {error.strerror}") from error
    version = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    name = f"{_digest((path.resolve(), options))}-{_digest(version)}.sqlite"
    return user_cache_path("phasegate") / "catalogs" / name


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


@dataclass
class _Reading:
    """A file's products and, once they are read, what else the index keeps of it."""

    path: Path
    shop_url: str | None
    currency: str | None
    skipped: int = 0
    valid_until: float = math.inf

    def __iter__(self) -> Iterator[Product]:
        from ..catalog import read_catalog

        empty, why = True, ""
        for row in read_catalog(self.path, shop_url=self.shop_url, currency=self.currency):
            if not isinstance(row, Product):
                why, self.skipped = why or f" (row {row.row}: {row.reason})", self.skipped + 1
                continue
            if row.valid_until:
                self.valid_until = min(self.valid_until, row.valid_until.timestamp())
            empty = False
            yield row
        if empty:
            raise _error(f"{self.path} has no product that can be bought{why}")


def _build(target: Path, reading: _Reading, progress: Progress | None) -> None:
    """Build in a temporary file and rename it, so that other processes never see half an index."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(".part", target.stem, target.parent)
        os.close(handle)
        try:
            with closing(sqlite3.connect(name)) as db:
                _fill(db, reading, progress)
            with open(name, "rb+") as file:
                os.fsync(file)
            os.replace(name, target)
        finally:
            Path(name).unlink(missing_ok=True)
    except (OSError, sqlite3.OperationalError) as error:
        raise _error(f"Cannot write the search index in {target.parent}: {error}") from error
    _remove_old(target)


def _fill(db: sqlite3.Connection, reading: _Reading, progress: Progress | None) -> None:
    db.executescript(_BEGIN)
    count, products = 0, iter(reading)
    while batch := list(islice(products, _BATCH)):
        stored = ((p.id, p.model_dump_json(exclude_defaults=True)) for p in batch)
        db.executemany("INSERT INTO products VALUES (?, ?)", stored)
        db.executemany("INSERT INTO staged VALUES (?,?,?,?,?,?,?,?,?,?,?)", _rows(batch, count + 1))
        count += len(batch)
        if progress:
            progress(count)
    db.execute("INSERT INTO summary VALUES (?, ?)", (reading.skipped, reading.valid_until))
    db.executescript(_FINISH)


def _rows(products: list[Product], first: int) -> Iterable[tuple[object, ...]]:
    for number, product in enumerate(products, first):
        item = Listing(product)
        facts = (product.currency, float(product.price), SHIPPING.dump_json(product.shipping))
        kinds = item.heads | item.category.leaf
        # Joined, so that "sofa" finds what is a sofa and not what is a "sofa cushion".
        kind = " ".join(phrase.replace(" ", "") for phrase in kinds)
        text = (kind, item.category.text, item.labels, product.description[:MOST_TEXT])
        yield (number, *facts, item.gender, *item.ages, *text)


def _remove_old(target: Path) -> None:
    """Delete the file's older indexes. A shop that has one open can go on reading it."""
    for file in target.parent.glob(target.name.split("-")[0] + "-*"):
        with suppress(OSError):
            building = file.suffix == ".part" and time.time() - file.stat().st_mtime < _ABANDONED
            if file != target and not building:
                file.unlink()


def _error(message: str) -> ValueError:
    from ..catalog import CatalogError  # With its parsers, which an indexed catalog does not need.

    return CatalogError(message)
