"""`phasegate catalog`: what GiftGenius makes of a shop's export."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from . import options as opt

if TYPE_CHECKING:
    from decimal import Decimal

    from ...gifts.catalog.reader import Catalog, Listing
    from ...gifts.catalog.rows import Skipped

SHOWN = 5


def catalog(
    file: Annotated[
        str, typer.Argument(help="A feed or export, or its URL: TSV, CSV, XML, xlsx or JSON.")
    ],
    shop_url: Annotated[
        str | None, typer.Option(help="The shop's address, for a file with no links.")
    ] = None,
    currency: Annotated[
        str | None, typer.Option(help="A code such as USD, for a file with no currency.")
    ] = None,
    column: opt.ColumnOption = None,
    encoding: opt.EncodingOption = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Let it replace a much longer last good copy.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every product and skipped row as JSON.")
    ] = False,
) -> None:
    """Say what a catalog holds, which rows are skipped and why, and what may be misread."""
    from ...gifts.catalog.reader import Catalog
    from ...gifts.feeds import accept_size, local_copy, sources
    from ..loading import gift_options
    from ..terminal.plain import say

    options = gift_options([file], shop_url, currency, None, column=column, encoding=encoding)
    (source,) = sources(options)
    with local_copy(source) as path:
        read = Catalog(path, **source.reading)
        _report(read, as_json)
        if read.report.emptiness and (accept or not as_json):
            raise ValueError(source.masked(f"{read.name} {read.report.emptiness}"))
    if accept:
        kept = accept_size(source, read.report.size)
        say("It will be used from the next refresh." if kept else "No copy of it is kept here.")


def _report(source: "Catalog", as_json: bool) -> None:
    from ...gifts.catalog.reader import Listing

    skipped: list[Skipped] = []

    def listings() -> Iterator[Listing]:
        for entry in source:
            if isinstance(entry, Listing):
                yield entry
            else:
                skipped.append(entry)
        skipped.sort(key=lambda entry: entry.row)

    if as_json:
        _print_json(source, listings(), skipped)
    else:
        encoding = sys.stdout.encoding or "utf-8"  # Not every console has every letter.
        for line in _summary(source, listings(), skipped):
            print(line.encode(encoding, "replace").decode(encoding))


def _print_json(source: "Catalog", listings: Iterable["Listing"], skipped: list["Skipped"]) -> None:
    """Write to a temporary file first, so that an error leaves no partial JSON on stdout."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile("w+", encoding="ascii") as out:
        lists = {'{"products": [': map(_card, listings), '\n], "skipped": [': map(asdict, skipped)}
        for opening, entries in lists.items():
            out.write(opening)
            out.writelines(f"{',' * bool(i)}\n  {json.dumps(e)}" for i, e in enumerate(entries))
        out.write(f'\n], "warnings": {json.dumps(source.report.warnings)}}}\n')
        out.seek(0)
        shutil.copyfileobj(out, sys.stdout)


def _card(listing: "Listing") -> dict[str, object]:
    product = listing.product
    return {
        "id": product.id,
        "title": product.title,
        "shortDescription": _shorten(product.description, 200),
        "price": float(product.price),
        "currency": product.currency,
        "imageUrl": product.image_url,
        "purchaseUrl": product.url,
        "category": product.category,
        "shipping": [
            {"country": way.country, "cost": _number(way.cost), "days": way.days}
            for way in product.shipping
        ],
        "rows": listing.rows,
    }


def _number(amount: "Decimal | None") -> float | None:
    return None if amount is None else float(amount)


def _summary(
    source: "Catalog", listings: Iterable["Listing"], skipped: list["Skipped"]
) -> Iterator[str]:
    totals: Counter[str] = Counter()
    currencies: Counter[str] = Counter()
    countries: set[str] = set()
    examples: list[str] = []
    for listing in listings:
        product, ways = listing.product, listing.product.shipping
        currencies[product.currency] += 1
        countries.update(way.country for way in ways if way.country)
        totals.update(
            products=1,
            folded=len(listing.rows) - 1,
            countries=any(way.country for way in ways),
            cost=any(way.cost is not None for way in ways),
            time=any(way.days is not None for way in ways),
        )
        if len(examples) < SHOWN:
            price = f"{product.price:,.2f} {product.currency}"
            examples.append(f"  {_shorten(product.title, 60)}, {price}, {product.url}")
    yield f"Format: {source.format}"
    yield f"Read {_count(totals['products'], 'product')}" + (", such as:" if examples else ".")
    yield from examples
    if totals["folded"]:
        yield f"Folded into them: {_count(totals['folded'], 'more row')} of variants or images."
    if currencies:
        yield "Currencies: " + ", ".join(f"{code} ({n:,})" for code, n in currencies.most_common())
        yield f"Delivery: {_delivery(totals, countries)}"
    yield f"Skipped {_count(len(skipped), 'row')}" + (":" if skipped else ".")
    for entry in skipped:
        title = f" ({_shorten(entry.title, 60)})" if entry.title else ""
        yield f"  row {entry.row}{title}: {entry.reason}"
    yield from (f"Warning: {warning}" for warning in source.report.warnings)


def _delivery(totals: Counter[str], countries: set[str]) -> str:
    facts = ("countries", "cost", "time")
    if not any(totals[fact] for fact in facts):
        return "unknown; the file does not say."
    known = ", ".join(f"{fact} for {totals[fact]:,}" for fact in facts)
    places = f" Ships to {', '.join(sorted(countries))}." if countries else ""
    return f"the file gives {known} of {_count(totals['products'], 'product')}.{places}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rsplit(" ", 1)[0] + "…"
