"""A LangChain tool as a `Tool`. It still runs through LangChain, with its callbacks."""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core import tools as lc
from langchain_core.messages import ToolMessage
from langchain_core.tools.base import get_all_basemodel_annotations
from pydantic import BaseModel

from ..callables import open_parameters
from ..context import HIDDEN, Context
from ..definition import Tool, refuse_tool
from ..errors import ArgumentError, BusinessError
from ..files import decoded
from ..json_schema import Schema, strict_parser
from ..parameters import cannot_inject, injected, marker_in
from ..schema import argument_errors

_SUPPLIED = ("InjectedToolCallId", "RunnableConfig")


def from_langchain(theirs: Any, options: dict[str, Any]) -> Tool:
    """Adapt a `BaseTool`, or refuse one that needs what only LangGraph or its app can inject."""
    body = getattr(theirs, "func", None) or getattr(theirs, "coroutine", None) or theirs._run  # noqa: SLF001
    refuse_tool(body)
    model = theirs.args_schema if isinstance(theirs.args_schema, type) else None
    hints = get_all_basemodel_annotations(model) if model else {}
    hidden = {name: marker for name, hint in hints.items() if (marker := marker_in(hint, {}))}
    supplied = hidden | injected(body)
    # The tools of langchain-mcp-adapters take `runtime=None`, and work without one.
    optional = [p.name for p in open_parameters(body) if p.name == "runtime" and p.default is None]
    for parameter, marker in supplied.items():
        if marker not in _SUPPLIED and parameter not in optional:
            raise cannot_inject(theirs.name, parameter, marker)
    schema, parse_json = strict_parser(theirs.name, _schema(theirs, supplied))
    call_ids = {name: "id" for name, marker in hidden.items() if marker == "InjectedToolCallId"}

    def parse(text: str) -> dict[str, Any]:
        # LangChain validates again, so it gets the JSON values and not what validators made.
        arguments = parse_json(text)
        if model:
            _validate(model, schema, arguments | call_ids)
        return arguments

    own = {"name": theirs.name, "description": theirs.description or theirs.name}
    return Tool(_caller(theirs), parameters=schema, parse=parse, context=HIDDEN, **own | options)


def _schema(theirs: Any, supplied: Container[str]) -> Schema:
    """The schema of the arguments that the model chooses."""
    if isinstance(theirs, lc.Tool) and not theirs.args_schema:  # It takes one string.
        return {"properties": theirs.args, "required": [*theirs.args]}
    given = theirs.tool_call_schema
    if not isinstance(given, dict):
        given = given.model_json_schema() if issubclass(given, BaseModel) else given.schema()
    schema = {key: part for key, part in given.items() if key not in ("title", "description")}
    # LangChain leaves a RunnableConfig in the schema that it reads from a subclass's `_run`.
    if "properties" in schema:
        schema["properties"] = {k: v for k, v in schema["properties"].items() if k not in supplied}
    if "required" in schema:
        schema["required"] = [key for key in schema["required"] if key not in supplied]
    return schema


def _validate(model: Any, schema: Schema, arguments: dict[str, Any]) -> None:
    """Run the tool's own validators at the gate, so nobody approves a call that they refuse."""
    if issubclass(model, BaseModel):
        with argument_errors(schema):
            model.model_validate(arguments)
        return
    try:
        model.parse_obj(arguments)  # A model of pydantic 1.
    except ValueError as error:
        raise ArgumentError(str(error)) from None


def _caller(theirs: Any) -> Callable[..., Any]:
    def blocking(**arguments: Any) -> Any:
        with _refusals():
            return _result(theirs.invoke(*_request(theirs.name, arguments)))

    async def awaited(**arguments: Any) -> Any:
        with _refusals():
            return _result(await theirs.ainvoke(*_request(theirs.name, arguments)))

    # `ainvoke` would run a blocking tool in the loop's own pool, which hung calls can fill.
    if isinstance(theirs, lc.StructuredTool | lc.Tool):
        return awaited if theirs.coroutine else blocking
    return blocking if type(theirs)._arun is lc.BaseTool._arun else awaited  # noqa: SLF001


def _request(name: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """LangChain's tool call and config."""
    ctx = arguments.pop(HIDDEN, None) or Context(None)
    call = {"type": "tool_call", "name": name, "args": arguments, "id": ctx.idempotency_key}
    return call, {"configurable": {"thread_id": ctx.run_id, "context": ctx}}


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except lc.ToolException as error:
        raise BusinessError(str(error)) from error


def _result(message: Any) -> Any:
    """What the model is shown of a tool's message. An artifact is not meant for it."""
    if not isinstance(message, ToolMessage):
        raise TypeError(
            f"it returned a {type(message).__name__}, which only LangGraph can act on. "
            "Write it under phasegate's @tool, and change ctx.state"
        )
    if message.status == "error":  # The tool's `handle_tool_error` wrote this.
        raise BusinessError(message.text)
    content = message.content
    return content if isinstance(content, str) else [*map(_part, content)]


def _part(block: Any) -> Any:
    """A content block as text or as a file, where it is one."""
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"base64": str(data), "mime_type": str(kind)}:
            return decoded(data, kind)
        case {"source_type": "base64", "data": str(data), "mime_type": str(kind)}:
            return decoded(data, kind)
        case {"image_url": {"url": str(url)} | str(url)}:
            if inline := re.fullmatch(r"data:(.*?);base64,(.*)", url, re.DOTALL):
                return decoded(inline[2], inline[1])
    return block
