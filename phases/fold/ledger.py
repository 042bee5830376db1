"""Every call of a run, and what became of it."""

from dataclasses import dataclass, field
from typing import Literal

from ...models import Call, File, Message
from ...tools.outcome import SUCCESS
from ..events import Called, Pending, Returned
from .transcript import well_formed


@dataclass(slots=True)
class CallState:
    """One call, on its way: new, running, returned, and settled once its change is merged.

    A call that is refused goes straight to settled. If an at-most-once call is lost while it
    runs, it is unknown until a look-up or a person resolves it. One with a child run is spawned
    until that has ended, and then new again.
    """

    key: str  # The turn and the position in it, as in "3.0".
    call: Call
    phase: str
    status: Literal["new", "spawned", "running", "returned", "unknown", "settled"] = "new"
    attempts: int = 0
    idempotent: bool = False
    fingerprint: str = ""
    pinned: str = ""  # Its arguments with their defaults: see `phases/arguments.py`.
    base: int = 0  # How many changes the turn had made to the state when it started.
    approved: dict[str, int] = field(default_factory=dict)  # At which revision, by approver.
    proposed: Call | None = None  # As it was made, if a person has corrected its arguments.
    remarks: list[str] = field(default_factory=list)  # For the model, ahead of its result.
    began: float = 0.0  # When its last attempt started.
    overran: bool = False  # That attempt was given up on while it ran, so it may run yet.
    looked_up: bool = False  # The outside system has been asked about that attempt.
    returned: Returned | None = None  # Until it is merged.
    summary: str | None = None
    outcome: str = ""  # A tool's kind of outcome, or "refused", "rejected", "chosen" or "read".
    text: str = ""  # The result, as the model sees it.
    whole: str = ""  # The result, if the model sees only a part.
    files: tuple[File, ...] = ()  # Those that it returned.
    place: int = 0  # How many messages of the conversation came before it.
    child: str = ""  # The id of its child run.

    def exchange(self) -> tuple[Message, Message]:
        """The call and its result, for a later visit. Its id is new, as visits may share ids."""
        turn, position = map(int, self.key.split("."))
        call = well_formed(Call(self.call.name, self.call.arguments, f"e{turn:04}p{position:03}"))
        result = Message("tool", self.text, call_id=call.id, files=self.files)
        return Message("assistant", calls=(call,)), result


@dataclass(slots=True)
class Ledger:
    """The one owner of each `CallState`. Other parts of the fold refer to a call by its key.

    A call is in `started` once, if it has an attempt, and in `unknown` while it has that status.
    """

    calls: dict[str, CallState] = field(default_factory=dict)
    started: list[str] = field(default_factory=list)
    unknown: dict[str, Pending] = field(default_factory=dict)

    def history(self, stop: int | None = None) -> list[CallState]:
        """The calls whose tools were started, in that order."""
        return [self.calls[key] for key in self.started[:stop]]

    def has_effect(self, phase: str) -> bool:
        """Whether an at-most-once call, or a child that may make one, succeeded in this phase."""
        mine = (c for c in self.history() if c.phase == phase and c.outcome in SUCCESS)
        return any(call.child or not call.idempotent for call in mine)

    def unknown_call(self, pending_id: str) -> CallState | None:
        return next((self.calls[k] for k, p in self.unknown.items() if p.id == pending_id), None)

    def start(self, event: Called, base: int) -> None:
        call = self.calls[event.key]
        if not call.attempts:
            self.started.append(call.key)
        call.status, call.attempts, call.base = "running", call.attempts + 1, base
        call.idempotent, call.fingerprint, call.summary = event.idempotent, event.like, None
        call.pinned = event.arguments or call.pinned
        call.began, call.overran, call.looked_up = event.at, False, False

    def withdraw(self, call: CallState) -> None:
        """Undo a start whose tool never ran."""
        call.status, call.attempts = "new", call.attempts - 1
        if not call.attempts:
            self.started.remove(call.key)

    def lose(self, call: CallState, why: str, run_id: str, overran: bool) -> None:
        """No result came. An idempotent call may run again, and any other needs a person."""
        if call.idempotent:
            call.status = "new"
            return
        call.status = call.outcome = "unknown"
        call.overran = overran
        self.unknown[call.key] = Pending(
            id=f"outcome-{call.key}-{call.attempts}",
            kind="outcome",
            description=f"{why}. Whether it took effect is unknown.",
            call=call.call,
            error=why,
            idempotency_key=f"{run_id}-{call.key}",
        )

    def amend(self, key: str, **fields: str) -> None:
        """Change what a person is shown of an unknown outcome."""
        self.unknown[key] = self.unknown[key].model_copy(update=fields)

    def resolve(self, call: CallState, happened: bool) -> None:
        del self.unknown[call.key]
        call.status, call.outcome = "new", "ok" if happened else "not_run"

    def close(self) -> None:
        """The run has ended. A result whose change could not be merged still shows."""
        for call in self.history():
            call.outcome = call.returned.kind if call.returned else call.outcome
