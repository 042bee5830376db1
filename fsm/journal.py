"""The stored forms: an event as one line of JSON, and a whole fold as one."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Union, cast

from pydantic import Field, TypeAdapter, ValidationError

from ..phases.events import Event, adapter
from ..store import StoreError
from ..store.move import SEAL
from .events import Started
from .fold import Fold

FORMAT = 2  # The newest that can be read. A run is written in the oldest that suits its workflow.


def encode(event: Event) -> str:
    fields = adapter(type(event)).serializer.to_json(event, exclude_defaults=True).decode()[1:]
    return f'{{"type":"{event.type}"{"" if fields == "}" else ","}{fields}'


def decode(line: str) -> Event:
    try:
        event = _reader()(line)
    except ValidationError as error:
        if line.startswith(SEAL):
            raise StoreError(
                "The run is being moved. If that has stopped, repeat the move."
            ) from None
        fault = error.errors()[0]["msg"][:80]
        raise StoreError(f"The journal is damaged, or from a newer phasegate: {fault}") from None
    if type(event) is Started and event.format > FORMAT:
        raise StoreError(f"The run is stored in format {event.format}. Upgrade phasegate.")
    return event


@cache
def _reader() -> Callable[[str], Event]:
    kinds = [Event]
    for kind in kinds:
        kinds += [k for k in kind.__subclasses__() if k.__module__.startswith("phasegate.")]
    union: Any = Union[*(k for k in kinds if hasattr(k, "type"))]
    return TypeAdapter(Annotated[union, Field(discriminator="type")]).validator.validate_json


def save(fold: Fold) -> bytes:
    """A fold as JSON. Its shape follows the code, so only the same code may `restore` it."""
    return adapter(Fold).dump_json(fold)


def restore(saved: bytes | str) -> Fold:
    """The fold that was saved. With the events since, it equals the fold of them all."""
    return cast(Fold, adapter(Fold).validate_json(saved))
