"""HTTP through the `openai` package, by its cheapest path. Importing this takes about a second.

Requests go straight to the package's aiohttp transport. That skips its walk over the history, its
retries and its reply classes. Only a client that the user gave is asked through its own `post`.
"""

import copy
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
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
        self._timeout = httpx2.Timeout(timeout, connect=min(timeout, 15)) if timeout else None
        self._query, self._headers = extras.query, httpx2.Headers()
        self._http: httpx2.AsyncClient | None = None
        if isinstance(server, str):
            self._http = openai.DefaultAioHttpClient(verify=_tls())
            server = openai.AsyncOpenAI(base_url=server, api_key="none", http_client=self._http)
            for name, value in server.default_headers.items():  # Such as OpenAI-Organization.
                if isinstance(value, str) and not name.startswith("X-Stainless"):
                    self._headers[name] = value
        self._headers.update(extras.headers)
        self._needs_key = self._http and "authorization" not in map(str.lower, extras.headers)
        self._client, self._plain = server, server.base_url.scheme == "http"
        self._lifetime = Lifetime(server.close if self._http else _leave_open)

    async def post(
        self, url: str, body: bytes, key: str, stream: bool, on_event: Callable[[str], None]
    ) -> str | None:
        """The reply's body, or None if it was a stream, whose events went to `on_event`."""
        headers = self._headers.copy()
        if self._needs_key and key:
            headers["Authorization"] = f"Bearer {key}"
        elif self._needs_key:
            headers.pop("Authorization", None)
        if stream and self._plain:
            # llama.cpp hangs up after a stream without saying so, which fails the next request.
            # Without TLS, a new connection costs little.
            headers["Connection"] = "close"
        try:
            async with (
                self._lifetime.in_use(),
                aclosing(await self._send(url, body, headers)) as reply,
            ):
                if not reply.is_success:
                    await reply.aread()
                    raise Failure(_body(reply.text), reply.status_code, _wait(reply.headers))
                if "text/event-stream" not in reply.headers.get("content-type", ""):
                    return (await reply.aread()).decode("utf-8-sig", "replace")
                async for event in httpx2.EventSource(reply, max_event_size=None):
                    on_event(event.data)
                return None
        except (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            raise ConnectionError(_reason(error)) from None

    async def close(self) -> None:
        """Close now, or when the requests in flight have ended."""
        await self._lifetime.end()

    async def _send(self, url: str, body: bytes, headers: httpx2.Headers) -> httpx2.Response:
        """The reply, whatever its status. Our own addresses hold the query already."""
        if http := self._http:
            sent = http.build_request(
                "POST", url, content=body, headers=headers, timeout=self._timeout
            )
            return await http.send(sent, stream=True)
        options: openai.RequestOptions = {
            "max_retries": 0,
            "headers": headers,
            "params": self._query,
        }
        if self._timeout:
            options["timeout"] = self._timeout
        try:  # Azure's client reads the deployment from the body, so it must not be bytes.
            return await _hiding_tokens(self._client).post(
                url,
                cast_to=httpx2.Response,
                body=parse(body.decode()),
                options=options,
                stream=True,
            )
        except openai.APIStatusError as error:
            return error.response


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
