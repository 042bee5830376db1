"""Quirks: demands that one server makes and another would refuse, and how to meet them.

Each is learnt from the server's error message. The model's name is no guide, since gateways rename
models.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..messages import Message, Reply
from .wire import SILENCE, Dialect

STALE = "stale reasoning"  # Applies to one conversation only, so it is not remembered.

QUIRKS = {
    "signatures": r"missing a .?thought_signature",
    "reasoning": r"reasoning_content.{0,40}(passed back|is missing)|missing .?reasoning_content",
    "short ids": r"tool call id was|[._]id'?: string too long",
    "no stream options": r"stream_options",
    "no include": r"encrypted content is not supported",
    "no streams": (
        r"verified to stream|(n't|not) support (\w+ ){0,3}.?stream(ing)?\b"
        r"|(?<!non-)\bstream(ing)?\b[\w'`=: ]{0,30}(not support|unsupported|not allowed)"
        r"|unsupported (value|parameter): .?stream\b|cannot use tools with stream"
    ),
    "only streams": r"stream.{0,3} must be (set to )?true|only supports? stream",
    "only responses": (
        r"(use|only supported in|only available (in|on|via)) (the )?(\S*/responses|responses api)"
        r"|not (accessible via|supported in) the \S*/chat/completions"
        r"|chatcompletion operation does not work"
    ),
    "turns": (
        r"unexpected role .{1,20} after role|must alternate|should alternate"
        r"|successive user or assistant|tool result blocks cannot be provided in the same turn"
    ),
    STALE: (
        r"invalid .?signature.? in .?thinking|thinking.{0,60}cannot be modified"
        r"|(invalid|corrupted) thought.signature|thought.signature is (not |in)valid"
        r"|invalid_encrypted_content|encrypted content .{0,100}could not be (verified|decrypted)"
    ),
}


def history(messages: Sequence[Message], dialect: Dialect) -> Sequence[Message]:
    """The messages as this server will take them."""
    messages = _without_stale_reasoning(messages, dialect)
    return _in_turns(messages) if "turns" in dialect.quirks else messages


def marked(reply: Reply, dialect: Dialect) -> Reply:
    """Note in a reply that the reasoning before it was refused, so no later request sends that."""
    if STALE not in dialect.quirks:
        return reply
    return replace(reply, echo=dialect.sign({**(reply.echo or {}), "afresh": True}))


def _without_stale_reasoning(messages: Sequence[Message], dialect: Dialect) -> Sequence[Message]:
    """Drop refused reasoning. Its signature can expire when the key, tools or history change."""
    marks = (n for n, m in enumerate(messages) if m.echo and dialect.echo(m).get("afresh"))
    start = len(messages) if STALE in dialect.quirks else max(marks, default=0)
    return [*(replace(message, echo=None) for message in messages[:start]), *messages[start:]]


def _in_turns(messages: Sequence[Message]) -> list[Message]:
    """Make roles alternate: each exchange has one user message and ends in an answer in text."""
    turns: list[Message] = []
    for message in messages:
        last = turns[-1] if turns else Message("system")
        closed = last.role in ("system", "assistant") and not last.calls
        if message.role == "user" and last.role == "user":
            text = f"{turns.pop().content}\n\n{message.content}"
            message = replace(message, content=text, files=last.files + message.files)
        elif message.role == "user" and not closed:
            turns.append(Message("assistant", SILENCE))
        elif message.role == "assistant" and closed:
            turns.append(Message("user", SILENCE))
        turns.append(message)
    return turns
