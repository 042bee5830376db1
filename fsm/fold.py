"""A run is the fold of its events. No guard or tool runs here, so new code cannot alter it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from ..models import Message, Usage
from ..phases.budget import Budget
from ..phases.events import Event, Interrupted, Pending, Result, Spawned, dispatch
from ..phases.exit import ENDS
from ..phases.fold.conversation import Conversation
from ..phases.fold.progress import WHOLE_RUN, Progress
from ..phases.fold.visit import Visit
from ..tools.state.codec import Json
from . import events as ev
from .decisions import Decisions
from .fold_parts import Commands, Notices, Wait
from .masking import Mask
from .secrets import Secrets
from .tree.children import TOO_LATE, Children, Link

Status = Literal["running", "waiting", "paused", "completed", "gave_up", "failed", "cancelled"]
FINAL = ("completed", "gave_up", "failed", "cancelled")
_PROGRESS = (Result, ev.Rested, ev.Delivered, ev.ChildRested, ev.Allowed)  # After a crash.


@dataclass(eq=False)
class Fold:
    """Where a run stands, as plain data: its status and its parts.

    `progress` is what has happened inside phases, `wait` what the run rests for, `commands` what
    people have sent, `decisions` what they can no longer decide, `secrets` what must be masked,
    `notices` what the app has been told, and `children` and `link` its place in a tree of runs. An
    `on_<type>` method folds the event of that type from `events.py`. No mutable object is in two
    places, so `journal.save` can write it as JSON.
    """

    progress: Progress
    wait: Wait = field(default_factory=Wait)
    commands: Commands = field(default_factory=Commands)
    decisions: Decisions = field(default_factory=Decisions)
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
    children: Children = field(default_factory=Children)
    link: Link | None = None  # If it is a child.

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
    def root_workflow(self) -> str:
        """The name of the workflow whose controllers and workers drive it."""
        return self.link.descent.root if self.link else self.workflow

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
    def outcomes(self) -> list[Pending]:
        return self.progress.outcomes

    @property
    def pause(self) -> str:
        """Why it needs a resume: it is paused, or a child is while others wait."""
        return self.wait.pause if self.status in ("waiting", "paused") else ""

    @property
    def unsettled(self) -> bool:
        """Whether its own outcome or a child's is unknown. It then stays open after its end."""
        return bool(self.progress.ledger.unknown or self.children.waiting_for("outcome"))

    @property
    def consent(self) -> Pending | None:
        """The approval that the user is being asked for. A question comes before it."""
        pending = self.pending if self.status == "waiting" else []
        asked = (each for each in pending if each.approver == "owner")
        return None if any(each.kind == "question" for each in pending) else next(asked, None)

    def consent_question(self, asked: Pending | None) -> str:
        text = self.mask.text(asked.description) if asked else ""
        return text and f"Please confirm: {text}" + "." * (text[-1] not in ".?!")

    def find(self, pending_id: str) -> Pending | None:
        """What a decision with this id would settle, in this run or below it."""
        own = (each for each in (*self.awaited, *self.outcomes) if each.id == pending_id)
        return next(own, None) or self.children.find(pending_id)

    @property
    def pending(self) -> list[Pending]:
        waiting = self.status == "waiting"
        own = [*(self.awaited if waiting else ()), *self.outcomes]
        return [*own, *self.children.pending(questions=waiting)] if self.children.waits else own

    @property
    def timer(self) -> float | None:
        """When its own wait or a child's expires. A run that cannot be set up can wake no child."""
        below = () if self.wait.cause == "setup" else self.children.timers.values()
        return min(filter(None, [self.wait.wake_at, *below]), default=None)

    @property
    def wake_at(self) -> float | None:
        """When a run at rest needs a driver for a timer. A child leaves that to its parent."""
        return None if self.link or self.status in FINAL else self.timer

    @property
    def due_at(self) -> float | None:
        """As `wake_at`, or at once if it may owe a notice or has something for its children."""
        owed = self.notices.wanted and self.notices.position != self.position
        return self.updated if owed or self.children.outbox else self.wake_at

    @property
    def held(self) -> bool:
        """Whether it may do nothing until it hears from its parent, or from cancelled children."""
        if self.commands.cancel:
            return bool(self.children.working)
        return bool(self.link and not self.link.open and self.status not in FINAL)

    def fate(self, command_id: str) -> str | None:
        """Why a command was dropped, or "" if it applied. None until the run it is for takes it."""
        if command_id not in self.children.carried:
            return self.commands.taken.get(command_id)
        return TOO_LATE if self.status in FINAL else None

    @property
    def strides(self) -> int:
        """A count that rises whenever the run moves or starts a call."""
        return len(self.path) + len(self.progress.ledger.started)

    def extend(self, events: Iterable[Event]) -> list[Event]:
        for event in (events := list(events)):
            self.apply(event)
        return events

    def apply(self, event: Event) -> None:
        before, unknown = self.progress.state, self.progress.ledger.unknown
        asked = (*self.awaited, *unknown.values()) if unknown or self.wait.pending else ()
        if self.children.waits:
            self.decisions.close(self.children.closed_by(event), event)
        if isinstance(event, ev.Said):  # The conversation shows what they were answering.
            consent = self.find(event.consents) or self.consent
            self.progress.conversation.tell(self.consent_question(consent))
        event.position, self.updated = self.position, event.at
        self.position += 1
        if self.status != "running" and self._wakes(event):
            self.status, self.reason = "running", ""
        if isinstance(event, ev.Command):
            self.commands.take(event)
        if self.crashes and isinstance(event, _PROGRESS):
            self.crashes = 0
        self.progress.apply(event)
        if isinstance(event, ev.AnyCommand) and event.to:
            self._relay(event, event.to)
        else:
            dispatch(self, event)
        if asked:
            still = {each.id for each in (*self.awaited, *unknown.values())}
            self.decisions.close((each for each in asked if each.id not in still), event)
        self.secrets.learn(event, self.progress.state, before)

    def _wakes(self, event: Event) -> bool:
        """Whether a run at rest is running after this event. Only a command wakes a held child."""
        if self.status in FINAL and isinstance(event, ev.Decided):
            return False
        if self.held or self.status in FINAL:
            return isinstance(event, ev.Command | ev.Forked)
        return not isinstance(event, ev.Notified | ev.Delivered)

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
        if event.descent:
            self.link, self.progress.forked = Link(event.descent), event.descent.forked
        self.path = [event.phase]

    def on_moved(self, event: ev.Moved) -> None:
        self.progress.change(event.patch)
        self.progress.conversation.tell(event.message)
        waited = event.cause in ("expiry", "signal") and self.wait.since is not None
        self.progress.enter(event.to, event.skip, after_wait=waited)
        self.path.append(event.to)
        self.wait = Wait()
        self._dismiss(f"its parent moved to {event.to}.", event.at)
        if event.to in ENDS:
            self.status, self.reason, self.output = ENDS[event.to], event.reason, event.output

    def on_rested(self, event: ev.Rested) -> None:
        self.status, self.reason = event.status, event.reason
        if event.arguments:
            self.progress.ask_approval(_call_key(event.pending[0].id), event.arguments)
        if event.status == "waiting":
            self.progress.share_reply()
            for text in self.children.speak():
                if text not in self.progress.conversation.told:
                    self.progress.conversation.tell(text)
        elif event.status in FINAL:
            self.progress.ledger.close()
            self._dismiss("its parent has ended.", event.at)
        if self.link:
            self.link.open = False
        self.wait = self.wait.renewed(event, self.progress.revision)

    def on_notified(self, event: ev.Notified) -> None:
        notices = self.notices
        notices.wanted, notices.crashes = True, notices.crashes + 1 if event.crashed else 0
        if event.error:
            notices.failures += 1
        else:
            notices.last, notices.position, notices.failures = event.key, self.position, 0

    def on_heard(self, event: ev.Heard) -> None:
        signals = self.commands.signals
        signals.remove(signal := next(each for each in signals if each.name == event.name))
        if event.to:
            self._relay(signal, event.to)
        elif not event.refused:
            self.progress.hear_signal(event.name, event.patch)

    def on_interrupted(self, event: Interrupted) -> None:
        self.crashes += event.cause == "crash"

    def on_migrated(self, event: ev.Migrated) -> None:
        self.version = event.version
        self.progress.migrate(event.phase, event.patch)

    def on_forked(self, event: ev.Forked) -> None:
        self.options, self.created, self.trace = event.options, event.at, event.trace
        self.wait, self.commands.cancel = Wait(), None
        self.notices, self.children = Notices(self.notices.wanted), Children()
        self.progress.fork(event.source)

    def on_said(self, event: ev.Said) -> None:
        if event.consents:
            self.progress.consent_by_message(_call_key(event.consents), event.text)
            self.wait = Wait()
            return
        kinds = {pending.kind for pending in self.awaited}
        self.progress.hear_message(event.text, event.files)
        self.children.tell_all(event)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)
        elif kinds and "signal" not in kinds:  # Chatting does not put off a signal's deadline.
            self.wait = Wait()

    def on_signalled(self, event: ev.Signalled) -> None:
        self.commands.signals.append(event)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)

    def on_decided(self, event: ev.Decided) -> None:
        progress, asked = self.progress, self.find(event.pending)
        approver = asked.approver if asked else "operator"
        who = "the user declined" if approver == "owner" else "a person rejected"
        why = f"{who} it. {event.text}".strip()
        if lost := progress.ledger.unknown_call(event.pending):
            if not progress.resolve(lost, event.verdict, event.text, event.patch):
                return  # The run has moved on, and waits for something else.
        elif event.pending.startswith("review"):
            # Older journals do not name the exit. It was then the last to be verified.
            trigger = self.wait.exit or [*progress.visit.verdicts][-1]
            progress.review(trigger, event.verdict == "approve", why)
        elif event.verdict == "approve":
            key = _call_key(event.pending)
            if event.arguments:
                progress.correct_call(key, event.arguments, event.pinned)
            progress.approve(key, approver)
        else:
            progress.reject(_call_key(event.pending), why)
        self.wait = Wait()

    def on_corrected(self, event: ev.Corrected) -> None:
        self.progress.correct(event.patch)
        if self.wait.is_late(event):
            self.wait = replace(self.wait, expired=True)

    def on_resumed(self, event: ev.Resumed) -> None:
        theirs = self.wait.cause == "child_budget"
        self.progress.resume(self.wait.cause, None if theirs else event.budget)
        self.children.resume(event, with_budget=theirs)

    def on_cancelled(self, event: ev.Cancelled) -> None:
        self.commands.cancel = event
        self.decisions.close(self.awaited, event)
        self._dismiss(event.reason, event.at, event.by)

    def on_dropped(self, event: ev.Dropped) -> None:
        self.commands.taken.setdefault(event.id, event.reason)

    # A tree of runs: see `tree/`.

    def on_spawned(self, event: Spawned) -> None:
        self.children.spawn(event.key)

    def on_granted(self, event: ev.Granted) -> None:
        self.children.grant(event, self.usage.seconds)

    def on_delivered(self, event: ev.Delivered) -> None:
        self.children.outbox = []

    def on_allowed(self, event: ev.Allowed) -> None:
        assert self.link
        self.link.leg, self.link.open, self.progress.allowance = event.leg, True, event.allowance

    def on_child_rested(self, event: ev.ChildRested) -> None:
        self.progress.charge(self.children.hear(event, self.usage.seconds))
        self.commands.taken |= self.children.outcomes(event)
        if self.link and not self.link.open:
            # The report was not asked for, as when a person has cancelled that child. This run
            # may take it in, with no step to spend, so that its own parent hears of it.
            frozen = (self.progress.allowance or Budget()) | Budget(steps=self.usage.steps)
            self.link.open, self.progress.allowance = True, frozen
        if event.status in FINAL:
            call = self.progress.calls[event.call]
            call.status, call.outcome = "new", "ok" if event.status == "completed" else "business"

    def _dismiss(self, reason: str, at: float, by: str | None = None) -> None:
        for key in self.children.live:  # A run that has ended takes no report that would say so.
            self.progress.calls[key].outcome = "business"
        self.children.dismiss(reason, at, by)

    def _relay(self, command: ev.AnyCommand, route: str) -> None:
        if isinstance(command, ev.Said):
            self.progress.conversation.overhear(command.text, command.files)
            self.progress.keep(command.files)
        elif vars(command).get("verdict") == "happened" and route not in self.children.live:
            self.progress.confirm(route)
        self.children.relay(command, route)
        if self.children.live:
            self.wait = replace(self.wait, expired=True) if self.wait.is_late(command) else Wait()


def _call_key(approval_id: str) -> str:
    return approval_id.split("-")[1]
