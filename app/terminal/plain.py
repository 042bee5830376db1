"""Prints untrusted text, from users, models and catalogs, without its control characters."""

import re
import sys

# Escape sequences, other control characters, and marks that reorder what is shown.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Print a remark on standard error, so that standard output holds only the result."""
    print(printable(text), file=sys.stderr, flush=True)
