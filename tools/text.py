"""Values and errors as text, for models and for people."""

import traceback

from pydantic_core import to_json


def as_text(value: object) -> str:
    """A string as it is, anything else as JSON."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A lone surrogate cannot be journaled.
    return as_json(value)


def as_json(value: object) -> str:
    return to_json(value, fallback=str).decode()


def cut(text: str, length: int) -> str:
    """Keep the start and the end, where headings and conclusions are."""
    if len(text) <= length + 40:
        return text
    tail = length // 4
    gap = f" [… {len(text) - length} characters cut …] "
    return text[: length - tail] + gap + text[len(text) - tail :]


def explain(error: BaseException) -> str:
    return as_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def trace(error: BaseException) -> str:
    return as_text("".join(traceback.format_exception(error)))


def counted(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def legible(text: str) -> str:
    """With no character that a terminal would obey, or that XML forbids."""
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n")
    return "".join(c if c.isprintable() or c in "\n\t\xa0\u200c\u200d" else "\ufffd" for c in text)
