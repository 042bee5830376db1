"""A function's signature and docstring, as a JSON schema and a parser of arguments."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import ErrorDetails

from .errors import ArgumentError, WorkflowError
from .state.codec import StateError, storable
from .state.secrets import MarkSecrets
from .text import as_json, as_text, cut


class _NoTitles(MarkSecrets):
    """A title repeats its field's name, and costs tokens on every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


_PLAIN = {str, int, bool, type(None)}  # As JSON gives them, they can always be stored.


def read_signature(
    fn: Callable[..., Any], name: str, parameters: list[inspect.Parameter]
) -> tuple[str, dict[str, Any], Callable[[str], dict[str, Any]]]:
    """The description, the schema and the parser of a tool."""
    source = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
    doc = docstring_parser.parse(inspect.getdoc(source) or "")
    try:
        model = _model(name, parameters, getattr(source, "__globals__", {}))
        schema = model.model_json_schema(schema_generator=_NoTitles)
    except (NameError, PydanticUserError) as error:
        raise WorkflowError(
            f"Tool {name!r} has no usable schema: {str(error).split('. ')[0].splitlines()[0]}. "
            "Annotate its parameters with types that JSON can carry, defined at module level, "
            "and pass other objects through ctx.deps."
        ) from error
    del schema["title"]
    for note in doc.params:
        if note.description and note.arg_name in schema["properties"]:
            schema["properties"][note.arg_name].setdefault("description", note.description)
    return (doc.description or "").strip(), schema, partial(_parse, model, schema)


def _model(name: str, parameters: list[inspect.Parameter], scope: dict[str, Any]) -> Any:
    for p in parameters:
        if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) or p.annotation is p.empty:
            raise WorkflowError(
                f"Tool {name!r} has no usable schema because of its parameter '{p}'. Give each "
                f"parameter a name and a type, as in `{p.name}: str`, with no *, ** or /."
            )
    annotated = SimpleNamespace(__annotations__={p.name: p.annotation for p in parameters})
    hints = get_type_hints(annotated, scope, include_extras=True)
    # Aliases let a parameter have a name that BaseModel keeps for itself, such as `json`.
    fields: dict[str, Any] = {
        f"field{i}": (
            Annotated[hints[p.name], Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for i, p in enumerate(parameters)
    }
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _parse(model: type[BaseModel], schema: dict[str, Any], text: str) -> dict[str, Any]:
    try:
        parsed = model.model_validate_json(text.strip() or "{}")
        if not _PLAIN.issuperset(map(type, vars(parsed).values())):
            storable(parsed.model_dump(), "an argument")  # NaN slips past any `amount > limit`.
    except StateError as error:
        raise ArgumentError(str(error)) from None
    except ValidationError as error:
        raise ArgumentError(" ".join(_explain(e, schema) for e in error.errors()[:5])) from None
    return {str(f.alias): getattr(parsed, key) for key, f in model.__pydantic_fields__.items()}


def _explain(error: ErrorDetails, schema: dict[str, Any]) -> str:
    """The field, the form that it expects and what it received."""
    fields, received = schema["properties"], cut(as_json(error["input"]), 200)
    where = ".".join(map(str, error["loc"]))
    if not where:
        return f"The arguments must be one JSON object, with keys from {[*fields]}; got {received}."
    if error["loc"][0] not in fields:
        return f"{where}: no such argument; there are {[*fields]}."
    if error["type"] == "missing":
        return f"{where}: missing; expected {as_text(fields[error['loc'][0]])}."
    return f"{where}: {error['msg']}; got {received}."
