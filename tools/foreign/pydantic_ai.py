"""A Pydantic AI `Tool` as a `Tool`."""

import dis
import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import exceptions
from pydantic_ai.messages import ToolReturn

from ..callables import layers, open_parameters
from ..context import HIDDEN, Context
from ..definition import Tool, refuse_tool
from ..errors import ArgumentError, BusinessError, FatalError, WorkflowError
from ..json_schema import Schema, strict_parser
from ..schema import argument_errors
from ..state.codec import storable

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_ASKS_FOR_APPROVAL = "it asks for approval as it runs. Pass it as tool(it, approval=True)"


@dataclass(frozen=True)
class RunContext:
    """The part of Pydantic AI's `RunContext` that has a true value in a phasegate run."""

    deps: Any
    run_id: str
    tool_name: str
    tool_call_id: str
    tool_call_approved: bool

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_lacks(name))


def _lacks(attribute: str) -> str:
    return (
        f"it reads RunContext.{attribute}, but here a RunContext has only "
        f"{', '.join(RunContext.__annotations__)}. Write it under phasegate's @tool, with a Context"
    )


def from_pydantic_ai(theirs: Any, options: dict[str, Any]) -> Tool:
    """Adapt a tool with its approval, time-out and validator, or refuse it and say why."""
    refuse_tool(theirs.function)
    own = {"name": theirs.name, "description": theirs.description or theirs.name}
    own |= {"approval": theirs.requires_approval}
    if timeout := getattr(theirs, "timeout", None):
        own["timeout"] = timeout
    options = own | options
    if why := next(_obstacles(theirs, options), None):
        raise WorkflowError(f"The Pydantic AI tool {theirs.name!r} cannot be used: {why}.")
    if theirs.max_retries is not None:
        warnings.warn(
            f"The max_retries of the Pydantic AI tool {theirs.name!r} has no effect here. "
            "To limit the model's tries, give the phase a Budget(steps=...).",
            stacklevel=4,
        )
    validator, schema = theirs.function_schema.validator, theirs.function_schema.json_schema
    if getattr(validator, "title", "") == "any":  # From `Tool.from_schema`: it checks nothing.
        schema, parse = strict_parser(theirs.name, schema)
    else:
        schema = {"properties": {}, **schema}
        parse = partial(_parse, validator, schema)
    call = _caller(theirs, approved=options["approval"] is True)
    return Tool(call, parameters=schema, parse=parse, context=HIDDEN, **options)


def _obstacles(theirs: Any, options: dict[str, Any]) -> Iterator[str]:
    """What the tool relies on that phasegate cannot give it, each with the mend."""
    if theirs.prepare:
        yield (
            "its prepare= would never run. Remove it, and put the tool only in the phases that "
            "may use it, or choose with tools=lambda deps: [...]"
        )
    if getattr(theirs, "ui_visibility", None) not in (None, "public"):
        yield "its ui_visibility= would not hide it from a run's events. Remove that option"
    if theirs.sequential and options.get("idempotent"):
        yield "it is sequential, but idempotent calls run in parallel. Remove one of the two"
    readers = [theirs.takes_ctx and theirs.function, getattr(theirs, "args_validator", None)]
    for name in (name for fn in readers if fn for name in _read_from_context(fn)):
        if name not in RunContext.__annotations__:
            yield _lacks(name)
        if name == "tool_call_approved" and options["approval"] is not True:
            yield _ASKS_FOR_APPROVAL


def _read_from_context(fn: Callable[..., Any]) -> Iterator[str]:
    """The attributes that a function's own code reads from its first parameter."""
    code, first = getattr(layers(fn)[-1], "__code__", None), open_parameters(fn)[0].name
    for load, read in pairwise(dis.get_instructions(code) if code else ()):
        loads_it = load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and load.argval == first
        if loads_it and read.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield read.argval


def _parse(validator: Any, schema: Schema, text: str) -> dict[str, Any]:
    with argument_errors(schema):
        parsed = validator.validate_json(text.strip() or "{}")
        # Pydantic gives an `Iterable` as an iterator, which the first reader would use up.
        values = {k: [*v] if isinstance(v, Iterator) else v for k, v in parsed.items()}
        # NaN would pass an `amount > limit` test.
        storable(_ANY.dump_python(values, exclude_unset=True, warnings=False), "an argument")
    return values


def _caller(theirs: Any, approved: bool) -> Callable[..., Any]:
    function, check = theirs.function_schema, getattr(theirs, "args_validator", None)

    def context(arguments: dict[str, Any]) -> RunContext:
        ctx = arguments.pop(HIDDEN, None) or Context(None)
        return RunContext(ctx.deps, ctx.run_id, theirs.name, ctx.idempotency_key, approved)

    async def awaited(**arguments: Any) -> Any:
        ctx = context(arguments)
        with _refusals():
            if check and inspect.isawaitable(checking := check(ctx, **arguments)):
                await checking
        return await _finished(function.call(arguments, ctx))

    def blocking(**arguments: Any) -> Any:
        ctx = context(arguments)
        with _refusals():
            value = theirs.function(*[ctx] * theirs.takes_ctx, **arguments)
        return _finished(value) if inspect.isawaitable(value) else _result(value)

    # `function.call` runs a blocking tool in a shared pool, which hung calls can fill.
    by_position = function.positional_fields or function.var_positional_field
    return awaited if function.is_async or check or by_position else blocking


async def _finished(call: Awaitable[Any]) -> Any:
    with _refusals():
        return _result(await call)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except exceptions.ModelRetry as error:
        raise ArgumentError(error.message) from error
    except exceptions.ApprovalRequired as error:
        raise FatalError(f"{_ASKS_FOR_APPROVAL}.") from error
    except getattr(exceptions, "ToolFailed", ()) as error:  # Older releases lack it.
        raise BusinessError(str(error)) from error


def _result(value: Any) -> Any:
    """What the model is shown. The metadata of a `ToolReturn` is not meant for it."""
    if not isinstance(value, ToolReturn):
        return value
    more = [value.content] if isinstance(value.content, str) else value.content
    return [value.return_value, *more] if more else value.return_value
