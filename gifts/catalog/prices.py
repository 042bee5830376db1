"""Amounts of money as people write them. What could mean two things is refused."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import cache, lru_cache
from unicodedata import normalize

# The currencies that each sign can stand for.
SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD MXN ARS BRL CLP COP TWD",
    "US$": "USD", "CA$": "CAD", "C$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "R$": "BRL",
    "€": "EUR", "£": "GBP", "¥": "JPY CNY", "₹": "INR", "₩": "KRW", "₪": "ILS",
    "₺": "TRY", "KR": "SEK NOK DKK ISK", "ZŁ": "PLN", "KČ": "CZK", "FR": "CHF", "RS": "INR PKR LKR",
}  # fmt: skip
WRITTEN = re.compile(r"([^\d.,\s-]*)(?:\.? )?([\d.,][\d.,'’ ]*?)(?:[.,]-+)? ?([^\d.,\s-]*)\.?")
NUMBER = re.compile(
    r"(?P<whole>\d{0,12}|[1-9]\d{0,2}(?P<group>[.,'’ ])(?:\d{2,3}(?P=group)){0,2}\d{3})"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d{1,20}))?"
)
TWO_WAYS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_currency(mark: str) -> bool:
    return mark.upper() in SIGNS or is_code(mark.upper())


def is_code(code: str) -> bool:
    return len(code) == 3 and code in _codes()


@lru_cache(maxsize=4096)
def read_money(text: str, *defaults: str) -> tuple[Decimal, str]:
    """The amount and its currency code, which is empty when nothing settles it.

    `defaults` are codes or signs that apply where the text has none, nearest first.
    """
    match = WRITTEN.fullmatch(" ".join(normalize("NFKC", text).split())) if len(text) < 60 else None
    if not match or not all(is_currency(mark) for mark in (match[1], match[3]) if mark):
        raise ValueError(f"{text[:40]!r} is not an amount of money")
    currency = _currency(match[1], match[3], *defaults)
    return _amount(match[2].strip(), currency), currency


def changed(price: Decimal, change: str, currency: str) -> Decimal:
    """A price after a change such as "4", "-2.50" or "-10%", in the currency's smallest coin."""
    from babel.numbers import get_currency_precision

    size = change.lstrip("'+-")  # Spreadsheets guard a leading sign with an apostrophe.
    if percent := re.fullmatch(r"(\d{1,3}(?:[.,]\d{1,20})?) ?%", size):
        amount = price * Decimal(percent[1].replace(",", ".")) / 100
    else:
        amount = read_money(size, currency)[0]
    result = price - amount if change.lstrip("'").startswith("-") else price + amount
    return result.quantize(Decimal(10) ** -get_currency_precision(currency), ROUND_HALF_UP)


def written(number: object) -> str:
    """A typed number from JSON or a workbook, as text that reads only one way."""
    text = f"{float(number):.15g}" if isinstance(number, float | Decimal) else str(number)
    return text + "0" if TWO_WAYS.fullmatch(text) else text


def _currency(*marks: str) -> str:
    """Pick the currency from the first code or sign. A later one says which dollar "$" means."""
    sign = ""
    choices: list[str] = []
    for mark in filter(None, marks):
        if not is_currency(mark):
            raise ValueError(f"{mark[:40]!r} is not a currency code such as USD")
        codes = SIGNS.get(mark.upper(), mark.upper()).split()
        if len(codes) > 1:
            sign, choices = sign or mark, choices or codes
        elif choices and codes[0] not in choices:
            raise ValueError(f"the amount is in {sign}, which is not {codes[0]}")
        else:
            return codes[0]
    return ""


def _amount(text: str, currency: str) -> Decimal:
    if TWO_WAYS.fullmatch(text):
        return _either(text, currency)
    if not (match := NUMBER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a number")
    whole = match["whole"].replace(match["group"] or " ", "")
    return Decimal(f"{whole or 0}.{match['fraction'] or ''}")


def _either(text: str, currency: str) -> Decimal:
    """Decide whether "1.234" has a decimal point or a thousands mark, if the currency settles it.

    Yen have no decimals, and dinars have three. In other currencies it stays ambiguous.
    """
    from babel.numbers import get_currency_precision

    digits, thousands = get_currency_precision(currency), re.sub("[.,]", "", text)
    if digits == 0:
        return Decimal(thousands)
    if digits == 3 and "." in text:
        return Decimal(text)
    small = text.replace(",", ".")
    raise ValueError(f"{text!r} is ambiguous: write {thousands}.00 or {small}0")


@cache
def _codes() -> frozenset[str]:
    from babel.numbers import list_currencies

    return frozenset(list_currencies())
