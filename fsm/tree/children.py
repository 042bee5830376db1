"""The two parts of the fold that join a tree: a run's `Children`, and a child's `Link`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...models import Usage
from ...phases import Budget, Pending
from ...phases.events import FREE, Event
from .. import events as ev

OUT_OF_BUDGET = ("budget", "phase_budget", "child_budget")  # Causes of a pause.
TOO_LATE = "The child run ended before it could take this."
Keys = dict[str, None]  # Of calls, in order.


@dataclass(slots=True)
class Link:
    """A child's side: where it comes from, and whether it may work."""

    descent: ev.Descent
    leg: int = 0
    open: bool = False  # From an `Allowed`, or a child's report, until it next rests.


@dataclass(slots=True)
class Child:
    """What a parent knows of one child, as of that child's last report."""

    status: str = "new"
    reason: str = ""
    cause: str = "allowance"  # Of a pause. A new child also lacks nothing but a share.
    spent: Usage = FREE
    message: str = ""
    leg: int = 0  # The last that was granted.
    allowance: Budget | None = None
    began: float = 0.0  # The parent's working seconds when it last set the child going.
    mail: list[ev.AnyCommand] = field(default_factory=list)  # To go with its next leg.
    resolving: list[Pending] = field(default_factory=list)  # The outcomes that its mail answers.
    dismissed: bool = False  # It has been told to end, and gets no more legs.

    @property
    def is_paused(self) -> bool:
        """Whether it, or a run below it, needs a resume."""
        return self.cause not in ("", "allowance")


