"""Turns our messages into Pydantic AI's, and its responses into our replies."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from .. import files
from ..messages import Message, Reply, Request, Usage, legal_name
from ..openai import wire
from ..openai.wire import Dialect, Json
from ..schemas import portable

RESPONSE = TypeAdapter(ai.ModelResponse)
# Fields of a response that no provider wants back.
NOT_ECHOED = {"usage", "timestamp", "request_timestamp", "duration", "provider_url"}


def parameters(request: Request) -> ModelRequestParameters:
    tools = [
        # Strict schemas make every argument required, and the gate checks arguments anyway.
        ToolDefinition(
            name=tool.name,
            description=tool.description or None,
            parameters_json_schema=portable(tool.parameters),
            strict=False,
        )
        for tool in request.tools
    ]
    # Told that text is of no use, Pydantic AI forces a call wherever the model allows that.
    # With tool_choice="required" it would raise elsewhere, as under Anthropic's thinking.
    forced = request.must_call and bool(tools)
    return ModelRequestParameters(function_tools=tools, allow_text_output=not forced)


def history(messages: Sequence[Message], dialect: Dialect) -> list[ai.ModelMessage]:
    written, names = list[ai.ModelMessage](), dict[str, str]()
    for before, message in pairwise([Message("system"), *messages]):
        if message.role == "assistant":
            if before.role in ("system", "assistant"):
                # In a history the assistant may speak first, or twice. Bedrock refuses both.
                written.append(ai.ModelRequest([ai.UserPromptPart(wire.SILENCE)]))
            names |= {call.id: legal_name(call.name) or "_" for call in message.calls}
            written.append(_response(message, dialect))
        elif written and isinstance(last := written[-1], ai.ModelRequest):
            last.parts = [*last.parts, _part(message, names)]
        else:
            written.append(ai.ModelRequest([_part(message, names)]))
    return written


def without_calls(messages: Sequence[Message]) -> list[Message]:
    """Earlier calls and results as text. Bedrock refuses them in a request that has no tools."""
    plain, names = list[Message](), dict[str, str]()
    for message in messages:
        names |= {call.id: call.name for call in message.calls}
        if message.role == "tool":
            text = f"Result of {names.get(message.call_id, 'the call')}: {message.content}"
            message = Message("user", text, files=message.files)
        elif message.calls:
            calls = (f"(called {call.name} with {call.arguments})" for call in message.calls)
            message = Message("assistant", "\n".join([message.content, *calls]).strip())
        plain.append(message)
    return plain


def reply(response: ai.ModelResponse, dialect: Dialect) -> Reply:
    calls = (
        wire.call_of({"name": part.tool_name, "arguments": part.args}, part.tool_call_id)
        for part in response.tool_calls
    )
    return Reply(
        _text(response.parts),
        tuple(calls),
        cut_off=response.finish_reason in ("length", "content_filter"),
        usage=_usage(response),
        echo=_echo(response, dialect),
    )


def _part(message: Message, names: dict[str, str]) -> ai.ModelRequestPart:
    text = wire.whole(message.content)
    if message.role == "system":
        return ai.SystemPromptPart(text)
    mixed: list[str | ai.BinaryContent] = [
        wire.whole(part)
        if isinstance(part, str)
        else ai.BinaryContent(part.data, media_type=part.media_type)
        for part in files.parts(message)
    ]
    if message.role == "tool":
        name = names.get(message.call_id, "_")
        return ai.ToolReturnPart(name, mixed if message.files else text, message.call_id)
    return ai.UserPromptPart(mixed if message.files else text if text.strip() else wire.SILENCE)


def _response(message: Message, dialect: Dialect) -> ai.ModelResponse:
    """An earlier reply, with its thinking in place.

    The text and the calls come from the message, since the controller may have mended them.
    """
    try:
        echoed = RESPONSE.validate_python(dialect.echo(message).get("response", {"parts": []}))
    except ValidationError:  # Another version of Pydantic AI wrote it.
        echoed = ai.ModelResponse([])
    calls = [
        ai.ToolCallPart(legal_name(call.name) or "_", call.arguments, call.id)
        for call in message.calls
    ]
    text = wire.whole(message.content)
    if not text.strip():  # Providers refuse an empty message, and a blank block of text.
        text = "" if calls else wire.SILENCE
    same = _text(echoed.parts) == text
    new_text = [] if same or not text else [ai.TextPart(text)]
    parts = list[ai.ModelResponsePart]()
    for part in echoed.parts:
        if isinstance(part, ai.TextPart | ai.ToolCallPart):
            parts, new_text = [*parts, *new_text], []
        if isinstance(part, ai.ToolCallPart):
            if calls:
                call = calls.pop(0)
                call.id, call.provider_name = part.id, part.provider_name
                call.provider_details = part.provider_details  # Gemini's signature is in here.
                parts.append(call)
        elif same or not isinstance(part, ai.TextPart):
            parts.append(part)
    return replace(echoed, parts=[*parts, *new_text, *calls])


def _echo(response: ai.ModelResponse, dialect: Dialect) -> Json | None:
    """The response's parts in their order, if any is thinking or bears a signature."""
    if not response.metadata and all(
        isinstance(part, ai.TextPart | ai.ToolCallPart) and not part.provider_details
        for part in response.parts
    ):
        return None
    parts = [replace(p, args=None) if isinstance(p, ai.ToolCallPart) else p for p in response.parts]
    kept = RESPONSE.dump_python(
        replace(response, parts=parts), mode="json", exclude=NOT_ECHOED, exclude_none=True
    )
    return dialect.sign({"response": kept})


def _text(parts: Sequence[ai.ModelResponsePart]) -> str:
    return wire.whole("".join(part.content for part in parts if isinstance(part, ai.TextPart)))


def _usage(response: ai.ModelResponse) -> Usage | None:
    used = response.usage
    if not used.input_tokens:
        return None
    return Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cached_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
