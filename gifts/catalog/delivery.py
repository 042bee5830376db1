"""Where a product ships, at what cost and how fast."""

import csv
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache

from ..product import Shipping
from .prices import read_money
from .rows import Cells

TIMES = ["min_handling_time", "max_handling_time", "min_transit_time", "max_transit_time"]
# What the parts of a Merchant shipping cell are, by their number, when the header does not say.
LAYOUTS = {
    1: ["price"],
    2: ["country", "price"],
    3: ["country", "service", "price"],
    4: ["country", "region", "service", "price"],
    8: ["country", "region", "service", "price", *TIMES],
}
REGIONS = ("region", "postal_code", "location_id", "location_group_name")
EU = "AT BE BG CY CZ DE DK EE ES FI FR GR HR HU IE IT LT LU LV MT NL PL PT RO SE SI SK"
ANYWHERE = ("", "worldwide", "world", "international", "global", "all", "everywhere")


def shipping(cells: Cells, currency: str, *, delayed: bool) -> tuple[Shipping, ...]:
    """A row's ways of delivery. `delayed` marks goods on order, whose delivery time is unknown."""
    if cells["shipping"]:
        ways = _merchant(cells["shipping"], cells["max_handling_time"], currency)
    else:
        ways = ()
    if not ways or cells["ships_to"] or cells["delivery_days"]:
        ways = _with_columns(
            ways, cells["ships_to"], cells["shipping_cost"], cells["delivery_days"], currency
        )
    return tuple(way.model_copy(update={"days": None}) for way in ways) if delayed else ways


@lru_cache(maxsize=1024)  # A shop has few rates and repeats them on every row.
def _merchant(text: str, handling: str, currency: str) -> tuple[Shipping, ...]:
    national, regional = [], []
    for rate in _rates(text):
        cost = _cost(rate.get("price", ""), currency)
        days = _days(rate.get("max_transit_time", ""), rate.get("max_handling_time") or handling)
        for country in _countries(rate.get("country", "")):
            if any(map(rate.get, REGIONS)):  # A shopper's region is not known: promise nothing.
                regional.append(Shipping(country=country))
            else:
                national.append(Shipping(country=country, cost=cost, days=days))
    served = {way.country for way in national}
    return tuple(dict.fromkeys(national + [w for w in regional if w.country not in served]))


def _rates(text: str) -> Iterator[dict[str, str]]:
    """Split a shipping cell into rates at commas (not in numbers or quotes), and each at colons."""
    for column in text.splitlines():
        layout, _, cell = column.partition("\t")
        cell = re.sub(r"(:[^:;]*);(?=[^;,]*:|\s*$)", r"\1, ", cell)  # Meta also uses semicolons.
        for rate in re.findall(r'(?:"[^"]*"|(?<=\d),(?=\d)|[^,])+', cell):
            parts = [part.strip() for part in next(csv.reader([rate.strip()], delimiter=":"), [])]
            names = layout.split(":") if layout else LAYOUTS.get(len(parts), [])
            if len(parts) > len(names):
                raise ValueError(
                    f"{rate[:40]!r} does not fit the header: name its parts there, "
                    "as in shipping(country:price)"
                )
            if any(parts):
                yield dict(zip(names, parts, strict=False))


@lru_cache(maxsize=1024)
def _with_columns(
    ways: tuple[Shipping, ...], countries: str, cost: str, time: str, currency: str
) -> tuple[Shipping, ...]:
    """Fill in what is missing from a plain list's own delivery columns."""
    amount, days = _cost(cost, currency), _stated_days(time)
    filled = (
        Shipping(
            country=country,
            cost=amount if way.cost is None else way.cost,
            days=days if way.days is None else way.days,
        )
        for way in ways or [Shipping()]
        for country in ([way.country] if way.country else _countries(countries))
    )
    return tuple(way for way in filled if way != Shipping())


def _cost(text: str, currency: str) -> Decimal | None:
    if text.lower().startswith("free") and not re.search(r"\d", text):
        return Decimal(0)
    if not re.match(r"\S*\s?\d", text):  # Empty, or words such as "calculated at checkout".
        return None
    amount, code = read_money(text, currency)
    return amount if code == currency or not amount else None


def _days(transit: str, handling: str) -> int | None:
    if not transit:
        return None
    if not all(re.fullmatch(r"\d{1,4}(\.0+)?", days) for days in (transit, handling or "0")):
        raise ValueError("handling and transit times must be whole numbers of days")
    return _calendar(int(float(transit) + float(handling or 0)))


def _stated_days(text: str) -> int | None:
    """'5', '3-5 business days' or '2 weeks'. Anything else is unknown."""
    pattern = r"(?:\d+ ?(?:-|–|to) ?)?(\d{1,3})(?:[.,]0+)? ?(business |working )?(day|week)?s?"
    if not (match := re.fullmatch(pattern, text.lower())):
        return None
    days = int(match[1]) * (7 if match[3] == "week" else 1)
    return _calendar(days) if match[2] else days


def _calendar(business_days: int) -> int:
    """Convert business days to the most calendar days that they can span, weekends included."""
    return business_days + 2 * -(-business_days // 5)


def _countries(text: str) -> list[str | None]:
    found: list[str | None] = []
    for part in re.split(r"[,;|/]|(?<=\b[A-Z]{2}) (?=[A-Z]{2}\b)", text.strip(" ,;")):
        name = part.strip().lower()
        if name in ANYWHERE:
            found.append(None)
        elif name in _codes():
            found += _codes()[name].split()
        else:
            raise ValueError(f"{part.strip()[:40]!r} is not a country: write a code such as US")
    return found


@cache
def _codes() -> dict[str, str]:
    from babel import Locale

    names = {code: name for code, name in Locale("en").territories.items() if code.isalpha()}
    codes = {key.lower(): code for code, name in names.items() for key in (code, name)}
    return codes | {"uk": "GB", "usa": "US", "eu": EU, "european union": EU}
