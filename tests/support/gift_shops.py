"""Small shops in memory, for tests of GiftGenius."""

from phasegate.fsm import Controller
from phasegate.gifts import Product, Shop, workflow
from phasegate.gifts.offline import OfflineModel

KINDS = {
    "Camping": "Tent Stove Lantern Hammock Mat Compass Flask Stool Tarp Torch Pillow Shovel",
    "Fishing": "Rod Reel Net Lure Vest",
    "Tea": "Pot Caddy Strainer Sampler",
}


def product(id, title, price, currency="USD", **more):
    at = id.replace(" ", "-")
    links = {"url": f"https://example.com/p/{at}", "image_url": f"https://example.com/i/{at}.jpg"}
    return Product(id=id, title=title, price=price, currency=currency, **links | more)


def stock(currency="USD", **more):
    """Each interest's products cost 10, 15, 20 and so on."""
    return [
        product(f"{interest}-{kind}", f"{interest} {kind}", 10 + 5 * n, currency, **more)
        for interest, kinds in KINDS.items()
        for n, kind in enumerate(kinds.split())
    ]


def shop(name="outfitter", products=None, log=None):
    """It answers every search with all that it has."""
    by_id = {each.id: each for each in (stock() if products is None else products)}

    async def search(query):
        if log is not None:
            log.append(query)
        return list(by_id.values())

    async def lookup(id):
        return by_id.get(id)

    return Shop(name, search, lookup, frozenset(each.currency for each in by_id.values()))


async def ask(message, shops, model=None):
    async with Controller(workflow, store=":memory:", deps=shops, model=model) as controller:
        return await controller.start(message)


class Counting(OfflineModel):
    calls = 0

    async def complete(self, request):
        self.calls += 1
        return await super().complete(request)
