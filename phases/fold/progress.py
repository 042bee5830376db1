"""The fold of what happens inside phases. It runs none of the workflow's code."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

from ...models import Message, Usage
from ...tools.outcome import SUCCESS
from ...tools.state.codec import Json
from ...tools.state.patch import Patch, apply
from .. import events as ev
from ..budget import Budget, Halt
from .loop_detector import Watch
from .transcript import Entry, Transcript
from .turn import Slot, Turn, page


@cache
def _handler(kind: str) -> str:
    return sys.intern(f"on_{kind}")  # Python caches its look-ups of interned names only.


@dataclass
class Visit:
    """One stay in a phase. A new one starts blank, so no earlier result can pass for its own."""

    phase: str
    transcript: Transcript
    usage: Usage = ev.FREE
    turn: Turn | None = None
    entry: Entry = field(default_factory=lambda: Entry("turn"))  # The turn's, in the transcript.
    ids: set[str] = field(default_factory=set)
    written: dict[tuple[str, str], Slot] = field(default_factory=dict)  # The calls by code.
    confirmed: set[str] = field(default_factory=set)  # Lost calls that did happen, by likeness.
    long: dict[str, str] = field(default_factory=dict)  # Whole results, by handle.
    room: int | None = None  # Characters that fit, once the server has said that more do not.
    earlier: int = 0  # How many of the run's calls came before this visit.
    recalled: bool = False
    asked: ev.Asked | None = None  # The last request.
    answered: bool = False  # The model has had a turn.
    question: str = ""  # Put by code, and not yet answered.
    unsaid: list[str] = field(default_factory=list)  # Text replies since the last tool ran.
    succeeded: bool = False  # A tool did, in the last turn.
    chosen: set[str] = field(default_factory=set)
    heard: set[str] = field(default_factory=set)  # The signals whose exits are to be tried.
    verdict: ev.Verified | None = None
    reviewed: bool = False  # A person has rejected the work as it stands.
    pending: tuple[ev.Pending, ...] = ()
    since: float | None = None  # When the wait began.
    expired: bool = False


class Progress:
    """The current visit, and what visits hand on to each other."""

    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self.owner: str | None = None
        self.state: Json = {}
        self.revision = 0  # Counts changes of state and messages: each voids an approval.
        self.conversation: list[Message] = []
        self.unread = False
        self.usage = ev.FREE
        self.budgets: dict[str | None, Budget] = {}  # Overrides, for a phase or for the run.
        self.visit = Visit("", Transcript([]))
        self.busy: dict[str, ev.Intent] = {}
        self.calls: list[Slot] = []
        self.unknown: dict[str, tuple[Slot, ev.Pending]] = {}
        self.rejections: dict[str, int] = defaultdict(int)
        self.watch = Watch()
        self.halt: Halt | None = None
        self.fatal: str | None = None
        self.forked = False
        self.secrets: set[str] = set()  # Names of fields and arguments.

    @property
    def turn(self) -> Turn:
        assert self.visit.turn is not None
        return self.visit.turn

    @property
    def committed(self) -> bool:
        """An at-most-once call of this phase has succeeded, so a last word cannot turn it back."""
        mine = (slot for slot in self.calls if slot.phase == self.visit.phase)
        return any(not slot.idempotent and slot.outcome in SUCCESS for slot in mine)

    def apply(self, event: ev.Event) -> None:
        if event.worked:
            self.charge(Usage(seconds=event.worked))
        if isinstance(event, ev.Intent):
            self.busy[event.key] = event
        elif isinstance(event, ev.Result):
            self.busy.pop(event.key, None)
            self.charge(event.usage)
        getattr(self, _handler(event.type))(event)

    def charge(self, usage: Usage) -> None:
        if usage is not ev.FREE:
            self.usage += usage
            self.visit.usage += usage

    def change(self, patch: Patch) -> None:
        if patch:
            self.state = apply(self.state, patch)
            self.revision += 1
            self.visit.verdict, self.visit.pending = None, ()

    def on_asked(self, event: ev.Asked) -> None:
        self.visit.transcript.ask(event)
        for message in event.examples or ():
            self.visit.ids.add(message.call_id)
        self.visit.asked = event

    def on_recalled(self, event: ev.Recalled) -> None:
        slots = self.recallable()
        slots = slots[len(slots) - event.count :]
        exchanges = [(slot.place, slot.exchange()) for slot in slots]
        self.visit.transcript.recall(exchanges)
        self.visit.ids |= {result.call_id for _, (_, result) in exchanges}  # A model may copy one.
        self.visit.long |= {slot.key: slot.whole for slot in slots if slot.whole}
        self.visit.recalled = True

    def recallable(self) -> list[Slot]:
        """The calls of earlier visits that have a result."""
        return [slot for slot in self.calls[: self.visit.earlier] if slot.status == "settled"]

    def on_replied(self, event: ev.Replied) -> None:
        visit = self.visit
        asked = None if event.by_code else visit.asked
        closing = bool(asked and asked.closing)
        if not closing:
            visit.succeeded, visit.chosen = False, set()
            visit.verdict, visit.reviewed = None, False
        turn = visit.turn = Turn.of(event, self.usage.steps, visit.phase, visit.ids, closing)
        turn.private = bool(asked and asked.private)
        visit.entry = visit.transcript.add("turn", turn.message())
        if turn.spoke and turn.speech:
            visit.unsaid.append(turn.speech)
        if event.by_code:
            visit.written |= {(s.call.name, s.call.arguments): s for s in turn.slots.values()}
        else:
            self.unread, visit.answered = False, True
        self._close_if_settled()

    def on_unanswered(self, event: ev.Unanswered) -> None:
        transcript = self.visit.transcript
        room = min(transcript.size + len(transcript.system), self.visit.room or 10**9) // 2
        if event.overflow and event.key == "turn" and (room >= 200 or not self.visit.room):
            self.visit.room = room
        else:
            self.halt = Halt("model", event.error)

    def on_called(self, event: ev.Called) -> None:
        slot = self.turn.slots[event.key]
        if not slot.attempts:
            self.watch.repeats[event.like] += 1
            self.turn.repeats[event.like] += 1
            self.calls.append(slot)
            slot.place, self.visit.unsaid = len(self.conversation), []
        slot.status, slot.attempts, slot.base = "running", slot.attempts + 1, len(self.turn.merged)
        slot.idempotent, slot.like, slot.summary = event.idempotent, event.like, None

    def on_returned(self, event: ev.Returned) -> None:
        slot = self.turn.slots[event.key]
        slot.status, slot.returned = "returned", event
        if event.kind == "unknown":
            self._lose(slot, event.text)
        elif event.kind == "fatal":
            self.fatal = self.fatal or event.text
            self.turn.abandoned = "the run has failed"
            self.settle(slot, "fatal", "The tool failed.")
        elif not event.patch and not event.long:
            self._accept(slot, event)

    def on_summarising(self, event: ev.Summarising) -> None:
        pass

    def on_summarised(self, event: ev.Summarised) -> None:
        self.turn.slots[event.key].summary = event.text

    def on_merged(self, event: ev.Merged) -> None:
        slot = self.turn.slots[event.key]
        assert slot.returned is not None
        self.turn.merged.append(slot.returned.patch)
        self.change(slot.returned.patch)
        self._accept(slot, slot.returned)

    def _accept(self, slot: Slot, returned: ev.Returned) -> None:
        if returned.long:
            self.visit.long[slot.key] = slot.whole = returned.text
        if returned.kind == "ok":
            # What is not safe to repeat is no poll, however its receipt number changes.
            news = returned.text if slot.idempotent else ""
            self.turn.progress |= self.watch.returned(slot.like, news, returned.patch)
        slot.returned = None
        self.settle(slot, returned.kind, slot.shown(returned))

    def on_refused(self, event: ev.Refused) -> None:
        if event.why == "void":
            self.turn.abandoned = "the user has written since"
        outcome = "argument" if event.why == "argument" else "refused"
        self.settle(self.turn.slots[event.key], outcome, event.text)

    def on_chose(self, event: ev.Chose) -> None:
        self.turn.chosen.add(event.exit)
        self.settle(self.turn.slots[event.key], "chosen", "Chosen.")

    def on_read(self, event: ev.Read) -> None:
        text = page(self.visit.long[event.handle], event.start)
        self.turn.progress |= self.watch.returned(event.handle, str(event.start), [])
        self.settle(self.turn.slots[event.key], "read", text)

    def on_read_state(self, event: ev.ReadState) -> None:
        self.turn.progress |= self.watch.returned("state", event.text, [])
        self.settle(self.turn.slots[event.key], "read", event.text)

    def on_verifying(self, event: ev.Verifying) -> None:
        pass

    def on_verified(self, event: ev.Verified) -> None:
        self.visit.verdict = event
        self.rejections[event.key] = self.rejections[event.key] + 1 if event.reasons else 0
        if event.reasons:
            self.visit.unsaid = []
            reasons = "".join(f"\n- {reason}" for reason in event.reasons)
            self.visit.transcript.note(f"The work was checked and rejected. Mend this:{reasons}")

    def on_faulted(self, event: ev.Faulted) -> None:
        self.fatal = self.fatal or event.error

    def on_withdrawn(self, event: ev.Withdrawn) -> None:
        for key in event.keys:
            if isinstance(self.busy.pop(key), ev.Called):
                slot = self.turn.slots[key]
                slot.status, slot.attempts = "new", slot.attempts - 1
                if not slot.attempts:
                    self.watch.repeats[slot.like] -= 1
                    self.turn.repeats[slot.like] -= 1
                    self.calls.remove(slot)

    def on_interrupted(self, event: ev.Interrupted) -> None:
        for intent in self.busy.values():
            self.charge(intent.estimate)
            if isinstance(intent, ev.Called):
                slot = self.turn.slots[intent.key]
                slot.status = "new"
                if not slot.idempotent:
                    self._lose(slot, f"{intent.tool} was interrupted by a {event.cause}")
        self.busy.clear()

    def _lose(self, slot: Slot, why: str) -> None:
        slot.status = slot.outcome = "unknown"
        pending = ev.Pending(
            id=f"outcome-{slot.key}-{slot.attempts}",
            kind="outcome",
            description=f"{why}. Whether it took effect is unknown.",
            call=slot.call,
        )
        self.unknown[pending.id] = slot, pending

    def settle(self, slot: Slot, outcome: str, text: str) -> None:
        slot.status, slot.outcome, slot.text = "settled", outcome, text
        del self.turn.open[slot.key]
        self._close_if_settled()

    def _close_if_settled(self) -> None:
        visit, turn = self.visit, self.turn
        if turn.open:
            return
        worked, failed = set(), set()
        for slot in turn.slots.values():
            visit.entry.add(Message("tool", slot.text, call_id=slot.call.id))
            visit.succeeded |= slot.outcome in SUCCESS
            if slot.outcome == "ok":
                worked.add(slot.call.name)
            elif slot.outcome in ("empty", "argument", "business", "transient"):
                failed.add(slot.call.name)
        # After a turn by code, the model has seen nothing that a note could build on.
        visit.transcript.unsent = visit.entry if turn.slots and not turn.reply.by_code else None
        visit.chosen |= turn.chosen
        self.watch.turned(turn.progress, worked, failed)
