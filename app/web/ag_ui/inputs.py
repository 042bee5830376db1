"""Reads an AG-UI request. Its state, tools, context and other messages never reach a run."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Annotated

from ag_ui.core import DataSource, Message, ResumeEntry, RunAgentInput, TextPart, UserMessage
from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, StrictBool, ValidationError

from ....fsm.runtime.inputs import LONGEST_LABEL
from ....models import File
from ....phases.files import MOST_FILES, too_many
from ..access import Anyone
from ..errors import TooLong
from ..uploads import content_type, named_file
from .transcript import is_ours

MOST_VALUES = 200_000  # In the JSON. The body may be large for its files, which are few values.


class Decision(BaseModel):
    """The answer to an approval or a review."""

    approved: StrictBool
    reason: str = Field("", max_length=10_000, description="Why it is rejected, for the model.")

    model_config = {"extra": "forbid"}

    @classmethod
    def of(cls, entry: ResumeEntry) -> "Decision":
        try:
            return cls.model_validate(entry.payload)
        except ValidationError:
            shape = '{"approved": true} or {"approved": false, "reason": "text"}'
            raise ValueError(f"The payload of a resume entry is {shape}.") from None


async def _read(request: Request, _: Anyone) -> RunAgentInput:
    """It depends on the caller, so that nothing is read from one who is not signed in."""
    if content_type(request.headers) != "application/json":
        raise ValueError("Send the body as JSON, with 'Content-Type: application/json'.")
    return await asyncio.to_thread(_parse, b"".join([chunk async for chunk in request.stream()]))


def _parse(body: bytes) -> RunAgentInput:
    if sum(map(body.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise TooLong(f"The request has more than about {MOST_VALUES:,} values.")
    try:
        given = RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        faults = [{**each, "loc": ("body", *each["loc"])} for each in error.errors()[:5]]
        raise RequestValidationError(faults) from None
    if not 0 < len(given.thread_id) <= LONGEST_LABEL:
        raise ValueError(f"The threadId must have 1 to {LONGEST_LABEL} characters.")
    return given


Input = Annotated[RunAgentInput, Depends(_read)]


def unanswered(messages: Sequence[Message]) -> UserMessage | None:
    """The user's last message, unless the service has said something since.

    Only the last counts: one that was refused stays in the client's list, and must not come back.
    """
    for message in reversed(messages):
        if is_ours(message):
            return None
        if isinstance(message, UserMessage):
            return message
    return None


def contents(message: UserMessage) -> tuple[str, list[File]]:
    """The message's text and files."""
    if isinstance(message.content, str):
        return message.content, []
    texts = [part.text for part in message.content if isinstance(part, TextPart)]
    media = [part for part in message.content if not isinstance(part, TextPart)]
    if len(media) > MOST_FILES:
        raise TooLong(too_many(len(media)))
    return "\n\n".join(texts), [_file(part.source, part.metadata) for part in media]


def _file(source: object, metadata: object) -> File:
    if not isinstance(source, DataSource):
        raise ValueError("Send each file inline, as a source of type 'data'. No URL is fetched.")
    try:
        data = base64.b64decode(source.value, validate=True)
    except ValueError:
        raise ValueError("A file's value must be base64, with no 'data:' prefix.") from None
    name = metadata.get("filename") if isinstance(metadata, dict) else None
    return named_file(data, source.mime_type, name if isinstance(name, str) else None)
