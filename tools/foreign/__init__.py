"""Other libraries' tools as tools of a phase."""

import sys
from typing import Any, Protocol

from ..definition import Tool


class ForeignTool(Protocol):
    """A LangChain or Pydantic AI tool, for type checkers."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str | None: ...


def adapt(theirs: object, options: dict[str, Any]) -> Tool | None:
    """Another library's tool as a `Tool` with these options. None if it is no such tool."""
    if _is_instance(theirs, "langchain_core.tools.base", "BaseTool"):
        from .langchain import from_langchain

        return from_langchain(theirs, options)
    if _is_instance(theirs, "pydantic_ai.tools", "Tool"):
        from .pydantic_ai import from_pydantic_ai

        return from_pydantic_ai(theirs, options)
    return None


def _is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` with no import: whoever has such a value has imported its library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
