"""A function's signature and docstring, as a JSON schema and a parser of arguments."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    PydanticUserError,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from .callables import docstring, namespace
from .errors import ArgumentError, WorkflowError
from .state.codec import StateError, storable
from .state.secrets import MarkSecrets
from .text import as_json, as_text, cut


class _NoTitles(MarkSecrets):
    """Leaves titles out of a schema: they repeat the names, and cost tokens on every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


_PLAIN = {str, int, bool, type(None)}  # Parsed values of these types can always be stored.


def read_signature(
    fn: Callable[..., Any], name: str, parameters: list[inspect.Parameter]
) -> tuple[str, dict[str, Any], Callable[[str], dict[str, Any]]]:
    """The description, the schema and the parser of a tool."""
    doc = docstring_parser.parse(docstring(fn))
    notes = {note.arg_name: note.description or None for note in doc.params}
    # A field cannot have a name that pydantic reserves, such as `json` or `_id`.
    keys = {p.name: f"field_{p.name}" if _reserved(p.name) else p.name for p in parameters}
    try:
        scope = namespace(fn)
        fields = {keys[p.name]: _field(name, p, scope, notes.get(p.name)) for p in parameters}
        model = create_model(name, __config__={"extra": "forbid"}, **fields)
        schema = model.model_json_schema(schema_generator=_NoTitles)
    except (NameError, PydanticUserError) as error:
        raise WorkflowError(
            f"Tool {name!r} has no usable schema: {str(error).split('. ')[0].splitlines()[0]}. "
            "Annotate its parameters with types that JSON can carry, and pass other objects "
            "through ctx.deps. Define types and aliases at module level."
        ) from error
    del schema["title"]
    return (doc.description or "").strip(), schema, partial(_parse, model, schema, keys)


def _reserved(name: str) -> bool:
    return name.startswith(("_", "model_")) or name == "Config" or hasattr(BaseModel, name)


def _field(tool: str, p: inspect.Parameter, scope: dict[str, Any], note: str | None) -> Any:
    """A parameter as a pydantic field, which accepts both its aliases and its own name."""
    if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) or p.annotation is p.empty:
        raise WorkflowError(
            f"Tool {tool!r} has no usable schema because of its parameter '{p}'. Give each "
            f"parameter a name and a type, as in `{p.name}: str`, with no *, ** or /."
        )
    annotated = SimpleNamespace(__annotations__={p.name: p.annotation})
    hint: Any = get_type_hints(annotated, scope, include_extras=True)[p.name]
    if p.default is not p.empty:
        hint = Annotated[hint, p.default if isinstance(p.default, FieldInfo) else Field(p.default)]
    info = FieldInfo.from_annotation(hint)
    alias = info.validation_alias or p.name
    names = AliasChoices(*getattr(alias, "choices", [alias]), p.name)
    about = Field(description=note) if note and info.description is None else Field()
    return Annotated[hint, Field(validation_alias=names), about]


def _parse(
    model: type[BaseModel], schema: dict[str, Any], keys: dict[str, str], text: str
) -> dict[str, Any]:
    """Validate arguments given as JSON text, and return them as the function's keywords."""
    with argument_errors(schema):
        parsed = model.model_validate_json(text.strip() or "{}")
        if not _PLAIN.issuperset(map(type, vars(parsed).values())):
            # Pydantic gives an `Iterable` as an iterator, which the first reader would use up.
            vars(parsed).update({k: [*v] for k, v in parsed if isinstance(v, Iterator)})
            given = parsed.model_dump(exclude_unset=True, warnings=False)
            storable(given, "an argument")  # NaN would pass an `amount > limit` test.
    return {name: getattr(parsed, key) for name, key in keys.items()}


@contextmanager
def argument_errors(schema: dict[str, Any]) -> Iterator[None]:
    """Turn a failed validation into an `ArgumentError` that tells the model what to mend."""
    try:
        yield
    except StateError as error:
        raise ArgumentError(str(error)) from None
    except ValidationError as error:
        raise ArgumentError(" ".join(_explain(e, schema) for e in error.errors()[:5])) from None


def _explain(error: ErrorDetails, schema: dict[str, Any]) -> str:
    """A validation error in words for the model: the argument, its form and what was passed."""
    fields, received = schema["properties"], cut(as_json(error["input"]), 200)
    where = ".".join(map(str, error["loc"]))
    if not where and error["type"] in ("value_error", "assertion_error"):
        return f"{error['msg'].rstrip('.')}."  # From a validator of the arguments as a whole.
    if not where:
        return f"The arguments must be one JSON object, with keys from {[*fields]}; got {received}."
    if error["loc"][0] not in fields:
        return f"{where}: no such argument; there are {[*fields]}."
    if error["type"] == "missing":
        return f"{where}: missing; expected {as_text(fields[error['loc'][0]])}."
    return f"{where}: {error['msg']}; got {received}."
