"""`@tool`: makes a `Tool` of a function, a method or another library's tool."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any, Unpack, overload

from .callables import name_of
from .definition import Options, Tool
from .errors import WorkflowError
from .foreign import ForeignTool, adapt
from .methods import ToolMethod, is_method
from .parameters import split_parameters
from .rules import takes
from .schema import read_signature
from .wrappers import inherited_options


@overload
def tool(fn: Callable[..., Any] | ForeignTool, /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Any = None, /, **options: Any) -> Any:
    """Make a tool of a function, a method, a partial or a callable object, async or not.

    It also takes a LangChain or Pydantic AI tool, or a `Tool`, of which it makes a changed copy.

    Args:
        name: By default the function's.
        description: By default the docstring, less its section on arguments.
        idempotent: Safe to repeat. Only such calls run in parallel, are retried, and run again
            after a crash. Any other call runs alone, and is never repeated without a person's
            word. The model may still make a second call of the same tool.
        timeout: Seconds for the call, retries included.
        retries: How often an idempotent call is tried again after a `TransientError`.
        approval: Whether a person must approve each call, or a rule `(state, args) -> bool`.
        approver: Who that is: an "operator", the run's "owner", or `("owner", "operator")` for
            one after the other.
        describe: `(state, args) -> str`, what that person is shown, such as "a refund of $40".
        shorten: The length above which a result is cut for the model, or a function from the
            return value to the text that the model sees. The journal keeps the whole.
        transient: The exception classes that count as `TransientError` when it raises them.
        look_up: `(ctx, args)`, async or not, which asks the outside system what became of a call
            whose outcome is unknown. If it happened, change `ctx.state` as the tool would have,
            and return its result. Return False if it did not, and None if there is no telling.
    """
    if fn is None:
        return partial(tool, **options)
    if inspect.ismethod(fn) and isinstance(fn.__func__, ToolMethod):
        fn = fn.__func__.bound_to(fn.__self__)  # What @classmethod gives from Python 3.13 on.
    if isinstance(fn, ToolMethod):
        raise fn.unbound()
    if isinstance(fn, Tool):
        return replace(fn, **options)
    if adapted := adapt(fn, options):
        return adapted
    if is_method(fn):
        # No instance exists yet, so the schema is read with a placeholder for `self`.
        template = _from_function(MethodType(getattr(fn, "__func__", fn), object()), options)
        return ToolMethod(fn, template)
    return _from_function(fn, options)


def _from_function(fn: Callable[..., Any], options: dict[str, Any]) -> Tool:
    options = inherited_options(fn, options) | options
    name = options.pop("name", name_of(fn))
    context, parameters = split_parameters(fn, name)
    summary, schema, parse = read_signature(fn, name, parameters)
    if not takes(fn, 0, *(p.name for p in parameters), *filter(None, [context])):
        raise WorkflowError(
            f"Tool {name!r} is called with keywords. Remove any / from its parameters, "
            "and have its decorators accept **kwargs."
        )
    description = options.pop("description", summary or name.replace("_", " "))
    return Tool(fn, name, description, schema, parse, context=context, **options)
