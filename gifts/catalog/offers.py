"""One row as a product, or the reason why it cannot be bought."""

import hashlib
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from urllib.parse import quote, urljoin

from ..product import Product
from .delivery import shipping
from .prices import changed, read_money
from .rows import Cells
from .stock import on_order, unlisted
from .values import above_zero, flag, line, listed, next_change, prose, web_address, within

BETWEEN_IMAGES = re.compile(r"[,;| ](?:(?=https?://)|(?<! ) )")
TOTALS = {"total", "totals", "subtotal", "grand total", "sum"}
GENDERS = {"male": "male", "men": "male", "female": "female", "women": "female"}
# Shopify adds a note to each: "Adult (13+ years old)".
AGE_GROUPS = {group: group for group in ("newborn", "infant", "toddler", "kids", "adult")}
AGE_GROUPS["teen"] = "adult"  # Meta's word. In a Merchant feed, "adult" includes teenagers.


@dataclass(frozen=True)
class Options:
    """What the user supplies because the file does not."""

    shop_url: str
    currency: str

    @cached_property
    def base(self) -> str:
        """What relative addresses are joined to. Of a pattern, only the host will do."""
        return urljoin(self.shop_url, "/") if "{" in self.shop_url else self.shop_url


class Incomplete(ValueError):
    """The error for a row that lacks a link or a currency, which an option could supply."""


def offer(cells: Cells, options: Options) -> Product:
    """Make a product of a row, or raise ValueError with the reason to skip the row."""
    if not (title := prose(cells["title"])):
        raise ValueError("no title")
    if title.lower().rstrip(":") in TOTALS and not cells["link"]:
        raise ValueError("a total, not a product")
    if reason := unlisted(cells):
        raise ValueError(reason)
    if cells["expiration_date"] and not within("", cells["expiration_date"]):
        raise ValueError("expired")
    delayed = on_order(cells)
    price, currency = _price(cells, options)
    id = line(cells["id"] or cells["sku"]) or made_up_id(cells)
    url = _link(cells, id, title, options)
    _require(url, currency)
    try:
        ways = shipping(cells, currency, delayed=delayed)
    except ValueError as error:
        raise ValueError(f"shipping: {error}") from None
    category, tags = _category(
        cells["product_type"], cells["google_product_category"], cells["type"], cells["tags"]
    )
    return Product(
        id=id,
        title=title,
        description=_description(cells),
        price=price,
        currency=currency,
        url=url,
        image_url=_image(cells["variant_image"] or cells["image_link"], options.base),
        category=category,
        tags=tags,
        brand=prose(cells["brand"]),
        gtin=gtin if (gtin := cells["gtin"].lstrip("'")).isdecimal() else "",
        gender=GENDERS.get(cells["gender"].lower(), ""),
        age_group=AGE_GROUPS.get(cells["age_group"].lower().partition(" (")[0], ""),
        adult=bool(flag(cells["adult"])),
        shipping=ways,
        valid_until=next_change(*_sale_window(cells), cells["expiration_date"]),
    )


def _price(cells: Cells, options: Options) -> tuple[Decimal, str]:
    regular = cells["price"] or cells["regular_price"] or cells["sale_price"]
    if not regular:
        raise ValueError("no price")
    price, currency = _money("price", regular, cells["currency"], options.currency)
    on_sale = _has_sale(cells) and within(*_sale_window(cells))
    if on_sale and above_zero(cells["sale_price"]):
        sale, code = _money("sale price", cells["sale_price"], currency)
        if currency and code != currency:
            raise ValueError(f"the sale price is in {code} and the price in {currency}")
        price = min(price, sale)
    for surcharge in cells.get("surcharge", "").splitlines():
        price = _changed("surcharge", price, surcharge, currency)
    if on_sale and (discount := _discount(cells)):
        price = _changed("discount", price, f"-{discount.lstrip('-')}", currency)
    if price <= 0:
        raise ValueError("the price is zero")
    return price, currency


def _has_sale(cells: Cells) -> bool:
    return above_zero(cells["sale_price"]) or bool(_discount(cells))


def _discount(cells: Cells) -> str:
    """An amount, or a percentage with its sign. Empty if there is none."""
    if above_zero(amount := cells.get("discount", "")):
        return amount
    percent = cells.get("discount_percent", "")
    return f"{percent.rstrip('% ')}%" if above_zero(percent) else ""


def _changed(name: str, price: Decimal, change: str, currency: str) -> Decimal:
    try:
        return changed(price, change, currency)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _money(name: str, text: str, *currencies: str) -> tuple[Decimal, str]:
    try:
        return read_money(text, *currencies)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _sale_window(cells: Cells) -> tuple[str, str]:
    if not _has_sale(cells):
        return "", ""
    start, _, end = cells["sale_price_effective_date"].partition("/")
    return start.strip() or cells["sale_starts"], end.strip() or cells["sale_ends"]


def made_up_id(cells: Cells) -> str:
    """An id made from the row's content, so that it stays the same if the file is re-sorted."""
    content = "\n".join(prose(cells[field]) for field in ("title", "link", "description"))
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def _link(cells: Cells, id: str, title: str, options: Options) -> str:
    shop_url = options.shop_url
    if not cells["link"] and "{" in shop_url:
        values = {"id": id, "sku": cells["sku"], "handle": cells["handle"], "title": title}
        return re.sub(r"{(id|sku|handle|title)}", lambda m: quote(values[m[1]], ""), shop_url)
    if not (link := cells["link"] or cells["page"]):
        return shop_url
    url = web_address(link, options.base)
    if not url and re.match(r"\w+:", line(link)):
        raise ValueError(f"the link {link[:40]!r} is not a web address")
    return url


def _require(url: str, currency: str) -> None:
    needs = [] if url else [("full link", "--shop-url https://your-shop.example")]
    needs += [] if currency else [("currency code", "--currency with a code such as USD")]
    if needs:
        lacks, options = zip(*needs, strict=True)
        raise Incomplete(f"no {' and no '.join(lacks)}: pass {' and '.join(options)}")


def _image(text: str, base: str) -> str:
    """The first of a list. A comma with no address after it is part of the address."""
    return web_address(BETWEEN_IMAGES.split(text, maxsplit=1)[0], base)


def _description(cells: Cells) -> str:
    short, long = prose(cells["short_description"]), prose(cells["description"])
    return long if short in long else f"{short} {long}".strip()


@lru_cache(maxsize=1024)
def _category(own: str, standard: str, kind: str, tags: str) -> tuple[str, tuple[str, ...]]:
    """The shop's own category, else the standard one. The others become tags."""
    names = [own, "" if standard.isdecimal() else standard, kind]
    first, *others = [prose(name) for name in names if name] or [""]
    return first, tuple(dict.fromkeys(others + listed(tags)))
