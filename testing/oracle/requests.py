"""Checks that a request is well formed, so that a real model's server would accept it."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...models import Message, Request

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def malformations(request: Request) -> Iterator[str]:
    messages, names = request.messages, [tool.name for tool in request.tools]
    if len(messages) < 2 or messages[0].role != "system":
        yield "it does not open with a system message and a user's"
    elif messages[-1].role == "assistant":
        yield "it ends with the model's own words"
    if len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
        yield f"its tools have repeated or illegal names: {names}"
    yield from _pairing(messages)


def _pairing(messages: Sequence[Message]) -> Iterator[str]:
    used, unanswered = set[str](), set[str]()
    for message in messages:
        if message.role == "tool":
            if message.call_id not in unanswered:
                yield f"the result {message.call_id!r} has no call"
            unanswered.discard(message.call_id)
            continue
        if unanswered:
            break
        if message.role == "assistant" and not message.calls and not message.content.strip():
            yield "a message of the model's is empty"
        for call in message.calls:
            if not call.id or call.id in used or not _is_sound(call.name, call.arguments):
                yield f"the history holds the malformed or repeated {call}"
            used.add(call.id)
            unanswered.add(call.id)
    if unanswered:
        yield f"the call {min(unanswered)!r} has no result"


@lru_cache(1024)  # Each request repeats the history.
def _is_sound(name: str, arguments: str) -> bool:
    try:
        return isinstance(json.loads(arguments), dict) and bool(_NAME.fullmatch(name))
    except ValueError:
        return False
