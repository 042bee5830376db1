"""A call's arguments, kept the same from its approval to its last attempt.

Parsing one text twice can give different values: a default may be a new id, or today's date. So
the first result is journaled, and every later parse takes what the call left out from there.
"""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from .definition import Tool
from .errors import ArgumentError
from .state.codec import faithful

Keywords = dict[str, Any]
_MASKED = "*" * 10  # How pydantic dumps a secret.


def keywords(tool: Tool, text: str, pinned: str) -> Keywords:
    """What to call the tool with. `pinned` is the `dump` of an earlier parse, or ""."""
    if pinned:
        defaults, aliases = from_json(pinned), tool.parameters.get("properties", {})
        if len(aliases) == len(defaults):
            defaults = dict(zip(aliases, defaults.values(), strict=True))
        with suppress(ArgumentError):  # A default need not pass its own field's checks.
            values = tool.parse(to_json(_filled(_given(text), defaults)).decode())
            if dump(values) == pinned:
                return values
    return tool.parse(text)


def dump(values: Keywords) -> str:
    """The values as JSON, the same in every process, and with secrets masked."""
    data = to_jsonable_python(values, round_trip=True, fallback=str)
    return to_json(faithful(values, data, secrets=False)).decode()


def has_defaults(text: str, dumped: str) -> bool:
    """Whether parsing gave a value to something that the call left out."""
    return bool(_filled(given := _given(text), from_json(dumped)) != given)


def _given(text: str) -> Any:
    with suppress(ValueError):
        return from_json(text)
    return {}


def _filled(given: Any, whole: Any) -> Any:
    """`given`, with its gaps filled from `whole`. Validators must not see their own results."""
    if isinstance(given, dict) and isinstance(whole, dict):
        gaps = {key: value for key, value in whole.items() if value not in (None, _MASKED)}
        return gaps | {key: _filled(value, gaps.get(key)) for key, value in given.items()}
    if isinstance(given, list) and isinstance(whole, list) and len(given) == len(whole):
        return list(map(_filled, given, whole))
    return whole if given is None else given
