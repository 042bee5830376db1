"""A ready JSON schema as a parser of arguments.

jsonschema is slow to import, so that waits until a tool needs it.
"""

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from pydantic_core import from_json

from .callables import layers
from .errors import ArgumentError, WorkflowError
from .schema import argument_errors
from .state.codec import storable
from .text import as_text, cut

Parse = Callable[[str], dict[str, Any]]
Schema = dict[str, Any]
# With one of these keywords, a schema may allow arguments that its `properties` do not list.
_OPENERS = {
    *("additionalProperties", "patternProperties", "unevaluatedProperties"),
    *("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependencies"),
}


def read_schema(
    fn: Callable[..., Any], name: str, given: Mapping[str, Any], parameters: list[inspect.Parameter]
) -> tuple[Schema, Parse]:
    """The schema and the parser of a tool. The parser passes only what `fn` can be called with."""
    schema, parse = strict_parser(name, given)
    listed = {*schema["properties"], *schema.get("required", ())}
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    needed = [p.name for p in named.values() if p.default is p.empty]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    # Such as the Context, `self`, and what a partial fixes. **kwargs must not reach them.
    reserved = _every_name(fn) - named.keys()

    def accepts(key: str) -> bool:
        return key in named or (takes_any and key not in reserved)

    if any(p.kind is p.POSITIONAL_ONLY for p in parameters):
        raise WorkflowError(f"Tool {name!r} is called with keywords. Remove its /.")
    if strays := sorted(key for key in listed if not accepts(key)):
        raise WorkflowError(
            f"The schema of tool {name!r} has {strays[0]!r}, but its function cannot take an "
            "argument of that name. Give it such a parameter, or **kwargs."
        )
    if _is_closed(given) and (absent := [key for key in needed if key not in listed]):
        raise WorkflowError(
            f"The function of tool {name!r} needs {absent[0]!r}, which its schema does not have. "
            "Add it to the schema, give it a default, or annotate it as Context."
        )

    def fitted(text: str) -> dict[str, Any]:
        arguments = parse(text)
        _refuse_unknown(arguments, [*filter(accepts, [*schema["properties"], *arguments])])
        if missing := [key for key in needed if key not in arguments]:
            raise ArgumentError(_missing(missing[0], schema))
        return arguments

    return schema, fitted


def _every_name(fn: Callable[..., Any]) -> set[str]:
    """The keywords that mean something to `fn` or to what it wraps."""
    names: set[str] = set()
    for layer in layers(fn):
        if isinstance(layer, partial):
            names |= layer.keywords.keys()
        elif inspect.isfunction(layer):
            own = inspect.signature(layer, follow_wrapped=False).parameters.values()
            names |= {p.name for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return names


def strict_parser(name: str, given: Mapping[str, Any]) -> tuple[Schema, Parse]:
    """A checked copy of a schema, and a parser that also refuses arguments that it does not list.

    JSON Schema allows those by default, but a function would fail on them or, worse, obey them.
    """
    if not isinstance(given, Mapping) or given.get("type", "object") != "object":
        raise _bad(name, 'it must be a dict such as {"type": "object", "properties": {...}}')
    if "properties" not in given and given.keys() & {"parameters", "input_schema", "inputSchema"}:
        raise _bad(name, "it describes a whole tool. Pass only the schema of the arguments")
    try:
        text = json.dumps({"type": "object", "properties": {}, **given}, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise _bad(name, f"it is not JSON: {error}") from None
    schema = json.loads(text)
    parse, closed = parser(name, schema), _is_closed(given)
    if reference := next(_broken_references(schema), None):
        raise _bad(name, f"the $ref {reference!r} is not inside it, and none is ever fetched")

    def strictly(text: str) -> dict[str, Any]:
        arguments = parse(text)
        if closed:
            _refuse_unknown(arguments, [*schema["properties"], *schema.get("required", ())])
        return arguments

    return schema, strictly


def _is_closed(schema: Mapping[str, Any]) -> bool:
    openers = (schema.get(keyword, False) is not False for keyword in _OPENERS)
    return "properties" in schema and not any(openers)


def _refuse_unknown(arguments: dict[str, Any], known: Collection[str]) -> None:
    if unknown := [key for key in arguments if key not in known]:
        there = [*dict.fromkeys(known)]
        raise ArgumentError(f"{cut(unknown[0], 80)}: no such argument; there are {there}.")


def parser(name: str, schema: Schema) -> Parse:
    """A parser that allows exactly what the schema allows."""
    return partial(_parse, _validator(name, json.dumps(schema)))


@lru_cache(maxsize=512)  # Checking a schema is slow, and tools from the deps are made often.
def _validator(name: str, text: str) -> Any:
    from jsonschema import SchemaError, validators  # type: ignore[import-untyped]
    from referencing import Registry

    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        raise _bad(name, "$schema must be a string")
    dialect = validators.validator_for(schema, default=validators.Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise _bad(name, f"at {error.json_path}, {cut(error.message, 200)}") from None
    return dialect(schema, registry=Registry())  # Empty, so no $ref is fetched.


def _broken_references(schema: Schema) -> Iterator[str]:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    root = specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(schema)
    parts = [(root, Registry[Any]().resolver_with_root(root))]
    for part, resolver in parts:
        parts += [(sub, resolver.in_subresource(sub)) for sub in part.subresources()]
        if isinstance(part.contents, dict) and (reference := part.contents.get("$ref")):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                yield reference


def _bad(name: str, why: str) -> WorkflowError:
    return WorkflowError(f"Tool {name!r} has a bad schema: {why}.")


def _parse(validator: Any, text: str) -> dict[str, Any]:
    try:
        arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ArgumentError(f"The arguments must be one JSON object; got {cut(text, 200)}.")
    with argument_errors(validator.schema):
        storable(arguments, "an argument")  # 1e999 is read as infinity.
    if faults := list(islice(validator.iter_errors(arguments), 5)):
        raise ArgumentError(" ".join(dict.fromkeys(map(_explain, faults))))
    whole: dict[str, Any] = _with_integers(arguments, validator.schema)
    return whole


def _with_integers(value: Any, schema: Any) -> Any:
    """JSON Schema takes 2.0 for an integer, but Python code that counts with it would fail."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        return {k: _with_integers(v, schema.get("properties", {}).get(k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_integers(item, schema.get("items")) for item in value]
    return int(value) if isinstance(value, float) and schema.get("type") == "integer" else value


def _explain(fault: Any) -> str:
    """A validation error in words for the model: the argument, its form and what was passed."""
    where = ".".join(map(str, fault.absolute_path))
    if fault.validator == "required":
        absent = (key for key in fault.validator_value if key not in fault.instance)
        return " ".join(f"{where}.{_missing(key, fault.schema)}".lstrip(".") for key in absent)
    forms = f"; expected {cut(as_text(fault.schema), 300)}" if fault.context else ""
    return f"{where}: {cut(fault.message, 200)}{forms}.".removeprefix(": ")


def _missing(key: str, schema: Schema) -> str:
    form = schema.get("properties", {}).get(key)
    return f"{key}: missing; expected {cut(as_text(form), 300)}." if form else f"{key}: missing."
