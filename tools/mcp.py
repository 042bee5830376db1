"""Chosen tools of an MCP server, as tools of a phase."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpx2
import mcp
import mcp_types as types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic_core import from_json

from ..models import File
from .context import HIDDEN, Context
from .definition import Tool
from .errors import (
    ArgumentError,
    BusinessError,
    FatalError,
    NotSentError,
    TransientError,
    WorkflowError,
)
from .files import Illustrated, decoded
from .json_schema import parser
from .text import as_text, explain

__all__ = ["mcp_tools"]

CONNECT_SECONDS = 30.0
CONNECT_SHARE = 0.9  # Of a call's time-out. Giving up sooner shows that the call was not sent.
# The HTTP responses to the call in progress. The client's errors do not include them.
_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")


@asynccontextmanager
async def mcp_tools(
    server: str | Sequence[str],
    names: Sequence[str],
    *,
    idempotent: Collection[str] = (),
    atomic: Collection[str] = (),
    approval: Collection[str] = (),
    timeout: float = 30.0,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
) -> AsyncIterator[list[Tool]]:
    """Connect to an MCP server, and yield the named tools in that order.

    The server's own hints about which tools are safe to repeat are ignored.

    Args:
        server: A URL (streamable HTTP), or a command as a list (stdio).
        names: The tools to take.
        idempotent: The tools that are safe to repeat.
        atomic: The tools that have had no effect when they report an error. From any other that
            is not idempotent, an error leaves the outcome unknown: it may be a crash half way.
        approval: The tools whose every call a person must approve.
        timeout: Seconds for a call, retries included.
        headers: For each HTTP request, such as `Authorization`.
        env: For the command, which otherwise inherits little more than `PATH` and `HOME`.
    """
    _check(server, names, idempotent=idempotent, atomic=atomic, approval=approval)
    link = _Link(server, dict(headers or {}), dict(env or {}), timeout)
    try:
        offered = await link.listing()
        if missing := [name for name in names if name not in offered]:
            raise WorkflowError(f"The MCP server has no tool {missing[0]!r}. It has: {[*offered]}.")
        yield [
            _adopt(
                offered[name],
                partial(_call, link, name, name in idempotent, name in atomic),
                idempotent=name in idempotent,
                approval=name in approval,
                timeout=timeout,
            )
            for name in names
        ]
    finally:
        await link.aclose()


def _check(server: str | Sequence[str], names: Sequence[str], **marked: Collection[str]) -> None:
    if not server or (isinstance(server, str) and not re.match(r"(?i)https?://", server)):
        raise WorkflowError("An MCP server is an http(s) URL, or a command as a list of words.")
    for option, chosen in {"names": names, **marked}.items():
        if isinstance(chosen, str) or not isinstance(chosen, Collection):
            raise WorkflowError(f"{option}= takes a list of tool names.")
        if strays := [name for name in chosen if name not in names]:
            raise WorkflowError(f"{option}= has {strays[0]!r}, which is not among {[*names]}.")


def _adopt(spec: types.Tool, call: Any, **options: Any) -> Tool:
    """Make a `Tool` from a server's description of one."""
    schema = {"properties": {}, **spec.input_schema}
    parse = parser(spec.name, schema)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", spec.name)[:64]  # MCP allows more than models do.
    description = spec.description or spec.title or spec.name
    return Tool(call, name, description, schema, parse, context=HIDDEN, **options)


async def _call(
    link: "_Link", name: str, idempotent: bool, atomic: bool, /, **arguments: Any
) -> str:
    """Call a tool on the server, and return its result as text."""
    ctx = arguments.pop(HIDDEN, None)
    meta: Any = {"phasegate/idempotency-key": ctx.idempotency_key} if ctx else None
    request = {"name": name, "arguments": arguments, "meta": meta}
    try:
        result = await link.call(
            idempotent, **request, progress_callback=ctx and partial(_progress, ctx)
        )
    except NotSentError as error:
        # With no context, another tool made this call, and that one may have had effects.
        raise error if ctx else TransientError(str(error)) from None
    parts = [*map(_part, result.content)]
    texts, data = [*map(str, parts)], result.structured_content
    if data is not None and not _repeats(texts, data):
        texts.append(as_text(data))
    text, harmless = "\n".join(filter(None, texts)), idempotent or atomic
    if result.is_error:
        raise BusinessError(text) if harmless else RuntimeError(text)
    if ctx and (files := [part for part in parts if isinstance(part, File)]):
        return Illustrated(text, files)
    return text or ("" if harmless else "Done.")


async def _progress(ctx: Context[Any], done: float, total: float | None, text: str | None) -> None:
    ctx.progress(text or (f"{done:g} of {total:g}" if total else f"{done:g}"))


def _repeats(texts: list[str], data: Any) -> bool:
    """Whether a result's text blocks already hold its structured content."""
    values = [*texts]
    for i, text in enumerate(texts):
        with suppress(ValueError):
            values[i] = from_json(text)
    # Servers wrap a value that is not an object as {"result": value}, with a block for each item.
    bare = data["result"] if isinstance(data, dict) and [*data] == ["result"] else data
    return any(texts) and (data in values or bare in (*texts, *values, texts, values))


def _part(block: types.ContentBlock) -> str | File:
    if isinstance(block, types.ImageContent):
        return decoded(block.data, block.mime_type)
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    return getattr(getattr(block, "resource", block), "text", f"[{block.type} left out]")


