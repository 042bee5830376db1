"""The shops of a run: the workflow's deps."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from .catalog.values import line
from .feeds import keepers
from .product import Product
from .search import Query, Shop, open_catalog
from .search.index import as_shop
from .search.shop import joined

SAMPLES = Path(__file__).parent / "samples"


class Shops:
    """The shops that GiftGenius searches. Pass it to a controller as `deps`.

    For example: `Shops(my_search, open_catalog("feed.tsv"), rates={"EUR": 1.08, "USD": 1})`.

    Args:
        shops: Each is a `Shop`, or an async search function, which becomes a shop of that name.
        rates: The worth of one unit of each currency, in any common unit.
        timeout: The seconds that each shop has to answer.
        sample: True if the products are made up, so that the output says so.
    """

    def __init__(
        self,
        *shops: Shop | Callable[[Query], Awaitable[Sequence[Product]]],
        rates: Mapping[str, Decimal | float | str] | None = None,
        timeout: float = 5,
        sample: bool = False,
    ) -> None:
        if not shops:
            raise ValueError("Shops needs at least one shop or async search function.")
        self.rates = {code.upper(): _rate(code, rate) for code, rate in (rates or {}).items()}
        self.timeout, self.sample = timeout, sample
        self.by_name: dict[str, Shop] = {}
        self.tool_names: dict[str, str] = {}
        for shop in shops:
            self._add(shop if isinstance(shop, Shop) else Shop(_name(shop), shop))

    def __len__(self) -> int:
        return len(self.by_name)

    @property
    def currencies(self) -> list[str]:
        """The currencies that the shops are known to use, the first shop's first."""
        return list(dict.fromkeys(c for s in self.by_name.values() for c in sorted(s.currencies)))

    def _add(self, shop: Shop) -> None:
        # Names can collide: two files called "products.csv", or two names that give one tool name.
        place = len(self) + 1
        name = f"{shop.name} ({place})" if shop.name in self.by_name else shop.name
        tool = "search_" + (re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:48] or "shop")
        self.by_name[name] = shop
        self.tool_names[name] = f"{tool}__{place}" if tool in self.tool_names.values() else tool


def _name(search: object) -> str:
    if not callable(search):
        raise TypeError(f"A shop is a Shop or an async function, not {search!r}.")
    return str(getattr(search, "__name__", "shop")).removeprefix("search_")


def _rate(code: str, rate: Decimal | float | str) -> Decimal:
    try:
        if 0 < Decimal(str(rate)) < Decimal("Infinity"):
            return Decimal(str(rate))
    except InvalidOperation:
        pass
    raise ValueError(f"The rate for {code} must be a number above zero, not {rate!r}.")


@asynccontextmanager
async def open_shops(options: Mapping[str, Any], owner: str | None) -> AsyncIterator[Shops]:
    """The catalogs that a run's options name, or else the sample shops."""
    yield await asyncio.to_thread(_open, options)


async def refresh_catalogs(options: Mapping[str, Any]) -> None:
    """Fetch and index whichever of the options' catalogs is due. A bad one raises nothing."""
    await asyncio.gather(
        *(asyncio.wrap_future(k.refresh_in_background()) for k in keepers(options))
    )


def catalog_health(options: Mapping[str, Any]) -> list[str]:
    """One sentence for each catalog that is out of date or unusable. It uses no network."""
    return [problem for keeper in keepers(options) if (problem := keeper.health())]


def catalog_warnings(options: Mapping[str, Any]) -> list[str]:
    return [warning for keeper in keepers(options) for warning in keeper.warnings()]


def image_origins(options: Mapping[str, Any]) -> list[str]:
    """Where the catalogs' images are hosted, in a form that is safe in a header."""
    hosts = {host for keeper in keepers(options) for host in keeper.open()[1].image_hosts}
    return sorted(host for host in hosts if re.fullmatch(r"https?://[\w.:\[\]-]+", host, re.A))


def _open(options: Mapping[str, Any]) -> Shops:
    shops = [as_shop(keeper.source.shop_name, keeper.open()[0]) for keeper in keepers(options)]
    if shops and (name := line(str(options.get("shop_name") or ""))):
        shops = [joined(name, shops)]
    samples = [] if shops else [open_catalog(path) for path in sorted(SAMPLES.glob("*.tsv"))]
    return Shops(*shops, *samples, rates=options.get("rates"), sample=not shops)
