"""The fields of a form, from a JSON schema and the present values."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...fsm.masking import STARS, Mask

Schema = Mapping[str, Any]
Kind = Literal["boolean", "number", "text", "choice", "json"]
# A Decimal takes a number or a text, and only as a text does it keep every digit.
_KINDS: dict[frozenset[str], Kind] = {
    frozenset({"boolean"}): "boolean",
    frozenset({"integer"}): "number",
    frozenset({"number"}): "number",
    frozenset({"integer", "number"}): "number",
    frozenset({"string"}): "text",
    frozenset({"string", "number"}): "text",
}


class FormField(BaseModel):
    """One field. Its values are JSON in a text, since a browser would round a large number."""

    name: str
    kind: Kind
    description: str = ""
    value: str = Field(description="With secrets masked. Empty if it has none.")
    hidden: bool = Field(default=False, description="Its value has a secret: do not send it back.")
    nullable: bool = False
    choices: list[str] = []


def fields(schema: Schema, values: Mapping[str, Any], mask: Mask) -> list[FormField]:
    """A field for each of an object's properties, and for each value that has none."""
    properties, masked = schema.get("properties", {}), mask.data(dict(values))
    made = []
    for name in {**properties, **values}:
        if mask.key(name) != name:
            continue
        field = _field(name, properties.get(name, {}), schema)
        if name in values:
            field.value = _json(masked[name])
            field.hidden = masked[name] != values[name] or STARS in field.value
        made.append(field)
    return made


def _field(name: str, schema: Schema, root: Schema) -> FormField:
    variants = _variants(schema, root)
    real = [each for each in variants if each.get("type") != "null"]
    nullable, kind = len(real) < len(variants), _KINDS.get(frozenset(_types(real)), "json")
    choices: list[Any] = []
    if real and all("enum" in each or "const" in each for each in real):
        choices = [value for each in real for value in each.get("enum", [each.get("const")])]
    elif kind == "boolean" and nullable:
        choices = [True, False]
    return FormField(
        name=name,
        kind="choice" if choices else kind,
        description=schema.get("description", "") if isinstance(schema, Mapping) else "",
        value="",
        nullable=nullable,
        choices=[*map(_json, choices + [None] * nullable)] if choices else [],
    )


def _variants(schema: Schema | bool, root: Schema, depth: int = 0) -> list[Schema]:
    """The alternatives that a schema allows, each with one type or none."""
    if not isinstance(schema, Mapping) or depth > 8:  # A schema may refer to itself.
        return [{}]
    if "$ref" in schema:
        inner = [root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})]
    elif isinstance(types := schema.get("type"), list):
        inner = [{**schema, "type": each} for each in types]
    elif not (inner := schema.get("anyOf") or schema.get("oneOf") or []):
        return [schema]
    return [variant for each in inner for variant in _variants(each, root, depth + 1)]


def _types(variants: list[Schema]) -> list[str]:
    return [each.get("type", "any") for each in variants]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
