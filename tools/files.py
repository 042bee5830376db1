"""The images and documents in a tool's result."""

import marshal
import sys
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

from ..models import File


class Illustrated(str):
    """A text that already names its files, and brings them along."""

    files: tuple[File, ...]

    def __new__(cls, text: str, files: Iterable[File] = ()) -> Self:
        made = super().__new__(cls, text)
        made.files = tuple(files)
        return made


def take_files(result: Any) -> tuple[Any, tuple[File, ...]]:
    """The result with a short text in place of each file, and those files."""
    if isinstance(result, Illustrated):
        return result, result.files
    with suppress(ValueError):
        marshal.dumps(result)  # A fast test for built-in data, which holds no file.
        return result, ()
    files: list[File] = []
    with suppress(RecursionError):  # No result may make a call fail.
        result = _replaced(result, files, ())
    return result, tuple(dict.fromkeys(files))


def _replaced(value: Any, files: list[File], parents: tuple[int, ...]) -> Any:
    # Pydantic AI is never imported here. If nobody else has, no value can be of its class.
    binary = getattr(sys.modules.get("pydantic_ai.messages"), "BinaryContent", None)
    if binary and isinstance(value, binary):
        value = decoded(value.data, value.media_type)
    if isinstance(value, File):
        files.append(value)
        return str(value)
    if not isinstance(value, list | tuple | dict) or id(value) in parents:
        return value
    parents = (*parents, id(value))
    old = [*(value.values() if isinstance(value, dict) else value)]
    new = [_replaced(item, files, parents) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else new


def decoded(data: bytes | str, media_type: str) -> File | str:
    """A file from bytes or base64, or a note if it is unusable."""
    try:
        return File(b64decode(data) if isinstance(data, str) else data, media_type)
    except ValueError:
        return "[an empty or damaged file was left out]"
