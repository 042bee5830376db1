"""The stored forms: an event as one line of JSON, and a whole fold as one."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, cast

from pydantic import Field, TypeAdapter, ValidationError

from ..phases.events import Event, adapter
from ..store import StoreError
from ..store.move import SEAL
from .events import AnyEvent, Decided, Rested, Started
from .fold import Fold

FORMAT = 3  # The newest that can be read. A run is written in the oldest that suits it.
WITH_FILES = "+files"
Journals = dict[str, list[Event]]  # Of a tree of runs, by id. A parent comes before its children.


def encode(event: Event) -> str:
    fields = adapter(type(event)).serializer.to_json(event, exclude_defaults=True).decode()[1:]
    return f'{{"type":"{event.type}{_mark(event)}"{"" if fields == "}" else ","}{fields}'


def _mark(event: Event) -> str:
    """An older release drops the fields that it does not know, but refuses a type with a mark."""
    if vars(event).get("files"):
        return WITH_FILES
    if type(event) is Decided:
        return "+arguments" if event.arguments else "+ended" * event.after_end
    return "+owner" * (type(event) is Rested and any(p.approver == "owner" for p in event.pending))


def decode(line: str) -> AnyEvent:
    if "+" in line[:32]:
        line = re.sub(r'^(\{"type": ?"\w+)\+(files|arguments|ended|owner)"', r'\1"', line)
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
def _reader() -> Callable[[str], AnyEvent]:
    return TypeAdapter(Annotated[AnyEvent, Field(discriminator="type")]).validator.validate_json


def save(fold: Fold) -> bytes:
    """A fold as JSON. Its shape follows the code, so only the same code may `restore` it."""
    return adapter(Fold).dump_json(fold)


def restore(saved: bytes | str) -> Fold:
    """The fold that was saved. With the events since, it equals the fold of them all."""
    return cast(Fold, adapter(Fold).validate_json(saved))
