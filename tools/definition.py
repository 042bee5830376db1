"""`@tool`: a function, the schema read from it, and the rules for running it."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, TypedDict, Unpack, overload

from .callables import is_async, name_of, open_parameters, yields
from .context import context_parameter
from .errors import WorkflowError
from .rules import takes
from .schema import read_signature
from .state.secrets import secret_names

_CALLBACKS = {"approval": ("state", "args"), "describe": ("state", "args"), "shorten": ("result",)}


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call, with its schema and its options. `@tool` makes one.

    Calling a `Tool` calls the plain function, which suits unit tests. The attributes that are not
    listed here are the options of `tool`.

    Attributes:
        fn: The function.
        parameters: The JSON schema of its arguments.
        parse: Turns arguments as JSON text into keywords for `fn`, or raises `ArgumentError`.
        context: The name of the parameter that takes the `Context`, if any.
    """

    fn: Callable[..., Any]
    name: str
    description: str
    parameters: dict[str, Any]
    parse: Callable[[str], dict[str, Any]]
    _: KW_ONLY
    context: str | None = None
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
        for option, given in _CALLBACKS.items():
            fn = getattr(self, option)
            called = callable(fn) or (fn and option == "describe")
            if called and (is_async(fn) or not takes(fn, len(given))):
                raise WorkflowError(
                    f"Tool {self.name!r}: make {option}= a function of ({', '.join(given)}) "
                    "that is not async."
                )

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The names of its secret arguments, at any depth."""
        return frozenset(secret_names(self.parameters))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


class Options(TypedDict, total=False):
    """The keywords of `tool`, for type checkers."""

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
    """Make a tool of a function, a bound method, a partial or a callable object, async or not.

    Args:
        name: By default the function's.
        description: By default the docstring, less its section on arguments.
        idempotent: Safe to repeat. Only such calls run in parallel, are retried, and run again
            after a crash. Any other call runs alone, and is never repeated without a person's
            word. The model may still make a second call of the same tool.
        timeout: Seconds for the call, retries included.
        retries: How often an idempotent call is tried again after a `TransientError`.
        approval: Whether a person must approve each call, or a rule `(state, args) -> bool`.
        describe: `(state, args) -> str`, what that person is shown, such as "a refund of $40".
        shorten: The length above which a result is cut for the model, or a function from the
            return value to the text that the model sees. The journal keeps the whole.
    """
    if fn is None:
        return partial(tool, **options)
    if not callable(fn):
        raise WorkflowError(f"{fn!r} is not a function, so it cannot be a tool.")
    name = options.pop("name", name_of(fn))
    if yields(fn):
        raise WorkflowError(f"Tool {name!r} yields, but a tool has one result. Return a list.")
    context = context_parameter(fn)
    parameters = [p for p in open_parameters(fn) if p.name != context]
    summary, schema, parse = read_signature(fn, name, parameters)
    if not takes(fn, 0, *(p.name for p in open_parameters(fn))):
        raise WorkflowError(
            f"Tool {name!r} is called with keywords. Remove any / from its parameters, "
            "and have its decorators accept **kwargs."
        )
    description = options.pop("description", summary or name.replace("_", " "))
    return Tool(fn, name, description, schema, parse, context=context, **options)
