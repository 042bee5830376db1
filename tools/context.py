"""What a tool is given besides its arguments."""

import inspect
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, get_origin

State = TypeVar("State")


@dataclass(slots=True)
class Context(Generic[State]):
    """`state` is a private copy: changes to it count only if the tool returns."""

    state: State
    deps: Any = None
    run_id: str = ""
    owner: str | None = None
    idempotency_key: str = ""  # The same on every attempt at one call.
    user_messages: tuple[str, ...] = ()
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


def is_context(parameter: inspect.Parameter) -> bool:
    """Whether a function asks for the context here: by its annotation or, with none, its name."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return parameter.name == "ctx"
    if isinstance(annotation, str):
        return annotation.strip("'\"").partition("[")[0].rpartition(".")[2] == "Context"
    return (get_origin(annotation) or annotation) is Context
