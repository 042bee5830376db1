"""Keeps secrets out of what people are shown. The journal itself holds them, to resume from.

A name is secret if its schema says so. Whatever has stood under such a name is a secret value,
and is masked wherever else it turns up: in a message, a result or a traceback.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic_core import from_json

from ..models import Message
from ..phases.events import Event, Replied
from ..phases.repair import without_reasoning
from ..tools.state.codec import Json
from . import events as ev

STARS = "*" * 10  # As pydantic shows a secret.
SHORT = 6  # A shorter secret is masked only where it stands apart, or no text would be left.
PIECE = 16  # Pieces of this length are masked too, since long text gets cut.
_PAIR = r"""\b(\w++)["']?\s*+[:=]\s*+(?:"([^"]*)|'([^']*)|<\|"\|>([^<]*)|([\w.-]+))"""
_TAGGED = r'(?:<parameter=|name="|<arg_key>)(\w++)(?:</arg_key>\s*+<arg_value|[^<>]{0,40})>([^<]*)'


class Mask:
    def __init__(self, names: set[str]) -> None:
        self.names = names
        self.values: dict[str, int] = {}  # With a number for each, from 1.
        self._state: Json | None = None
        self._pattern: tuple[int, re.Pattern[str], list[str]] | None = None

    def learn(self, event: Event, state: Json) -> None:
        """`state` is the run's after the event."""
        fields = vars(event)
        if names := fields.get("secrets"):
            self.names.update(names)
            self._state = None
        if values := fields.get("hidden"):
            self._add(values)
        if not self.names:
            return
        if state is not self._state:
            self._state = state
            self._add(self._within(state))
        for data in _carried(event):
            self._add(self._within(data))

    def _add(self, values: Iterable[str]) -> None:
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

    def stand_in(self, value: str) -> str:
        return STARS

    def text(self, text: str) -> str:
        if not self.values:
            return text
        if self._pattern is None or self._pattern[0] != len(self.values):
            forms = sorted({(f, v) for v in self.values for f in _forms(v)}, key=_longest_first)
            pattern = re.compile("|".join(f"{_expression(f)}()" for f, _ in forms), re.IGNORECASE)
            self._pattern = len(self.values), pattern, [value for _, value in forms]
        _, pattern, values = self._pattern
        return pattern.sub(lambda m: self._replace(m[0], values[(m.lastindex or 1) - 1]), text)

    def _replace(self, found: str, value: str) -> str:
        return self.stand_in(found if found in self.values else value)

    def data(self, data: Any, secret: bool = False) -> Any:
        """A JSON value, with its types kept: a secret number becomes 0."""
        if isinstance(data, dict):
            return {self.key(k): self.data(v, secret or k in self.names) for k, v in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item, secret) for item in data]
        if isinstance(data, str):
            return self.stand_in(data) if secret and data.strip() else self.text(data)
        if isinstance(data, bool) or not isinstance(data, int | float):
            return data
        copied = len(str(data)) >= 4 and str(data) in self.values
        return type(data)() if secret or copied else data

    def message(self, message: Message) -> Message:
        calls = tuple(replace(c, arguments=self.arguments(c.arguments)) for c in message.calls)
        content, echo = self.text(message.content), self.data(message.echo)
        return replace(message, content=content, calls=calls, echo=echo)

    def key(self, key: Any) -> Any:
        return self.text(key) if isinstance(key, str) and key not in self.names else key

    def arguments(self, text: str) -> str:
        """Those of a call, which stay JSON if they were."""
        if not self.values:
            return text
        try:
            given = from_json(text)
        except ValueError:
            return self.text(text)
        masked = self.data(given)
        return text if masked == given else json.dumps(masked, ensure_ascii=False)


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


def _forms(value: str) -> set[str]:
    """The ways in which programs write a text."""
    escaped = [json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)]
    whole = {value, value.strip(), quote(value), quote_plus(value), *(e[1:-1] for e in escaped)}
    starts = [*range(0, len(value) - PIECE, PIECE), max(len(value) - PIECE, 0)]
    return whole | {piece for at in starts if (piece := value[at : at + PIECE]).strip()}


def _longest_first(pair: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    return -len(pair[0]), pair


def _expression(form: str) -> str:
    if form.isdecimal():  # People write long numbers in groups.
        return "[ -]?".join(form) if len(form) >= SHORT else rf"(?<!\d){form}(?!\d)"
    if len(form) >= SHORT:
        return re.escape(form)
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(form)}(?![^\W_])"
