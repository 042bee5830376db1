"""How names become keys. Quoting leaves no brace, colon or space in any of them."""

import struct
from urllib.parse import quote, unquote

LAYOUT = "1"
INDEX = "phasegate:{index}:"
ORDER_WIDTH = 16
FAR = 1e18  # Stands in for an infinite time, which Lua may not parse.


def name(text: str | None) -> str:
    """A name as it appears in keys.

    The leading "=" tells an empty name from None, and a run called "index" from the indexes.
    """
    return "" if text is None else "=" + quote(text, safe="", errors="surrogatepass")


def text(name: str) -> str:
    """The inverse of `name`."""
    return unquote(name[1:], errors="surrogatepass")


def key(run_id: str, part: str) -> str:
    return f"phasegate:{{{name(run_id)}}}:{part}"


def run_keys(run_id: str) -> list[str]:
    prefix = key(run_id, "")
    return [prefix + part for part in ("run", "journal", "inbox", "blobs")]


def order(created: float) -> str:
    """A time as fixed-width text, whose alphabetical order is the order in time."""
    return struct.pack(">d", max(0.0, created)).hex()
