"""How names become keys. Quoting leaves no brace, colon or space in any of them."""

import struct
from urllib.parse import quote, unquote

LAYOUT = "1"
INDEX = "phasegate:{index}:"
ORDER_WIDTH = 16


def name(text: str | None) -> str:
    """The "=" tells an empty name from none, and a run called "index" from the indexes."""
    return "" if text is None else "=" + quote(text, safe="", errors="surrogatepass")


def text(name: str) -> str:
    return unquote(name[1:], errors="surrogatepass")


def key(run_id: str, part: str) -> str:
    return f"phasegate:{{{name(run_id)}}}:{part}"


def run_keys(run_id: str) -> list[str]:
    prefix = key(run_id, "")
    return [prefix + part for part in ("run", "journal", "inbox", "blobs")]


def order(created: float) -> str:
    """Text that sorts as the times do."""
    return struct.pack(">d", max(0.0, created)).hex()
