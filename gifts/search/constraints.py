"""The hard constraints: what rules a product out, however well it matches."""

from datetime import date

from ..product import Product, Profile
from .shipping import best_route, money, total, undeliverable
from .shop import Rates


def objections(product: Product, profile: Profile, today: date, rates: Rates) -> list[str]:
    """The constraints that the product breaks, each as words that can follow its title."""
    found = [] if product.in_stock else ["is out of stock"]
    if best_route(product.shipping, profile, today) is None:
        found.append(undeliverable(product, profile, today))
    if profile.budget is not None:
        cost = total(product, profile, today, rates)
        if cost is None:
            found.append(f"is priced in {product.currency}, with no rate to {profile.currency}")
        elif cost > profile.budget:
            found.append(f"costs {money(cost, profile.currency or product.currency)}, over budget")
    title = product.title.lower()
    return found + [f"is to be avoided ({w})" for w in profile.avoid if w.rstrip("s") in title]
