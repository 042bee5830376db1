"""What happens inside a phase, as the journal records it.

Fields at their default are not stored, so a default is part of the format and never changes.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from operator import not_
from typing import Annotated, Any, Literal, TypeVar, cast, dataclass_transform

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from ..models import Call, File, Message, ToolSpec, Usage
from ..tools.definition import Approver
from ..tools.outcome import Kind
from ..tools.state.patch import Patch

FREE = Usage()


class Pending(BaseModel):
    """Something that a run waits for, which only a person or the outside world can settle.

    Attributes:
        id: What to pass to `approve`, `reject` or `resolve`.
        kind: "question" is settled by `send`, "approval" and "review" by `approve` or `reject`,
            "outcome" by `resolve`, and "signal" by `signal`.
        description: The question, or what a person is to decide.
        call: The call that an approval or an outcome is about.
        approver: Whose decision it is: an "operator"'s or, for a consent, the run's "owner"'s.
        error: Of an outcome: why it is unknown.
        idempotency_key: Of an outcome: the key under which the outside system may know the call.
        revision: Of an outcome: what to pass to `resolve` as `seen`.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    kind: Literal["question", "approval", "review", "outcome", "signal"]
    description: str
    call: Call | None = None
    approver: Approver = Field(default="operator", exclude_if=lambda who: who == "operator")
    error: str = Field(default="", exclude_if=not_)
    idempotency_key: str = Field(default="", exclude_if=not_)
    revision: int = Field(default=0, exclude_if=not_)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
@dataclass(kw_only=True)
class Event:
    """One entry of a run's journal, as a dataclass.

    Attributes:
        type: Which kind it is, and so which other fields it has.
        at: The Unix time.
        worked: The working seconds since the event before.
        position: Its index in the journal.
    """

    type: str
    at: float = 0
    worked: float = 0
    position: Annotated[int, Field(exclude=True)] = 0

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)


E = TypeVar("E", bound=Event)
adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def checked(event: E) -> E:
    """Validate an event that holds what a caller or a model gave, so that it can be read back."""
    return cast(E, adapter(type(event)).validate_python(vars(event)))


def dispatch(part: object, event: Event) -> None:
    """Call `part.on_<type>(event)`, if this part of the fold has such a method."""
    if handler := getattr(part, _handler(event.type), None):
        handler(event)


@cache
def _handler(kind: str) -> str:
    return sys.intern(f"on_{kind}")  # Python caches its look-ups of interned names only.


class Intent(Event):
    """Work that starts only once this is journaled, so that no crash can hide it."""

    key: str
    model: str = ""
    estimate: Usage = FREE  # Charged if the answer is lost.


class Result(Event):
    """What came of the `Intent` with the same key."""

    key: str
    usage: Usage = FREE
    retries: tuple[str, ...] = ()  # The errors of the tries before.
    model: str = ""  # The one that answered, if not the intent's.


class Asked(Intent):
    """A request for a turn. It holds only what differs from the visit's request before."""

    type: Literal["asked"] = "asked"
    key: str = "turn"
    prompt: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    examples: tuple[Message, ...] | None = None
    view: Patch = field(default_factory=list)
    note: str = ""  # From the controller to the model.
    drop: tuple[int, ...] = ()  # Entries of the transcript that are left out from now on.
    clip: int | None = None  # The length to which this request's messages are cut.
    closing: bool = False  # The run is about to end, and the user's last words are unread.
    must_call: bool = False
    private: bool = False  # The reply's text reaches the user only by a `replied` exit.


class Replied(Result):
    """A turn, by the model or by the phase's code."""

    type: Literal["replied"] = "replied"
    key: str = "turn"
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    echo: dict[str, Any] | None = None
    by_code: bool = False
    secrets: tuple[str, ...] = ()  # Secret names that the run had not met, such as from the deps.
    repairs: tuple[str, ...] = ()  # What was mended in the reply, in words.
    raw: str = ""  # The text and the arguments that a repair changed, as the model wrote them.
    stray: bool = False  # It held something like a call, too unclear to run or to show.


class Questioned(Event):
    """The phase's code put a question to the user."""

    type: Literal["questioned"] = "questioned"
    text: str


class Recalled(Event):
    """The visit's transcript takes in the last `count` results of earlier visits."""

    type: Literal["recalled"] = "recalled"
    count: int


