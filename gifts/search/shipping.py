"""What a product costs once delivered, and when it arrives."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import ROUND_UP, Decimal, localcontext

from ..product import Product, Profile, Shipping
from .shop import Rates


def convert(amount: Decimal, source: str, target: str, rates: Rates) -> Decimal | None:
    """None when there is no rate to compare the two currencies by."""
    if source == target:
        return amount
    if not (rates.get(source) and rates.get(target)):
        return None
    return amount * Decimal(str(rates[source])) / Decimal(str(rates[target]))


def routes(shipping: Sequence[Shipping], country: str | None) -> list[Shipping]:
    """The ways to ship to the country. With no shipping data: one way, of unknown cost and time."""
    ways = shipping or [Shipping()]
    return [way for way in ways if not country or way.country in (None, country.upper())]


def best_route(shipping: Sequence[Shipping], profile: Profile, today: date) -> Shipping | None:
    """The cheapest way that is not known to be late, where what is known beats what is not."""
    ways = routes(shipping, profile.country)
    if profile.needed_by:
        left = (profile.needed_by - today).days
        timely = [way for way in ways if way.days is not None and way.days <= left]
        ways = timely or [way for way in ways if way.days is None]
    return min(ways, key=lambda way: (way.cost is None, way.cost or 0), default=None)


def fastest_days(shipping: Sequence[Shipping], country: str | None) -> int | None:
    known = [way.days for way in routes(shipping, country) if way.days is not None]
    return min(known, default=None)


def total(product: Product, profile: Profile, today: date, rates: Rates) -> Decimal | None:
    """The price with known shipping, in the budget's currency; None without a rate."""
    way = best_route(product.shipping, profile, today)
    amount = product.price + (way.cost if way and way.cost else 0)
    return convert(amount, product.currency, profile.currency or product.currency, rates)


def delivery(product: Product, profile: Profile, today: date) -> str:
    """Describe a product's delivery in one line, using only what its catalog says."""
    way = best_route(product.shipping, profile, today)
    if way is None:
        return f"It {undeliverable(product, profile, today)}"
    place = f" to {way.country}" if way.country else ""
    if way.days is None and way.cost is None:
        return f"Ships{place}; time and cost unknown" if place else "Delivery time and cost unknown"
    when = f"by {arrival(today, way.days)}" if way.days is not None else "time unknown"
    return f"Delivery{place}: {when}, {_postage(way, product.currency)}"


def undeliverable(product: Product, profile: Profile, today: date) -> str:
    """Why a product has no `best_route`."""
    days = fastest_days(product.shipping, profile.country)
    if days is None:
        return f"does not ship to {profile.country}"
    return f"would arrive too late, by {arrival(today, days)}"


def arrival(today: date, days: int) -> str:
    day = today + timedelta(days=min(days, (date.max - today).days))
    return f"{day.day} {day:%b}" + (f" {day.year}" if day.year != today.year else "")


def money(amount: Decimal, currency: str) -> str:
    with localcontext(rounding=ROUND_UP):  # Round up, so an advised budget is enough.
        return f"{amount:,.2f} {currency}"


def _postage(way: Shipping, currency: str) -> str:
    if way.cost is None:
        return "shipping cost unknown"
    return f"{money(way.cost, currency)} shipping" if way.cost else "free shipping"
