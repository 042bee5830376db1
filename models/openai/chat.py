"""The Chat Completions format, with the variations that compatible servers have."""

from itertools import pairwise, zip_longest
from typing import Any

from .. import files
from ..messages import Call, File, Message, Reply, Request, ToolSpec
from ..schemas import portable
from . import wire
from .wire import Dialect, Failure, Json

PATH = "/chat/completions"

# Fields of a message or of a call that servers want back.
ECHOED = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "reasoning_opaque",
    "thinking_blocks",
    "extra_content",
    "thought_signature",
    "provider_specific_fields",
)
# The placeholder signature that Gemini accepts on a call that it did not write.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def write(request: Request, dialect: Dialect) -> Json:
    body: Json = {"messages": [_message(message, dialect) for message in request.messages]}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if dialect.streams(request) and "no stream options" not in dialect.quirks:
        body["stream_options"] = {"include_usage": True}
    return body


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": function | {"parameters": portable(tool.parameters)}}


def _message(message: Message, dialect: Dialect) -> Json:
    if message.role == "assistant":
        return _assistant(message, dialect)
    content = [*map(_part, files.parts(message))] if message.files else message.content
    written = {"role": message.role, "content": content}
    if message.role == "tool":
        written["tool_call_id"] = dialect.call_id(message.call_id)
    return written


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = wire.data_url(part)
    if part.media_type == files.PDF:
        return {"type": "file", "file": {"filename": wire.pdf_name(part), "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _assistant(message: Message, dialect: Dialect) -> Json:
    echo = dialect.echo(message)
    written = {"role": "assistant", "content": message.content or None, **echo.get("message", {})}
    if "reasoning" in dialect.quirks:
        written.setdefault("reasoning_content", " ")
    if not message.calls:
        return written | {"content": message.content or wire.SILENCE}
    extras = echo.get("calls", [])[: len(message.calls)]  # By position: ids may have been replaced.
    calls = [
        {"id": dialect.call_id(call.id), "type": "function", "function": wire.function_of(call)}
        | (extra or {})
        for call, extra in zip_longest(message.calls, extras)
    ]
    if "signatures" in dialect.quirks:
        calls[0].setdefault("extra_content", UNSIGNED)
    return written | {"tool_calls": calls}


def read(body: Json, dialect: Dialect) -> Reply:
    choice = _choice(body)
    message, finish = choice["message"], choice.get("finish_reason")
    calls = wire.without_repeats(message.get("tool_calls") or [], _call)
    text = wire.text_of(message.get("content") or message.get("refusal"))
    if finish == "content_filter" and not (text or calls):
        raise Failure({"code": "content_filter"})
    echo = {"message": _echoed(message), "calls": [_echoed(call) for call in calls]}
    return Reply(
        wire.whole(text),
        tuple(map(_call, calls)),
        cut_off=finish in ("length", "model_length", "max_tokens", "content_filter"),
        usage=wire.usage_of(body.get("usage"), "prompt_tokens", "completion_tokens"),
        echo=dialect.sign(echo) if echo["message"] or any(echo["calls"]) else None,
    )


def _call(call: Json) -> Call:
    return wire.call_of(call.get("function") or call, call.get("id"))


def _choice(body: Json) -> Json:
    choice: Json = (body.get("choices") or [{}])[0]
    if body.get("error") or body.get("object") == "error":
        raise Failure(body)
    if choice.get("error"):
        raise Failure(choice)
    if choice.get("finish_reason") in ("error", "abort", "insufficient_system_resource"):
        raise Failure(f"the reply ended with {choice['finish_reason']!r}")
    return choice


def _echoed(source: Json) -> Json:
    return {field: source[field] for field in ECHOED if source.get(field) is not None}


class Stream:
    """Puts the chunks of a stream together as the body that would have come in one piece."""

    def __init__(self) -> None:
        self._message: Json = {"content": "", "tool_calls": []}
        self._slots: dict[Any, Json] = {}  # The call being written at each index.
        self._finish: str | None = None
        self._usage: Any = None

    def add(self, chunk: Json) -> str:
        """Take in a chunk, and return its text."""
        choice = _choice(chunk)
        delta = choice.get("delta") or {}
        self._usage = chunk.get("usage") or self._usage
        self._finish = choice.get("finish_reason") or self._finish
        text = wire.text_of(delta.get("content") or delta.get("refusal"))
        self._message["content"] += text
        _extend(self._message, _echoed(delta))
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        return text

    def body(self, done: bool) -> Json | None:
        """The whole reply, or None if the stream stopped short of its end."""
        calls = [c | {"arguments": _arguments(c["pieces"])} for c in self._message["tool_calls"]]
        choice = {"message": self._message | {"tool_calls": calls}, "finish_reason": self._finish}
        ended = self._finish or (done and any(self._message.values()))
        return {"choices": [choice], "usage": self._usage} if ended else None

    def _add_to_call(self, part: Json) -> None:
        function, index = part.get("function") or {}, part.get("index")
        call = self._slots.get(index)
        if (index is None or call is None) and part.get("id") and not function.get("name"):
            call = next((c for c in self._message["tool_calls"] if c["id"] == part["id"]), call)
        if call is None or _starts_another(call, part, function):
            call = {"id": "", "name": "", "pieces": []}
            self._message["tool_calls"].append(call)
        self._slots[index] = self._slots[None] = call
        call["id"] = call["id"] or part.get("id")
        call["name"] = call["name"] or function.get("name")
        call["pieces"] += filter(None, [wire.arguments_of(function.get("arguments"))])
        call.update(_echoed(part))


def _starts_another(call: Json, part: Json, function: Json) -> bool:
    """Whether this piece of a stream begins a new call.

    The index cannot be trusted: some servers give all calls one index, or none. Nor can the name,
    which others repeat in every piece.
    """
    id, more = part.get("id"), wire.arguments_of(function.get("arguments"))
    if not (function.get("name") and call["name"]):
        return False
    if function["name"] != call["name"] or (id and call["id"] and id != call["id"]):
        return True
    so_far = wire.canonical(_arguments(call["pieces"]))
    if not (so_far and more):
        return False
    if so_far == wire.canonical(more):  # A repeat, unless nothing says that it is the same call.
        return not call["id"] and part.get("index") is None
    return not (id and id == call["id"] and "{}" in (so_far, more))


def _arguments(pieces: list[str]) -> str:
    """Most servers send what is new in each piece. Some send everything so far."""
    joined = "".join(pieces)
    resent = len(pieces) > 1 and all(b.startswith(a) for a, b in pairwise(pieces))
    return pieces[-1] if resent and not wire.canonical(joined) else joined


def _extend(message: Json, delta: Json) -> None:
    for field, value in delta.items():
        if isinstance(value, str):
            message[field] = message.get(field, "") + value
        elif isinstance(value, list):
            for block in value:
                _add_block(message.setdefault(field, []), block)
        else:
            message[field] = message.get(field, {}) | value


def _add_block(blocks: list[Json], block: Json) -> None:
    """A block of reasoning comes in fragments, and then a signature that covers them all."""
    last = blocks[-1] if blocks else {}
    field = next((name for name in ("text", "summary", "thinking") if name in last), None)
    same = all(last.get(name) == block.get(name) for name in ("type", "index"))
    if field and same and not last.get("signature"):
        text = (last[field] or "") + (block.get(field) or "")
        last.update({name: value for name, value in block.items() if value}, **{field: text})
    else:
        blocks.append(block)
