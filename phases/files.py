"""The limits on a run's files, and the two forms of one: with its bytes, and as a reference."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

from ..models import File, Message

MOST_FILES = 10  # In one message or result.
LARGEST_FILE = 10 * 2**20
LARGEST_TOTAL = 50 * 2**20  # Of a run. A driver holds them all in memory.


def why_no_room(files: Sequence[File], stored: Mapping[str, int]) -> str | None:
    """Which limit these files would break. `stored` has the size of each that the run has."""
    if len(files) > MOST_FILES:
        return too_many(len(files))
    if large := next((file for file in files if file.size > LARGEST_FILE), None):
        return too_large(large.name)
    if files and sum({**stored, **{f.digest: f.size for f in files}}.values()) > LARGEST_TOTAL:
        return f"A run's files may take {LARGEST_TOTAL >> 20} MB in all, and these would pass that."
    return None


def too_many(count: int) -> str:
    return f"There are {count} files, and the limit is {MOST_FILES} at a time."


def too_large(name: str) -> str:
    return f"The file {name!r} is larger than the limit of {LARGEST_FILE >> 20} MB."


def references(files: Iterable[File]) -> tuple[File, ...]:
    """The files without their bytes, as events and the fold hold them."""
    return tuple(replace(file, data=b"") for file in files)


def loaded(files: Iterable[File], contents: Mapping[str, bytes]) -> tuple[File, ...]:
    """The files with their bytes, which `contents` has by digest and has checked."""
    copies = tuple(map(copy, files))
    for file in copies:
        # `replace` would hash the bytes again, for every request and every call.
        object.__setattr__(file, "data", contents[file.digest])
    return copies


def with_bytes(files: Iterable[File], contents: Mapping[str, bytes]) -> tuple[File, ...]:
    """A tool's files, each with its bytes. One that has none and is not the run's is left out."""
    known = (file for file in files if file.data or file.digest in contents)
    return tuple(f if f.data else replace(f, data=contents[f.digest]) for f in known)


def with_files(messages: Sequence[Message], contents: Mapping[str, bytes]) -> Sequence[Message]:
    if not contents:
        return messages
    return [replace(m, files=loaded(m.files, contents)) if m.files else m for m in messages]
