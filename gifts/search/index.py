"""A catalog file as a shop: its SQLite index, built once for each version of the file."""

import asyncio
import hashlib
import json
import logging
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..catalog.reader import Catalog
from ..catalog.rows import CatalogError, Skipped
from ..product import Product
from .listing import MOST_TEXT, Listing
from .retrieval import SHIPPING, Index
from .shop import Query, Shop

log = logging.getLogger("phasegate.gifts")
Progress = Callable[[int], None]
_BATCH = 1000
_IMAGE_HOSTS = 50  # How many are kept, the most used first.
_ABANDONED = 3600  # Seconds without a write, after which a half-built index has no builder.

_BEGIN = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE products (id TEXT, json TEXT);
CREATE TABLE summary (skipped, valid_until);
CREATE TABLE facts (json TEXT);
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


@dataclass(frozen=True)
class Facts:
    """What an index keeps of its catalog's `Report`."""

    size: int
    warnings: list[str]
    image_hosts: list[str]


def open_catalog(
    path: str | os.PathLike[str],
    *,
    shop_url: str | None = None,
    currency: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Shop:
    """Open a catalog file as a `Shop`, building its search index if there is no current one.

    It blocks while it builds, and calls `progress` with the number of products so far. The other
    arguments are those of `read_catalog`.
    """
    path = Path(path)
    reading = {"shop_url": shop_url, "currency": currency, "columns": columns, "encoding": encoding}
    index, facts = open_index(path, reading, user_cache_path("phasegate") / "catalogs", progress)
    for warning in facts.warnings:
        log.warning("%s: %s", path.name, warning)
    return as_shop(path.stem, index)


def open_index(
    path: Path, reading: Mapping[str, Any], folder: Path, progress: Progress | None = None
) -> tuple[Index, Facts]:
    """The file's index in `folder`, built if need be. `reading` holds `Catalog`'s arguments."""
    target = folder / _file_name(path, reading)
    index = None
    with suppress(sqlite3.DatabaseError):  # Absent or damaged.
        index = Index(target)
    if index is None or index.valid_until < time.time():
        _build(target, Catalog(path, **reading), progress)
        index = Index(target)
    return index, Facts(**json.loads(index.db.execute("SELECT json FROM facts").fetchone()[0]))


def as_shop(name: str, index: Index) -> Shop:
    async def search(query: Query) -> list[Product]:
        return await asyncio.to_thread(index.search, query)

    async def lookup(id: str) -> Product | None:
        return await asyncio.to_thread(index.lookup, id)

    return Shop(name, search, lookup, frozenset(index.currencies), index.skipped)


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


def version_of(file: Path) -> str:
    """A text that changes whenever the file does."""
    stat = file.stat()
    return digest((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _file_name(path: Path, reading: Mapping[str, Any]) -> str:
    """The index's name. It depends on our code too, as a new release may read files differently."""
    try:
        version = version_of(path), _code_version()
    except OSError as error:
        raise CatalogError(f"Cannot read {path}: {error.strerror}") from error
    return f"{digest((path.resolve(), reading))}-{digest(version)}.sqlite"


@cache
def _code_version() -> list[str]:
    gifts = Path(__file__).parents[1]
    code = [gifts / "product.py", *gifts.glob("catalog/**/*.py"), *gifts.glob("search/*.*")]
    return [version_of(file) for file in sorted(code)]


def _build(target: Path, catalog: Catalog, progress: Progress | None) -> None:
    """Build in a temporary file and rename it, so that other processes never see half an index."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(".part", target.stem, target.parent)
        os.close(handle)
        try:
            with closing(sqlite3.connect(name)) as db:
                _fill(db, catalog, progress)
            with open(name, "rb+") as file:
                os.fsync(file)
            os.replace(name, target)
        finally:
            Path(name).unlink(missing_ok=True)
    except (OSError, sqlite3.OperationalError) as error:
        raise CatalogError(f"Cannot write the search index in {target.parent}: {error}") from error
    _remove_old(target)


def _fill(db: sqlite3.Connection, catalog: Catalog, progress: Progress | None) -> None:
    db.executescript(_BEGIN)
    count, products = 0, (entry.product for entry in catalog if not isinstance(entry, Skipped))
    while batch := list(islice(products, _BATCH)):
        stored = ((p.id, p.model_dump_json(exclude_defaults=True)) for p in batch)
        db.executemany("INSERT INTO products VALUES (?, ?)", stored)
        db.executemany("INSERT INTO staged VALUES (?,?,?,?,?,?,?,?,?,?,?)", _rows(batch, count + 1))
        count += len(batch)
        if progress:
            progress(count)
    report = catalog.report
    if report.emptiness:
        raise CatalogError(f"{catalog.name} {report.emptiness}")
    hosts = [host for host, _ in report.image_hosts.most_common(_IMAGE_HOSTS)]
    facts = Facts(report.size, report.warnings, hosts)
    db.execute("INSERT INTO facts VALUES (?)", [json.dumps(asdict(facts))])
    db.execute("INSERT INTO summary VALUES (?, ?)", (report.skipped, report.valid_until))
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
