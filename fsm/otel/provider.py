"""Whether runs are traced. While they are not, OpenTelemetry is never imported."""

import logging
import os
import sys
from collections.abc import Sequence
from functools import cache

from ...phases.events import Event
from ..events import Forked, Started
from ..fold import Fold
from ..runtime.observer import Observer

log = logging.getLogger("phasegate")


def observer_for(fold: Fold, new: Sequence[Event] = ()) -> Observer:
    """One that also makes spans, if the program has a tracer provider or asks for one.

    `new` are the events of a run that is about to be stored. They get its span's context.
    """
    if not _has_provider() and not (_exporter_name() and _install_provider()):
        return Observer(fold)
    from .spans import Spans

    spans = Spans(fold)
    for first in [event for event in new if isinstance(event, Started | Forked)][-1:]:
        first.trace = fold.trace = spans.begin()
    return spans


def _has_provider() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), idle)


def _setting(name: str) -> str:
    general, own = f"OTEL_EXPORTER_OTLP_{name}", f"OTEL_EXPORTER_OTLP_TRACES_{name}"
    return os.environ.get(own) or os.environ.get(general, "")


def _exporter_name() -> str | None:
    """The entry point of the exporter that the standard variables choose."""
    name = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _setting("ENDPOINT") else "none")
    if name == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if name == "otlp":
        return "otlp_proto_grpc" if _setting("PROTOCOL") == "grpc" else "otlp_proto_http"
    return name


@cache
def _install_provider() -> bool:
    """A run is worth more than its trace, so a missing package is only a warning."""
    from importlib.metadata import entry_points

    name = str(_exporter_name())
    found = [*entry_points(group="opentelemetry_traces_exporter", name=name)]
    if not found:
        log.warning(
            "No spans are sent: the OpenTelemetry exporter %r is not installed. "
            "phasegate's 'otel' extra has OTLP over HTTP.",
            name,
        )
        return False
    from opentelemetry import trace
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    named = {"service.name": "phasegate", **OTELResourceDetector().detect().attributes}
    provider = TracerProvider(resource=Resource.create(named))  # It flushes when Python exits.
    options = {"out": sys.stderr} if name == "console" else {}
    provider.add_span_processor(BatchSpanProcessor(found[0].load()(**options)))
    trace.set_tracer_provider(provider)
    return True
