"""Reads the bytecode of guards and tools, for their constants and the fields that they use."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from pydantic import BaseModel

from ...tools.callables import layers

_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"}
_HARMLESS = {"len", "bool", "any", "all", "min", "max", "sum", "abs"}


def functions(fn: Any, state: type[BaseModel], most: int = 12) -> list[FunctionType]:
    """A function, with the helpers from its own package and the state's methods that it names."""
    first = layers(fn)[-1]
    found = [first] if isinstance(first, FunctionType) else []
    for each in found:
        names = [name for code in nested(each.__code__) for name in code.co_names]
        members = (inspect.getattr_static(state, name, None) for name in names)
        near: list[Any] = [
            *map(each.__globals__.get, names),
            *enclosed(each),
            *(getattr(m, "fget", m) for m in members),
        ]
        homes = {_package(first), _package(state)}
        for other in near:
            ours = isinstance(other, FunctionType) and _package(other) in homes
            if ours and other not in found and len(found) < most:
                found.append(other)
    return found


def _package(thing: object) -> str:
    return str(thing.__module__).partition(".")[0]


def enclosed(fn: FunctionType) -> Iterator[Any]:
    """The values of the outer function's variables that it uses."""
    for cell in fn.__closure__ or ():
        with suppress(ValueError):  # It is not set yet.
            yield cell.cell_contents


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from nested(inner)


def constants(rule: Callable[..., Any], state: type[BaseModel]) -> Iterator[Any]:
    """The numbers and short texts that a rule compares with."""
    for fn in functions(rule, state):
        codes = list(nested(fn.__code__))
        outer: list[Any] = [fn.__globals__.get(name) for code in codes for name in code.co_names]
        for value in (*(c for code in codes for c in code.co_consts), *outer, *enclosed(fn)):
            items = (
                sorted(value, key=repr) if isinstance(value, set | frozenset | tuple) else [value]
            )
            for item in items[:20]:
                if type(item) in (int, float):
                    yield from (item, item + 1, item - 1)
                elif type(item) is str and len(item) < 40 and item != fn.__doc__:
                    yield item


def names(rule: Callable[..., Any], state: type[BaseModel]) -> set[str]:
    codes = (code for fn in functions(rule, state) for code in nested(fn.__code__))
    return {name for code in codes for name in code.co_names}


def is_simple(guard: Callable[..., Any], state: type[BaseModel]) -> bool:
    """Whether it reads nothing but the state's own fields."""
    plain = isinstance(guard, FunctionType) and not guard.__closure__
    return plain and names(guard, state) <= {*state.model_fields, *_HARMLESS}


@cache
def written(tool: Callable[..., Any], state: type[BaseModel]) -> list[str]:
    """The fields of the state that a tool's code seems to change."""
    codes = [code for fn in functions(tool, state, most=300) for code in nested(fn.__code__)]
    found = {name for code in codes for name in _changed(code, state)}
    anything = not codes or "state" in found or "setattr" in names(tool, state)
    return [name for name in state.model_fields if anything or name in found]


def _changed(code: CodeType, state: type[BaseModel]) -> Iterator[str]:
    steps = list(dis.get_instructions(code))
    by_key = any(step.opname == "STORE_SUBSCR" for step in steps)
    mutates = by_key or not _MUTATORS.isdisjoint(code.co_names)
    for step, after in pairwise(steps):
        field = state.model_fields.get(step.argval) if step.opname == "LOAD_ATTR" else None
        in_place = field and (
            after.opname == "STORE_ATTR"
            or (after.opname.startswith("LOAD") and str(after.argval) in _MUTATORS)
            or (after.opname.startswith("STORE_FAST") and mutates)
            or (by_key and "dict" in str(field.annotation))
        )
        if in_place or step.opname == "STORE_ATTR":
            yield step.argval
