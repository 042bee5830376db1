"""One row as a product, or the reason why it cannot be bought."""

import hashlib
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from urllib.parse import quote

from ..product import Product
from .delivery import shipping
from .prices import read_money
from .rows import Cells
from .values import count, flag, line, listed, next_change, prose, web_address, within

IN_STOCK = {"instock", "available", "limitedavailability", "limitedstock", "lowstock", "onlineonly"}
ON_ORDER = {"preorder", "presale", "backorder", "onbackorder", "buildtoorder", "madetoorder",
            "availablefororder"}  # fmt: skip
SOLD_OUT = {"outofstock", "soldout", "sold", "unavailable", "notavailable", "notinstock",
            "discontinued"}  # fmt: skip
UNLISTED = {"draft", "archived", "unlisted", "hidden", "private", "pending", "inactive",
            "disabled", "unpublished", "deleted", "trash"}  # fmt: skip
BETWEEN_IMAGES = re.compile(r"[,;| ](?:(?=https?://)|(?<! ) )")
TOTALS = {"total", "totals", "subtotal", "grand total", "sum"}
GENDERS = {"male": "male", "men": "male", "female": "female", "women": "female"}
AGE_GROUPS = ("newborn", "infant", "toddler", "kids", "adult")


@dataclass(frozen=True)
class Options:
    """What the user supplies because the file does not."""

    shop_url: str
    currency: str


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
    delayed = _on_order(cells)
    price, currency = _price(cells, options)
    id = line(cells["id"] or cells["sku"]) or _made_up_id(cells)
    url = _link(cells, id, title, options.shop_url)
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
        image_url=_image(cells["variant_image"] or cells["image_link"], options.shop_url),
        category=category,
        tags=tags,
        brand=prose(cells["brand"]),
        gtin=gtin if (gtin := cells["gtin"].lstrip("'")).isdecimal() else "",
        gender=GENDERS.get(cells["gender"].lower(), ""),
        age_group=age if (age := cells["age_group"].lower()) in AGE_GROUPS else "",
        adult=bool(flag(cells["adult"])),
        shipping=ways,
        valid_until=next_change(*_sale_window(cells), cells["expiration_date"]),
    )


def unlisted(cells: Cells) -> str:
    """Why the shop does not show the row, if it does not."""
    for field in ("status", "visibility", "published"):
        if cells[field].lower() in UNLISTED:
            return cells[field].lower()
    if flag(cells["published"]) is False:
        return "not published"
    if flag(cells["hidden"]):
        return "hidden"
    if cells["expiration_date"] and not within("", cells["expiration_date"]):
        return "expired"
    return ""


def _on_order(cells: Cells) -> bool:
    """False if it is in stock, True if it can be ordered all the same. Raises if sold out."""
    stock = _stock(cells["availability"])
    if stock is None:
        raise ValueError(
            f"availability {cells['availability'][:40]!r} is unclear: "
            "write in_stock or out_of_stock"
        )
    if "out" in (stock, _stock(cells["status"], counts=False)) or flag(cells["sold_out"]):
        raise ValueError("sold out")
    if stock == "order" or _stock(cells["quantity"]) != "out":
        return stock == "order"
    if cells["backorders"].lower() in ("continue", "notify") or flag(cells["backorders"]):
        return True
    raise ValueError("sold out")


@lru_cache(maxsize=256)
def _stock(text: str, *, counts: bool = True) -> str | None:
    word = re.sub(r"^.*schema.org/|[\s_-]", "", text.lower()) if text else ""
    if not text or word in IN_STOCK:
        return "in"
    if word in ON_ORDER or word in SOLD_OUT:
        return "order" if word in ON_ORDER else "out"
    if (have := flag(text)) is None or (not counts and count(text) is not None):
        return None
    return "in" if have else "out"


def _price(cells: Cells, options: Options) -> tuple[Decimal, str]:
    regular = cells["price"] or cells["regular_price"] or cells["sale_price"]
    if not regular:
        raise ValueError("no price")
    price, currency = _money("price", regular, cells["currency"], options.currency)
    if any(map(str.isdigit, cells["sale_price"])) and within(*_sale_window(cells)):
        sale, code = _money("sale price", cells["sale_price"], currency)
        if sale and currency and code != currency:
            raise ValueError(f"the sale price is in {code} and the price in {currency}")
        price = min(price, sale or price)  # Some feeds write zero for no sale.
    if not price:
        raise ValueError("the price is zero")
    return price, currency


def _money(name: str, text: str, *currencies: str) -> tuple[Decimal, str]:
    try:
        return read_money(text, *currencies)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _sale_window(cells: Cells) -> tuple[str, str]:
    if not any(map(str.isdigit, cells["sale_price"])):
        return "", ""
    start, _, end = cells["sale_price_effective_date"].partition("/")
    return start.strip() or cells["sale_starts"], end.strip() or cells["sale_ends"]


def _made_up_id(cells: Cells) -> str:
    """An id made from the row's content, so that it stays the same if the file is re-sorted."""
    content = "\n".join(prose(cells[field]) for field in ("title", "link", "description"))
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def _link(cells: Cells, id: str, title: str, shop_url: str) -> str:
    if not cells["link"] and "{" in shop_url:
        values = {"id": id, "sku": cells["sku"], "handle": cells["handle"], "title": title}
        return re.sub(r"{(id|sku|handle|title)}", lambda m: quote(values[m[1]], ""), shop_url)
    if not (link := cells["link"] or cells["page"]):
        return shop_url
    url = web_address(link, shop_url)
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
