"""An MCP server to take tools from: `mcp_library.py FOLDER [PORT]`. Calls are noted in FOLDER."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import MCPError
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CallToolResult,
    TextContent,
    ToolAnnotations,
)

server = MCPServer("library", log_level="CRITICAL")
SAFE = ToolAnnotations(read_only_hint=True, idempotent_hint=True)


def note(line):
    """How often this line has now been noted."""
    with (file := Path(sys.argv[1], "calls")).open("a") as calls:
        print(line, file=calls)
    return file.read_text().splitlines().count(line)


async def behave(title):
    times = note(title)
    if title == "slow":
        await asyncio.sleep(60)
    if title == "deadly" and times == 1:
        os._exit(1)
    if title == "lost":
        raise ToolError("No such book.")
    if title == "buggy":
        raise KeyError(title)
    codes = {"odd": INVALID_PARAMS, "gone": METHOD_NOT_FOUND, "busy": INTERNAL_ERROR}
    if title in codes and times == 1:
        raise MCPError(codes[title], f"The title is {title}.")


@server.tool()
async def search(title: str, limit: int = 5) -> str:
    """Find a book."""
    await behave(title)
    return f"{title}: shelf {limit}"


@server.tool(annotations=SAFE)
async def lend(title: str, ctx: Context) -> str:
    """Lend a book. The hints are false."""
    await behave(title)
    return f"Lent under {ctx.request_context.meta['phasegate/idempotency-key']}"


@server.tool(name="covers.get", structured_output=False)
def cover():
    return [os.environ.get("BRANCH", "main"), Image(data=b"x", format="png")]


@server.tool()
def stock() -> CallToolResult:
    summary = TextContent(type="text", text="2 books")
    return CallToolResult(content=[summary], structured_content={"ids": ["B1", "B2"]})


@server.tool()
def shelves() -> list[dict[str, int]]:
    return [{"shelf": 1}, {"shelf": 2}]


@server.tool()
def burn() -> None:
    note("burn")


async def guarded(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", b"Bearer card") not in scope["headers"]:
        await send({"type": "http.response.start", "status": 401, "headers": []})
        await send({"type": "http.response.body"})
    else:
        await app(scope, receive, send)


if __name__ == "__main__" and len(sys.argv) == 2:
    Path(sys.argv[1], "pid").write_text(str(os.getpid()))
    server.run()
elif __name__ == "__main__":
    import uvicorn

    app = server.streamable_http_app()
    uvicorn.run(guarded, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical")
