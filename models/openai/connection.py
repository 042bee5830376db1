"""HTTP through the `openai` package, by its cheapest path. Importing this takes about a second.

`post` with bytes skips the package's walk over the history and its reply classes. Its default
transport scans every connection on each request, which aiohttp's does not.
"""

import copy
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from math import inf
from typing import Any, cast

import aiohttp
import httpx2
import openai

from ..keys import hide_headers
from ..lifetime import Lifetime
from .arguments import Extras
from .wire import Failure, parse

# The package's headers about itself are left out: it copies each many times for every request.
CHATTER = ("X-Stainless-Async", "X-Stainless-Read-Timeout", "X-Stainless-Retry-Count")

_tls = cache(httpx2.create_ssl_context)


class Connection:
    """The sockets of one event loop to one server.

    Args:
        server: Its address, or the user's own client, which is never closed here.
        timeout: None keeps the time-out of the user's client.
    """

    def __init__(
        self, server: str | openai.AsyncOpenAI, timeout: float | None, extras: Extras
    ) -> None:
        self._options: openai.RequestOptions = {"max_retries": 0}
        if timeout:
            self._options["timeout"] = httpx2.Timeout(timeout, connect=min(timeout, 15))
        self._headers: dict[str, str | openai.Omit] = {}
        self._own = isinstance(server, str)
        if isinstance(server, str):
            http = openai.DefaultAioHttpClient(verify=_tls())
            server = openai.AsyncOpenAI(base_url=server, api_key="none", http_client=http)
            self._headers |= dict.fromkeys([*server.platform_headers(), *CHATTER], openai.omit)
        elif extras.query:  # Our own client gets whole addresses, which hold the query.
            self._options["params"] = extras.query
        self._headers |= extras.headers
        self._needs_key = self._own and "authorization" not in map(str.lower, extras.headers)
        self._client = server
        self._lifetime = Lifetime(server.close if self._own else _leave_open)

    async def post(
        self, url: str, body: bytes, key: str, stream: bool, on_event: Callable[[str], None]
    ) -> str | None:
        """The reply's body, or None if it was a stream, whose events went to `on_event`."""
        headers = dict(self._headers)
        if self._needs_key:
            headers["Authorization"] = f"Bearer {key}" if key else openai.omit
        if stream and self._client.base_url.scheme == "http":
            # llama.cpp hangs up after a stream without saying so, which fails the next request.
            # Without TLS, a new connection costs little.
            headers["Connection"] = "close"
        try:
            async with self._response(url, body, {**self._options, "headers": headers}) as response:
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
        await self._lifetime.end()

    @asynccontextmanager
    async def _response(
        self, url: str, body: bytes, options: openai.RequestOptions
    ) -> AsyncIterator[httpx2.Response]:
        # Azure's client reads the deployment from the body, so the user's client gets no bytes.
        sent: dict[str, Any] = {"content": body} if self._own else {"body": parse(body.decode())}
        client = self._client if self._own else _hiding_tokens(self._client)
        async with self._lifetime.in_use():
            response = await client.post(
                url, cast_to=httpx2.Response, options=options, stream=True, **sent
            )
            try:
                yield response
            finally:
                await response.aclose()


def _hiding_tokens(client: openai.AsyncOpenAI) -> openai.AsyncOpenAI:
    """A copy of the user's client that hides the tokens which it fetches by itself.

    Only the package's hook for outgoing requests shows them: its errors have no such headers.
    """
    watched: Any = copy.copy(client)
    prepare = client._prepare_request  # noqa: SLF001

    async def prepare_and_hide(request: httpx2.Request) -> None:
        await prepare(request)
        hide_headers(request.headers, expires=True)

    watched._prepare_request = prepare_and_hide  # noqa: SLF001
    return cast(openai.AsyncOpenAI, watched)


async def _leave_open() -> None:
    """The user's client is theirs to close."""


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
