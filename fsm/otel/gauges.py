"""Gauges of a workflow's stored runs.

A task reads the store now and then. The SDK collects on a thread of its own, and gets the last
reading, so that a slow store never holds up an export.
"""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import get_args

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from ...store import Store, StoreError
from ..fold import Status
from ..tree.routing import listed_as
from .waits import OldestWait

READ_SECONDS = 30.0  # Between readings, and the longest that one may take.
GAUGES = {
    "phasegate.runs": ("{run}", "Stored runs, by status."),
    "phasegate.queue.depth": ("{run}", "Runs that are due and have no driver."),
    "phasegate.queue.age": ("s", "How long the first of them has been due."),
    "phasegate.wait.age": ("s", "The longest that a run has been waiting for a person."),
    "phasegate.store.up": ("", "1 if the store answered the last reading, and 0 if not."),
}
Reading = list[tuple[str, float, dict[str, str]]]  # A gauge's name, its value and its attributes.

log = logging.getLogger("phasegate")
_readings: dict[object, Reading] = {}  # The last of each running `watch`.


async def watch(store: Store, workflow: str) -> None:
    """Keep the gauges of this workflow up to date, until cancelled."""
    _register(metrics.get_meter_provider())
    waits, labels, is_up = OldestWait(store, workflow), {"gen_ai.workflow.name": workflow}, True
    try:
        while True:
            try:
                async with asyncio.timeout(READ_SECONDS):
                    _readings[waits], is_up = await _read(store, workflow, waits, labels), True
            except Exception as error:
                if is_up:
                    cause = error if isinstance(error, StoreError) else type(error).__name__
                    log.warning("The gauges cannot read the store: %s", cause)
                # Old values would pass for good news, so the other gauges report nothing.
                _readings[waits], is_up = [("phasegate.store.up", 0, labels)], False
            await asyncio.sleep(_interval())
    finally:
        _readings.pop(waits, None)


async def _read(store: Store, workflow: str, waits: OldestWait, labels: dict[str, str]) -> Reading:
    census, since = await store.census(workflow, get_args(Status)), await waits.look()
    children = await store.census(listed_as(workflow), ())  # They need workers too.
    ages = [census.overdue, children.overdue]
    values = {
        "phasegate.store.up": 1,
        "phasegate.queue.depth": census.due + children.due,
        "phasegate.queue.age": None if None in ages else max(filter(None, ages), default=0),
        "phasegate.wait.age": None if since is None else max(time.time() - since, 0.0),
    }
    return [(name, value, labels) for name, value in values.items() if value is not None] + [
        ("phasegate.runs", count, labels | {"phasegate.run.status": status})
        for status, count in census.runs.items()
    ]


def _interval() -> float:
    """Read as often as the SDK exports, if it is told to do that more often."""
    given = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "")
    return (
        min(int(given) / 1000, READ_SECONDS) if given.isdecimal() and int(given) else READ_SECONDS
    )


@cache
def _register(provider: metrics.MeterProvider) -> None:
    """Once for each provider, which ignores the callbacks of a second gauge with the same name."""
    meter = provider.get_meter("phasegate")
    for name, (unit, description) in GAUGES.items():
        meter.create_observable_gauge(name, [partial(_observe, name)], unit, description)


def _observe(gauge: str, _: CallbackOptions) -> Iterator[Observation]:
    for reading in list(_readings.values()):
        yield from (Observation(value, labels) for name, value, labels in reading if name == gauge)
