"""Whether runs are traced or measured. While they are neither, OpenTelemetry is never imported."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from ...phases.events import Event
from ..events import Forked, Started
from ..fold import Fold
from ..runtime.observer import Observer

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

    from ..controller import Controller

Signal = Literal["TRACES", "METRICS"]  # As the standard variables spell them.

log = logging.getLogger("phasegate")


def observer_for(fold: Fold, new: Sequence[Event] = (), under: Observer | None = None) -> Observer:
    """One that also makes spans or counts, if the program has such a provider or asks for one.

    `new` are the events of a run that is about to be stored. They get its span's context.
    `under` is the observer of its parent, if it is a child.
    """
    traced, measured = _is_traced(), _is_measured()
    if not (traced or measured):
        return Observer(fold)
    from .counters import CountedSpans, Counters
    from .spans import Spans

    if not traced:
        return Counters(fold)
    spans = CountedSpans(fold) if measured else Spans(fold)
    for first in [event for event in new if isinstance(event, Started | Forked)][-1:]:
        first.trace = fold.trace = (
            spans.begin_under(under) if isinstance(under, Spans) else spans.begin()
        )
    return spans


@asynccontextmanager
async def store_gauges(controller: "Controller") -> AsyncIterator[None]:
    """Report gauges of the controller's stored runs, such as the queue's depth, inside the block.

    It does nothing unless the program has a meter provider by then, or the `OTEL_*` variables ask
    for one.
    """
    if not _is_measured():
        yield
        return
    from .gauges import watch

    task = asyncio.create_task(watch(controller.store, controller.workflow.name))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


def _is_traced() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is not None and hasattr(trace, "get_tracer_provider"):
        idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
        if not isinstance(trace.get_tracer_provider(), idle):
            return True
    return bool(_exporter_name("TRACES")) and _install_provider()


def _is_measured() -> bool:
    metrics = sys.modules.get("opentelemetry.metrics")
    if metrics is not None and hasattr(metrics, "get_meter_provider"):
        # The API's own providers record nothing, and the class of its proxy is private.
        module = type(metrics.get_meter_provider()).__module__
        if not module.startswith("opentelemetry.metrics"):
            return True
    return bool(_exporter_name("METRICS")) and _install_meter_provider()


def _setting(signal: Signal, name: str) -> str:
    general, own = f"OTEL_EXPORTER_OTLP_{name}", f"OTEL_EXPORTER_OTLP_{signal}_{name}"
    return os.environ.get(own) or os.environ.get(general, "")


def _exporter_name(signal: Signal) -> str | None:
    """The entry point of the exporter that the standard variables choose."""
    name = os.environ.get(f"OTEL_{signal}_EXPORTER")
    name = name or ("otlp" if _setting(signal, "ENDPOINT") else "none")
    if name == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if name == "otlp":
        return "otlp_proto_grpc" if _setting(signal, "PROTOCOL") == "grpc" else "otlp_proto_http"
    return name


def _exporter(signal: Signal) -> Any:
    """A run is worth more than its telemetry, so a missing package is only a warning."""
    from importlib.metadata import entry_points

    name = str(_exporter_name(signal))
    for found in entry_points(group=f"opentelemetry_{signal.lower()}_exporter", name=name):
        return found.load()(**({"out": sys.stderr} if name == "console" else {}))
    log.warning(
        "No %s are sent: the OpenTelemetry exporter %r is not installed. "
        "phasegate's 'otel' extra has OTLP over HTTP.",
        "spans" if signal == "TRACES" else "metrics",
        name,
    )
    return None


def _resource() -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    named = {"service.name": "phasegate", **OTELResourceDetector().detect().attributes}
    return Resource.create(named)


@cache
def _install_provider() -> bool:
    if not (exporter := _exporter("TRACES")):
        return False
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource())  # It flushes when Python exits.
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return True


@cache
def _install_meter_provider() -> bool:
    if not (exporter := _exporter("METRICS")):
        return False
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    is_reader = isinstance(exporter, MetricReader)  # Such as Prometheus's, which is scraped.
    reader = exporter if is_reader else PeriodicExportingMetricReader(exporter)
    metrics.set_meter_provider(MeterProvider([reader], _resource()))  # It flushes at exit too.
    return True
