"""The tool `fill_in`, which `Phase(fills=…)` makes from fields of the state."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Annotated, Any, Optional

from pydantic import Field
from pydantic.fields import FieldInfo

from ..tools import ArgumentError, Context, Tool
from ..tools.schema import read_signature
from ..tools.state.codec import Codec, StateError
from .phase import FILL_IN

ABOUT = "Fill in the fields that you know. Leave out the others: they stay as they are."
CONTEXT = "_context"  # No field of a pydantic model can have this name.


def form(codec: Codec, names: Sequence[str]) -> Tool:
    async def fill_in(_context: Context[Any], **values: Any) -> str:
        given = {name: value for name, value in values.items() if value is not None}
        try:
            # The state's validators and invariants judge the model's values, so it may try again.
            _context.state = codec.load(codec.assign(codec.dump(_context.state), given))
        except StateError as error:
            raise ArgumentError(str(error)) from None
        return f"Filled in: {', '.join(given) or 'nothing'}."

    parameters = [_parameter(name, codec.fields[name]) for name in dict.fromkeys(names)]
    _, schema, parse = read_signature(fill_in, FILL_IN, parameters)
    return Tool(fill_in, FILL_IN, ABOUT, schema, parse, context=CONTEXT, idempotent=True)


def _parameter(name: str, field: FieldInfo) -> Parameter:
    limits = Field(discriminator=field.discriminator), *field.metadata
    kind: Any = Optional[Annotated[field.annotation, *limits]]  # noqa: UP045
    about = Field(description=field.description, examples=field.examples)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, about])
