"""Parsing the address of a Redis, a node of a cluster, or a set of sentinels."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio.connection import parse_url

from ..protocol import StoreError

Node = tuple[str, int]  # Host and port.

SENTINEL_PORT = 26379
FORM = "redis://user:password@host:port/db"
SENTINEL_FORM = "redis+sentinel://user:password@host:port,host:port/service/db"


class Address:
    """A checked Redis URL. Sentinel URLs have pydocket's form, but pydocket is optional.

    Attributes:
        name: What messages call this Redis. It holds no password.
        url: A URL that `redis` can parse. With Sentinel, its host is only a placeholder.
        sentinels: Empty unless the URL names sentinels.
    """

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower()
        watched = scheme in ("redis+sentinel", "rediss+sentinel")
        self.url = f"{scheme}://{rest}"
        self.sentinels: list[Node] = []
        self.service = ""
        self.sentinel_options: dict[str, Any] = {}
        try:
            end = min((rest.index(c) for c in "/?#" if c in rest), default=len(rest))
            # An unescaped / ? or # in a password would make part of it the host, which errors name.
            if "@" in rest[end:] and scheme != "unix":
                raise ValueError
            if watched:
                self._parse_sentinels(scheme.removesuffix("+sentinel"), rest[:end], rest[end:])
            parts = parse_url(self.url)
        except ValueError:
            raise StoreError(
                f"The Redis address is malformed. Write {SENTINEL_FORM if watched else FORM},"
                " with any punctuation in the password percent-encoded."
            ) from None
        place = parts.get("path") or f"{parts.get('host', 'localhost')}:{parts.get('port', 6379)}"
        self.name = f"Redis at {place}"
        if watched:
            self.name = f"Redis {self.service!r} of Sentinel {','.join(map(_join, self.sentinels))}"

    def _parse_sentinels(self, scheme: str, authority: str, tail: str) -> None:
        user, at, hosts = authority.rpartition("@")
        for host in filter(None, map(str.strip, hosts.split(","))):
            member = urlsplit(f"//{host}")
            if not member.hostname:
                raise ValueError
            self.sentinels.append((member.hostname, member.port or SENTINEL_PORT))
        rest = urlsplit(f"//primary{tail}")
        service, _, db = rest.path.strip("/").partition("/")
        if not (self.sentinels and service):
            raise ValueError
        self.service, query = unquote(service), dict(parse_qsl(rest.query))
        self.sentinel_options = {
            k: query.pop(f"sentinel_{k}", None) for k in ("username", "password")
        }
        self.url = f"{scheme}://{user}{at}primary/{int(db or 0)}?{urlencode(query)}"
        if scheme == "rediss":
            tls = {k: v for k, v in parse_url(self.url).items() if k.startswith("ssl_")}
            self.sentinel_options |= {"ssl": True, **tls}

    def at(self, node: Node) -> str:
        """The URL of one server, with this address's credentials and options."""
        parts = urlsplit(self.url)
        user, at, _ = parts.netloc.rpartition("@")
        return f"{parts.scheme}://{user}{at}{_join(node)}{parts.path}?{parts.query}"


def _join(node: Node) -> str:
    host, port = node
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
