"""Columns that are not read, but look as if they hold a price, a stock or a status."""

import re
from collections.abc import Mapping
from functools import lru_cache
from unicodedata import combining, normalize

from .names import plain
from .prices import WRITTEN, is_currency
from .stock import UNLISTED, stock_of
from .values import flag

PRICE, STOCK, STATUS = "a price", "a stock", "a status"
KINDS = {
    **dict.fromkeys(["price", "regular_price", "sale_price"], PRICE),
    **dict.fromkeys(["quantity", "availability", "sold_out"], STOCK),
    **dict.fromkeys(["status", "visibility", "published", "hidden"], STATUS),
}
# Parts of words, in lower case and without accents. They only ever lead to a warning.
_WORDS = {
    PRICE: r"pric|preis|prix|precio|prezz|\bpreco|prijs|pris\b|\bcena|hinta|fiyat|цена|价格|価格"
    r"|\bcost|amount|betrag|tarif|\b(msrp|rrp|uvp|pvp|offer|deal)\b|(?<!for )\bsale\b|promo"
    r"|discount|markdown|surcharge|rabat|remise|descuento|sconto|korting",
    STOCK: r"stoc?k|qty|quanti|cantidad|invent|avail|\bsold|on hand|backorder|remaining"
    r"|\b(left|units|count)\b|bestand|vorrat|lager|menge|anzahl|stuckzahl|verfugbar|lieferbar"
    r"|dispon|voorraad|aantal|existencia|estoque|giacenza|magazzino|остаток|наличи|库存|在庫",
    STATUS: r"statu[st]|\b(state|etat|estado|stato|live|listed|show|for sale)\b|activ[eoa]\b|aktiv"
    r"|actief|actif|attivo|abled\b|visib|sichtbar|zichtbaar|hid(e|den)\b|publish(ed)?\b|publie"
    r"|pubblicato|publicado|offentlich|online|archiv|draft|discontinu|deleted|retired|sellable"
    r"|purchas[ae]ble|статус",
}


@lru_cache(maxsize=4096)
def by_name(name: str) -> str:
    """What a column's name suggests that it holds. Empty if it is none of the three."""
    letters = "".join(c for c in normalize("NFKD", name[:100]) if not combining(c))
    words = plain(letters).replace("_", " ")
    return next((kind for kind, pattern in _WORDS.items() if re.search(pattern, words)), "")


@lru_cache(maxsize=4096)
def by_value(text: str) -> str:
    """What a cell suggests that its column holds: "sold out" is a stock under any header."""
    if not text or len(text) > 30 or flag(text) is not None:
        return ""
    if (money := WRITTEN.fullmatch(text)) and is_currency(money[1] or money[3]):
        return PRICE
    return STATUS if text.lower() in UNLISTED else STOCK if stock_of(text) else ""


def described(kinds: Mapping[str, str]) -> str:
    """Columns with what they look like: 'Preis' (a price?), 'Bestand' (a stock?)."""
    return ", ".join(f"{name.strip()[:40]!r} ({kind}?)" for name, kind in kinds.items() if kind)
