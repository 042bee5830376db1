"""`@tool`: a function, the schema read from it, and the rules for running it."""

import inspect
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, TypedDict, Unpack, overload

from .context import is_context
from .errors import WorkflowError
from .schema import read_signature
from .state.secrets import secret_names


@dataclass(frozen=True, eq=False)
class Tool:
    """Made by `@tool`. Calling it calls the plain function, which suits unit tests."""

    fn: Callable[..., Any]
    name: str
    description: str
    parameters: dict[str, Any]  # A JSON schema.
    parse: Callable[[str], dict[str, Any]]  # From JSON to keywords, or `ArgumentError`.
    _: KW_ONLY
    context: str | None = None  # The keyword that takes the `Context`.
    idempotent: bool = False
    timeout: float = 30.0
    retries: int = 2
    approval: bool | Callable[[Any, dict[str, Any]], object] = False
    describe: Callable[[Any, dict[str, Any]], str] | None = None
    shorten: int | Callable[[Any], str] = 4000

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise WorkflowError(
                f"Models cannot call a tool named {self.name!r}. "
                "Pass name= with 1 to 64 ASCII letters, digits, '_' or '-'."
            )
        if not self.timeout > 0 or self.retries < 0:
            raise WorkflowError(f"Tool {self.name!r} needs timeout > 0 and retries >= 0.")

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The names of its secret arguments, at any depth."""
        return frozenset(secret_names(self.parameters))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


class Options(TypedDict, total=False):
    name: str
    description: str
    idempotent: bool
    timeout: float
    retries: int
    approval: bool | Callable[[Any, dict[str, Any]], object]
    describe: Callable[[Any, dict[str, Any]], str]
    shorten: int | Callable[[Any], str]


@overload
def tool(fn: Callable[..., Any], /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a function, async or not.

    Args:
        name: By default the function's.
        description: By default the docstring, less its section on arguments.
        idempotent: Safe to repeat. Only such calls run in parallel, are retried, and run again
            after a crash. Any other call runs alone and at most once.
        timeout: Seconds for the call, retries included.
        retries: How often an idempotent call is tried again after a `TransientError`.
        approval: Whether a person must approve each call, or a rule `(state, args) -> bool`.
        describe: `(state, args) -> str`, what that person is shown.
        shorten: The length above which a result is cut for the model, or a function from the
            return value to the text that the model sees. The journal keeps the whole.
    """
    if fn is None:
        return partial(tool, **options)
    if not callable(fn):
        raise WorkflowError(f"{fn!r} is not a function, so it cannot be a tool.")
    name = options.pop("name", getattr(fn, "__name__", ""))
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise WorkflowError(f"Tool {name!r} yields, so it would never run. Return its result.")
    parameters = list(inspect.signature(fn).parameters.values())
    context = next((p.name for p in parameters if is_context(p)), None)
    summary, schema, parse = read_signature(fn, name, [p for p in parameters if p.name != context])
    description = options.pop("description", summary or name.replace("_", " "))
    return Tool(fn, name, description, schema, parse, context=context, **options)
