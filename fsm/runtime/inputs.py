"""What a caller passes in, checked and copied: messages, files, history, labels and ids."""

import mimetypes
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...models import File, Message
from ...models.base import without_keys
from ...phases.files import LARGEST_FILE, MOST_FILES, too_large, too_many, why_no_room

LONGEST_MESSAGE = 100_000  # Characters.
LONGEST_HISTORY = 1_000_000  # Characters.
MOST_HISTORY = 10_000  # Messages.
MOST_LABELS = 10
LONGEST_LABEL = 200  # Characters, in a name and in a value.

Source = str | os.PathLike[str] | tuple[bytes, str] | File
History = Sequence[Mapping[str, str]]


def check_id(given: object, what: str = "run") -> None:
    if not isinstance(given, str):
        mend = f"the {what}'s id, as in `{what}.id`" if hasattr(given, "id") else "an id as text"
        raise TypeError(f"Pass {mend}, not a {type(given).__name__}.")


def check_message(message: object, may_be_empty: bool = False) -> str:
    if isinstance(message, list | tuple):
        raise ValueError(
            "The message must be text, not a list. Pass earlier messages as history=[...], and "
            "images or documents as files=[...]."
        )
    if not isinstance(message, str):
        raise ValueError(f"The message must be text, not {type(message).__name__}.")
    if not (message.strip() or may_be_empty):
        raise ValueError("The message is empty.")
    if len(message) > LONGEST_MESSAGE:
        raise ValueError(f"The message is longer than {LONGEST_MESSAGE:,} characters.")
    return _storable(message, "The message")


def _storable(text: str, what: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise ValueError(f"{what} is not valid Unicode text.") from None
    return without_keys(text)


def read_files(sources: Sequence[Source]) -> tuple[File, ...]:
    """Copy the files. This blocks, and reads no more of any than the limit."""
    if isinstance(sources, str | bytes) or not isinstance(sources, Sequence):
        raise ValueError("files= takes a list, as in files=[path].")
    if len(sources) > MOST_FILES:
        raise ValueError(too_many(len(sources)))
    files = tuple(map(_file, sources))
    if reason := why_no_room(files, {}):
        raise ValueError(reason)
    return files


def _file(source: object) -> File:
    match source:
        case File(data=data, media_type=kind, name=name):
            pass
        case (bytes(data), str(kind)):
            name = ""
        case str() if "://" in source:
            raise ValueError("files= takes no URL. Download it, and pass (data, media_type).")
        case str() | os.PathLike():
            data, name = _read(Path(source)), Path(source).name
            kind = media_type(name)
        case _:
            raise ValueError(
                'A file is a path, a File, or bytes with a media type: (data, "image/png").'
            )
    return File(data, kind, "".join(filter(str.isprintable, name))[-255:])


def _read(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"Cannot read the file {str(path)!r}: {error.strerror}.") from error
    if len(data) > LARGEST_FILE:
        raise ValueError(too_large(path.name))
    return data


def media_type(name: str) -> str:
    """The media type that a file's name implies."""
    kind, packed = mimetypes.guess_type(f"file{Path(name).suffix}", strict=False)
    return kind if kind and not packed else "application/octet-stream"


def read_history(history: History) -> list[Message]:
    shape = '{"role": "user" or "assistant", "content": "text"}'
    if isinstance(history, str) or not isinstance(history, Sequence):
        raise ValueError(f"history= takes a list of {shape}.")
    if len(history) > MOST_HISTORY:
        raise ValueError(f"The history has more than {MOST_HISTORY:,} messages.")
    messages = []
    for number, entry in enumerate(history):
        match entry:
            case {"role": "user" | "assistant" as role, "content": str(text)} if text.strip():
                messages.append(Message(role, _storable(text, f"history[{number}]")))
            case _:
                raise ValueError(
                    f"history[{number}] is not {shape}. Leave out system prompts, tool calls, "
                    "their results and empty messages."
                )
    if sum(len(message.content) for message in messages) > LONGEST_HISTORY:
        raise ValueError(f"The history is longer than {LONGEST_HISTORY:,} characters.")
    return messages


def check_labels(labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping) or len(labels) > MOST_LABELS:
        raise ValueError(f'labels= takes up to {MOST_LABELS} pairs, as in {{"order": "A-17"}}.')
    for name, value in labels.items():
        if not all(isinstance(t, str) and 0 < len(t) <= LONGEST_LABEL for t in (name, value)):
            raise ValueError(
                f"The label {str(name)[:40]!r} needs a name and a value that are text, of 1 to "
                f"{LONGEST_LABEL} characters."
            )
    return {_storable(n, "A label"): _storable(v, "A label") for n, v in labels.items()}
