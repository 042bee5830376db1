"""One stay in a phase, and its latest turn."""

from dataclasses import dataclass, field

from ...models import Call, Message, Usage
from ...tools.outcome import SUCCESS
from ...tools.state.patch import Patch
from .. import events as ev
from .ledger import CallState
from .transcript import Transcript, well_formed


@dataclass(slots=True)
class Turn:
    """One reply with its calls. It is open until every call has exactly one result."""

    reply: ev.Replied
    keys: list[str]  # Of its calls.
    open: list[str]  # Those that are not settled.
    childless: list[str]  # Of the open ones, those that have started no child run.
    entry: int  # Its place in the transcript.
    closing: bool  # These two are as in `Asked`.
    private: bool
    changes: list[Patch] = field(default_factory=list)  # To the state, while it was open.
    chosen: set[str] = field(default_factory=set)  # The triggers of the exits that it chose.
    repeats: dict[str, int] = field(default_factory=dict)  # Its calls so far, by fingerprint.
    made_progress: bool = False
    told: bool = False  # Its text is in the conversation.
    abandoned: str = ""  # Why its remaining calls must not start.

    @property
    def spoke(self) -> bool:
        """Whether the model said something whole to the user, and did nothing else."""
        return not self.keys and not self.reply.cut_off and bool(self.reply.text.strip())

    @property
    def speech(self) -> str:
        """Its text, if the user may see it and has not yet."""
        return "" if self.told or self.private else self.reply.text.strip()


@dataclass(slots=True)
class Visit:
    """One stay in a phase. A new one starts blank, so no earlier result can pass for its own."""

    phase: str = ""
    transcript: Transcript = field(default_factory=Transcript)
    earlier: int = 0  # How many of the run's calls had started before it.
    usage: Usage = ev.FREE
    turn: Turn | None = None
    by_code: list[str] = field(default_factory=list)  # The keys of the calls that code made.
    confirmed: list[str] = field(default_factory=list)  # Of lost calls that did happen.
    long: dict[str, str] = field(default_factory=dict)  # Whole results, by handle.
    recalled: bool = False
    asked: ev.Asked | None = None  # The last request.
    answered: bool = False  # The model has had a turn.
    question: str = ""  # Put by code, and not yet answered.
    unsaid: list[str] = field(default_factory=list)  # Text replies since the last tool ran.
    # What makes an exit due, or holds it back:
    succeeded: bool = False  # A tool did, in the last turn.
    corrected: bool = False  # A person has changed the state since the last turn.
    chosen: set[str] = field(default_factory=set)
    heard: set[str] = field(default_factory=set)  # The names of signals.
    verdicts: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Objections, by trigger.
    reviewed: bool = False  # A person has rejected the work as it stands.

    def begin_turn(self, reply: ev.Replied, number: int) -> list[CallState]:
        asked = None if reply.by_code else self.asked
        closing, private = bool(asked and asked.closing), bool(asked and asked.private)
        if not closing:
            self.succeeded, self.chosen, self.verdicts, self.reviewed = False, set(), {}, False
            self.corrected = False
        calls, ids = [], self.transcript.ids
        for position, call in enumerate(reply.calls):
            if not call.id or call.id in ids:  # Servers refuse an empty or repeated id.
                call = Call(call.name, call.arguments, f"c{number:04}p{position:03}")
            ids.add(call.id)
            calls.append(CallState(f"{number}.{position}", call, self.phase))
        text = reply.text if calls or reply.text.strip() else "(no reply)"
        shown = tuple([well_formed(each.call) for each in calls])
        entry = self.transcript.add("turn", Message("assistant", text, shown, echo=reply.echo))
        keys = [each.key for each in calls]
        turn = self.turn = Turn(reply, keys, [*keys], [*keys], entry, closing, private)
        if turn.spoke and turn.speech:
            self.unsaid.append(turn.speech)
        self.by_code += keys if reply.by_code else ()
        self.answered |= not reply.by_code
        return calls

    def close_turn(self, turn: Turn, calls: list[CallState]) -> None:
        for each in calls:
            result = Message("tool", each.text, call_id=each.call.id, files=each.files)
            self.transcript.entries[turn.entry].add(result)
            self.succeeded |= each.outcome in SUCCESS
        # After calls by code, the model is sent the whole state rather than its changes.
        self.transcript.unsent = turn.entry if calls and not turn.reply.by_code else None
        self.chosen |= turn.chosen
