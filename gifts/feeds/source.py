"""`Source`: where a catalog comes from and how it is read, as a run's options say."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..catalog.values import line

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")


@dataclass(frozen=True)
class Source:
    """A catalog's file or feed.

    Attributes:
        location: An absolute path or a URL. Any part of a URL but its host may be a secret, so
            messages use `name`.
        interval: The seconds between two downloads of a feed.
    """

    location: str = field(repr=False)
    shop_url: str | None
    currency: str | None
    columns: tuple[tuple[str, str], ...]
    encoding: str | None
    interval: float

    @property
    def is_feed(self) -> bool:
        return "://" in self.location

    @property
    def name(self) -> str:
        """What logs and health checks call it."""
        feed = self.is_feed
        return line(f"the feed at {_host(self.location)}" if feed else Path(self.location).name)

    @property
    def shop_name(self) -> str:
        """What cards call its shop, unless the owner gives a name."""
        if not self.is_feed:
            return Path(self.location).stem
        return (_host(self.shop_url or "") or _host(self.location)).removeprefix("www.")

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments for `Catalog`."""
        given = {"shop_url": self.shop_url, "currency": self.currency, "encoding": self.encoding}
        return given | {"columns": dict(self.columns), "name": self.name}

    def masked(self, message: str) -> str:
        """The message without any quotation that repeats part of a feed's URL.

        Errors quote the file, and a server's answer to a bad request may hold the token.
        """
        if not self.is_feed:
            return message
        url = urlsplit(self.location)
        values = [pair.partition("=")[2] or pair for pair in url.query.split("&")]
        parts = [url.username or "", url.password or "", *url.path.split("/"), *values]
        # Pieces are looked for, since a quotation may be cut short.
        pieces = {
            text[start : start + 10]
            for part in parts
            for text in (part, unquote(part))
            for start in range(max(len(text) - 9, 1))
            if len(text) > 3
        }
        return QUOTED.sub(lambda q: "'…'" if any(p in q[0] for p in pieces) else q[0], message)


def sources(options: Mapping[str, Any]) -> list[Source]:
    """The catalogs that a run's options name. Raises ValueError for a bad option."""
    catalogs, columns = options.get("catalogs") or [], options.get("columns") or {}
    if not isinstance(catalogs, list | tuple):
        raise ValueError('The option "catalogs" must be a list of paths or URLs.')
    if not isinstance(columns, Mapping):
        raise ValueError('The option "columns" must map fields to headers: {"price": "Preis"}.')
    settings = (
        options.get("shop_url") or None,
        options.get("currency") or None,
        tuple(sorted((str(name), str(header)) for name, header in columns.items())),
        options.get("encoding") or None,
        _seconds("1h" if options.get("refresh") is None else options["refresh"]),
    )
    return [Source(place, *settings) for place in dict.fromkeys(map(_location, catalogs))]


def _location(catalog: str | os.PathLike[str]) -> str:
    text = os.fspath(catalog)
    if "://" not in text:
        return os.path.abspath(text)
    if not (re.match("(?i)https?://", text := text.strip()) and _host(text)):
        raise ValueError("A catalog's URL must begin with http:// or https:// and a host name.")
    return text


def _host(url: str) -> str:
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        _ = parts.port  # It raises for user:pass/word@host, whose "host" would be the user.
        return parts.hostname or ""
    except ValueError:
        return ""


def _seconds(refresh: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", str(refresh).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"--refresh takes a time such as 90s, 15m, 6h or 1d, not {refresh!r}.")
    return float(match[1]) * SECONDS[match[2]]
