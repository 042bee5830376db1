"""Sends one event loop's requests through a Pydantic AI model. Importing this is slow."""

import re
from dataclasses import replace
from functools import cache
from typing import Any, cast

import httpx2
from pydantic_ai import direct
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import (
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model

from ..base import ModelError, ModelUnavailable
from ..lifetime import Lifetime
from ..messages import Reply, Request
from ..openai import quirks
from ..openai.wire import Dialect, Json, whole
from . import clients, errors, translate
from .catalog import Account

_tls = cache(httpx2.create_ssl_context)


class Session:
    """A Pydantic AI model with its connections, which belong to one event loop."""

    def __init__(self, source: Account | Model[Any], timeout: float) -> None:
        self._http: httpx2.AsyncClient | None = None  # Stays None for a ready model.
        self._key = ""
        if isinstance(source, Account):
            self._http = httpx2.AsyncClient(
                verify=_tls(),
                timeout=httpx2.Timeout(timeout, connect=min(timeout, 15)),
                limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
            )
            self._key, source = source.key, clients.build(source, self._http, timeout)
        self._model = source
        self._lifetime = Lifetime(self._disconnect)

    async def close(self) -> None:
        await self._lifetime.end()

    async def complete(self, request: Request, settings: Json, dialect: Dialect) -> Reply:
        async with self._lifetime.in_use():
            try:
                return await self._negotiate(request, settings, dialect)
            except ModelError:
                raise
            except Exception as fault:
                error = errors.explain(fault, request, self._model.system, self._key)
        raise error  # Outside `except`, so no chained exception can expose the API key.

    async def _negotiate(self, request: Request, settings: Json, dialect: Dialect) -> Reply:
        """Send the request. If streaming or earlier reasoning is refused, send it again without."""
        try:
            return await self._ask(request, settings, dialect)
        except ModelAPIError as fault:
            if request.on_text and "in streaming mode" in str(fault):  # Some models at Bedrock.
                return await self._negotiate(replace(request, on_text=None), settings, dialect)
            stale = re.search(quirks.QUIRKS[quirks.STALE], str(fault).lower())
            if not (stale and any(map(dialect.echo, request.messages))):
                raise
        afresh = replace(dialect, quirks=frozenset({quirks.STALE}))
        return quirks.marked(await self._ask(request, settings, afresh), afresh)

    async def _ask(self, request: Request, settings: Json, dialect: Dialect) -> Reply:
        ours = quirks.history(request.messages, dialect)
        if self._model.system == "bedrock" and not request.tools:
            ours = translate.without_calls(ours)
        messages = translate.history(ours, dialect)
        options: dict[str, Any] = {
            "model_settings": dict(settings),
            "model_request_parameters": translate.parameters(request),
            "instrument": False,  # The controller makes the spans.
        }
        if request.on_text is None:
            response = await direct.model_request(self._model, messages, **options)
        else:
            async with direct.model_request_stream(self._model, messages, **options) as stream:
                async for event in stream:
                    if piece := _text_in(event):
                        request.on_text(whole(piece))
            response = stream.get()
        reply = translate.reply(response, dialect)
        self._check(response, reply)
        return reply

    def _check(self, response: ModelResponse, reply: Reply) -> None:
        who = f"The provider {self._model.system}"
        reason = (response.provider_details or {}).get("finish_reason") or response.finish_reason
        if response.finish_reason == "content_filter" and not (reply.text or reply.calls):
            raise ModelError(f"{who} refused the request: its content filter said {reason}")
        if response.finish_reason == "error":
            raise ModelUnavailable(f"{who} ended its reply with {reason}")
        unfinished = self._model.system == "bedrock" and not reason  # Pydantic AI misses that.
        if unfinished or response.state in ("incomplete", "interrupted"):
            raise ModelUnavailable(f"{who} broke off before the end of the reply")

    async def _disconnect(self) -> None:
        if self._http is not None:
            await self._http.aclose()
            if self._model.system == "bedrock":
                cast(Any, self._model).client.close()


def _text_in(event: object) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return text
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""