@dataclass(slots=True)
class Children:
    """A run's children, by the keys of their calls.

    `live` ones have not ended. Of those, `working` ones owe a report. `ready` and `hungry` ones
    want a leg.
    """

    all: dict[str, Child] = field(default_factory=dict)
    live: Keys = field(default_factory=dict)
    working: Keys = field(default_factory=dict)
    ready: Keys = field(default_factory=dict)  # With mail.
    hungry: Keys = field(default_factory=dict)  # With none, but work to do if there is budget.
    timers: dict[str, float] = field(default_factory=dict)
    waits: dict[str, dict[str, Pending]] = field(default_factory=dict)  # By the child's own ids.
    asker: str = ""  # The one whose question the user was shown, and who gets their messages.
    outbox: list[tuple[str, ev.AnyCommand]] = field(default_factory=list)
    carried: dict[str, str] = field(default_factory=dict)  # Commands not yet taken, with for whom.

    def pending(self, questions: bool) -> Iterator[Pending]:
        """What they wait for, under ids that lead to them. The asker's question comes first."""
        signals = set[str]()
        for key in sorted(self.waits, key=lambda key: (key != self.asker, _place(key))):
            for each in self.waits[key].values():
                if each.kind != "signal":
                    if each.kind != "question" or questions or key == self.asker:
                        yield each.model_copy(update={"id": f"{key}-{each.id}"})
                elif each.id not in signals:  # It is sent by name, and goes to the first.
                    signals.add(each.id)
                    yield each

    def find(self, pending_id: str) -> Pending | None:
        key, _, inner = pending_id.partition("-")
        return self.waits.get(key, {}).get(inner)

    def closed_by(self, event: Event) -> list[Pending]:
        """What they wait for that this event of their parent's is about to settle or void."""
        keys = [*self.waits] if isinstance(event, ev.Said | ev.Moved | ev.Cancelled) else []
        if id := vars(event).get("consents") or (isinstance(event, ev.Decided) and event.pending):
            found = self.find(id)
            return [found.model_copy(update={"id": id})] if found else []
        if isinstance(event, ev.Said | ev.Corrected) and event.to:
            keys = [event.to] if event.to in self.waits else []
        waits = [(k, p) for k in keys for p in self.waits[k].values() if p.kind != "outcome"]
        if isinstance(event, ev.ChildRested):
            waits = [(event.call, self.waits[event.call][id]) for id in event.gone]
        return [each.model_copy(update={"id": f"{key}-{each.id}"}) for key, each in waits]

    def waiting_for(self, kind: str) -> list[str]:
        keys = (key for key, ids in self.waits.items() if any(p.kind == kind for p in ids.values()))
        return sorted(keys, key=_place)

    def first_to_await(self, pending_id: str) -> str:
        keys = (key for key, ids in self.waits.items() if pending_id in ids)
        return min(keys, key=_place, default="")

    def spawn(self, key: str) -> None:
        self.all[key], self.live[key], self.hungry[key] = Child(), None, None

    def grant(self, event: ev.Granted, seconds: float) -> None:
        key, child = event.key, self.all[event.key]
        if key not in self.working:
            self.working[key], child.began = None, seconds
        child.leg, child.allowance = child.leg + 1, event.allowance
        leg = ev.Allowed(id=f"leg-{child.leg}", sent=0, leg=child.leg, allowance=event.allowance)
        self.outbox += [(key, command) for command in (*child.mail, leg)]
        child.mail, child.resolving = [], []
        self._unqueue(key)

    def _unqueue(self, key: str) -> None:
        for keys in self.ready, self.hungry, self.timers:
            keys.pop(key, None)

    def hear(self, report: ev.ChildRested, seconds: float) -> Usage:
        """Take a child's report, and give what the parent has to pay for it."""
        key, child, before = report.call, self.all[report.call], self.all[report.call].spent
        child.status, child.reason, child.cause = report.status, report.reason, report.cause
        child.spent, child.message = report.spent, report.message
        self.working.pop(key, None)
        waits = self.waits.get(key, {}) | {each.id: each for each in report.pending}
        self._keep(key, [each for each in waits.values() if each.id not in report.gone])
        if report.status not in ("waiting", "paused"):
            del self.live[key]
            self._unqueue(key)
        else:
            self.hungry |= {key: None} if report.cause == "allowance" else {}
            self.timers |= {key: report.wake_at} if report.wake_at else {}
        if key == self.asker and not self._asks(key):
            self.asker = ""
        # Time in which children worked side by side counts once, as it does for parallel calls.
        late = child.began + report.spent.seconds - before.seconds - seconds
        return replace(report.spent + _negative(before), seconds=max(late, 0.0))

    def outcomes(self, report: ev.ChildRested) -> dict[str, str]:
        """What became of the commands carried to this child: why each was dropped, or ""."""
        known = dict(report.taken)
        if report.call not in self.live:
            known = {id: TOO_LATE for id, key in self.carried.items() if key == report.call} | known
        for id in known:
            del self.carried[id]
        return known

    def _asks(self, key: str) -> bool:
        return any(each.kind == "question" for each in self.waits.get(key, {}).values())

    def _keep(self, key: str, waits: list[Pending]) -> None:
        self.waits[key] = {each.id: each for each in waits}
        if not waits:
            del self.waits[key]

    def speak(self) -> list[str]:
        """What the user is told as the run rests. They are asked one question at a time."""
        if not self._asks(self.asker):
            self.asker = next(iter(self.waiting_for("question")), "")
        speakers = [key for key in self.waiting_for("signal") if not self._asks(key)]
        return [self.all[key].message for key in (*speakers, self.asker) if key]

    def relay(self, command: ev.AnyCommand, route: str) -> None:
        """Pass a command one step down. What it answers is pending no more."""
        key, _, below = route.partition("-")
        changes: dict[str, Any] = {"to": below}
        if isinstance(command, ev.Decided):
            changes["pending"] = command.pending.partition("-")[2]
            # A child that has ended sends no more reports, so a refusal would never be heard of.
            changes["seen"] = command.seen if self.gets_legs(key) else None
        elif isinstance(command, ev.Said):
            changes["consents"] = command.consents.partition("-")[2]
        self._mail(key, command := replace(command, **changes))
        self.carried |= {command.id: key} if self.gets_legs(key) else {}

    def gets_legs(self, key: str) -> bool:
        return key in self.live and not self.all[key].dismissed

    def tell_all(self, said: ev.Said) -> None:
        """A message that answers no question. It voids the children's approvals too."""
        for key in self.live:
            questions = (p.id for p in self.waits.get(key, {}).values() if p.kind == "question")
            if all(map(route_of, questions)):  # The child that asks would take it for the answer.
                self._mail(key, replace(said, for_all=True))

    def resume(self, resumed: ev.Resumed, with_budget: bool) -> None:
        """Pass a resume to the paused children, and to those with an outcome to look up again."""
        unsure = {*self.waiting_for("outcome")}
        for key in self.live:
            child = self.all[key]
            if (child.is_paused or key in unsure) and key not in self.working:
                budget = resumed.budget if with_budget and child.cause in OUT_OF_BUDGET else None
                self._mail(key, replace(resumed, budget=budget))

    def _mail(self, key: str, command: ev.AnyCommand) -> None:
        waits = self.waits.get(key, {}).values()
        self._keep(key, [each for each in waits if not _answers(command, each)])
        if isinstance(command, ev.Decided) and not self.gets_legs(key):
            self.outbox.append((key, replace(command, position=0)))  # It resolves an outcome.
        elif key in self.live:
            child = self.all[key]
            child.mail.append(replace(command, position=0))
            child.resolving += [p for p in waits if p.kind == "outcome" and _answers(command, p)]
            self.ready[key] = None

    def dismiss(self, reason: str, at: float, by: str | None = None) -> None:
        """Cancel the live ones. That needs no leg, and no room."""
        resolutions = (each for each in self.outbox if not self.gets_legs(each[0]))
        self.outbox = [each for each in resolutions if isinstance(each[1], ev.Decided)]
        self.asker = ""
        for key in [*self.live]:
            self._unqueue(key)
            child, waits = self.all[key], self.waits.get(key, {}).values()
            self._keep(key, [*child.resolving, *(p for p in waits if p.kind == "outcome")])
            child.mail, child.resolving = [], []
            if child.leg:
                cancel = ev.Cancelled(id="leg-end", sent=at, by=by, reason=reason)
                self.working[key], child.dismissed = None, True
                self.outbox.append((key, cancel))
            else:  # It was never created.
                del self.live[key]
                child.status = "cancelled"


def route_of(pending_id: str) -> str:
    """The keys that lead a child's pending id, as in "3.0-1.2". "" for a run's own."""
    keys = re.match(r"(\d+\.\d+-)+", pending_id)
    return keys[0][:-1] if keys else ""


def _answers(command: ev.Command, pending: Pending) -> bool:
    match command:
        case ev.Decided():
            return pending.id == command.pending
        case ev.Said() if command.consents:
            return pending.id == command.consents
        case ev.Signalled():
            return pending.id == f"signal-{command.name}"
    return isinstance(command, ev.Said) and not command.for_all and pending.kind == "question"


def _place(key: str) -> list[int]:
    return [int(number) for number in key.split(".")]


def _negative(usage: Usage) -> Usage:
    counts = ("steps", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    return Usage(**{name: -getattr(usage, name) for name in (*counts, "cost")})
