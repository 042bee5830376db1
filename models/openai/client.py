"""`OpenAIModel`: OpenAI, and every server that speaks one of its two APIs."""

import asyncio
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlencode

from .. import files
from ..base import Model, ModelUnavailable, check_timeout
from ..constraint import LOCAL, Constraint, Way
from ..keys import read_key
from ..messages import Reply, Request, Usage
from ..prices import Price, listed
from . import arguments, chat, failures, quirks, responses, wire

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from .connection import Connection

OPENAI = "https://api.openai.com/v1"
FORMATS = {"chat": chat, "responses": responses}
TIMEOUT = 300

log = logging.getLogger("phasegate.models")


class OpenAIModel(Model):
    """A client for a model at OpenAI, or at a compatible server such as Ollama or llama.cpp.

    A wrong argument or a missing key raises `ValueError` at once. Nothing is sent until a run needs
    a reply.

    Args:
        name: The name that the server knows the model by.
        base_url: The server's address, which usually ends in `/v1`. By default `OPENAI_BASE_URL`,
            or else OpenAI's.
        api_key: By default `OPENAI_API_KEY`. Pass "" to send none. For tokens that expire, pass a
            function, async or not, that returns one. It is called for each request.
        api: "responses" or "chat" (Chat Completions). By default "responses" for OpenAI itself and
            "chat" elsewhere.
        price: `(input, output)` in US dollars for a million tokens. A third and a fourth number
            price cached input and cache writes. By default it is looked up, if the `prices` extra
            is installed.
        timeout: The longest silence from the server, in seconds.
        settings: More fields for each request, such as `{"temperature": 0}`. As in the `openai`
            package, `extra_headers`, `extra_query` and `extra_body` go where their names say.
        constrain: How the server is made to produce only replies that the phase allows:
            "tool_choice" (its own tool calling), "schema" (a JSON schema for the whole reply),
            "none", or "auto" to find out what works.
        headers: More HTTP headers for each request.
        client: A ready `AsyncOpenAI` or `AsyncAzureOpenAI`, in place of `base_url` and `api_key`.
            It is never closed here, and its own retries are not used.
        text_only: True if the model cannot see. Images and PDFs are then only named to it.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | arguments.TokenFunction | None = None,
        api: Literal["chat", "responses"] | None = None,
        *,
        price: Sequence[float] | None = None,
        timeout: float = TIMEOUT,
        settings: Mapping[str, Any] | None = None,
        constrain: Way = "auto",
        headers: Mapping[str, str] | None = None,
        client: "AsyncOpenAI | None" = None,
        text_only: bool = False,
    ) -> None:
        if client is not None:
            arguments.check_client(client, base_url, api_key)
            base_url, api_key = str(client.base_url), client.api_key or ""
        self.name, self.text_only, self._client = name, text_only, client
        self.base_url = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI).strip()
        url = arguments.split_url(self.base_url)
        hosted = f".{url.hostname}".endswith(".api.openai.com")
        self.provider = "openai" if hosted else "openai_compatible"
        self.api = api or ("responses" if hosted else "chat")
        _check(name, self.api)
        check_timeout(timeout)
        self._timeout = timeout
        self._extras = arguments.extras(settings or {}, headers)
        self._key = api_key if callable(api_key) else read_key(api_key, "OPENAI_API_KEY")
        authorised = "authorization" in map(str.lower, self._extras.headers)
        if hosted and not (self._key or client or authorised):
            raise ValueError(
                "No API key: set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server"
            )
        path = url.path.rstrip("/")
        query = "&".join(filter(None, [url.query, urlencode(self._extras.query, doseq=True)]))
        self._urls = {
            api: f.PATH if client else url._replace(path=path + f.PATH, query=query).geturl()
            for api, f in FORMATS.items()
        }
        self._place = f"{url.scheme}://{url.netloc}{path}"  # Without the query: it may be secret.
        self._price = listed(name, self._place) if price is None else Price.given(price)
        self._dialect = wire.Dialect(self.api, f"{url.hostname} {name}")
        self.constrain, self._constraint = constrain, Constraint(constrain)
        self._connections: dict[asyncio.AbstractEventLoop, Connection] = {}

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r}, base_url={self._place!r}, api={self.api!r})"

    def cost(self, usage: Usage) -> float | None:
        return self._price(usage)

    async def aclose(self) -> None:
        if connection := self._connections.pop(asyncio.get_running_loop(), None):
            await connection.close()

    async def complete(self, request: Request) -> Reply:
        who, key = f"The server at {self._place}", self._key
        if callable(key):
            key = await arguments.fetch_token(key, self._timeout)
        request = replace(request, messages=files.written_out(request.messages, self.text_only))
        try:
            return await self._constraint.complete(request, partial(self._negotiate, key))
        except wire.Failure as failure:
            error = failures.explain(failure, who, key)
        except _Blind as blind:
            error = failures.explain_blind(blind.args[0], who, key)
            if not any(message.files for message in request.messages if message.role == "user"):
                # A tool's image is an extra, as in many MCP results, so the run goes on without it.
                log.warning("A tool's file is only named to the model. %s", error)
                named = files.written_out(request.messages, text_only=True)
                return await self.complete(replace(request, messages=named))
        except _Unreadable as fault:
            text = failures.one_line(str(fault), key)
            error = ModelUnavailable(f"{who} sent a reply that cannot be read: {text}")
        except ConnectionError as fault:
            text = failures.one_line(str(fault), key)
            error = ModelUnavailable(f"{who} is unreachable or broke off: {text}")
        raise error  # Outside `except`, so no chained exception can expose the API key.

    async def _negotiate(self, key: str, request: Request, fields: wire.Json) -> Reply:
        """Send the request. If the error names a known quirk, adapt, resend and remember it."""
        dialect, refusal = self._dialect, None
        while True:
            try:
                reply = await self._ask(key, request, dialect, fields)
            except wire.Failure as failure:
                if failures.is_blind(failure, request):
                    raise _Blind(failure) from None
                if refusal and failure.status == 404 and dialect.api != self._dialect.api:
                    raise refusal from None  # The server suggested an API that it lacks.
                mended = replace(dialect, quirks=dialect.quirks | failures.quirks_in(failure))
                if self._body(request, mended, fields) == self._body(request, dialect, fields):
                    raise
                dialect, refusal = mended, failure
                if request.on_text and not failure.status:
                    request.on_text("")  # Takes back any text that came before the error.
            else:
                if refusal:
                    learnt = self._dialect.quirks | (dialect.quirks - {quirks.STALE})
                    self._dialect = replace(dialect, quirks=learnt)
                return quirks.marked(reply, dialect)

    async def _ask(
        self, key: str, request: Request, dialect: wire.Dialect, fields: wire.Json
    ) -> Reply:
        api = FORMATS[dialect.api]
        stream, done = api.Stream(), False

        def on_event(data: str) -> None:
            nonlocal done
            done = done or data.startswith("[DONE]")
            if data and not done:
                self._constraint.local |= bool(LOCAL.search(data))
                with _reading(data):
                    piece = stream.add(wire.parse(data))
                if piece and request.on_text:
                    request.on_text(wire.whole(piece))

        sent, connection = self._body(request, dialect, fields), await self._connection()
        url = self._urls[dialect.api]
        text = await connection.post(
            url, wire.encode(sent), key, dialect.streams(request), on_event
        )
        self._constraint.local |= bool(text and LOCAL.search(text))
        with _reading("a malformed stream" if text is None else text):
            body = stream.body(done) if text is None else wire.parse(text)
            if text is None and body is None:
                raise ConnectionError("the stream stopped before the end of the reply")
            reply: Reply = api.read(body, dialect)
        if text and reply.text and request.on_text:  # The server would not stream.
            request.on_text(reply.text)
        # llama.cpp calls a response "completed" even when this limit stopped it.
        spent = reply.usage and reply.usage.output_tokens == sent.get("max_output_tokens")
        return replace(reply, cut_off=True) if spent else reply

    def _body(self, request: Request, dialect: wire.Dialect, fields: wire.Json) -> wire.Json:
        messages = quirks.history(files.out_of_results(request.messages), dialect)
        request, settings = replace(request, messages=messages), self._extras.body
        if dialect.api != dialect.first_api:
            settings = responses.settings_from_chat(settings)
        if dialect.api == "responses":
            fields = responses.settings_from_chat(fields)
        body = {"model": self.name, **FORMATS[dialect.api].write(request, dialect)}
        body |= fields | settings
        if dialect.streams(request):
            body["stream"] = True
        if not request.tools:  # Servers refuse these fields in a request with no tools.
            body.pop("parallel_tool_calls", None)
            body.pop("tool_choice", None)
        return body

    async def _connection(self) -> "Connection":
        loop = asyncio.get_running_loop()
        if not self._connections:  # On the loop, the slow import would hold up every other run.
            await asyncio.to_thread(import_module, ".connection", __package__)
        if loop not in self._connections:
            from .connection import Connection

            for other in list(self._connections):
                if other.is_closed():
                    self._connections.pop(other, None)
            timeout = None if self._client and self._timeout == TIMEOUT else self._timeout
            self._connections[loop] = Connection(self._client or self._place, timeout, self._extras)
        return self._connections[loop]


class _Blind(Exception):
    """Holds the `Failure` of a model that cannot see, which no other form of request would mend."""


class _Unreadable(Exception):
    pass


@contextmanager
def _reading(text: str) -> Iterator[None]:
    """Treat any error in parsing a reply as a sign that the server's reply was malformed."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _Unreadable(text.strip() or "an empty body") from None


def _check(name: str, api: str) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ValueError("The model needs a name: the one that its server knows it by")
    if api not in ("chat", "responses"):
        raise ValueError(f'api must be "chat" or "responses", not {api!r}')
