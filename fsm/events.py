"""What happens to a run as a whole, and the journal's stored form: one JSON object an event."""

from collections.abc import Callable
from dataclasses import field
from functools import cache
from typing import Annotated, Any, Literal, Union

from pydantic import Field, TypeAdapter, ValidationError

from ..models import Message
from ..phases import Budget
from ..phases.events import Event, Pending, adapter
from ..phases.exit import Cause
from ..store import StoreError
from ..tools.state.codec import Json
from ..tools.state.patch import Patch

FORMAT = 2  # The newest that can be read. See `begin.format_of` for the one that is written.


class Started(Event):
    type: Literal["started"] = "started"
    format: int
    workflow: str
    version: int = 1
    phase: str
    message: str
    state: Json = field(default_factory=dict)
    owner: str | None = None
    options: Json = field(default_factory=dict)
    budget: Budget | None = None
    after: str | None = None
    conversation: tuple[Message, ...] = ()  # Of the run that it follows.
    secrets: tuple[str, ...] = ()  # Names of the fields and arguments that exports mask.
    hidden: tuple[str, ...] = ()  # Secret values that it inherits from the run that it follows.
    trace: str = ""  # The W3C context of the run's span.


class Moved(Event):
    type: Literal["moved"] = "moved"
    to: str
    exit: str  # The trigger.
    cause: Cause = "turn"
    reason: str
    message: str = ""
    patch: Patch = field(default_factory=list)  # The new phase's resets.
    output: Any = None


class Heard(Event):
    """A phase took up the oldest kept signal of this name."""

    type: Literal["heard"] = "heard"
    name: str
    patch: Patch = field(default_factory=list)
    refused: str = ""  # Why the state could not take its data, so that it fires nothing.


class Rested(Event):
    """The driver lets go. A move to an end does that too."""

    type: Literal["rested"] = "rested"
    status: Literal["waiting", "paused", "failed", "cancelled"]
    reason: str
    cause: str = ""  # Of a pause: see `Halt`.
    pending: tuple[Pending, ...] = ()
    wake_at: float | None = None
    traceback: str | None = None


class Migrated(Event):
    type: Literal["migrated"] = "migrated"
    version: int
    phase: str
    patch: Patch = field(default_factory=list)


class Forked(Event):
    """The events before this one are copies from `source`."""

    type: Literal["forked"] = "forked"
    source: str
    options: Json = field(default_factory=dict)
    hidden: tuple[str, ...] = ()  # As in `Started`.
    trace: str = ""


class Command(Event):
    """An entry of the inbox, which a driver moves to the journal."""

    id: str
    sent: float
    by: str | None = None
    key: str | None = None  # A second command of this type with this key is dropped.


class Said(Command):
    type: Literal["said"] = "said"
    text: str


class Signalled(Command):
    type: Literal["signalled"] = "signalled"
    name: str
    data: Any = None


class Decided(Command):
    type: Literal["decided"] = "decided"
    pending: str
    verdict: Literal["approve", "reject", "happened", "retry"]
    text: str = ""  # The reason for a rejection, or the result of what happened.
    patch: Patch = field(default_factory=list)


class Resumed(Command):
    type: Literal["resumed"] = "resumed"
    budget: Budget | None = None


class Cancelled(Command):
    type: Literal["cancelled"] = "cancelled"
    reason: str = ""


class Dropped(Event):
    """A command that no longer applied when its turn came. With no reason, it was a repeat."""

    type: Literal["dropped"] = "dropped"
    id: str
    reason: str = ""


class Text(Event):
    """A piece of a reply as it streams. Watchers get it; the journal does not."""

    type: Literal["text"] = "text"
    text: str
    restart: bool = False  # The request is being retried: forget the pieces before this one.


def encode(event: Event) -> str:
    fields = adapter(type(event)).serializer.to_json(event, exclude_defaults=True).decode()[1:]
    return f'{{"type":"{event.type}"{"" if fields == "}" else ","}{fields}'


def decode(line: str) -> Event:
    try:
        event = _reader()(line)
    except ValidationError as error:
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
