import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from flows import play, single
from pydantic import BaseModel
from redis_server import free_port

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, File, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import ArgumentError, Context, WorkflowError, tool
from phasegate.tools.files import take_files
from phasegate.tools.mcp import mcp_tools

LIBRARY = [sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_library.py")]
DONE = Exit("done", offer="The reader is served.")
CARD = {"Authorization": "Bearer card"}


class Nothing(BaseModel):
    pass


class Library:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        self.process = subprocess.Popen([*LIBRARY, self.folder, str(self.port)])
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.05)
        pytest.fail("The MCP server stopped.")

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


@pytest.fixture(scope="module")
def _library(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("library"))
    library.start()
    yield library
    library.process.kill()
    library.process.wait()


@pytest.fixture
def library(_library):
    (_library.folder / "calls").write_text("")
    return _library


def titled(name, title):
    return Call(name, json.dumps({"title": title}))


def desk(server, names, *calls, **options):
    """A controller whose model makes these calls, one a turn, and then asks the user."""

    @asynccontextmanager
    async def deps(run_options, owner):
        async with mcp_tools(server, names, **{"headers": CARD, **options}) as tools:
            yield tools

    phase = Phase("help", "Help.", tools=lambda tools: tools, asks_user=True, exits=[DONE])
    workflow = Workflow("desk", state=Nothing, phases=[phase], deps=deps)
    model = ScriptedModel([*calls, "Anything else?"])
    return Controller(workflow, model=model, store=":memory:"), model


def results(model):
    return [message.content for message in model.requests[-1].messages if message.role == "tool"]


def kinds(run):
    return [pending.kind for pending in run.pending]


async def test_a_phase_has_only_the_chosen_tools_and_the_gate_checks_arguments(library):
    calls = [Call("burn", "{}"), Call("search", '{"title": 7}'), titled("search", "Emma")]
    controller, model = desk(library.url, ["search"], *calls)
    await controller.start("Hello")
    shown = {spec.name: spec for spec in model.requests[0].tools}
    assert "burn" not in shown
    assert shown["search"].description == "Find a book."
    refused, invalid, found = results(model)
    assert "Allowed tools: search" in refused
    assert "title: 7 is not of type 'string'" in invalid
    assert found == "Emma: shelf 5"
    assert library.calls == ["Emma"]


async def test_a_tool_can_be_called_by_code_and_refuses_what_is_no_object(library):
    async with mcp_tools(library.url, ["search"], headers=CARD) as (search,):
        assert await search(title="Emma", limit=2) == "Emma: shelf 2"
    for text in ["[]", '{"title": "Em', '{"title": "a", "limit": NaN}', ""]:
        with pytest.raises(ArgumentError):
            search.parse(text)


@pytest.mark.parametrize(
    ("title", "outcome", "told", "tries"),
    [
        ("lost", "business", "No such book.", 1),
        ("odd", "argument", "The title is odd.", 1),
        ("busy", "ok", "busy: shelf 5", 2),
    ],
)
async def test_errors_map_onto_the_failures(library, title, outcome, told, tries):
    controller, model = desk(
        library.url, ["search"], titled("search", title), idempotent=["search"]
    )
    run = await controller.start("Hello")
    assert (run.calls[0].outcome, library.calls) == (outcome, [title] * tries)
    assert told in results(model)[0]


async def test_a_tool_that_is_gone_fails_the_run(library):
    controller, _ = desk(library.url, ["search"], titled("search", "gone"))
    run = await controller.start("Hello")
    assert run.status == "failed"
    assert "no longer offers" in run.reason


@pytest.mark.parametrize("title", ["busy", "buggy", "slow"])
async def test_hints_are_not_believed_so_a_failure_leaves_the_outcome_unknown(library, title):
    controller, _ = desk(library.url, ["lend"], titled("lend", title), timeout=1)
    run = await controller.start("Hello")
    assert (kinds(run), library.calls) == (["outcome"], [title])


async def test_an_atomic_tool_that_reports_an_error_had_no_effect(library):
    controller, model = desk(library.url, ["lend"], titled("lend", "lost"), atomic=["lend"])
    assert kinds(await controller.start("Hello")) == ["question"]
    assert "No such book." in results(model)[0]


async def test_approval_comes_first_and_the_server_gets_the_idempotency_key(library):
    controller, model = desk(library.url, ["lend"], titled("lend", "Emma"), approval=["lend"])
    run = await controller.start("Hello")
    assert (kinds(run), library.calls) == (["approval"], [])
    await controller.approve(run.id, run.pending[0].id)
    assert library.calls == ["Emma"]
    assert run.id in results(model)[0]


