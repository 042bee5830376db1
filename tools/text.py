"""Values and errors as text, for models and for people."""

import dataclasses
import marshal
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from ..models import File

MAX_ITEMS = 1_000_000  # An iterator may never end.
# The methods that give all of a table or an array: of pandas, polars, pyarrow and numpy.
_EXPORTS = ("to_csv", "to_dicts", "to_list", "to_pylist", "tolist")


def as_text(value: object) -> str:
    """A string as it is, anything else as JSON."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A lone surrogate cannot be journaled.
    return as_json(value)


def as_json(value: Any, parents: tuple[int, ...] = ()) -> str:
    """Any value as JSON. It never raises: a note replaces each part that cannot be shown."""
    try:
        marshal.dumps(value)  # A fast test for built-in data, with no iterator to use up.
        return to_json(value).decode()
    except Exception:
        if id(value) in parents:
            return '"[circular reference]"'
    with suppress(Exception):
        return _in_parts(value, (*parents, id(value)))
    return as_json(str_of(value))


def _in_parts(value: Any, parents: tuple[int, ...]) -> str:
    """JSON written one part at a time, so that a bad part does not spoil the others."""
    if isinstance(value, File):  # As a dataclass it would be shown with all its bytes.
        value = str(value)
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return to_json(as_text(value)).decode()
    if isinstance(value, Mapping):
        pairs = ((as_json(k, parents), as_json(v, parents)) for k, v in value.items())
        return "{" + ",".join(f"{k if k[0] == chr(34) else as_json(k)}:{v}" for k, v in pairs) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return "[" + ",".join(as_json(item, parents) for item in value) + "]"
    if dataclasses.is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return as_json({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, parents)
    if isinstance(value, Iterator):
        return as_json(drain(value), parents)
    if not (isinstance(value, BaseModel) and any(isinstance(v, Iterator) for _, v in value)):
        with suppress(Exception):
            return to_json(value, fallback=_contents).decode()
    if isinstance(value, BaseModel):
        return as_json(value.model_dump(by_alias=True, warnings=False), parents)
    return as_json(_contents(value), parents)


def _contents(value: Any) -> Any:
    """What to show of an object that pydantic does not know. A table's `str()` drops rows."""
    if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):
        value = value.astype(str)  # Or numpy would give its times as counts of nanoseconds.
    if export := next((name for name in _EXPORTS if hasattr(type(value), name)), None):
        return getattr(value, export)()
    listable = isinstance(value, Iterable) and type(value).__str__ is object.__str__
    return drain(value) if listable else str_of(value)


def drain(items: Iterable[Any], *, catch: bool = True) -> list[Any]:
    """The items as a list, which ends with a note if they raised or there were too many."""
    rows: list[Any] = []
    try:
        rows.extend(islice(items, MAX_ITEMS + 1))
    except Exception as error:
        if not catch:
            raise
        return [*rows, incomplete(explain(error))]
    return rows if len(rows) <= MAX_ITEMS else [*rows[:-1], incomplete("too many items")]


def incomplete(why: str) -> str:
    """The note that ends a list whose remaining items are missing."""
    return f"[incomplete, the rest is missing: {why}]"


def str_of(value: object) -> str:
    """`str(value)`, or a note if that raises."""
    try:
        return as_text(str(value))
    except Exception:
        return f"[a {type(value).__name__} that cannot be shown]"


def cut(text: str, length: int) -> str:
    """Shorten a text by cutting out its middle. Headings and conclusions are at the ends."""
    if len(text) <= length + 40:
        return text
    tail = length // 4
    gap = f" [… {len(text) - length} characters cut …] "
    return text[: length - tail] + gap + text[len(text) - tail :]


def explain(error: BaseException) -> str:
    """An error's type and message."""
    return f"{type(error).__name__}: {str_of(error)}".removesuffix(": ")


def trace(error: BaseException) -> str:
    """An error's traceback."""
    return as_text("".join(traceback.format_exception(error)))


def counted(number: float, noun: str) -> str:
    """A number with its noun, as in "1 step" and "1,200 steps"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def legible(text: str) -> str:
    """Replace the control characters that a terminal would obey, or that XML forbids."""
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n")
    return "".join(c if c.isprintable() or c in "\n\t\xa0\u200c\u200d" else "\ufffd" for c in text)
