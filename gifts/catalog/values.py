"""Text, links, dates and yes-or-no cells."""

import html
import re
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import lru_cache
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
TIDY_ADDRESS = re.compile(r"https?://\w[!#-;=?-~]*", re.A)
DAY_AND_TIME = re.compile(r"(.+?),?[T ](\d\d?:\S+)(?:\s([AP]M))?", re.I)
DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y",
        "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%y", "%b %d, %Y")  # fmt: skip
YES = {"yes", "y", "true", "t", "x", "on", "✓", "wahr", "ja", "vrai", "oui", "verdadero", "sí"}
NO = {"no", "n", "false", "f", "off", "falsch", "nein", "faux", "non", "falso"}


def line(text: str) -> str:
    """One line that is safe to print."""
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(UNSAFE.sub("", text).split())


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


@lru_cache(maxsize=256)
def flag(text: str) -> bool | None:
    """Yes or no, in a spreadsheet's words or as a count. None if it is neither."""
    if (amount := count(text)) is not None:
        return amount > 0
    word = text.lower()
    return True if word in YES else False if word in NO else None


def count(text: str) -> float | None:
    """Parse a stock count. Only its sign is reliable, since 1,200 and 1.2 read the same."""
    match = re.fullmatch(r"'?(-?\d+)(?:[.,]\d+)*\+?", text) if text else None
    return float(match[1]) if match else None


def above_zero(text: str) -> bool:
    """Whether a cell holds an amount. For none, exports write zero, a dash or nothing."""
    return bool(text) and any(digit.isdecimal() and int(digit) for digit in text)


def web_address(text: str, base: str = "") -> str:
    """An http(s) address, or nothing. A relative one needs `base`."""
    if not text or TIDY_ADDRESS.fullmatch(text):
        return text
    text = line(text)
    if re.match(r"//|www\.|(?:[\w-]+\.)+[a-z]{2,}/", text):
        text = "https://" + text.removeprefix("//")
    elif text and base and not re.match(r"\w+:", text):
        text = _joined(base, text)
    if not re.match(r"(?i)https?://[^\s/?#]+(?:[/?#]|$)", text):
        return ""
    return re.sub(r'[\s"<>]', lambda unsafe: quote(unsafe[0]), text)


def _joined(base: str, path: str) -> str:
    folder = base.rstrip("/") + "/"
    return urljoin(folder, path) if path.startswith(("/", ".")) or "?" in base else folder + path


def within(start: str, end: str) -> bool:
    """Whether now lies between two dates, either of which may be empty.

    01/02/2024 has two readings, which matters only when they give different answers.
    """
    now = datetime.now(UTC)
    starts = _readings(start, "00:00") if start else [now]
    ends = _readings(end, "23:59:59") if end else [now]
    answers = {first <= now <= last for first in starts for last in ends}
    if len(answers) > 1:
        dates = " to ".join(filter(None, (start, end)))
        raise ValueError(f"day and month are ambiguous in {dates!r}: write YYYY-MM-DD")
    return answers.pop()


def next_change(start: str, *ends: str) -> datetime | None:
    """The first of these dates that is yet to come, after which `within` may answer otherwise."""
    moments = [*_readings(start, "00:00")] if start else []
    moments += [moment for end in ends if end for moment in _readings(end, "23:59:59")]
    return min((moment for moment in moments if moment >= datetime.now(UTC)), default=None)


@lru_cache(maxsize=256)
def _readings(text: str, default_time: str) -> list[datetime]:
    match = DAY_AND_TIME.fullmatch(text[:60])
    day, clock, half = match.groups("") if match else (text, "", "")
    found = []
    for layout in DAYS:
        with suppress(ValueError):
            at = time.fromisoformat(re.sub(r"^(?=\d:)", "0", clock) or default_time)
            hour = at.hour % 12 + 12 * (half.upper() == "PM") if half else at.hour
            moment = datetime.combine(datetime.strptime(day, layout), at.replace(hour=hour))
            found.append(moment.replace(tzinfo=moment.tzinfo or UTC))
            if layout.startswith("%Y"):
                break
    if not found:
        raise ValueError(f"the date {text[:40]!r} is not a real day written as YYYY-MM-DD")
    return found
