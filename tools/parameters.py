"""Which of a function's parameters takes the `Context`, and which the model fills."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_origin

from .callables import namespace, open_parameters, yields
from .context import context_parameter
from .errors import WorkflowError

# The annotations by which other libraries pass a tool what the model must not choose.
_LIBRARIES = {"pydantic_ai", "langchain", "langchain_core", "langgraph", "agents"}
_INJECTED = {
    "RunContext": "ctx.deps",
    "RunContextWrapper": "ctx.deps",
    "ToolRuntime": "ctx.state and ctx.deps",
    "RunnableConfig": "ctx.deps, ctx.owner and ctx.run_id",
    "InjectedState": "ctx.state",
    "InjectedStore": "ctx.deps",
    "InjectedToolCallId": "ctx.idempotency_key",
    "InjectedToolArg": "ctx.deps",
}
# These have no JSON form. A parameter with any of the others can be an ordinary argument.
_CONTEXTS = ("RunContext", "RunContextWrapper", "ToolRuntime")


def split_parameters(
    fn: Callable[..., Any], name: str
) -> tuple[str | None, list[inspect.Parameter]]:
    """The name of the parameter that takes the `Context`, if any, and the other parameters."""
    if not callable(fn) and type(fn).__name__.endswith(("Toolset", "Toolkit")):
        raise WorkflowError(f"A {type(fn).__name__} is not one tool. List the tools that it holds.")
    workflow = getattr(fn, "__self__", None) if name == "as_tool" else fn
    if hasattr(workflow, "as_tool") and not callable(workflow):
        raise WorkflowError(f"To make a tool of {workflow!r}, call its as_tool().")
    if not callable(fn):
        raise WorkflowError(f"{fn!r} is not a function, so it cannot be a tool.")
    if yields(fn):
        raise WorkflowError(f"Tool {name!r} yields, but a tool has one result. Return a list.")
    context = context_parameter(fn)
    for parameter, marker in injected(fn).items():
        if parameter == context:
            continue
        error = cannot_inject(name, parameter, marker)
        if marker in _CONTEXTS:
            raise error
        warnings.warn(f"{error} Until then, the model chooses {parameter!r}.", stacklevel=4)
    return context, [p for p in open_parameters(fn) if p.name != context]


def injected(fn: Callable[..., Any]) -> dict[str, str]:
    """The parameters that another library would fill, each with the name of its annotation."""
    scope = namespace(fn)
    found = {p.name: marker_in(p.annotation, scope) for p in open_parameters(fn)}
    return {parameter: marker for parameter, marker in found.items() if marker}


def marker_in(hint: Any, scope: dict[str, Any]) -> str | None:
    """The name of another library's context or injection marker in an annotation, if any."""
    return next((name for name in _foreign_names(hint, scope) if name in _INJECTED), None)


def _foreign_names(hint: Any, scope: dict[str, Any]) -> Iterator[str]:
    if isinstance(hint, str):
        try:
            hint = eval(hint, {}, scope)
        except Exception:  # It may be imported only for type checkers.
            yield from re.findall(r"\w+", hint)
    kind = get_origin(hint) or hint
    for base in (kind if isinstance(kind, type) else type(kind)).__mro__:
        if base.__module__.partition(".")[0] in _LIBRARIES:
            yield base.__name__
    for part in get_args(hint):
        if not isinstance(part, str):  # A string here is a value, as in Literal["a"].
            yield from _foreign_names(part, scope)


def cannot_inject(name: str, parameter: str, marker: str) -> WorkflowError:
    """The error for a parameter that only another library can fill."""
    other_way = " Or pass it as pydantic_ai.Tool(function)." if marker == "RunContext" else ""
    return WorkflowError(
        f"Tool {name!r} has the parameter {parameter!r}, whose {marker} comes from another "
        "library. Write it as a function under phasegate's @tool, with `ctx: Context[State]` from "
        f"phasegate.tools in that parameter's place, and read {_INJECTED[marker]}.{other_way}"
    )
