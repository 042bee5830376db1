"""OpenTelemetry spans and metrics for runs. Nothing here is needed to follow the engine."""

from .provider import store_gauges

__all__ = ["store_gauges"]
