"""Notices a decorator above `@tool`, which would hide the tool's options, such as approval."""

import inspect
import re
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from .callables import layers, name_of, open_parameters
from .definition import Options, Tool
from .errors import WorkflowError
from .methods import ToolMethod

_MOST_CALLABLES = 50  # How far the search for a hidden tool goes.


def inherited_options(fn: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The options of the tool that `fn` decorates, if it decorates one.

    A wrapper with typed parameters of its own can take the tool's place. Any other is refused.
    """
    for held in _tools_in(fn) if callable(fn) else ():
        inner = held.template if isinstance(held, ToolMethod) else held
        opaque = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in open_parameters(fn))
        decorates = opaque or _replaces(fn, inner)
        if opaque or (decorates and held is not inner):
            raise WorkflowError(
                f"Tool {inner.name!r} is wrapped in a decorator or a partial, which hides its "
                "schema and its options. Put @tool on top, above every other decorator."
            )
        if decorates:
            options = Options.__annotations__.keys() - ({"name"} if _was_named(fn) else set())
            return {option: getattr(inner, option) for option in options}
        if inner.approval and "approval" not in given:
            warnings.warn(
                f"{name_of(fn)} may call the tool {inner.name!r}, and such a call skips that "
                "tool's approval. Give it approval=True, or approval=False if that is meant.",
                stacklevel=4,
            )
    return {}


def _tools_in(fn: Any) -> list[Tool | ToolMethod]:
    """The tools that a callable wraps, has in its closure or keeps as attributes, at any depth."""
    found = [fn]
    for each in found:
        if not isinstance(each, Tool | ToolMethod) and len(found) < _MOST_CALLABLES:
            new = (part for part in _parts(each) if callable(part) and not inspect.isclass(part))
            found.extend(part for part in new if not any(part is old for old in found))
    # Methods come first, because functools.wraps also copies a method's template to its wrapper.
    methods = [each for each in found if isinstance(each, ToolMethod)]
    return [*methods, *(each for each in found if isinstance(each, Tool))]


def _parts(fn: Any) -> list[Any]:
    if isinstance(fn, partial):
        return [fn.func, *fn.args, *fn.keywords.values()]
    if inspect.ismethod(fn):
        return [fn.__func__]
    parts = [*getattr(fn, "__dict__", {}).values()]
    for cell in fn.__closure__ or () if inspect.isfunction(fn) else ():
        with suppress(ValueError):  # The variable has no value yet.
            parts.append(cell.cell_contents)
    return parts


def _replaces(fn: Any, inner: Tool) -> bool:
    """Whether `fn` stands in the tool's place, and is not just a function that calls it."""
    original = layers(inner.fn)[-1]
    if any(layer is inner or layer is original for layer in layers(fn)):
        return True
    if not inspect.isfunction(original):
        return False
    if original.__globals__.get(original.__name__) is fn:
        return True
    # Or the tool's source has the decorator that made `fn`, such as audit.<locals>.wrapper.
    maker = fn.__code__.co_qualname if inspect.isfunction(fn) else type(fn).__qualname__
    with suppress(OSError):
        head = re.split(r"(?m)^\s*(?:async )?def ", inspect.getsource(original))[0]
        return not {*re.findall(r"@(?:\w+\.)*(\w+)", head)}.isdisjoint(maker.split("."))
    return False


def _was_named(fn: Any) -> bool:
    """Whether the decorator chose a name for its wrapper."""
    if inspect.isfunction(fn):
        return fn.__name__ != fn.__code__.co_name
    return hasattr(fn, "__name__")
