"""Counters of what happens in runs. Only the driver that stores an event counts it."""

from collections.abc import Sequence
from functools import lru_cache

from opentelemetry import metrics

from ...phases.events import Event, Intent, Interrupted, Result
from ..events import Moved, Rested
from ..fold import FINAL, Fold
from ..runtime.observer import Observer
from .spans import Spans


class _Instruments:
    """The counters of one meter provider."""

    def __init__(self, provider: metrics.MeterProvider) -> None:
        counter = provider.get_meter("phasegate").create_counter
        self.ended = counter("phasegate.runs.ended", "{run}", "Runs that ended.")
        self.takeovers = counter("phasegate.takeovers", "{run}", "Runs taken from a dead driver.")
        # Not gen_ai.client.token.usage, to which an instrumented model client adds the same tokens.
        self.tokens = counter("phasegate.tokens", "{token}", "Tokens of answered requests.")
        self.cost = counter("phasegate.cost", "{USD}", "Cost of requests whose price is known.")


_instruments = lru_cache(maxsize=1)(_Instruments)


class Counters(Observer):
    """The observer of a run in a program that has a meter provider."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._counters = _instruments(metrics.get_meter_provider())
        self._models: dict[str, str] = {}  # Of the work under way, by key.

    def written(self, events: Sequence[Event]) -> None:
        super().written(events)
        counters, labels = self._counters, {"gen_ai.workflow.name": self.fold.workflow}
        for event in events:
            if isinstance(event, Intent):
                self._models[event.key] = event.model
            elif isinstance(event, Result):
                self._spent(event, labels)
            elif isinstance(event, Interrupted) and event.cause == "crash":
                counters.takeovers.add(1, labels)
        if self.fold.status in FINAL and any(isinstance(e, Moved | Rested) for e in events):
            counters.ended.add(1, labels | {"phasegate.run.status": self.fold.status})

    def _spent(self, result: Result, labels: dict[str, str]) -> None:
        usage = result.usage
        labels = labels | {"gen_ai.request.model": self._models.pop(result.key, "")}
        labels |= {"gen_ai.response.model": result.model} if result.model else {}
        for kind, tokens in ("input", usage.input_tokens), ("output", usage.output_tokens):
            if tokens > 0:
                self._counters.tokens.add(tokens, labels | {"gen_ai.token.type": kind})
        if usage.cost > 0:
            self._counters.cost.add(usage.cost, labels)


class CountedSpans(Spans, Counters):
    """The observer of a run that is both traced and counted."""
