"""A run as OpenTelemetry spans: the run, its phases under it, and their work under those.

A span cannot outlive its process. So the run's span ends when the run first rests, its context is
kept in the journal, and whoever drives the run later puts their phases under it.
"""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ...phases import events as pe
from ...phases.decide.scope import Scope
from ...phases.events import Event
from ...phases.exit import ENDS
from ...tools.state.codec import Json
from .. import events as ev
from ..fold import FINAL, Fold
from ..runtime.observer import Observer
from . import attributes as genai

_W3C = TraceContextTextMapPropagator()
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Spans(Observer):
    """The observer of a traced run."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._tracer = trace.get_tracer("phasegate")
        self._capture = os.environ.get(CAPTURE, "").lower() in genai.CAPTURING
        self._run: Span | None = None
        self._phase: Span | None = None
        self._call: Span | None = None  # Of a child run: the call that it is.
        self._since = time.time_ns()  # When the phase's span is to begin.
        self._unended: list[Callable[[], None]] = []

    def begin(self, parent: Context | None = None) -> str:
        """Start the run's span, by default under the current one, and give its context."""
        name, carrier = self.fold.workflow, dict[str, str]()
        attributes = genai.workflow(self.fold)
        self._run = self._tracer.start_span(
            f"invoke_workflow {name}", parent, attributes=attributes
        )
        self._since = time.time_ns()
        _W3C.inject(carrier, trace.set_span_in_context(self._run))
        return " ".join(carrier.values())

    def begin_under(self, parent: "Spans") -> str:
        """As `begin` for a child run, under a span for its call in the parent's phase."""
        call = parent.fold.progress.calls[self.fold.id.rpartition("-")[2]].call
        name, attributes = genai.tool_call(call)
        phase = trace.set_span_in_context(parent._open_phase(parent.fold.visit.phase))  # noqa: SLF001
        attributes = {**genai.common(parent.fold), **attributes, "phasegate.child.id": self.fold.id}
        self._call = self._tracer.start_span(name, phase, attributes=attributes)
        return self.begin(trace.set_span_in_context(self._call))

    def written(self, events: Sequence[Event]) -> None:
        super().written(events)
        if self._phase is None and self.fold.status in FINAL:
            # A late call of `on_rest` is no work in a phase, and must not end the run once more.
            late = ev.Notified | ev.Dropped | ev.Delivered
            events = [e for e in events if not (isinstance(e, late) or vars(e).get("after_end"))]
        moves = sum(isinstance(event, ev.Moved) for event in events)
        for event in events:
            span = self._open_phase(self.fold.path[-1 - moves] if moves else self.fold.visit.phase)
            attributes = genai.happening(event, self.fold.mask if self._capture else None)
            if attributes is not None:
                span.add_event(f"phasegate.{event.type}", attributes)
            if isinstance(event, ev.Moved):
                moves -= 1
                reason = self.fold.mask.text(event.reason)
                span.set_attributes(
                    {"phasegate.exit.to": event.to, "phasegate.exit.reason": reason}
                )
                if event.to not in ENDS:
                    self._end_phase()
        # What is said now may turn out to be a secret later, so such spans wait for the close.
        if not (self._capture and self.fold.mask.names):
            self._end_work()

    def _open_phase(self, name: str) -> Span:
        if self._phase is None:
            caller = trace.get_current_span().get_span_context()
            self._phase = self._tracer.start_span(
                f"phase {name}",
                self._parent(),
                attributes={**genai.common(self.fold), "phasegate.phase": name},
                links=[trace.Link(caller)] if caller.is_valid and not self._run else [],
                start_time=self._since,
            )
        return self._phase

    def _parent(self) -> Context:
        if self._run is None and not self.fold.trace:
            # Begun untraced. Every process derives the same trace from its id.
            digest = hashlib.sha256(self.fold.id.encode()).hexdigest()
            self.begin(_context(f"00-{digest[:32]}-{digest[32:48]}-01"))
        return trace.set_span_in_context(self._run) if self._run else _context(self.fold.trace)

    def _end_phase(self) -> None:
        self._since = time.time_ns()
        if self._phase:
            self._phase.end(self._since)
        self._phase = None

    async def perform(
        self, scope: Scope, intent: pe.Intent, state: Json, on_text: Callable[[str], None] | None
    ) -> pe.Result:
        """Do the work inside its span, so that the spans of a tool or a client nest under it."""
        name, attributes = genai.work(scope, intent)
        span = self._tracer.start_span(
            name,
            trace.set_span_in_context(self._open_phase(scope.phase.name)),
            SpanKind.CLIENT if intent.model else SpanKind.INTERNAL,
            {**genai.common(self.fold), **attributes},
        )
        given = genai.given(scope, intent) if self._capture else None
        result = None
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                result = await super().perform(scope, intent, state, on_text)
            return result
        finally:
            self._unended.append(partial(self._end, span, time.time_ns(), given, result))
            if result is None:  # Interrupted, perhaps after the close.
                self._unended.pop()()

    def _end(
        self, span: Span, at: int, given: genai.Given | None, result: pe.Result | None
    ) -> None:
        mask, error = self.fold.mask, genai.error(result)
        span.set_attributes(genai.outcome(result) if result else {})
        if given is not None:
            span.set_attributes(genai.content(given, result, mask))
        if error:
            span.set_attribute("error.type", error[0])
            span.set_status(StatusCode.ERROR, mask.text(error[1]) if self._capture else None)
        span.end(at)

    def _end_work(self) -> None:
        while self._unended:
            self._unended.pop(0)()

    def close(self) -> None:
        self._end_work()
        for span in filter(None, (self._phase, self._run)):
            span.set_attributes(genai.standing(self.fold))
            if self.fold.status == "failed":
                span.set_attribute("error.type", "failed")
                reason = self.fold.mask.text(self.fold.reason) if self._capture else None
                span.set_status(StatusCode.ERROR, reason)
            span.end()
        if self._call:
            self._call.end()
        self._phase = self._run = self._call = None


def _context(stored: str) -> Context:
    parent, _, state = stored.partition(" ")
    return _W3C.extract({"traceparent": parent, "tracestate": state})
