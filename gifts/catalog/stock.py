"""Whether a row is shown in the shop, and whether it can be ordered."""

import re
from functools import lru_cache

from .rows import Cells
from .values import count, flag

IN_STOCK = {"instock", "available", "limitedavailability", "limitedstock", "lowstock", "onlineonly",
            "unlimited"}  # fmt: skip
ON_ORDER = {"preorder", "presale", "backorder", "onbackorder", "buildtoorder", "madetoorder",
            "availablefororder"}  # fmt: skip
SOLD_OUT = {"outofstock", "soldout", "sold", "unavailable", "notavailable", "notinstock",
            "discontinued", "markassold"}  # fmt: skip
LISTED = {"active", "published", "publish", "enabled", "live", "online", "public", "visible",
          "catalog", "search"}  # fmt: skip
UNLISTED = {"draft", "archived", "unlisted", "hidden", "private", "pending", "inactive",
            "disabled", "unpublished", "not published", "not visible", "not for sale", "deleted",
            "trash", "staging", "whitelist_only"}  # fmt: skip
# The reasons for skipping a row that are the shop's choice, and no fault of the file.
WITHHELD = UNLISTED | {"sold out", "expired"}
STATUS_FIELDS = ("status", "visibility", "published")


def unlisted(cells: Cells) -> str:
    """Why the shop does not show the row, if it does not."""
    for field in STATUS_FIELDS:
        if (word := cells[field].lower()) in UNLISTED:
            return word
        if word and flag(word) is False:
            return "not published"
    return "hidden" if flag(cells["hidden"]) else ""


def on_order(cells: Cells) -> bool:
    """False if it is in stock, True if it can be ordered all the same. Raises if sold out."""
    stock = stock_of(cells["availability"])
    if stock is None:
        raise ValueError(
            f"availability {cells['availability'][:40]!r} is unclear: "
            "write in_stock or out_of_stock"
        )
    if "out" in (stock, stock_of(cells["status"])) or flag(cells["sold_out"]):
        raise ValueError("sold out")
    if stock == "order" or stock_of(cells["quantity"]) != "out":
        return stock == "order"
    if cells["backorders"].lower() in ("continue", "notify") or flag(cells["backorders"]):
        return True
    raise ValueError("sold out")


@lru_cache(maxsize=256)
def stock_of(text: str) -> str | None:
    """A cell as "in", "out" or "order". None if it says none of them."""
    word = re.sub(r"^.*schema.org/|[\s_-]", "", text.lower()) if text else ""
    if not text or word in IN_STOCK:
        return "in"
    if word in ON_ORDER or word in SOLD_OUT:
        return "order" if word in ON_ORDER else "out"
    if (have := flag(text)) is None:
        return None
    return "in" if have else "out"


@lru_cache(maxsize=256)
def understood(field: str, text: str) -> bool:
    """Whether the stock or status cell of a row that is offered is known to allow that."""
    if field in STATUS_FIELDS:
        if (count(text) or 0) > 1:  # One shop's 2 is another's "disabled".
            return False
        if field != "status" and stock_of(text) == "out":
            return False
        return text.lower() in LISTED or stock_of(text) is not None
    return stock_of(text) is not None if field == "quantity" else not text or flag(text) is not None
