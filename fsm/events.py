"""What happens to a run as a whole, as the journal records it. See also `phases/events.py`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..models import File, Message, Usage
from ..phases import Budget
from ..phases.events import FREE, Event, Pending, PhaseEvent
from ..phases.exit import Cause
from ..tools.state.codec import Json
from ..tools.state.patch import Patch


@dataclass(frozen=True)
class Descent:
    """Where a child run comes from."""

    root: str  # The name of the workflow at the top of its tree.
    path: tuple[tuple[str, str, str], ...]  # From there down: each call's phase, tool and workflow.
    since: float  # When its parent was created, since a key can give a later run the same id.
    forked: bool = False  # It is part of a fork.


class Started(Event):
    """The first event of every run."""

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
    conversation: tuple[Message, ...] = ()  # The caller's history, or the run's that it follows.
    files: tuple[File, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    notifies: bool = False  # Its workflow has an `on_rest` hook, which a cancel must not skip.
    secrets: tuple[str, ...] = ()  # Names of the fields and arguments that exports mask.
    hidden: tuple[str, ...] = ()  # Secret values that it inherits from the run that it follows.
    trace: str = ""  # The W3C context of the run's span.
    descent: Descent | None = None


class Moved(Event):
    """An exit fired. `to` is the state that the machine arrived in."""

    type: Literal["moved"] = "moved"
    to: str
    exit: str  # The trigger.
    cause: Cause = "turn"
    reason: str
    message: str = ""
    patch: Patch = field(default_factory=list)  # The new phase's resets.
    output: Any = None
    skip: int = 0  # Messages of the conversation, after the first, that the new visit leaves out.


class Heard(Event):
    """A phase took up the oldest kept signal of this name."""

    type: Literal["heard"] = "heard"
    name: str
    patch: Patch = field(default_factory=list)
    refused: str = ""  # Why the state could not take its data, so that it fires nothing.
    to: str = ""  # The call whose child run waits for it, if it is passed on.


class Rested(Event):
    """The run waits, pauses or is stopped, and its driver lets go of it."""

    type: Literal["rested"] = "rested"
    status: Literal["waiting", "paused", "failed", "cancelled"]
    reason: str
    cause: str = ""  # Of a pause: see `Halt`.
    pending: tuple[Pending, ...] = ()
    wake_at: float | None = None
    traceback: str | None = None
    arguments: str = ""  # Of a call that awaits approval: as validated, and with their defaults.
    exit: str = ""  # The trigger of an exit that awaits a review.
    pause: str = ""  # If it waits for some children while others are paused: why those are.


class Notified(Event):
    """The `on_rest` hook was called with this key. If it failed, it will be called again.

    A child run tells its parent instead.
    """

    type: Literal["notified"] = "notified"
    key: str
    error: str = ""
    traceback: str | None = None
    crashed: bool = False  # The process died before it could record the call.


class Granted(Event):
    """A call's child run may work until it next rests, or has spent these totals."""

    type: Literal["granted"] = "granted"
    key: str
    allowance: Budget


class Delivered(Event):
    """All that the run had for its children is in their inboxes."""

    type: Literal["delivered"] = "delivered"


class Migrated(Event):
    """The run was brought to a newer version of its workflow."""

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
    to: str = ""  # If it is for a child run: the keys of the calls down to it, as in "3.0-1.2".


class Said(Command):
    """The user wrote."""

    type: Literal["said"] = "said"
    text: str
    files: tuple[File, ...] = ()
    consents: str = ""  # The id of the owner's approval to which this message is the yes.
    for_all: bool = False  # A parent passed it to all its children, so it answers no question.


class Signalled(Command):
    """News came from outside."""

    type: Literal["signalled"] = "signalled"
    name: str
    data: Any = None


class Decided(Command):
    """A person settled an approval, a review or an unknown outcome."""

    type: Literal["decided"] = "decided"
    pending: str
    verdict: Literal["approve", "reject", "happened", "not_happened", "retry"]
    text: str = ""  # The reason for a rejection, or the result of what happened.
    patch: Patch = field(default_factory=list)
    arguments: str = ""  # All of the call's, if the approver has corrected any.
    pinned: str = ""  # The same as validated, and with their defaults.
    after_end: bool = False
    seen: int | None = None  # The run's `revision` when the person was shown the outcome.


class Corrected(Command):
    """A person changed the state of a run that waited or was paused."""

    type: Literal["corrected"] = "corrected"
    patch: Patch = field(default_factory=list)
    reason: str = ""
    seen: int  # `Fold.strides` when it was sent.


class Resumed(Command):
    """A person told the run to go on, perhaps with new limits."""

    type: Literal["resumed"] = "resumed"
    budget: Budget | None = None


class Cancelled(Command):
    """A person told the run to end."""

    type: Literal["cancelled"] = "cancelled"
    reason: str = ""


class Allowed(Command):
    """A `Granted`, as the child gets it. `leg` counts them from 1."""

    type: Literal["allowed"] = "allowed"
    leg: int
    allowance: Budget


class ChildRested(Command):
    """A child run has ended its leg: it waits, has paused or has ended.

    The inbox has all of `pending`, `taken` and `hidden`. The journal keeps only what is news.
    """

    type: Literal["child_rested"] = "child_rested"
    call: str  # The key.
    leg: int
    status: Literal["waiting", "paused", "completed", "gave_up", "failed", "cancelled"]
    reason: str = ""
    cause: str = ""
    spent: Usage = FREE  # In all.
    message: str = ""  # For the user, if it waits for an answer or a signal.
    pending: tuple[Pending, ...] = ()
    gone: tuple[str, ...] = ()  # The ids of what is pending no more.
    wake_at: float | None = None
    taken: dict[str, str] = field(default_factory=dict)  # As in `Commands`.
    hidden: tuple[str, ...] = ()  # As in `Started`.


class Dropped(Event):
    """A command that no longer applied when its turn came. With no reason, it was a repeat."""

    type: Literal["dropped"] = "dropped"
    id: str
    reason: str = ""


class Live(Event):
    """News of work under way. Watchers get it; the journal does not."""

    text: str


class Text(Live):
    """A piece of a reply as it streams."""

    type: Literal["text"] = "text"
    restart: bool = False  # The request is being retried: forget the pieces before this one.


class Reported(Live):
    """What a tool has passed to `ctx.progress`."""

    type: Literal["progress"] = "progress"
    key: str  # Of the call.
    tool: str


_Step = Started | Moved | Heard | Rested | Notified | Migrated | Forked | Dropped
AnyCommand = Said | Signalled | Decided | Corrected | Resumed | Cancelled | Allowed | ChildRested
# A test of `type` narrows it.
AnyEvent = PhaseEvent | _Step | Granted | Delivered | AnyCommand | Text | Reported