class _Link:
    """The connection to one server, which is opened again whenever it has been lost.

    Each connection is held by a task of its own, because on a failure the client's task groups
    cancel the task that entered them, and wrap its errors in exception groups.
    """

    def __init__(self, server: Any, headers: dict[str, str], env: dict[str, str], timeout: float):
        self.server, self.headers, self.env, self.timeout = server, headers, env, timeout
        self._holders: list[asyncio.Task[None]] = []
        self._ready: asyncio.Future[mcp.Client] | None = None
        self._status = 0  # Of the last HTTP response, for error messages.

    async def listing(self) -> dict[str, types.Tool]:
        """All the server's tools, by name."""
        tools: dict[str, types.Tool] = {}
        cursor = None
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await self._client()
                while True:
                    page = await client.list_tools(cursor=cursor)
                    tools |= {tool.name: tool for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        return tools
        except Exception as error:
            raise TransientError(self._why(error)) from error

    async def call(self, idempotent: bool, **request: Any) -> types.CallToolResult:
        """Send a call. If the server surely never got it, send it again on a new connection."""
        deadline = asyncio.get_running_loop().time() + self.timeout * CONNECT_SHARE
        with suppress(NotSentError):
            return await self._send(request, idempotent, deadline)
        return await self._send(request, idempotent, deadline)

    async def _send(self, request: Any, idempotent: bool, deadline: float) -> types.CallToolResult:
        client, stdio = None, not isinstance(self.server, str)
        try:
            async with asyncio.timeout_at(deadline):
                client = await self._client()
                if stdio and not idempotent:  # Once it is written, a call may have been read.
                    await client.session.list_tools()  # So first see that the process is alive.
        except Exception as error:
            if not isinstance(error, TimeoutError):  # A busy server is not a lost one.
                self._retire(client)
            raise NotSentError(self._why(error)) from error
        responses: list[httpx2.Response] = []
        token = _responses.set(responses)
        try:
            return await client.call_tool(**request)
        except mcp.MCPError as error:
            why, answers = self._why(error), len(responses)
            stale = await _is_stale(client, responses)
            if stale or (stdio and isinstance(error, ConnectionClosedError)):
                self._retire(client)
            refused = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if (stale and answers == 1) or (refused and answers == 0):
                raise NotSentError(why) from error
            if error.code == types.INVALID_PARAMS:
                raise ArgumentError(error.message) from error
            if error.code == types.METHOD_NOT_FOUND:
                raise FatalError(f"the MCP server no longer offers it: {error.message}") from error
            raise TransientError(why) from error
        finally:
            _responses.reset(token)

    async def aclose(self) -> None:
        for holder in self._holders:
            _hang_up(holder)
        await asyncio.gather(*self._holders, return_exceptions=True)

    def _retire(self, client: mcp.Client | None) -> None:
        """Stop using a connection, and close it once the calls still on it have had their time."""
        if self._ready and self._ready.done() and self._ready.result() is client:
            self._ready = None
            asyncio.get_running_loop().call_later(self.timeout, _hang_up, self._holders[-1])

    async def _client(self) -> mcp.Client:
        if not self._ready or self._holders[-1].done():
            self._ready = asyncio.get_running_loop().create_future()
            closing = [holder for holder in self._holders if not holder.done()]
            self._holders = [*closing, asyncio.create_task(self._hold(self._ready))]
        ready, holder = self._ready, self._holders[-1]
        either: list[asyncio.Future[Any]] = [ready, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if holder.done():
            raise holder.exception() or ConnectionError()
        return ready.result()

    async def _hold(self, ready: asyncio.Future[mcp.Client]) -> None:
        """Open a connection, and keep it open until this task is cancelled."""
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = mcp.Client(await self._transport(stack), validate_tool_results=False)
                ready.set_result(await stack.enter_async_context(client))
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                return  # So that the client closes in good order.

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if not isinstance(self.server, str):
            command, *words = map(str, self.server)
            return mcp.StdioServerParameters(command=command, args=words, env=self.env)
        http = httpx2.AsyncClient(
            headers=self.headers,
            timeout=httpx2.Timeout(
                CONNECT_SECONDS, read=None, connect=self.timeout * CONNECT_SHARE
            ),
            event_hooks={"response": [self._note]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            self.server, http_client=http, keep_open_on_network_error=True
        )

    async def _note(self, response: httpx2.Response) -> None:
        self._status = response.status_code
        # A redirect is followed, and a GET only resumes the answer to a call that has arrived.
        if response.request.method == "POST" and not response.is_redirect:
            _responses.get([]).append(response)

    def _why(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = error.message if isinstance(error, mcp.MCPError) else explain(error)
        status = f" (HTTP {self._status})" if self._status >= 400 else ""
        return f"The MCP server cannot be used: {why}{status}"


async def _is_stale(client: mcp.Client, responses: list[httpx2.Response]) -> bool:
    """Whether the server turned a request away because it does not know the session."""
    if not responses or "mcp-session-id" not in responses[-1].request.headers:
        return False
    if responses[-1].status_code != 400:
        return responses[-1].status_code == 404
    seen = len(responses)
    with suppress(mcp.MCPError):  # A 400 has other causes, so see whether a listing gets one too.
        await client.session.list_tools()
    return any(response.status_code in (400, 404) for response in responses[seen:])


def _hang_up(holder: asyncio.Task[None]) -> None:
    if not holder.cancelling():  # A second cancel would cut short the server's shutdown.
        holder.cancel()
