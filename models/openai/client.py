"""`OpenAIModel`: OpenAI, and every server that speaks one of its two APIs."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from math import inf
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import SplitResult, urlsplit

from ..base import KEYS, Model, ModelUnavailable
from ..constraint import LOCAL, Constraint, Way
from ..messages import Reply, Request, Usage
from ..prices import Price, listed
from . import chat, failures, quirks, responses, wire

if TYPE_CHECKING:
    from .connection import Connection

OPENAI = "https://api.openai.com/v1"
FORMATS = {"chat": chat, "responses": responses}
RESERVED = {"model", "messages", "input", "tools", "stream"}


class OpenAIModel(Model):
    """A client for a model at OpenAI, or at a compatible server such as Ollama or llama.cpp.

    A wrong argument or a missing key raises `ValueError` at once. Nothing is sent until a run needs
    a reply.

    Args:
        name: The name that the server knows the model by.
        base_url: The server's address, which usually ends in `/v1`. By default `OPENAI_BASE_URL`,
            or else OpenAI's.
        api_key: By default `OPENAI_API_KEY`. Pass "" to send none.
        api: "responses" or "chat" (Chat Completions). By default "responses" for OpenAI itself and
            "chat" elsewhere.
        price: `(input, output)` in US dollars for a million tokens. A third and a fourth number
            price cached input and cache writes. By default it is looked up, if the `prices` extra
            is installed.
        timeout: The longest silence from the server, in seconds.
        settings: More fields for each request, such as `{"temperature": 0}`.
        constrain: How the server is made to produce only replies that the phase allows:
            "tool_choice" (its own tool calling), "schema" (a JSON schema for the whole reply),
            "none", or "auto" to find out what works.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["chat", "responses"] | None = None,
        *,
        price: Sequence[float] | None = None,
        timeout: float = 300,
        settings: Mapping[str, Any] | None = None,
        constrain: Way = "auto",
    ) -> None:
        self.name = name
        self.base_url = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI).strip()
        url = _split(self.base_url)
        hosted = f".{url.hostname}".endswith(".api.openai.com")
        self.provider = "openai" if hosted else "openai_compatible"
        self.api = api or ("responses" if hosted else "chat")
        _check(name, self.api, timeout)
        self._key = _key(api_key, required=hosted)
        self._timeout = timeout
        self._settings = _settings(settings or {})
        path = url.path.rstrip("/")
        self._urls = {a: url._replace(path=path + f.PATH).geturl() for a, f in FORMATS.items()}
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
        who = f"The server at {self._place}"
        try:
            return await self._constraint.complete(request, self._negotiate)
        except wire.Failure as failure:
            error = failures.explain(failure, who, self._key)
        except _Unreadable as fault:
            text = failures.one_line(str(fault), self._key)
            error = ModelUnavailable(f"{who} sent a reply that cannot be read: {text}")
        except ConnectionError as fault:
            text = failures.one_line(str(fault), self._key)
            error = ModelUnavailable(f"{who} is unreachable or broke off: {text}")
        raise error  # Outside `except`, so no chained exception can expose the API key.

    async def _negotiate(self, request: Request, fields: wire.Json) -> Reply:
        """Send the request. If the error names a known quirk, adapt, resend and remember it."""
        dialect, refusal = self._dialect, None
        while True:
            try:
                reply = await self._ask(request, dialect, fields)
            except wire.Failure as failure:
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

    async def _ask(self, request: Request, dialect: wire.Dialect, fields: wire.Json) -> Reply:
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
        text = await connection.post(url, wire.encode(sent), dialect.streams(request), on_event)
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
        request = replace(request, messages=quirks.history(request.messages, dialect))
        settings = self._settings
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
            self._connections[loop] = Connection(self._place, self._key, self._timeout)
        return self._connections[loop]


class _Unreadable(Exception):
    pass


@contextmanager
def _reading(text: str) -> Iterator[None]:
    """Treat any error in parsing a reply as a sign that the server's reply was malformed."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _Unreadable(text.strip() or "an empty body") from None


def _split(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not base_url.isprintable() or " " in base_url:
        raise ValueError("base_url (or OPENAI_BASE_URL) must look like http://localhost:11434/v1")
    if "@" in url.netloc:
        raise ValueError("base_url must hold no user or password: pass the key as api_key")
    return url


def _check(name: str, api: str, timeout: float) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ValueError("The model needs a name: the one that its server knows it by")
    if api not in ("chat", "responses"):
        raise ValueError(f'api must be "chat" or "responses", not {api!r}')
    if not (isinstance(timeout, int | float) and 0 < timeout < inf):
        raise ValueError(f"timeout must be a number of seconds above zero, not {timeout!r}")


def _key(given: str | None, required: bool) -> str:
    key = (os.environ.get("OPENAI_API_KEY", "") if given is None else given).strip()
    if required and not key:
        raise ValueError("No API key: set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server")
    if not (key.isascii() and key.isprintable()):
        raise ValueError("The API key holds a line break or another stray character: copy it again")
    if len(key) >= 16 and key not in KEYS:  # A local server's "ollama" or "EMPTY" is no secret.
        KEYS.append(key)
    return key


def _settings(settings: Mapping[str, Any]) -> wire.Json:
    if taken := sorted(RESERVED & settings.keys()):
        raise ValueError(f"settings cannot hold {', '.join(taken)}: the controller sets that")
    try:
        copy: wire.Json = wire.parse(wire.encode(dict(settings)).decode())
    except TypeError as error:
        raise ValueError(f"settings must be JSON: {error}") from None
    return copy
