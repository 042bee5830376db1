"""Takes in API keys, tokens and secret headers, so that `without_keys` removes them from text."""

import os
import re
import threading
from collections.abc import Mapping

from .base import KEYS

SHORTEST = 16  # A local server's "ollama" or "EMPTY" is no secret.
MOST_TOKENS = 64
SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)

_tokens: list[str] = []  # The members of KEYS that will be forgotten, least recently used first.
_lock = threading.Lock()


def read_key(given: object, *variables: str) -> str:
    """The key that was given or, for None, the first of these variables that is set."""
    if given is None:
        given = next(filter(None, map(os.environ.get, variables)), "")
    if not isinstance(given, str):
        raise ValueError(f"api_key must be a string, not {type(given).__name__}")
    key = given.strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("The API key holds a line break or another stray character: copy it again")
    hide(key)
    return key


def hide(secret: str, expires: bool = False) -> None:
    """Add to KEYS. Of the secrets that expire only the latest are kept, or the list would grow."""
    if len(secret) < SHORTEST:
        return
    with _lock:
        if secret in _tokens:
            _tokens.remove(secret)
        elif secret in KEYS:
            return
        else:
            KEYS.append(secret)
        if expires:
            _tokens.append(secret)
        if len(_tokens) > MOST_TOKENS and (oldest := _tokens.pop(0)) in KEYS:
            KEYS.remove(oldest)


def hide_headers(headers: Mapping[str, object], expires: bool = False) -> None:
    """Hide the values whose names suggest a secret, such as Authorization and X-Api-Key."""
    for name, value in headers.items():
        if isinstance(value, str) and SECRET_HEADER.search(name):
            hide(re.sub(r"^(Bearer|Basic|Token) +", "", value), expires)
