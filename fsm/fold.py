"""A run is the fold of its events. No guard or tool runs here, so new code cannot alter it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from ..models import Message, Usage
from ..phases.events import Event, Interrupted, Pending, Result, dispatch
from ..phases.exit import ENDS
from ..phases.fold.conversation import Conversation
from ..phases.fold.progress import WHOLE_RUN, Progress
from ..phases.fold.visit import Visit
from ..tools.state.codec import Json
from . import events as ev
from .masking import Mask
from .secrets import Secrets

Status = Literal["running", "waiting", "paused", "completed", "gave_up", "failed", "cancelled"]
FINAL = ("completed", "gave_up", "failed", "cancelled")


@dataclass(frozen=True, slots=True)
class Wait:
    """What the run last rested for. A move or a person's answer replaces it with a blank one."""

    pending: tuple[Pending, ...] = ()
    revision: int = 0  # `pending` is void once the run has another.
    exit: str = ""  # The trigger of the exit under review.
    cause: str = ""  # Of a pause.
    since: float | None = None  # Resting again for the same wait does not restart its timer.
    wake_at: float | None = None
    expired: bool = False  # A command was sent after `wake_at`, so the timer comes first.

    def is_late(self, command: ev.Command) -> bool:
        """Whether it was sent after the wait expired, however soon a driver noticed that."""
        return bool(self.wake_at and command.sent >= self.wake_at)


@dataclass(slots=True)
class Commands:
    """The commands that the run has taken from its inbox. None takes effect twice."""

    taken: dict[str, str] = field(default_factory=dict)  # By id: why it was dropped, or "".
    keys: set[tuple[str, str]] = field(default_factory=set)
    signals: list[ev.Signalled] = field(default_factory=list)  # Kept until a phase wants them.
    cancel: ev.Cancelled | None = None
    last: tuple[int, str] = (0, "")  # The position and the id of the latest.

    def take(self, command: ev.Command) -> None:
        self.taken[command.id], self.last = "", (command.position, command.id)
        self.keys.update([_repeat_key(command)] if command.key else [])

    def is_repeat(self, command: ev.Command) -> bool:
        return command.id in self.taken or _repeat_key(command) in self.keys


@dataclass(slots=True)
class Notices:
    """What the workflow's `on_rest` hook has been told."""

    wanted: bool = False  # The workflow has had the hook, at the run's start or since.
    last: str = ""  # The key of the last call that succeeded.
    position: int = 0  # The journal's length after that call.
    failures: int = 0  # Calls that have failed since.
    crashes: int = 0  # Calls in a row during which the process died.


def _repeat_key(command: ev.Command) -> tuple[str, str]:
    kind = f"signal {command.name}" if isinstance(command, ev.Signalled) else command.type
    return kind, command.key or ""


