"""A turn as one JSON object, for servers that can enforce a schema but cannot force a call.

The tools are described in the system message and the history is plain text, so this needs nothing
of the model's chat template. A reply is `{"tool": NAME, "arguments": {…}}`, or `{"say": TEXT}`
where text is allowed. When only one call is allowed, it is just the arguments.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from .messages import Call, Message, Reply, Request, ToolSpec
from .openai.wire import Json
from .schemas import portable

SAY = "say"


class JsonTurn:
    """Rewrites one request to ask for a JSON object, and parses the reply."""

    def __init__(self, request: Request) -> None:
        self._request = request
        forced = request.must_call and len(request.tools) == 1
        self._only = request.tools[0] if forced else None

    def schema(self) -> Json:
        if self._only:
            return _closed(portable(self._only.parameters))
        choices, definitions = [], dict[str, Json]()
        for tool in self._request.tools:
            # References start from the root, where two tools' definitions could share a name.
            text = json.dumps(_closed(portable(tool.parameters)))
            arguments = json.loads(text.replace('"#/$defs/', f'"#/$defs/{tool.name}_'))
            definitions |= {f"{tool.name}_{k}": v for k, v in arguments.pop("$defs", {}).items()}
            choices.append(_object(tool={"enum": [tool.name]}, arguments=arguments))
        if not self._request.must_call:
            choices.append(_object(**{SAY: {"type": "string"}}))
        return {"anyOf": choices} | ({"$defs": definitions} if definitions else {})

    def request(self) -> Request:
        """The same request, with no tools and no calls in it."""
        messages, names = list[Message](), dict[str, str]()
        for message in self._request.messages:
            names |= {call.id: call.name for call in message.calls}
            role, text, files = message.role, message.content, message.files
            if role == "tool":
                role, text = "user", f"Result of {names.get(message.call_id, 'the call')}: {text}"
            elif role == "assistant":
                text = "\n".join(map(self._written, message.calls)) or self._spoken(text)
            if messages and messages[-1].role == role:  # Many templates want roles to alternate.
                last = messages.pop()
                text, files = f"{last.content}\n\n{text}", last.files + files
            messages.append(Message(role, text, files=files))
        system = [messages.pop(0).content] if messages and messages[0].role == "system" else []
        # A list of tools is long and never changes, so it goes first, where a server caches it.
        system.insert(len(system) if self._only else 0, self._instructions())
        messages.insert(0, Message("system", "\n\n".join(system)))
        on_text = self._request.on_text
        return replace(
            self._request, messages=messages, tools=(), on_text=on_text and _saying(on_text)
        )

    def read(self, reply: Reply) -> Reply | None:
        """The reply as a call or as text. None if the server did not hold it to the schema."""
        if reply.calls:
            return None
        try:
            value = from_json(
                reply.text, allow_partial="trailing-strings" if reply.cut_off else False
            )
        except ValueError:
            return replace(reply, text="") if reply.cut_off else None
        match value:
            case dict() if self._only and _fits(value, self._only):
                return replace(reply, text="", calls=(Call(self._only.name, value),))
            case {"tool": str(name), "arguments": dict(arguments)}:
                return replace(reply, text="", calls=(Call(name, arguments),))
            case {"say": str(text)}:
                return replace(reply, text=text)
        return replace(reply, text="") if reply.cut_off else None

    def _instructions(self) -> str:
        if self._only:
            about = f"Reply with one line of JSON: the arguments of {self._only.name}."
            return f"{about} {self._only.description}{_arguments(self._only)}"
        tools = "".join(
            f"\n- {tool.name}: {tool.description}{_arguments(tool)}" for tool in self._request.tools
        )
        call = 'Reply with one line of JSON. To call a tool: {"tool": NAME, "arguments": {...}}.'
        say = ' To write to the user: {"say": TEXT}. Only a tool does anything.'
        return f"Tools:{tools}\n\n{call}{'' if self._request.must_call else say}"

    def _written(self, call: Call) -> str:
        if self._only and call.name == self._only.name:
            return call.arguments
        return f'{{"tool": {json.dumps(call.name)}, "arguments": {call.arguments}}}'

    def _spoken(self, text: str) -> str:
        return text if self._only else json.dumps({SAY: text}, ensure_ascii=False)


def _object(**fields: Json) -> Json:
    return _closed({"type": "object", "properties": fields, "required": [*fields]})


def _closed(schema: Json) -> Json:
    return {"additionalProperties": False} | schema if "properties" in schema else dict(schema)


def _fits(arguments: Json, tool: ToolSpec) -> bool:
    """Check the object's keys, since a server that ignores the schema may send any object."""
    known = tool.parameters.get("properties", {}).keys()
    is_call = "arguments" in arguments and "arguments" not in known
    return not is_call and (not arguments or not known.isdisjoint(arguments))


def _arguments(tool: ToolSpec) -> str:
    fields = portable(tool.parameters).get("properties", {})
    return "".join(f"\n    {name}: {_about(field)}" for name, field in fields.items())


def _about(schema: Any) -> str:
    """A field in a few words, since a schema costs a small model many tokens."""
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        shape = " or ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    elif "anyOf" in schema:
        shape = " or ".join(map(_about, schema["anyOf"]))
    elif "properties" in schema:
        shape = f"{{{', '.join(f'{k}: {_about(v)}' for k, v in schema['properties'].items())}}}"
    elif "items" in schema:
        shape = f"list of {_about(schema['items'])}"
    else:
        kind = schema.get("format") or schema.get("type", "any")
        shape = kind if isinstance(kind, str) else " or ".join(kind)
    return f"{shape} ({schema['description']})" if schema.get("description") else shape


def _saying(on_text: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap a streaming callback, so that it gets the "say" text and not the JSON around it."""
    heard, sent = "", 0

    def hear(piece: str) -> None:
        nonlocal heard, sent
        if not piece:
            heard, sent = "", 0
            on_text("")
        heard += piece
        with suppress(ValueError, LookupError, TypeError):
            text = from_json(heard, allow_partial="trailing-strings")[SAY]
            if isinstance(text, str) and text[sent:]:
                on_text(text[sent:])
                sent = len(text)

    return hear
