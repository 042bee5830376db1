"""How files reach a model: images and PDFs as they are, text inline, and the rest by name."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from .messages import File, Message

PDF = "application/pdf"
VISUAL = {"image/png", "image/jpeg", "image/gif", "image/webp", PDF}
TEXT = r"text/.+|.+\+(json|xml|yaml)|application/(x-)?((nd)?json|jsonl|xml|yaml|toml|sql)"
# Python knows no media type for several of these, and Windows calls a CSV file a spreadsheet.
TEXT_NAMES = (".csv", ".tsv", ".md", ".log", ".ini", ".jsonl", ".yaml", ".yml", ".toml", ".sql")
NOT_SHOWN = "[its content is not shown to you]"
NOT_UTF8 = "[it is not valid UTF-8, so each \ufffd below stands for something that was lost]"
MOST_CHARACTERS = 100_000  # Of one text file. A large one would otherwise overflow every request.


def written_out(messages: Sequence[Message], text_only: bool) -> list[Message]:
    """The messages with only images and PDFs left in `files`. Other files join the text."""
    return [_written_out(m, text_only) if m.files else m for m in messages]


def out_of_results(messages: Sequence[Message]) -> list[Message]:
    """Move the files of tool results into a user message, for APIs whose results are only text.

    It follows the turn's last result, since nothing may come between a call and its result.
    """
    moved, waiting = list[Message](), list[File]()
    for position, message in enumerate(messages, 1):
        if message.role == "tool" and message.files:
            waiting += message.files
            notes = [f"{file} follows in the next message." for file in message.files]
            message = replace(message, content=_joined(message.content, *notes), files=())
        moved.append(message)
        if waiting and (position == len(messages) or messages[position].role != "tool"):
            about = "These files are from the tool results above, not from the user."
            moved.append(Message("user", about, files=tuple(waiting)))
            waiting = []
    return moved


def parts(message: Message) -> list[str | File]:
    """Each file after a line with its name, which images lack, and then the message's text.

    A small model answers whatever comes last, so that must be the user's words.
    """
    named: list[str | File] = [part for file in message.files for part in (str(file), file)]
    return [*named, message.content] if message.content.strip() else named


def _written_out(message: Message, text_only: bool) -> Message:
    shown, texts = list[File](), list[str]()
    for file in message.files:
        if file.data and file.media_type in VISUAL and not text_only:
            shown.append(file)
        elif file.data and _is_text(file):
            texts.append(f"{file}\n{_text(file.data)}\n[end of {file.name or 'file'}]")
        else:
            texts.append(f"{file}\n{NOT_SHOWN}")
    return replace(message, content=_joined(*texts, message.content), files=tuple(shown))


def _is_text(file: File) -> bool:
    if re.fullmatch(TEXT, file.media_type):
        return True
    return file.media_type not in VISUAL and file.name.lower().endswith(TEXT_NAMES)


def _text(data: bytes) -> str:
    text = data.decode(json.detect_encoding(data), "replace")  # UTF-8, 16 or 32.
    if len(text) > MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]}\n[cut: {len(text) - MOST_CHARACTERS:,} more characters]"
    return f"{NOT_UTF8}\n{text}" if "\ufffd" in text else text


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
