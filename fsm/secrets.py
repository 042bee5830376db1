"""The part of the fold that collects a run's secrets, for `masking.py` to hide."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from ..phases.events import Event, Replied
from ..phases.repair import without_reasoning
from ..tools.state.codec import Json
from . import events as ev

_PAIR = r"""\b(\w++)["']?\s*+[:=]\s*+(?:"([^"]*)|'([^']*)|<\|"\|>([^<]*)|([\w.-]+))"""
_TAGGED = r'(?:<parameter=|name="|<arg_key>)(\w++)(?:</arg_key>\s*+<arg_value|[^<>]{0,40})>([^<]*)'


@dataclass(slots=True)
class Secrets:
    """A name is secret if its schema says so, and so is any value that has stood under it.

    Both only grow: a password stays secret after the state has dropped it.
    """

    names: set[str] = field(default_factory=set)
    values: dict[str, int] = field(default_factory=dict)  # With a number for each, from 1.

    def learn(self, event: Event, state: Json, before: Json) -> None:
        """`state` is the run's after the event."""
        fields = vars(event)
        if names := fields.get("secrets"):
            self.names.update(names)
        if values := fields.get("hidden"):
            self.add(values)
        if self.names:
            self.add(self._within([state] if names or state is not before else []))
            self.add(self._within(list(_carried(event))))

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            if value.strip():
                self.values.setdefault(value, len(self.values) + 1)

    def _within(self, data: Any, secret: bool = False) -> Iterator[str]:
        if isinstance(data, dict):
            for name, item in data.items():
                yield from self._within(item, secret or name in self.names)
        elif isinstance(data, list):
            for item in data:
                yield from self._within(item, secret)
        elif secret and data is not None and not isinstance(data, bool):
            yield str(data)


def _carried(event: Event) -> Iterator[Any]:
    """The data in an event, under its names. It may never reach the state."""
    for verb, path, value in vars(event).get("patch", ()):
        for name in reversed(path):
            value = {name: value}
        if verb != "splice":
            yield value
    if isinstance(event, ev.Started | ev.Forked):
        yield event.options
    elif isinstance(event, ev.Signalled):
        yield {event.name: event.data}
    elif isinstance(event, ev.Decided) and event.arguments:
        yield _lenient(event.arguments)
    elif isinstance(event, Replied):
        for call in event.calls:
            yield _lenient(call.arguments)
        if event.raw:
            yield _pairs(without_reasoning(event.raw))  # Prose would give false pairs.


def _lenient(arguments: str) -> Any:
    """What can be read of arguments, even if they were cut off or are nearly JSON."""
    with suppress(ValueError):
        if not isinstance(value := from_json(arguments), str):
            return value
    return _pairs(arguments)


def _pairs(text: str) -> list[dict[str, str]]:
    """Names with their values, in what is nearly JSON, Python or a chat template's tags."""
    text = re.sub(r"""(?<!\\)\\++(?=["'])""", "", text)  # It may be encoded twice.
    pairs = [*re.findall(_PAIR, text), *re.findall(_TAGGED, text)]
    return [{name: "".join(value).strip()} for name, *value in pairs]