@dataclass(eq=False)
class Fold:
    """Where a run stands, as plain data: its status and five parts.

    `progress` is what has happened inside phases, `wait` what the run rests for, `commands` what
    people have sent, `secrets` what must be masked, and `notices` what the app has been told. An
    `on_<type>` method folds the event of that type from `events.py`. No mutable object is in two
    places, so `journal.save` can write it as JSON.
    """

    progress: Progress
    wait: Wait = field(default_factory=Wait)
    commands: Commands = field(default_factory=Commands)
    secrets: Secrets = field(default_factory=Secrets)
    position: int = 0  # How many events it has folded.
    saved: int = 0  # The position of its last snapshot. No event changes it.
    workflow: str = ""
    version: int = 1
    options: Json = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    request: str = ""  # The first message.
    after: str | None = None  # The run that it follows.
    trace: str = ""
    created: float = 0.0
    updated: float = 0.0
    status: Status = "running"
    reason: str = ""
    path: list[str] = field(default_factory=list)
    output: Any = None
    crashes: int = 0  # Since any work last finished.
    notices: Notices = field(default_factory=Notices)

    @classmethod
    def of(cls, run_id: str, events: Iterable[Event] = ()) -> "Fold":
        fold = cls(Progress(run_id))
        fold.extend(events)
        return fold

    @property
    def id(self) -> str:
        return self.progress.id

    @property
    def owner(self) -> str | None:
        return self.progress.owner

    @property
    def state(self) -> Json:
        return self.progress.state

    @property
    def visit(self) -> Visit:
        return self.progress.visit

    @property
    def usage(self) -> Usage:
        return self.progress.usage

    @cached_property
    def mask(self) -> Mask:
        return Mask(self.secrets)

    @property
    def awaited(self) -> tuple[Pending, ...]:
        """What the run last waited for, unless a message or a new state has voided it."""
        return self.wait.pending if self.wait.revision == self.progress.revision else ()

    @property
    def pending(self) -> list[Pending]:
        awaited = self.awaited if self.status == "waiting" else ()
        return [*awaited, *self.progress.ledger.unknown.values()]

    @property
    def due_at(self) -> float | None:
        """When a run at rest needs a driver: for its timer, or at once if `on_rest` may be owed."""
        owed = self.notices.wanted and self.notices.position != self.position
        return self.updated if owed else self.wait.wake_at

    @property
    def strides(self) -> int:
        """A count that rises whenever the run moves or starts a call."""
        return len(self.path) + len(self.progress.ledger.started)

    def extend(self, events: Iterable[Event]) -> list[Event]:
        for event in (events := list(events)):
            self.apply(event)
        return events

    def apply(self, event: Event) -> None:
        before = self.progress.state
        event.position, self.updated = self.position, event.at
        self.position += 1
        late = self.status in FINAL and isinstance(event, ev.Dropped)
        if not (late or isinstance(event, ev.Notified)):  # Those two leave a run at rest.
            self.status, self.reason = "running", ""
        if isinstance(event, ev.Command):
            self.commands.take(event)
        elif self.crashes and isinstance(event, Result | ev.Rested):
            self.crashes = 0
        self.progress.apply(event)
        dispatch(self, event)
        self.secrets.learn(event, self.progress.state, before)

    def on_started(self, event: ev.Started) -> None:
        self.workflow, self.version, self.options = event.workflow, event.version, event.options
        self.request, self.after = event.message, event.after
        self.created, self.trace = event.at, event.trace
        self.labels, self.notices.wanted = event.labels, event.notifies
        first = Message("user", event.message, files=event.files)
        talk = Conversation([*event.conversation, first])
        budgets, names = {WHOLE_RUN: event.budget} if event.budget else {}, {*event.secrets}
        self.progress = Progress(
            self.id,
            event.owner,
            event.state,
            conversation=talk,
            budgets=budgets,
            secret_names=names,
        )
        self.progress.keep(talk.files)
        self.progress.enter(event.phase)
        self.path = [event.phase]

    def on_moved(self, event: ev.Moved) -> None:
        self.progress.change(event.patch)
        self.progress.conversation.tell(event.message)
        waited = event.cause in ("expiry", "signal") and self.wait.since is not None
        self.progress.enter(event.to, event.skip, after_wait=waited)
        self.path.append(event.to)
        self.wait = Wait()
        if event.to in ENDS:
            self.status, self.reason, self.output = ENDS[event.to], event.reason, event.output

    def on_rested(self, event: ev.Rested) -> None:
        self.status, self.reason, since = event.status, event.reason, self.wait.since
        if event.arguments:
            self.progress.ask_approval(_call_key(event.pending[0].id), event.arguments)
        if event.status == "waiting":
            since = since or event.at
            self.progress.share_reply()
        elif event.status in FINAL:
            self.progress.ledger.close()
        revision, expired = self.progress.revision, self.wait.expired
        self.wait = Wait(
            event.pending, revision, event.exit, event.cause, since, event.wake_at, expired
        )

    def on_notified(self, event: ev.Notified) -> None:
        notices = self.notices
        notices.wanted, notices.crashes = True, notices.crashes + 1 if event.crashed else 0
        if event.error:
            notices.failures += 1
        else:
            notices.last, notices.position, notices.failures = event.key, self.position, 0

    def on_heard(self, event: ev.Heard) -> None:
        signals = self.commands.signals
        signals.remove(next(signal for signal in signals if signal.name == event.name))
        if not event.refused:
            self.progress.hear_signal(event.name, event.patch)

    def on_interrupted(self, event: Interrupted) -> None:
        self.crashes += event.cause == "crash"

    def on_migrated(self, event: ev.Migrated) -> None:
        self.version = event.version
        self.progress.migrate(event.phase, event.patch)

    def on_forked(self, event: ev.Forked) -> None:
        self.options, self.created, self.trace = event.options, event.at, event.trace
        self.wait, self.commands.cancel = Wait(), None
        self.notices = Notices(self.notices.wanted)
        self.progress.fork()

    def on_said(self, event: ev.Said) -> None:
        kinds = {pending.kind for pending in self.awaited}
        self.progress.hear_message(event.text, event.files)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)
        elif kinds and "signal" not in kinds:  # Chatting does not put off a signal's deadline.
            self.wait = Wait()

    def on_signalled(self, event: ev.Signalled) -> None:
        self.commands.signals.append(event)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)

    def on_decided(self, event: ev.Decided) -> None:
        progress, why = self.progress, f"a person rejected it. {event.text}".strip()
        if lost := progress.ledger.unknown_call(event.pending):
            if not progress.resolve(lost, event.verdict == "happened", event.text, event.patch):
                return  # The run has moved on, and waits for something else.
        elif event.pending.startswith("review"):
            # Older journals do not name the exit. It was then the last to be verified.
            trigger = self.wait.exit or [*progress.visit.verdicts][-1]
            progress.review(trigger, event.verdict == "approve", why)
        elif event.verdict == "approve":
            progress.approve(_call_key(event.pending))
        else:
            progress.reject(_call_key(event.pending), why)
        self.wait = Wait()

    def on_corrected(self, event: ev.Corrected) -> None:
        self.progress.correct(event.patch)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)

    def on_resumed(self, event: ev.Resumed) -> None:
        self.progress.resume(self.wait.cause, event.budget)

    def on_cancelled(self, event: ev.Cancelled) -> None:
        self.commands.cancel = event

    def on_dropped(self, event: ev.Dropped) -> None:
        self.commands.taken.setdefault(event.id, event.reason)


def _call_key(approval_id: str) -> str:
    return approval_id.split("-")[1]
