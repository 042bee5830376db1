"""A Maildir or an mbox, read and never changed."""

import mailbox
import re
import threading
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import parsedate_to_datetime
from functools import cached_property
from hashlib import sha256
from html.parser import HTMLParser
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from phasegate.tools import BusinessError

LONGEST = 3000  # Characters of a message's text.
# Mail programs give these labels to text in a wider character set.
WIDER = {"us-ascii": "utf-8", "iso-8859-1": "cp1252", "gb2312": "gb18030"}
# Read as plain text, a malformed From or Date cannot trip the strict parsers for those headers.
LENIENT = policy.default.clone(
    header_factory=lambda name, value: policy.default.header_factory("Subject", value)
)


class Mail(BaseModel):
    sender: str
    date: datetime
    subject: str
    text: str


class Entry(NamedTuple):
    date: datetime
    sender: str
    place: Any  # The mailbox's own key.


class Inbox:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()  # Calls run on threads, and an mbox has one file position.
        self._box: mailbox.Mailbox[Any]
        if (path / "cur").is_dir() and (path / "new").is_dir():
            self._box = mailbox.Maildir(path, create=False)
        elif path.is_file() and _starts_like_an_mbox(path):
            self._box = mailbox.mbox(path, create=False)
        else:
            raise ValueError(f"There is no Maildir folder or mbox file at {path}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._box.close()

    def search(self, sender: str, since: datetime) -> list[str]:
        """The keys of the messages whose From has all of these words, newest first."""
        words = [word.strip(",<>\"'") for word in sender.casefold().split()]
        with self._lock:
            recent = [(e.date, key, e.sender) for key, e in self._index.items() if e.date >= since]
        recent.sort(reverse=True)
        return [key for _, key, who in recent if all(word in who.casefold() for word in words)]

    def read(self, key: str) -> Mail:
        with self._lock:
            try:
                entry = self._index[key]
                data = self._box.get_bytes(entry.place)
            except (KeyError, FileNotFoundError):
                raise BusinessError("That message is no longer in the mailbox.") from None
        message = message_from_bytes(data, policy=policy.default)
        text = re.sub(r"\n\s*\n\s*", "\n\n", _text(message).replace("\r\n", "\n")).strip()
        text = text if len(text) <= LONGEST else f"{text[:LONGEST]} [cut]"
        subject = _line(message, "Subject")
        return Mail(sender=entry.sender, date=entry.date, subject=subject, text=text)

    @cached_property
    def _index(self) -> dict[str, Entry]:
        """By keys made from the headers: places in an mbox may shift while a run is paused."""
        index = {}
        for place in self._box.iterkeys():
            with self._box.get_file(place) as file:
                lines = takewhile(bytes.strip, iter(file.readline, b""))
                head = message_from_bytes(b"".join(lines), policy=LENIENT)
            sender, sent = _line(head, "From"), _line(head, "Date")
            identity = _line(head, "Message-ID") or f"{sender} {sent} {_line(head, 'Subject')}"
            if date := _date(sent) or _date(_line(head, "Received").rpartition(";")[2]):
                index[sha256(identity.encode()).hexdigest()[:12]] = Entry(date, sender, place)
        return index


def _starts_like_an_mbox(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1000).lstrip()[:5] in (b"From ", b"")


def _line(message: EmailMessage, header: str) -> str:
    return " ".join(str(message.get(header, "")).split())


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _text(message: EmailMessage) -> str:
    """The plain text or, if that is missing or blank, the words of the HTML."""
    for kind in ("plain", "html"):
        part = message.get_body((kind,))
        if part is not None and (text := _decoded(part)).strip():
            return text if kind == "plain" else _Words.of(text)
    return ""


def _decoded(part: Any) -> str:
    data: bytes = part.get_payload(decode=True)
    charset = part.get_content_charset("utf-8")
    try:
        return data.decode(WIDER.get(charset, charset), "replace")
    except (LookupError, ValueError):  # A label such as "unknown-8bit".
        return data.decode("utf-8", "replace")


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.text, self.hidden = list[str](), False

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return "".join(parser.text)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.hidden = tag in ("script", "style", "title")
        self._break(tag)

    def handle_endtag(self, tag: str) -> None:
        self.hidden = False
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.text.append(re.sub(r"\s+", " ", data))

    def _break(self, tag: str) -> None:
        if re.fullmatch(r"br|p|div|li|t[dhr]|h\d|blockquote", tag):
            self.text.append("\n")
