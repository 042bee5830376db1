"""Text, links, dates and yes-or-no cells."""

import html
import re
from datetime import UTC, datetime
from urllib.parse import quote, urljoin

# Tags are matched, not parsed: it takes linear time, and the result is only ever used as text.
LOOKS_LIKE_HTML = re.compile(r"</[a-z]|<!--|<(?:p|br|hr|li|img|div|span|meta|script)\b", re.I)
TAG = re.compile(
    r"""<(script|style)\b.*?(?:</\1\s*>|$)|<!--.*?(?:-->|$)"""
    r"""|</?([a-z]\w*+)(?:"[^"<]*"|[^<>])*+>""",
    re.I | re.S,
)
INLINE = {"a", "b", "i", "u", "em", "strong", "span", "sub", "sup", "small", "font", "mark"}
ENTITY = re.compile(r"&#?\w{1,30};")
# Terminal sequences, control characters, direction overrides and lone surrogates.
UNSAFE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)
YES = {"yes", "y", "true", "t", "x", "on", "✓", "wahr", "ja", "vrai", "oui", "verdadero", "sí"}
NO = {"no", "n", "false", "f", "off", "falsch", "nein", "faux", "non", "falso"}


def line(text: str) -> str:
    """One line that is safe to print."""
    return " ".join((text if text.isprintable() else UNSAFE.sub("", text)).split())


def prose(text: str) -> str:
    """HTML as one line of text."""
    if "<" in text and LOOKS_LIKE_HTML.search(text):
        text = TAG.sub(lambda tag: "" if (tag[2] or "").lower() in INLINE else " ", text)
    if "&" in text:
        text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return line(text)


def listed(text: str) -> list[str]:
    """The parts of a list, in which a backslash protects a comma."""
    parts = re.split(r"(?<!\\),|\|", text) if text else []
    return [name for part in parts if (name := prose(part.replace("\\,", ",")))]


def flag(text: str) -> bool | None:
    """Yes or no, in a spreadsheet's words or as a count. None if it is neither."""
    if (amount := count(text)) is not None:
        return amount > 0
    word = text.lower()
    return True if word in YES else False if word in NO else None


def count(text: str) -> float | None:
    """Good for its sign only: 1,200 and 1.2 read the same."""
    match = re.fullmatch(r"'?(-?\d+)(?:[.,]\d+)*\+?", text) if text else None
    return float(match[1]) if match else None


def web_address(text: str, base: str = "") -> str:
    """An http(s) address, or nothing. A relative one needs `base`."""
    text = line(text)
    if not text.startswith("https://"):
        if re.match(r"//|www\.|(?:[\w-]+\.)+[a-z]{2,}/", text):
            text = "https://" + text.removeprefix("//")
        elif text and base and not re.match(r"\w+:", text):
            text = urljoin(base, text)
    if not re.match(r"(?i)https?://[^\s/?#]+(?:[/?#]|$)", text):
        return ""
    return re.sub(r'[\s"<>]', lambda unsafe: quote(unsafe[0]), text)


def within(start: str, end: str) -> bool:
    """Whether now lies between two ISO 8601 dates, either of which may be empty."""
    now = datetime.now(UTC)
    return (not start or _moment(start, "00:00") <= now) and (
        not end or now <= _moment(end, "23:59:59")
    )


def _moment(text: str, time: str) -> datetime:
    # WooCommerce writes the hour without a leading zero.
    full = re.sub(r" (?=\d:)", " 0", text) if len(text) > 10 else f"{text} {time}"
    try:
        moment = datetime.fromisoformat(full)
    except ValueError:
        raise ValueError(f"the date {text[:40]!r} is not written as YYYY-MM-DD") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
