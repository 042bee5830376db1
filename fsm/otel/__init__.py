"""OpenTelemetry spans for runs. Nothing here is needed to follow the engine."""
