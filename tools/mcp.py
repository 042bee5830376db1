"""Chosen tools of an MCP server, as tools of a phase."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import islice
from typing import Any

import httpx2
import mcp
import mcp_types as types
from jsonschema import SchemaError, validators  # type: ignore[import-untyped]
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic_core import from_json
from referencing import Registry

from .definition import Tool
from .errors import ArgumentError, BusinessError, FatalError, TransientError, WorkflowError
from .text import as_text, cut, explain

__all__ = ["mcp_tools"]

CONNECT_SECONDS = 30.0
CONTEXT = "phasegate/context"  # A keyword that no server's argument has.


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
    """The named tools, in that order. What a server says of their safety is not believed.

    Args:
        server: A URL (streamable HTTP), or a command as a list (stdio).
        idempotent: The tools that are safe to repeat.
        atomic: The tools that have had no effect when they report an error. From any other that
            is not idempotent, an error leaves the outcome unknown: it may be a crash half way.
        approval: The tools whose every call a person must approve.
        timeout: Seconds for a call, retries included.
        headers: For each HTTP request, such as `Authorization`.
        env: For the command, which otherwise inherits little more than `PATH` and `HOME`.
    """
    _check(server, names, idempotent=idempotent, atomic=atomic, approval=approval)
    link = _Link(server, dict(headers or {}), dict(env or {}))
    try:
        offered = await link.listing()
        if missing := [name for name in names if name not in offered]:
            raise WorkflowError(f"The MCP server has no tool {missing[0]!r}. It has: {[*offered]}.")
        yield [
            _adopt(
                offered[name],
                partial(_call, link, name, name in idempotent or name in atomic),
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
    schema = {"properties": {}, **spec.input_schema}
    dialect = validators.validator_for(schema)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise WorkflowError(f"MCP tool {spec.name!r} has a bad schema: {error.message}") from None
    parse = partial(_parse, dialect(schema, registry=Registry()))  # Empty, so no $ref is fetched.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", spec.name)[:64]  # MCP allows more than models do.
    description = spec.description or spec.title or spec.name
    return Tool(call, name, description, schema, parse, context=CONTEXT, **options)


def _parse(validator: Any, text: str) -> dict[str, Any]:
    try:
        arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ArgumentError(f"The arguments must be one JSON object; got {cut(text, 200)}.")
    if faults := list(islice(validator.iter_errors(arguments), 5)):
        lines = (": ".join([*map(str, f.absolute_path), cut(f.message, 200)]) for f in faults)
        raise ArgumentError("; ".join(lines) + ".")
    return arguments


async def _call(link: "_Link", name: str, harmless: bool, /, **arguments: Any) -> str:
    ctx = arguments.pop(CONTEXT, None)
    meta: Any = {"phasegate/idempotency-key": ctx.idempotency_key} if ctx else None
    result = await link.call(name, arguments, meta)
    text = "\n".join(map(_text, result.content))
    if not text and result.structured_content is not None:
        text = as_text(result.structured_content)
    if not result.is_error:
        return text or ("" if harmless else "Done.")
    raise BusinessError(text) if harmless else RuntimeError(text)


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    return getattr(getattr(block, "resource", block), "text", f"[{block.type} left out]")


class _Link:
    """A connection that opens again when it is needed.

    It lives in a task of its own, because the client's task groups would cancel the task that
    entered them on a failure, and wrap whatever passes through them.
    """

    def __init__(self, server: str | Sequence[str], headers: dict[str, str], env: dict[str, str]):
        self.server, self.headers, self.env = server, headers, env
        self._tasks: list[asyncio.Task[None]] = []
        self._ready: asyncio.Future[mcp.Client] | None = None
        self._status = 0  # Of the last HTTP response; the client's errors leave it out.

    async def listing(self) -> dict[str, types.Tool]:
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
        except (TimeoutError, mcp.MCPError) as error:
            raise self._unavailable(error) from error

    async def call(self, name: str, arguments: dict[str, Any], meta: Any) -> types.CallToolResult:
        client = await self._client()
        holder = self._tasks[-1]
        try:
            return await client.call_tool(name, arguments, meta=meta)
        except mcp.MCPError as error:
            died = isinstance(error, ConnectionClosedError) and not isinstance(self.server, str)
            if died or isinstance(error, SessionNotFoundError):
                self._hang_up(holder)
            elif error.code == types.INVALID_PARAMS:
                raise ArgumentError(error.message) from error
            elif error.code == types.METHOD_NOT_FOUND:
                raise FatalError(f"the MCP server no longer offers it: {error.message}") from error
            raise self._unavailable(error) from error

    async def aclose(self) -> None:
        for task in self._tasks:
            self._hang_up(task)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _hang_up(self, holder: asyncio.Task[None]) -> None:
        if not holder.cancelling():  # A second cancel would cut short the server's shutdown.
            holder.cancel()

    async def _client(self) -> mcp.Client:
        if not self._ready or self._tasks[-1].done() or self._tasks[-1].cancelling():
            self._ready = asyncio.get_running_loop().create_future()
            closing = [task for task in self._tasks if not task.done()]
            self._tasks = [*closing, asyncio.create_task(self._hold(self._ready))]
        ready, holder = self._ready, self._tasks[-1]
        either: list[asyncio.Future[Any]] = [ready, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if holder.done():
            raise self._unavailable(holder.exception() or ConnectionError())
        return ready.result()

    async def _hold(self, ready: asyncio.Future[mcp.Client]) -> None:
        async with AsyncExitStack() as stack:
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
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),  # Each tool has its own.
            event_hooks={"response": [self._note]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            self.server, http_client=http, keep_open_on_network_error=True
        )

    async def _note(self, response: httpx2.Response) -> None:
        self._status = response.status_code

    def _unavailable(self, error: BaseException) -> TransientError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = error.message if isinstance(error, mcp.MCPError) else explain(error)
        status = f" (HTTP {self._status})" if self._status >= 400 else ""
        return TransientError(f"The MCP server cannot be used: {why}{status}")
