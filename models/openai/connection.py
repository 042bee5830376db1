"""HTTP through the `openai` package, by its cheapest path. Importing this takes about a second.

`post` with bytes skips the package's walk over the history and its reply classes. Its default
transport scans every connection on each request, which aiohttp's does not.
"""

import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from math import inf
from typing import Any

import aiohttp
import httpx2
import openai

from .wire import Failure, parse

# The package's headers about itself are left out: it copies each many times for every request.
CHATTER = ("X-Stainless-Async", "X-Stainless-Read-Timeout", "X-Stainless-Retry-Count")

_tls = cache(httpx2.create_ssl_context)


class Connection:
    """The sockets of one event loop to one server."""

    def __init__(self, url: str, key: str, timeout: float) -> None:
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 15)),
            http_client=openai.DefaultAioHttpClient(verify=_tls()),
        )
        self._headers: dict[str, str | openai.Omit] = {} if key else {"Authorization": openai.omit}
        self._headers |= dict.fromkeys([*self._client.platform_headers(), *CHATTER], openai.omit)
        self._users = 0
        self._closing = False
        self._life = _until_the_loop_ends(self._client)
        # Must outlive this object: if both are collected together, aiohttp warns of open sockets.
        weakref.finalize(self, id, self._life)

    async def post(
        self, url: str, body: bytes, stream: bool, on_event: Callable[[str], None]
    ) -> str | None:
        """The reply's body, or None if it was a stream, whose events went to `on_event`."""
        headers = self._headers
        if stream and url.startswith("http:"):
            # llama.cpp hangs up after a stream without saying so, which fails the next request.
            # Without TLS, a new connection costs little.
            headers = headers | {"Connection": "close"}
        try:
            async with self._response(url, body, {"headers": headers}) as response:
                if "text/event-stream" not in response.headers.get("content-type", ""):
                    return (await response.aread()).decode("utf-8-sig", "replace")
                async for event in httpx2.EventSource(response, max_event_size=None):
                    on_event(event.data)
                return None
        except openai.APIStatusError as error:
            refusal = error.response
            raise Failure(
                _body(refusal.text), refusal.status_code, _wait(refusal.headers)
            ) from None
        except (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            raise ConnectionError(_reason(error)) from None

    async def close(self) -> None:
        """Close now, or when the requests in flight have ended."""
        self._closing = True
        if not self._users:
            await self._life.aclose()

    @asynccontextmanager
    async def _response(
        self, url: str, body: bytes, options: openai.RequestOptions
    ) -> AsyncIterator[httpx2.Response]:
        self._users += 1
        try:
            await anext(self._life)
            response = await self._client.post(
                url, cast_to=httpx2.Response, content=body, options=options, stream=True
            )
            try:
                yield response
            finally:
                await response.aclose()
        finally:
            self._users -= 1
            if self._closing:
                await self.close()


async def _until_the_loop_ends(client: openai.AsyncOpenAI) -> AsyncGenerator[None, None]:
    """Close the client when the event loop ends, as a loop then closes its open generators."""
    try:
        while True:
            yield
    finally:
        await client.close()


def _body(text: str) -> Any:
    try:
        return parse(text)
    except (ValueError, RecursionError):
        return text


def _wait(headers: httpx2.Headers) -> float | None:
    """Retry-After, in seconds."""
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            if (seconds := read()) < inf:
                return max(seconds, 0)
    return None


def _reason(error: BaseException) -> str:
    """The error as aiohttp put it. The layers above call a dropped connection a time-out."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return "timed out"
    return str(getattr(error, "message", error)) or type(error).__name__
