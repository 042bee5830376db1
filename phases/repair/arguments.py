"""Arguments that are right, but `null` or encoded once too often."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ...models import Call

Schema = dict[str, Any]
_TYPES = {dict: "object", list: "array", type(None): "null"}


def mend_arguments(call: Call, schema: Schema | None) -> Call:
    """The same call if it needs no repair, or if none is certain."""
    if schema is None:
        return call
    # A schema from an MCP server may have any shape.
    with suppress(ValueError, RecursionError, TypeError, AttributeError):
        given = from_json(call.arguments, allow_inf_nan=False)
        whole = given
        while isinstance(whole, str):
            whole = from_json(whole.strip() or "{}", allow_inf_nan=False)
        whole = _mend({} if whole is None else whole, schema, schema)
        if isinstance(whole, dict) and whole != given:
            return Call(call.name, json.dumps(whole, ensure_ascii=False), call.id)
    return call


def _mend(value: Any, schema: Any, root: Schema) -> Any:
    if not isinstance(value, str | dict | list):
        return value
    choices = [*_choices(schema, root)]
    if isinstance(value, str) and not _allowing("string", choices):
        with suppress(ValueError):
            decoded = from_json(value, allow_inf_nan=False)
            value = decoded if _allowing(_TYPES.get(type(decoded), ""), choices) else value
    fitting = _allowing(_TYPES.get(type(value), ""), choices)
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        return [_mend(item, fitting[0].get("items"), root) for item in value]
    return _mend_fields(value, fitting[0], root) if isinstance(value, dict) else value


def _mend_fields(value: dict[str, Any], schema: Schema, root: Schema) -> dict[str, Any]:
    fields, required = schema.get("properties", {}), schema.get("required", ())
    return {
        name: _mend(item, fields.get(name, schema.get("additionalProperties")), root)
        for name, item in value.items()
        # An optional field that cannot be null was meant to be left out.
        if item is not None
        or name in required
        or _allowing("null", [*_choices(fields.get(name), root)])
    }


def _choices(schema: Any, root: Schema) -> Iterator[Schema]:
    """The alternatives that a schema allows, with references followed."""
    if not isinstance(schema, dict):
        yield {}
    elif "$ref" in schema:
        yield from _choices(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from _choices(option, root)
    else:
        yield schema


def _allowing(kind: str, choices: list[Schema]) -> list[Schema]:
    """A schema that names no type allows any. `type` is one name or a list of them."""
    return [choice for choice in choices if kind and kind in choice.get("type", kind)]
