"""The Responses format. Each request has the whole history, so the server stores nothing."""

from typing import Any

from .. import files
from ..messages import Call, File, Message, Reply, Request, ToolSpec
from ..schemas import portable
from . import wire
from .wire import Dialect, Failure, Json

PATH = "/responses"

# Settings of Chat Completions that this API keeps inside another field.
GROUPED = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
}


def write(request: Request, dialect: Dialect) -> Json:
    items = [item for message in request.messages for item in _items(message, dialect)]
    body: Json = {"input": items, "store": False}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if "no include" not in dialect.quirks:
        body["include"] = ["reasoning.encrypted_content"]
    return body


def settings_from_chat(settings: Json) -> Json:
    """Settings that were written for Chat Completions, under this API's names."""
    moved = dict(settings)
    for old in ("max_tokens", "max_completion_tokens"):
        if old in moved:
            moved["max_output_tokens"] = moved.pop(old)
    for old, (group, name) in GROUPED.items():
        if old in moved:
            moved[group] = {**moved.get(group, {}), name: _flat(moved.pop(old))}
    if "tool_choice" in moved:
        moved["tool_choice"] = _flat(moved["tool_choice"])
    return moved


def _flat(value: Any) -> Any:
    """Chat nests the details of a typed value under the type's name, and this API does not."""
    match value:
        case {"type": str(kind)} if isinstance(value.get(kind), dict):
            return {"type": kind, **value[kind]}
    return value


def _tool(tool: ToolSpec) -> Json:
    # Strict schemas make every argument required, and the gate checks arguments anyway.
    function = {"name": tool.name, "description": tool.description}
    return {
        "type": "function",
        **function,
        "parameters": portable(tool.parameters),
        "strict": False,
    }


def _items(message: Message, dialect: Dialect) -> list[Json]:
    if message.role == "assistant":
        return _assistant(message, dialect)
    if message.role == "tool":
        call_id = dialect.call_id(message.call_id)
        return [{"type": "function_call_output", "call_id": call_id, "output": message.content}]
    content = [*map(_part, files.parts(message))] if message.files else message.content
    return [{"type": "message", "role": message.role, "content": content}]


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    url = wire.data_url(part)
    if part.media_type == files.PDF:
        return {"type": "input_file", "filename": wire.pdf_name(part), "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def _assistant(message: Message, dialect: Dialect) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": dialect.call_id(call.id), **wire.function_of(call)}
        for call in message.calls
    ]
    items = dialect.echo(message).get("items", [])
    if items and len(_of("function_call", items)) == len(calls) and _text(items) == message.content:
        return [item | calls.pop(0) if item["type"] == "function_call" else item for item in items]
    if calls and not message.content:
        return calls
    text = message.content or wire.SILENCE
    return [{"type": "message", "role": "assistant", "content": text}, *calls]


def read(body: Json, dialect: Dialect) -> Reply:
    if body.get("error") or body.get("status") in ("failed", "cancelled"):
        raise Failure(body if body.get("error") else f"the response {body['status']}")
    items = wire.without_repeats(body["output"], _call)
    text, calls = _text(items), tuple(filter(None, map(_call, items)))
    reason = (body.get("incomplete_details") or {}).get("reason")
    if reason == "content_filter" and not (text or calls):
        raise Failure({"code": "content_filter"})
    return Reply(
        text,
        calls,
        cut_off=body.get("status") == "incomplete",
        usage=wire.usage_of(body.get("usage"), "input_tokens", "output_tokens"),
        echo=_echo(items, dialect),
    )


def _call(item: Json) -> Call | None:
    return wire.call_of(item, item.get("call_id")) if item["type"] == "function_call" else None


def _of(kind: str, items: list[Json]) -> list[Json]:
    return [item for item in items if item["type"] == kind]


def _text(items: list[Json]) -> str:
    texts = (wire.text_of(item.get("content")) for item in _of("message", items))
    return wire.whole("\n\n".join(filter(None, texts)))


def _echo(items: list[Json], dialect: Dialect) -> Json | None:
    """The output in its order, for reasoning must come back just before the item that it led to."""
    kept = [
        # The rest of a call comes from the message, where it may have been mended.
        {name: item[name] for name in ("type", "id") if item.get(name)}
        if item["type"] == "function_call"
        else item
        for item in items
        if item["type"] in ("reasoning", "message", "function_call")
    ]
    while kept and kept[-1]["type"] == "reasoning":  # The reply was cut off mid-thought.
        kept.pop()
    needed = any(item["type"] == "reasoning" or item.get("phase") for item in kept)
    return dialect.sign({"items": kept}) if needed else None


class Stream:
    """Waits for the event that holds the whole response."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> str:
        """Take in an event, and return its text."""
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return wire.text_of(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._response = {"status": kind.removeprefix("response."), **event["response"]}
            case kind if kind == "error" or event.get("error"):
                raise Failure(event)
        return ""

    def body(self, done: bool) -> Json | None:
        """The whole reply, or None if the stream stopped short of its end."""
        if self._response is None:
            return None
        return self._response | {"output": self._response.get("output") or self._items}
