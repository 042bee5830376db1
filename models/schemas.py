"""JSON schemas in the plain form that every server shows to its model.

Ollama keeps little of a parameter beyond `type`, `enum`, `items`, `properties` and `anyOf`. It
reads the model's arguments by `type`, so an object behind a `$ref` arrives as a string.
"""

from typing import Any
from urllib.parse import unquote

from .openai.wire import Json

# Keywords that hold a schema or a list of them, and those that hold schemas by name.
NESTED = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}
NAMED = {"properties", "patternProperties"}
DEFINITIONS = ("$defs", "definitions")
SHAPES = {"items", "prefixItems", "properties", "enum"}  # What is lost inside an `anyOf`.
MOST_REFERENCES = 200  # Definitions that share definitions can grow exponentially when inlined.


def portable(schema: Json) -> Json:
    """The schema with references written out and unions flattened. The original is not changed.

    It accepts the same values, with two exceptions: `oneOf` becomes `anyOf`, and a list, object or
    enum that defaults to null must be left out instead of being given as null.
    """
    inliner = _Inliner(schema)
    try:
        plain: Json = inliner.rewrite(schema, ("#",))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return schema  # It is malformed or refers elsewhere, which is for the server to judge.
    if inliner.references_remain:
        plain |= {key: schema[key] for key in DEFINITIONS if key in schema}
    return plain


class _Inliner:
    """One walk over a schema, which replaces each reference by its target."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._left = MOST_REFERENCES
        self.references_remain = False

    def rewrite(self, node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [self.rewrite(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        plain: Json = {}
        for key, value in node.items():
            if key in NAMED:
                plain[key] = {name: self.rewrite(one, inside) for name, one in dict(value).items()}
            elif key in NESTED:
                plain[key] = self.rewrite(value, inside)
            elif key not in DEFINITIONS and key != "discriminator":  # Its mapping holds references.
                plain[key] = value
                self.references_remain |= "'$ref'" in repr(value)  # Under a rarer keyword.
        if "$ref" in plain:
            plain = _joined(self._target(plain.pop("$ref"), inside), plain)
        return _flattened(plain)

    def _target(self, reference: str, inside: tuple[str, ...]) -> Any:
        base, *path = str(reference).split("/")
        if base != "#":
            raise LookupError(reference)
        if reference in inside or not self._left:
            if path and path[0] not in DEFINITIONS:  # The rewriting may move what it points at.
                raise LookupError(reference)
            self.references_remain = True
            return {"$ref": reference}
        self._left -= 1
        target: Any = self._root
        for step in path:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
        plain = self.rewrite(target, (*inside, reference))
        return {key: value for key, value in dict(plain).items() if key != "title"}


def _joined(inner: Json, outer: Json) -> Json:
    """Merge two schemas that must both hold. The outer one's description and default win."""
    shared = (inner.keys() & outer.keys()) - {"title", "description", "default", "examples"}
    if any(inner[key] != outer[key] for key in shared):
        raise ValueError("the two schemas cannot be written as one")
    return inner | outer


def _flattened(node: Json) -> Json:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if len(node.get("allOf", ())) == 1:
        node = _joined(node.pop("allOf")[0], node)
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    branches = node.get("anyOf", ())
    if "type" in node or not all(isinstance(branch, dict) for branch in branches):
        return node
    if not any(SHAPES & branch.keys() for branch in branches):
        return node
    rest = {key: value for key, value in node.items() if key != "anyOf"}
    if rest.get("default", ...) is None:  # Some templates show a shape only under a single type.
        branches = [branch for branch in branches if branch.get("type") != "null"] or branches
        del rest["default"]
    union = _union(branches)
    return node if union is None else _joined(union, rest)


def _union(branches: list[Json]) -> Json | None:
    """One schema that accepts what any branch does, if there is such a schema.

    Otherwise the `anyOf` stays, with no `type` beside it: Moonshot refuses the two together.
    """
    if len(branches) == 1:
        return branches[0]
    types = [branch.get("type") for branch in branches]
    if not all(isinstance(kind, str) for kind in types):
        return None
    distinct = list(dict.fromkeys(types))
    union: Json = {"type": distinct if len(distinct) > 1 else distinct[0]}
    if any("enum" in branch for branch in branches):
        values = [[None] if b["type"] == "null" else b.get("enum", []) for b in branches]
        return union | {"enum": [v for some in values for v in some]} if all(values) else None
    # Keywords such as `items` bind only their own type, so branches of different types can merge.
    if len(distinct) < len(types) or {"integer", "number"} <= set(types):
        return None
    if any(branch.keys() & {"anyOf", "allOf", "not", "if"} for branch in branches):
        return None
    return {key: value for branch in branches for key, value in branch.items()} | union
