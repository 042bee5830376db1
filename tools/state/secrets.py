"""Which fields and arguments are secret, as their JSON schema says."""

from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema


class MarkSecrets(GenerateJsonSchema):
    """Marks `Secret[...]` as `writeOnly` in a schema, as pydantic does only for `SecretStr`."""

    def generate_inner(self, schema: Any) -> Any:
        result = super().generate_inner(schema)
        kind = schema.get("python_schema", {}).get("function", {}).get("function")
        is_secret = getattr(kind, "__qualname__", "").startswith("Secret.")
        return {**result, "writeOnly": True} if is_secret else result


def secret_names(schema: Any) -> Iterator[str]:
    """The properties, at any depth, that a JSON schema marks `writeOnly`."""
    if isinstance(schema, dict):
        fields = schema.get("properties", {})
        yield from (name for name, part in fields.items() if _is_secret(part))
        for part in (*fields.values(), *schema.get("$defs", {}).values(), *_parts(schema)):
            yield from secret_names(part)


def _is_secret(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    return bool(schema.get("writeOnly")) or any(map(_is_secret, _parts(schema)))


def _parts(schema: dict[str, Any]) -> list[Any]:
    """The schemas of a value's alternatives and of its items."""
    listed = [
        part for key in ("anyOf", "oneOf", "allOf", "prefixItems") for part in schema.get(key, ())
    ]
    return [*listed, schema.get("items"), schema.get("additionalProperties")]
