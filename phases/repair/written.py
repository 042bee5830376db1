"""Calls that a model wrote as text, because its server did not parse them."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from pydantic_core import from_json

from ...models import Call, Message, ToolSpec
from ..long_results import READ_RESULT
from .marks import CALL, CALL_END, CODE, first

_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_OTHER_KEYS = ("type", "id", "tool_call_id")
# Llama's <function=NAME>{…}</function>, and Mistral's NAME[CALL_ID]ID[ARGS]{…}.
_NAMED = re.compile(r"<function=([\w-]++)>|([\w-]++)(?:\[CALL_ID\]\w*+)?\[ARGS\]")
_NAME = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})\\*+["']\s*+:\s*+\\*+["']([\w.-]++)""")
_ANY_CALL = re.compile(rf"""{_NAME.pattern}["']\s*+,\s*+["']arguments["']\s*+:\s*+\{{""")
_GAP = re.compile(r"[\s,;]*")
_FAULTS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)

Calls = tuple[Call, ...]


def calls_in(text: str, tools: Sequence[ToolSpec]) -> tuple[str, Calls] | None:
    """The words before the calls, and the calls: none if they are unclear. None for plain text.

    A call is clear if it is the whole reply, or if it follows a template's mark.
    """
    if not text:
        return None
    names, mark = {tool.name for tool in tools}, first(CALL, text)
    words = text[: mark.start()] if mark else ""
    pieces = re.split(f"{CALL}|{CALL_END}", text[mark.start() :]) if mark else [text]
    try:
        calls = tuple(call for piece in pieces for call in _read(_unfenced(piece), names))
    except _FAULTS:
        calls = ()
    if mark or calls:
        # The same call twice may be a stutter, or may be meant.
        clear = len(set(calls)) == len(calls)
        return "" if _mentions(words, names) else words.strip(), calls * clear
    unclear = _mentions(text, names) or _bare_arguments(text, tools) or _bare_name(text, names)
    return ("", ()) if unclear else None


def is_quoted(calls: Calls, messages: Sequence[Message]) -> bool:
    """Whether the model may only be repeating a call that it found in a user's or a tool's text."""
    names = {call.name for call in calls} - {READ_RESULT}  # A shortened result spells that one out.
    for message in (message for message in messages if message.role != "assistant"):
        text = message.content
        if message.role == "system":  # The prompt may show how to call. The state is not ours.
            text = text.partition("\nState:\n")[2]
        if _names_one(text, names) or re.search(_python_call(names), text):
            return True
    return False


def _mentions(text: str, names: set[str]) -> bool:
    """Whether something in the text has the shape of a call. Other JSON and code are an answer."""
    lone_call = re.compile(rf"`++(?:\w++\n)?\s*+\[?{_python_call(names)}(?<==)")
    prose = re.sub(CODE, lambda code: code[0] if lone_call.match(code[0]) else "", text)
    found = _ANY_CALL.search(prose) or re.search(_python_call(names), prose)
    return bool(found) or _names_one(text, names)


def _names_one(text: str, names: set[str]) -> bool:
    """Whether a tool's name stands where JSON or a template has the name of a call."""
    either = _either(names)
    marked = rf"""(?:(?:function|invoke)(?: name)?=["']?|>>>|\bto=){either}(?![\w-])"""
    marked += rf"|\b{either}\[(?:ARGS|CALL_ID)\]"
    return bool(names.intersection(_NAME.findall(text)) or re.search(marked, text))


def _python_call(names: set[str]) -> str:
    return rf"(?<![\w.]){_either(names)}\(\s*+(?:\w++\s*+=|\))"


def _either(names: Collection[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(names))) or '(?!)'})"


def _bare_arguments(text: str, tools: Sequence[ToolSpec]) -> bool:
    try:
        value = from_json(_unfenced(text))
    except ValueError:
        return False
    keys = value.keys() if isinstance(value, dict) else None
    return bool(keys) and any(keys <= t.parameters.get("properties", {}).keys() for t in tools)


def _bare_name(text: str, names: set[str]) -> bool:
    """A name such as "search" is also a word, and may be an answer. "go_to_pay" is not."""
    return "_" in text and text.strip(" \n`\"'.") in names


def _unfenced(text: str) -> str:
    text = text.strip()
    opening = text.endswith("```") and re.match(r"```(?:\w++(?![(\[]))?", text)
    return text[opening.end() : -3].strip() if opening else text


def _read(piece: str, names: set[str]) -> list[Call]:
    """All of the piece as calls, or an error."""
    if named := _NAMED.match(piece):
        arguments = piece[named.end() :].removesuffix("</function>")
        return [Call(named[1] or named[2], from_json(arguments, allow_inf_nan=False))]
    if re.match(rf"\[?\s*+{_either(names)}\(", piece):
        tree = ast.parse(piece, mode="eval").body
        return [_python(node, names) for node in getattr(tree, "elts", [tree])]
    calls, end, decoder = [], 0, json.JSONDecoder()
    while (gap := _GAP.match(piece, end)) and gap.end() < len(piece):
        value, end = decoder.raw_decode(piece, gap.end())
        calls += _json(value, names)
    return calls


def _json(value: Any, names: set[str]) -> list[Call]:
    if isinstance(value, list):
        return [call for item in value for call in _json(item, names)]
    if not isinstance(value, dict):
        raise TypeError("not a call")
    rest = {key: item for key, item in value.items() if key not in _OTHER_KEYS}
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
