"""A step of a simulation as data, which can be replayed, made simpler and printed as Python."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...models import Call


@dataclass(init=False)
class Step:
    """A call of one of `Simulation`'s methods."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __init__(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs

    def __repr__(self) -> str:
        named = [f"{name}={_literal(value)}" for name, value in self.kwargs.items()]
        return f"{self.name}({', '.join([*map(_literal, self.args), *named])})"

    def simpler(self) -> Iterator["Step"]:
        """Simpler versions of this step, for shrinking."""
        if self.name in ("start", "follow_up") and self.args[0] != "Hello":
            yield Step(self.name, "Hello", **self.kwargs)
        for name in self.kwargs:
            yield Step(self.name, *self.args, **_without(self.kwargs, name))
        for place, value in enumerate(self.args):
            before, after = self.args[:place], self.args[place + 1 :]
            if isinstance(value, Call):
                yield Step(self.name, *before, *after, **self.kwargs)
            for plainer in (
                _plainer(value) if self.name not in ("fail", "hold", "outage", "load") else ()
            ):
                if self.name != "signal" or place:
                    yield Step(self.name, *before, plainer, *after, **self.kwargs)


def _plainer(value: Any) -> Iterator[Any]:
    if isinstance(value, Call):
        if value.id:
            yield Call(value.name, value.arguments)
        if arguments := arguments_of(value):
            yield from (Call(value.name, each, value.id) for each in _plainer(arguments))
    elif isinstance(value, dict):
        yield from (_without(value, key) for key in value)
        yield from ({**value, key: each} for key, item in value.items() for each in _plainer(item))
    elif isinstance(value, list):
        yield from ([*value[:i], *value[i + 1 :]] for i in range(len(value)))
    elif isinstance(value, str) and (len(value) > 20 or not value.isascii()):
        yield "Hello"
    elif type(value) in (int, float) and value not in (0, 1):
        yield 1


def _without(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}


def arguments_of(call: Call) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return arguments
    return None


def _literal(value: Any) -> str:
    if not isinstance(value, Call):
        return repr(value)
    arguments: Any = arguments_of(value)
    if arguments is None or Call(value.name, arguments, value.id) != value:
        arguments = value.arguments
    parts = [repr(value.name), *[repr(arguments)] * (arguments != {})]
    return f"Call({', '.join([*parts, *[f'id={value.id!r}'] * bool(value.id)])})"
