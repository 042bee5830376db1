import asyncio
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trees
import trips
from bank import PIN, assert_masked, banked
from flows import FINISH, flow, playing, single
from model_server import ModelServer
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from phasegate.fsm import Controller, SyncController
from phasegate.fsm.otel.spans import CAPTURE
from phasegate.models import Call, OpenAIModel, ScriptedModel
from phasegate.tools import tool

REFUNDS = f"{Path(__file__).parents[2]}/examples/refunds.py:refunds"
PHASEGATE = [sys.executable, "-c", "from phasegate.app.cli import main; main()"]


def install(monkeypatch, **options):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **options)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public way works only once.
    return exporter.get_finished_spans


@pytest.fixture
def spans(monkeypatch):
    return install(monkeypatch)


def tree(spans):
    """Each span's name and its parent's, in the order of their starts."""
    names = {span.context.span_id: span.name for span in spans}
    ordered = sorted(spans, key=lambda span: span.start_time)
    return [(span.name, span.parent and names.get(span.parent.span_id)) for span in ordered]


@pytest.fixture
def receiver():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/v1/traces":  # Metrics go to the same endpoint.
                received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_two_processes_send_one_trace_to_an_otlp_receiver(receiver, tmp_path):
    url, received = receiver
    key = "sk-test-0123456789abcdef"
    env = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": url, "OPENAI_API_KEY": key}
    env["PHASEGATE_STORE"] = str(tmp_path / "runs.db")

    def cli(*args):
        done = subprocess.run([*PHASEGATE, *args, "--json"], env=env, capture_output=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    with ModelServer([Call("find_order", {"number": "A-17"}), Call("pay_back")], key=key) as server:
        run = cli("run", REFUNDS, "My kettle broke", "--model", "m", "--base-url", server.url)
        run = cli("resume", run["id"], "-w", REFUNDS, "--approve", run["pending"][0]["id"])
    assert run["status"] == "completed"
    sent = [span for each in received for scope in each.scope_spans for span in scope.spans]
    names = {span.span_id: span.name for span in sent} | {b"": None}
    sent.sort(key=lambda span: span.start_time_unix_nano)
    assert [(span.name, names[span.parent_span_id]) for span in sent] == [
        ("invoke_workflow refunds", None),
        ("phase identify", "invoke_workflow refunds"),
        ("chat m", "phase identify"),
        ("execute_tool find_order", "phase identify"),
        ("phase pay", "invoke_workflow refunds"),
        ("chat m", "phase pay"),
        ("phase pay", "invoke_workflow refunds"),
        ("execute_tool pay_back", "phase pay"),
    ]
    assert len({span.trace_id for span in sent}) == 1 and '"phasegate"' in str(received[0].resource)
    assert not any(word in str(received) for word in ("kettle", "A-17", key))
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_with_no_provider_opentelemetry_is_never_imported():
    script = (
        "import asyncio, sys, bank; run = asyncio.run(bank.banked())[0]; "
        "print(run.status, [m for m in sys.modules if m.startswith('opentelemetry')])"
    )
    support = Path(__file__).parents[1] / "support"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=support) == b"completed []\n"


async def test_attributes_follow_the_conventions_and_hold_no_content(spans):
    run, _, _ = await banked()
    chat = [span for span in spans() if span.name == "chat scripted"][1]
    assert chat.kind == trace.SpanKind.CLIENT
    assert (
        dict(chat.attributes).items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "scripted",
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": 1200,
            "gen_ai.usage.output_tokens": 30,
            "gen_ai.conversation.id": run.id,
            "phasegate.step": 2,
        }.items()
    )
    call = next(span for span in spans() if span.name == "execute_tool log_in")
    assert (call.attributes["gen_ai.tool.name"], call.attributes["phasegate.retries"]) == (
        "log_in",
        1,
    )
    assert spans()[-1].attributes["phasegate.run.status"] == "completed"
    assert spans()[-1].events[0].attributes["phasegate.by"] == "ann"
    text = "".join(span.to_json() for span in spans())
    assert "phasegate.refused" in text
    assert not any(word in text for word in ("my bill", "Welcome", "your PIN", "amount"))


async def test_content_is_sent_when_asked_for_and_masked(spans, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    await banked()
    chat = [span for span in spans() if span.name == "chat scripted"][1].attributes
    last = json.loads(chat["gen_ai.input.messages"])[-1]
    assert last == {"role": "user", "parts": [{"type": "text", "content": "It is **********."}]}
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][1]["arguments"] == {
        "pin": "*" * 10
    }
    text = "".join(span.to_json() for span in spans())
    assert "Welcome" in text and PIN not in text
    assert_masked(text)


