"""A run is the fold of its events. No guard or tool runs here, so new code cannot alter it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from ..models import Message
from ..phases.events import Event, Interrupted, Pending, Questioned, Result
from ..phases.exit import ENDS
from ..phases.fold.progress import Progress, Visit
from ..phases.fold.transcript import Transcript
from ..tools.state.codec import Json
from . import events as ev
from .masking import Mask

FINAL = ("completed", "gave_up", "failed", "cancelled")
# The test kit sets one that remembers, since its runs read the same lines thousands of times.
reader = ContextVar[Callable[[str], Event]]("reader", default=ev.decode)


class Fold(Progress):
    started: ev.Started

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.position = 0
        self.created = self.updated = 0.0
        self.version = 1
        self.options: Json = {}
        self.status, self.reason = "running", ""
        self.rest: ev.Rested | None = None  # The last, until the run moves or its wait is over.
        self.told: list[str] = []  # To the user, since they last wrote.
        self.output: Any = None
        self.path: list[str] = []
        self.visits: dict[str, int] = defaultdict(int)
        self.signals: list[ev.Signalled] = []
        self.commands: dict[str, str] = {}  # By id: why it was dropped, or "".
        self.keys: set[tuple[str, str]] = set()
        self.cancel: ev.Cancelled | None = None
        self.crashes = 0  # Since any work last finished.
        self.mask = Mask(self.secrets)
        self.trace = ""

    def extend(self, lines: Iterable[str]) -> list[Event]:
        events = list(map(reader.get(), lines))
        for event in events:
            self.apply(event)
        return events

    def apply(self, event: Event) -> None:
        event.position, self.updated = self.position, event.at
        self.position += 1
        self.status, self.reason = "running", ""
        if isinstance(event, ev.Command):
            self.commands[event.id] = ""
            self.keys.update([repeat_key(event)] if event.key else [])
        elif self.crashes and isinstance(event, Result | ev.Rested):
            self.crashes = 0
        super().apply(event)
        self.mask.learn(event, self.state)

    @property
    def pending(self) -> list[Pending]:
        waits = self.visit.pending if self.status == "waiting" else ()
        return [*waits, *(pending for _, pending in self.unknown.values())]

    def is_late(self, command: ev.Command) -> bool:
        """Whether it was sent after the wait expired, however soon a driver noticed that."""
        return bool(self.rest and self.rest.wake_at and command.sent >= self.rest.wake_at)

    def on_started(self, event: ev.Started) -> None:
        self.started, self.created, self.version = event, event.at, event.version
        self.owner, self.options, self.state = event.owner, event.options, event.state
        self.conversation = [*event.conversation, Message("user", event.message)]
        if event.budget:
            self.budgets[None] = event.budget
        self.trace = event.trace
        self._enter(event.phase)

    def _enter(self, phase: str) -> None:
        self.watch.entered(phase, self.state, after_turn=self.visit.turn is not None)
        self.visit, self.rest = Visit(phase, Transcript(self.conversation)), None
        self.visit.earlier = len(self.calls)
        self.path.append(phase)
        self.visits[phase] += 1

    def on_moved(self, event: ev.Moved) -> None:
        self.change(event.patch)
        self._tell(event.message)
        if event.cause == "exhaustion":
            self.watch.failures.clear()
        if event.cause in ("expiry", "signal") and self.visit.since:
            self.watch.forgive()
        self.halt = None
        self._enter(event.to)
        if event.to in ENDS:
            self.status, self.reason, self.output = ENDS[event.to], event.reason, event.output

    def _tell(self, text: str) -> None:
        if text:
            self.told.append(text)
            self.conversation.append(Message("assistant", text))

    def _share_reply(self) -> None:
        turn = self.visit.turn
        if turn and turn.spoke and turn.speech:
            turn.told, self.visit.unsaid = True, []
            self._tell(turn.reply.text)

    def on_questioned(self, event: Questioned) -> None:
        visit = self.visit
        if not self.turn.slots and not self.turn.told:  # It takes the place of unseen text.
            visit.transcript.take_back(visit.entry)
        self.turn.told, visit.question, visit.unsaid = True, event.text, []
        self._tell(event.text)
        visit.transcript.add("conversation", self.conversation[-1])

    def on_heard(self, event: ev.Heard) -> None:
        self.signals.remove(next(s for s in self.signals if s.name == event.name))
        if not event.refused:
            self.change(event.patch)
            self.visit.heard.add(event.name)

    def on_rested(self, event: ev.Rested) -> None:
        self.status, self.reason, self.rest = event.status, event.reason, event
        self.visit.pending = event.pending
        if event.status == "waiting":
            self.visit.since = self.visit.since or event.at
            self._share_reply()

    def on_interrupted(self, event: Interrupted) -> None:
        self.crashes += event.cause == "crash"
        super().on_interrupted(event)

    def on_migrated(self, event: ev.Migrated) -> None:
        self.version, self.visit.phase = event.version, event.phase
        self.change(event.patch)

    def on_forked(self, event: ev.Forked) -> None:
        self.forked, self.options, self.created = True, event.options, event.at
        self.halt = self.fatal = self.cancel = self.rest = None
        self.visit.since = self.visit.verdict = None
        self.trace = event.trace

    def on_said(self, event: ev.Said) -> None:
        self._share_reply()
        turn = self.visit.turn
        if turn and turn.private and not turn.slots:  # Or the model would think that it was read.
            self.visit.transcript.take_back(self.visit.entry)
        self.told, self.unread, self.halt = [], True, None
        self.visit.question, self.visit.unsaid = "", []
        self.revision += 1
        self.watch.forgive()
        self.conversation.append(Message("user", event.text))
        self.visit.transcript.add("conversation", self.conversation[-1])
        kinds = {pending.kind for pending in self.visit.pending}
        self.visit.pending = ()
        if self.is_late(event):
            self.visit.expired = True
        elif kinds and "signal" not in kinds:  # Chatting does not put off a signal's deadline.
            self.rest = self.visit.since = None

    def on_signalled(self, event: ev.Signalled) -> None:
        self.signals.append(event)
        self.visit.expired |= self.is_late(event)

    def on_decided(self, event: ev.Decided) -> None:
        if event.pending in self.unknown:
            self._resolve(event)
            return
        kind = next(p.kind for p in self.visit.pending if p.id == event.pending)
        self.visit.pending, self.rest, self.visit.since = (), None, None
        why = f"a person rejected it. {event.text}".strip()
        if kind == "review":
            self._review(event.verdict == "approve", why)
            return
        slot = self.turn.slots[event.pending.split("-")[1]]
        if event.verdict == "approve":
            slot.approved = self.revision
        else:
            self.turn.abandoned = "a call before it was rejected"
            self.settle(slot, "rejected", f"Not run: {why}")

    def _review(self, accepted: bool, why: str) -> None:
        visit = self.visit
        assert visit.verdict is not None
        self.rejections[visit.verdict.key] = 0
        self.watch.forgive()
        if accepted:
            visit.verdict = replace(visit.verdict, reasons=())
        else:
            visit.reviewed = True
            visit.transcript.note(f"The work was reviewed, and {why}")

    def _resolve(self, event: ev.Decided) -> None:
        slot, _ = self.unknown.pop(event.pending)
        self.change(event.patch)
        slot.outcome = "ok" if event.verdict == "happened" else "not_run"
        if self.visit.turn is None or self.turn.open.get(slot.key) is not slot:
            return  # The run has left that visit.
        self.rest, self.visit.since, self.visit.expired = None, None, False
        if event.verdict == "retry":
            slot.status, slot.approved = "new", self.revision
        else:
            self.turn.progress = True
            self.visit.confirmed.add(slot.like)
            self.settle(slot, "ok", event.text or "A person confirmed that this happened.")

    def on_resumed(self, event: ev.Resumed) -> None:
        cause = self.rest.cause if self.rest else ""
        self.halt = self.visit.room = None
        if cause in ("loop", "stuck"):
            self.watch.forgive()
            made = self.visit.written.items()
            self.visit.written = {call: slot for call, slot in made if slot.outcome != "transient"}
        if event.budget:
            whose = self.visit.phase if cause == "phase_budget" else None
            self.budgets[whose] = self.budgets.get(whose, event.budget) | event.budget

    def on_cancelled(self, event: ev.Cancelled) -> None:
        self.cancel = event

    def on_dropped(self, event: ev.Dropped) -> None:
        self.commands.setdefault(event.id, event.reason)


def folded(run_id: str, events: Iterable[Event]) -> Fold:
    fold = Fold(run_id)
    for event in events:
        fold.apply(event)
    return fold


def repeat_key(command: ev.Command) -> tuple[str, str]:
    kind = f"signal {command.name}" if isinstance(command, ev.Signalled) else command.type
    return kind, command.key or ""
