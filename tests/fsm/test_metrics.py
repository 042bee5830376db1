import asyncio
import os
import queue
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from flows import DONE, FINISH, Clock, flow, playing, single
from opentelemetry import trace
from opentelemetry.metrics import _internal
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as otlp
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from phasegate.fsm import Hooks
from phasegate.fsm.otel import store_gauges, waits
from phasegate.gifts import workflow as gifts
from phasegate.phases import Exit
from phasegate.store import Listing, StoreError
from phasegate.store.memory import MemoryStore

ASKS = single(asks_user=True)
LISTENS = single(exits=[DONE, Exit("done", signal="paid")])


@pytest.fixture
def read(monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(_internal, "_METER_PROVIDER", provider)  # The public way works only once.

    def total(name, *labels):
        data = reader.get_metrics_data()
        scopes = [s for each in (data.resource_metrics if data else ()) for s in each.scope_metrics]
        points = [
            p for s in scopes for m in s.metrics if m.name == name for p in m.data.data_points
        ]
        values = [p.value for p in points if {*labels} <= {*p.attributes.values()}]
        return sum(values) if values else None

    return total


async def test_each_event_is_counted_once_whoever_drives(read):
    store = MemoryStore(lease=0)
    async with playing(ASKS, ["Which?"], store=store, price=(1, 2)) as c:
        run = await c.start("Please")
    await store.acquire(run.id, "a driver that dies", 0)
    async with playing(ASKS, [FINISH], store=store, price=(1, 2)) as c:
        run = await c.send(run.id, "That one")
        await c.drive(run.id)
    assert read("phasegate.tokens", "job", "scripted") == run.usage.tokens > 0
    assert read("phasegate.cost") == pytest.approx(run.usage.cost) and run.usage.cost
    assert (read("phasegate.runs.ended", "completed"), read("phasegate.takeovers")) == (1, 1)


async def test_a_run_ends_once_however_often_its_rest_hook_is_called(read, monkeypatch):
    class Down(Hooks):
        async def on_rest(self, run, key):
            raise ConnectionError

    provider, spans = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    async with playing(flow(hooks=Down()), [FINISH]) as c:
        await c.drive((await c.start("Please")).id)
    phases = [span.name for span in spans.get_finished_spans() if span.name.startswith("phase")]
    assert (read("phasegate.runs.ended"), phases) == (1, ["phase work"])


async def test_the_oldest_wait_passes_over_signals_and_bad_runs(monkeypatch):
    monkeypatch.setattr(waits, "EFFORT", 12)
    store, clock, asked = MemoryStore(), Clock(), []
    clock.now = 1000.0
    await store.create(Listing("bad", "job", None, "waiting", 1, 1), ["{"])
    for workflow in [LISTENS] * 4 + [ASKS] * 2:
        clock.now += 100
        async with playing(workflow, ["Wait."], store=store, clock=clock) as c:
            asked.append((await c.start("Please")).id)
    search = waits.OldestWait(store, "job")
    assert [await search.look() for _ in range(4)] == [None, None, 1500, 1500]
    for run_id, then in (asked[4], 1600), (asked[5], float("inf")):
        await store.delete(run_id)
        assert [await search.look() for _ in range(4)][-1] == then


async def test_gauges_outlast_an_outage(read, monkeypatch):
    async def until(up):
        async with asyncio.timeout(30):
            while read("phasegate.store.up") != up:
                await asyncio.sleep(0.01)

    async def down(*_):
        raise StoreError("It is down.")

    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "10")
    async with playing(ASKS, ["Which?"]) as c:
        await c.start("Please")
        async with store_gauges(c):
            c.store.census = down
            await until(0)
            assert read("phasegate.runs") is None
            del c.store.census
            await until(1)
            assert read("phasegate.runs", "waiting") == 1 and read("phasegate.wait.age") >= 0
    assert read("phasegate.store.up") is None


async def test_a_worker_sends_metrics_to_an_otlp_receiver(tmp_path):
    received = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/v1/metrics":
                received.put(otlp.ExportMetricsServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    async def leave(_):
        pass

    async with playing(gifts, store=tmp_path / "runs.db", wake=leave) as c:
        run = await c.start("for my dad, who loves camping, under $80", owner="ann", wait=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        env = {**os.environ, "OTEL_METRIC_EXPORT_INTERVAL": "100"}
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        main = [sys.executable, "-c", "from phasegate.app.cli import main; main()"]
        worker = subprocess.Popen([*main, "worker", "--store", tmp_path / "runs.db"], env=env)
        try:
            for _ in range(600):
                if "phasegate.runs.ended" in (sent := str(received.get(timeout=60))):
                    break
        finally:
            worker.terminate()
            worker.wait()
            server.shutdown()
    names = "runs", "runs.ended", "queue.depth", "queue.age", "wait.age", "store.up"
    assert all(f'"phasegate.{name}"' in sent for name in names)
    assert not any(word in sent for word in (run.id, "camping", '"ann"'))