class Unanswered(Result):
    """A model or a verifier was unavailable. With `overflow`, the request was too long."""

    type: Literal["unanswered"] = "unanswered"
    error: str
    overflow: bool = False
    traceback: str | None = None  # Of a hook that raised.


class Called(Intent):
    """A tool is about to run. `key` is the turn and the position in it, as in "3.0"."""

    type: Literal["called"] = "called"
    tool: str
    idempotent: bool = False
    like: str  # The call's fingerprint, for the loop detector.
    arguments: str = ""  # With their defaults, if it has any that no approval has pinned.


class Returned(Result):
    """A tool's result or failure, with the change that it made to its copy of the state."""

    type: Literal["returned"] = "returned"
    kind: Kind = "ok"
    text: str
    short: str | None = None  # What the model sees, if not `text`.
    long: bool = False  # The model sees a summary or a cut, and may read on.
    patch: Patch = field(default_factory=list)  # Takes effect when it is `Merged`.
    traceback: str | None = None
    files: tuple[File, ...] = ()
    overran: bool = False  # As in `Outcome`.


class LookingUp(Intent):
    """A tool's `look_up` is about to ask what became of a call whose outcome is unknown."""

    type: Literal["looking_up"] = "looking_up"


class LookedUp(Result):
    """What it found. `text` is the call's result if it happened, or why there is no telling."""

    type: Literal["looked_up"] = "looked_up"
    found: Literal["happened", "not_happened", "unknown"]
    text: str = ""
    patch: Patch = field(default_factory=list)
    traceback: str | None = None


class Spawned(Event):
    """The gate let a call through whose work is a child run. See `fsm/tree/`."""

    type: Literal["spawned"] = "spawned"
    key: str
    tool: str
    like: str  # As in `Called`.
    child: str  # Its id.


class Merged(Event):
    """A returned call's change takes effect."""

    type: Literal["merged"] = "merged"
    key: str
    early: bool = False  # The driver merged it ahead of a command, a migration or the run's end.


class Refused(Event):
    """The gate answered a call, and no tool ran."""

    type: Literal["refused"] = "refused"
    key: str
    why: Literal[
        "phase", "cut_off", "argument", "loop", "guard", "void", "unknown", "skipped", "limit"
    ]
    text: str


class Chose(Event):
    """The model chose an offered exit, and its guard holds."""

    type: Literal["chose"] = "chose"
    key: str
    exit: str


class Read(Event):
    """The model asked for a part of a long result."""

    type: Literal["read"] = "read"
    key: str
    handle: str
    start: int = 0


class ReadState(Event):
    """The model asked for a part of a state that its view had shortened."""

    type: Literal["read_state"] = "read_state"
    key: str
    text: str


class Summarising(Intent):
    """A request for a summary of a call's long result."""

    type: Literal["summarising"] = "summarising"


class Summarised(Result):
    """The summary. It is empty if the summariser failed, and the result is then cut."""

    type: Literal["summarised"] = "summarised"
    text: str = ""


class Verifying(Intent):
    """An exit's verifier is about to run. `key` is the exit's trigger."""

    type: Literal["verifying"] = "verifying"
    messages: tuple[Message, ...] = ()  # For a reviewer.


class Verified(Result):
    """The verifier's reasons to reject the work. With none, it has passed."""

    type: Literal["verified"] = "verified"
    reasons: tuple[str, ...] = ()


class Faulted(Result):
    """A verifier or a model's own code raised by accident."""

    type: Literal["faulted"] = "faulted"
    error: str
    traceback: str


class Withdrawn(Event):
    """A command came first, so this work never started."""

    type: Literal["withdrawn"] = "withdrawn"
    keys: tuple[str, ...]


class Interrupted(Event):
    """All work under way was lost."""

    type: Literal["interrupted"] = "interrupted"
    cause: Literal["crash", "cancel", "deadline", "stop"]


AnyIntent = Asked | Called | LookingUp | Summarising | Verifying
_Results = Replied | Unanswered | Returned | LookedUp | Summarised | Verified | Faulted
_AtTheGate = Spawned | Merged | Refused | Chose | Read | ReadState
PhaseEvent = AnyIntent | _Results | _AtTheGate | Questioned | Recalled | Withdrawn | Interrupted
