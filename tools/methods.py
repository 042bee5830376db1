"""`@tool` on a method: each instance has its own tool."""

import inspect
from dataclasses import replace
from types import MethodType
from typing import Any
from weakref import WeakValueDictionary

from .definition import Tool
from .errors import WorkflowError


def is_method(fn: Any) -> bool:
    """Whether `fn` was defined in a class, and still lacks its `self` or `cls`."""
    if isinstance(fn, classmethod):
        return True
    scope = getattr(fn, "__qualname__", "").rpartition(".")[0]
    if not scope or scope.endswith("<locals>") or inspect.isclass(fn) or not callable(fn):
        return False
    first = next(iter(inspect.signature(fn).parameters.values()), None)
    return first is not None and (
        first.name == "self" or (first.name == "cls" and first.annotation is first.empty)
    )


class _UnboundError(WorkflowError, AttributeError):
    """A method was used as a tool with no instance. `hasattr` may ask, so it is both errors."""


# It is a staticmethod only so that a pydantic model does not mistake it for a field.
class ToolMethod(staticmethod):  # type: ignore[type-arg]
    """What `@tool` leaves in a class. Read from an instance, it gives a `Tool` bound to that."""

    def __init__(self, method: Any, template: Tool) -> None:
        super().__init__(getattr(method, "__func__", method))
        self.template = template
        self._of_class = isinstance(method, classmethod)
        # A tool keeps its instance alive, so an id here is never that of a later object.
        self._bound: WeakValueDictionary[int, Tool] = WeakValueDictionary()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        target = (owner or type(instance)) if self._of_class else instance
        return self if target is None else self.bound_to(target)

    def bound_to(self, target: object) -> Tool:
        """The tool of an instance or a class. It is the same object for as long as it is in use."""
        return self._bound.get(id(target)) or self._bound.setdefault(
            id(target), replace(self.template, fn=MethodType(self.__func__, target))
        )

    @property
    def name(self) -> str:
        """Refuses a phase that was given a plain method of a class, and made this of it."""
        raise self.unbound()

    def unbound(self) -> WorkflowError:
        """The error for using it as a tool with no instance."""
        method = self.__func__.__name__
        return _UnboundError(
            f"Tool {self.template.name!r} is a method, so it needs an instance. Write "
            f"tools=[service.{method}], or tools=lambda deps: [deps.service.{method}]."
        )
