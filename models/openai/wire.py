"""What both of OpenAI's APIs share: parsing text, calls and token counts that may be malformed."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from ..messages import Call, File, Message, Request, Usage, legal_name

Json = dict[str, Any]

# Some servers refuse an empty message, and others two in a row from the user.
SILENCE = "(no reply)"

# What servers call these parts of the input.
CACHE_READS = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens")
CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")

_decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


class Failure(Exception):
    """An error as the server put it, whether by status, in a body or inside a stream."""

    def __init__(self, body: Any, status: int = 0, retry_after: float | None = None) -> None:
        self.body, self.status, self.retry_after = body, status, retry_after


@dataclass(frozen=True, slots=True)
class Dialect:
    """How to talk to one server: its API, its model and the quirks learnt so far."""

    first_api: str
    model: str  # Its host and name.
    quirks: frozenset[str] = frozenset()

    @property
    def api(self) -> str:
        return "responses" if "only responses" in self.quirks else self.first_api

    @property
    def speaker(self) -> str:
        """A tag for this model's `echo` data, so that it is never sent to another model."""
        return f"{self.api} {self.model}"

    def streams(self, request: Request) -> bool:
        wanted = request.on_text is not None or "only streams" in self.quirks
        return wanted and "no streams" not in self.quirks

    def echo(self, message: Message) -> Json:
        return message.echo if message.echo and message.echo.get("by") == self.speaker else {}

    def sign(self, echo: Json) -> Json:
        signed: Json = parse(whole(json.dumps({"by": self.speaker, **echo}, ensure_ascii=False)))
        return signed

    def call_id(self, id: str) -> str:
        return hashlib.sha256(id.encode()).hexdigest()[:9] if "short ids" in self.quirks else id


def parse(text: str) -> Any:
    """JSON, also with the NaN and raw line breaks that servers let through."""
    return _decoder.decode(text)


def encode(body: Json) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:  # A lone surrogate, from a file name or a terminal.
        return whole(json.dumps(body, ensure_ascii=False)).encode()


def whole(text: str) -> str:
    """Text that encodes as UTF-8: halves of a surrogate pair are joined, or else replaced."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(content: Any) -> str:
    """The words of a message's content, which may be a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if content.get("type") in (None, "text", "output_text", "refusal"):
        return text_of(content.get("text") or content.get("refusal"))
    return ""


def arguments_of(given: Any) -> str:
    if given is None or isinstance(given, str):
        return given or ""
    return json.dumps(given, ensure_ascii=False)


def call_of(function: Json, id: Any) -> Call:
    arguments = _once(whole(arguments_of(function.get("arguments"))))
    name = whole(str(function.get("name") or ""))
    return Call(name, arguments if arguments.strip() else "{}", whole(str(id or "")))


def _once(arguments: str) -> str:
    """Reduce repeated arguments, such as `{"a": 1}{"a": 1}` or `{}{"a": 1}`, to one object."""
    if not re.search(r"}\s*{", arguments):
        return arguments
    copies, rest = [], arguments.strip()
    with suppress(ValueError, RecursionError):
        while rest:
            value, end = _decoder.raw_decode(rest)
            copies += [rest[:end]] if value != {} else []
            rest = rest[end:].lstrip()
    if rest or len(set(map(canonical, copies))) > 1:
        return arguments  # Which was meant is unknown. The gate refuses it, and the model retries.
    return copies[0] if copies else "{}"


def canonical(arguments: str) -> str | None:
    """The same text for the same JSON object, however it is spaced. None for anything else."""
    try:
        value = parse(arguments)
        return json.dumps(value, sort_keys=True) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


def without_repeats(items: list[Json], read: Callable[[Json], Call | None]) -> list[Json]:
    """The items, less each call that has the id, name and arguments of an earlier one."""
    kept: dict[object, Json] = {}
    for position, item in enumerate(items):
        call = read(item) if len(items) > 1 else None
        if call and call.id:
            kept.setdefault((call.id, call.name, canonical(call.arguments) or call.arguments), item)
        else:
            kept[position] = item
    return list(kept.values())


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def pdf_name(file: File) -> str:
    """OpenAI wants a name with each PDF, and goes by its ending."""
    return file.name if file.name.endswith(".pdf") else f"{file.name or 'file'}.pdf"


def function_of(call: Call) -> Json:
    # Servers refuse a history with an ill-formed name, even one that their own model made up.
    return {"name": legal_name(call.name) or "_", "arguments": call.arguments}


def usage_of(usage: Any, input: str, output: str) -> Usage | None:
    """The counts under these two names, or None if they are absent or only zeros."""
    read = _count(usage, input)
    if not read:
        return None
    # Gemini counts its thinking in the total alone, and bills it as output.
    written = max(_count(usage, output), _count(usage, "total_tokens") - read)
    places = usage.get(f"{input}_details"), usage
    cached = min(read, max(_count(place, name) for place in places for name in CACHE_READS))
    stored = max(_count(place, name) for place in places for name in CACHE_WRITES)
    return Usage(0, read, written, cached, cache_write_tokens=min(stored, read - cached))


def _count(counts: Any, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 < count < 2**53 else 0
