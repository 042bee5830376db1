"""How text becomes the `bytea` that the tables hold, and back."""

from hashlib import sha256


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def to_text(raw: bytes) -> str:
    return raw.decode(errors="surrogatepass")


def to_key(name: str) -> bytes:
    return sha256(to_bytes(name)).digest()
