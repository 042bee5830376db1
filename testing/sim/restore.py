"""Restores the user's fakes between runs. It does so in place, so references to them stay valid."""

import sys
from collections import deque
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

from ...models import ScriptedModel
from .tracing import INSTALLED


class RestorePoint:
    """The saved contents of some objects, and of all that they refer to.

    It covers containers, closures and the user's own classes. Libraries' objects are left alone.
    """

    def __init__(self, *roots: object) -> None:
        self._undo: list[partial[None]] = []
        seen: dict[int, object] = {}
        todo = list(roots)
        while todo:
            thing = todo.pop()
            if not isinstance(thing, str | int | float) and id(thing) not in seen:
                seen[id(thing)] = thing
                todo += self._save(thing)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _save(self, thing: Any) -> list[Any]:
        """Note how to restore one object, and return those that it holds."""
        if isinstance(thing, dict):
            self._undo.append(partial(_refill, thing, dict(thing)))
            return list(thing.values())
        if isinstance(thing, list | set | deque):
            self._undo.append(partial(_refill, thing, list(thing)))
            return list(thing)
        if isinstance(thing, CellType):
            return self._attributes(thing, ["cell_contents"])
        kinds: Any = type(thing).__mro__
        if isinstance(thing, SimpleNamespace | ScriptedModel) or _is_the_users(kinds[0]):
            slots = [
                n for k in kinds for n, v in vars(k).items() if type(v) is MemberDescriptorType
            ]
            return [getattr(thing, "__dict__", None), *self._attributes(thing, slots)]
        return _parts(thing)

    def _attributes(self, thing: object, names: list[str]) -> list[Any]:
        values = []
        for name in (name for name in names if name != "__dict__"):
            with suppress(AttributeError, ValueError):  # It is not set.
                values.append(getattr(thing, name))
                self._undo.append(partial(object.__setattr__, thing, name, values[-1]))
        return values


def _parts(thing: object) -> list[Any]:
    if isinstance(thing, FunctionType):
        return list(thing.__closure__ or ())
    if isinstance(thing, MethodType):
        return [thing.__self__]
    return list(thing) if isinstance(thing, tuple) else []


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


@cache
def _is_the_users(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    if package in (*sys.stdlib_module_names, "phasegate") or issubclass(kind, type | Enum):
        return False
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return not file.startswith(INSTALLED)
