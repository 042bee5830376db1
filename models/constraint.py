"""Constrained decoding: making the server produce only replies that the phase allows.

There are two ways: the server's own tools with `tool_choice`, or a JSON schema for the whole reply.
"auto" begins with the first. If that fails it tries the second, and keeps it if it works.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal, get_args

from .json_turns import JsonTurn
from .messages import Reply, Request
from .openai.failures import is_about_form
from .openai.wire import Failure, Json

Way = Literal["auto", "tool_choice", "schema", "none"]
Ask = Callable[[Request, Json], Awaitable[Reply]]  # With further fields for the request's body.

# Matches a reply of llama.cpp or Ollama. Both honour a schema, but their tools are only as good as
# the model's chat template, and they say nothing when it has none or ignores `tool_choice`.
LOCAL = re.compile(r'"timings"\s*:\s*\{|"system_fingerprint"\s*:\s*"fp_ollama"')


class Constraint:
    """Chooses between the two ways for one model, and remembers which works."""

    def __init__(self, way: Way) -> None:
        if way not in get_args(Way):
            raise ValueError(f"constrain must be one of {', '.join(get_args(Way))}, not {way!r}")
        self.way = way  # "auto" until a schema has been tried.
        self.local = False
        self._called = False  # The server's own tool calling has worked at least once.
        self._missed = False  # The model once gave no call where one was required.
        self._forces = way != "none"

    async def complete(self, request: Request, ask: Ask) -> Reply:
        if not request.tools:
            return await ask(request, {})
        if self.way == "schema":
            reply, turn = await _by_schema(request, ask)
            return turn or reply
        try:
            reply = await self._by_tools(request, ask)
        except Failure as failure:
            if self.way == "auto" and _lacks_tools(failure):
                return await self._try_schema(request, ask, None)
            raise
        self._called |= bool(reply.calls)
        if self.way == "auto" and self._failed(request, reply):
            return await self._try_schema(request, ask, reply)
        return reply

    async def _by_tools(self, request: Request, ask: Ask) -> Reply:
        if not (request.must_call and self._forces):
            return await ask(request, {})
        try:
            return await ask(request, {"tool_choice": "required"})
        except Failure as failure:
            if not is_about_form(failure):
                raise
                # Some servers always refuse `tool_choice`, and some only while the model reasons.
        reply = await ask(request, {})
        self._forces = False
        return reply

    def _failed(self, request: Request, reply: Reply) -> bool:
        """Whether the server's own tools have failed, so that a schema is worth trying.

        On a local server one suspicious reply is enough. Elsewhere it takes an empty reply, or two
        in text, where a call was required and before any call has come.
        """
        if reply.calls or reply.cut_off:
            return False
        written = "{" in reply.text and any(tool.name in reply.text for tool in request.tools)
        if self.local:
            return request.must_call or written or not reply.text.strip() or not self._called
        if written or self._called or not request.must_call:  # The controller mends a written call.
            return False
        failed, self._missed = self._missed or not reply.text.strip(), True  # One slip is allowed.
        return failed

    async def _try_schema(self, request: Request, ask: Ask, first: Reply | None) -> Reply:
        """Ask again with a JSON schema. If the server cannot do that, keep the `first` outcome."""
        if first and request.on_text:
            request.on_text("")
        try:
            reply, turn = await _by_schema(request, ask)
        except Failure as failure:
            if first is None or not is_about_form(failure):
                raise
            reply, turn = Reply(), None
        if first is None:
            self.way = "schema"
            return turn or reply
        self.way = "schema" if turn else "tool_choice"
        best = turn or (reply if reply.calls else first)
        if best is first and first.text and request.on_text:
            request.on_text(first.text)
        spent = first.usage + reply.usage if first.usage and reply.usage else best.usage
        return replace(best, usage=spent)


async def _by_schema(request: Request, ask: Ask) -> tuple[Reply, Reply | None]:
    """Return the raw reply, and the call or text parsed from it (None if it does not fit)."""
    turn = JsonTurn(request)
    form = {"type": "json_schema", "json_schema": {"name": "turn", "schema": turn.schema()}}
    # Local servers sample at 0.8 or more by default, which makes a small model misread.
    reply = await ask(turn.request(), {"response_format": form, "temperature": 0})
    return reply, turn.read(reply)


def _lacks_tools(failure: Failure) -> bool:
    """Whether the error says "no tool support", as Ollama, llama.cpp, vLLM or OpenRouter put it."""
    lack = r"does not support tools|requires --jinja|--enable-auto-tool-choice|support tool use"
    return bool(re.search(lack, str(failure.body)))
