"""Comparing a state with its copy from the journal, to find what storing it would lose."""

import dataclasses
import dis
import inspect
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ..rules import returns

# By the id of each model: the model, which keeps that id in use, and its private values' reprs.
Snapshot = dict[int, tuple[BaseModel, dict[str, str]]]
_EMPTY = ("[]", "{}", "set()")  # What the usual default factories give.


def parts(value: Any) -> dict[Any, Any]:
    """The fields of a model, extra ones included, or the items of a container."""
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name) for name in type(value).__pydantic_fields__}
        return fields | value.__pydantic_extra__ if value.__pydantic_extra__ else fields
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def difference(value: Any, other: Any, path: str = "state") -> str | None:
    """The path of the first part that differs. Private attributes do not count."""
    if value == other:
        return None
    ours, theirs = parts(value), parts(other)
    comparable = type(value) is type(other) and (ours or isinstance(value, BaseModel))
    if not comparable or ours.keys() != theirs.keys():
        return path
    return next(filter(None, (difference(ours[k], theirs[k], f"{path}.{k}") for k in ours)), None)


def snapshot(state: BaseModel) -> Snapshot:
    """The private attributes of a state and of the models inside it."""
    return {id(model): (model, _private(model)) for _, model, _ in _models(state, state)}


def lost_private(state: BaseModel, back: BaseModel, before: Snapshot) -> str | None:
    """The path of a private attribute that has changed since `before`, and that `back` lacks."""
    for path, model, loaded in _models(state, back):
        fresh = _private(loaded)
        for name, value in _private(model).items():
            if id(model) in before:
                changed = value != before[id(model)][1].get(name)
            else:  # The tool made this model, and may have replaced a declared default.
                changed = fresh.get(name) in (
                    repr(model.__private_attributes__[name].default),
                    *_EMPTY,
                )
            if changed and value != fresh.get(name) and not _is_cache(loaded, name):
                return f"{path}.{name}"
    return None


def _models(value: Any, other: Any, path: str = "state") -> Iterator[tuple[str, Any, Any]]:
    """Each model in `value`, with its path and the model at the same path in `other`."""
    if isinstance(value, BaseModel) and isinstance(other, BaseModel):
        yield path, value, other
    theirs = parts(other)
    for key, part in parts(value).items():
        yield from _models(part, theirs.get(key), f"{path}.{key}")


def _private(model: BaseModel) -> dict[str, str]:
    return {name: repr(value) for name, value in (model.__pydantic_private__ or {}).items()}


def _is_cache(model: BaseModel, name: str) -> bool:
    """Whether an attribute is named as a cache, or starts empty and is filled by a getter."""
    members = (getattr(m, "fget", m) for cls in type(model).__mro__ for m in vars(cls).values())
    codes = (inspect.unwrap(m).__code__ for m in members if inspect.isfunction(m))
    filled = any(
        (step.opname, step.argval) in (("STORE_ATTR", name), ("STORE_SUBSCR", None))
        for code in codes
        if name in code.co_names and returns(code)
        for step in dis.get_instructions(code)
    )
    empty = isinstance(getattr(model, name, None), dict | bool | None)
    return "cache" in name or (filled and empty)