def test_the_hosts_span_is_the_parent_and_a_tools_own_spans_nest(spans):
    tracer = trace.get_tracer("host")

    @tool(idempotent=True)
    def blocking(name: str) -> str:
        with tracer.start_as_current_span(name):
            return name

    model = ScriptedModel([[Call("blocking", {"name": n}) for n in "ab"], FINISH])
    with SyncController(single(blocking), model=model, store=":memory:") as controller:
        with tracer.start_as_current_span("request"):
            controller.start("Please", key="k")
        controller.start("Please", key="k")
    assert [pair for pair in tree(spans()) if "workflow" in pair[0]] == [
        ("invoke_workflow job", "request")
    ]
    assert {("a", "execute_tool blocking"), ("b", "execute_tool blocking")} <= set(tree(spans()))
    assert len({span.parent.span_id for span in spans() if span.name in "ab"}) == 2


async def test_a_worker_joins_the_trace_and_a_fork_has_its_own(spans):
    async with playing(flow(), lambda _: FINISH, wake=lambda _: asyncio.sleep(0)) as controller:
        run = await controller.start("Please", wait=False)
        assert tree(spans()) == [("invoke_workflow job", None)]
        await controller.drive(run.id)
        assert tree(spans())[1] == ("phase work", "invoke_workflow job")
        await controller.fork(run.id, 0)
    assert len({span.context.trace_id for span in spans()}) == 2 and len(spans()) == 8


async def test_a_run_begun_untraced_still_has_one_trace(monkeypatch):
    async with playing(single(asks_user=True), ["Well?", "And?", FINISH]) as controller:
        run = await controller.start("Please")
        spans = install(monkeypatch)
        await controller.send(run.id, "One")
        await controller.send(run.id, "Two")
    assert len({span.context.trace_id for span in spans()}) == 1 and len(spans()) == 7


async def test_a_run_that_was_not_sampled_stays_so(monkeypatch):
    spans = install(monkeypatch, sampler=ParentBased(ALWAYS_OFF))
    assert (await banked())[0].status == "completed" and not spans()


async def test_failed_and_interrupted_work_is_marked(spans):
    started = asyncio.Event()

    @tool(idempotent=True)
    async def work(hang: bool) -> str:
        if hang:
            started.set()
            await asyncio.Event().wait()
        raise KeyError("private words")

    async with playing(single(work), [Call("work", {"hang": h}) for h in (False, True)]) as c:
        await c.start("Please")
        run = await c.start("Please", wait=False)
        await started.wait()
        await c.cancel(run.id)
    errors = [span.attributes["error.type"] for span in spans() if not span.status.is_ok]
    assert errors == ["fatal", "failed", "failed", "interrupted"]
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_a_key_that_the_server_quotes_reaches_no_journal_span_or_log(
    spans, monkeypatch, caplog
):
    monkeypatch.setenv(CAPTURE, "true")
    caplog.set_level("DEBUG")
    with ModelServer([], key="right") as server:
        model = OpenAIModel("m", base_url=server.url, api_key="wrong-0123456789")
        async with Controller(flow(), model=model, store=":memory:") as controller:
            run = await controller.start("Please")
            journal = await controller.store.read(run.id)
    text = "".join([*journal, caplog.text, *(span.to_json() for span in spans())])
    assert "Incorrect API key" in text and "wrong-0123456789" not in text


@pytest.mark.parametrize("capture", [False, True])
async def test_spans_note_questions_recalls_and_repairs_with_words_only_if_asked(
    capture, spans, monkeypatch
):
    monkeypatch.setenv(CAPTURE, str(capture))
    await trips.travelled()
    noted = {event.name.removeprefix("phasegate.") for span in spans() for event in span.events}
    assert {"questioned", "recalled", "read_state"} <= noted
    chats = [span.attributes for span in spans() if span.name.startswith("chat")]
    assert [chat.get("phasegate.repairs", 0) for chat in chats] == [0, 1, 1, 1, 0, 1]
    assert chats[0]["phasegate.private"] and "phasegate.private" not in chats[-1]
    assert chats[1].get("phasegate.raw") == (trips.WRITTEN if capture else None)
    text = "".join(span.to_json() for span in spans())
    assert {words in text for words in (trips.QUESTION, trips.REASONING)} == {capture}


async def test_a_childs_spans_nest_under_its_call_in_one_trace(spans):
    async with Controller(trees.chief(), store=":memory:", deps=trees.World()) as c:
        run = await c.start("a,pay 1")
        await c.approve(run.id, run.pending[0].id)
    by_id = {span.context.span_id: span for span in spans()}

    def ancestry(span):
        return [*ancestry(by_id[span.parent.span_id]), span.name] if span.parent else [span.name]

    lines = {span.name: ancestry(span) for span in spans()}
    assert len({span.context.trace_id for span in spans()}) == 1
    for own in "finish", "pay":  # The payment is made in a later drive.
        calls = [name for name in lines[f"execute_tool {own}"] if name.startswith("execute_tool")]
        assert calls == ["execute_tool hand", "execute_tool hand", f"execute_tool {own}"]
    children = [
        s.attributes["phasegate.child.id"] for s in spans() if s.name == "execute_tool hand"
    ]
    assert sorted(children) == [run.id + key for key in ("-2.0", "-2.0-2.0", "-2.0-2.1")]
