"""Text from users, models and catalogs stays text on a terminal."""

import re
import sys

# Escape sequences, other control characters, and marks that reorder what is shown.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """A remark beside the result, so that standard output holds the result alone."""
    print(printable(text), file=sys.stderr, flush=True)
