"""A call's arguments, kept the same from its approval to its last attempt.

Parsing one text twice can give different values: a default may be a new id, or today's date. So
the first result is journaled, or "pinned", and what differs in a later parse is put back.
"""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json, to_jsonable_python

from ..models.base import without_keys
from ..tools import Tool
from ..tools.state.codec import faithful, is_flat
from .events import adapter

Keywords = dict[str, Any]


def keywords(tool: Tool, text: str, pinned: str) -> Keywords:
    """What to call the tool with. `pinned` is the `dump` of an earlier parse, or ""."""
    values = tool.parse(text)
    if not pinned or (fresh := dump(values)) == pinned:
        return values
    restored: Keywords = _restored(values, from_json(fresh), from_json(pinned))
    return restored if dump(restored) == pinned else values


def dump(values: Keywords) -> str:
    """The values as JSON, the same in every process, and with secrets masked."""
    if not is_flat(values):
        data = to_jsonable_python(values, by_alias=False, fallback=lambda v: type(v).__name__)
        values = faithful(values, data, secrets=False)
    return without_keys(to_json(values).decode())


def _restored(value: Any, now: Any, then: Any) -> Any:
    """`value`, whose JSON is `now`, with each part that differs from `then` as it was then."""
    if now == then:
        return value
    with suppress(Exception):  # What cannot be put back is left, and needs a new approval.
        if isinstance(now, dict) and (
            isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
        ):
            value = copy(value)
            for name in (name for name in now if now[name] != then[name]):
                # No validator runs again, and the field still counts as unset.
                object.__setattr__(
                    value, name, _restored(getattr(value, name), now[name], then[name])
                )
        elif isinstance(value, dict):
            return {
                k: _restored(value[k], now[j], then[j]) for k, j in zip(value, now, strict=True)
            }
        elif isinstance(value, list | tuple):
            return type(value)(_restored(*parts) for parts in zip(value, now, then, strict=True))
        else:
            return adapter(type(value)).validate_json(to_json(then))
    return value


def aliases(schema: Mapping[str, Any], values: Keywords) -> dict[str, str]:
    """The name in a tool's schema of each validated argument that has another there.

    A schema that is made from a function lists its parameters in order, and allows no others.
    """
    names = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if not closed or len(names) != len(values) or names.keys() == values.keys():
        return {}
    return {own: name for own, name in zip(values, names, strict=True) if own != name}


def corrected(tool: Tool, text: str, pinned: str, changes: Keywords) -> tuple[str, str] | None:
    """A call's arguments with an approver's changes: as JSON, and pinned. None if all is as it was.

    Defaults stay as the approver saw them. Invalid arguments raise `ArgumentError`.
    """
    before, given = from_json(dump(tool.parse(text))), to_jsonable_python(changes)
    alias = aliases(tool.parameters, before)
    pairs = [*from_json(text.strip() or "{}").items(), *faithful(changes, given).items()]
    merged = to_json({alias.get(name, name): value for name, value in pairs}).decode()
    after, again = (from_json(dump(tool.parse(merged))) for _ in range(2))
    # Under a name that is not known here, any value may be the one meant.
    known = changes.keys() <= {*after, *alias.values()}
    kept = {
        name: value
        for name, value in from_json(pinned or "{}").items()
        if name in after and name not in changes and alias.get(name) not in changes
        if before.get(name) == after[name] or (known and after[name] != again.get(name))
    }
    values = keywords(tool, merged, to_json(after | kept).decode())
    return None if values == keywords(tool, text, pinned) else (merged, dump(values))
