"""Calls that a model wrote as text, because its server did not parse them."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from ...models import Call, Message, ToolSpec

# The marks that chat templates put before a call.
MARK = re.compile(
    r"(?<!`)(?:<\|?(?:tool_calls?|function_calls?|python_tag|tool_call_start)\|?>|\[TOOL_CALLS\]"
    r"|\[TOOL_REQUEST\]|functools(?=\[)"
    r"|(?=<function=|<invoke name=|<.tool.calls?.(?:section.)?begin))"
)
_END = re.compile(
    r"</(?:tool_calls?|function_calls?)>|<\|(?:/tool_call|tool_call_end|eom_id)\|>"
    r"|\[END_TOOL_REQUEST\]"
)
_FENCE = re.compile(r"\A```\w*\s*(.*?)\s*```\Z", re.DOTALL)
# Llama's <function=NAME>{…}</function>, and Mistral's NAME[ARGS]{…}.
_NAMED = re.compile(r"(?:<function=([\w-]+)>|([\w-]+)\[ARGS\])(.*?)(?:</function>)?", re.DOTALL)
_NAME = re.compile(r"""["'](?:name|tool|function)\\*["']\s*:\s*\\*["']([\w.-]+)""")
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|input)\\*["']\s*:""")
_NAME_KEYS, _ARGUMENT_KEYS = (
    ("name", "tool", "function"),
    ("arguments", "parameters", "args", "input"),
)
_FAULTS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)

Calls = tuple[Call, ...]


def calls_in(text: str, tools: Sequence[ToolSpec]) -> tuple[str, Calls] | None:
    """The words before the calls, and the calls: none if they are unclear. None for plain text.

    A call is clear if it is the whole reply, or if it follows a template's mark.
    """
    if not text:
        return None
    names = {tool.name for tool in tools}
    words, *marked = MARK.split(text)
    pieces = [piece for part in marked or [words] for piece in _END.split(part) if piece.strip()]
    try:
        calls = tuple(call for piece in pieces for call in _read(piece.strip(), names))
    except _FAULTS:
        calls = ()
    if marked or calls:
        # The same call twice may be a stutter, or may be meant.
        clear = len(set(calls)) == len(calls)
        return "" if not marked or _mentions(words, names) else words.strip(), calls * clear
    return ("", ()) if _mentions(text, names) or _bare_arguments(text, tools) else None


def is_quoted(calls: Calls, messages: Sequence[Message]) -> bool:
    """Whether the model may only be repeating a call that it found in a user's or a tool's text."""
    names = {call.name for call in calls}
    for message in messages:
        # The author's prompt may show how to call. The state after it holds other people's text.
        text = (
            message.content.partition("\nState:\n")[2]
            if message.role == "system"
            else message.content
        )
        if message.role != "assistant" and _writes_call(text, names):
            return True
    return False


def _writes_call(text: str, names: set[str]) -> bool:
    either = "|".join(map(re.escape, names))
    other = rf"""<function=(?:{either})>|\b(?:{either})(?:\[ARGS\]|\(\s*(?:\w+\s*=|\)))"""
    return bool(names) and bool(names & {*_NAME.findall(text)} or re.search(other, text))


def _mentions(text: str, names: set[str]) -> bool:
    """Whether something in the text has the shape of a call."""
    if not (names and _NAME.search(text)):
        return _writes_call(text, names)
    return bool(_ARGUMENTS.search(text)) or _writes_call(text, names)


def _bare_arguments(text: str, tools: Sequence[ToolSpec]) -> bool:
    try:
        value = from_json(_FENCE.sub(r"\1", text.strip()))
    except ValueError:
        return False
    keys = value.keys() if isinstance(value, dict) else None
    return bool(keys) and any(keys <= t.parameters.get("properties", {}).keys() for t in tools)


def _read(piece: str, names: set[str]) -> list[Call]:
    """All of the piece as calls, or an error."""
    piece = _FENCE.sub(r"\1", piece)
    if named := _NAMED.fullmatch(piece):
        return [Call(named[1] or named[2], from_json(named[3], allow_inf_nan=False))]
    if re.match(r"\[?\s*\w+\(", piece):
        tree = ast.parse(piece, mode="eval").body
        return [_python(node, names) for node in getattr(tree, "elts", [tree])]
    calls = []
    while piece:
        value, end = json.JSONDecoder().raw_decode(piece)
        calls += _json(value, names)
        piece = piece[end:].lstrip(" \r\n\t,;")
    return calls


def _json(value: Any, names: set[str]) -> list[Call]:
    if isinstance(value, list):
        return [call for item in value for call in _json(item, names)]
    if not isinstance(value, dict):
        raise TypeError("not a call")
    rest = {key: item for key, item in value.items() if key not in ("type", "id")}
    for wrapper in ("function", "tool_call", "tool_calls"):
        if [*rest] == [wrapper] and not isinstance(rest[wrapper], str):
            return _json(rest[wrapper], names)
    name = next((rest.pop(key) for key in _NAME_KEYS if key in rest), None)
    # Data may have a name too, so a tool that is not on offer needs the usual "arguments".
    known = isinstance(name, str) and (name in names or "arguments" in rest)
    arguments = next((rest.pop(key) for key in _ARGUMENT_KEYS if key in rest), None)
    if rest or not known or not isinstance(arguments, dict | str | None):
        raise ValueError("not a call")
    return [Call(str(name), arguments or {})]


def _python(node: ast.expr, names: set[str]) -> Call:
    match node:
        case ast.Call(func=ast.Name(id=name), args=[], keywords=given) if name in names:
            return Call(name, {str(each.arg): ast.literal_eval(each.value) for each in given})
    raise ValueError("not a call")