async def test_stdio_starts_a_dead_server_again_and_leaves_no_process(tmp_path):
    calls = [titled("search", "deadly"), Call("covers_get", "{}")]
    options = {"idempotent": ["search"], "env": {"BRANCH": "east"}}
    controller, model = desk([*LIBRARY, tmp_path], ["search", "covers.get"], *calls, **options)
    await controller.start("Hello")
    assert results(model) == ["deadly: shelf 5", "east\n[file: image/png, 1 bytes]"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_an_http_server_that_dies_mid_call_costs_the_call_and_not_the_run(library):
    controller, _ = desk(library.url, ["lend"], titled("lend", "deadly"))
    run = await controller.start("Hello")
    library.process.wait()
    assert kinds(run) == ["outcome"]
    library.start()
    run = await controller.resolve(run.id, run.pending[0].id, "retry")
    assert (kinds(run), run.calls[0].outcome) == (["question"], "ok")


async def test_a_server_that_cannot_be_used_pauses_the_run_and_says_why(library, tmp_path):
    for server, names, headers, why in [
        (library.url, ["serch"], CARD, "no tool 'serch'. It has: ['search', 'lend'"),
        (library.url, ["search"], {}, "HTTP 401"),
        ([tmp_path / "absent"], ["search"], {}, "No such file"),
        ([sys.executable, "-c", "pass"], ["search"], {}, "Connection closed"),
    ]:
        run = await desk(server, names, headers=headers)[0].start("Hello")
        assert run.status == "paused"
        assert why in run.reason


SCANNER = """
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("scanner", log_level="CRITICAL")

@server.tool(structured_output=False)
async def scan(ctx: Context):
    await ctx.report_progress(1, 2)
    await ctx.report_progress(2, 2, "Scanned.")
    return Image(data=b"x", format="png")

server.run()
"""


async def test_images_and_progress_come_through():
    notes = []
    async with mcp_tools([sys.executable, "-c", SCANNER], ["scan"]) as (cover,):
        text = await cover(**{cover.context: Context(None, progress=notes.append)})
        assert type(await cover()) is str  # Code may put it in the state.
    assert take_files(text)[1] == (File(b"x", "image/png"),)
    assert notes == ["1 of 2", "Scanned."]


async def test_an_error_passes_through_unwrapped(library):
    with pytest.raises(KeyError):
        async with mcp_tools(library.url, ["search"], headers=CARD):
            raise KeyError


@pytest.mark.parametrize(
    ("server", "names", "options", "why"),
    [
        ("python server.py", ["a"], {}, "a command as a list"),
        (["server"], "search", {}, "names= takes a list"),
        (["server"], ["pay"], {"approval": True}, "approval= takes a list"),
        (["server"], ["pay"], {"approval": ["pai"]}, "approval= has 'pai'"),
    ],
)
async def test_a_wrong_definition_says_how_to_mend_it(server, names, options, why):
    with pytest.raises(WorkflowError, match=why):
        async with mcp_tools(server, names, **options):
            pass


class Sessions(BaseHTTPRequestHandler):
    """A server of the protocol's older version, in which each client has a session."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        status, result = 200, {"tools": [{"name": "lend", "inputSchema": {"type": "object"}}]}
        if body["method"] == "initialize":
            server.open.wait()
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
        elif self.headers.get("mcp-session-id") != server.session:
            status = server.stale
        elif "id" not in body:
            status = 202
        elif body["method"] == "tools/call":
            server.calls += 1
            status, result = server.status, {"content": [{"type": "text", "text": "lent"}]}
        text = json.dumps({"jsonrpc": "2.0", "id": body.get("id"), "result": result})
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", server.session)
        self.end_headers()
        self.wfile.write(text.encode() if status == 200 else b"")


@pytest.fixture
def old_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Sessions) as server:
        vars(server).update(session="first", stale=404, status=200, calls=0, open=threading.Event())
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        server.open.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


async def outcome(tool, call=None):
    run, _ = await play(single(tool, asks_user=True), call or Call(tool.name), "Anything else?")
    return "unknown" if "outcome" in kinds(run) else run.calls[0].outcome


@pytest.mark.parametrize("status", [400, 404])
async def test_calls_on_a_stale_session_are_each_sent_again_once(old_server, status):
    async with mcp_tools(old_server.url, ["lend"]) as (lend,):
        old_server.session, old_server.stale = "second", status
        assert await asyncio.gather(*(outcome(lend) for _ in range(3))) == ["ok"] * 3
    assert old_server.calls == 3


@pytest.mark.parametrize("status", [400, 500])
async def test_a_call_that_may_have_run_is_not_sent_again(old_server, status):
    async with mcp_tools(old_server.url, ["lend"]) as (lend,):
        old_server.status = status
        assert (await outcome(lend), old_server.calls) == ("unknown", 1)


async def test_a_server_that_never_initialises_needs_no_person(old_server):
    async with mcp_tools(old_server.url, ["lend"], timeout=2) as (lend,):
        old_server.session = "second"
        old_server.open.clear()
        assert (await outcome(lend), old_server.calls) == ("transient", 0)


async def test_a_refused_connection_needs_no_person_unless_another_tool_made_the_call(old_server):
    async with mcp_tools(old_server.url, ["lend"]) as (lend,):

        @tool
        async def charge_and_lend():
            return await lend()

        old_server.shutdown()
        old_server.server_close()
        assert (await outcome(lend), await outcome(charge_and_lend)) == ("transient", "unknown")


async def test_a_process_is_started_again_only_for_a_call_that_it_never_got(tmp_path):
    async with mcp_tools([*LIBRARY, tmp_path], ["lend"]) as (lend,):
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        assert await outcome(lend, titled("lend", "Emma")) == "ok"
        assert await outcome(lend, titled("lend", "deadly")) == "unknown"
    assert (tmp_path / "calls").read_text().split() == ["Emma", "deadly"]


async def test_structured_content_is_added_unless_the_text_already_holds_it(library):
    async with mcp_tools(library.url, ["stock", "shelves"], headers=CARD) as (stock, shelves):
        assert await stock() == '2 books\n{"ids":["B1","B2"]}'
        assert (await shelves()).count("shelf") == 2
